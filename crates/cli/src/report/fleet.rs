//! The report of a FleetRollout.

use std::time::Duration;

use fairlead_api::fleet::{
    self as api, ClusterRun, ClusterState, FleetRun, FleetRunStatus, Phase, WaveRun, WaveState,
};
use fairlead_runtime::conditions::find;
use kube::ResourceExt;

use super::{Bake, Commands, Entry, Fleet, Hold, Item, Mood, Outcome, Stage, Standing, span};

pub(super) fn standing(fleet: &Fleet, commands: &Commands) -> Standing {
    let status = fleet.rollout.status.clone().unwrap_or_default();
    let phase = status.phase.unwrap_or(Phase::Waiting);
    let unseen =
        status.phase.is_none().then(|| "No operator has seen it yet; is the role fleet running?".to_owned());
    Standing {
        phase: phase.to_string(),
        mood: mood(phase),
        stages: fleet.run().and_then(|run| run.status.as_ref()).map(stages).unwrap_or_default(),
        holds: match &unseen {
            Some(message) => vec![Hold::new("Unseen", message, [])],
            None => status.holds.iter().map(|hold| with_remedies(hold, fleet, commands)).collect(),
        },
        history: fleet.runs.iter().filter_map(|run| entry(run)).collect(),
        message: unseen.unwrap_or(status.message),
        version: status.version,
        release: status.release,
    }
}

pub(super) fn outcome(fleet: &Fleet, version: Option<&str>) -> Option<Outcome> {
    let is_current = |status: &&api::FleetRolloutStatus| {
        Some(status.observed_generation) == fleet.rollout.metadata.generation
    };
    let status = fleet.rollout.status.as_ref().filter(is_current)?;
    let is_stalled = find(&status.conditions, "Stalled").is_some_and(|stalled| stalled.status == "True");
    let wanted = version.or(status.release.as_deref());
    // A request that was made a moment ago has not reached the status yet.
    if let Some((requests, run)) = fleet.run().and_then(|run| Some((&run.spec, run.status.as_ref()?))) {
        let is_overruled = run.rollback.as_ref().is_some_and(|rollback| rollback.overruled == requests.retry);
        let is_retried =
            requests.retry.is_some() && !is_overruled && (is_stalled || run.phase == Phase::Waiting);
        let is_recalled =
            requests.rollback.is_some() && !run.catch_up && !status.rejected.contains(&run.version);
        if (is_retried && !is_invalid(status)) || is_recalled {
            return None;
        }
    }
    let phase = status.phase?;
    if phase.is_success() && status.version.as_deref() == wanted {
        return Some(Outcome::Released);
    }
    let earlier = fleet
        .runs
        .iter()
        .filter_map(|run| run.status.as_ref())
        .find(|run| !run.catch_up && Some(&*run.version) == wanted);
    match earlier.map(|run| run.phase) {
        _ if wanted == status.release.as_deref() => is_stalled.then_some(Outcome::Failed),
        Some(phase) if phase.is_over() => {
            Some(if phase.is_success() { Outcome::Released } else { Outcome::Failed })
        }
        _ => None,
    }
}

pub fn is_turned_back(run: &FleetRunStatus) -> bool {
    run.rollback.as_ref().is_some_and(|rollback| rollback.wave.is_none())
}

pub fn is_invalid(status: &api::FleetRolloutStatus) -> bool {
    status.holds.iter().any(|hold| hold.reason == "InvalidSpec")
}

pub fn mood(phase: Phase) -> Mood {
    match phase {
        Phase::Progressing => Mood::Busy,
        Phase::Waiting | Phase::Partial => Mood::Held,
        Phase::Succeeded => Mood::Good,
        Phase::RollingBack | Phase::RolledBack => Mood::Undone,
        Phase::Halted => Mood::Bad,
        Phase::Superseded => Mood::Idle,
    }
}

fn with_remedies(hold: &api::Hold, fleet: &Fleet, commands: &Commands) -> Hold {
    let run = fleet.run().and_then(|run| run.status.as_ref());
    // A command may be run long after it was printed.
    let version = run.map_or("", |run| &run.version);
    let (subject, own) = (&*hold.subject, format!("fleetrollout/{}", commands.name));
    let edit = |effect| (effect, commands.kubectl(&["edit", &own]));
    let retry = |effect| (effect, commands.fairlead("retry", &[]));
    let rollback = |effect| (effect, commands.fairlead("rollback", &["--version", version]));
    let pin = ("release another", commands.fairlead("pin", &["VERSION"]));
    let remedies = match &*hold.reason {
        "Paused" => vec![("resume", commands.fairlead("resume", &[]))],
        "ApprovalNeeded" => {
            vec![("approve", commands.fairlead("approve", &["--wave", subject, "--version", version]))]
        }
        "Frozen" => vec![("change the schedule", commands.kubectl(&["edit", &subject.to_lowercase()]))],
        "Conflict" => vec![("delete the other", commands.kubectl(&["delete", "fleetrollout", subject]))],
        "Rejected" => {
            vec![retry("try it again"), pin]
        }
        "Halted" if run.is_some_and(is_turned_back) => vec![retry("try it again"), pin],
        "Halted" => vec![retry("try it again"), rollback("revert every cluster")],
        "FieldTaken" | "Failed" => vec![retry("try it again")],
        "FieldManaged" => vec![edit("set target.takeOver, or change the target")],
        "Downgrade" => vec![("go back on purpose", commands.fairlead("pin", &[version]))],
        "Unverified" => vec![edit("raise maxUnverified"), rollback("give it up")],
        "Baking" | "BakeInterrupted" | "Updating" | "Checking" => vec![rollback("give it up")],
        "InvalidSpec" | "EmptyWave" | "NoClusters" | "NoRelease" => vec![edit("correct it")],
        _ => Vec::new(),
    };
    Hold::new(&hold.reason, &hold.message, remedies)
}

fn entry(run: &FleetRun) -> Option<Entry> {
    let (status, spec) = (run.status.as_ref()?, &run.spec);
    let asked = |by: &str, what: &str| format!("{} {what}", if by.is_empty() { "someone" } else { by });
    let approvals =
        spec.approvals.iter().map(|approval| asked(&approval.by, &format!("approved {}", approval.wave)));
    let others = [(&spec.rollback, "rolled back"), (&spec.retry, "retried")];
    let others = others.into_iter().filter_map(|(request, what)| Some(asked(&request.as_ref()?.by, what)));
    Some(Entry {
        id: run.name_any(),
        version: status.version.clone(),
        phase: status.phase.to_string(),
        mood: mood(status.phase),
        at: status.started_at.as_ref().map(|time| time.0),
        requests: approvals.chain(others).collect(),
        message: if status.catch_up {
            format!("Catch-up: {}", status.message)
        } else {
            status.message.clone()
        },
    })
}

/// The waves, and then the clusters that are in none but need mentioning.
pub fn stages(run: &FleetRunStatus) -> Vec<Stage> {
    let members = |wave: Option<&String>| {
        Vec::from_iter(
            run.clusters.iter().filter(|c| c.wave.as_ref() == wave && c.state != ClusterState::Outside),
        )
    };
    let mut stages: Vec<_> =
        run.waves.iter().map(|wave| stage(wave, &members(Some(&wave.name)), run)).collect();
    let items: Vec<_> = members(None).into_iter().map(|cluster| item(cluster, run)).collect();
    if !items.is_empty() {
        stages.push(Stage {
            name: "in no wave".into(),
            state: "left alone".into(),
            mood: Mood::Idle,
            bake: None,
            items,
        });
    }
    stages
}

fn stage(wave: &WaveRun, clusters: &[&ClusterRun], run: &FleetRunStatus) -> Stage {
    let any = |is_one: fn(&ClusterRun) -> bool| clusters.iter().any(|cluster| is_one(cluster));
    let verified = clusters.iter().filter(|cluster| cluster.state == ClusterState::Verified);
    let baked = verified.map(|cluster| cluster.baked_seconds).min().filter(|baked| *baked > 0);
    let is_stopped = run.rollback.is_some() || run.phase.is_over();
    let (mood, state) = match wave.state {
        _ if is_stopped && !run.phase.is_success() && any(|cluster| cluster.failure.is_some()) => {
            (Mood::Bad, "failed".into())
        }
        _ if is_stopped
            && any(|c| {
                c.failure.is_none() && matches!(c.state, ClusterState::Reverting | ClusterState::Reverted)
            }) =>
        {
            (Mood::Undone, "turned back".into())
        }
        WaveState::Passed => (Mood::Good, "passed".into()),
        WaveState::Skipped => (Mood::Idle, "skipped".into()),
        WaveState::Pending if is_stopped => (Mood::Idle, "never begun".into()),
        WaveState::Pending => {
            let mut terms = vec!["to come".to_owned()];
            terms.extend(wave.approval.then(|| "with an approval".into()));
            terms.extend((wave.max_parallel > 1).then(|| format!("{} at a time", wave.max_parallel)));
            terms.extend(
                (wave.bake_seconds > 0)
                    .then(|| format!("bakes for {}", span(Duration::from_secs(wave.bake_seconds.into())))),
            );
            (Mood::Idle, terms.join(", "))
        }
        WaveState::Active if is_stopped => (Mood::Idle, "stopped".into()),
        WaveState::Active => (Mood::Busy, if baked.is_some() { "baking" } else { "under way" }.into()),
    };
    let bake = baked
        .filter(|_| mood == Mood::Busy)
        .map(|baked| Bake { seconds: baked.into(), of: wave.bake_seconds.into() });
    let items = clusters.iter().map(|cluster| item(cluster, run)).collect();
    Stage { name: format!("wave {}", wave.name), state, mood, bake, items }
}

fn item(cluster: &ClusterRun, run: &FleetRunStatus) -> Item {
    let previous =
        cluster.previous.as_deref().filter(|previous| !previous.is_empty()).unwrap_or("no version");
    let (mood, what) = match cluster.state {
        ClusterState::Updating => (Mood::Busy, format!("{previous} → {}", run.version)),
        ClusterState::Verified => (Mood::Good, run.version.clone()),
        ClusterState::Unverified => (Mood::Held, cluster.message.clone()),
        ClusterState::Failed => (Mood::Bad, run.version.clone()),
        ClusterState::Reverting => (Mood::Undone, format!("{} → {previous}", run.version)),
        ClusterState::Reverted => (Mood::Undone, previous.to_owned()),
        ClusterState::RevertFailed => (Mood::Bad, cluster.message.clone()),
        ClusterState::Pending | ClusterState::Unmatched | ClusterState::Outside | ClusterState::Left => {
            (Mood::Idle, String::new())
        }
    };
    let (name, state) = (cluster.name.clone(), cluster.state.to_string());
    match &cluster.failure {
        Some(why) => Item { name, state, mood: Mood::Bad, detail: format!("{what} ({why})") },
        None => Item { name, state, mood, detail: what },
    }
}
