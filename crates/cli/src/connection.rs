//! Finds the cluster, and says plainly what is wrong if it cannot be used.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail};
use fairlead_oncall::report::Invocation;
use fairlead_runtime::{Cluster, Error, Timeouts};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct KubeconfigFlags {
    /// The kubeconfig file [default: KUBECONFIG, else the Pod's service account, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

// The cluster flags of the commands that run controllers. A doc comment here would become their help.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct OperatorFlags {
    #[command(flatten)]
    access: KubeconfigFlags,
    /// The namespace of the leader's Lease and the reload ledger, when not running in a Pod. Every namespace is watched
    /// regardless
    #[arg(short, long, value_name = "NAME", default_value = "fairlead")]
    namespace: String,
}

impl OperatorFlags {
    pub fn own_namespace(&self) -> String {
        std::fs::read_to_string(POD_NAMESPACE_FILE)
            .map_or_else(|_| self.namespace.clone(), |text| text.trim().to_owned())
    }

    pub async fn open(&self) -> anyhow::Result<Cluster> {
        self.access.open().await
    }
}

impl KubeconfigFlags {
    /// The program name and cluster flags to repeat in suggested commands.
    pub fn invocation(&self) -> Invocation {
        let flags = [("--kubeconfig", &self.kubeconfig), ("--context", &self.context)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value.as_ref()?)));
        Invocation { program: crate::program().into(), flags: flags.collect() }
    }

    /// Connects, and checks that the API server answers.
    pub async fn open(&self) -> anyhow::Result<Cluster> {
        let config = self.config().await?;
        let server = config.cluster_url.clone();
        let cluster = Cluster::connect(config, Timeouts::default())
            .await
            .context("the kubeconfig's credentials cannot be used")?;
        let check =
            "Check that the cluster is running, and that --kubeconfig and --context name the right one.";
        match tokio::time::timeout(CONNECT_TIMEOUT, cluster.client().apiserver_version())
            .await
            .map(|v| v.map_err(Error::from))
        {
            Ok(Ok(version)) => tracing::info!(%server, version = version.git_version, "connected"),
            Ok(Err(error)) if error.code() == Some(401) => {
                bail!("{server} rejected the credentials. Renew them, or choose others with --context.")
            }
            // The server is reachable. Each watch will report any permission that it lacks.
            Ok(Err(error)) if error.is_forbidden() => {}
            Ok(Err(error)) => bail!("{server}: {error}\n{check}"),
            Err(_) => bail!("{server} gave no answer within {CONNECT_TIMEOUT:?}.\n{check}"),
        }
        Ok(cluster)
    }

    /// The merged kubeconfig files. `None` in a Pod that should use its service account.
    pub fn files(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let listed: Vec<_> = env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).collect();
        let files = match self.kubeconfig.as_deref().filter(|file| !file.is_empty()) {
            Some(file) => vec![PathBuf::from(file)],
            None if listed.iter().any(|file| file.exists()) => {
                listed.into_iter().filter(|file| file.exists()).collect()
            }
            None if listed.iter().any(|file| !file.as_os_str().is_empty()) => listed,
            None if self.context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                return Ok(None);
            }
            None => {
                let default =
                    env::home_dir().map(|home| home.join(".kube/config")).filter(|file| file.exists());
                vec![default.context(
                    "no cluster is configured. Pass --kubeconfig, set KUBECONFIG, or try `fairlead demo`.",
                )?]
            }
        };
        let mut merged = Kubeconfig::default();
        for file in &files {
            let unreadable = |error| anyhow!("{}: {}", file.display(), Error::from(error));
            merged = Kubeconfig::read_from(file).and_then(|next| merged.merge(next)).map_err(unreadable)?;
        }
        Ok(Some(merged))
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let Some(merged) = self.files()? else {
            return Config::incluster().context("the Pod's service account cannot be used");
        };
        let contexts: Vec<_> = merged.contexts.iter().map(|context| context.name.clone()).collect();
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| match error {
            KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
                let problem = match error {
                    KubeconfigError::LoadContext(name) => format!("has no context {name:?}"),
                    _ => "has no current context".to_owned(),
                };
                anyhow!("the kubeconfig {problem}. Choose with --context from: [{}]", contexts.join(", "))
            }
            other => Error::from(other).into(),
        })
    }
}
