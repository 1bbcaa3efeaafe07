//! Evaluates one generation of one source, and keeps the answer up to date as the cluster's objects change.

mod collect;
mod reader;
mod selection;

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use fairlead_api::sveltos::{Object, VersionConstraint, keys};
use fairlead_evaluate::{
    sandbox::Sandbox,
    script::{Aggregate, Answer, Call, Purpose, Returned, ScriptError},
    version::ClusterVersion,
};
use fairlead_runtime::{Cluster, Error, Event, prometheus_client::metrics::counter::Counter};
use kube::ResourceExt;
use tokio::time::Instant;

pub use self::reader::Origin;
use self::selection::Selection;
use crate::{Settings, kinds::SourceKind};

/// Why an evaluation gave no answer. The text never holds an object's contents.
#[derive(Clone, Debug)]
pub enum Problem {
    /// The source is invalid, or its result cannot be stored.
    Source(String),
    /// A script failed. The text is the script's place in the spec.
    Script(String, ScriptError),
    /// A request to the cluster failed. The text says what the request was for.
    Cluster(String, Error),
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(problem) => f.write_str(problem),
            Self::Script(place, error) => write!(f, "{place}: {error}"),
            Self::Cluster(place, error) => write!(f, "{place}: {error}"),
        }
    }
}

impl std::error::Error for Problem {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::Cluster(_, error) = self { Some(error) } else { None }
    }
}

/// One source's metrics.
#[derive(Default)]
pub struct Counters {
    /// Failed evaluations, and rules that do not compile.
    pub failures: Counter,
    /// Calls of a Lua script or of a list of CEL rules.
    pub calls: Counter,
}

/// The inputs of one run of an evaluation, and the warnings that the run produces.
pub struct Environment<'a> {
    /// Where the objects come from.
    pub origin: Origin<'a>,
    /// Where scripts run.
    pub sandbox: &'a Sandbox,
    /// The limits on the report.
    pub settings: &'a Settings,
    /// The source's metrics.
    pub counters: &'a Counters,
    /// When to yield, so that a long evaluation notices an edit of its source.
    pub deadline: Option<Instant>,
    /// Receives the Events for the source's author.
    pub warnings: Vec<Event>,
    /// Receives a script's place in the spec and what the script printed, which may quote objects.
    pub output: &'a (dyn Fn(&str, &str) + Sync),
}

impl Environment<'_> {
    /// Counts the call, passes on its output, and returns its answer.
    fn record_call(&self, call: Call, place: impl Fn() -> String) -> Result<Answer, Problem> {
        self.counters.calls.inc();
        if !call.output.is_empty() {
            (self.output)(&place(), &call.output);
        }
        call.answer.map_err(|error| Problem::Script(place(), error))
    }
}

/// How a run of an evaluation ended.
#[derive(Clone, Copy, PartialEq)]
pub enum RunOutcome {
    /// The deadline came first.
    Unfinished,
    /// The answer is as before.
    Unchanged,
    /// The answer may have changed.
    MayHaveChanged,
}

/// What one generation of a source has selected, and its answer.
pub struct Evaluation {
    purpose: Purpose,
    constraints: Vec<VersionConstraint>,
    selections: Vec<Selection>,
    /// The field name and the text of the script that receives all selected objects.
    script: Option<(&'static str, String)>,
    /// Whether the report includes the objects' JSON (`collectResources`).
    collects: bool,
    /// Warnings about the spec. The first run returns them.
    spec_warnings: Vec<Event>,
    answer: Option<Answer>,
    /// Whether `answer` must be worked out again.
    is_stale: bool,
    /// The selection at which a deadline stopped the last run.
    stopped_at: Option<usize>,
    script_read_clock: bool,
    /// When the health script is due again, if it returned `reEvaluate`.
    reevaluate_at: Option<Instant>,
}

const REEVALUATION_DELAY: Duration = Duration::from_secs(10);

impl Evaluation {
    /// Checks the source, and reads nothing yet.
    pub fn new<K: SourceKind>(source: &Object<K>, settings: &Settings) -> Result<Self, Problem> {
        let query = source.spec.query();
        let script =
            Some(query.script).filter(|(_, script)| !script.is_empty() || query.purpose == Purpose::Judge);
        let options = reader::Options {
            keeps_bodies: script.is_some() || query.collects,
            keeps_terminating: query.purpose == Purpose::Classify,
            tenant: tenant(source, settings).filter(|_| query.purpose != Purpose::Classify),
            namespaces: BTreeSet::from_iter(&settings.watched_namespaces).into_iter().cloned().collect(),
        };
        let mut selections = Vec::new();
        for (index, selector) in query.selectors.iter().enumerate() {
            selections.extend(Selection::for_selector(index, selector, &options)?);
        }
        Ok(Self {
            purpose: query.purpose,
            constraints: query.constraints.to_vec(),
            selections,
            script: script.map(|(field, script)| (field, script.to_owned())),
            collects: query.collects,
            spec_warnings: source.spec.spec_warnings(),
            answer: None,
            is_stale: true,
            stopped_at: None,
            script_read_clock: false,
            reevaluate_at: None,
        })
    }

    /// Whether the source constrains the cluster's version.
    pub fn needs_version(&self) -> bool {
        !self.constraints.is_empty()
    }

    /// The answer of the last run that finished.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    pub(crate) fn has_selected(&self) -> bool {
        self.selections.iter().any(Selection::has_any)
    }

    /// Whether a deadline cut the last run short. The next run only finishes that one, so later changes need a further
    /// run.
    pub fn is_unfinished(&self) -> bool {
        self.stopped_at.is_some()
    }

    /// When the health script is due again, if it returned `reEvaluate`.
    pub fn reevaluate_at(&self) -> Option<Instant> {
        self.reevaluate_at
    }

    /// Makes the next run repeat whatever can change without a watch event, such as a script that reads the clock.
    pub fn resync(&mut self) {
        self.is_stale |= self.script_read_clock;
        self.selections.iter_mut().for_each(Selection::resync);
    }

    /// Catches up with the objects that have changed. `version` is the cluster's, if it is [needed](Self::needs_version).
    pub async fn run(
        &mut self,
        version: Option<ClusterVersion>,
        env: &mut Environment<'_>,
    ) -> Result<RunOutcome, Problem> {
        env.warnings.append(&mut self.spec_warnings);
        let stopped_at = self.stopped_at.take();
        let meets_constraints = version
            .map_or(Ok(true), |version| version.meets(&self.constraints))
            .map_err(|error| Problem::Source(format!("kubernetesVersionConstraints: {error}")))?;
        if !meets_constraints {
            self.selections.iter_mut().for_each(Selection::reset);
            self.is_stale = true;
            let before = self.answer.replace(Answer::Matches(false));
            return Ok(if before == self.answer {
                RunOutcome::Unchanged
            } else {
                RunOutcome::MayHaveChanged
            });
        }
        for (index, selection) in self.selections.iter_mut().enumerate().skip(stopped_at.unwrap_or(0)) {
            if !selection.catch_up(env, &mut self.is_stale, stopped_at == Some(index)).await? {
                self.stopped_at = Some(index);
                return Ok(RunOutcome::Unfinished);
            }
        }
        if self.reevaluate_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.is_stale = true;
        }
        if !self.is_stale {
            return Ok(RunOutcome::Unchanged);
        }
        let mut answer = match self.script.clone() {
            Some((field, script)) => self.call_script(field, script, env).await?,
            None if self.purpose == Purpose::Classify => Answer::Matches(
                self.by_selector().all(|selections| selections.iter().any(Selection::has_any)),
            ),
            None => Answer::Objects(self.selected(env.settings.max_report_bytes)),
        };
        if self.collects {
            env.warnings.extend(collect::redact_and_warn(&mut answer, env.settings));
        }
        self.answer = Some(answer);
        self.is_stale = false;
        Ok(RunOutcome::MayHaveChanged)
    }

    fn by_selector(&self) -> impl Iterator<Item = &[Selection]> {
        self.selections.chunk_by(|one, next| one.index == next.index)
    }

    fn selected(&self, body_budget: usize) -> Vec<Returned> {
        let fits = self.bodies().map(|body| body.len()).sum::<usize>() <= body_budget;
        self.selections.iter().flat_map(|selection| selection.objects(fits)).collect()
    }

    fn bodies(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.selections.iter().flat_map(Selection::bodies)
    }

    async fn call_script(
        &mut self,
        field: &str,
        script: String,
        env: &Environment<'_>,
    ) -> Result<Answer, Problem> {
        let body_budget = if self.collects { env.settings.max_report_bytes } else { 0 };
        let aggregate = Aggregate { purpose: self.purpose, script, body_budget };
        let objects = Vec::from_iter(self.bodies().cloned());
        let call = env.sandbox.aggregate(&aggregate, &objects).await;
        self.script_read_clock = call.read_clock;
        let mut answer = env.record_call(call, || field.to_owned())?;
        if let Answer::Health(judgement) = &mut answer {
            self.reevaluate_at = judgement.reevaluate.then(|| Instant::now() + REEVALUATION_DELAY);
            if let Some((status, message)) = judgement.on_absence.take() {
                let kinds = self
                    .by_selector()
                    .filter_map(<[Selection]>::first)
                    .map(|selection| Returned { reference: selection.reference(), json: None });
                judgement.entries = kinds.map(|kind| (kind, status, message.clone())).collect();
            }
        }
        Ok(answer)
    }
}

/// The user to impersonate for a source's reads. `None` if the source reads with the agent's own rights.
pub fn tenant<K: SourceKind>(source: &Object<K>, settings: &Settings) -> Option<String> {
    let name = source.labels().get(keys::SERVICE_ACCOUNT_NAME).filter(|name| !name.is_empty())?;
    let namespace = source.labels().get(keys::SERVICE_ACCOUNT_NAMESPACE).map_or("", String::as_str);
    Some(format!("system:serviceaccount:{}:{namespace}--{name}", settings.namespace))
}

/// Asks the API server for its version.
pub async fn cluster_version(cluster: &Cluster) -> Result<ClusterVersion, Error> {
    let text = cluster.client().apiserver_version().await?.git_version;
    text.parse().map_err(|error| Error::Invalid(format!("the API server's version {error}")))
}
