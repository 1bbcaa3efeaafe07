//! Makes a record from a rollout's status and its FleetRuns.
//!
//! Format 1 stored all state in those objects, so this is its migration. It also recovers as much as it can of a lost
//! FleetRecord.

use std::collections::{BTreeMap, HashMap, HashSet};

use fairlead_api::fleet::{
    ClusterRecord, ClusterRun, ClusterState as State, Destination, FailedRelease, FieldRecord, FieldValue,
    FleetRecordSpec, FleetRollout, FleetRolloutStatus, FleetRun, FleetRunStatus, MemberRef, Phase, PlanState,
    Previous, Progress, Reason, RequestAction, Revert, Run, Standing, Target, Targets, VerifiedRelease,
};
use fairlead_runtime::names::fingerprint;

use super::{Clusters, MAX_RELEASES, Record, history, note_past_run, requests_in, trim_requests};

/// One cluster's entry in an earlier or the latest run.
type Appearance<'a> = (&'a FleetRunStatus, &'a ClusterRun);

/// `runs` are by number, and `last_number` is that of the run which `status` names. What `clusters` has already
/// is kept, so an import that was cut short can be repeated.
pub(crate) fn import(
    status: &FleetRolloutStatus,
    last_number: Option<u32>,
    runs: &BTreeMap<u32, FleetRun>,
    mut clusters: Clusters,
) -> Record {
    let reports: Vec<(u32, &FleetRunStatus)> =
        runs.iter().filter_map(|(number, run)| Some((*number, run.status.as_ref()?))).collect();
    let mut head = FleetRecordSpec {
        version: status.version.clone(),
        rejected: status.rejected.clone(),
        ..FleetRecordSpec::default()
    };
    // If the latest FleetRun has been deleted, an older one cannot stand in for its outcome.
    let latest = reports.last().filter(|(number, _)| Some(*number) >= last_number);
    if let Some(&(number, report)) = latest {
        take_outcome(&mut head, number, report);
        let known: HashSet<String> = clusters.iter().map(|cluster| cluster.member.uid.clone()).collect();
        let appearances = appearances(&reports, report);
        let is_new = |cluster: &&ClusterRun| cluster.state != State::Left && !known.contains(&cluster.uid);
        clusters.extend(report.clusters.iter().filter(is_new).map(|cluster| {
            let earlier = appearances.get(&*cluster.uid).map_or(&[][..], Vec::as_slice);
            cluster_record(number, report, cluster, earlier)
        }));
    }
    let verified = reports.iter().rfind(|(_, report)| report.phase.is_success());
    let has_same_field =
        |report: &FleetRunStatus| verified.is_none_or(|(_, last)| last.target.is_same_field(&report.target));
    let same_field_reports: Vec<_> =
        reports.iter().copied().filter(|(_, report)| has_same_field(report)).collect();
    let is_only_field =
        reports.iter().all(|(_, report)| has_same_field(report) || !report.phase.is_success());
    head.releases = releases(status, &same_field_reports, is_only_field, head.version.as_ref());
    head.targets = verified.map(|(_, report)| report.target.clone().into());
    for (number, report) in
        reports.iter().filter(|(number, _)| latest.is_none_or(|(latest, _)| number < latest))
    {
        note_past_run(&mut head.history, &run_of(*number, report));
    }
    take_requests(&mut head, runs);
    super::transitions::mark_past_as_announced(&mut head);
    Record { head, clusters }
}

fn take_outcome(head: &mut FleetRecordSpec, number: u32, report: &FleetRunStatus) {
    head.version = match report.rollback.as_ref().and_then(|rollback| rollback.destination()) {
        Some(Destination::Release(release)) => Some(release),
        Some(Destination::Original) => None,
        None if report.phase.is_success() => Some(report.version.clone()),
        None => report.base.clone(),
    };
    head.rejected.clone_from(&report.rejected);
    let has_failed = !report.catch_up && (report.rollback.is_some() || report.phase == Phase::Halted);
    if has_failed
        && !head.rejected.contains(&report.version)
        && head.version.as_ref() != Some(&report.version)
    {
        head.rejected.push(report.version.clone());
    }
    head.succeeded_run = if report.phase.is_success() { number } else { 0 };
    let mut run = run_of(number, report);
    // Without the waves of all its clusters a run cannot go on, so a new one takes its place.
    if report.omitted_clusters > 0 && run.is_going_forward() {
        run.phase = Phase::Superseded;
        run.reason = Reason::Superseded;
        run.message = format!("{} begins again, because its FleetRecord was lost", run.version);
    }
    head.run = Some(run);
}

/// Adds from the spec what a FleetRun does not report. A FleetRun names only the first target, and neither Jobs nor
/// digests.
pub(crate) fn add_spec(record: &mut Record, rollout: &FleetRollout) {
    let spec = &rollout.spec;
    let targets = spec.all_targets(rollout.metadata.namespace.as_deref().unwrap_or_default());
    let targets: Targets = targets.into_iter().map(|target| Target { take_over: false, ..target }).collect();
    let Some(run) = record.head.run.as_mut().filter(|run| run.targets.overlaps(&targets)) else { return };
    let is_plain = targets.len() == 1 && spec.before.is_empty() && !spec.release.pin_digest;
    if is_plain {
        return;
    }
    if run.is_going_forward() {
        run.phase = Phase::Superseded;
        run.reason = Reason::Superseded;
        run.message = format!("{} begins again, because its record was lost", run.version);
    }
    let fields = record.clusters.iter_mut().flat_map(|cluster| &mut cluster.fields);
    let imported = fields.filter(|field| field.original_contents.is_empty()).map(|field| &mut field.targets);
    for known in imported.chain([&mut run.targets]).chain(&mut record.head.targets) {
        if known.overlaps(&targets) {
            known.clone_from(&targets);
        }
    }
}

fn run_of(number: u32, report: &FleetRunStatus) -> Run {
    Run {
        number,
        version: report.version.clone(),
        catch_up: report.catch_up,
        retry: false,
        base: report.base.clone(),
        targets: report.target.clone().into(),
        phase: report.phase,
        reason: report.reason,
        message: report.message.clone(),
        started_at: report.started_at.clone(),
        ended_at: report.ended_at.clone(),
        started_by: report.started_by.clone(),
        expedited: report.expedited.clone(),
        digests: Vec::new(),
        before: Vec::new(),
        pinned: Vec::new(),
        plan: if report.frozen { PlanState::Locked } else { PlanState::Open },
        rollback: report.rollback.clone(),
        waves: report.waves.clone(),
    }
}

/// The verified releases. A run's base was verified too, and `trusts_bases` says whether that was in the same field.
fn releases(
    status: &FleetRolloutStatus,
    reports: &[(u32, &FleetRunStatus)],
    trusts_bases: bool,
    version: Option<&String>,
) -> Vec<VerifiedRelease> {
    let mut releases = status.releases.clone();
    let add_if_absent = |releases: &mut Vec<VerifiedRelease>, version: Option<&String>| {
        if let Some(version) =
            version.filter(|version| releases.iter().all(|known| known.version != **version))
        {
            releases.push(VerifiedRelease { version: version.clone(), ..VerifiedRelease::default() });
        }
    };
    for (_, report) in reports.iter().filter(|_| status.releases.is_empty()) {
        add_if_absent(&mut releases, report.base.as_ref().filter(|_| trusts_bases));
        if report.phase.is_success() && !report.catch_up {
            releases.retain(|known| known.version != report.version);
            releases.push(VerifiedRelease {
                version: report.version.clone(),
                verified_at: report.ended_at.clone(),
                first: report.base.is_none(),
                ..VerifiedRelease::default()
            });
        }
    }
    add_if_absent(&mut releases, version);
    releases.split_off(releases.len().saturating_sub(MAX_RELEASES))
}

/// A recorded request counts as carried out, so the requests that the latest run has not acted on yet are left out.
fn take_requests(head: &mut FleetRecordSpec, runs: &BTreeMap<u32, FleetRun>) {
    for (number, run) in runs {
        let Some(report) = &run.status else { continue };
        let is_latest = head.run.as_ref().is_some_and(|latest| latest.number == *number);
        let rollback = report.rollback.as_ref();
        for request in requests_in(&run.spec, *number, &report.version) {
            let is_recorded = match request.action {
                _ if !is_latest => true,
                RequestAction::Retry => rollback.is_some_and(|rollback| rollback.overruled == run.spec.retry),
                RequestAction::Rollback => {
                    request.to.is_none() && rollback.is_some_and(|rollback| rollback.wave.is_none())
                }
                _ => true,
            };
            head.requests.extend(is_recorded.then_some(request));
        }
    }
    trim_requests(head);
}

/// Each cluster's appearances by its member's UID, the oldest first. Runs for another field are left out.
fn appearances<'a>(
    reports: &[(u32, &'a FleetRunStatus)],
    latest: &FleetRunStatus,
) -> HashMap<&'a str, Vec<Appearance<'a>>> {
    let mut all: HashMap<&str, Vec<Appearance<'_>>> = HashMap::new();
    for (_, report) in reports.iter().filter(|(_, report)| report.target.is_same_field(&latest.target)) {
        for cluster in &report.clusters {
            all.entry(&cluster.uid).or_default().push((report, cluster));
        }
    }
    all
}

/// Whether the run allowed its release to be written to the cluster.
fn was_started(cluster: &ClusterRun) -> bool {
    let is_idle = matches!(cluster.state, State::Pending | State::Unverified) && cluster.written_at.is_none();
    cluster.previous.is_some() && cluster.wave.is_some() && !is_idle
}

fn cluster_record(
    number: u32,
    report: &FleetRunStatus,
    cluster: &ClusterRun,
    appearances: &[Appearance<'_>],
) -> ClusterRecord {
    let state = match cluster.state {
        State::Outside if report.catch_up && cluster.standing == Standing::Current => State::Current,
        State::Pending if report.rollback.is_some() && report.phase.is_over() => State::Unchanged,
        State::Skipped => State::Unverified,
        state => state,
    };
    let is_skipped = report.catch_up && (cluster.wave.is_none() || state == State::Current);
    let last_wave = || appearances.iter().rev().find_map(|(_, earlier)| earlier.wave.clone());
    let has_failed = cluster.standing == Standing::Failed;
    ClusterRecord {
        id: fingerprint(&[&cluster.uid]),
        member: MemberRef {
            kind: cluster.kind,
            namespace: cluster.namespace.clone(),
            name: cluster.name.clone(),
            uid: cluster.uid.clone(),
        },
        fields: vec![field_record(number, report, cluster, appearances)],
        progress: Progress {
            step: None,
            run: number,
            wave: if state == State::Current { last_wave() } else { cluster.wave.clone() },
            skipped: is_skipped,
            exemption: None,
            state,
            message: cluster.message.clone(),
            failure: cluster.failure.clone(),
            before: Default::default(),
            started: was_started(cluster),
            written_at: cluster.written_at.clone(),
            jobs_passed: cluster.jobs_passed,
            baked_since: cluster.baked_since.clone(),
            baked_seconds: cluster.baked_seconds,
            bake_restarts: cluster.bake_restarts,
        },
        failed: report
            .base
            .clone()
            .filter(|_| has_failed)
            .map(|version| FailedRelease { version, run: number }),
        ..ClusterRecord::default()
    }
}

fn field_record(
    number: u32,
    report: &FleetRunStatus,
    cluster: &ClusterRun,
    appearances: &[Appearance<'_>],
) -> FieldRecord {
    let last_started = appearances.iter().rfind(|(_, earlier)| was_started(earlier) || earlier.owes_revert);
    let release = last_started.map_or(&report.version, |(run, _)| &run.version);
    let previous = cluster.previous.as_ref();
    let is_own_revert = report.rollback.is_some() || cluster.failure.is_some();
    let revert =
        previous.filter(|_| cluster.state == State::Reverting || cluster.owes_revert).map(|value| Revert {
            run: if is_own_revert { number } else { number.saturating_sub(1) },
            release: release.clone(),
            value: value.clone(),
            sets_all: true,
            written: cluster.state == State::Reverting && cluster.written_at.is_some(),
        });
    let first_started = appearances.iter().find(|(_, earlier)| was_started(earlier));
    let first_write = first_started.filter(|(run, _)| run.base.is_none() || run.catch_up);
    FieldRecord {
        targets: report.target.clone().into(),
        original: first_write.and_then(|(_, earlier)| earlier.previous.clone()),
        release: report.base.clone().filter(|_| cluster.standing == Standing::Current),
        pending: (previous.is_some() && cluster.state != State::Reverted).then(|| release.clone()),
        previous: previous.map(|value| Previous {
            value: value.clone(),
            contents: Vec::new(),
            was_unhealthy: cluster.was_unhealthy,
            baseline: cluster.baseline.clone(),
        }),
        revert,
        history: verified_values(appearances),
        ..FieldRecord::default()
    }
}

/// The runs say when a release was verified, but not what a cluster held around a failed one.
fn verified_values(appearances: &[Appearance<'_>]) -> Vec<FieldValue> {
    let mut values: Vec<FieldValue> = Vec::new();
    for (run, cluster) in
        appearances.iter().filter(|(_, cluster)| was_started(cluster) || cluster.owes_revert)
    {
        if cluster.state == State::Verified {
            values.push(FieldValue {
                value: run.version.clone(),
                since: cluster.written_at.clone(),
                verified_at: run.ended_at.clone().or(cluster.written_at.clone()),
                ..FieldValue::default()
            });
        } else if let Some(last) = values.last_mut().filter(|last| last.until.is_none()) {
            last.until.clone_from(&run.started_at);
        }
    }
    history::trim(&mut values);
    values
}
