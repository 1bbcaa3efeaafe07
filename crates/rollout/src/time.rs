//! Parses durations, and adds them to times.

use jiff::{SignedDuration, Timestamp};

/// `time + duration`, or the latest possible timestamp on overflow.
pub(crate) fn later(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Reads a duration in Go's syntax, such as `1m30s`.
pub(crate) fn parse_duration(text: &str) -> Result<SignedDuration, String> {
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
