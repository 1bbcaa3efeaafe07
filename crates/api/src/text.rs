//! Wording that the operator and the commands share.

use std::time::Duration;

/// A duration in its two largest units, such as `1h30m`.
pub fn format_duration(length: Duration) -> String {
    let seconds = length.as_secs();
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest =
        parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let text: String = largest.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// Reads a duration in Go's syntax, which may begin with days: `90s`, `1h30m` or `2d12h`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (days, rest) = match text.split_once('d') {
        Some((days, "")) => (days.parse::<u32>().ok()?, "0"),
        Some((days, rest)) => (days.parse().ok()?, rest),
        // The parser of `kube` reads an empty string as zero, which would hide a shell variable that is not set.
        None if text.is_empty() => return None,
        None => (0, text),
    };
    let rest = rest.parse::<kube::core::Duration>().ok().filter(|rest| !rest.is_negative())?;
    Duration::from_secs(u64::from(days) * 86_400).checked_add(rest.into())
}

/// A sentence that suggests the names in `known` that resemble `wrong`, or else lists up to eight names.
/// It begins with a space, or is empty if there is nothing to suggest.
pub fn suggest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mut scored: Vec<_> = known.map(|name| (name, strsim::jaro_winkler(wrong, name))).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    scored.dedup();
    let near: Vec<_> = scored
        .iter()
        .filter(|(name, score)| {
            *score > 0.8 || name.contains(wrong) || strsim::damerau_levenshtein(wrong, name) <= 1
        })
        .map(|(name, _)| *name)
        .take(3)
        .collect();
    match scored.len() {
        _ if !near.is_empty() => format!(" Did you mean {}?", near.join(" or ")),
        1..=8 => format!(" There is {}.", Vec::from_iter(scored.iter().map(|(name, _)| *name)).join(", ")),
        _ => String::new(),
    }
}

/// Quotes a word for a shell, if it needs that. Tags come from a cluster, and end up in suggested commands.
pub fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@,+".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// Separates a Job's failure message from the tail of its log.
pub const LOG_FOLLOWS: &str = ", and its log ends: ";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_written_in_its_two_largest_units() {
        let texts =
            [0, 59, 60, 3601, 5400, 90_061].map(|seconds| format_duration(Duration::from_secs(seconds)));
        assert_eq!(texts, ["0s", "59s", "1m", "1h", "1h30m", "1d1h"]);
    }

    #[test]
    fn a_duration_may_begin_with_days() {
        let seconds = |text| parse_duration(text).map(|length| length.as_secs());
        assert_eq!(["1d", "2d12h", "90m", "0"].map(seconds), [86_400, 216_000, 5400, 0].map(Some));
        assert_eq!(["d", "1h2d", "-1d", "1d-1h", "1w", ""].map(seconds), [None; 6]);
    }
}
