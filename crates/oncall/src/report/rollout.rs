//! The report of a Rollout.

use std::time::Duration;

use fairlead_api::kuberik::{
    BakeStatus, Deployment, Health, HealthCheck, PendingDeployment, Release, RolloutGate, RolloutStatus,
    TriggerKind, keys,
};
use fairlead_api::text::format_duration;
use fairlead_runtime::conditions::find;
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    Bake, Commands, Entry, Hold, Item, Outcome, ReleaseStatus, Severity, SingleRollout, Stage, progression,
};

impl SingleRollout {
    /// The Rollout's status, or an empty one if it has none.
    pub fn status(&self) -> &RolloutStatus {
        static NONE: std::sync::LazyLock<RolloutStatus> = std::sync::LazyLock::new(RolloutStatus::default);
        self.rollout.status.as_ref().unwrap_or(&NONE)
    }

    /// The latest deployment.
    pub fn current(&self) -> Option<&Deployment> {
        self.status().history.first()
    }

    /// The tag that the Rollout is pinned to.
    pub fn pin(&self) -> Option<&str> {
        self.rollout.spec.wanted_version.as_deref().filter(|tag| !tag.is_empty())
    }

    /// The newest release that has not been deployed.
    pub fn waiting(&self) -> Option<&str> {
        self.status().release_candidates.first().map(|release| &*release.tag)
    }

    /// The tag that would be deployed next if nothing held it, given the gates' present lists of allowed versions.
    pub fn next(&self) -> Option<&str> {
        let next = self.pin().or(self.status().gated_release_candidates.first().map(|release| &*release.tag));
        next.filter(|tag| self.current().is_none_or(|current| current.version.tag != *tag))
    }

    /// The gates that do not let this tag through.
    pub fn gates_against<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a RolloutGate> {
        self.gates.iter().map(|gate| &**gate).filter(move |gate| !gate.admits(Some(tag)))
    }

    /// Whether the current tag is not among the releases, so that none counts as newer.
    pub fn is_stranded(&self) -> bool {
        let releases = &self.status().available_releases;
        self.current().is_some_and(|current| {
            !releases.is_empty() && releases.iter().all(|one| one.tag != current.version.tag)
        })
    }

    fn has_failed(&self) -> bool {
        self.current().is_some_and(|current| current.bake_status == Some(BakeStatus::Failed))
    }

    /// Whether the status has yet to answer an edit or a request.
    fn has_pending_change(&self) -> bool {
        let annotations = self.rollout.annotations();
        let generation = self.rollout.metadata.generation;
        // kuberik's controller leaves the generation out.
        self.status()
            .conditions
            .iter()
            .all(|c| c.observed_generation.is_some() && c.observed_generation != generation)
            || annotations.contains_key(keys::RETRY)
            || PendingDeployment::from_rollout(&self.rollout).is_some()
            || (self.pin().is_some() && self.next().is_some())
    }

    /// The reason and the message, if the operator cannot reconcile the Rollout.
    fn reconcile_error(&self) -> Option<(&str, &str)> {
        let ready = find(&self.status().conditions, "Ready")?;
        let is_error =
            ready.status != "True" && !["BakeTimeFailed", "RolloutSucceeded"].contains(&&*ready.reason);
        is_error.then_some((&ready.reason, &ready.message))
    }
}

/// The schedule that owns the gate, if any, as `KIND/NAME`.
pub fn schedule_of(gate: &RolloutGate) -> Option<String> {
    Some(format!("{}/{}", gate.labels().get(keys::SCHEDULE_KIND)?, gate.labels().get(keys::SCHEDULE_NAME)?))
}

/// Whether `fairlead pause` made the gate.
pub fn is_pause(gate: &RolloutGate) -> bool {
    gate.labels().contains_key(keys::PAUSE)
}

pub(super) fn release_status(single: &SingleRollout, commands: &Commands, now: Timestamp) -> ReleaseStatus {
    let history = &single.status().history;
    let holds = holds(single, commands, now);
    let release = single.pin().or(single.waiting()).or(single.current().map(|current| &*current.version.tag));
    let (phase, severity) = match single.current() {
        _ if single.reconcile_error().is_some() || single.status().conditions.is_empty() => {
            ("Waiting", Severity::Held)
        }
        _ if single.has_pending_change() => ("Progressing", Severity::Busy),
        Some(current) if current.is_baking() => ("Progressing", Severity::Busy),
        _ if single.has_failed() => ("Failed", Severity::Bad),
        _ if holds.iter().any(|hold| hold.reason == "Stranded") => ("Waiting", Severity::Held),
        Some(current) if release == Some(&current.version.tag) => ("Succeeded", Severity::Good),
        _ if holds.is_empty() => ("Progressing", Severity::Busy),
        _ => ("Waiting", Severity::Held),
    };
    let tag = release.unwrap_or_default();
    let message = match (holds.first(), severity) {
        (_, Severity::Good) => {
            format!("{tag} is {}", if single.pin().is_some() { "pinned" } else { "deployed" })
        }
        (Some(hold), _) if hold.reason != "Pinned" => hold.message.clone(),
        _ => format!("{tag} is being deployed"),
    };
    let passed = history
        .iter()
        .find(|entry| entry.bake_status.as_ref().is_none_or(|bake| *bake == BakeStatus::Succeeded));
    let headline = match single.current().map(|current| &*current.version.tag).filter(|_| phase == "Failed") {
        Some(failed) if release == Some(failed) => format!("{failed} failed, and still runs"),
        Some(failed) => format!("{failed} failed, and still runs; {tag} waits"),
        None => progression(passed.map(|entry| &*entry.version.tag), release),
    };
    ReleaseStatus {
        headline,
        phase: phase.into(),
        severity,
        version: passed.map(|entry| entry.version.tag.clone()),
        release: release.map(str::to_owned),
        message,
        stages: gates_stage(single)
            .into_iter()
            .chain(single.current().map(|current| bake_stage(single, current, now)))
            .collect(),
        holds,
        history: history.iter().map(history_entry).collect(),
    }
}

pub(super) fn unanswered(single: &SingleRollout) -> Option<String> {
    let status = single.status();
    let generations: Vec<i64> =
        status.conditions.iter().filter_map(|condition| condition.observed_generation).collect();
    // kuberik's controller sets no observedGeneration, so its status cannot show whether an edit has been seen.
    if generations.is_empty() {
        return status.conditions.is_empty().then(|| "it".to_owned());
    }
    let has_changed = |gate: &&std::sync::Arc<RolloutGate>| {
        let known = status.gates.iter().find(|known| known.name == gate.name_any());
        let allowed = gate.spec.allowed_versions.as_deref().filter(|_| gate.spec.passing).unwrap_or_default();
        known
            .is_none_or(|known| known.passing != Some(gate.spec.passing) || known.allowed_versions != allowed)
    };
    if generations.iter().max() < single.rollout.metadata.generation.as_ref() {
        Some("its latest edit".into())
    } else if single.rollout.annotations().contains_key(keys::RETRY) && single.has_failed() {
        Some("the retry".into())
    } else {
        let mut gates =
            single.gates.iter().filter(|gate| gate.annotations().contains_key(fairlead_api::LAST_ACTION));
        gates
            .find(has_changed)
            .filter(|_| single.reconcile_error().is_none())
            .map(|gate| format!("the change of the gate {}", gate.name_any()))
    }
}

pub(super) fn outcome(single: &SingleRollout, version: Option<&str>) -> Option<Outcome> {
    let ready = find(&single.status().conditions, "Ready");
    let is_current =
        ready.is_some_and(|ready| ready.observed_generation == single.rollout.metadata.generation);
    if single.is_stranded() && single.pin().is_none() && !single.has_pending_change() {
        return Some(Outcome::Failed);
    }
    release_outcome(single, version)
        .or((is_current && single.reconcile_error().is_some()).then_some(Outcome::Failed))
}

fn release_outcome(single: &SingleRollout, version: Option<&str>) -> Option<Outcome> {
    if single.has_pending_change() {
        return None;
    }
    let current = single.current().map(|current| &*current.version.tag);
    let wanted = version.or(single.pin()).or(single.waiting()).or(current)?;
    let is_candidate =
        single.pin().is_none() && single.status().release_candidates.iter().any(|next| next.tag == wanted);
    if is_candidate {
        let is_unblocked = single.rollout.annotations().contains_key(keys::UNBLOCK_FAILED);
        return (single.has_failed() && !is_unblocked).then_some(Outcome::Failed);
    }
    let Some(entry) = single.status().history.iter().find(|entry| entry.version.tag == wanted) else {
        let is_listed = |releases: &[Release]| releases.iter().any(|release| release.tag == wanted);
        let is_skipped = current.is_some()
            && is_listed(&single.status().available_releases)
            && !is_listed(&single.status().release_candidates);
        return is_skipped.then_some(Outcome::Failed);
    };
    match entry.bake_status {
        _ if entry.is_baking() => None,
        // A release that succeeded and was then replaced may still be pinned again, so it is undecided.
        None | Some(BakeStatus::Succeeded) => (current == Some(wanted)).then_some(Outcome::Released),
        _ => Some(Outcome::Failed),
    }
}

fn holds(single: &SingleRollout, commands: &Commands, now: Timestamp) -> Vec<Hold> {
    let status = single.status();
    let object = format!("rollouts.kuberik.com/{}", commands.name);
    let annotate = |key: &str, value: &str| {
        commands.kubectl(&["annotate", "--overwrite", &object, &format!("{key}={value}")])
    };
    let mut holds =
        Vec::from_iter(single.reconcile_error().map(|(reason, message)| Hold::new(reason, message, [])));
    let Some(current) = single.current() else {
        let (reason, message) = match status.conditions.is_empty() {
            true => ("Unseen", "No operator has seen it yet; is the role rollouts running?".into()),
            false => (
                "NoRelease",
                format!("The ImagePolicy {} has no tag yet", single.rollout.spec.releases_image_policy.name),
            ),
        };
        holds.extend(
            (holds.is_empty() && !single.has_pending_change() || reason == "Unseen")
                .then(|| Hold::new(reason, message, [])),
        );
        return holds;
    };
    let tag = &current.version.tag;
    let rollback = ("go back", commands.fairlead("rollback", &["--version", &current.version.tag]));
    if single.has_failed() {
        let checks = current
            .failed_health_checks
            .iter()
            .map(|check| format!("{}: {}", check.name, check.message.as_deref().unwrap_or("it failed")));
        let why = Some(Vec::from_iter(checks).join("; "))
            .filter(|why| !why.is_empty())
            .or(current.bake_status_message.clone());
        let mut remedies = vec![("bake it again", commands.fairlead("retry", &[])), rollback];
        remedies.extend(single.waiting().map(|_| ("move on", annotate(keys::UNBLOCK_FAILED, "true"))));
        holds.push(Hold::new(
            "BakeFailed",
            format!("{tag} failed its bake: {}", why.unwrap_or_default()),
            remedies,
        ));
    } else if current.is_baking() {
        let not_healthy = single
            .checks
            .iter()
            .map(|check| check_item(check, current))
            .filter(|check| check.severity != Severity::Good);
        let message = match bake_progress(single, current, now) {
            Some(Bake { seconds, of }) => {
                format!(
                    "{tag} has baked for {} of {}",
                    format_duration(Duration::from_secs(seconds)),
                    format_duration(Duration::from_secs(of))
                )
            }
            None if is_interrupted_by_target(status) => format!("{tag} waits for Flux to be given its tag"),
            None => not_healthy.fold(format!("{tag} waits for its health checks"), |message, check| {
                format!("{message}; {} is {}", check.name, check.state)
            }),
        };
        holds.push(Hold::new("Baking", message, [rollback]));
    }
    if let Some(pin) = single.pin() {
        holds.push(Hold::new(
            "Pinned",
            format!("{pin} is pinned, so no other release follows"),
            [("unpin", commands.fairlead("unpin", &[]))],
        ));
    }
    if let Some(newest) =
        status.available_releases.last().filter(|_| single.is_stranded() && single.pin().is_none())
    {
        let message = format!("{tag} is not among the known releases, so none counts as newer");
        holds.push(Hold::new(
            "Stranded",
            message,
            [("follow the source again", annotate(keys::FORCE_DEPLOY, &newest.tag))],
        ));
    }
    let Some(next) = single.waiting() else {
        let paused = single.gates.iter().any(|gate| is_pause(gate) && !gate.spec.passing);
        holds
            .extend(paused.then(|| {
                Hold::new("Paused", "It is paused", [("resume", commands.fairlead("resume", &[]))])
            }));
        return holds;
    };
    let bypass = ("skip every gate", annotate(keys::BYPASS_GATES, next));
    let is_bypassed = single.rollout.annotations().get(keys::BYPASS_GATES).is_some_and(|tag| tag == next);
    let before = holds.len();
    holds.extend(single.gates_against(next).filter(|_| !is_bypassed).map(|gate| {
        match (schedule_of(gate), gate.name_any()) {
            (Some(schedule), _) => {
                let edit = ("change the schedule", commands.kubectl(&["edit", &schedule.to_lowercase()]));
                let namespace = single.rollout.namespace();
                let nearby = single
                    .schedules
                    .iter()
                    .filter(|one| one.namespace.is_none() || one.namespace == namespace);
                let freeze = nearby.filter_map(|one| one.freeze(now)).find(|(name, _)| *name == schedule);
                let why = freeze
                    .map_or_else(|| format!("the {} is closed", schedule.replace('/', " ")), |(_, why)| why);
                Hold::new("Frozen", format!("{next} waits, since {why}"), [bypass.clone(), edit])
            }
            _ if is_pause(gate) => Hold::new(
                "Paused",
                format!("{next} waits, since it is paused"),
                [("resume", commands.fairlead("resume", &[]))],
            ),
            (_, name) => Hold::new(
                "Gate",
                format!("{next} waits at the gate {name}"),
                [("approve", commands.fairlead("approve", &["--gate", &name, "--version", next]))],
            ),
        }
    }));
    // Fall back on the condition: this user may be unable to read the gates, or a schedule's gate may be missing.
    let closed = find(&status.conditions, "GatesPassing")
        .filter(|gates| gates.status != "True" && holds.len() == before);
    holds.extend(closed.map(|gates| Hold::new("Gate", format!("{next} waits: {}", gates.message), [bypass])));

    let force = || [("deploy regardless", annotate(keys::FORCE_DEPLOY, next))];
    let unhealthy = single
        .checks
        .iter()
        .map(|check| check_item(check, current))
        .filter(|check| check.severity == Severity::Bad);
    let mut causes: Vec<_> =
        unhealthy.map(|check| format!("the check {} is Unhealthy: {}", check.name, check.detail)).collect();
    let blocked = find(&status.conditions, "DeploymentBlocked")
        .filter(|blocked| blocked.status != "False" && causes.is_empty());
    causes.extend(blocked.map(|blocked| blocked.message.clone()));
    holds.extend(
        causes.into_iter().map(|why| Hold::new("Unhealthy", format!("{next} waits, since {why}"), force())),
    );
    holds
}

fn is_interrupted_by_target(status: &RolloutStatus) -> bool {
    find(&status.conditions, "BakeInterrupted")
        .is_some_and(|condition| condition.reason.starts_with("Target"))
}

fn gates_stage(single: &SingleRollout) -> Option<Stage> {
    let shown = single.gates.iter().filter(|gate| !is_pause(gate) || !gate.spec.passing);
    let items: Vec<_> = shown
        .map(|gate| {
            let (severity, state) = if gate.admits(single.waiting()) {
                (Severity::Good, "Open")
            } else {
                (Severity::Held, "Shut")
            };
            let allowed = gate.spec.allowed_versions.as_ref().filter(|_| gate.spec.passing);
            let latest =
                allowed.map(|allowed| format!("allows {}", allowed.last().map_or("nothing", |tag| tag)));
            Item {
                name: gate.name_any(),
                namespace: None,
                state: state.into(),
                severity,
                detail: schedule_of(gate).or(latest).unwrap_or_default(),
            }
        })
        .collect();
    let severity = items.iter().map(|item| item.severity).max()?;
    let word = if severity == Severity::Good { "open" } else { "shut" };
    let state = single.waiting().map_or(word.into(), |next| format!("{word} for {next}"));
    Some(Stage { name: "gates".into(), state, severity, bake: None, items })
}

fn bake_progress(single: &SingleRollout, current: &Deployment, now: Timestamp) -> Option<Bake> {
    let of = Duration::from(single.rollout.spec.bake_time.as_ref()?.parse::<kube::core::Duration>().ok()?)
        .as_secs();
    let started = current.bake_start_time.as_ref().filter(|_| current.is_baking())?;
    Some(Bake { seconds: u64::try_from(now.duration_since(started.0).as_secs()).unwrap_or(0).min(of), of })
}

fn bake_stage(single: &SingleRollout, current: &Deployment, now: Timestamp) -> Stage {
    let (severity, state) = match current.bake_status {
        Some(BakeStatus::Deploying) => (Severity::Busy, "waiting for health"),
        Some(BakeStatus::InProgress) => (Severity::Busy, "baking"),
        Some(BakeStatus::Failed) => (Severity::Bad, "failed"),
        None | Some(BakeStatus::Succeeded) => (Severity::Good, "passed"),
        _ => (Severity::Idle, "stopped"),
    };
    let items = single.checks.iter().map(|check| check_item(check, current)).collect();
    Stage {
        name: format!("bake of {}", current.version.tag),
        state: state.into(),
        severity,
        bake: bake_progress(single, current, now),
        items,
    }
}

fn check_item(check: &HealthCheck, current: &Deployment) -> Item {
    let status = check.status.clone().unwrap_or_default();
    let is_outdated = current.is_baking() && status.last_change_time.as_ref() < Some(current.cutoff());
    let (severity, state) = match status.status {
        Some(Health::Unhealthy) => (Severity::Bad, "Unhealthy"),
        Some(Health::Healthy) if !is_outdated => (Severity::Good, "Healthy"),
        _ => (Severity::Busy, "Pending"),
    };
    Item {
        name: check.name_any(),
        namespace: None,
        state: state.into(),
        severity,
        detail: status.message.unwrap_or_default(),
    }
}

fn history_entry(deployment: &Deployment) -> Entry {
    let bake = deployment.bake_status.clone().unwrap_or(BakeStatus::Succeeded);
    let person = deployment.triggered_by.iter().filter(|trigger| trigger.kind == TriggerKind::User);
    Entry {
        id: deployment.id.map(|id| id.to_string()).unwrap_or_default(),
        version: deployment.version.tag.clone(),
        phase: bake.to_string(),
        severity: match bake {
            _ if deployment.is_baking() => Severity::Busy,
            BakeStatus::Succeeded => Severity::Good,
            BakeStatus::Failed => Severity::Bad,
            _ => Severity::Idle,
        },
        at: Some(deployment.timestamp.0),
        ended_at: deployment.bake_end_time.as_ref().map(|time| time.0),
        started_by: deployment.triggered_by.as_ref().map(|by| by.name.clone()).unwrap_or_default(),
        requests: person.map(|person| format!("{} deployed", person.name)).collect(),
        message: deployment.message.clone().unwrap_or_default(),
    }
}
