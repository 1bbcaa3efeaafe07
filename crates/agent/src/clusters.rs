//! Connects to the agent's second cluster: the management cluster, or for an agentless agent the observed one.

use fairlead_api::sveltos::{Object, SveltosClusterSpec, SveltosClusterStatus};
use fairlead_runtime::{
    Context, Failure,
    provider::{Candidate, ClusterApi, Provider, Source},
};
use fairlead_sveltos::{
    ClusterType, Identity, Mode, Settings,
    location::{MANAGED, MANAGEMENT, follow_one},
};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;

pub(crate) fn provider(settings: &Settings) -> Option<Source> {
    let is_needed = settings.sends_reports || matches!(settings.mode, Mode::Agentless(_));
    is_needed.then(|| Source::from(OtherCluster(settings.clone())).name("sveltos-kubeconfig"))
}

struct OtherCluster(Settings);

impl Provider for OtherCluster {
    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let settings = &self.0;
        let candidate = match settings.mode {
            Mode::Agentless(_) => observed_cluster(&settings.identity, context).await?,
            _ => Some(from_secret(MANAGEMENT, &settings.namespace, "classifier-agent", "", context).await?),
        };
        found.extend(candidate.map(|candidate| candidate.trusted(settings.trusts_kubeconfigs)));
        Ok(())
    }
}

/// `None` while the cluster is paused, is not ready or its object does not exist.
async fn observed_cluster(identity: &Identity, context: &Context<()>) -> Result<Option<Candidate>, Failure> {
    let Identity { namespace, name, type_ } = identity;
    let skip = |why: &str| {
        tracing::warn!(namespace, name, "the cluster is left alone, because {why}");
        Ok(None)
    };
    if *type_ == Some(ClusterType::Capi) {
        let mut found = Vec::new();
        ClusterApi::named(namespace, name).without_paused().list(&mut found, context).await?;
        return match found.pop() {
            Some(cluster) => Ok(Some(cluster.renamed(MANAGED))),
            None => skip("its Cluster is paused, has no initialized control plane or does not exist"),
        };
    }
    let Some(cluster) =
        follow_one::<Object<SveltosClusterSpec, SveltosClusterStatus>>(context, namespace, name).await?
    else {
        return skip("there is no such SveltosCluster");
    };
    let spec = &cluster.spec;
    if spec.paused {
        return skip("it is paused");
    }
    if cluster.status.as_ref().and_then(|status| status.ready) != Some(true) {
        return skip("its status does not say that it is ready");
    }
    let candidate = if spec.pull_mode || spec.workload_identity.is_some() {
        Candidate::broken(
            MANAGED,
            "with pullMode or workloadIdentity it has no kubeconfig; run the agent inside it",
        )
    } else {
        let default = fairlead_api::sveltos::default_kubeconfig_name(name);
        let secret = if spec.kubeconfig_name.is_empty() { &default } else { &spec.kubeconfig_name };
        from_secret(MANAGED, namespace, secret, &spec.kubeconfig_key_name, context).await?
    };
    Ok(Some(candidate.events_on(cluster.object_ref(&()))))
}

/// Reads a kubeconfig from a Secret. An empty `key` means `kubeconfig`, or else the Secret's first key.
async fn from_secret(
    member: &str,
    namespace: &str,
    name: &str,
    key: &str,
    context: &Context<()>,
) -> Result<Candidate, Failure> {
    let Some(secret) = follow_one::<Secret>(context, namespace, name).await? else {
        return Ok(Candidate::broken(
            member,
            format!("the Secret {namespace}/{name} must exist and hold a kubeconfig"),
        ));
    };
    let data = secret.data.clone().unwrap_or_default();
    let kubeconfig =
        if key.is_empty() { data.get("kubeconfig").or(data.values().next()) } else { data.get(key) };
    let candidate = match kubeconfig {
        Some(kubeconfig) => Candidate::new(member, &kubeconfig.0[..]),
        None => Candidate::broken(
            member,
            format!("the Secret {namespace}/{name} has no kubeconfig under the key {key:?}"),
        ),
    };
    Ok(candidate.events_on(secret.object_ref(&())))
}
