use std::time::Duration;

use fairlead_api::sveltos::ReportedCluster;

/// How sources are evaluated, and where they and their reports are.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the agent runs, and which sources it serves.
    pub mode: Mode,
    /// The namespace of the reports, the version ConfigMap and the agent's Secrets.
    pub namespace: String,
    /// Unless empty, objects in other namespaces are not read, so the agent needs no rights there.
    pub watched_namespaces: Vec<String>,
    /// The observed cluster's identity in the management cluster.
    pub identity: Identity,
    /// Whether each report is also copied to the management cluster.
    pub sends_reports: bool,
    /// The version to put in the version ConfigMap. With `None` that ConfigMap is not written.
    pub version: Option<String>,
    /// How often scripts that read the clock are run again.
    pub sync_period: Duration,
    /// The size limit of a report's JSON.
    pub max_report_bytes: usize,
    /// How long a deleted report waits to be seen by a collector.
    pub report_grace: Duration,
    /// Whether Secrets are collected without their data.
    pub omits_secret_data: bool,
    /// Whether the agent listens for CloudEvents.
    pub messaging: bool,
    /// Whether a kubeconfig from a Secret may run programs and read files.
    pub trusts_kubeconfigs: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Standalone,
            namespace: "projectsveltos".into(),
            watched_namespaces: Vec::new(),
            identity: Identity::default(),
            sends_reports: false,
            version: None,
            sync_period: Duration::from_secs(600),
            max_report_bytes: 1 << 20,
            report_grace: Duration::from_secs(60),
            omits_secret_data: false,
            messaging: true,
            trusts_kubeconfigs: false,
        }
    }
}

/// Where the agent runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In the observed cluster, without Sveltos. It serves every source.
    Standalone,
    /// In the observed cluster, for the sources that Sveltos deployed there.
    Managed,
    /// In the management cluster. With `None` the agent detects the layout.
    Agentless(Option<Layout>),
}

/// Where an agentless agent's sources and reports are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// In the observed cluster.
    Managed,
    /// In the management cluster.
    Management,
}

/// A cluster's object in its management cluster. Any part may be empty while no report leaves the cluster.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The object's namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its kind.
    pub type_: Option<ClusterType>,
}

/// The kind of a cluster's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterType {
    /// A Cluster API Cluster.
    Capi,
    /// A SveltosCluster.
    Sveltos,
}

impl Identity {
    /// The object's type in lower case, as names and labels spell it.
    pub fn lowercase_type(&self) -> String {
        self.reported().cluster_type.to_lowercase()
    }

    /// The cluster as a report's spec names it.
    pub fn reported(&self) -> ReportedCluster {
        let cluster_type = self.type_.map(|type_| format!("{type_:?}")).unwrap_or_default();
        ReportedCluster {
            cluster_namespace: self.namespace.clone(),
            cluster_name: self.name.clone(),
            cluster_type,
        }
    }
}
