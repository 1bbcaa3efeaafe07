//! The controller of a kind of source: evaluates each, and keeps its finalizer and its report.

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
    report::{Fit, bodies_dropped, fit},
    site::{Site, observed},
};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;

use tokio::time::Instant;

use crate::{
    Agent,
    flapping::Pending,
    report::{self, ReportWriter, undelivered},
};

/// Passes spend their time waiting for the sandbox, which keeps its own limits.
const WORKERS: usize = 256;
const SLICE: Duration = Duration::from_secs(1);
const HOLDS: Backoff = Backoff::doubling(Duration::from_secs(5), Duration::from_secs(300)).jitter(0.0);
/// Events expire after an hour, so one about a lasting problem is recorded again before that.
const REMINDER: Duration = Duration::from_secs(45 * 60);
/// A write to the report wakes its source, so a message that differs each time would never let it rest.
const FAILURE_SPACING: Duration = Duration::from_secs(10);

struct Sources {
    agent: Arc<Agent>,
    site: Site,
    /// A pass takes its source's entry out, so one that is cancelled starts afresh.
    tracked: Mutex<HashMap<Key, Tracked>>,
    /// Sources that are no longer served and still have our finalizer.
    retiring: Mutex<HashSet<Key>>,
}

struct Tracked {
    /// What the evaluation was made from: the UID, the generation and the tenant.
    edition: (Option<String>, Option<i64>, Option<String>),
    evaluation: Result<Evaluation, Problem>,
    /// The connection that its watches are on.
    connection: Option<u64>,
    next_sync: Instant,
    /// The version of the report that is known to hold the answer.
    reported: Option<String>,
    pending: Pending,
    failure: ReportedFailure,
    /// After a script broke a limit: until when to leave it alone, and how many holds came before.
    hold: Option<(Instant, u32)>,
    /// The last warning of each reason, and when it was recorded.
    told: HashMap<String, (Event, Instant)>,
}

/// What the report's status is known to say.
#[derive(Clone, Copy, PartialEq)]
enum ReportedFailure {
    Unknown,
    None,
    WrittenAt(Instant),
}

pub(crate) fn controller<K: SourceKind>(site: Site, agent: &Arc<Agent>) -> Controller {
    let sources = Arc::new(Sources {
        agent: agent.clone(),
        site,
        tracked: Mutex::default(),
        retiring: Mutex::default(),
    });
    let (mapper, gone) = (agent.clone(), sources.clone());
    Controller::of(&site.name(&K::word()), View::<Object<K>>::all())
        .in_clusters(site.clusters())
        .component(COMPONENT)
        .workers(WORKERS)
        .backoff(Backoff::doubling(Duration::from_millis(50), Duration::from_secs(60)))
        .watches(report::view::<K>(site, &agent.settings), move |report, cluster| {
            report::source_of::<K>(report, site, &mapper.settings).map(|source| cluster.key(None, &source))
        })
        .on_deleted(move |context| {
            let sources = gone.clone();
            async move { Ok(sources.let_go::<K>(None, &context).await?) }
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
        let edition = (source.uid(), source.metadata.generation, tenant(&source, settings));
        let was_ours = known.as_ref().is_some_and(|known| known.connection.is_some());
        let mut tracked = known.filter(|tracked| tracked.edition == edition).unwrap_or_else(|| Tracked {
            edition,
            evaluation: Evaluation::new(&source, settings),
            connection: None,
            next_sync: Instant::now() + settings.sync_period,
            reported: None,
            pending: Pending::new(source.spec.unhealthy_delay()),
            failure: ReportedFailure::Unknown,
            hold: None,
            told: HashMap::new(),
        });
        let outcome = async {
            if !self.site.handles(&source, settings, &context).await? {
                return Ok(None);
            }
            if self.site != Site::Hub {
                match finalizer::hold(&source, K::FINALIZER, &context).await {
                    Ok(held) => source = held,
                    Err(error) if error.is_retryable() || error.is_not_found() => return Err(error.into()),
                    Err(error) => {
                        let problem = Problem::Cluster("its finalizer cannot be added".into(), error);
                        self.tell(&source, &mut tracked, Some(&problem), Vec::new(), &context).await;
                        return Err(problem.into());
                    }
                }
            }
            self.serve(&source, &mut tracked, &context).await.map(Some)
        };
        let outcome: Result<_, Failure> = outcome.await;
        let Some(outcome) = outcome.transpose() else {
            return Ok(self.let_go(Some((source, was_ours)), &context).await.map(|()| Next::on_change())?);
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
        let (agent, now) = (&self.agent, Instant::now());
        if let Some((until, _)) = tracked.hold.filter(|(until, _)| *until > now) {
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
            deadline: Some(now + SLICE),
            warnings: Vec::new(),
            output: &|script, output| tracing::debug!(script, output, "a script's output"),
        };
        let mut is_reported = false;
        let outcome = match self.evaluate(tracked, &mut env, context).await {
            Ok(None) => Ok(Next::on_change()),
            Ok(Some(Run::Unfinished)) => Ok(Next::after(Duration::ZERO)),
            Ok(Some(_)) => self.report::<K>(tracked, &mut env.warnings, context).await.inspect(|_| {
                agent.first_round.note::<K>(self.site, context.key().name());
                tracked.told.remove("EvaluationFailed");
                is_reported = true;
            }),
            Err(problem) => {
                self.restore::<K>(tracked, context).await;
                Err(problem)
            }
        };
        let is_passing = |problem: &&Problem| matches!(problem, Problem::Cluster(_, e) if e.is_conflict() || matches!(e, Error::UnknownCluster(_) | Error::Behind(_)));
        let problem = outcome.as_ref().err().filter(|problem| !is_passing(problem));
        // The changes that keep waking it would otherwise keep a core busy.
        if matches!(problem, Some(Problem::Script(_, error)) if error.is_breach) {
            let earlier = tracked.hold.map_or(0, |(_, earlier)| earlier + 1);
            tracked.hold = Some((Instant::now() + HOLDS.delay(earlier), earlier));
        }
        self.tell(source, tracked, problem, env.warnings, context).await;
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
        let writer = || ReportWriter::<K>::new(context.key().name(), self.site, &self.agent.settings);
        match (problem, tracked.failure) {
            (None, ReportedFailure::None) => {}
            (None, _) => {
                writer().set_failure(None, context).await?;
                tracked.failure = ReportedFailure::None;
            }
            (Some(_), ReportedFailure::WrittenAt(time)) if time.elapsed() < FAILURE_SPACING => {}
            (Some(problem), _) => {
                tracked.failure = ReportedFailure::WrittenAt(Instant::now());
                // The problem itself is what the pass ends with, and is retried.
                let _ = writer().set_failure(Some(problem.to_string()), context).await;
            }
        }
        Ok(())
    }

    async fn tell<K: SourceKind>(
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
            self.agent.first_round.note::<K>(self.site, name);
            warnings.push(Event::warning("EvaluationFailed", problem.to_string()));
        }
        warnings.retain(|warning| tracked.is_news(warning));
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
            evaluation.age();
            tracked.next_sync = Instant::now() + env.settings.sync_period;
        }
        context.wake_after(tracked.next_sync - Instant::now());
        let version = match evaluation.needs_version().then(|| self.agent.versions.ask(context)) {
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
            (tracked.reported, tracked.hold) = (None, None);
        }
        evaluation.another_look().inspect(|due| context.wake_after(*due - Instant::now()));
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
        let (settings, source) = (&self.agent.settings, context.key().name());
        let unwritten = |error| Problem::Cluster("the report cannot be written".into(), error);
        let writer = ReportWriter::<K>::new(source, self.site, settings);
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
            Fit::Not(bytes) => {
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

    /// For a source that is gone, going or not ours. It comes with whether this process has been serving it.
    async fn let_go<K: SourceKind>(
        &self,
        source: Option<(Object<K>, bool)>,
        context: &Context,
    ) -> Result<(), Error> {
        let (agent, name) = (&self.agent, context.key().name());
        self.tracked.lock().remove(context.key());
        agent.metrics.forget(&Object::<K>::kind(&()), name);
        agent.first_round.note::<K>(self.site, name);
        if K::REPORT_FINALIZER.is_none() {
            agent.versions.forget(context.key());
        }
        let (had_report, may_go) =
            ReportWriter::<K>::new(name, self.site, &agent.settings).retire(context).await?;
        let was_retiring = self.retiring.lock().remove(context.key());
        let Some((source, was_ours)) = source.filter(|_| self.site != Site::Hub) else { return Ok(()) };
        let is_ours = was_ours || was_retiring || had_report;
        let released = match may_go {
            true => finalizer::release(&source, K::FINALIZER, is_ours, context).await,
            false => Ok(()),
        };
        if is_ours && !(may_go && released.is_ok()) {
            self.retiring.lock().insert(context.key().clone());
        }
        released
    }
}

impl Tracked {
    fn is_news(&mut self, warning: &Event) -> bool {
        let known = self.told.get(warning.reason());
        let is_old = |since: &Instant| warning.reason() == "EvaluationFailed" && since.elapsed() >= REMINDER;
        let is_news = known.is_none_or(|(told, since)| told != warning || is_old(since));
        if is_news {
            self.told.insert(warning.reason().to_owned(), (warning.clone(), Instant::now()));
        }
        is_news
    }
}
