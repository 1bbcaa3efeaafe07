//! The one write that an action comes to, or why it makes no sense now. No I/O.

use fairlead_api::{
    LAST_ACTION,
    fleet::{Approval, FleetRun, Phase, WaveState},
    kuberik::{BakeStatus, RolloutGate, keys},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt, core::ApiResource};
use serde_json::{Value, json};

use crate::{
    advice::suggest,
    report::{
        Fleet, LastAction, Single, Subject,
        rollout::{is_pause, schedule_of},
    },
};

pub(super) enum Action {
    Approve { what: Option<String>, version: Option<String> },
    Pause,
    Resume,
    Retry,
    Rollback,
    Pin(String),
    Unpin,
}

#[derive(Debug)]
pub(super) enum Change {
    Merge(Value),
    Create(Value),
}

#[derive(Debug)]
pub(super) struct Request {
    /// The kind and name of the object. `None` if it is so already.
    pub(super) write: Option<(ApiResource, String, Change)>,
    pub(super) outcome: String,
}

/// An error goes after the rollout's name.
type Decided = Result<Request, String>;

struct Asker<'a> {
    by: &'a str,
    at: Timestamp,
}

pub(super) fn of(subject: &Subject, action: &Action, by: &str, at: Timestamp) -> Decided {
    match subject {
        Subject::Rollout(single) => Asker { by, at }.of_rollout(single, action),
        Subject::Fleet(fleet) => Asker { by, at }.of_fleet(fleet, action),
    }
}

/// What the person was looking at, which a second attempt must find again.
pub(super) fn release_at_stake(subject: &Subject) -> [Option<String>; 2] {
    match subject {
        Subject::Rollout(single) => {
            [single.current().map(|current| current.version.tag.clone()), single.waiting().map(str::to_owned)]
        }
        Subject::Fleet(fleet) => [fleet.run().map(ResourceExt::name_any), None],
    }
}

fn already(outcome: &str) -> Decided {
    Ok(Request { write: None, outcome: outcome.into() })
}

fn merge<K: Resource<DynamicType = ()>>(object: &K, patch: Value, outcome: String) -> Decided {
    Ok(Request {
        write: Some((ApiResource::erase::<K>(&()), object.name_any(), Change::Merge(patch))),
        outcome,
    })
}

/// For a patch that rests on what was read.
fn guarded(object: &impl Resource, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(object.resource_version());
    patch
}

impl Asker<'_> {
    fn signed(&self, action: &str, mut patch: Value) -> Value {
        let record = LastAction { action: action.into(), by: self.by.into(), at: self.at };
        patch["metadata"]["annotations"][LAST_ACTION] = json!(record).to_string().into();
        patch
    }

    fn of_rollout(&self, single: &Single, action: &Action) -> Decided {
        let (rollout, current) = (&*single.rollout, single.current());
        let pause = single.gates.iter().map(|gate| &**gate).find(|gate| is_pause(gate));
        let pin = |action: &str, tag: &str, outcome: String| {
            let mut patch = json!({ "spec": { "wantedVersion": tag } });
            // With no deployment to use them up, they would be put on a later one.
            if current.is_none_or(|current| current.version.tag != tag) {
                patch["metadata"] =
                    json!({ "annotations": { keys::DEPLOY_USER: self.by, keys::DEPLOY_MESSAGE: action } });
            }
            merge(rollout, guarded(rollout, self.signed(action, patch)), outcome)
        };
        match action {
            Action::Approve { what, version } => self.open_gate(single, what.as_deref(), version.as_deref()),
            Action::Pause => {
                let (shut, outcome) = (
                    self.signed("pause", json!({ "spec": { "passing": false } })),
                    "paused; no new release is deployed until resume".into(),
                );
                match pause {
                    Some(gate) if !gate.spec.passing => already("it is paused already"),
                    Some(gate) => merge(gate, shut, outcome),
                    None => {
                        let (resource, mut gate) = (ApiResource::erase::<RolloutGate>(&()), shut);
                        let name = format!(
                            "{}-paused",
                            rollout.name_any().chars().take(200).collect::<String>().trim_end_matches('.')
                        );
                        (gate["apiVersion"], gate["kind"]) =
                            (json!(resource.api_version), json!(resource.kind));
                        (gate["metadata"]["name"], gate["metadata"]["labels"]) =
                            (json!(name), json!({ keys::PAUSE: "true" }));
                        gate["metadata"]["ownerReferences"] = json!([rollout.owner_ref(&())]);
                        gate["spec"]["rolloutRef"] = json!({ "name": rollout.name_any() });
                        Ok(Request { write: Some((resource, name, Change::Create(gate))), outcome })
                    }
                }
            }
            Action::Resume => match pause.filter(|gate| !gate.spec.passing) {
                Some(gate) => merge(
                    gate,
                    self.signed("resume", json!({ "spec": { "passing": true } })),
                    "resumed".into(),
                ),
                None => already("it is not paused"),
            },
            Action::Retry => {
                let failed = current.filter(|current| current.bake_status == Some(BakeStatus::Failed));
                let tag = &failed.ok_or("has no failed bake to retry")?.version.tag;
                let patch =
                    self.signed("retry", json!({ "metadata": { "annotations": { keys::RETRY: "" } } }));
                merge(rollout, guarded(rollout, patch), format!("{tag} bakes again"))
            }
            Action::Rollback => {
                let tag = &current.ok_or("has deployed nothing yet")?.version.tag;
                // From before it first ran, so that a second rollback does not return to what the first has left.
                let history = &single.status().history;
                let earlier = history.rsplit(|entry| entry.version.tag == *tag).next().unwrap_or_default();
                let good = earlier.iter().find(|entry| {
                    entry.bake_status.as_ref().is_none_or(|bake| *bake == BakeStatus::Succeeded)
                });
                let good = &good
                    .ok_or_else(|| {
                        format!(
                            "has no release in its history that succeeded before {tag}. Name one with pin."
                        )
                    })?
                    .version
                    .tag;
                pin(
                    "rollback",
                    good,
                    format!("going back from {tag} to {good}, which stays pinned until unpin"),
                )
            }
            Action::Pin(tag) if tag.is_empty() => Err("cannot be pinned to an empty tag".into()),
            Action::Pin(tag) => {
                let is_listed = single.status().available_releases.iter().any(|release| release.tag == *tag);
                let doubt = if is_listed { "" } else { ", although it is not among the known releases" };
                pin("pin", tag, format!("pinned to {tag} until unpin{doubt}"))
            }
            Action::Unpin if single.pin().is_none() => already("it is not pinned"),
            Action::Unpin => {
                let next = single.waiting().map(|next| format!("; {next} is next")).unwrap_or_default();
                merge(
                    rollout,
                    self.signed("unpin", json!({ "spec": { "wantedVersion": null } })),
                    format!("unpinned{next}"),
                )
            }
        }
    }

    fn open_gate(&self, single: &Single, named: Option<&str>, version: Option<&str>) -> Decided {
        let candidates = || single.status().release_candidates.iter().map(|release| &*release.tag);
        let tag = match version {
            Some(tag) if candidates().all(|waiting| waiting != tag) => {
                return Err(format!("has no release {tag} waiting.{}", suggest(tag, candidates())));
            }
            _ => version.or(single.waiting()).ok_or("has no release waiting")?,
        };
        let names: Vec<_> = single.gates.iter().map(|gate| gate.name_any()).collect();
        let shut: Vec<_> = single.gates_against(tag).collect();
        let ordinary: Vec<_> =
            shut.iter().filter(|gate| schedule_of(gate).is_none() && !is_pause(gate)).collect();
        let gate = match (named, &ordinary[..]) {
            (Some(name), _) => {
                &**single.gates.iter().find(|gate| gate.name_any() == name).ok_or_else(|| {
                    format!("has no gate {name}.{}", suggest(name, names.iter().map(String::as_str)))
                })?
            }
            (_, [only]) => **only,
            (_, []) => {
                shut.first().ok_or_else(|| format!("has no gate that holds {tag}; `why` shows what does"))?
            }
            _ => {
                let names = Vec::from_iter(ordinary.iter().map(|gate| gate.name_any())).join(", ");
                return Err(format!("has several gates that hold {tag}. Choose with --gate from: {names}"));
            }
        };
        if let Some(schedule) = schedule_of(gate) {
            return Err(format!(
                "is held by the {}, whose gate only the schedule opens; `why` shows how to skip it",
                schedule.replace('/', " ")
            ));
        } else if is_pause(gate) {
            return Err("is paused; use resume".into());
        } else if !shut.contains(&gate) {
            return already(&format!("the gate {} lets {tag} through already", gate.name_any()));
        }
        // What a shut gate lists was not getting through, and must not now.
        let mut allowed =
            gate.spec.allowed_versions.clone().filter(|_| gate.spec.passing).unwrap_or_default();
        allowed.push(tag.to_owned());
        let patch = self.signed(
            &format!("approve {tag}"),
            json!({ "spec": { "passing": true, "allowedVersions": allowed } }),
        );
        merge(
            gate,
            guarded(gate, patch),
            format!("the gate {} lets {tag} through, and no later release", gate.name_any()),
        )
    }

    fn of_fleet(&self, fleet: &Fleet, action: &Action) -> Decided {
        let (rollout, status) = (&*fleet.rollout, fleet.rollout.status.clone().unwrap_or_default());
        let edit = |action: &str, spec: Value, outcome: String| {
            merge(rollout, self.signed(action, json!({ "spec": spec })), outcome)
        };
        let latest = || {
            fleet
                .run()
                .and_then(|run| Some((run, run.status.as_ref()?)))
                .ok_or("has no run yet, or none that you may list")
        };
        let (release, request) = (&rollout.spec.release, json!({ "by": self.by, "at": self.at }));
        match action {
            Action::Approve { what, version } => {
                self.approve_wave(latest()?.0, what.as_deref(), version.as_deref())
            }
            Action::Pause if rollout.spec.paused => already("it is paused already"),
            Action::Pause => edit(
                "pause",
                json!({ "paused": true }),
                "paused; no cluster is moved forward until resume".into(),
            ),
            Action::Resume if !rollout.spec.paused => already("it is not paused"),
            Action::Resume => edit("resume", json!({ "paused": null }), "resumed".into()),
            Action::Retry => match latest()? {
                (_, record) if matches!(record.phase, Phase::Progressing | Phase::RollingBack) => {
                    Err(format!("is {}; retry once it waits or has ended", record.phase))
                }
                _ if status.phase == Some(Phase::Succeeded) => Err("has no failed release to retry".into()),
                (run, record) => {
                    let tag = status
                        .release
                        .as_ref()
                        .filter(|_| !record.catch_up || record.phase.is_success())
                        .unwrap_or(&record.version);
                    merge(run, json!({ "spec": { "retry": request } }), format!("{tag} is tried again"))
                }
            },
            Action::Rollback => match latest()? {
                (run, _) if run.spec.rollback.is_some() => already("a rollback has been asked for already"),
                (_, record) if record.phase == Phase::RolledBack && !record.catch_up => Err(format!(
                    "has rolled {} back already. To go further back, pin a version.",
                    record.version
                )),
                (_, record) if record.catch_up && record.phase.is_over() => {
                    let released = fleet
                        .runs
                        .iter()
                        .filter_map(|run| run.status.as_ref())
                        .find(|run| !run.catch_up && run.version == record.version);
                    let earlier =
                        released.and_then(|run| run.base.as_deref()).unwrap_or("an earlier version");
                    Err(format!(
                        "has since run a catch-up, so the values from before {} are gone. Pin {earlier} to release it again.",
                        record.version
                    ))
                }
                (run, record) => {
                    let outcome = match record.catch_up {
                        true => {
                            format!("reverting only the clusters that were catching up to {}", record.version)
                        }
                        false => {
                            format!("rolling back {}, which is not tried again until retry", record.version)
                        }
                    };
                    merge(run, json!({ "spec": { "rollback": request } }), outcome)
                }
            },
            Action::Pin(tag) => {
                let doubt = if status.rejected.contains(tag) {
                    "; it was rejected, so it waits for a retry"
                } else {
                    ""
                };
                edit(
                    &format!("pin {tag}"),
                    json!({ "release": { "version": tag } }),
                    format!("pinned to {tag}{doubt}"),
                )
            }
            Action::Unpin if release.version.is_none() => already("it is not pinned"),
            Action::Unpin if release.image_policy.is_none() && release.registry.is_none() => {
                Err("has no source to follow. Set spec.release.imagePolicy or spec.release.registry first."
                    .into())
            }
            Action::Unpin => edit("unpin", json!({ "release": { "version": null } }), "unpinned".into()),
        }
    }

    fn approve_wave(&self, run: &FleetRun, named: Option<&str>, version: Option<&str>) -> Decided {
        let record =
            run.status.as_ref().filter(|record| !record.phase.is_over() && record.rollback.is_none());
        let record = record.ok_or("has no run that is going forward")?;
        if let Some(expected) = version.filter(|expected| *expected != record.version) {
            return Err(format!("is releasing {}, not {expected}", record.version));
        }
        let is_approved = |name: &str| run.spec.approvals.iter().any(|approval| approval.wave == name);
        let has_clusters =
            |name: &String| record.clusters.iter().any(|cluster| cluster.wave.as_ref() == Some(name));
        let mut waves = record.waves.iter();
        let wave = match named {
            Some(name) => waves.find(|wave| wave.name == name).ok_or_else(|| {
                format!("has no wave {name}.{}", suggest(name, record.waves.iter().map(|wave| &*wave.name)))
            })?,
            // Not past one that is approved and has yet to begin, or repeating the command would approve them all.
            None => waves
                .find(|wave| wave.approval && wave.state == WaveState::Pending && has_clusters(&wave.name))
                .ok_or("has no wave that waits for an approval; `why` shows what it waits for")?,
        };
        if !wave.approval || is_approved(&wave.name) {
            return already(&format!("wave {} needs no further approval", wave.name));
        }
        let mut approvals = run.spec.approvals.clone();
        approvals.push(Approval { wave: wave.name.clone(), by: self.by.into(), at: Some(Time(self.at)) });
        merge(
            run,
            guarded(run, json!({ "spec": { "approvals": approvals } })),
            format!("wave {} is approved for {}", wave.name, record.version),
        )
    }
}
