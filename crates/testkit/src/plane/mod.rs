mod audit;
mod launch;

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
    path::{Path, PathBuf},
    process::Command,
};

use fairlead_runtime::{Cluster, Timeouts};
use k8s_openapi::{
    ByteString,
    api::core::v1::{Namespace, Secret, ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams, PostParams},
    config::Kubeconfig,
    core::{ApiResource, GroupVersionKind, ObjectMeta},
    discovery::{self, Scope},
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

pub use self::audit::Audited;
use self::launch::Credentials;
use crate::{Error, Process, Scratch, free_port, process::last_lines, programs::Program, real::RealNode};

const FIELD_MANAGER: &str = "fairlead-testkit";

/// A Kubernetes control plane on loopback, which stops when this is dropped or this process ends.
///
/// It belongs to no async runtime, so tests can share one from a `static` and take a
/// [namespace](Self::namespace) each. Nothing runs Pods unless you add a [`SimulatedNode`](crate::SimulatedNode)
/// or a [`RealNode`].
#[derive(Debug)]
pub struct ControlPlane {
    api_server: Process,
    etcd: Process,
    /// The controller manager and a real node's programs, if they run.
    other_processes: Vec<Process>,
    server: String,
    credentials: Credentials,
    kubeconfig: PathBuf,
    scratch: Scratch,
}

/// What a [`ControlPlane`] starts with.
#[derive(Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    crds: Vec<CustomResourceDefinition>,
    flux: bool,
    controller_manager: bool,
    audit: bool,
    node: Option<RealNode>,
}

impl ControlPlaneBuilder {
    /// Installs these CRDs before the controller manager starts. The garbage collector takes up to 30 s to notice
    /// a CRD that is installed later.
    pub fn crds(mut self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Self {
        self.crds.extend(crds);
        self
    }

    /// Installs Flux's CRDs for sources, Kustomizations and images. Flux's controllers do not run.
    pub fn flux_crds(mut self) -> Self {
        self.flux = true;
        self
    }

    /// Also runs kube-controller-manager: the workload controllers, garbage collection and namespace deletion.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self
    }

    /// Also runs this node and the [controller manager](Self::controller_manager). The API server then listens on
    /// an address that Pods can reach, inside the test's own network namespace.
    pub fn real_node(mut self, node: RealNode) -> Self {
        self.node = Some(node);
        self.controller_manager()
    }

    /// Has the API server log every request, for [`ControlPlane::audit`].
    pub fn audit(mut self) -> Self {
        self.audit = true;
        self
    }

    /// Starts the programs and waits until they are ready.
    ///
    /// # Errors
    ///
    /// If a program cannot be installed or does not start, or a CRD is refused.
    pub async fn start(mut self) -> Result<ControlPlane, Error> {
        if self.flux {
            static FLUX_CRDS: OnceCell<Vec<CustomResourceDefinition>> = OnceCell::const_new();
            self.crds.extend_from_slice(FLUX_CRDS.get_or_try_init(flux_crds).await?);
        }
        let mut attempts = 1;
        let mut plane = loop {
            let launch = async {
                let plane = ControlPlane::launch(self.audit, self.node.as_ref()).await?;
                plane.install(&self.crds).await.map(|()| plane)
            };
            match launch.await {
                // Another process took a free port before the program could bind it.
                Err(Error::NotStarted { log, .. }) if log.contains("already in use") && attempts < 5 => {}
                // On a very busy machine, a new API server may drop a connection.
                Err(Error::Cluster(error)) if error.is_transient() && attempts < 3 => {}
                outcome => break outcome?,
            }
            attempts += 1;
        };
        if self.controller_manager {
            let command = launch::controller_manager(
                &Program::ControllerManager.path().await?,
                &plane.scratch,
                &plane.kubeconfig,
                self.node.as_ref(),
            );
            let mut process = Process::spawn(&command, plane.scratch.path("kube-controller-manager.log"))?;
            let accounts = Api::<ServiceAccount>::namespaced(plane.client()?, "default");
            process.wait_until(async || accounts.get("default").await.is_ok()).await?;
            plane.other_processes.push(process);
        }
        if let Some(node) = &self.node {
            let processes = node.start(plane.kubeconfig(), plane.client()?).await?;
            plane.other_processes.extend(processes);
        }
        Ok(plane)
    }
}

impl ControlPlane {
    /// A builder for a control plane. By default it runs only etcd and kube-apiserver.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    async fn launch(audit: bool, node: Option<&RealNode>) -> Result<Self, Error> {
        let etcd_program = Program::Etcd.path().await?;
        let api_server_program = Program::ApiServer.path().await?;
        let scratch = Scratch::new()?;
        let host = node.map_or(Ipv4Addr::LOCALHOST, RealNode::api_server_address);
        let credentials = Credentials::create(&scratch, host)?;

        let etcd_port = free_port()?;
        let mut etcd = Process::spawn(
            &launch::etcd(&etcd_program, &scratch, etcd_port, free_port()?),
            scratch.path("etcd.log"),
        )?;
        etcd.wait_until(async || tokio::net::TcpStream::connect(("127.0.0.1", etcd_port)).await.is_ok())
            .await?;

        let address = SocketAddrV4::new(host, if node.is_some() { 443 } else { free_port()? });
        let mut command = launch::api_server(&api_server_program, &scratch, address, etcd_port, node);
        if audit {
            audit::enable(&mut command, &scratch)?;
        }
        let api_server = Process::spawn(&command, scratch.path("kube-apiserver.log"))?;
        let server = format!("https://{address}");
        let kubeconfig = scratch.write("kubeconfig", credentials.kubeconfig(&server).to_string())?;
        let mut plane =
            Self { api_server, etcd, other_processes: Vec::new(), server, credentials, kubeconfig, scratch };

        plane.wait_until_ready().await?;
        Ok(plane)
    }

    /// Kills kube-apiserver, starts it again on the same port, and waits until the control plane is ready.
    ///
    /// # Errors
    ///
    /// If it does not start.
    pub async fn restart_api_server(&mut self) -> Result<(), Error> {
        self.api_server.restart()?;
        self.wait_until_ready().await
    }

    /// Restarts etcd, which keeps its data, and waits until the control plane is ready.
    ///
    /// # Errors
    ///
    /// If it does not start.
    pub async fn restart_etcd(&mut self) -> Result<(), Error> {
        self.etcd.restart()?;
        self.wait_until_ready().await
    }

    async fn wait_until_ready(&mut self) -> Result<(), Error> {
        let client = self.client()?;
        let answers = async |path| match http::Request::get(path).body(Vec::new()) {
            // kube would log each of these failures, which are expected, as an error.
            Ok(request) => client.request_text(request).with_subscriber(NoSubscriber::new()).await.is_ok(),
            Err(_) => false,
        };
        let ready = async || answers("/readyz").await && answers("/api/v1/namespaces/default").await;
        self.api_server.wait_until(ready).await
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The path of a kubeconfig that impersonates `user`, who has only the rights that you bind to them.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn kubeconfig_as(&self, user: &str) -> Result<PathBuf, Error> {
        let mut kubeconfig = self.credentials.kubeconfig(&self.server);
        kubeconfig["users"][0]["user"]["as"] = user.into();
        self.save_kubeconfig(&kubeconfig)
    }

    pub(crate) fn kubeconfig_for(&self, server: &str) -> Result<PathBuf, Error> {
        self.save_kubeconfig(&self.credentials.kubeconfig(server))
    }

    fn save_kubeconfig(&self, kubeconfig: &Value) -> Result<PathBuf, Error> {
        Ok(self.scratch.write(&format!("{}.kubeconfig", uuid::Uuid::new_v4()), kubeconfig.to_string())?)
    }

    /// An administrator's client configuration.
    ///
    /// # Errors
    ///
    /// If the kubeconfig has been removed.
    pub fn config(&self) -> Result<Config, Error> {
        read_config(&self.kubeconfig)
    }

    /// A new client for the administrator, on the current async runtime.
    ///
    /// # Errors
    ///
    /// As for [`config`](Self::config).
    pub fn client(&self) -> Result<Client, Error> {
        Ok(Client::try_from(self.config()?)?)
    }

    /// A new connection for the administrator, to give to a [`Manager`](fairlead_runtime::Manager).
    ///
    /// # Errors
    ///
    /// As for [`config`](Self::config).
    pub async fn cluster(&self) -> Result<Cluster, Error> {
        Ok(Cluster::connect(self.config()?, Timeouts::default()).await.map_err(io::Error::other)?)
    }

    /// Stores a kubeconfig file in the Secret `name`, where
    /// [`KubeconfigSecrets`](fairlead_runtime::provider::KubeconfigSecrets) finds it by default. Pass the
    /// kubeconfig of another control plane, or of a [`Proxy`](crate::Proxy), to make that cluster a member.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or the Secret is refused.
    pub async fn register(&self, namespace: &str, name: &str, kubeconfig: &Path) -> Result<(), Error> {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "labels": { "sigs.k8s.io/multicluster-runtime-kubeconfig": "true" } },
            "data": { "kubeconfig": ByteString(std::fs::read(kubeconfig)?) },
        });
        self.apply(namespace, &secret.to_string()).await
    }

    /// Deletes the Secret that [`register`](Self::register) made.
    ///
    /// # Errors
    ///
    /// If there is no such Secret.
    pub async fn unregister(&self, namespace: &str, name: &str) -> Result<(), Error> {
        let secrets = Api::<Secret>::namespaced(self.client()?, namespace);
        Ok(secrets.delete(name, &Default::default()).await.map(drop)?)
    }

    /// `kubectl`, pointed at this control plane.
    ///
    /// # Errors
    ///
    /// If it cannot be installed.
    pub async fn kubectl(&self) -> Result<Command, Error> {
        let mut kubectl = Command::new(Program::Kubectl.path().await?);
        kubectl.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.scratch.path("kubectl"));
        Ok(kubectl)
    }

    /// Creates a namespace whose name starts with `prefix`, and returns the name.
    ///
    /// # Errors
    ///
    /// If `prefix` cannot start a namespace's name.
    pub async fn namespace(&self, prefix: &str) -> Result<String, Error> {
        let metadata = ObjectMeta { generate_name: Some(format!("{prefix}-")), ..ObjectMeta::default() };
        let namespace = Namespace { metadata, ..Namespace::default() };
        Ok(Api::all(self.client()?).create(&PostParams::default(), &namespace).await?.name_any())
    }

    /// Applies YAML or JSON documents on the server side. Objects that name no namespace go into `namespace`.
    ///
    /// # Errors
    ///
    /// If the text is not a manifest, or the server refuses an object or one of its fields.
    pub async fn apply(&self, namespace: &str, manifest: &str) -> Result<(), Error> {
        let client = self.client()?;
        for object in documents::<DynamicObject>(manifest)? {
            let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
            let (Some(kind), Some(name)) = (kind, &object.metadata.name) else {
                return Err(Error::Manifest("every object needs apiVersion, kind and metadata.name".into()));
            };
            let (resource, capabilities) = discovery::pinned_kind(&client, &kind).await?;
            let api: Api<DynamicObject> = match capabilities.scope {
                Scope::Cluster => Api::all_with(client.clone(), &resource),
                Scope::Namespaced => {
                    let namespace = object.metadata.namespace.as_deref().unwrap_or(namespace);
                    Api::namespaced_with(client.clone(), namespace, &resource)
                }
            };
            api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&object)).await?;
        }
        Ok(())
    }

    /// Installs CRDs and waits until their kinds are served and discoverable.
    ///
    /// # Errors
    ///
    /// If one is refused, or is not served within a minute.
    pub async fn install(&self, crds: &[CustomResourceDefinition]) -> Result<(), Error> {
        let client = self.client()?;
        let api = Api::<CustomResourceDefinition>::all(client.clone());
        for crd in crds {
            api.patch(&crd.name_any(), &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(crd))
                .await?;
        }
        let deadline = tokio::time::Instant::now() + std::time::Duration::from_secs(60);
        for spec in crds.iter().map(|crd| &crd.spec) {
            let Some(version) = spec.versions.iter().find(|version| version.served) else { continue };
            let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
            let objects = Api::<DynamicObject>::all_with(client.clone(), &resource);
            while let Err(error) = discovery::pinned_kind(&client, &kind)
                .await
                .and(objects.list(&ListParams::default().limit(1)).await)
            {
                if tokio::time::Instant::now() > deadline {
                    return Err(error.into());
                }
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }
}

pub(crate) fn read_config(kubeconfig: &Path) -> Result<Config, Error> {
    fairlead_runtime::install_crypto_provider();
    let mut config =
        Kubeconfig::read_from(kubeconfig).and_then(Config::try_from).map_err(io::Error::other)?;
    // kube would send even loopback traffic through HTTPS_PROXY.
    config.proxy_url = None;
    Ok(config)
}

fn documents<T: serde::de::DeserializeOwned>(yaml: &str) -> Result<Vec<T>, Error> {
    serde_saphyr::from_multiple(yaml).map_err(|error| Error::Manifest(error.to_string()))
}

async fn flux_crds() -> Result<Vec<CustomResourceDefinition>, Error> {
    let mut flux = Command::new(Program::Flux.path().await?);
    let components = "--components=source-controller,kustomize-controller,helm-controller";
    flux.args(["install", "--export", components, "--components-extra=image-reflector-controller"]);
    let output = tokio::task::spawn_blocking(move || flux.output()).await.map_err(io::Error::other)??;
    if !output.status.success() {
        let log = last_lines(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::NotStarted { program: "flux".into(), log });
    }
    crds_in(&String::from_utf8_lossy(&output.stdout))
}

pub(crate) fn crds_in(yaml: &str) -> Result<Vec<CustomResourceDefinition>, Error> {
    documents::<Value>(yaml)?
        .into_iter()
        .filter(|object| object["kind"] == "CustomResourceDefinition")
        .map(|crd| serde_json::from_value(crd).map_err(|error| Error::Manifest(error.to_string())))
        .collect()
}
