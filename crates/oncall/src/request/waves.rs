//! Approvals, expedites and skips, which are about a run that is going forward.

use fairlead_api::{
    fleet::{Approval, ClusterRun, ClusterState, FleetRun, FleetRunStatus, Reason, Wait, WaveRun, WaveState},
    text::suggest,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::{Decision, append, no_change};
use crate::{
    caller::Caller,
    report::{Fleet, history::waits},
};

/// The latest run, if it is going forward with the `expected` release.
fn forward_run<'a>(
    fleet: &'a Fleet,
    expected: Option<&str>,
) -> Result<(&'a FleetRun, &'a FleetRunStatus), String> {
    let (run, report) = fleet.reported_run()?;
    if report.phase.is_over() || report.rollback.is_some() {
        return Err("has no run that is going forward".into());
    }
    match expected.filter(|expected| *expected != report.version) {
        Some(expected) => Err(format!("is releasing {}, not {expected}", report.version)),
        None => Ok((run, report)),
    }
}

impl Caller {
    pub(super) fn approve(
        &self,
        fleet: &Fleet,
        gate: Option<&str>,
        wave: Option<&str>,
        version: Option<&str>,
    ) -> Decision {
        let (run, report) = forward_run(fleet, version)?;
        let holds = fleet.holds().iter();
        let closed: Vec<&str> =
            holds.filter(|hold| hold.reason == Reason::Gate).map(|hold| &*hold.subject).collect();
        let gate = match (gate, &closed[..]) {
            (Some(gate), _) => gate,
            (None, [only])
                if wave.is_none() && report.waves.iter().all(|wave| wave.missing_approvals() == 0) =>
            {
                only
            }
            _ => return self.approve_wave(fleet, run, report, wave),
        };
        match fleet.gates.iter().find(|found| found.name_any() == gate).filter(|_| closed.contains(&gate)) {
            Some(found) => self.allow_version(found, &report.version),
            None => Err(format!(
                "is not held by a gate {gate} that you may list.{}",
                suggest(gate, closed.into_iter())
            )),
        }
    }

    fn approve_wave(
        &self,
        fleet: &Fleet,
        run: &FleetRun,
        report: &FleetRunStatus,
        named: Option<&str>,
    ) -> Decision {
        // The FleetRun lists only some clusters. Without the record, assume that every wave has one of the omitted
        // ones.
        let latest = fleet.latest().unwrap_or_default();
        let has_clusters = |wave: &WaveRun| {
            let is_planned = |cluster: &ClusterRun| {
                cluster.wave.as_ref() == Some(&wave.name)
                    && !matches!(
                        cluster.state,
                        ClusterState::Current | ClusterState::Left | ClusterState::Skipped
                    )
            };
            latest.omitted_clusters > 0 || latest.clusters.iter().any(is_planned)
        };
        let mut waves = report.waves.iter();
        let wave = match named {
            Some(name) => waves.find(|wave| wave.name == name).ok_or_else(|| {
                format!("has no wave {name}.{}", suggest(name, report.waves.iter().map(|wave| &*wave.name)))
            })?,
            // Stop at an approved wave that has not begun. Otherwise repeating the command would approve every wave.
            None => waves
                .find(|wave| wave.approval && wave.state == WaveState::Pending && has_clusters(wave))
                .ok_or("has no wave that waits for an approval; `why` shows what it waits for")?,
        };
        let name = &wave.name;
        if wave.missing_approvals() == 0 {
            return no_change(&format!("wave {name} needs no further approval"));
        }
        let mut groups =
            wave.approvers.as_ref().map(|approvers| approvers.groups.clone()).unwrap_or_default();
        let allowed = groups.join(" or ");
        groups.retain(|group| self.groups.contains(group));
        if wave.approvers.is_some() && groups.is_empty() {
            return Err(format!(
                "needs a member of {allowed} to approve wave {name}, and {} is not one",
                self.name
            ));
        }
        let is_own = |approval: &Approval| {
            approval.wave == *name && approval.by == self.name && approval.groups == groups
        };
        if run.spec.approvals.iter().any(is_own) {
            return no_change(&format!("{} has approved wave {name} already", self.name));
        }
        let approval = Approval {
            wave: name.clone(),
            by: self.name.clone(),
            groups,
            at: Some(Time(self.at)),
            reason: self.reason.clone(),
        };
        let outcome = match wave.missing_approvals() - 1 {
            0 => format!("wave {name} is approved for {}", report.version),
            more => format!(
                "your approval of {} counts, and wave {name} needs {more} more from {allowed}",
                report.version
            ),
        };
        append(run, "approvals", run.spec.approvals.is_empty(), json!(approval), outcome)
    }

    pub(super) fn expedite(&self, fleet: &Fleet, skip: &[Wait], version: Option<&str>) -> Decision {
        let (run, report) = forward_run(fleet, version)?;
        self.expedite_release(run, &report.version, skip)
    }

    /// If `run` is for another release, the request applies to the next run.
    pub(super) fn expedite_release(&self, run: &FleetRun, version: &str, skip: &[Wait]) -> Decision {
        let outcome = format!(
            "this run of {version} waits for no {}; health and checks still count",
            waits(skip, "or")
        );
        self.add_request(run, "expedite", json!({ "version": version, "skip": skip }), outcome)
    }

    pub(super) fn skip(&self, fleet: &Fleet, name: &str) -> Decision {
        let (run, report) = forward_run(fleet, None)?;
        let latest = fleet.latest().unwrap_or_default();
        let planned = latest
            .clusters
            .iter()
            .filter(|cluster| cluster.wave.is_some() && cluster.state != ClusterState::Left);
        let found = planned.clone().find(|cluster| cluster.name == name);
        let mut outcome =
            format!("{name} is left out of this run of {}, and catches up once it can", report.version);
        match found {
            None if latest.omitted_clusters > 0 => {}
            None => {
                return Err(format!(
                    "has no cluster {name} in this run.{}",
                    suggest(name, planned.map(|cluster| &*cluster.name))
                ));
            }
            Some(cluster) if cluster.failure.is_some() => {
                return Err(format!("has failed in {name}, which a skip does not take back"));
            }
            Some(cluster) if matches!(cluster.state, ClusterState::Skipped | ClusterState::Current) => {
                return no_change(&format!("{name} takes no part in this run already"));
            }
            Some(cluster) => {
                let mut others = planned
                    .filter(|other| other.wave == cluster.wave && other.state != ClusterState::Skipped);
                if !report.catch_up && others.all(|other| other == cluster) {
                    outcome += &format!(
                        ". No other cluster verifies it in wave {}",
                        cluster.wave.as_deref().unwrap_or_default()
                    );
                }
            }
        }
        self.add_request(run, "skip", json!({ "cluster": name }), outcome)
    }
}
