//! One rollout: its line in the lists, and its own page.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use fairlead_api::fleet::Series;
use fairlead_oncall::{
    report::{
        Bake, Entry, Hold, Invocation, Kind, Report, Severity, Subject,
        versions::{self, Running},
    },
    request::{Precondition, precondition_of},
};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::Serialize;

use super::{
    offers::{Offer, awaited_approval, offers},
    timeline::timeline,
};
use crate::parts::Part;

/// The holds that end without anyone acting.
const ROUTINE_HOLDS: [&str; 14] = [
    "Baking",
    "Behind",
    "Checking",
    "Classifying",
    "Frozen",
    "More",
    "NoRelease",
    "Pinned",
    "Planning",
    "RemovingCanary",
    "Reverting",
    "RollingBack",
    "Soaking",
    "Updating",
];
const MAX_SUMMARY_HOLDS: usize = 3;

/// A rollout as seen by all users with the same permissions. Data that only some pages need is computed on first use.
pub(crate) struct RolloutView {
    pub(super) subject: Subject,
    pub(super) report: Report,
    pub(super) summary: Arc<Part>,
    running: OnceLock<Vec<Running>>,
    /// The cached pages, by the ID of the run that their timeline shows.
    pages: Mutex<HashMap<String, Vec<Arc<Part>>>>,
}

/// Names a rollout.
#[derive(Serialize)]
pub(super) struct Reference<'a> {
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Reference<'a> {
    pub(super) fn new(report: &'a Report) -> Self {
        Self { kind: report.kind, namespace: &report.namespace, name: &report.name }
    }

    pub(super) fn key(&self, prefix: &str) -> String {
        format!("{prefix}/{}/{}/{}", self.namespace, self.name, self.kind)
    }
}

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    reference: Reference<'a>,
    phase: &'a str,
    #[serde(rename = "mood")]
    severity: Severity,
    headline: &'a str,
    message: &'a str,
    /// The holds that need a person to act.
    needs: Vec<&'a Hold>,
    offers: Vec<Offer>,
    #[serde(rename = "stake")]
    precondition: Precondition,
}

#[derive(Serialize)]
struct Detail<'a> {
    holds: &'a [Hold],
    history: &'a [Entry],
    /// The run that the timeline and the plots are about.
    run: &'a str,
    stages: Vec<StageHead<'a>>,
}

#[derive(Serialize)]
struct StageHead<'a> {
    name: &'a str,
    state: &'a str,
    #[serde(rename = "mood")]
    severity: Severity,
    bake: Option<Bake>,
}

impl RolloutView {
    pub(crate) fn new(subject: Subject, invocation: &Invocation) -> Self {
        let report = subject.report(invocation, Timestamp::now());
        let status = &report.status;
        let needs = status.holds.iter().filter(|hold| match &subject {
            Subject::Fleet(fleet) if hold.reason == "ApprovalNeeded" => {
                awaited_approval(fleet).is_some_and(|awaited| awaited.message == hold.message)
            }
            _ => !ROUTINE_HOLDS.contains(&&*hold.reason),
        });
        let summary = Summary {
            reference: Reference::new(&report),
            phase: &status.phase,
            severity: status.severity,
            headline: &status.headline,
            message: &status.message,
            needs: needs.take(MAX_SUMMARY_HOLDS).collect(),
            offers: offers(&subject),
            precondition: precondition_of(&subject),
        };
        let summary = Part::new(summary.reference.key("rollouts"), &summary);
        Self { subject, report, summary, running: OnceLock::new(), pages: Mutex::default() }
    }

    /// What each cluster runs, by its name. Empty for a Rollout, and without the record.
    pub(super) fn running(&self) -> &[Running] {
        self.running.get_or_init(|| match &self.subject {
            Subject::Fleet(fleet) => {
                fleet.record().map(|record| versions::clusters(record, None)).unwrap_or_default()
            }
            Subject::Rollout(_) => Vec::new(),
        })
    }

    /// What was measured in a run.
    pub(super) fn series(&self, run: &str) -> &[Series] {
        let Subject::Fleet(fleet) = &self.subject else { return &[] };
        let status = fleet.runs.iter().find(|one| one.name_any() == run).and_then(|one| one.status.as_ref());
        status.map_or(&[], |status| &status.series)
    }

    /// The rollout's page for `run`, or for the latest run if the history does not have that one.
    pub(super) fn parts(&self, run: Option<&str>) -> Vec<Arc<Part>> {
        let history = &self.report.status.history;
        let run = history.iter().find(|entry| Some(&*entry.id) == run).or(history.first());
        let id = run.map(|run| run.id.clone()).unwrap_or_default();
        self.pages.lock().entry(id).or_insert_with(|| self.page(run)).clone()
    }

    fn page(&self, run: Option<&Entry>) -> Vec<Arc<Part>> {
        let status = &self.report.status;
        let id = run.map_or("", |run| &run.id);
        let heads = status.stages.iter().map(|stage| StageHead {
            name: &stage.name,
            state: &stage.state,
            severity: stage.severity,
            bake: stage.bake,
        });
        let detail =
            Detail { holds: &status.holds, history: &status.history, run: id, stages: heads.collect() };
        let mut parts = vec![Part::new("detail", &detail), Part::new("series", &self.series(id))];
        for (index, stage) in status.stages.iter().enumerate() {
            parts.extend(Part::chunks(&format!("items/{index}"), &stage.items));
        }
        let entries = run.map(|run| timeline(&self.subject, &self.report, run)).unwrap_or_default();
        parts.extend(Part::chunks("timeline", &entries));
        parts
    }
}
