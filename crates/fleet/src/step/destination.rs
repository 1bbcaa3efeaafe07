//! Where a rollback that a person has asked for goes.

use fairlead_api::fleet::{Destination, Phase, RecordedRequest, Rollback, Run};

use super::{
    Inputs,
    rollback::begin_rollback,
    run::{new_run, reject},
};
use crate::record::Record;

/// The record has no such destination, or the run that was meant is over.
pub(super) struct Refused;

/// Acts on a rollback request. Returns a new run that takes the fleet to an earlier release, or `None` if the latest
/// run is rolled back itself.
pub(super) fn roll_back(
    record: &mut Record,
    request: &RecordedRequest,
    inputs: &Inputs,
) -> Result<Option<Run>, Refused> {
    let rollback = Rollback {
        cause: format!("{} asked for it{}", request.requester(), request.reason_suffix()),
        ..Rollback::default()
    };
    let head = &mut record.head;
    let run = head.run.as_mut().ok_or(Refused)?;
    let destination = match request.destination() {
        Some(destination) => destination,
        None if run.phase.is_success() => Destination::before(&run.version, &head.releases).ok_or(Refused)?,
        // Asking again, or just after an automatic rollback, goes no further.
        None if run.rollback.as_ref().is_some_and(|rollback| rollback.wave.is_none()) => return Ok(None),
        None => {
            begin_rollback(run, rollback, inputs);
            if !run.catch_up {
                reject(&mut head.rejected, &run.version);
            }
            return Ok(None);
        }
    };
    let run = go_to(record, destination, rollback, inputs)?;
    Ok(Some(Run { started_by: request.requester().to_owned(), ..run }))
}

/// Makes the destination the fleet's version, and rejects whatever would take the fleet away from it again.
fn go_to(
    record: &mut Record,
    destination: Destination,
    rollback: Rollback,
    inputs: &Inputs,
) -> Result<Run, Refused> {
    let latest = record.head.run.clone().ok_or(Refused)?;
    let releases = &record.head.releases;
    let (to, kept) = match destination {
        Destination::Release(to) => {
            let position = releases.iter().rposition(|release| release.version == to).ok_or(Refused)?;
            (Some(to), position + 1)
        }
        Destination::Original if releases.first().is_some_and(|release| release.first) => (None, 0),
        Destination::Original => return Err(Refused),
    };
    let is_under_way = !latest.phase.is_success() && latest.phase != Phase::RolledBack;
    let in_use = is_under_way.then_some(&latest.version).into_iter().chain(&record.head.version);
    let left: Vec<String> = in_use.filter(|release| Some(*release) != to.as_ref()).cloned().collect();
    let mut run = new_run(record, left.first().or(to.as_ref()).unwrap_or(&latest.version), inputs);
    // The spec may name a field in which the destination was never verified.
    let verified = record.head.targets.clone().unwrap_or(latest.targets);
    if !run.targets.overlaps(&verified) || inputs.rules.problem.is_some() {
        run.targets = verified;
    }
    run.waves = latest.waves;
    run.waves.iter_mut().for_each(|wave| wave.state = Default::default());
    begin_rollback(&mut run, Rollback { to: to.clone(), to_original: to.is_none(), ..rollback }, inputs);

    let head = &mut record.head;
    for (position, release) in head.releases.iter_mut().enumerate().skip(kept.saturating_sub(1)) {
        release.rolled_back = position >= kept;
        if release.rolled_back {
            reject(&mut head.rejected, &release.version);
        }
    }
    // A rollback to a later release does not reject the earlier release that the fleet leaves.
    let is_earlier = |release: &&String| head.releases[..kept].iter().any(|known| known.version == **release);
    for release in left.iter().filter(|release| !is_earlier(release)).chain(&inputs.release) {
        reject(&mut head.rejected, release);
    }
    head.rejected.retain(|release| Some(release) != to.as_ref());
    head.version = to;
    Ok(run)
}
