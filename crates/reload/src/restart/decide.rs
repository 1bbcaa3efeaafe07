//! What a workload needs now, from its record and the objects that it cares about. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fairlead_api::stakater;
use fairlead_runtime::{Event, text::truncate};
use jiff::Timestamp;

use super::{
    marks::{Hashes, marks},
    record::{Intent, Record},
};
use crate::{
    Settings, WorkloadKind, annotations,
    baseline::{Baseline, Seen, compare},
    config::{Config, Source},
    digest::Digester,
    policy::Interests,
    workload::Workload,
};

/// An object that never stops changing still gets its restart.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Patterns over generated names would otherwise fill the record with the deleted.
const MAX_DEPARTED: usize = 100;

pub(super) struct Observed<'a> {
    pub(super) workload: &'a Workload,
    pub(super) interests: &'a Interests<'a>,
    /// Every object that its interests include and that it refers to, that exists or that is in its record.
    pub(super) objects: BTreeMap<Source, Found<'a>>,
}

pub(super) enum Found<'a> {
    /// `None` if it does not exist.
    Read(Option<Config>, Digester<'a>),
    Unreadable,
}

#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) instant: Instant,
    pub(super) time: Timestamp,
}

/// Changes that wait for more.
pub(super) struct Burst {
    changes: Baseline,
    first: Instant,
    last: Now,
}

#[derive(Debug, PartialEq)]
pub(super) struct Decision {
    /// To be stored in any case.
    pub(super) record: Record,
    pub(super) write: Option<Write>,
    pub(super) wake_after: Option<Duration>,
    pub(super) flaws: Vec<Event>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Write {
    pub(super) restart: Option<Intent>,
    pub(super) pause: Option<Pause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pause {
    Begin(Timestamp),
    End,
}

/// An intent in `record` is one that is known not to have been carried out.
pub(super) fn decide(
    observed: &Observed<'_>,
    mut record: Record,
    burst: &mut Option<Burst>,
    settings: &Settings,
    now: Now,
) -> Decision {
    let workload = observed.workload;
    let changes = review(observed, &mut record);
    *burst = match burst.take() {
        _ if changes.is_empty() => None,
        Some(burst) if burst.changes == changes => Some(burst),
        earlier => {
            Some(Burst { changes, first: earlier.map_or(now.instant, |burst| burst.first), last: now })
        }
    };
    let mut restart = burst.as_ref().map(|burst| intend(observed, burst, record.intent.as_ref(), settings));
    if let Some(done) = restart.take_if(|intent| intent.marks.is_empty()) {
        record.seen.extend(done.changes);
        *burst = None;
    }
    record.intent.take_if(|_| restart.is_none());

    let (period, flaw) =
        pause_period(workload).map_or_else(|flaw| (None, Some(flaw)), |period| (period, None));
    let resume_in = workload.paused_at.as_ref().map(|since| {
        let end = since.parse::<Timestamp>().ok().zip(period).filter(|_| workload.is_paused);
        let end = end.map(|(since, period)| since.checked_add(period).unwrap_or(Timestamp::MAX));
        end.and_then(|end| now.time.duration_until(end).try_into().ok()).unwrap_or(Duration::ZERO)
    });
    let settled_in = burst.as_ref().map(|burst| {
        let due = (burst.last.instant + settings.delay).min(burst.first + LONGEST_WAIT.max(settings.delay));
        due.saturating_duration_since(now.instant)
    });
    let is_over = resume_in == Some(Duration::ZERO);
    // What is still waiting goes out with the end of a pause, or it would make a second rollout.
    let restart = restart.filter(|_| settled_in == Some(Duration::ZERO) || (is_over && workload.is_paused));
    let pause = match &restart {
        Some(_) if period.is_some() && !workload.is_paused => Some(Pause::Begin(now.time)),
        _ => is_over.then_some(Pause::End),
    };
    let write = (restart.is_some() || pause.is_some()).then_some(Write { restart, pause });
    let is_needed = !record.seen.is_empty()
        || !record.patterns.is_empty()
        || (workload.paused_at.is_some() && !record.uid.is_empty());
    Decision {
        record: if is_needed { Record { uid: workload.uid.clone(), ..record } } else { Record::default() },
        wake_after: resume_in.into_iter().chain(settled_in).min().filter(|_| write.is_none()),
        write,
        flaws: observed.interests.flaws.iter().cloned().chain(flaw).collect(),
    }
}

/// Brings the record up to date, except for the changes that need a restart first, which it returns.
fn review(Observed { workload, interests, objects }: &Observed<'_>, record: &mut Record) -> Baseline {
    let (patterns, missing) = (interests.patterns_edition(), Seen::default());
    let (mut seen, mut changes, mut departed) = (Baseline::new(), Baseline::new(), BTreeSet::new());
    for (source, found) in objects {
        let was_looked_for = record.patterns == patterns && interests.matches(source);
        let before = record.seen.get(source).or(was_looked_for.then_some(&missing));
        let Found::Read(config, digester) = found else {
            seen.extend(record.seen.get(source).map(|before| (source.clone(), before.clone())));
            continue;
        };
        let (next, restarts) =
            compare(before, config.as_ref(), interests.counts(source, config.as_ref()), *digester);
        if restarts {
            seen.insert(source.clone(), before.cloned().unwrap_or_default());
            changes.insert(source.clone(), next);
            continue;
        }
        if config.is_none() && !workload.references.contains_key(source) {
            departed.insert(source.clone());
        }
        seen.insert(source.clone(), next);
    }
    record.departed.retain(|source| departed.remove(source));
    record.departed.extend(departed);
    for forgotten in record.departed.drain(..record.departed.len().saturating_sub(MAX_DEPARTED)) {
        seen.remove(&forgotten);
    }
    (record.seen, record.patterns) = (seen, patterns);
    changes
}

/// Another try at the same changes makes the same marks, so it does no harm if the first arrives late.
fn intend(observed: &Observed<'_>, burst: &Burst, earlier: Option<&Intent>, settings: &Settings) -> Intent {
    let at =
        earlier.filter(|intent| intent.changes == burst.changes).map_or(burst.last.time, |intent| intent.at);
    let hash = |source| match observed.objects.get(source)? {
        Found::Read(Some(config), digester) => {
            Some(Hashes { own: digester.mark(config), plain: config.hash() })
        }
        _ => None,
    };
    let hashes = burst.changes.keys().map(|source| (source.clone(), hash(source))).collect();
    let marks = marks(observed.workload, &hashes, settings.strategy, at);
    Intent { at, changes: burst.changes.clone(), marks, job: None }
}

fn pause_period(workload: &Workload) -> Result<Option<Duration>, Event> {
    let Some(text) = &workload.pause_period else { return Ok(None) };
    let flaw = |what: String| {
        Event::warning(
            "InvalidPausePeriod",
            format!("{}: {what}, so it restarts without a pause", annotations::name(stakater::PAUSE_PERIOD)),
        )
    };
    if workload.id.kind != WorkloadKind::Deployment {
        return Err(flaw("only a Deployment can be paused".into()));
    }
    match text.parse::<kube::core::Duration>() {
        Ok(period) if !period.is_negative() => {
            Ok(Some(Duration::from(period)).filter(|period| !period.is_zero()))
        }
        _ => Err(flaw(format!("{:?} is not a duration such as 90s or 1h30m", truncate(text, 80)))),
    }
}
