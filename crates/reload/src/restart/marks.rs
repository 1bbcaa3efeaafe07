//! The edits of a pod template that restart a workload. No I/O.

use std::collections::BTreeMap;

use fairlead_api::stakater;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Strategy, config::ConfigRef, workload::Workload};

/// The hash of an object with no data. It is written for a deleted object.
const EMPTY_HASH: &str = "da39a3ee5e6b4b0d3255bfef95601890afd80709";
/// How much earlier than us another reloader may have seen the same change.
const HEAD_START: SignedDuration = SignedDuration::from_secs(2);

/// One edit that restarts a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Mark {
    /// An environment variable. With no value, the variable is removed.
    Variable { container: String, name: String, value: Option<String> },
    /// The value of the `last-reloaded-from` annotation.
    Annotation(String),
    /// An Argo Rollout's `restartAt`, which is outside its template.
    RestartAt(Timestamp),
}

/// The two hashes of an object's contents that a workload may carry.
pub(super) struct Hashes {
    /// What Fairlead writes.
    pub(super) own: String,
    /// What stakater's Reloader writes. For a Secret it is only ever compared.
    pub(super) plain: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastReloadedFrom {
    r#type: String,
    name: String,
    namespace: String,
    hash: String,
    container_refs: Vec<String>,
    observed_at: i64,
}

impl Mark {
    pub(super) fn is_on(&self, workload: &Workload) -> bool {
        match self {
            Self::Annotation(text) => workload.last_reloaded_from.as_ref() == Some(text),
            // A restart that someone has planned for much later is no restart for this change.
            Self::RestartAt(time) => {
                workload.restart_at.is_some_and(|set| (0..60).contains(&time.duration_until(set).as_secs()))
            }
            Self::Variable { container, name, value } => workload
                .containers
                .iter()
                .any(|c| c.name == *container && c.variables.get(name) == value.as_ref()),
        }
    }
}

/// The marks that the workload still lacks for these hashes, which are `None` for deleted objects.
pub(super) fn missing_marks(
    workload: &Workload,
    hashes: &BTreeMap<ConfigRef, Option<Hashes>>,
    strategy: Strategy,
    noticed: Timestamp,
) -> Vec<Mark> {
    if workload.restarts_in_place {
        // The field has whole seconds, and a Pod from the second of the change may have the old contents.
        let mark = Timestamp::from_second(noticed.as_second() + 1).map(Mark::RestartAt);
        return mark.into_iter().filter(|mark| !mark.is_on(workload)).collect();
    }
    let last: Option<LastReloadedFrom> =
        workload.last_reloaded_from.as_ref().and_then(|text| serde_json::from_str(text).ok());
    let mark = |(config_ref, hash): (&ConfigRef, &Option<Hashes>)| {
        let position = workload.references.get(config_ref).and_then(|reference| reference.container);
        let container = workload.containers.get(position.unwrap_or(0))?;
        let kind = config_ref.kind.name().to_uppercase();
        let own_hash = hash.as_ref().map_or(EMPTY_HASH, |hash| &hash.own).to_owned();
        let is_plain = |found: &String| hash.as_ref().is_some_and(|hash| hash.plain == *found);
        if strategy == Strategy::EnvVars {
            let name = format!("{}{}_{kind}", stakater::VARIABLE_PREFIX, variable_name(&config_ref.name));
            let present = container.variables.get(&name);
            // Removing a variable that is not there would restart nothing.
            let value = (hash.is_some() || present.is_none()).then_some(own_hash);
            let mark = Mark::Variable { container: container.name.clone(), name, value };
            return (!mark.is_on(workload) && !present.is_some_and(is_plain)).then_some(mark);
        }
        let is_done = last.as_ref().is_some_and(|last| {
            (&last.r#type, &last.name) == (&kind, &config_ref.name)
                && (last.hash == own_hash || is_plain(&last.hash))
                && last.observed_at >= noticed.as_second() - HEAD_START.as_secs()
        });
        let from = LastReloadedFrom {
            r#type: kind,
            name: config_ref.name.clone(),
            namespace: workload.id.namespace.clone(),
            hash: own_hash,
            container_refs: vec![container.name.clone()],
            observed_at: noticed.as_second(),
        };
        serde_json::to_string(&from).ok().filter(|_| !is_done).map(Mark::Annotation)
    };
    let mut marks: Vec<Mark> = Vec::new();
    for mark in hashes.iter().filter_map(mark) {
        // Only the first mark for a field counts. Objects share the annotation, and `a-b` and `a.b` share a variable.
        let is_taken = marks.iter().any(|earlier| match (earlier, &mark) {
            (Mark::Variable { container: a, name: x, .. }, Mark::Variable { container: b, name: y, .. }) => {
                (a, x) == (b, y)
            }
            _ => true,
        });
        if !is_taken {
            marks.push(mark);
        }
    }
    marks
}

fn variable_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words.map(str::to_ascii_uppercase)).join("_")
}

/// A strategic merge patch of the pod template, which names nothing but the marks.
pub(super) fn patch(marks: &[Mark], workload: &Workload) -> Value {
    let mut template = json!({});
    // In the workload's order, or the server would reorder its containers.
    let containers = workload.containers.iter().filter_map(|container| {
        let variables = variables(marks, &container.name).map(|(name, value)| match value {
            Some(value) => json!({ "name": name, "value": value }),
            None => json!({ "name": name, "$patch": "delete" }),
        });
        let variables: Vec<_> = variables.collect();
        (!variables.is_empty()).then(|| json!({ "name": container.name, "env": variables }))
    });
    let containers: Vec<_> = containers.collect();
    if !containers.is_empty() {
        template["spec"] = json!({ "containers": containers });
    }
    annotate(marks, &mut template);
    template
}

/// Puts the marks on a whole pod template, as the API server sent it.
pub(super) fn apply(marks: &[Mark], template: &mut Value) {
    for container in template["spec"]["containers"].as_array_mut().into_iter().flatten() {
        let mut environment = container["env"].as_array().cloned().unwrap_or_default();
        for (name, value) in variables(marks, container["name"].as_str().unwrap_or_default()) {
            environment.retain(|variable| variable["name"] != name);
            environment.extend(value.map(|value| json!({ "name": name, "value": value })));
        }
        if !environment.is_empty() || container.get("env").is_some() {
            container["env"] = environment.into();
        }
    }
    annotate(marks, template);
}

fn variables<'a>(marks: &'a [Mark], wanted: &'a str) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    marks.iter().filter_map(move |mark| match mark {
        Mark::Variable { container, name, value } if container == wanted => Some((&**name, value.as_deref())),
        _ => None,
    })
}

fn annotate(marks: &[Mark], template: &mut Value) {
    for mark in marks {
        if let Mark::Annotation(text) = mark {
            template["metadata"]["annotations"][stakater::LAST_RELOADED_FROM] = text.as_str().into();
        }
    }
}
