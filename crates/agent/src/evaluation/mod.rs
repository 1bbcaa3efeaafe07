//! One generation of one source, kept up to date with a cluster.

mod collect;
mod selection;
mod supply;

use std::{fmt, sync::Arc, time::Duration};

use fairlead_api::sveltos::{Object, VersionConstraint, keys};
use fairlead_evaluate::{
    sandbox::Sandbox,
    script::{Aggregate, Answer, Call, Purpose, Returned, ScriptError},
    version::ClusterVersion,
};
use fairlead_runtime::{Error, Event};
use kube::ResourceExt;
use tokio::time::Instant;

use self::selection::Selection;
pub(crate) use self::supply::Origin;
use crate::{Settings, kinds::SourceKind, metrics::Counters};

/// Why an evaluation gave no answer. The text never holds an object's contents.
#[derive(Clone, Debug)]
pub(crate) enum Problem {
    /// The source makes no sense, or its result cannot be stored.
    Source(String),
    /// Where, and what.
    Script(String, ScriptError),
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

/// What one run of an evaluation works with, and what it has to tell besides its answer.
pub(crate) struct Bench<'a> {
    pub(crate) origin: Origin<'a>,
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) settings: &'a Settings,
    pub(crate) counters: &'a Counters,
    /// When to stop for now, so that a long evaluation does not outlast an edit of its source.
    pub(crate) deadline: Option<Instant>,
    pub(crate) warnings: Vec<Event>,
    /// Takes what scripts print, which may quote objects.
    pub(crate) output: &'a (dyn Fn(&str, &str) + Sync),
}

impl Bench<'_> {
    fn answer(&self, call: Call, place: impl Fn() -> String) -> Result<Answer, Problem> {
        self.counters.calls.inc();
        if !call.output.is_empty() {
            (self.output)(&place(), &call.output);
        }
        call.answer.map_err(|error| Problem::Script(place(), error))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Run {
    /// The deadline came first.
    Unfinished,
    Same,
    /// The answer may have changed.
    New,
}

pub(crate) struct Evaluation {
    purpose: Purpose,
    constraints: Vec<VersionConstraint>,
    selections: Vec<Selection>,
    script: Option<(&'static str, String)>,
    collects: bool,
    /// Until the first run has told of them.
    flaws: Vec<Event>,
    answer: Option<Answer>,
    is_stale: bool,
    /// The selection at which a deadline stopped the last run.
    stopped_at: Option<usize>,
    script_read_clock: bool,
    /// When a health script asked to be called again.
    another_look: Option<Instant>,
}

const ANOTHER_LOOK: Duration = Duration::from_secs(10);

impl Evaluation {
    pub(crate) fn new<K: SourceKind>(source: &Object<K>, settings: &Settings) -> Result<Self, Problem> {
        let question = source.spec.question();
        let script = Some(question.script)
            .filter(|(_, script)| !script.is_empty() || question.purpose == Purpose::Judge);
        let options = selection::Options {
            keeps_bodies: script.is_some() || question.collects,
            keeps_terminating: question.purpose == Purpose::Classify,
            reader: tenant(source, settings).filter(|_| question.purpose != Purpose::Classify),
        };
        let selections =
            question.selectors.iter().enumerate().map(|(index, s)| Selection::new(index, s, &options));
        Ok(Self {
            purpose: question.purpose,
            constraints: question.constraints.to_vec(),
            selections: selections.collect::<Result<_, _>>()?,
            script: script.map(|(field, script)| (field, script.to_owned())),
            collects: question.collects,
            flaws: source.spec.flaws(),
            answer: None,
            is_stale: true,
            stopped_at: None,
            script_read_clock: false,
            another_look: None,
        })
    }

    pub(crate) fn needs_version(&self) -> bool {
        !self.constraints.is_empty()
    }

    /// The answer of the last run that finished.
    pub(crate) fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    pub(crate) fn has_selected(&self) -> bool {
        self.selections.iter().any(Selection::has_any)
    }

    /// Whether the next run only finishes the last, so that later changes need yet another.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.stopped_at.is_some()
    }

    pub(crate) fn another_look(&self) -> Option<Instant> {
        self.another_look
    }

    /// Has the next run repeat whatever may come out differently now although no watch has said so.
    pub(crate) fn age(&mut self) {
        self.is_stale |= self.script_read_clock;
        self.selections.iter_mut().for_each(Selection::age);
    }

    /// Catches up with the objects that have changed. `version` is the cluster's, if it is [needed](Self::needs_version).
    pub(crate) async fn run(
        &mut self,
        version: Option<ClusterVersion>,
        bench: &mut Bench<'_>,
    ) -> Result<Run, Problem> {
        bench.warnings.append(&mut self.flaws);
        let stopped_at = self.stopped_at.take();
        let met = version.map_or(Ok(true), |version| version.meets(&self.constraints));
        if !met.map_err(|error| Problem::Source(format!("kubernetesVersionConstraints: {error}")))? {
            self.selections.iter_mut().for_each(Selection::rest);
            self.is_stale = true;
            let before = self.answer.replace(Answer::Matches(false));
            return Ok(if before == self.answer { Run::Same } else { Run::New });
        }
        for (index, selection) in self.selections.iter_mut().enumerate().skip(stopped_at.unwrap_or(0)) {
            if !selection.catch_up(bench, &mut self.is_stale, stopped_at == Some(index)).await? {
                self.stopped_at = Some(index);
                return Ok(Run::Unfinished);
            }
        }
        self.is_stale |= self.another_look.take_if(|due| *due <= Instant::now()).is_some();
        if !self.is_stale {
            return Ok(Run::Same);
        }
        let mut answer = match self.script.clone() {
            Some((field, script)) => self.ask_script(field, script, bench).await?,
            None if self.purpose == Purpose::Classify => {
                Answer::Matches(self.selections.iter().all(Selection::has_any))
            }
            None => Answer::Objects(self.selected(bench.settings.max_report_bytes)),
        };
        if self.collects {
            bench.warnings.extend(collect::review(&mut answer, bench.settings));
        }
        (self.answer, self.is_stale) = (Some(answer), false);
        Ok(Run::New)
    }

    fn selected(&self, body_budget: usize) -> Vec<Returned> {
        let fits = self.bodies().map(|body| body.len()).sum::<usize>() <= body_budget;
        self.selections.iter().flat_map(|selection| selection.objects(fits)).collect()
    }

    fn bodies(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.selections.iter().flat_map(Selection::bodies)
    }

    async fn ask_script(
        &mut self,
        field: &str,
        script: String,
        bench: &Bench<'_>,
    ) -> Result<Answer, Problem> {
        let body_budget = if self.collects { bench.settings.max_report_bytes } else { 0 };
        let (aggregate, objects) = (
            Aggregate { purpose: self.purpose, script, body_budget },
            Vec::from_iter(self.bodies().cloned()),
        );
        let call = bench.sandbox.aggregate(&aggregate, &objects).await;
        self.script_read_clock = call.read_clock;
        let mut answer = bench.answer(call, || field.to_owned())?;
        if let Answer::Health(judgement) = &mut answer {
            self.another_look = judgement.wants_another_look.then(|| Instant::now() + ANOTHER_LOOK);
            if let Some((status, message)) = judgement.on_absence.take() {
                let kinds = self
                    .selections
                    .iter()
                    .map(|selection| Returned { reference: selection.reference(), json: None });
                judgement.entries = kinds.map(|kind| (kind, status, message.clone())).collect();
            }
        }
        Ok(answer)
    }
}

/// The user whose rights a source reads with, if not the agent's own.
pub(crate) fn tenant<K: SourceKind>(source: &Object<K>, settings: &Settings) -> Option<String> {
    let name = source.labels().get(keys::SERVICE_ACCOUNT_NAME).filter(|name| !name.is_empty())?;
    let namespace = source.labels().get(keys::SERVICE_ACCOUNT_NAMESPACE).map_or("", String::as_str);
    Some(format!("system:serviceaccount:{}:{namespace}--{name}", settings.namespace))
}
