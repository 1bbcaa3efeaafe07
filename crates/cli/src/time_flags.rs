//! Parsers for flags that take a duration or a time. Flags copied from Go programs use `go_flags` instead.

use std::time::Duration;

use fairlead_api::text::parse_duration;
use jiff::Timestamp;

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("write a duration such as 90s, 1h30m or 2d")
}

/// A time, a date in UTC, or how long ago.
pub fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    let date = || format!("{text}T00:00:00Z").parse().ok();
    let ago = || Timestamp::now().checked_sub(parse_duration(text)?).ok();
    let time = text.parse().ok().or_else(date).or_else(ago);
    time.ok_or("write a time with its zone, such as 2026-03-01T14:00:00Z, or how long ago, such as 90m or 7d")
}
