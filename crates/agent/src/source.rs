//! The controller for one kind of source (Classifier, HealthCheck or EventSource). It evaluates each source, and
//! maintains the source's finalizer and report.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_api::sveltos::Object;
use fairlead_runtime::{Backoff, Context, Controller, Error, Event, Failure, Key, Next, View};
use fairlead_sveltos::{
    COMPONENT, ReportSpec, SourceKind,
    evaluation::{Environment, Evaluation, Origin, Problem, RunOutcome, tenant},
    finalizer,
    location::{Location, observed_context},
    report::{Fit, bodies_dropped_warning, fit_to_limit},
};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Agent,
    flapping::Pending,
    report::{self, Deletion, ReportWriter, undelivered},
};

/// Reconciles spend their time waiting for the sandbox, which keeps its own limits.
const WORKERS: usize = 256;
/// How long an evaluation runs before it yields, and so notices an edit of its source.
const TIME_SLICE: Duration = Duration::from_secs(1);
const COOLDOWNS: Backoff = Backoff::doubling(Duration::from_secs(5), Duration::from_secs(300)).jitter(0.0);
/// Events expire after an hour, so one about a lasting problem is recorded again before that.
const EVENT_REFRESH: Duration = Duration::from_secs(45 * 60);
/// The least time between two failure messages. Writing one requeues the source, so a message that differs each time
/// would cause a busy loop.
const FAILURE_SPACING: Duration = Duration::from_secs(10);

struct Reconciler {
    agent: Arc<Agent>,
    location: Location,
    /// A reconcile takes its source's state out of the map, so a cancelled reconcile leaves no half-updated state.
    states: Mutex<HashMap<Key, SourceState>>,
    /// Sources that are no longer served, and still have our finalizer.
    cleaning_up: Mutex<HashSet<Key>>,
}

/// What is kept in memory between a source's reconciles.
struct SourceState {
    /// What the evaluation was made from: the UID, the generation and the tenant.
    revision: (Option<String>, Option<i64>, Option<String>),
    evaluation: Result<Evaluation, Problem>,
    /// The incarnation of the connection that the evaluation's watches use.
    connection: Option<u64>,
    next_sync: Instant,
    /// The resourceVersion of the report that is known to hold the answer.
    reported_version: Option<String>,
    pending: Pending,
    failure: ReportedFailure,
    /// After a script exceeded a limit: when evaluation resumes, and how many cooldowns came before.
    cooldown: Option<(Instant, u32)>,
    /// The last warning of each reason, and when it was recorded.
    last_warnings: HashMap<String, (Event, Instant)>,
}

/// What the report's status is known to say.
enum ReportedFailure {
    Unknown,
    None,
    Written { message: String, at: Instant },
}

pub(crate) fn controller<K: SourceKind>(location: Location, agent: &Arc<Agent>) -> Controller {
    let reconciler = Arc::new(Reconciler {
        agent: agent.clone(),
        location,
        states: Mutex::default(),
        cleaning_up: Mutex::default(),
    });
    let for_watch = agent.clone();
    let for_cleanup = reconciler.clone();
    Controller::of(&location.controller_name(&K::lowercase_kind()), View::<Object<K>>::all())
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(WORKERS)
        .backoff(Backoff::doubling(Duration::from_millis(50), Duration::from_secs(60)))
        .watches(report::view::<K>(location, &agent.settings), move |report, cluster| {
            report::source_of::<K>(report, location, &for_watch.settings)
                .map(|source| cluster.key(None, &source))
        })
        .on_deleted(move |context| {
            let reconciler = for_cleanup.clone();
            async move { Ok(reconciler.clean_up::<K>(None, &context).await?) }
        })
        .reconcile(move |source, context| reconciler.clone().reconcile(source, context))
}

impl Reconciler {
    async fn reconcile<K: SourceKind>(
        self: Arc<Self>,
        mut source: Object<K>,
        context: Context,
    ) -> Result<Next, Failure> {
        let settings = &self.agent.settings;
        let known = self.states.lock().remove(context.key());
        let revision = (source.uid(), source.metadata.generation, tenant(&source, settings));
        let was_served = known.as_ref().is_some_and(|known| known.connection.is_some());
        let mut state = known.filter(|state| state.revision == revision).unwrap_or_else(|| SourceState {
            revision,
            evaluation: Evaluation::new(&source, settings),
            connection: None,
            next_sync: Instant::now() + settings.sync_period,
            reported_version: None,
            pending: Pending::new(source.spec.unhealthy_delay()),
            failure: ReportedFailure::Unknown,
            cooldown: None,
            last_warnings: HashMap::new(),
        });
        // `None` means that this agent does not serve the source.
        let outcome = async {
            if !self.location.handles(&source, settings, &context).await? {
                return Ok(None);
            }
            if self.location != Location::Management {
                match finalizer::add(&source, K::FINALIZER, &context).await {
                    Ok(updated) => source = updated,
                    Err(error) if error.is_retryable() || error.is_not_found() => return Err(error.into()),
                    Err(error) => {
                        let problem = Problem::Cluster("its finalizer cannot be added".into(), error);
                        self.record_warnings(&source, &mut state, Some(&problem), Vec::new(), &context).await;
                        return Err(problem.into());
                    }
                }
            }
            self.serve(&source, &mut state, &context).await.map(Some)
        };
        let outcome: Result<_, Failure> = outcome.await;
        let Some(outcome) = outcome.transpose() else {
            self.clean_up(Some((source, was_served)), &context).await?;
            return Ok(Next::on_change());
        };
        self.states.lock().insert(context.key().clone(), state);
        outcome
    }

    async fn serve<K: SourceKind>(
        &self,
        source: &Object<K>,
        state: &mut SourceState,
        context: &Context,
    ) -> Result<Next, Failure> {
        let agent = &self.agent;
        let now = Instant::now();
        if let Some((until, _)) = state.cooldown.filter(|(until, _)| *until > now) {
            self.restore_report::<K>(state, context).await;
            return Ok(Next::after(until - now));
        }
        let counters = agent.metrics.counters(&Object::<K>::kind(&()), context.key().name());
        let observed = observed_context(&agent.settings, context).await?;
        let connection = observed.cluster().incarnation();
        let previous_connection = state.connection.replace(connection);
        if previous_connection.is_some_and(|previous| previous != connection) {
            state.evaluation = Evaluation::new(source, &agent.settings);
        }
        let mut env = Environment {
            origin: Origin::Watched(&observed),
            sandbox: &agent.sandbox,
            settings: &agent.settings,
            counters: &counters,
            deadline: Some(now + TIME_SLICE),
            warnings: Vec::new(),
            output: &|script, output| tracing::debug!(script, output, "a script's output"),
        };
        let mut is_reported = false;
        let outcome = match self.evaluate(state, &mut env, context).await {
            Ok(None) => Ok(Next::on_change()),
            Ok(Some(RunOutcome::Unfinished)) => Ok(Next::after(Duration::ZERO)),
            Ok(Some(_)) => {
                let written = self.write_report::<K>(state, &mut env.warnings, context).await;
                if written.is_ok() {
                    agent.initial_sync.mark_evaluated::<K>(self.location, context.key().name());
                    state.last_warnings.remove("EvaluationFailed");
                    is_reported = true;
                }
                written
            }
            Err(problem) => {
                self.restore_report::<K>(state, context).await;
                Err(problem)
            }
        };
        let problem = outcome.as_ref().err().filter(|problem| !is_transient(problem));
        // Without a cooldown, each change would rerun the costly script and keep a core busy.
        if matches!(problem, Some(Problem::Script(_, error)) if error.exceeded_limit) {
            let earlier = state.cooldown.map_or(0, |(_, earlier)| earlier + 1);
            state.cooldown = Some((Instant::now() + COOLDOWNS.delay(earlier), earlier));
        }
        self.record_warnings(source, state, problem, env.warnings, context).await;
        if problem.is_some() || is_reported {
            self.report_failure::<K>(state, problem, context).await?;
        }
        Ok(outcome?)
    }

    async fn report_failure<K: SourceKind>(
        &self,
        state: &mut SourceState,
        problem: Option<&Problem>,
        context: &Context,
    ) -> Result<(), Error> {
        let writer = || ReportWriter::<K>::new(context.key().name(), self.location, &self.agent.settings);
        match (problem.map(ToString::to_string), &state.failure) {
            (None, ReportedFailure::None) => {}
            (None, _) => {
                writer().set_failure(None, context).await?;
                state.failure = ReportedFailure::None;
            }
            // Sveltos 1.14's CRDs drop the message, so the report cannot show that it was written.
            (Some(new), ReportedFailure::Written { message, at })
                if new == *message || at.elapsed() < FAILURE_SPACING => {}
            (Some(message), _) => {
                // After a failed write the reconcile fails with the problem itself, and is retried.
                state.failure = match writer().set_failure(Some(message.clone()), context).await {
                    Ok(()) => ReportedFailure::Written { message, at: Instant::now() },
                    Err(_) => ReportedFailure::Unknown,
                };
            }
        }
        Ok(())
    }

    async fn record_warnings<K: SourceKind>(
        &self,
        source: &Object<K>,
        state: &mut SourceState,
        problem: Option<&Problem>,
        mut warnings: Vec<Event>,
        context: &Context,
    ) {
        if let Some(problem) = problem {
            let name = context.key().name();
            self.agent.metrics.counters(&Object::<K>::kind(&()), name).failures.inc();
            self.agent.initial_sync.mark_evaluated::<K>(self.location, name);
            warnings.push(Event::warning("EvaluationFailed", problem.to_string()));
        }
        warnings.retain(|warning| state.should_record(warning));
        for warning in warnings {
            context.record(source, &warning).await;
        }
    }

    /// `None` while the cluster's version is not known yet.
    async fn evaluate(
        &self,
        state: &mut SourceState,
        env: &mut Environment<'_>,
        context: &Context,
    ) -> Result<Option<RunOutcome>, Problem> {
        let evaluation = state.evaluation.as_mut().map_err(|problem| problem.clone())?;
        if state.next_sync <= Instant::now() {
            evaluation.resync();
            state.next_sync = Instant::now() + env.settings.sync_period;
        }
        context.wake_after(state.next_sync - Instant::now());
        let version = if evaluation.needs_version() {
            let Some(version) = self.agent.version_cache.subscribe(context) else { return Ok(None) };
            Some(version.map_err(|error| Problem::Cluster("the cluster's version".into(), error))?)
        } else {
            None
        };
        if evaluation.is_unfinished() {
            context.wake_after(Duration::ZERO);
        }
        let run = evaluation.run(version, env).await?;
        if run == RunOutcome::MayHaveChanged {
            state.reported_version = None;
            state.cooldown = None;
        }
        if let Some(due) = evaluation.reevaluate_at() {
            context.wake_after(due - Instant::now());
        }
        Ok(Some(run))
    }

    /// Keeps the report at the last good answer while there is no newer one.
    async fn restore_report<K: SourceKind>(&self, state: &mut SourceState, context: &Context) {
        if let Err(problem) = self.write_report::<K>(state, &mut Vec::new(), context).await {
            tracing::debug!(%problem, "the last good report was not restored");
        }
    }

    async fn write_report<K: SourceKind>(
        &self,
        state: &mut SourceState,
        warnings: &mut Vec<Event>,
        context: &Context,
    ) -> Result<Next, Problem> {
        let settings = &self.agent.settings;
        let source = context.key().name();
        let write_failed = |error| Problem::Cluster("the report cannot be written".into(), error);
        let writer = ReportWriter::<K>::new(source, self.location, settings);
        let Some(answer) = state.evaluation.as_ref().ok().and_then(Evaluation::answer) else {
            return Ok(Next::on_change());
        };
        if state.pending.is_empty()
            && state.reported_version.is_some()
            && writer.resource_version(context).await.map_err(write_failed)? == state.reported_version
        {
            return Ok(Next::on_change());
        }
        let stored = writer.find(context).await.map_err(write_failed)?;
        let mut wanted = writer.report_with(K::Report::new(source, answer));
        wanted.spec.set_events(stored.as_ref().map(undelivered).unwrap_or_default());
        state.pending.hold_back(&mut wanted.spec, stored.as_ref().map(|stored| &stored.spec), Instant::now());
        match fit_to_limit(&mut wanted, settings.max_report_bytes) {
            Fit::Whole => {}
            Fit::WithoutBodies => warnings.push(bodies_dropped_warning(settings)),
            Fit::TooLarge(bytes) => {
                let limit = settings.max_report_bytes;
                return Err(Problem::Source(format!(
                    "the report would take {bytes} bytes, over the limit of {limit}; select fewer objects"
                )));
            }
        }
        let written = writer.converge(stored, &wanted, context).await.map_err(write_failed)?;
        let Some(written) = written else {
            state.reported_version = None;
            return Ok(Next::on_change());
        };
        state.reported_version = written.resource_version();
        Ok(state.pending.time_to_next(Instant::now()).map_or_else(Next::on_change, Next::after))
    }

    /// Cleans up after a source that is deleted, terminating or not served by this agent. The `bool` says whether this
    /// process has been serving the source.
    async fn clean_up<K: SourceKind>(
        &self,
        source: Option<(Object<K>, bool)>,
        context: &Context,
    ) -> Result<(), Error> {
        let agent = &self.agent;
        let name = context.key().name();
        self.states.lock().remove(context.key());
        agent.metrics.forget(&Object::<K>::kind(&()), name);
        agent.initial_sync.mark_evaluated::<K>(self.location, name);
        // Only Classifiers, whose reports have no finalizer, subscribe to the version.
        if K::REPORT_FINALIZER.is_none() {
            agent.version_cache.forget(context.key());
        }
        let Deletion { had_report, may_remove_finalizer } =
            ReportWriter::<K>::new(name, self.location, &agent.settings).delete(context).await?;
        let was_cleaning_up = self.cleaning_up.lock().remove(context.key());
        let Some((source, was_served)) = source.filter(|_| self.location != Location::Management) else {
            return Ok(());
        };
        let is_ours = was_served || was_cleaning_up || had_report;
        let removed = match may_remove_finalizer {
            true => finalizer::remove(&source, K::FINALIZER, is_ours, context).await,
            false => Ok(()),
        };
        if is_ours && !(may_remove_finalizer && removed.is_ok()) {
            self.cleaning_up.lock().insert(context.key().clone());
        }
        removed
    }
}

/// Whether the problem is a conflict, a stale cache or a cluster that has not joined. The source's author is not told.
fn is_transient(problem: &Problem) -> bool {
    let Problem::Cluster(_, error) = problem else { return false };
    error.is_conflict() || matches!(error, Error::UnknownCluster(_) | Error::Behind(_))
}

impl SourceState {
    fn should_record(&mut self, warning: &Event) -> bool {
        let known = self.last_warnings.get(warning.reason());
        let is_old =
            |since: &Instant| warning.reason() == "EvaluationFailed" && since.elapsed() >= EVENT_REFRESH;
        let should_record = known.is_none_or(|(last, since)| last != warning || is_old(since));
        if should_record {
            self.last_warnings.insert(warning.reason().to_owned(), (warning.clone(), Instant::now()));
        }
        should_record
    }
}
