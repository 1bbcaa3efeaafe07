//! Where `fairlead rollback` takes a FleetRollout.

use fairlead_api::fleet::{
    Destination, FleetRolloutStatus, FleetRun, FleetRunStatus, Phase, Reason, RequestAction,
};
use fairlead_fleet::record::requests_in;
use serde_json::json;

use super::{Decision, no_change};
use crate::{caller::Caller, report::has_full_rollback};

impl Caller {
    pub(super) fn roll_back(
        &self,
        status: &FleetRolloutStatus,
        (run, report): (&FleetRun, &FleetRunStatus),
        to: Option<&str>,
        expected: Option<&str>,
    ) -> Decision {
        let undoes_run = is_undoable(report);
        let is_rolling_back = report.phase == Phase::RollingBack && has_full_rollback(report);
        let current =
            if undoes_run || is_rolling_back { Some(&report.version) } else { status.version.as_ref() };
        if let Some(expected) = expected.filter(|expected| Some(*expected) != current.map(String::as_str)) {
            return Err(match current {
                _ if has_full_rollback(report) && report.version == expected => {
                    format!("has turned back already: {}", report.message)
                }
                Some(current) => format!("is releasing {current}, not {expected}"),
                None => format!("is not releasing {expected}"),
            });
        }
        let is_refused = status.holds.iter().any(|hold| hold.reason == Reason::RollbackRefused);
        let last = requests_in(&run.spec, 0, "")
            .into_iter()
            .rfind(|request| request.action == RequestAction::Rollback);
        let is_requested =
            !is_refused && last.is_some_and(|request| request.to.is_some() || !has_full_rollback(report));
        let (destination, outcome) = match (to, current) {
            (Some(to), _) => {
                ensure_verified(status, to)?;
                (Some(Destination::Release(to.to_owned())), format!("taking every cluster to {to}"))
            }
            _ if is_requested => return no_change("a rollback has been asked for already"),
            _ if is_rolling_back => {
                return no_change(&format!("{} is being rolled back already", report.version));
            }
            _ if undoes_run => (None, describe_undo(status, report)),
            (None, None) => return Err("has no release to go back from".into()),
            (None, Some(current)) => {
                let destination = Destination::before(current, &status.releases).ok_or(format!(
                    "has no release from before {current} on record. To go to another version, pin it."
                ))?;
                let place = match &destination {
                    Destination::Release(to) => to,
                    Destination::Original => "what each cluster had before",
                };
                let outcome =
                    format!("rolling back {current} to {place}; {current} is not tried again until retry");
                (Some(destination), outcome)
            }
        };
        let to = if let Some(Destination::Release(to)) = &destination { Some(to) } else { None };
        let to_original = (destination == Some(Destination::Original)).then_some(true);
        self.add_request(run, "rollback", json!({ "to": to, "toOriginal": to_original }), outcome)
    }
}

/// Whether the run is in progress, so that a rollback undoes it. A catch-up that has written nothing does not count.
fn is_undoable(run: &FleetRunStatus) -> bool {
    let is_over = run.phase.is_success() || run.phase == Phase::Superseded || has_full_rollback(run);
    !is_over && (run.frozen || !run.catch_up)
}

fn ensure_verified(status: &FleetRolloutStatus, to: &str) -> Result<(), String> {
    if status.releases.iter().any(|release| release.version == to) {
        return Ok(());
    }
    let good = status
        .releases
        .iter()
        .rev()
        .filter(|release| !release.rolled_back && !status.rejected.contains(&release.version));
    let good: Vec<&str> = good.map(|release| &*release.version).collect();
    Err(match &good[..] {
        _ if status.releases.is_empty() => format!("has verified no release yet. To release {to}, pin it."),
        [] => format!(
            "has not verified {to}, and each release that it has verified was rolled back. To release {to}, pin it."
        ),
        _ => {
            format!("has not verified {to}; it can go back to {}. To release {to}, pin it.", good.join(", "))
        }
    })
}

fn describe_undo(status: &FleetRolloutStatus, run: &FleetRunStatus) -> String {
    let version = &run.version;
    let next = status.release.as_ref().filter(|next| *next != version && !status.rejected.contains(next));
    match (next, &run.base) {
        _ if run.catch_up => format!("reverting only the clusters that were catching up to {version}"),
        (_, Some(base)) if base == version => {
            format!("undoing this run of {version}, which the fleet had before it")
        }
        (Some(next), _) => format!("rolling back {version}; then {next} follows, unless you pause"),
        (None, Some(base)) if !run.frozen => {
            format!(
                "rejecting {version}, which was written nowhere. The fleet stays on {base}; roll back again to leave that"
            )
        }
        (None, _) => format!("rolling back {version}, which is not tried again until retry"),
    }
}
