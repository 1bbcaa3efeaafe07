//! Reads the FleetRollouts in a file, and refuses any that the API server would refuse.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use fairlead_api::{COMMAND_MANAGER, fleet::FleetRollout, text::suggest};
use fairlead_runtime::Cluster;
use kube::{Resource, api::PostParams};
use serde_json::{Value, json};

use crate::{
    advice::{NO_DEFINITIONS, explain_error},
    eval::files,
};

const KINDS: [&str; 4] = ["FleetRollout", "FleetRun", "FleetRecord", "FleetRecordPage"];

pub(super) fn id(rollout: &FleetRollout) -> (Option<&str>, Option<&str>) {
    (rollout.metadata.namespace.as_deref(), rollout.metadata.name.as_deref())
}

/// `namespace` is the default for objects that name none.
pub(super) async fn read(file: &Path, namespace: &str, hub: &Cluster) -> anyhow::Result<Vec<FleetRollout>> {
    let mut rollouts = Vec::new();
    let mut refusals = Vec::new();
    let is_fairleads =
        |object: &Value| object["apiVersion"].as_str().is_some_and(|api| api.starts_with("fairlead.dev"));
    for object in files::read(file)? {
        let name = object["metadata"]["name"].as_str().unwrap_or("without a name").to_owned();
        let kind = object["kind"].as_str().unwrap_or_default();
        if kind != "FleetRollout" {
            if is_fairleads(&object) && !KINDS.contains(&kind) {
                let hint = suggest(kind, KINDS.into_iter());
                refusals.push(format!(
                    "{}: {name} has the kind {kind:?}, which does not exist.{hint}",
                    files::name(file)
                ));
            }
            continue;
        }
        match accept(object, namespace, hub).await {
            Ok(rollout) if rollouts.iter().any(|other| id(other) == id(&rollout)) => refusals.push(format!(
                "{}: two FleetRollouts are called {name}, and the second would replace the first; rename one",
                files::name(file)
            )),
            Ok(rollout) => rollouts.push(rollout),
            Err(error) => refusals.push(format!("{}: the FleetRollout {name}: {error:#}", files::name(file))),
        }
    }
    if !refusals.is_empty() {
        bail!(refusals.join("\n"));
    }
    if rollouts.is_empty() {
        bail!("{} has no FleetRollout", files::name(file));
    }
    Ok(rollouts)
}

/// Validates the object with a dry-run create. That also works for an existing name, because the server validates
/// first.
async fn accept(mut object: Value, namespace: &str, hub: &Cluster) -> anyhow::Result<FleetRollout> {
    let fields = object.as_object_mut().context("it is no object")?;
    fields.remove("status");
    let metadata = fields.get_mut("metadata").and_then(Value::as_object_mut).context("it has no metadata")?;
    metadata.retain(|field, _| !["resourceVersion", "uid", "managedFields"].contains(&&**field));
    let namespace =
        metadata.entry("namespace").or_insert(json!(namespace)).as_str().unwrap_or_default().to_owned();
    if namespace.is_empty() || !namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        bail!("metadata.namespace is no namespace's name");
    }

    let params = PostParams { dry_run: true, field_manager: Some(COMMAND_MANAGER.into()) };
    let mut request = kube::core::Request::new(FleetRollout::url_path(&(), Some(&namespace)))
        .create(&params, object.to_string().into())?;
    // kube has this parameter only for patches.
    *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
    match hub.client().request_text(request).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        Err(kube::Error::Api(status))
            if status.code == 404
                && status.details.as_ref().is_none_or(|details| details.name.is_empty()) =>
        {
            bail!(NO_DEFINITIONS)
        }
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            return Err(explain_error(kube::Error::Api(status)).context("it cannot be tried as a dry run"));
        }
        Err(kube::Error::Api(status)) => bail!("{}", status.message),
        outcome => drop(outcome.map_err(explain_error)?),
    }
    serde_path_to_error::deserialize(object).map_err(|error| anyhow!("{} cannot be read", error.path()))
}
