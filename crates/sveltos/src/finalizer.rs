//! The finalizer on a source.

use fairlead_api::sveltos::{Object, Spec, keys::DEPLOYED_BY_SVELTOS};
use fairlead_runtime::{Context, Error, View};
use kube::ResourceExt;
use serde_json::json;

/// The field manager of all of Sveltos's own controllers.
const SVELTOS_FIELD_MANAGER: &str = "manager";

/// Adds the finalizer if it is missing, and returns the updated source.
pub async fn add<K: Spec>(
    source: &Object<K>,
    finalizer: &str,
    context: &Context,
) -> Result<Object<K>, Error> {
    if source.finalizers().iter().any(|name| name == finalizer) {
        return Ok(source.clone());
    }
    let finalizers = [source.finalizers(), &[finalizer.to_owned()]].concat();
    context.patch(source, json!({ "metadata": { "finalizers": finalizers } })).await
}

/// Removes the finalizer.
///
/// In a management cluster, Sveltos's controllers put the same finalizer on the sources that they distribute. Their
/// finalizer stays, unless this agent is known to have served the source.
pub async fn remove<K: Spec>(
    source: &Object<K>,
    finalizer: &str,
    was_served: bool,
    context: &Context,
) -> Result<(), Error> {
    let others: Vec<_> = source.finalizers().iter().filter(|name| *name != finalizer).collect();
    let is_ours = was_served || source.annotations().contains_key(DEPLOYED_BY_SVELTOS);
    if others.len() == source.finalizers().len()
        || (!is_ours && is_held_by_sveltos(source, finalizer, context).await?)
    {
        return Ok(());
    }
    match context.patch(source, json!({ "metadata": { "finalizers": others } })).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

async fn is_held_by_sveltos<K: Spec>(
    source: &Object<K>,
    finalizer: &str,
    context: &Context,
) -> Result<bool, Error> {
    let stored = context.cluster().fetch(&View::<Object<K>>::all(), None, &source.name_any()).await?;
    let entry = format!("v:{}", json!(finalizer));
    Ok(stored.iter().flat_map(ResourceExt::managed_fields).any(|fields| {
        fields.manager.as_deref() == Some(SVELTOS_FIELD_MANAGER)
            && fields
                .fields_v1
                .as_ref()
                .is_some_and(|set| set.0["f:metadata"]["f:finalizers"].get(&entry).is_some())
    }))
}
