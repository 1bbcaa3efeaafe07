//! Decides whether to restart, pause or resume a workload, from its record and its objects. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fairlead_api::stakater;
use fairlead_runtime::{Event, text::truncate};
use jiff::Timestamp;

use super::{
    marks::{Hashes, missing_marks},
    record::{Intent, Record},
};
use crate::{
    Settings, WorkloadKind, annotations,
    baseline::{Baseline, Seen, compare},
    config::{Config, ConfigRef},
    digest::Digester,
    interests::Interests,
    workload::Workload,
};

/// The longest debounce, so that an object that never stops changing still causes a restart.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The most deleted objects in a record. A pattern that matches generated names would otherwise fill it.
const MAX_DEPARTED: usize = 100;

pub(super) struct Observed<'a> {
    pub(super) workload: &'a Workload,
    pub(super) interests: &'a Interests<'a>,
    /// The objects that `interests` includes: those that the workload refers to, that exist or that are in its record.
    pub(super) objects: BTreeMap<ConfigRef, Found<'a>>,
}

pub(super) enum Found<'a> {
    /// `None` if the object does not exist.
    Read(Option<Config>, Digester<'a>),
    Unreadable,
}

#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) instant: Instant,
    pub(super) time: Timestamp,
}

/// Changes that are being debounced.
pub(super) struct Burst {
    changes: Baseline,
    first: Instant,
    last: Now,
}

#[derive(Debug, PartialEq)]
pub(super) struct Decision {
    /// The record to store, whether or not there is a write.
    pub(super) record: Record,
    pub(super) write: Option<Write>,
    pub(super) wake_after: Option<Duration>,
    pub(super) warnings: Vec<Event>,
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

/// Decides the next write. The caller has checked that any intent in `record` was not carried out.
pub(super) fn decide(
    observed: &Observed<'_>,
    mut record: Record,
    burst: &mut Option<Burst>,
    settings: &Settings,
    now: Now,
) -> Decision {
    let workload = observed.workload;
    let changes = update_record(observed, &mut record);
    *burst = match burst.take() {
        _ if changes.is_empty() => None,
        Some(burst) if burst.changes == changes => Some(burst),
        earlier => {
            Some(Burst { changes, first: earlier.map_or(now.instant, |burst| burst.first), last: now })
        }
    };
    let mut restart =
        burst.as_ref().map(|burst| build_intent(observed, burst, record.intent.as_ref(), settings));
    if let Some(done) = restart.take_if(|intent| intent.marks.is_empty()) {
        record.seen.extend(done.changes);
        *burst = None;
    }
    if restart.is_none() {
        record.intent = None;
    }

    let (period, warning) = match pause_period(workload) {
        Ok(period) => (period, None),
        Err(warning) => (None, Some(warning)),
    };
    let resume_in = remaining_pause(workload, period, now.time);
    let debounce_left = burst.as_ref().map(|burst| {
        let due = (burst.last.instant + settings.delay).min(burst.first + LONGEST_WAIT.max(settings.delay));
        due.saturating_duration_since(now.instant)
    });
    let is_pause_over = resume_in == Some(Duration::ZERO);
    // Debounced changes are applied together with the end of a pause, or they would cause a second rollout.
    let restart =
        restart.filter(|_| debounce_left == Some(Duration::ZERO) || (is_pause_over && workload.is_paused));
    let pause = match &restart {
        Some(_) if period.is_some() && !workload.is_paused => Some(Pause::Begin(now.time)),
        _ => is_pause_over.then_some(Pause::End),
    };
    let write = (restart.is_some() || pause.is_some()).then_some(Write { restart, pause });
    let needs_record = !record.seen.is_empty()
        || !record.patterns.is_empty()
        || (workload.paused_at.is_some() && !record.uid.is_empty());
    Decision {
        record: if needs_record { Record { uid: workload.uid.clone(), ..record } } else { Record::default() },
        wake_after: resume_in.into_iter().chain(debounce_left).min().filter(|_| write.is_none()),
        write,
        warnings: observed.interests.warnings.iter().cloned().chain(warning).collect(),
    }
}

/// Brings the record up to date, except for the changes that need a restart first, which it returns.
fn update_record(Observed { workload, interests, objects }: &Observed<'_>, record: &mut Record) -> Baseline {
    let patterns = interests.patterns_fingerprint();
    let missing = Seen::default();
    let mut seen = Baseline::new();
    let mut changes = Baseline::new();
    let mut departed = BTreeSet::new();
    for (config_ref, found) in objects {
        // An unrecorded object that the same patterns matched before did not exist then.
        let had_same_pattern = record.patterns == patterns && interests.matches_pattern(config_ref);
        let before = record.seen.get(config_ref).or(had_same_pattern.then_some(&missing));
        let Found::Read(config, digester) = found else {
            seen.extend(record.seen.get(config_ref).map(|before| (config_ref.clone(), before.clone())));
            continue;
        };
        let (next, restarts) =
            compare(before, config.as_ref(), interests.restart_on(config_ref, config.as_ref()), *digester);
        if restarts {
            seen.insert(config_ref.clone(), before.cloned().unwrap_or_default());
            changes.insert(config_ref.clone(), next);
            continue;
        }
        if config.is_none() && !workload.references.contains_key(config_ref) {
            departed.insert(config_ref.clone());
        }
        seen.insert(config_ref.clone(), next);
    }
    record.departed.retain(|config_ref| departed.remove(config_ref));
    record.departed.extend(departed);
    for forgotten in record.departed.drain(..record.departed.len().saturating_sub(MAX_DEPARTED)) {
        seen.remove(&forgotten);
    }
    record.seen = seen;
    record.patterns = patterns;
    changes
}

/// A retry for the same changes makes the same marks, so a first attempt that arrives late does no harm.
fn build_intent(
    observed: &Observed<'_>,
    burst: &Burst,
    earlier: Option<&Intent>,
    settings: &Settings,
) -> Intent {
    let at =
        earlier.filter(|intent| intent.changes == burst.changes).map_or(burst.last.time, |intent| intent.at);
    let hash = |config_ref| match observed.objects.get(config_ref)? {
        Found::Read(Some(config), digester) => {
            Some(Hashes { own: digester.mark(config), plain: config.hash() })
        }
        _ => None,
    };
    let hashes = burst.changes.keys().map(|config_ref| (config_ref.clone(), hash(config_ref))).collect();
    let marks = missing_marks(observed.workload, &hashes, settings.strategy, at);
    Intent { at, changes: burst.changes.clone(), marks, job: None }
}

/// How much longer a pause that this role began has to last. `None` if there is no such pause. Zero if its start or
/// period is invalid, or if someone has resumed the workload.
fn remaining_pause(workload: &Workload, period: Option<Duration>, now: Timestamp) -> Option<Duration> {
    let paused_at = workload.paused_at.as_ref()?;
    let (Ok(since), Some(period), true) = (paused_at.parse::<Timestamp>(), period, workload.is_paused) else {
        return Some(Duration::ZERO);
    };
    let end = since.checked_add(period).unwrap_or(Timestamp::MAX);
    Some(now.duration_until(end).try_into().unwrap_or(Duration::ZERO))
}

fn pause_period(workload: &Workload) -> Result<Option<Duration>, Event> {
    let Some(text) = &workload.pause_period else { return Ok(None) };
    let warning = |what: String| {
        Event::warning(
            "InvalidPausePeriod",
            format!("{}: {what}, so it restarts without a pause", annotations::name(stakater::PAUSE_PERIOD)),
        )
    };
    if workload.id.kind != WorkloadKind::Deployment {
        return Err(warning("only a Deployment can be paused".into()));
    }
    match text.parse::<kube::core::Duration>() {
        Ok(period) if !period.is_negative() => {
            Ok(Some(Duration::from(period)).filter(|period| !period.is_zero()))
        }
        _ => Err(warning(format!("{:?} is not a duration such as 90s or 1h30m", truncate(text, 80)))),
    }
}
