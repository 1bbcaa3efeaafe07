//! The checks besides the target's own health.

mod compare;
mod counts;
mod http;
mod proxy;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use fairlead_api::{
    fleet::{Check, ClusterKind, EarlierRate, Point, PrometheusCheck, Series, Span},
    sveltos::{HealthCheckSpec, HealthStatus, Object},
};
use fairlead_evaluate::script::{Answer, Judgement};
use fairlead_runtime::{Error, View, text::truncate};
use fairlead_sveltos::{Objects, dry_run_source};
use futures::future::join_all;
use jiff::Timestamp;

pub(crate) use self::counts::ControlReplies;
use self::{compare::Windows, proxy::CheckError};
use super::{Connection, jobs::JobAttempts};
use crate::{
    checks,
    prometheus::{
        Query,
        query::{PODS, Variables, substitute},
        reply::{self, Sample},
    },
    record::stored_time,
    step::{Outcome, Verdict},
    tags::split_digest,
};

const QUERY_INTERVAL: Duration = Duration::from_secs(30);
const REQUEST_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The shortest time between two runs of a script, which lists objects. A target may change more often.
const SCRIPT_PAUSE: Duration = Duration::from_secs(1);
/// A cluster that fails is plotted from then on, with this many earlier results.
const KEPT_POINTS: usize = 10;

/// The state of one check in one cluster.
#[derive(Clone, Default)]
pub(crate) struct CheckState {
    /// The latest verdict. `None` if the check passed.
    last: Option<Verdict>,
    /// When the check is due again. `last` stays valid until then.
    due_at: Option<Instant>,
    job: JobAttempts,
    is_final: bool,
    failures_in_a_row: u16,
    windows: Windows,
    series: Series,
}

/// By the check's name.
#[derive(Default)]
pub(crate) struct CheckStates(HashMap<String, CheckState>);

/// The Pods that run the release, which the checks judge.
pub(crate) struct Subject {
    pub(super) pods: Vec<String>,
    /// Set if the Pods are a canary's.
    pub(crate) step: Option<StepSubject>,
}

pub(crate) struct StepSubject {
    pub(super) stable_pods: Vec<String>,
    pub(super) service: Option<SplitService>,
}

/// A Service whose traffic is split.
pub(super) struct SplitService {
    pub(super) namespace: String,
    pub(super) name: String,
    /// The name of the Service that has only the canary's Pods.
    pub(super) canary: String,
}

/// Adds a result to a series. JSON has no number for one that is infinite.
pub(super) fn note_point(series: &mut Series, at: Timestamp, value: f64, baseline: Option<f64>) {
    if value.is_finite() && baseline.is_none_or(f64::is_finite) {
        series.points.push(Point { at: Some(stored_time(at)), value, baseline });
        series.points.drain(..series.points.len().saturating_sub(KEPT_POINTS));
    }
}

impl CheckStates {
    pub(super) fn series(&self) -> impl Iterator<Item = &Series> {
        self.0.values().map(|state| &state.series).filter(|series| !series.points.is_empty())
    }

    /// No result from a lower weight counts as a pass.
    pub(super) fn begin_step(&mut self) {
        for state in self.0.values_mut() {
            state.due_at = None;
            state.windows.begin_step();
        }
    }
}

impl CheckState {
    /// Counts the bad samples in a row. A gap in the data neither adds to that count nor resets it.
    fn add_sample(&mut self, name: &str, sample: Sample, failures: Option<u16>) -> Option<Verdict> {
        match sample {
            Sample::Good => {
                self.failures_in_a_row = 0;
                None
            }
            Sample::NoData(why) => Some(no_data(name, &why)),
            Sample::Bad(why) => {
                self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                let count = self.failures_in_a_row;
                let limit = failures.unwrap_or(3);
                Some(match count >= limit {
                    true => Verdict::CheckFailed(format!("{name} failed {count} times in a row: {why}")),
                    false => {
                        Verdict::CheckFailing(format!("{name} has failed {count} of {limit} times: {why}"))
                    }
                })
            }
        }
    }

    /// Makes the check due again after `interval`, or after `default`.
    fn schedule_next(&mut self, interval: Option<&Span>, default: Duration) {
        self.due_at = Some(
            Instant::now() + interval.and_then(Span::duration).unwrap_or(default).max(SHORTEST_INTERVAL),
        );
    }
}

fn no_data(name: &str, why: &str) -> Verdict {
    Verdict::NoData(format!("{name} has no data: {why}"))
}

/// The results of all checks in one cluster.
#[derive(Default)]
pub(crate) struct CheckResults {
    /// The most severe verdict, or `None` if every check passes.
    pub(crate) worst: Option<Verdict>,
    pub(crate) jobs_passed: bool,
}

impl CheckResults {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.worst, Some(Verdict::CheckFailed(_)))
    }
}

fn severity(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::CheckFailed(_) => 4,
        Verdict::CheckFailing(_) => 3,
        Verdict::CheckInDoubt(_) => 2,
        Verdict::Checking(_) => 1,
        _ => 0,
    }
}

impl Connection<'_> {
    /// Tries the Jobs and checks before the first write. Returns the `compare` checks' earlier rates, or the outcome
    /// that keeps the cluster from beginning.
    pub(super) async fn preflight_checks(
        &self,
        pods: &[String],
    ) -> Result<Result<Vec<EarlierRate>, Outcome>, Error> {
        for before in self.task.before.iter().flat_map(|before| &before.untried) {
            if let Some(why) = self.try_job(&before.job).await? {
                return Ok(Err(Outcome::refused(format!(
                    "{} in spec.before cannot run: {why}",
                    before.name
                ))));
            }
        }
        let mut rates = Vec::new();
        for check in self.task.checks.iter() {
            let problem = match (&check.job, &check.http) {
                (Some(job), _) => self.try_job(job).await?,
                (_, Some(http)) => self.problem_with_condition(http).await,
                _ if self.task.member.kind == ClusterKind::Hub => None,
                _ => checks::problem_with_pods(check, pods),
            };
            let name = format!("the check {}", check.name);
            if let Some(why) = problem {
                return Ok(Err(Outcome::refused(format!("{name} cannot run: {why}"))));
            }
            let Some(compare) = &check.compare else { continue };
            match self.earlier_rate(compare, pods).await {
                Ok(rate) => rates.push(rate),
                Err(CheckError::Forbidden(error)) => return Err(error),
                Err(CheckError::NoData(why) | CheckError::ConnectionFailed(why)) => {
                    return Ok(Err(Outcome::Unknown(format!(
                        "{name} cannot count the events so far: {why}"
                    ))));
                }
            }
        }
        Ok(Ok(rates))
    }

    /// Jobs wait until after the steps, and so do requests that could reach the stable Pods.
    pub(super) async fn run_checks(
        &self,
        states: &mut CheckStates,
        subject: &Subject,
    ) -> Result<CheckResults, Error> {
        let task = self.task;
        let runs_jobs = subject.step.is_none();
        let applies_now = |check: &&Check| match check {
            Check { job: Some(_), .. } => runs_jobs && !task.jobs_passed,
            Check { http: Some(http), .. } => self.service_of(http, subject).is_some(),
            _ => true,
        };
        let checks: Vec<_> = task.checks.iter().filter(applies_now).collect();
        let state_of = |check: &Check| states.0.get(&check.name).cloned().unwrap_or_default();
        let runs = Vec::from_iter(checks.iter().map(|check| self.run_check(check, subject, state_of(check))));
        let jobs_passed = runs_jobs && task.checks.iter().any(|check| check.job.is_some());
        let mut checked = CheckResults { worst: None, jobs_passed };
        let mut error = None;
        for (check, outcome) in checks.iter().zip(join_all(runs).await) {
            let state = match outcome {
                Ok(state) => state,
                Err(failed) => {
                    error = Some(failed);
                    checked.jobs_passed &= check.job.is_none();
                    continue;
                }
            };
            checked.jobs_passed &= check.job.is_none() || state.last.is_none();
            checked.worst = checked.worst.into_iter().chain(state.last.clone()).max_by_key(severity);
            states.0.insert(check.name.clone(), state);
        }
        // One check that cannot be made does not excuse another's failure.
        error.filter(|_| !checked.has_failed()).map_or(Ok(checked), Err)
    }

    async fn run_check(
        &self,
        check: &Check,
        subject: &Subject,
        mut state: CheckState,
    ) -> Result<CheckState, Error> {
        if !state.is_final && state.due_at.is_none_or(|due_at| due_at <= Instant::now()) {
            let name = format!("the check {}", check.name);
            state.series.check = Some(check.name.clone());
            state.last = match check {
                Check { job: Some(job), .. } => {
                    let verdict = self.run_job(&check.name, job, &mut state.job).await?;
                    // A Job that has passed is not run again.
                    state.is_final = verdict.is_none();
                    verdict
                }
                Check { health_check: Some(script), .. } => {
                    state.schedule_next(None, SCRIPT_PAUSE);
                    self.run_script(&name, script).await?
                }
                _ => match self.run_remote_check(&name, check, subject, &mut state).await {
                    Ok(verdict) => verdict,
                    Err(CheckError::NoData(why) | CheckError::ConnectionFailed(why)) => {
                        Some(no_data(&name, &why))
                    }
                    Err(CheckError::Forbidden(error)) => return Err(error),
                },
            };
            state.is_final |= matches!(state.last, Some(Verdict::CheckFailed(_)));
        }
        if let Some(due_at) = state.due_at.filter(|_| check.health_check.is_none() && !state.is_final) {
            self.context.wake_after(due_at.saturating_duration_since(Instant::now()));
        }
        Ok(state)
    }

    /// Runs a `compare`, `http` or `prometheus` check.
    async fn run_remote_check(
        &self,
        name: &str,
        check: &Check,
        subject: &Subject,
        state: &mut CheckState,
    ) -> Result<Option<Verdict>, CheckError> {
        match check {
            Check { compare: Some(compare), .. } => self.compare(name, compare, subject, state).await,
            Check { http: Some(http), .. } => {
                let sample = self.sample_http(http, subject).await;
                state.schedule_next(http.interval.as_ref(), REQUEST_INTERVAL);
                Ok(state.add_sample(name, sample?, http.failures))
            }
            // Until the next scrape, the latest sample is of the release before.
            Check { prometheus: Some(query), .. } if state.due_at.is_none() => {
                state.schedule_next(query.interval.as_ref(), QUERY_INTERVAL);
                Ok(Some(Verdict::Checking(format!("{name} waits for its first sample"))))
            }
            Check { prometheus: Some(query), .. } => {
                let sample = self.sample_prometheus(query, subject, &mut state.series).await;
                state.schedule_next(query.interval.as_ref(), QUERY_INTERVAL);
                Ok(state.add_sample(name, sample?, query.failures))
            }
            _ => Err("it has nothing to check".to_owned().into()),
        }
    }

    async fn sample_prometheus(
        &self,
        check: &PrometheusCheck,
        subject: &Subject,
        series: &mut Series,
    ) -> Result<Sample, CheckError> {
        if subject.pods.is_empty() && check.query.contains(PODS) {
            return Err("no Pod runs the release".to_owned().into());
        }
        let (version, _) = split_digest(&self.task.value);
        let cluster = &self.task.member.name;
        let variables = Variables { version, cluster, pods: &subject.pods, ..Variables::default() };
        let query = Query { text: substitute(&check.query, variables)?, time: None };
        let reply = self.query_prometheus(self.context.cluster(), &check.server, &query).await?;
        series.min = check.min;
        series.max = check.max;
        if let Some(value) = reply::worst_value(&reply, check) {
            note_point(series, Timestamp::now(), value, None);
        }
        Ok(reply::judge(&reply, check))
    }

    pub(super) async fn health_check(&self, name: &str) -> Result<Option<Object<HealthCheckSpec>>, Error> {
        Ok(self.context.local().read(&View::<Object<HealthCheckSpec>>::all()).await?.get(None, name)?)
    }

    /// Runs a scripted HealthCheck. It lists the objects each time, as the account, so neither a stale watch nor a
    /// shared cache plays a part.
    pub(super) async fn run_script(&self, name: &str, source: &str) -> Result<Option<Verdict>, Error> {
        let no_data = |why: &str| Ok(Some(no_data(name, why)));
        let Some(mut source) = self.health_check(source).await? else {
            return no_data("its HealthCheck is gone");
        };
        // The HealthCheck's labels could name a tenant to read as.
        source.metadata.labels = None;
        source.spec.collect_resources = false;
        let role = self.role;
        let against = (Objects::Live(self.context.cluster()), None);
        match dry_run_source(
            &serde_json::json!(source),
            against,
            &role.sandbox,
            &role.settings.agent,
            &|_, _| {},
        )
        .await
        {
            Ok(trial) => match trial.answer {
                Answer::Health(judgement) => Ok(script_verdict(name, &judgement, trial.has_selected)),
                _ => no_data("it judged nothing"),
            },
            Err(failed) => failed
                .cause
                .filter(|cause| cause.is_forbidden())
                .map_or_else(|| no_data(&failed.message), Err),
        }
    }
}

/// A script may list only what is wrong, so an empty list passes if the script was given objects.
fn script_verdict(name: &str, judgement: &Judgement, has_selected: bool) -> Option<Verdict> {
    let first = |status| {
        let (object, _, message) = judgement.entries.iter().find(|(_, found, _)| *found == status)?;
        let kind = object.reference.kind.as_deref().unwrap_or_default();
        let object = object.reference.name.as_deref().unwrap_or_default();
        Some(format!("{name} finds {kind} {object} {status:?}: {}", truncate(message, 256)))
    };
    let is_empty = judgement.entries.is_empty() && !has_selected;
    let empty = is_empty.then(|| format!("{name} has no data: it selects no object"));
    (first(HealthStatus::Degraded).map(Verdict::CheckFailed))
        .or_else(|| first(HealthStatus::Progressing).map(Verdict::CheckFailing))
        .or_else(|| first(HealthStatus::Suspended).or(empty).map(Verdict::NoData))
}
