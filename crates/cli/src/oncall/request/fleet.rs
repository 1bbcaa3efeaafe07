//! Actions on a FleetRollout.

use fairlead_api::fleet::{Approval, FleetRun, FleetRunStatus, Phase, WaveState};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{Action, Asker, Decided, already, guarded, merge};
use crate::{
    advice::suggest,
    report::{
        Fleet,
        fleet::{is_invalid, is_turned_back},
    },
};

impl Asker<'_> {
    pub(super) fn of_fleet(&self, fleet: &Fleet, action: &Action) -> Decided {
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
            Action::Retry if is_invalid(&status) => {
                Err("has an invalid spec, which a retry does not mend; see `why`".into())
            }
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
            Action::Rollback(expected) => self.roll_back(fleet, latest()?, expected.as_deref()),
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

    fn roll_back(
        &self,
        fleet: &Fleet,
        (run, record): (&FleetRun, &FleetRunStatus),
        expected: Option<&str>,
    ) -> Decided {
        let version = &record.version;
        let before = |version: &String| {
            let mut runs = fleet.runs.iter().filter_map(|run| run.status.as_ref());
            runs.find(|run| !run.catch_up && run.version == *version)
                .and_then(|run| run.base.as_deref())
                .unwrap_or("an earlier version")
        };
        let is_untouched =
            !record.catch_up && record.clusters.iter().all(|cluster| cluster.previous.is_none());
        if let Some(expected) = expected.filter(|expected| expected != version) {
            return Err(format!("is releasing {version}, not {expected}"));
        } else if record.phase == Phase::RollingBack && is_turned_back(record) {
            return already(&format!("{version} is being rolled back already"));
        } else if record.catch_up && record.phase.is_over() {
            return Err(format!(
                "has since run a catch-up, so the values from before {version} are gone. Pin {} to release it again.",
                before(version)
            ));
        } else if is_turned_back(record) {
            return Err(format!(
                "has turned back already: {}. To go to another version, pin it.",
                record.message
            ));
        } else if let Some(base) = record.base.as_ref().filter(|_| is_untouched && expected.is_none()) {
            return Err(format!(
                "has written {version} nowhere yet, so the fleet would stay on {base}. To leave {base}, pin {}. To reject {version}, pass --version {version}.",
                before(base)
            ));
        }
        let queued = fleet
            .rollout
            .status
            .as_ref()
            .and_then(|status| status.release.as_ref())
            .filter(|next| *next != version);
        let outcome = match (record.catch_up, queued) {
            (true, _) => format!("reverting only the clusters that were catching up to {version}"),
            (_, Some(next)) => format!("rolling back {version}; then {next} follows, unless you pause"),
            _ => format!("rolling back {version}, which is not tried again until retry"),
        };
        merge(run, json!({ "spec": { "rollback": { "by": self.by, "at": self.at } } }), outcome)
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
