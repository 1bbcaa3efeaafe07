//! Constraints on a cluster's version.

use std::{cmp::Ordering, fmt, str::FromStr};

use fairlead_api::sveltos::{Comparison, VersionConstraint};

/// An API server's version, without the vendor's suffix: `v1.29.3-eks-adc7111` is 1.29.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterVersion([u64; 3]);

/// Text that is not a version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version; write it like 1.29.3, or 1.29 for the whole series")]
pub struct InvalidVersion(String);

/// The numbers up to the first that is missing or a wildcard, and whether a pre-release suffix follows.
fn parse(text: &str) -> Result<(Vec<u64>, bool), InvalidVersion> {
    let invalid = || InvalidVersion(text.chars().take(64).collect());
    let bare = text.trim().strip_prefix(['v', 'V']).unwrap_or(text.trim());
    let bare = bare.split_once('+').map_or(bare, |(bare, _build)| bare);
    let (core, suffix) = bare.split_once('-').map_or((bare, None), |(core, suffix)| (core, Some(suffix)));
    let parts: Vec<_> = core.split('.').collect();
    let is_wildcard = |part: &&str| matches!(*part, "x" | "X" | "*");
    let (numbers, rest) = parts.split_at(parts.iter().position(is_wildcard).unwrap_or(parts.len()));
    if parts.len() > 3 || !rest.iter().all(is_wildcard) || suffix == Some("") {
        return Err(invalid());
    }
    let numbers = numbers.iter().map(|number| number.parse().map_err(|_| invalid()));
    Ok((numbers.collect::<Result<_, _>>()?, suffix.is_some()))
}

impl FromStr for ClusterVersion {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        match parse(text)?.0[..] {
            [major, minor, patch] => Ok(Self([major, minor, patch])),
            [major, minor] => Ok(Self([major, minor, 0])),
            _ => Err(InvalidVersion(text.chars().take(64).collect())),
        }
    }
}

impl fmt::Display for ClusterVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "v{major}.{minor}.{patch}")
    }
}

impl ClusterVersion {
    /// Whether this version meets every constraint.
    ///
    /// # Errors
    ///
    /// If any constraint's version is invalid, even if an earlier constraint is not met.
    pub fn meets(self, constraints: &[VersionConstraint]) -> Result<bool, InvalidVersion> {
        constraints.iter().try_fold(true, |so_far, constraint| Ok(self.meets_one(constraint)? && so_far))
    }

    fn meets_one(self, constraint: &VersionConstraint) -> Result<bool, InvalidVersion> {
        let (numbers, is_pre_release) = parse(&constraint.version)?;
        let series = self.0.iter().take(numbers.len()).cmp(&numbers);
        let order = series.then(if is_pre_release { Ordering::Greater } else { Ordering::Equal });
        Ok(match constraint.comparison {
            Comparison::Equal => series.is_eq(),
            Comparison::NotEqual => series.is_ne(),
            Comparison::GreaterThan => order.is_gt(),
            Comparison::GreaterThanOrEqualTo => order.is_ge(),
            Comparison::LessThan => order.is_lt(),
            Comparison::LessThanOrEqualTo => order.is_le(),
        })
    }
}

#[cfg(test)]
mod tests {
    use Comparison::*;
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;

    use super::*;

    fn meets(cluster: &str, comparison: Comparison, version: &str) -> Result<bool, InvalidVersion> {
        cluster.parse::<ClusterVersion>()?.meets(&[VersionConstraint { version: version.into(), comparison }])
    }

    #[test]
    fn a_missing_or_wildcard_part_names_a_whole_series() {
        for series in ["1.29", "v1.29.x", "1.29.*"] {
            for (comparison, expected) in [
                (Equal, [false, true, true, false]),
                (NotEqual, [true, false, false, true]),
                (GreaterThan, [false, false, false, true]),
                (GreaterThanOrEqualTo, [false, true, true, true]),
                (LessThan, [true, false, false, false]),
                (LessThanOrEqualTo, [true, true, true, false]),
            ] {
                let met = ["1.28.9", "1.29.0", "1.29.5", "1.30.0"]
                    .map(|ours| meets(ours, comparison, series).unwrap());
                assert_eq!(met, expected, "{comparison:?} {series}");
            }
        }
        assert_eq!(
            (meets("1.100.0", GreaterThan, "1.29"), meets("1.100.0", Equal, "1")),
            (Ok(true), Ok(true))
        );
    }

    #[test]
    fn a_vendors_suffix_plays_no_part() {
        for cluster in ["v1.29.4-eks-abc", "v1.29.4-gke.100", "v1.29.4+k3s1"] {
            let met = [GreaterThanOrEqualTo, Equal, LessThan]
                .map(|comparison| meets(cluster, comparison, "1.29.4+b"));
            assert_eq!(met, [Ok(true), Ok(true), Ok(false)]);
        }
    }

    #[test]
    fn a_pre_release_sorts_below_its_release_but_equals_it() {
        let met = [GreaterThan, LessThanOrEqualTo, Equal, NotEqual]
            .map(|c| meets("1.29.3", c, "1.29.3-eks-1").unwrap());
        assert_eq!(met, [true, false, true, false]);
    }

    #[test]
    fn what_is_no_version_is_an_error() {
        for text in ["", "latest", "1.2.3.4", "1..2", "1.x.3", ">=1.2", "1.2-", "1.99999999999999999999"] {
            assert!(meets("1.29.3", Equal, text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_version_that_is_accepted_is_the_same_when_printed_and_read_again() {
        check_parser(edited_text(&["v1.34.3", "1.29.0-eks-1a2b+c"]), |text| {
            text.parse::<ClusterVersion>()
                .map(|version| {
                    assert_eq!(
                        version.to_string().parse::<ClusterVersion>().unwrap().to_string(),
                        version.to_string()
                    )
                })
                .is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn versions_compare_as_numbers_as_far_as_the_constraint_goes(
            ours in prop::collection::vec(9..=10_u64, 3),
            theirs in prop::collection::vec(9..=10_u64, 1..=3),
            prefix in "v?",
            suffix in r"(-eks-1a|\+k3s1)?",
        ) {
            let dotted = |numbers: &[u64]| Vec::from_iter(numbers.iter().map(u64::to_string)).join(".");
            let cluster = format!("{prefix}{}{suffix}", dotted(&ours));
            let order = Ord::cmp(&ours[..theirs.len()], &theirs[..]);
            for (comparison, expected) in [
                (Equal, order.is_eq()),
                (NotEqual, order.is_ne()),
                (GreaterThan, order.is_gt()),
                (GreaterThanOrEqualTo, order.is_ge()),
                (LessThan, order.is_lt()),
                (LessThanOrEqualTo, order.is_le()),
            ] {
                prop_assert_eq!(meets(&cluster, comparison, &dotted(&theirs)).unwrap(), expected);
            }
        }
    }
}
