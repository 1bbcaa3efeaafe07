//! Puts events into the reports of the sources that want them.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use fairlead_api::sveltos::{Bytes, EventSourceSpec, Object};
use fairlead_runtime::{Context, Error, Index, View};
use fairlead_sveltos::{
    location::Location,
    report::{ReportOf, fit_to_limit},
};
use kube::ResourceExt;

use crate::{
    Agent,
    cloud_event::{CloudEvent, EventId, Matcher, event_id},
    report::{ReportWriter, undelivered},
};

const CONFLICT_TRIES: u32 = 6;
const MAX_ALREADY_STORED: usize = 4096;

/// Indexes the EventSources that have `messagingMatchCriteria`, all under the empty string.
static LISTENING: Index<Object<EventSourceSpec>> =
    Index::new(|source| Vec::from_iter(source.spec.messaging_match_criteria.first().map(|_| String::new())));

/// The outcome of delivering an event. With several sources, the worst outcome counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Unwanted,
    Stored,
    /// No report could ever hold the event.
    Unusable,
    /// A report is full, missing or cannot be written now.
    Refused,
}

pub(super) struct Dispatcher {
    agent: Arc<Agent>,
    location: Location,
    /// Reads and writes in the cluster that has the sources and reports.
    context: Context<()>,
    matcher: Matcher,
    /// The sources that stored an event which another source refused. By the time the broker redelivers the event they
    /// may have passed it on, and must not store it again.
    already_stored: VecDeque<(String, EventId)>,
}

impl Dispatcher {
    pub(super) fn new(agent: Arc<Agent>, location: Location, context: Context<()>) -> Self {
        Self { agent, location, context, matcher: Matcher::default(), already_stored: VecDeque::new() }
    }

    pub(super) async fn deliver(&mut self, channel: &str, events: &[&CloudEvent]) -> Vec<Outcome> {
        let sources = match self.sources().await {
            Ok(sources) => sources,
            Err(error) => {
                tracing::warn!(%error, "the EventSources cannot be read");
                return vec![Outcome::Refused; events.len()];
            }
        };
        let mut outcomes = vec![Outcome::Unwanted; events.len()];
        let mut stored = Vec::new();
        for source in sources {
            let name = source.name_any();
            let criteria = &source.spec.messaging_match_criteria;
            let mut wanted = Vec::new();
            for (index, event) in events.iter().enumerate() {
                if !self.matcher.matches(criteria, channel, event) {
                    continue;
                }
                if self.already_stored.contains(&(name.clone(), event_id(&event.json))) {
                    outcomes[index] = outcomes[index].max(Outcome::Stored);
                } else {
                    wanted.push(index);
                }
            }
            let bodies: Vec<_> = wanted.iter().map(|index| &events[*index].json).collect();
            for (index, outcome) in wanted.into_iter().zip(self.append(&name, &bodies).await) {
                outcomes[index] = outcomes[index].max(outcome);
                if outcome == Outcome::Stored {
                    stored.push((index, name.clone()));
                }
            }
        }
        let settled: HashSet<_> = events
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| **outcome != Outcome::Refused)
            .map(|(event, _)| event_id(&event.json))
            .collect();
        self.already_stored.retain(|(_, event)| !settled.contains(event));
        let to_be_redelivered = stored.into_iter().filter(|(index, _)| outcomes[*index] == Outcome::Refused);
        self.already_stored
            .extend(to_be_redelivered.map(|(index, source)| (source, event_id(&events[index].json))));
        self.already_stored.drain(..self.already_stored.len().saturating_sub(MAX_ALREADY_STORED));
        outcomes
    }

    async fn sources(&self) -> Result<Vec<Object<EventSourceSpec>>, Error> {
        let listening = match self.context.read(&View::all()).await {
            Err(Error::NotServed(_)) => return Ok(Vec::new()),
            sources => sources?.lookup(&LISTENING, "").items,
        };
        let mut ours = Vec::new();
        for source in listening {
            if self.location.handles(&source, &self.agent.settings, &self.context).await? {
                ours.push(source);
            }
        }
        Ok(ours)
    }

    async fn append(&self, source: &str, events: &[&Bytes]) -> Vec<Outcome> {
        if events.is_empty() {
            return Vec::new();
        }
        for tries in 1..=CONFLICT_TRIES {
            match self.try_to_append(source, events).await {
                Ok(outcomes) => return outcomes,
                Err(error) if error.is_conflict() => {
                    tokio::time::sleep(Duration::from_millis(10) * tries).await
                }
                Err(error) => {
                    tracing::warn!(source, %error, "events cannot be stored");
                    break;
                }
            }
        }
        vec![Outcome::Refused; events.len()]
    }

    async fn try_to_append(&self, source: &str, events: &[&Bytes]) -> Result<Vec<Outcome>, Error> {
        let settings = &self.agent.settings;
        let writer = ReportWriter::<EventSourceSpec>::new(source, self.location, settings);
        // The report is not created here, because a new one would claim that no object matches.
        let Some(stored) =
            writer.read(&self.context).await?.filter(|report| report.metadata.deletion_timestamp.is_none())
        else {
            return Ok(vec![Outcome::Refused; events.len()]);
        };
        let mut wanted = writer.report_with(stored.spec.clone());
        wanted.spec.cloud_events = undelivered(&stored);
        let outcomes = add_events(&mut wanted, events, settings.max_report_bytes);
        if outcomes.contains(&Outcome::Stored) {
            writer.converge(Some(stored), &wanted, &self.context).await?;
        }
        Ok(outcomes)
    }
}

/// Adds the events that are new and that fit. Drops the collected objects if that is needed to make room.
fn add_events(report: &mut ReportOf<EventSourceSpec>, events: &[&Bytes], limit: usize) -> Vec<Outcome> {
    // An event's size in the report: base64, with quotes and a comma.
    let size = |event: &Bytes| event.0.len().div_ceil(3) * 4 + 3;
    let mut bare = report.clone();
    bare.spec.resources = None;
    bare.spec.cloud_events = vec![Bytes::default()];
    // An eighth is reserved for more matching objects, and for the longer names in the management cluster's copy.
    let room = (limit - limit / 8).saturating_sub(serde_json::to_vec(&bare).map_or(limit, |json| json.len()));
    let held = &mut report.spec.cloud_events;
    let mut used = held.iter().map(size).sum::<usize>();
    let mut known = held.iter().map(event_id).collect::<HashSet<_>>();
    let outcome = |event: &&Bytes| {
        if known.contains(&event_id(event)) {
            return Outcome::Stored;
        }
        if used + size(event) > room {
            return if size(event) > room { Outcome::Unusable } else { Outcome::Refused };
        }
        used += size(event);
        known.insert(event_id(event));
        held.push((*event).clone());
        Outcome::Stored
    };
    let outcomes = events.iter().map(outcome).collect();
    fit_to_limit(report, limit);
    outcomes
}

#[cfg(test)]
mod tests {
    use fairlead_sveltos::report::Fit;
    use serde_json::json;

    use super::{Outcome::*, *};

    #[test]
    fn an_event_is_stored_once_and_a_full_report_gives_up_its_bodies_and_then_refuses() {
        let event = |id, bytes| {
            Bytes(json!({ "source": "s", "id": id, "data": "x".repeat(bytes) }).to_string().into())
        };
        let mut report = ReportOf::<EventSourceSpec>::default();
        report.spec.resources = Some(Bytes(vec![0; 600]));
        assert_eq!(add_events(&mut report, &[&event("a", 1), &event("a", 2)], 2000), [Stored, Stored]);
        assert_eq!((report.spec.cloud_events.len(), report.spec.resources.is_some()), (1, true));

        let events = [event("b", 900), event("c", 900), event("d", 2000), event("e", 1)];
        assert_eq!(add_events(&mut report, &events.each_ref(), 2000), [Stored, Refused, Unusable, Stored]);
        assert_eq!((report.spec.cloud_events.len(), fit_to_limit(&mut report, 2000)), (3, Fit::Whole));
        assert_eq!(report.spec.resources, None);
    }
}
