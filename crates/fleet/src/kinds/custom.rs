//! A field of any object, named by its path.

use fairlead_api::fleet::Target;
use fairlead_evaluate::kstatus;
use fairlead_health::{Item, Progress, Workload, WorkloadKind};
use jiff::Timestamp;
use serde_json::Value;

use super::{Evidence, Kind, group_version_kind, items, path::Path};

pub(super) struct Custom;

fn path(field: &Target) -> Path {
    Path::below(&[], field.path.as_deref().unwrap_or_default())
}

fn unsupported_reason(target: &Target) -> Option<String> {
    if target.kind == "Secret" && group_version_kind(target).group.is_empty() {
        Some("is a Secret, whose values would be shown in the history; use a ConfigMap".into())
    } else {
        path(target)
            .is_in_metadata()
            .then(|| "has a path in metadata that is no label or annotation; correct it".into())
    }
}

impl Kind for Custom {
    fn api_version<'a>(&self, target: &'a Target) -> &'a str {
        target.api_version.as_deref().unwrap_or_default()
    }

    fn settings(&self) -> &'static [&'static str] {
        &["apiVersion", "path", "template", "image", "health"]
    }

    fn invalid_settings_reason(&self, target: &Target) -> Option<String> {
        unsupported_reason(target)
    }

    fn read(&self, field: &Target, object: &Value) -> Result<String, String> {
        if let Some(why) = unsupported_reason(field) {
            return Err(why);
        }
        path(field).read(object, field.path.as_deref().unwrap_or_default())
    }

    fn write(&self, field: &Target, object: &mut Value, content: &str) {
        path(field).write(object, content);
    }

    fn managed_path(&self, field: &Target, _: &Value) -> Vec<String> {
        path(field).managed_fields_keys()
    }

    fn evidence(&self, field: &Target, _: &Value) -> Evidence {
        let item = Item { kind: group_version_kind(field), namespace: String::new(), name: String::new() };
        match field.health {
            None if item.workload_kind().is_some() => Evidence::Workload,
            None if !item.has_health() => Evidence::Written,
            _ => Evidence::Custom,
        }
    }

    fn paused_reason(&self, object: &Value) -> Option<&'static str> {
        // In any other kind, a field such as `spec.paused` may mean something else.
        let is_workload = object["apiVersion"] == "apps/v1"
            && WorkloadKind::from_group_kind("apps", object["kind"].as_str()?).is_some();
        Workload::paused_reason_of(object).filter(|_| is_workload)
    }
}

/// Judges an object by the kstatus conventions. `None` unless its status is known to be about the present spec, because
/// it has an observed generation or its workloads have the field's tag.
pub(crate) fn progress_from_conditions(
    object: &Value,
    has_workloads: bool,
    is_deployed: bool,
    now: Timestamp,
) -> Option<Progress> {
    let status = &object["status"];
    let conditions = items(&status["conditions"]).map(|condition| &condition["observedGeneration"]);
    let observed = conditions.chain([&status["observedGeneration"]]).filter_map(Value::as_i64).max();
    let says_if_ready = items(&status["conditions"]).any(|condition| condition["type"] == "Ready");
    if !is_deployed && (observed.is_none() || !(says_if_ready || has_workloads)) {
        return None;
    }
    if observed.is_some() && observed != object["metadata"]["generation"].as_i64() {
        return Some(Progress::CheckingHealth("its controller has not reported on its present spec".into()));
    }
    Some(match kstatus::judge(object) {
        Err(error) => Progress::AwaitingRetry(error.to_string()),
        Ok(verdict) => match verdict.state(now) {
            kstatus::State::Current => Progress::Done,
            kstatus::State::Failed => Progress::Failing(verdict.message().to_owned()),
            _ => Progress::CheckingHealth(verdict.message().to_owned()),
        },
    })
}
