use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Bytes, Opaque};

super::spec! {
    /// A managed cluster, as its management cluster knows it.
    #[kube(
        kind = "SveltosCluster", root = "SveltosClusterDefinition", namespaced, status = "SveltosClusterStatus",
        printcolumn = r#"{"name":"Ready","type":"boolean","jsonPath":".status.ready"}"#,
        printcolumn = r#"{"name":"Connection","type":"string","jsonPath":".status.connectionStatus"}"#,
        printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#
    )]
    SveltosClusterDefinition: pub struct SveltosClusterSpec {
        /// The Secret in this namespace that holds the cluster's kubeconfig. The default is `NAME-sveltos-kubeconfig`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub kubeconfig_name: String,
        /// The kubeconfig's key in the Secret. The default is `kubeconfig`, or else the Secret's first key.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub kubeconfig_key_name: String,
        /// Pauses the member, so that the cluster is left alone.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub paused: bool,
        /// How many failed probes in a row set status.connectionStatus to `Down`.
        #[serde(default = "default_failure_threshold")]
        pub consecutive_failure_threshold: i64,
        /// Whether the cluster fetches its own configuration. Such a cluster cannot be reached with a kubeconfig.
        #[serde(default)]
        pub pull_mode: bool,
        /// A cloud identity with which Sveltos reaches the cluster. Fairlead does not support this.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub workload_identity: Option<Opaque>,
        /// Used by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub active_window: Option<Opaque>,
        /// Turns on renewal of the kubeconfig's token. Its fields are `renewTokenRequestInterval`, `tokenDuration`,
        /// `saName`, `saNamespace` and `kubeconfigKeyName`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub token_request_renewal_option: Option<Opaque>,
        /// Used by Sveltos.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub readiness_checks: Vec<Opaque>,
        /// Used by Sveltos.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub liveness_checks: Vec<Opaque>,
        /// Used by Sveltos.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub data: BTreeMap<String, String>,
    }
}

fn default_failure_threshold() -> i64 {
    3
}

crate::schema_structs! {
    /// The state of the connection to a managed cluster.
    pub struct SveltosClusterStatus {
        /// Whether the cluster has been reached and can be configured.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ready: Option<bool>,
        /// The version of the cluster's API server.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<String>,
        /// `Healthy` or `Down`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub connection_status: Option<String>,
        /// How many probes in a row have failed.
        #[serde(default)]
        pub connection_failures: i64,
        /// Why the last probe failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure_message: Option<String>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub active_window_hash: Option<Bytes>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub agent_last_report_time: Option<Time>,
        /// When the kubeconfig's token was last renewed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_reconciled_token_request_at: Option<String>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_pause: Option<Time>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_unpause: Option<Time>,
    }
}

/// The name of the kubeconfig Secret for a SveltosCluster without `kubeconfigName`.
pub fn default_kubeconfig_name(cluster: &str) -> String {
    format!("{cluster}-sveltos-kubeconfig")
}
