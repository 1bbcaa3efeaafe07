//! Stands in for Flux, whose controllers are not part of the embedded cluster.

use fairlead_runtime::{Context, Controller, Failure, Next, View, conditions::Stamp, predicate};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::json;

use super::{APP, NAMESPACE};

const IMAGE: &str = "registry.example/checkout";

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
    let (client, labels) = (context.cluster().client(), json!({ "app": APP }));
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": APP },
        "spec": {
            "replicas": 2,
            "progressDeadlineSeconds": 6,
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": { "containers": [{ "name": APP, "image": format!("{IMAGE}:{version}") }] },
            },
        },
    });
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    deployments
        .patch(APP, &PatchParams::apply("kustomize-controller").force(), &Patch::Apply(deployment))
        .await?;

    let (generation, mut conditions) = (kustomization.metadata.generation, Vec::new());
    Stamp::new(generation, Timestamp::now()).set(
        &mut conditions,
        "Ready",
        true,
        "ReconciliationSucceeded",
        "",
    );
    let inventory = json!({ "entries": [{ "id": format!("{NAMESPACE}_{APP}_apps_Deployment"), "v": "v1" }] });
    let status = json!({ "status": { "observedGeneration": generation, "conditions": conditions, "inventory": inventory } });
    let api = Api::<DynamicObject>::namespaced_with(client, NAMESPACE, &kustomizations());
    api.patch_status(context.key().name(), &PatchParams::default(), &Patch::Merge(status)).await?;
    Ok(Next::on_change())
}
