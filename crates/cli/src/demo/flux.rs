//! Stands in for Flux, whose controllers are not part of the embedded cluster.

use fairlead_runtime::{Context, Controller, Failure, Next, View, conditions::Stamp, predicate};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{APP, NAMESPACE};

const IMAGE: &str = "registry.example/checkout";
const REVISION: &str = "main@sha1:0";

pub(super) fn kustomizations() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kustomize.toolkit.fluxcd.io", "v1", "Kustomization"))
}

pub(super) fn image_policies() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("image.toolkit.fluxcd.io", "v1", "ImagePolicy"))
}

/// What image-reflector-controller does on finding a new tag.
pub(super) async fn publish(client: Client, tag: &str) -> kube::Result<()> {
    let status = Patch::Merge(json!({ "status": { "latestRef": { "name": IMAGE, "tag": tag } } }));
    let policies = Api::<DynamicObject>::namespaced_with(client, NAMESPACE, &image_policies());
    policies.patch_status(APP, &PatchParams::default(), &status).await.map(drop)
}

/// What kustomize-controller does with a repository that holds one Deployment.
pub(super) fn kustomize_controller() -> Controller {
    let kustomizations =
        View::of(kustomizations()).in_namespace(NAMESPACE).when(predicate::generation_changed);
    Controller::of("demo-flux", kustomizations).reconcile(apply)
}

async fn apply(kustomization: DynamicObject, context: Context) -> Result<Next, Failure> {
    let Some(version) = kustomization.data["spec"]["postBuild"]["substitute"]["VERSION"].as_str() else {
        return Ok(Next::on_change());
    };
    let client = context.cluster().client();
    let labels = json!({ "app": APP });
    let kustomizations = Api::<DynamicObject>::namespaced_with(client.clone(), NAMESPACE, &kustomizations());
    let report = async |step: Step| {
        let status = Patch::Merge(json!({ "status": status(kustomization.metadata.generation, &step) }));
        kustomizations.patch_status(context.key().name(), &PatchParams::default(), &status).await
    };
    report(Step::Reconciling).await?;

    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": APP },
        "spec": {
            "replicas": 2,
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": { "containers": [{ "name": APP, "image": format!("{IMAGE}:{version}") }] },
            },
        },
    });
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    let params = PatchParams::apply("kustomize-controller").force();
    if let Err(error) = deployments.patch(APP, &params, &Patch::Apply(deployment)).await {
        report(Step::Failed(error.to_string())).await?;
        return Err(error.into());
    }
    report(Step::Applied).await?;
    Ok(Next::on_change())
}

enum Step {
    Reconciling,
    Failed(String),
    Applied,
}

/// As in the test kit's recordings, `observedGeneration` advances only on success, and a failure is not `Stalled`.
fn status(generation: Option<i64>, step: &Step) -> Value {
    let stamp = Stamp::new(generation, Timestamp::now());
    let mut conditions = Vec::new();
    let mut status = json!({ "lastAttemptedRevision": REVISION });
    match step {
        Step::Reconciling => {
            stamp.set(&mut conditions, "Reconciling", true, "Progressing", "");
            stamp.set(&mut conditions, "Ready", None, "Progressing", "Reconciliation in progress");
        }
        Step::Failed(message) => {
            stamp.set(&mut conditions, "Reconciling", true, "ProgressingWithRetry", "");
            stamp.set(&mut conditions, "Ready", false, "ReconciliationFailed", message);
        }
        Step::Applied => {
            stamp.set(&mut conditions, "Ready", true, "ReconciliationSucceeded", "");
            status["observedGeneration"] = json!(generation);
            status["lastAppliedRevision"] = json!(REVISION);
            status["inventory"] =
                json!({ "entries": [{ "id": format!("{NAMESPACE}_{APP}_apps_Deployment"), "v": "v1" }] });
        }
    }
    status["conditions"] = json!(conditions);
    status
}

#[cfg(test)]
mod tests {
    use fairlead_testkit::recording::Recording;

    use super::*;

    /// The conditions, except the one that `wait: true` adds, and whether the generation counts as observed.
    fn summary(status: &Value, generation: &Value) -> (Vec<String>, bool) {
        let conditions = status["conditions"].as_array().unwrap().iter().filter(|c| c["type"] != "Healthy");
        let mut conditions =
            Vec::from_iter(conditions.map(|c| format!("{} {} {}", c["type"], c["status"], c["reason"])));
        conditions.sort();
        (conditions, status["observedGeneration"] == *generation)
    }

    #[test]
    fn each_status_is_one_that_real_flux_was_recorded_to_write() {
        let recorded = |name: &str| {
            let frames = Recording::named(name).unwrap().replay();
            let objects = frames.iter().map(|(_, objects)| &objects["Kustomization/web"]);
            Vec::from_iter(
                objects.map(|object| summary(&object["status"], &object["metadata"]["generation"])),
            )
        };
        let simulated = |step: Step| summary(&status(Some(2), &step), &json!(2));
        assert!(recorded("flux-variable").contains(&simulated(Step::Reconciling)));
        assert_eq!(recorded("flux-variable").pop(), Some(simulated(Step::Applied)));
        assert_eq!(recorded("flux-refused").pop().unwrap().0, simulated(Step::Failed(String::new())).0);
    }
}
