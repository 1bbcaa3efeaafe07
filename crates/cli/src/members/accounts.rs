//! The accounts, roles and namespaces that `cluster add` makes in a member, and `cluster remove --purge` takes away.

use std::collections::BTreeSet;

use anyhow::bail;
use fairlead_api::text::suggest;
use fairlead_runtime::Cluster;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Namespace, Secret},
};
use kube::{
    Api, Discovery, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta},
    discovery::{Scope, verbs},
};

use crate::{advice::explain_error, output::printable};

const MEMBER_RBAC: &str = include_str!("../../../../deploy/rbac-member.yaml");
const TOKEN_RBAC: &str = include_str!("../../../../deploy/rbac-member-token.yaml");
const CONNECTOR: &str = include_str!("../../../../deploy/connector.yaml");
const RELEASE_RBAC: &str = include_str!("../../../../deploy/rbac-release.yaml");
/// Members that an earlier release added have this token, which never expires.
const LONG_LIVED_TOKEN: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: hub-token, namespace: fairlead}}";
/// The field manager of `cluster add`, which tells its objects from those that people have applied.
const CREATOR: &str = "fairlead";
/// Without this label a ServiceAccount would have no field, and so no field manager.
const CREATED_BY: &str = "app.kubernetes.io/created-by";

/// Refuses a namespace that does not exist, since its name may be misspelt.
pub(super) async fn ensure_namespaces(cluster: &Cluster, wanted: &[String]) -> anyhow::Result<()> {
    let namespaces = Api::<Namespace>::all(cluster.client());
    for name in wanted {
        if namespaces.get_metadata_opt(name).await.map_err(explain_error)?.is_none() {
            let all = namespaces.list_metadata(&ListParams::default()).await;
            let hint = suggest(name, all.iter().flatten().filter_map(|found| found.metadata.name.as_deref()));
            bail!("it has no namespace {name}.{hint} To make one, pass --create-namespace.");
        }
    }
    Ok(())
}

fn parse(manifests: &str) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects = serde_saphyr::from_multiple::<DynamicObject>(manifests)?;
    objects.iter_mut().for_each(|object| _ = object.labels_mut().insert(CREATED_BY.into(), CREATOR.into()));
    Ok(objects)
}

/// The account fairlead/hub.
pub(super) fn for_hub() -> anyhow::Result<Vec<DynamicObject>> {
    parse(MEMBER_RBAC)
}

/// The permission of fairlead/hub to renew its own token.
pub(super) fn for_renewal() -> anyhow::Result<Vec<DynamicObject>> {
    parse(TOKEN_RBAC)
}

pub(super) fn for_connector() -> anyhow::Result<Vec<DynamicObject>> {
    parse(CONNECTOR)
}

/// The account fairlead-release of a namespace.
pub(super) fn for_releases(namespace: &str, with_namespace: bool) -> anyhow::Result<Vec<DynamicObject>> {
    let manifest =
        serde_json::json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } });
    let mut objects = if with_namespace { parse(&manifest.to_string())? } else { Vec::new() };
    objects.extend(parse(RELEASE_RBAC)?.into_iter().map(|object| object.within(namespace)));
    Ok(objects)
}

pub(super) async fn long_lived_token(cluster: &Cluster) -> anyhow::Result<Option<String>> {
    let secret = Api::<Secret>::namespaced(cluster.client(), "fairlead")
        .get_opt("hub-token")
        .await
        .map_err(explain_error)?;
    let token = secret.and_then(|secret| secret.data?.remove("token"));
    Ok(token.map(|token| String::from_utf8_lossy(&token.0).into_owned()))
}

/// The arguments of the connector's container, or `None` if the cluster has no connector.
pub(super) async fn connector_arguments(cluster: &Cluster) -> anyhow::Result<Option<Vec<String>>> {
    let deployed = Api::<Deployment>::namespaced(cluster.client(), "fairlead")
        .get_opt("connector")
        .await
        .map_err(explain_error)?;
    Ok(deployed.and_then(|deployed| deployed.spec?.template.spec?.containers.into_iter().next()?.args))
}

pub(super) async fn delete_long_lived_token(cluster: &Cluster) -> anyhow::Result<()> {
    delete(cluster, &ApiResource::erase::<Secret>(&()), Some("fairlead"), "hub-token").await
}

fn resource_of(object: &DynamicObject) -> anyhow::Result<ApiResource> {
    Ok(ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?))
}

fn api(cluster: &Cluster, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(cluster.client(), namespace, resource),
        None => Api::all_with(cluster.client(), resource),
    }
}

/// Creates the missing objects. An existing one is not changed, because people add rules to these roles.
pub(super) async fn create(cluster: &Cluster, objects: &[DynamicObject]) -> anyhow::Result<()> {
    for object in objects {
        let params = PostParams { field_manager: Some(CREATOR.into()), dry_run: false };
        match api(cluster, &resource_of(object)?, object.metadata.namespace.as_deref())
            .create(&params, object)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            created => drop(created.map_err(explain_error)?),
        }
    }
    Ok(())
}

/// Applies the objects. A Secret is merged instead, so that it keeps its other keys.
pub(super) async fn apply(cluster: &Cluster, objects: &[DynamicObject]) -> anyhow::Result<()> {
    for object in objects {
        let api = api(cluster, &resource_of(object)?, object.metadata.namespace.as_deref());
        let params = PatchParams::apply(CREATOR);
        if is_kind(object, "Secret") {
            create(cluster, std::slice::from_ref(object)).await?;
            api.patch(&object.name_any(), &params, &Patch::Merge(&object.data))
                .await
                .map_err(explain_error)?;
        } else {
            api.patch(&object.name_any(), &params.force(), &Patch::Apply(object))
                .await
                .map_err(explain_error)?;
        }
    }
    Ok(())
}

/// Deletes what `cluster add` has made, and returns lines that say what that was.
pub(super) async fn purge(cluster: &Cluster, namespace: &str, member: &str) -> anyhow::Result<String> {
    let own = [format!("--member-namespace={namespace}"), format!("--member={member}")];
    if connector_arguments(cluster).await?.is_some_and(|flags| !own.iter().all(|flag| flags.contains(flag))) {
        bail!("it has the connector of another member, which needs those accounts. Leave out --purge.");
    }
    let mut found =
        created_objects(cluster, &[MEMBER_RBAC, LONG_LIVED_TOKEN, TOKEN_RBAC, CONNECTOR].join("\n---\n"))
            .await?;
    found.extend(created_objects(cluster, RELEASE_RBAC).await?);
    let namespaces: BTreeSet<String> =
        found.iter().filter_map(|(_, object)| object.namespace.clone()).collect();
    let mut report = String::from("Its workloads are as they were.\n");
    for (resource, ObjectMeta { namespace, name, .. }) in found {
        let name = name.unwrap_or_default();
        delete(cluster, &resource, namespace.as_deref(), &name).await?;
        let place = namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        report += &format!("  deleted {} {place}{name}\n", resource.kind);
    }
    for name in namespaces {
        report += &purge_namespace(cluster, &name).await?;
    }
    Ok(report)
}

/// The objects of these manifests that `cluster add` has made, in any namespace, the last one first.
async fn created_objects(
    cluster: &Cluster,
    manifests: &str,
) -> anyhow::Result<Vec<(ApiResource, ObjectMeta)>> {
    let mut found: Vec<(ApiResource, ObjectMeta)> = Vec::new();
    let manifests = serde_saphyr::from_multiple::<DynamicObject>(manifests)?;
    for manifest in manifests.iter().rev().filter(|manifest| !is_kind(manifest, "Namespace")) {
        let resource = resource_of(manifest)?;
        let named = ListParams::default().fields(&format!("metadata.name={}", manifest.name_any()));
        let api = api(cluster, &resource, manifest.metadata.namespace.as_deref());
        for object in api.list_metadata(&named).await.map_err(explain_error)? {
            // An unlabelled ServiceAccount is recognised by the other unlabelled objects that `cluster add` made in its
            // namespace.
            let has_unlabelled_sibling = found.iter().any(|(_, other)| {
                other.namespace == object.metadata.namespace
                    && other.labels.as_ref().is_none_or(|labels| !labels.contains_key(CREATED_BY))
            });
            let is_bare = is_kind(manifest, "ServiceAccount") && object.managed_fields().is_empty();
            if is_created_here(&object.metadata) || (is_bare && has_unlabelled_sibling) {
                found.push((resource.clone(), object.metadata));
            }
        }
    }
    Ok(found)
}

pub(super) fn is_kind(object: &DynamicObject, kind: &str) -> bool {
    object.types.as_ref().is_some_and(|types| types.kind == kind)
}

/// Manifests that `--dial-out` printed are applied by another field manager, so only the label identifies them.
fn is_created_here(object: &ObjectMeta) -> bool {
    let label = object.labels.as_ref().and_then(|labels| labels.get(CREATED_BY));
    label.is_some_and(|creator| creator == CREATOR)
        || object.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(CREATOR))
}

async fn delete(
    cluster: &Cluster,
    resource: &ApiResource,
    namespace: Option<&str>,
    name: &str,
) -> anyhow::Result<()> {
    match api(cluster, resource, namespace).delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).map_err(explain_error),
    }
}

/// Deletes a namespace that `cluster add` has made, unless something else is in it by now.
async fn purge_namespace(cluster: &Cluster, name: &str) -> anyhow::Result<String> {
    let namespace =
        Api::<Namespace>::all(cluster.client()).get_metadata(name).await.map_err(explain_error)?;
    if !is_created_here(&namespace.metadata) {
        return Ok(String::new());
    }
    match first_user_object(cluster, name).await {
        Ok(None) => {
            delete(cluster, &ApiResource::erase::<Namespace>(&()), None, name).await?;
            Ok(format!("  deleted Namespace {name}\n"))
        }
        Ok(Some(object)) => Ok(format!("  kept Namespace {name}, which has {}\n", printable(&object))),
        Err(error) => {
            Ok(format!("  kept Namespace {name}, which cannot be read: {}\n", printable(&error.to_string())))
        }
    }
}

/// The first object in the namespace that Kubernetes has not put there.
async fn first_user_object(cluster: &Cluster, namespace: &str) -> kube::Result<Option<String>> {
    let discovery = Discovery::new(cluster.client()).run().await?;
    for (resource, capabilities) in discovery.groups().flat_map(|group| group.resources_by_stability()) {
        if capabilities.scope != Scope::Namespaced
            || !capabilities.supports_operation(verbs::LIST)
            || resource.kind == "Event"
        {
            continue;
        }
        for object in
            api(cluster, &resource, Some(namespace)).list_metadata(&ListParams::default().limit(20)).await?
        {
            // The connector's ReplicaSet and Pod outlive its Deployment for a moment.
            let is_connector = object
                .labels()
                .get("app.kubernetes.io/name")
                .is_some_and(|name| name == "fairlead-connector");
            let object = format!("{} {}", resource.kind, object.name_any());
            if !is_connector && !["ServiceAccount default", "ConfigMap kube-root-ca.crt"].contains(&&*object)
            {
                return Ok(Some(object));
            }
        }
    }
    Ok(None)
}
