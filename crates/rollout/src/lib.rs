//! The rollout role: the controllers for `kuberik.com`'s Rollouts, health checks and schedules.
//!
//! Each controller is a pure decision over what was observed and the time, inside a thin shell that reads
//! the cache and performs the writes.
//!
//! This crate is a part of the operator, and has no stable API.

mod health;
mod names;
mod rollout;
mod schedule;

use fairlead_api::kuberik::{ClusterRolloutSchedule, RolloutSchedule};
use fairlead_runtime::{
    Cached, Context, Controller, ControllerBuilder, Error, Failure, Next, Objects, Reader, Trigger, View,
};
use jiff::{SignedDuration, Timestamp};

/// The field manager of every write and the source of every event. It is kuberik's name, so that field
/// ownership and alerts carry over.
const COMPONENT: &str = "rollout-controller";

/// Every controller of the role.
pub fn controllers() -> Vec<Controller> {
    let freshness = std::sync::Arc::<health::freshness::Freshness>::default();
    vec![
        rollout::controller(freshness.clone()),
        health::reset::controller(),
        health::kustomization::controller(freshness),
        schedule::controller::<RolloutSchedule>("rolloutschedule"),
        schedule::controller::<ClusterRolloutSchedule>("clusterrolloutschedule"),
    ]
}

fn controller<V: Cached>(name: &str, objects: impl Into<Trigger<V>>) -> ControllerBuilder<Objects<V>> {
    Controller::of(name, objects)
        .component(COMPONENT)
        .workers(16)
        .timeout(std::time::Duration::from_secs(300))
}

/// Reads an optional kind. Returns `None` if its CRD is not installed.
async fn read_if_served<V: Cached>(context: &Context, view: &View<V>) -> Result<Option<Reader<V>>, Error> {
    match context.read(view).await {
        Err(Error::NotServed(_)) => Ok(None),
        reader => reader.map(Some),
    }
}

/// Ends a pass. A failed pass with a deadline is retried within 5 s, because backoff could outlast the deadline.
fn finish_pass(
    context: &Context,
    deadline: Option<Timestamp>,
    failure: Option<Failure>,
) -> Result<Next, Failure> {
    let Some(failure) = failure else { return Ok(deadline.map_or(Next::on_change(), Next::at)) };
    if let Some(deadline) = deadline {
        let left = Timestamp::now().duration_until(deadline).min(SignedDuration::from_secs(5));
        context.wake_after(left.try_into().unwrap_or_default());
    }
    Err(failure)
}

/// `time + duration`, or the latest possible timestamp on overflow.
fn later(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Reads a duration in Go's syntax, such as `1m30s`.
fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let parsed: kube::core::Duration = text.parse().map_err(|error| format!("{error}"))?;
    let length =
        SignedDuration::try_from(std::time::Duration::from(parsed)).map_err(|_| "duration is too large")?;
    Ok(if parsed.is_negative() { -length } else { length })
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn any_duration_that_is_accepted_can_be_added_to_a_time() {
        check_parser(edited_text(&["1h30m", "1.5s", "-2ms", "2562047h"]), |text| {
            let now = Timestamp::UNIX_EPOCH;
            parse_duration(text)
                .map(|length| assert!(length.is_negative() || later(now, length) >= now))
                .is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_duration_is_the_sum_of_its_parts(
            sign in "[+-]?",
            hours in 0..1000_i64,
            minutes in 0..100_i64,
            seconds in 0..100_i64,
        ) {
            let length = SignedDuration::from_secs(hours * 3600 + minutes * 60 + seconds);
            let expected = if sign == "-" { -length } else { length };
            let text = format!("{sign}{hours}h{minutes}m{seconds}s");
            prop_assert_eq!(parse_duration(&text).unwrap(), expected);
        }
    }
}
