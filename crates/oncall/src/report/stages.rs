//! The waves of a run, with their clusters.

use std::{collections::HashMap, time::Duration};

use fairlead_api::{
    fleet::{ClusterRun, ClusterState, FleetRunStatus, Wait, WaveRun, WaveState},
    text::format_duration,
};
use fairlead_fleet::record::{Current, Record};

use super::{
    Bake, Item, Severity, Stage,
    versions::{self, Mark},
};

/// The waves, and then the clusters that are in no wave.
///
/// With the record, each cluster also shows what it runs now.
pub(super) fn of_run(run: &FleetRunStatus, record: Option<&Record>) -> Vec<Stage> {
    let followed = record.into_iter().flat_map(Record::current);
    let by_uid: HashMap<&str, Current<'_>> =
        followed.map(|current| (&*current.cluster.member.uid, current)).collect();
    let item = |cluster: &&ClusterRun| item(cluster, run, by_uid.get(&*cluster.uid).copied());
    let members =
        |wave: Option<&String>| Vec::from_iter(run.clusters.iter().filter(|c| c.wave.as_ref() == wave));
    let mut stages = Vec::new();
    for wave in &run.waves {
        let clusters = members(Some(&wave.name));
        stages.push(stage(wave, &clusters, run, clusters.iter().map(item).collect()));
    }
    let note = |name: &str, state: String, items| Stage {
        name: name.into(),
        state,
        severity: Severity::Idle,
        bake: None,
        items,
    };
    let items: Vec<_> = members(None).iter().map(item).collect();
    if !items.is_empty() {
        stages.push(note("in no wave", "left alone".into(), items));
    }
    if run.omitted_clusters > 0 {
        let state = format!("{} are not shown, because the FleetRecord was not read", run.omitted_clusters);
        stages.push(note("more clusters", state, Vec::new()));
    }
    stages
}

fn stage(wave: &WaveRun, clusters: &[&ClusterRun], run: &FleetRunStatus, items: Vec<Item>) -> Stage {
    let any = |predicate: fn(&ClusterRun) -> bool| clusters.iter().any(|cluster| predicate(cluster));
    let verified = clusters.iter().filter(|cluster| cluster.state == ClusterState::Verified);
    let baked = verified.map(|cluster| cluster.baked_seconds).min().filter(|baked| *baked > 0);
    let is_stopped = run.rollback.is_some() || run.phase.is_over();
    let (severity, state) = match wave.state {
        _ if is_stopped && !run.phase.is_success() && any(|cluster| cluster.failure.is_some()) => {
            (Severity::Bad, "failed".into())
        }
        _ if is_stopped
            && any(|c| {
                c.failure.is_none() && matches!(c.state, ClusterState::Reverting | ClusterState::Reverted)
            }) =>
        {
            (Severity::Undone, "turned back".into())
        }
        WaveState::Passed => (Severity::Good, "passed".into()),
        WaveState::Skipped
            if !clusters.is_empty() && !any(|cluster| cluster.state != ClusterState::Current) =>
        {
            (Severity::Good, "up to date".into())
        }
        WaveState::Pending
            if run.rollback.as_ref().is_some_and(|rollback| rollback.destination().is_some()) =>
        {
            (Severity::Idle, if run.phase.is_over() { "not changed" } else { "to come" }.into())
        }
        WaveState::Skipped => (Severity::Idle, "skipped".into()),
        WaveState::Pending if is_stopped => (Severity::Idle, "never begun".into()),
        WaveState::Pending => {
            let mut terms = vec!["to come".to_owned()];
            let is_expedited = run.expedited.contains(&Wait::Approvals);
            terms.extend((wave.missing_approvals() > 0 && !is_expedited).then(|| approvals(wave)));
            terms.extend((wave.max_parallel > 1).then(|| format!("{} at a time", wave.max_parallel)));
            terms.extend((wave.bake_seconds > 0).then(|| {
                format!("bakes for {}", format_duration(Duration::from_secs(wave.bake_seconds.into())))
            }));
            (Severity::Idle, terms.join(", "))
        }
        WaveState::Active if is_stopped => (Severity::Idle, "stopped".into()),
        WaveState::Active => (Severity::Busy, if baked.is_some() { "baking" } else { "under way" }.into()),
    };
    let bake = baked
        .filter(|_| severity == Severity::Busy)
        .map(|baked| Bake { seconds: baked.into(), of: wave.bake_seconds.into() });
    Stage { name: format!("wave {}", wave.name), state, severity, bake, items }
}

fn item(cluster: &ClusterRun, run: &FleetRunStatus, now: Option<Current<'_>>) -> Item {
    let previous =
        cluster.previous.as_deref().filter(|previous| !previous.is_empty()).unwrap_or("no version");
    let running = now.and_then(Current::value).map(|value| versions::describe(Some(value), &[]));
    let (mut severity, mut detail) = match cluster.state {
        ClusterState::Updating => (Severity::Busy, format!("{previous} → {}", run.version)),
        ClusterState::Verified | ClusterState::Current => (Severity::Good, run.version.clone()),
        ClusterState::Unverified | ClusterState::Skipped => (Severity::Held, cluster.message.clone()),
        ClusterState::Failed => (Severity::Bad, running.unwrap_or(run.version.clone())),
        ClusterState::Reverting => (Severity::Undone, format!("{} → {previous}", run.version)),
        ClusterState::Reverted => (Severity::Undone, previous.to_owned()),
        ClusterState::RevertFailed => (Severity::Bad, cluster.message.clone()),
        ClusterState::Left if cluster.owes_revert => (Severity::Held, "has a revert pending".to_owned()),
        ClusterState::Pending
        | ClusterState::Unchanged
        | ClusterState::Unmatched
        | ClusterState::Outside
        | ClusterState::Left => (Severity::Idle, running.unwrap_or_default()),
    };
    if let Some(why) = &cluster.failure {
        severity = Severity::Bad;
        let failure = format!("{} failed: {why}", run.version);
        detail = match cluster.state {
            ClusterState::Failed => failure,
            ClusterState::Reverted => format!("runs {detail}; {failure}"),
            _ => format!("{detail}; {failure}"),
        };
    }
    let is_changing = matches!(cluster.state, ClusterState::Updating | ClusterState::Reverting);
    if let Some(now) = now.filter(|_| !is_changing) {
        let marks = Mark::all_of(now);
        // The message of an unverified cluster says already that it is out of reach.
        let is_in_message = matches!(cluster.state, ClusterState::Unverified | ClusterState::Skipped)
            && marks == [Mark::Unreachable];
        if let Some(worst) = marks.iter().map(|mark| mark.severity()).max().filter(|_| !is_in_message) {
            severity = severity.max(worst);
            let described = versions::describe(now.value(), &marks);
            detail = if Some(&*detail) == now.value() || detail.is_empty() {
                described
            } else {
                format!("{detail}; now {described}")
            };
        }
        if !now.cluster.aliases.is_empty() {
            detail += &format!("; also registered as {}", now.cluster.aliases.join(", "));
        }
    }
    Item {
        name: cluster.name.clone(),
        namespace: Some(cluster.namespace.clone()),
        state: cluster.state.to_string(),
        severity,
        detail,
    }
}

fn approvals(wave: &WaveRun) -> String {
    match &wave.approvers {
        None => "with an approval".to_owned(),
        Some(approvers) => {
            format!("approved by {} of {}", approvers.count.unwrap_or(1), approvers.groups.join(" or "))
        }
    }
}

/// The clusters' present state, for a fleet whose latest run has left no changes behind.
pub(super) fn without_run(record: &Record) -> Stage {
    let item = |current: Current<'_>| {
        let marks = Mark::all_of(current);
        let severity = marks.iter().map(|mark| mark.severity()).max().unwrap_or(Severity::Good);
        let state = if current.value() == record.head.version.as_deref() { "Current" } else { "Behind" };
        let detail = versions::describe(current.value(), &marks);
        let namespace = Some(current.cluster.member.namespace.clone());
        Item { name: current.cluster.name().to_owned(), namespace, state: state.into(), severity, detail }
    };
    let mut items: Vec<Item> = record.current().map(item).collect();
    items.sort_by(|a, b| a.name.cmp(&b.name));
    let severity = items.iter().map(|item| item.severity).max().unwrap_or(Severity::Idle);
    Stage { name: "clusters".into(), state: "no run is under way".into(), severity, bake: None, items }
}
