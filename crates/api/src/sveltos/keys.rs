//! The labels and annotations on Sveltos's sources.

/// The annotation that marks a source as meant for this cluster.
pub const DEPLOYED_BY_SVELTOS: &str = "projectsveltos.io/deployed-by-sveltos";

/// The label that names the tenant's ServiceAccount, with whose rights a source reads.
pub const SERVICE_ACCOUNT_NAME: &str = "projectsveltos.io/serviceaccount-name";

/// The label with the namespace of that tenant's ServiceAccount.
pub const SERVICE_ACCOUNT_NAMESPACE: &str = "projectsveltos.io/serviceaccount-namespace";

/// Label on a SveltosCluster: its Kubernetes version.
pub const K8S_VERSION: &str = "projectsveltos.io/k8s-version";
