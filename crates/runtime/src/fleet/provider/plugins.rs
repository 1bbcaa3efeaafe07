//! Exec credential plugins. Only the process's administrator can define them.

use std::{collections::HashSet, process::Stdio, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, Cluster};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::Command, sync::Semaphore};

use crate::Error;

/// The annotation by which an object chooses a plugin.
pub const CREDENTIAL_PLUGIN: &str = "fairlead.dev/credential-plugin";
/// The name of the kubeconfig cluster extension whose content is passed to a plugin.
pub(super) const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

const TIMEOUT: Duration = Duration::from_secs(25);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// Limits how many plugins run at once. A cloud's CLI takes about 100 MiB, and the whole fleet needs credentials at
/// start-up.
static RUNNING: Semaphore = Semaphore::const_new(8);
/// The lifetime of credentials that do not say when they expire.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(600);

/// The credential plugins that a cluster's object may choose among, by name. An object supplies no command, argument or
/// environment.
///
/// This type deserializes from the provider file of the ClusterProfile API:
///
/// ```
/// # use fairlead_runtime::provider::CredentialPlugins;
/// let plugins: CredentialPlugins = serde_json::from_str(r#"{"providers": [{
///     "name": "google",
///     "execConfig": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "gke-gcloud-auth-plugin"}
/// }]}"#)?;
/// # Ok::<_, serde_json::Error>(())
/// ```
///
/// Whoever may choose a plugin also chooses the server that its credentials are sent to.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialPlugins {
    #[serde(deserialize_with = "with_distinct_names")]
    providers: Vec<Plugin>,
}

fn with_distinct_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Plugin>, D::Error> {
    let plugins = Vec::<Plugin>::deserialize(deserializer)?;
    let mut names = HashSet::new();
    match plugins.iter().find(|plugin| !names.insert(&plugin.name)) {
        Some(plugin) => {
            Err(de::Error::custom(format!("two plugins are named {:?}; rename one", plugin.name)))
        }
        None => Ok(plugins),
    }
}

/// The versions of the protocol that client-go speaks.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum ApiVersion {
    #[serde(rename = "client.authentication.k8s.io/v1")]
    V1,
    #[serde(rename = "client.authentication.k8s.io/v1beta1")]
    V1Beta1,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Plugin {
    name: String,
    exec_config: Exec,
    #[serde(default, rename = "profileSourcedCLIArgsPolicy")]
    _arguments: Ignore,
    #[serde(default, rename = "profileSourcedEnvVarsPolicy")]
    _variables: Ignore,
}

/// The only policy for the arguments and variables that an object supplies.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
enum Ignore {
    #[default]
    Ignore,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Exec {
    api_version: ApiVersion,
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    #[serde(default)]
    provide_cluster_info: bool,
    #[serde(default, rename = "installHint")]
    _install_hint: String,
    #[serde(default, rename = "interactiveMode")]
    _interactive_mode: String,
}

/// Omits the arguments and variables, which may be secret.
impl std::fmt::Debug for Exec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exec").field("command", &self.command).finish_non_exhaustive()
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl CredentialPlugins {
    /// The plugins' names, in the order of the file.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.providers.iter().map(|plugin| &*plugin.name)
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Plugin>> {
        self.providers.iter().find(|plugin| plugin.name == name).cloned().map(Arc::new)
    }

    /// A clause for messages that names the plugins.
    pub(super) fn describe(&self) -> String {
        format!("the listed credential plugins are [{}]", Vec::from_iter(self.names()).join(", "))
    }
}

impl Plugin {
    /// The user to connect to `cluster` as, and when those credentials expire. No error quotes what the plugin printed.
    pub(super) async fn user(&self, cluster: &Cluster) -> Result<(AuthInfo, Timestamp), Error> {
        let failed = |what: &str| Error::Invalid(format!("the credential plugin {} {what}", self.name));
        let _permit = RUNNING.acquire().await;
        let output = tokio::time::timeout(TIMEOUT, self.run(cluster)).await;
        let output = output.map_err(|_| failed(&format!("has not answered within {TIMEOUT:?}")))?;
        let output =
            output.map_err(|error| failed(&format!("({}) failed: {error}", self.exec_config.command)))?;
        let printed = serde_json::from_slice(&output).ok().map(|ExecCredential { status }| status);
        let credentials = printed
            .filter(|printed| printed.token.is_some() || printed.client_certificate_data.is_some())
            .ok_or_else(|| failed("printed no ExecCredential with a token or a certificate"))?;
        let base64 = |pem: Option<String>| pem.map(|pem| ByteString(pem.into_bytes()));
        let user = json!({
            "token": credentials.token,
            "client-certificate-data": base64(credentials.client_certificate_data),
            "client-key-data": base64(credentials.client_key_data),
        });
        let user = serde_json::from_value(user).map_err(|_| failed("printed malformed credentials"))?;
        Ok((user, credentials.expiration_timestamp.unwrap_or_else(|| Timestamp::now() + DEFAULT_LIFETIME)))
    }

    async fn run(&self, cluster: &Cluster) -> std::io::Result<Vec<u8>> {
        let exec = &self.exec_config;
        let mut command = Command::new(&exec.command);
        command.args(exec.args.iter().flatten());
        command.envs(exec.env.iter().flatten().map(|variable| (&variable.name, &variable.value)));
        command.env("KUBERNETES_EXEC_INFO", self.exec_info(cluster).to_string());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        match child.wait().await? {
            status if status.success() => Ok(output),
            status => Err(std::io::Error::other(format!("{status}; run it to see why"))),
        }
    }

    fn exec_info(&self, cluster: &Cluster) -> Value {
        let mut spec = json!({ "interactive": false });
        if self.exec_config.provide_cluster_info {
            let config =
                cluster.extensions.iter().flatten().find(|extension| extension.name == EXEC_EXTENSION);
            spec["cluster"] = json!({
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": cluster.certificate_authority_data,
                "proxy-url": cluster.proxy_url,
                "config": config.map(|config| &config.extension),
            });
        }
        json!({ "apiVersion": self.exec_config.api_version, "kind": "ExecCredential", "spec": spec })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_used_twice_and_an_unknown_protocol_are_refused() {
        let plugin = |version: &str| json!({ "name": "cloud", "execConfig": { "apiVersion": version, "command": "login" } });
        let valid = plugin("client.authentication.k8s.io/v1");
        for (providers, cause) in
            [(json!([valid, valid]), "two plugins are named"), (json!([plugin("v1")]), "k8s.io/v1beta1")]
        {
            let error =
                serde_json::from_value::<CredentialPlugins>(json!({ "providers": providers })).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
