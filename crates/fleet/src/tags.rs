//! Chooses a release from a repository's tags. No I/O.

use semver::{Prerelease, Version, VersionReq};

const PRE_RELEASES: [&str; 4] = ["alpha", "beta", "pre", "rc"];

/// Alternatives, of which a version must meet one.
pub(crate) struct Range(Vec<VersionReq>);

impl Range {
    /// Reads the ranges that Flux takes: comparisons between spaces or commas, `||`, `1.2 - 1.4`, `1.x`, `^` and `~`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let alternative = |text: &str| {
            let text = text
                .split_once(" - ")
                .map_or_else(|| text.to_owned(), |(low, high)| format!(">={low} <={high}"));
            let mut comparisons = Vec::new();
            let mut operator = String::new();
            for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
                let version = word.trim_start_matches(['<', '>', '=', '^', '~']);
                operator += &word[..word.len() - version.len()];
                if !version.is_empty() {
                    // The crate `semver` would read a bare version as `^`.
                    let sign = if operator.is_empty() && !["*", "x", "X"].contains(&version) {
                        "="
                    } else {
                        &operator
                    };
                    comparisons.push(format!("{sign}{}", version.trim_start_matches('v')));
                    operator.clear();
                }
            }
            let all = if comparisons.is_empty() { "*".to_owned() } else { comparisons.join(",") };
            VersionReq::parse(&(all + &operator)).ok()
        };
        let alternatives = text
            .split("||")
            .map(|part| alternative(part).filter(|_| !part.trim().is_empty() || !text.contains("||")));
        let invalid = || {
            format!(
                "spec.release.registry.semver is not a range such as \">=1.2.0 <2.0.0\" or \"1.x\": {text:?}"
            )
        };
        alternatives.collect::<Option<_>>().map(Self).ok_or_else(invalid)
    }

    /// The tag with the highest version in the range.
    pub(crate) fn highest<'a>(&self, tags: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
        let versions = tags.into_iter().filter_map(|tag| Some((version(tag)?, tag)));
        versions
            .filter(|(version, _)| self.0.iter().any(|range| range.matches(version)))
            .max()
            .map(|(_, tag)| tag)
    }
}

/// A release is `TAG` or `TAG@DIGEST`.
pub(crate) fn split_digest(release: &str) -> (&str, Option<&str>) {
    match release.split_once('@') {
        Some((tag, digest)) => (tag, Some(digest).filter(|digest| digest.contains(':'))),
        None => (release, None),
    }
}

/// Whether the release can be put into an image's name, a query or a command without escaping.
pub(crate) fn is_valid_release(release: &str) -> bool {
    let (tag, digest) =
        release.split_once("@sha256:").map_or((release, None), |(tag, digest)| (tag, Some(digest)));
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && digest.is_none_or(|digest| digest.len() == 64 && digest.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Only `major.minor.patch` counts, since a suffix is as often a commit as a pre-release.
pub(crate) fn version(tag: &str) -> Option<Version> {
    let (tag, _) = split_digest(tag);
    Version::parse(tag.strip_prefix('v').unwrap_or(tag))
        .ok()
        .filter(|version| version.pre.is_empty() && version.build.is_empty())
}

/// Whether a cluster that runs `running` would go backwards with `release`. Tags that hold no version never do.
pub(crate) fn is_newer(running: &str, release: &str) -> bool {
    let Some((running, release)) = Numbered::find(running).zip(Numbered::find(release)) else { return false };
    // `1.2` is `1.2.0`.
    let length = running.numbers.len().max(release.numbers.len());
    let key = |tag: Numbered| {
        let mut numbers = tag.numbers;
        numbers.resize(length, 0);
        (numbers, tag.pre_release)
    };
    key(running) > key(release)
}

/// The version in a tag such as `v2.0`, `release-2.0.0-alpine` or `2.0.0-rc.1`.
struct Numbered {
    numbers: Vec<u64>,
    /// Empty, which sorts last, unless the suffix names a pre-release.
    pre_release: Prerelease,
}

impl Numbered {
    fn find(tag: &str) -> Option<Self> {
        let words: Vec<&str> = tag.split(['-', '_', '+']).collect();
        words.iter().enumerate().find_map(|(index, word)| {
            let digits = word.trim_start_matches(|c: char| !c.is_ascii_digit());
            let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            let number = digits.strip_suffix(rest)?.trim_end_matches('.');
            let numbers: Vec<u64> = number.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
            // A lone number is as often a commit or a build, unless the tag begins with it.
            let is_bare = index == 0 && rest.is_empty() && word.trim_start_matches(['v', 'V']) == digits;
            let suffix =
                words.get(index + 1).filter(|word| PRE_RELEASES.iter().any(|name| word.starts_with(name)));
            let pre_release = suffix.and_then(|suffix| Prerelease::new(suffix).ok()).unwrap_or_default();
            (numbers.len() > 1 || is_bare).then_some(Self { numbers, pre_release })
        })
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_highest_full_version_in_the_range_is_chosen_as_it_is_spelt() {
        let tags =
            ["latest", "1.0.9", "v1.0.63", "1.0.63-4-gabc123", "1.9.7.4460-abc", "3", "0.9.0", "0.10.1"]
                .map(String::from);
        for (range, expected) in [
            (">=1.0.0", Some("v1.0.63")),
            ("", Some("v1.0.63")),
            ("*", Some("v1.0.63")),
            (">= 0.9.0 < v1.0.10", Some("1.0.9")),
            (">0.1, <1", Some("0.10.1")),
            ("1.0.9", Some("1.0.9")),
            ("0.x", Some("0.10.1")),
            ("~0.9 || 2.x", Some("0.9.0")),
            ("0.1 - 0.9", Some("0.9.0")),
            ("^2", None),
        ] {
            assert_eq!(Range::parse(range).unwrap().highest(&tags).map(String::as_str), expected, "{range}");
        }
        for range in ["newest", ">=", "1.0 ||", "!=1.0.0", "1.2.3.4"] {
            assert!(Range::parse(range).is_err(), "{range}");
        }
    }

    #[test]
    fn a_newer_version_is_recognised_however_its_tag_is_spelt() {
        let newer = [
            "2.0.0",
            "v2.0.0",
            "V2.0",
            "2",
            "v2",
            "2.0.0-alpine",
            "2.0.0-rc.1",
            "2.0.0_build5",
            "2.0.0.4460-abc",
            "release-2.0.0",
            "app_v2.0.0",
            "r2.0.0",
            "02.00.00",
            "1.9.0.1",
            "1.10.0",
            "1.9.1b",
            "2-alpine",
            "2024.01.15",
        ];
        for running in newer {
            assert!(is_newer(running, "1.9.0"), "{running}");
        }
        for running in [
            "1.9.0",
            "v1.9",
            "1.9.0-rc.1",
            "1.9.0-alpine",
            "1.8.99",
            "1",
            "latest",
            "",
            "3fa9c1e",
            "sha-4242",
        ] {
            assert!(!is_newer(running, "1.9.0"), "{running}");
        }
        assert!(is_newer("1.9.0", "1.9.0-rc.2") && is_newer("1.9.0-rc.10", "1.9.0-rc.2"));
    }

    #[test]
    fn a_range_picks_the_highest_of_the_tags_that_it_admits_one_by_one() {
        let inputs = edited_text(&[">=1.2.0 <2.0.0", "1.x || ~2.1", "^v0.9.1", "1.0.0 - 2.0.0"]);
        fuzz_parser(inputs, |text| {
            let Ok(range) = Range::parse(text) else { return false };
            let tags = ["0.9.9", "v1.2.0", "1.10.0", "2.1.3", "3.0.0-rc1", "latest"].map(String::from);
            assert_eq!(range.highest(&tags), tags.iter().rfind(|tag| range.highest([*tag]).is_some()));
            true
        });
    }

    /// Few enough that versions are often equal, and with one that sorts differently as text.
    fn numbers() -> impl Strategy<Value = [u64; 3]> {
        prop::array::uniform3(prop::sample::select(vec![0_u64, 2, 10]))
    }

    fn dotted([major, minor, patch]: [u64; 3]) -> String {
        format!("{major}.{minor}.{patch}")
    }

    /// A model of one comparison, which does not use the crate `semver`.
    fn satisfies(candidate: [u64; 3], operator: &str, bound: [u64; 3]) -> bool {
        let is_in_series = |length: usize| candidate >= bound && candidate[..length] == bound[..length];
        match operator {
            ">" => candidate > bound,
            ">=" => candidate >= bound,
            "<" => candidate < bound,
            "<=" => candidate <= bound,
            "~" => is_in_series(2),
            "^" => is_in_series(bound.iter().position(|number| *number > 0).map_or(3, |index| index + 1)),
            _ => candidate == bound,
        }
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_range_admits_a_version_that_meets_every_comparison_of_one_alternative(
            alternatives in prop::collection::vec(prop::collection::vec((r"(>|>=|<|<=|=|\^|~)?", numbers()), 1..3), 1..3),
            padding in " ?v?",
            separator in " |,|, ",
            candidate in numbers(),
        ) {
            let mut texts = Vec::new();
            let mut expected = false;
            for comparisons in &alternatives {
                let words = comparisons.iter().map(|(operator, bound)| format!("{operator}{padding}{}", dotted(*bound)));
                texts.push(Vec::from_iter(words).join(separator.as_str()));
                expected |= comparisons.iter().all(|(operator, bound)| satisfies(candidate, operator, *bound));
            }
            let range = Range::parse(&texts.join(" || ")).unwrap();
            let tags = [dotted(candidate)];
            prop_assert_eq!(range.highest(&tags).is_some(), expected);
        }

        #[test]
        fn tags_are_ordered_by_their_numbers_whatever_surrounds_them(
            running in numbers(),
            release in numbers(),
            prefix in "(v|release-|app_v)?",
            suffix in "(-alpine|_build5)?",
        ) {
            let tag = format!("{prefix}{}{suffix}", dotted(running));
            prop_assert_eq!(is_newer(&tag, &dotted(release)), running > release);
            prop_assert_eq!(is_newer(&dotted(release), &tag), release > running);
        }
    }
}
