//! What `cluster add` writes on the hub: a SveltosCluster and one Secret.

use anyhow::bail;
use fairlead_api::{COMMAND_MANAGER, sveltos::default_kubeconfig_name};
use fairlead_fleet::{Access, kubeconfig_in};
use fairlead_oncall::members::sveltos_clusters;
use fairlead_runtime::{Cluster, kubeconfig, provider::CREDENTIAL_PLUGIN};
use fairlead_tunnel::Registration;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::{DynamicObject, PartialObjectMeta},
};
use serde_json::{Value, json};

use super::objects;
use crate::advice::explain_error;

/// An annotation with the member's address, on each kubeconfig Secret that `cluster add` wrote.
pub(super) const SERVER: &str = "fairlead.dev/server";

/// One member's objects on the hub.
pub(super) struct HubObjects<'a> {
    hub: &'a Cluster,
    namespace: &'a str,
    name: &'a str,
    labels: Value,
    pub(super) existing: Option<DynamicObject>,
}

impl<'a> HubObjects<'a> {
    /// Tries the hub's write as a dry run, so that a refusal comes before anything is written to the member.
    pub(super) async fn check(
        hub: &'a Cluster,
        namespace: &'a str,
        name: &'a str,
        labels: &[(String, String)],
    ) -> anyhow::Result<Self> {
        let existing = objects(hub, namespace).await?.into_iter().find(|member| member.name_any() == name);
        if let Some(Access::Inventory(inventory)) = existing.as_deref().map(Access::for_member) {
            bail!("{name} comes from the inventory {inventory}. Change it there, or choose another name.");
        }
        let labels = Value::Object(labels.iter().map(|(key, value)| (key.clone(), json!(value))).collect());
        let on_hub = Self { hub, namespace, name, labels, existing: existing.as_deref().cloned() };
        let object = on_hub.object(&json!({}), &json!({}));
        match on_hub.members().patch(name, &apply_params().dry_run(), &Patch::Apply(object)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!(
                    "the hub has no namespace {namespace}. Install Fairlead there, or choose another with -n."
                )
            }
            outcome => outcome.map_err(explain_error)?,
        };
        Ok(on_hub)
    }

    fn members(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.hub.client(), self.namespace, &sveltos_clusters())
    }

    pub(super) fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.hub.client(), self.namespace)
    }

    /// The token in the member's stored kubeconfig.
    pub(super) async fn stored_token(&self) -> anyhow::Result<Option<String>> {
        let stored =
            self.secrets().get_opt(&default_kubeconfig_name(self.name)).await.map_err(explain_error)?;
        let data = stored.and_then(|stored| stored.data).unwrap_or_default();
        Ok(kubeconfig_in(&data, "").and_then(|stored| kubeconfig::token(&stored.0)))
    }

    fn object(&self, annotations: &Value, spec: &Value) -> Value {
        let metadata = json!({ "name": self.name, "labels": self.labels, "annotations": annotations });
        json!({ "apiVersion": "lib.projectsveltos.io/v1beta1", "kind": "SveltosCluster", "metadata": metadata, "spec": spec })
    }

    /// Writes the SveltosCluster and its labels in one request. An existing member keeps its other labels, and loses
    /// the settings of any other way to connect.
    pub(super) async fn write(&self, mut annotations: Value, mut spec: Value) -> anyhow::Result<()> {
        let is_known = self
            .existing
            .as_ref()
            .and_then(|known| known.types.as_ref())
            .is_some_and(|types| types.kind == "SveltosCluster");
        let written = if is_known {
            // Indexing adds each missing key as null, which a merge patch takes as a deletion.
            for key in [Registration::LABEL, CREDENTIAL_PLUGIN] {
                annotations[key] = annotations[key].take();
            }
            for field in ["kubeconfigName", "kubeconfigKeyName", "tokenRequestRenewalOption"] {
                spec[field] = spec[field].take();
            }
            let params = PatchParams { force: false, ..apply_params() };
            self.members().patch(self.name, &params, &Patch::Merge(self.object(&annotations, &spec))).await
        } else {
            self.members()
                .patch(self.name, &apply_params(), &Patch::Apply(self.object(&annotations, &spec)))
                .await
        };
        written.map(drop).map_err(explain_error)
    }

    pub(super) async fn write_secret(&self, mut secret: Value) -> anyhow::Result<()> {
        secret["apiVersion"] = "v1".into();
        secret["kind"] = "Secret".into();
        let name = secret["metadata"]["name"].as_str().unwrap_or_default();
        self.secrets()
            .patch(name, &apply_params(), &Patch::Apply(&secret))
            .await
            .map(drop)
            .map_err(explain_error)
    }
}

fn apply_params() -> PatchParams {
    PatchParams::apply(COMMAND_MANAGER).force()
}

/// The address in the kubeconfig that `cluster add` stored for this member, if it did.
pub(super) async fn stored_address(secrets: &Api<Secret>, member: &str) -> anyhow::Result<Option<String>> {
    let stored = secrets.get_metadata_opt(&default_kubeconfig_name(member)).await.map_err(explain_error)?;
    Ok(stored.and_then(|mut stored| stored.annotations_mut().remove(SERVER)))
}

pub(super) async fn stored_registration(
    secrets: &Api<Secret>,
    member: &str,
) -> anyhow::Result<Option<Registration>> {
    let stored = secrets.get_opt(&Registration::secret_name(member)).await.map_err(explain_error)?;
    Ok(stored.as_ref().and_then(Registration::stored_in))
}

/// Deletes the member's kubeconfig, if `cluster add` stored it.
pub(super) async fn delete_kubeconfig(secrets: &Api<Secret>, member: &str) -> anyhow::Result<()> {
    if stored_address(secrets, member).await?.is_some() {
        secrets
            .delete(&default_kubeconfig_name(member), &DeleteParams::default())
            .await
            .map_err(explain_error)?;
    }
    Ok(())
}

pub(super) async fn delete_registration(secrets: &Api<Secret>, member: &str) -> anyhow::Result<()> {
    if stored_registration(secrets, member).await?.is_some() {
        secrets
            .delete(&Registration::secret_name(member), &DeleteParams::default())
            .await
            .map_err(explain_error)?;
    }
    Ok(())
}

/// The Secrets of other members with this address, as far as the caller may list them.
pub(super) async fn secrets_with_address(
    hub: &Cluster,
    namespace: &str,
    member: &str,
    address: &str,
) -> anyhow::Result<Vec<PartialObjectMeta<Secret>>> {
    let mut secrets = match Api::<Secret>::all(hub.client()).list_metadata(&ListParams::default()).await {
        Ok(everywhere) => everywhere.items,
        Err(_) => {
            let nearby = Api::<Secret>::namespaced(hub.client(), namespace);
            nearby.list_metadata(&ListParams::default()).await.map_err(explain_error)?.items
        }
    };
    secrets.retain(|secret| {
        let is_own = secret.namespace().as_deref() == Some(namespace)
            && secret.name_any() == default_kubeconfig_name(member);
        !is_own && secret.annotations().get(SERVER).is_some_and(|other| other == address)
    });
    Ok(secrets)
}
