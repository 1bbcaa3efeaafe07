//! The commands that lift each hold of a FleetRollout.

use fairlead_api::fleet::{self as api, ClusterRun, ClusterState, FleetRunStatus, Reason};

use super::{Commands, Fleet, Hold, has_full_rollback};

pub(super) fn with_remedies(hold: &api::Hold, fleet: &Fleet, commands: &Commands) -> Hold {
    let run = fleet.run().and_then(|run| run.status.as_ref());
    // Commands name the version, because they may be run long after they were printed.
    let version = run.map_or("", |run| &run.version);
    let subject = &*hold.subject;
    let object = format!("fleetrollout/{}", commands.name);
    let fleet_version = fleet.rollout.status.as_ref().and_then(|status| status.version.as_deref());
    let edit = |effect| (effect, commands.kubectl(&["edit", &object]));
    let retry = |effect| (effect, commands.fairlead("retry", &[]));
    // Offer no rollback for a catch-up that has written nothing, because the command would roll back the whole fleet.
    let is_undoable = run.is_some_and(|run| run.frozen || !run.catch_up);
    let rollback =
        |effect| is_undoable.then(|| (effect, commands.fairlead("rollback", &["--version", version])));
    let pin = ("release another", commands.fairlead("pin", &["VERSION"]));
    let restore = fleet_version
        .map(|version| ("put the release back at once", commands.fairlead("rollback", &["--to", version])));
    // If another release is wanted, a retry would deploy that one and not the fleet's current release.
    let wants_another = fleet.rollout.status.as_ref().is_some_and(|status| status.release != status.version);
    let is_going_forward = run.is_some_and(|run| !run.phase.is_over() && run.rollback.is_none());
    let expedite = |effect, wait| {
        let arguments = ["--skip", wait, "--version", version, "--reason", "TEXT"];
        is_going_forward.then(|| (effect, commands.fairlead("expedite", &arguments)))
    };
    let skip =
        (is_going_forward && !subject.is_empty() && run.is_some_and(|run| can_end_without(run, subject)))
            .then(|| ("go on without it", commands.fairlead("skip", &[subject, "--reason", "TEXT"])));
    let remedies = match hold.reason {
        Reason::Paused => vec![("resume", commands.fairlead("resume", &[]))],
        Reason::ApprovalNeeded => {
            vec![("approve", commands.fairlead("approve", &["--wave", subject, "--version", version]))]
        }
        Reason::Frozen => {
            let change = ("change the schedule", commands.kubectl(&["edit", &subject.to_lowercase()]));
            expedite("release it in the freeze", "freezes").into_iter().chain([change]).collect()
        }
        Reason::Gate if !subject.is_empty() => {
            vec![("approve", commands.fairlead("approve", &["--gate", subject, "--version", version]))]
        }
        Reason::Soaking if subject == version => {
            vec![("go on without the soak", commands.fairlead("pin", &[subject]))]
        }
        Reason::RolledBackUpstream if subject == version || Some(subject) == fleet_version => {
            vec![("roll it back here too", commands.fairlead("rollback", &["--version", subject]))]
        }
        Reason::TargetMissing => [edit("correct the target")].into_iter().chain(skip).collect(),
        Reason::Refused => Vec::from_iter(skip),
        Reason::Conflict => {
            let is_in_same_namespace = !subject.contains('/');
            Vec::from_iter(
                is_in_same_namespace
                    .then(|| ("delete the other", commands.kubectl(&["delete", "fleetrollout", subject]))),
            )
        }
        Reason::Rejected => vec![retry("try it again"), pin],
        Reason::Halted if run.is_some_and(has_full_rollback) => vec![retry("try it again"), pin],
        Reason::Halted => {
            [retry("try it again")].into_iter().chain(rollback("revert every cluster")).collect()
        }
        Reason::Failed if wants_another => Vec::from_iter(restore),
        Reason::FieldTaken | Reason::Failed => vec![retry("try it again")],
        Reason::RolledBackBefore => rollback("keep it rolled back")
            .into_iter()
            .chain([retry("release it all the same"), pin])
            .collect(),
        Reason::FieldManaged => vec![edit("set takeOver, or change the target")],
        Reason::Downgrade => vec![("go back on purpose", commands.fairlead("pin", &[version]))],
        Reason::Unverified => {
            skip.into_iter().chain([edit("raise maxUnverified")]).chain(rollback("give it up")).collect()
        }
        Reason::FirstClusterLost => {
            [retry("begin again")].into_iter().chain(rollback("give it up")).collect()
        }
        Reason::Baking => {
            expedite("cut the bakes short", "bakes").into_iter().chain(rollback("give it up")).collect()
        }
        Reason::Updating => skip.into_iter().chain(rollback("give it up")).collect(),
        Reason::BakeInterrupted | Reason::Checking => Vec::from_iter(rollback("give it up")),
        Reason::EmptyWave if run.is_some_and(|run| run.frozen) => {
            vec![edit("make it optional"), retry("plan anew")]
        }
        Reason::NoRelease if fleet.has_hold(Reason::Soaking) => Vec::new(),
        Reason::InvalidSpec | Reason::EmptyWave | Reason::NoClusters | Reason::NoRelease => {
            vec![edit("correct it")]
        }
        Reason::Drifted | Reason::RestoreStopped => Vec::from_iter(restore),
        // The release is not to blame for a cluster that runs something else.
        Reason::Unhealthy if !fleet.has_drifted() && !is_going_forward => {
            Vec::from_iter(fleet_version.map(|version| {
                ("go back one release", commands.fairlead("rollback", &["--version", version]))
            }))
        }
        _ => Vec::new(),
    };
    Hold::new(&hold.reason.to_string(), &hold.message, remedies)
}

/// Whether the run could end if this cluster were skipped. A new release must be verified in at least one cluster.
fn can_end_without(run: &FleetRunStatus, skipped: &str) -> bool {
    let is_other = |cluster: &ClusterRun| {
        cluster.name != skipped
            && cluster.wave.is_some()
            && !matches!(cluster.state, ClusterState::Skipped | ClusterState::Left)
    };
    run.catch_up || run.omitted_clusters > 0 || run.clusters.iter().any(is_other)
}
