//! Reads the fleet's members.

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::{describe_pause, sveltos::keys::K8S_VERSION};
use fairlead_runtime::{Cluster, provider::ClusterApi};
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Serialize;

use crate::{
    reader::{KindReader, ReadError, ReadMode},
    report::Severity,
};

/// A member, as `cluster list` and the dashboard show it.
#[derive(Clone, Serialize)]
pub struct Member {
    /// The kind of its object on the hub.
    pub kind: String,
    /// That object's namespace.
    pub namespace: String,
    /// That object's name.
    pub name: String,
    /// `Healthy`, `Failing`, `Down`, `Paused` or `Unknown`.
    pub health: &'static str,
    /// The severity of `health`.
    #[serde(rename = "mood")]
    pub severity: Severity,
    /// Its version of Kubernetes.
    pub version: String,
    /// Its labels, except the one with the Kubernetes version.
    pub labels: BTreeMap<String, String>,
    /// Why it is not healthy.
    pub message: String,
}

impl Member {
    /// The operator writes no status on Cluster API's objects, so their health comes from Cluster API's own conditions.
    fn from_object(object: &DynamicObject) -> Self {
        let status = &object.data["status"];
        let pause = describe_pause(object);
        let condition_is_true = |type_: &str| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions
                .find(|condition| condition["type"] == type_)
                .map(|condition| condition["status"] == "True")
        };
        let (health, severity) = match (
            status["connectionStatus"].as_str(),
            condition_is_true("RemoteConnectionProbe").or(condition_is_true("Ready")),
        ) {
            _ if pause.is_some() => ("Paused", Severity::Held),
            (Some("Down"), _) | (_, Some(false)) => ("Down", Severity::Bad),
            _ if status["failureMessage"].is_string() => ("Failing", Severity::Held),
            (Some("Healthy"), _) | (_, Some(true)) => ("Healthy", Severity::Good),
            _ => ("Unknown", Severity::Idle),
        };
        let mut labels = object.labels().clone();
        let text = |field: &str| status[field].as_str().unwrap_or_default().to_owned();
        Self {
            kind: object.types.as_ref().map(|types| types.kind.clone()).unwrap_or_default(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            version: labels.remove(K8S_VERSION).unwrap_or_else(|| text("version")),
            message: pause.unwrap_or_else(|| text("failureMessage")),
            health,
            severity,
            labels,
        }
    }
}

/// The kind SveltosCluster.
pub fn sveltos_clusters() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("lib.projectsveltos.io", "v1beta1", "SveltosCluster"))
}

/// Reads the members' objects.
pub struct MemberReader {
    sveltos: KindReader<DynamicObject>,
    capi: Vec<KindReader<DynamicObject>>,
}

impl MemberReader {
    /// Reads from one namespace, or from all if `namespace` is `None`.
    pub fn new(cluster: &Cluster, namespace: Option<&str>, mode: ReadMode) -> Self {
        let reader = |resource| KindReader::dynamic(resource, cluster, namespace, mode);
        Self { sveltos: reader(sveltos_clusters()), capi: ClusterApi::resources().map(reader).into() }
    }

    /// The SveltosClusters, then the Cluster API clusters. `None` if neither kind can be read.
    pub async fn objects(&self, errors: &mut Vec<ReadError>) -> Option<Vec<Arc<DynamicObject>>> {
        let mut capi = None;
        for version in &self.capi {
            if capi.is_none() {
                capi = version.read(errors).await;
            }
        }
        errors.dedup();
        [self.sveltos.read(errors).await, capi]
            .into_iter()
            .flatten()
            .reduce(|first, second| [first, second].concat())
    }

    /// The members, sorted by namespace and name. `None` if neither kind can be read.
    pub async fn members(&self, errors: &mut Vec<ReadError>) -> Option<Vec<Member>> {
        let mut members: Vec<_> =
            self.objects(errors).await?.iter().map(|object| Member::from_object(object)).collect();
        members.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Some(members)
    }
}
