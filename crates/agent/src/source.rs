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
    evaluation::{Environment, Evaluation, Origin, Problem, Run, tenant},
    finalizer,
    location::{Location, observed},
    report::{Fit, bodies_dropped, fit},
};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;

use tokio::time::Instant;

use crate::{
    Agent,
    flapping::Pending,
    report::{self, ReportWriter, undelivered},
};

/// Reconciles spend their time waiting for the sandbox, which keeps its own limits.
const WORKERS: usize = 256;
const TIME_SLICE: Duration = Duration::from_secs(1);
const COOLDOWNS: Backoff = Backoff::doubling(Duration::from_secs(5), Duration::from_secs(300)).jitter(0.0);
/// Events expire after an hour, so one about a lasting problem is recorded again before that.
const EVENT_REFRESH: Duration = Duration::from_secs(45 * 60);
/// The least time between two failure messages. Writing one requeues the source, so a message that differs each time
/// would cause a busy loop.
const FAILURE_SPACING: Duration = Duration::from_secs(10);

struct Sources {
    agent: Arc<Agent>,
    location: Location,
    /// A reconcile takes its source's entry out of the map, so the one after a cancelled reconcile starts afresh.
    tracked: Mutex<HashMap<Key, Tracked>>,
    /// Sources that are no longer served, and still have our finalizer.
    releasing: Mutex<HashSet<Key>>,
}

struct Tracked {
    /// What the evaluation was made from: the UID, the generation and the tenant.
    revision: (Option<String>, Option<i64>, Option<String>),
    evaluation: Result<Evaluation, Problem>,
    /// The incarnation of the connection that the evaluation's watches use.
    connection: Option<u64>,
    next_sync: Instant,
    /// The resourceVersion of the report that is known to hold the answer.
    reported: Option<String>,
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
    let sources = Arc::new(Sources {
        agent: agent.clone(),
        location,
        tracked: Mutex::default(),
        releasing: Mutex::default(),
    });
    let mapper = agent.clone();
    let gone = sources.clone();
    Controller::of(&location.name(&K::lowercase_kind()), View::<Object<K>>::all())
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(WORKERS)
        .backoff(Backoff::doubling(Duration::from_millis(50), Duration::from_secs(60)))
        .watches(report::view::<K>(location, &agent.settings), move |report, cluster| {
            report::source_of::<K>(report, location, &mapper.settings)
                .map(|source| cluster.key(None, &source))
        })
        .on_deleted(move |context| {
            let sources = gone.clone();
            async move { Ok(sources.release::<K>(None, &context).await?) }
        })
        .reconcile(move |source, context| sources.clone().reconcile(source, context))
}

impl Sources {
    async fn reconcile<K: SourceKind>(
        self: Arc<Self>,
        mut source: Object<K>,
        context: Context,
    ) -> Result<Next, Failure> {
        let settings = &self.agent.settings;
        let known = self.tracked.lock().remove(context.key());
        let revision = (source.uid(), source.metadata.generation, tenant(&source, settings));
        let was_ours = known.as_ref().is_some_and(|known| known.connection.is_some());
        let mut tracked = known.filter(|tracked| tracked.revision == revision).unwrap_or_else(|| Tracked {
            revision,
            evaluation: Evaluation::new(&source, settings),
            connection: None,
            next_sync: Instant::now() + settings.sync_period,
            reported: None,
            pending: Pending::new(source.spec.unhealthy_delay()),
            failure: ReportedFailure::Unknown,
            cooldown: None,
            last_warnings: HashMap::new(),
        });
        let outcome = async {
            if !self.location.handles(&source, settings, &context).await? {
                return Ok(None);
            }
            if self.location != Location::Management {
                match finalizer::add(&source, K::FINALIZER, &context).await {
                    Ok(held) => source = held,
                    Err(error) if error.is_retryable() || error.is_not_found() => return Err(error.into()),
                    Err(error) => {
                        let problem = Problem::Cluster("its finalizer cannot be added".into(), error);
                        self.record_warnings(&source, &mut tracked, Some(&problem), Vec::new(), &context)
                            .await;
                        return Err(problem.into());
                    }
                }
            }
            self.serve(&source, &mut tracked, &context).await.map(Some)
        };
        let outcome: Result<_, Failure> = outcome.await;
        let Some(outcome) = outcome.transpose() else {
            return Ok(self.release(Some((source, was_ours)), &context).await.map(|()| Next::on_change())?);
        };
        self.tracked.lock().insert(context.key().clone(), tracked);
        outcome
    }

    async fn serve<K: SourceKind>(
        &self,
        source: &Object<K>,
        tracked: &mut Tracked,
        context: &Context,
    ) -> Result<Next, Failure> {
        let agent = &self.agent;
        let now = Instant::now();
        if let Some((until, _)) = tracked.cooldown.filter(|(until, _)| *until > now) {
            self.restore::<K>(tracked, context).await;
            return Ok(Next::after(until - now));
        }
        let counters = agent.metrics.of(&Object::<K>::kind(&()), context.key().name());
        let observed = observed(&agent.settings, context).await?;
        if tracked
            .connection
            .replace(observed.cluster().incarnation())
            .is_some_and(|old| old != observed.cluster().incarnation())
        {
            tracked.evaluation = Evaluation::new(source, &agent.settings);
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
        let outcome = match self.evaluate(tracked, &mut env, context).await {
            Ok(None) => Ok(Next::on_change()),
            Ok(Some(Run::Unfinished)) => Ok(Next::after(Duration::ZERO)),
            Ok(Some(_)) => self.report::<K>(tracked, &mut env.warnings, context).await.inspect(|_| {
                agent.initial_sync.note::<K>(self.location, context.key().name());
                tracked.last_warnings.remove("EvaluationFailed");
                is_reported = true;
            }),
            Err(problem) => {
                self.restore::<K>(tracked, context).await;
                Err(problem)
            }
        };
        let is_transient = |problem: &&Problem| matches!(problem, Problem::Cluster(_, e) if e.is_conflict() || matches!(e, Error::UnknownCluster(_) | Error::Behind(_)));
        let problem = outcome.as_ref().err().filter(|problem| !is_transient(problem));
        // Without a cooldown, each change would rerun the costly script and keep a core busy.
        if matches!(problem, Some(Problem::Script(_, error)) if error.is_breach) {
            let earlier = tracked.cooldown.map_or(0, |(_, earlier)| earlier + 1);
            tracked.cooldown = Some((Instant::now() + COOLDOWNS.delay(earlier), earlier));
        }
        self.record_warnings(source, tracked, problem, env.warnings, context).await;
        if problem.is_some() || is_reported {
            self.report_failure::<K>(tracked, problem, context).await?;
        }
        Ok(outcome?)
    }

    async fn report_failure<K: SourceKind>(
        &self,
        tracked: &mut Tracked,
        problem: Option<&Problem>,
        context: &Context,
    ) -> Result<(), Error> {
        let writer = || ReportWriter::<K>::new(context.key().name(), self.location, &self.agent.settings);
        match (problem.map(ToString::to_string), &tracked.failure) {
            (None, ReportedFailure::None) => {}
            (None, _) => {
                writer().set_failure(None, context).await?;
                tracked.failure = ReportedFailure::None;
            }
            // Sveltos 1.14's CRDs drop the message, so the report cannot show that it was written.
            (Some(new), ReportedFailure::Written { message, at })
                if new == *message || at.elapsed() < FAILURE_SPACING => {}
            (Some(message), _) => {
                // After a failed write the reconcile fails with the problem itself, and is retried.
                tracked.failure = match writer().set_failure(Some(message.clone()), context).await {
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
        tracked: &mut Tracked,
        problem: Option<&Problem>,
        mut warnings: Vec<Event>,
        context: &Context,
    ) {
        if let Some(problem) = problem {
            let name = context.key().name();
            self.agent.metrics.of(&Object::<K>::kind(&()), name).failures.inc();
            self.agent.initial_sync.note::<K>(self.location, name);
            warnings.push(Event::warning("EvaluationFailed", problem.to_string()));
        }
        warnings.retain(|warning| tracked.should_record(warning));
        for warning in warnings {
            context.record(source, &warning).await;
        }
    }

    /// `None` while the cluster's version is not known yet.
    async fn evaluate(
        &self,
        tracked: &mut Tracked,
        env: &mut Environment<'_>,
        context: &Context,
    ) -> Result<Option<Run>, Problem> {
        let evaluation = tracked.evaluation.as_mut().map_err(|problem| problem.clone())?;
        if tracked.next_sync <= Instant::now() {
            evaluation.resync();
            tracked.next_sync = Instant::now() + env.settings.sync_period;
        }
        context.wake_after(tracked.next_sync - Instant::now());
        let version = match evaluation.needs_version().then(|| self.agent.versions.subscribe(context)) {
            Some(None) => return Ok(None),
            asked => asked
                .flatten()
                .transpose()
                .map_err(|error| Problem::Cluster("the cluster's version".into(), error))?,
        };
        if evaluation.is_unfinished() {
            context.wake_after(Duration::ZERO);
        }
        let run = evaluation.run(version, env).await?;
        if run == Run::New {
            tracked.reported = None;
            tracked.cooldown = None;
        }
        evaluation.reevaluate_at().inspect(|due| context.wake_after(*due - Instant::now()));
        Ok(Some(run))
    }

    /// Keeps the report at the last good answer while there is no newer one.
    async fn restore<K: SourceKind>(&self, tracked: &mut Tracked, context: &Context) {
        if let Err(problem) = self.report::<K>(tracked, &mut Vec::new(), context).await {
            tracing::debug!(%problem, "the last good report was not restored");
        }
    }

    async fn report<K: SourceKind>(
        &self,
        tracked: &mut Tracked,
        warnings: &mut Vec<Event>,
        context: &Context,
    ) -> Result<Next, Problem> {
        let settings = &self.agent.settings;
        let source = context.key().name();
        let unwritten = |error| Problem::Cluster("the report cannot be written".into(), error);
        let writer = ReportWriter::<K>::new(source, self.location, settings);
        let Some(answer) = tracked.evaluation.as_ref().ok().and_then(Evaluation::answer) else {
            return Ok(Next::on_change());
        };
        if tracked.pending.is_empty()
            && tracked.reported.is_some()
            && writer.version(context).await.map_err(unwritten)? == tracked.reported
        {
            return Ok(Next::on_change());
        }
        let stored = writer.find(context).await.map_err(unwritten)?;
        let mut wanted = writer.with(K::Report::new(source, answer));
        wanted.spec.set_events(stored.as_ref().map(undelivered).unwrap_or_default());
        tracked.pending.hold_back(
            &mut wanted.spec,
            stored.as_ref().map(|stored| &stored.spec),
            Instant::now(),
        );
        match fit(&mut wanted, settings.max_report_bytes) {
            Fit::Whole => {}
            Fit::WithoutBodies => warnings.push(bodies_dropped(settings)),
            Fit::TooLarge(bytes) => {
                let limit = settings.max_report_bytes;
                return Err(Problem::Source(format!(
                    "the report would take {bytes} bytes, over the limit of {limit}; select fewer objects"
                )));
            }
        }
        let written = writer.converge(stored, &wanted, context).await.map_err(unwritten)?;
        let Some(written) = written else {
            tracked.reported = None;
            return Ok(Next::on_change());
        };
        tracked.reported = written.resource_version();
        Ok(tracked.pending.time_to_next(Instant::now()).map_or_else(Next::on_change, Next::after))
    }

    /// Cleans up after a source that is deleted, terminating or not served by this agent. The `bool` says whether this
    /// process has been serving the source.
    async fn release<K: SourceKind>(
        &self,
        source: Option<(Object<K>, bool)>,
        context: &Context,
    ) -> Result<(), Error> {
        let agent = &self.agent;
        let name = context.key().name();
        self.tracked.lock().remove(context.key());
        agent.metrics.forget(&Object::<K>::kind(&()), name);
        agent.initial_sync.note::<K>(self.location, name);
        if K::REPORT_FINALIZER.is_none() {
            agent.versions.forget(context.key());
        }
        let (had_report, may_remove_finalizer) =
            ReportWriter::<K>::new(name, self.location, &agent.settings).delete(context).await?;
        let was_releasing = self.releasing.lock().remove(context.key());
        let Some((source, was_ours)) = source.filter(|_| self.location != Location::Management) else {
            return Ok(());
        };
        let is_ours = was_ours || was_releasing || had_report;
        let released = match may_remove_finalizer {
            true => finalizer::remove(&source, K::FINALIZER, is_ours, context).await,
            false => Ok(()),
        };
        if is_ours && !(may_remove_finalizer && released.is_ok()) {
            self.releasing.lock().insert(context.key().clone());
        }
        released
    }
}

impl Tracked {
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
