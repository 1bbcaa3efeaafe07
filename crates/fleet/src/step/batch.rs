//! Turns changes of a working copy of the record into a bounded list of writes.

use fairlead_api::fleet::{ClusterRecord, FleetRecordSpec, FleetRunStatus, Phase, Reason, Run};
use jiff::Timestamp;

use super::{Step, run::set_phase};
use crate::record::{Record, Write, note_past_run, transitions};

/// One stage of a step may write this many pages, or `1 / STEPS_PER_RECORD` of the record if that is more. Each step
/// goes through every cluster, so with a fixed limit the work would grow with the square of the fleet.
const PAGES_PER_STAGE: usize = 8;
const STEPS_PER_RECORD: usize = 8;

pub(super) struct Batch<'a> {
    /// The working copy. After a commit, it equals `stored` with the writes so far applied.
    pub(super) record: Record,
    stored: &'a Record,
    writes: Vec<Write>,
    ended: Option<(u32, FleetRunStatus)>,
    now: Timestamp,
}

impl<'a> Batch<'a> {
    pub(super) fn new(stored: &'a Record, now: Timestamp) -> Self {
        Self { record: stored.clone(), stored, writes: Vec::new(), ended: None, now }
    }

    /// Puts a new run in the place of the latest.
    pub(super) fn begin(&mut self, next: Run) {
        if let Some(run) = self.record.head.run.as_mut().filter(|run| !run.phase.is_over()) {
            let message = format!("{} was given up for a newer request", run.version);
            set_phase(run, Phase::Superseded, Reason::Superseded, message, self.now);
        }
        if let Some(run) = self.record.head.run.replace(next) {
            note_past_run(&mut self.record.head.history, &run);
            self.ended.get_or_insert((run.number, self.record.summary_of(&run)));
        }
    }

    pub(super) fn commit_head(&mut self) {
        transitions::note_progress(&mut self.record.head, self.now);
        let written = self.writes.iter().rev().find_map(|write| match write {
            Write::Head(head) => Some(&**head),
            Write::Page(..) => None,
        });
        if !differs(&self.record.head, written.unwrap_or(&self.stored.head)) {
            return;
        }
        self.writes.pop_if(|last| matches!(last, Write::Head(_)));
        self.writes.push(Write::Head(Box::new(self.record.head.clone())));
    }

    /// Returns whether every change fitted. The pages that did not are put back as they were.
    pub(super) fn commit_clusters(&mut self) -> bool {
        let mut changed: Vec<(bool, u32)> = Vec::new();
        for (number, page) in &self.record.clusters.pages {
            let written = self.written_page(*number).map_or(&[][..], Vec::as_slice);
            if page != written {
                // A page whose health merely flaps must not keep a failure on another from being stored.
                let state = |cluster: &ClusterRecord| cluster.progress.state;
                let is_minor = page.iter().map(state).eq(written.iter().map(state));
                changed.push((is_minor, *number));
            }
        }
        changed.sort_unstable();
        let limit = PAGES_PER_STAGE.max(self.record.clusters.pages.len() / STEPS_PER_RECORD);
        let deferred = changed.split_off(changed.len().min(limit));
        for (_, number) in &deferred {
            match self.written_page(*number).cloned() {
                Some(written) => self.record.clusters.pages.insert(*number, written),
                None => self.record.clusters.pages.remove(number),
            };
        }
        for (_, number) in changed {
            let page = self.record.clusters.pages.get(&number).cloned().unwrap_or_default();
            self.writes.pop_if(|last| matches!(last, Write::Page(other, _) if *other == number));
            self.writes.push(Write::Page(number, page));
        }
        deferred.is_empty()
    }

    pub(super) fn finish(self) -> Step {
        let message = self.record.head.run.map(|run| run.message).unwrap_or_default();
        Step { writes: self.writes, message, ended: self.ended }
    }

    fn written_page(&self, number: u32) -> Option<&Vec<ClusterRecord>> {
        let written = self.writes.iter().rev().find_map(|write| match write {
            Write::Page(other, page) if *other == number => Some(page),
            _ => None,
        });
        written.or_else(|| self.stored.clusters.pages.get(&number))
    }
}

/// Whether the head needs a write. A new message alone needs none while the run is under way.
fn differs(head: &FleetRecordSpec, written: &FleetRecordSpec) -> bool {
    match (&head.run, &written.run) {
        (Some(run), Some(earlier)) if !run.phase.is_over() && run.message != earlier.message => {
            let run = Run { message: earlier.message.clone(), ..run.clone() };
            FleetRecordSpec { run: Some(run), ..head.clone() } != *written
        }
        _ => head != written,
    }
}
