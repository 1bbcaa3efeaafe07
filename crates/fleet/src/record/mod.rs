//! The durable record of one FleetRollout: a FleetRecord, and its clusters in FleetRecordPages. No I/O.

pub(crate) mod conditions;
mod current;
mod history;
mod import;
mod page;
mod progress;
mod report;
mod requests;
pub(crate) mod transitions;

use std::collections::BTreeMap;

use fairlead_api::fleet::{ClusterRecord, FleetRecordSpec};
use fairlead_runtime::{conditions::whole_seconds, names::label_value};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::{
    current::Current,
    history::value_at,
    page::{PageError, encode_page},
    requests::{is_recorded, past_run, requests_in},
};
pub(crate) use self::{
    current::{RESTORE_WINDOW, is_followed},
    history::{note_gone, note_value},
    import::{add_spec, import},
    progress::{current_step, is_ahead_of_write, is_stepping, remaining_jobs, steps_of},
    requests::{TEXT_BYTES, command_in, note_past_run, trim_requests},
};

/// A full page takes about 15 KiB. A change of one cluster rewrites its whole page.
const CLUSTERS_PER_PAGE: usize = 50;
/// How many releases a rollback can go to.
pub(crate) const MAX_RELEASES: usize = 20;
/// How many clusters a message names.
const MAX_NAMED: usize = 5;

/// All that Fairlead has done for one FleetRollout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// The FleetRecord's spec.
    pub head: FleetRecordSpec,
    /// The contents of its pages.
    pub clusters: Clusters,
}

/// A record's clusters. Each stays on the page that it was first put on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clusters {
    /// By the page's number.
    pub pages: BTreeMap<u32, Vec<ClusterRecord>>,
}

/// One write to the hub.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Write {
    Head(Box<FleetRecordSpec>),
    Page(u32, Vec<ClusterRecord>),
}

impl Record {
    pub(crate) fn apply(&mut self, write: Write) {
        match write {
            Write::Head(head) => self.head = *head,
            Write::Page(number, clusters) => _ = self.clusters.pages.insert(number, clusters),
        }
    }
}

impl Clusters {
    /// In the order in which they were recorded.
    pub fn iter(&self) -> impl Iterator<Item = &ClusterRecord> + Clone {
        self.pages.values().flatten()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut ClusterRecord> {
        self.pages.values_mut().flatten()
    }

    /// Fills the pages that have room, and then adds pages.
    pub fn extend(&mut self, clusters: impl IntoIterator<Item = ClusterRecord>) {
        let mut number = 1;
        for cluster in clusters {
            while self.pages.get(&number).is_some_and(|page| page.len() >= CLUSTERS_PER_PAGE) {
                number += 1;
            }
            self.pages.entry(number).or_default().push(cluster);
        }
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&mut ClusterRecord) -> bool) {
        self.pages.values_mut().for_each(|page| page.retain_mut(&mut keep));
    }
}

/// The name of a rollout's FleetRun or FleetRecordPage.
pub fn numbered_name(rollout: &str, number: u32) -> String {
    format!("{}-{number}", label_value(rollout).replace(".-", "--"))
}

/// The inverse of [`numbered_name`].
pub fn number_in(rollout: &str, name: &str) -> Option<u32> {
    let number = name.rsplit_once('-')?.1.parse().ok()?;
    (numbered_name(rollout, number) == name).then_some(number)
}

/// A time in whole seconds, as it is stored.
pub(crate) fn stored_time(time: Timestamp) -> Time {
    Time(whole_seconds(time))
}

/// The clusters' names as a [`list`]. Empty if there are none.
pub(crate) fn names<'a>(clusters: impl Iterator<Item = &'a ClusterRecord>) -> String {
    list(clusters.map(ClusterRecord::name))
}

/// Joins the first few names in alphabetical order, and says how many more there are.
pub fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut all: Vec<&str> = names.collect();
    all.sort_unstable();
    match all.split_at_checked(MAX_NAMED) {
        Some((first, more)) if !more.is_empty() => format!("{} and {} more", first.join(", "), more.len()),
        _ => all.join(", "),
    }
}
