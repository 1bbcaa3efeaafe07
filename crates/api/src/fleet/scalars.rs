//! The names, durations and amounts that several kinds use, with their validation.

use std::{borrow::Cow, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The pattern of a DNS label, such as a namespace's name.
pub(super) const NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
/// The pattern of an object's name, which may also contain dots.
pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

/// A duration such as `1h30m` or `2d`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span(pub String);

impl Span {
    /// The duration, capped at a year. `None` if the text is not a duration.
    pub fn duration(&self) -> Option<Duration> {
        Some(crate::text::parse_duration(&self.0)?.min(Duration::from_secs(365 * 24 * 3600)))
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = r"self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')";
        json_schema!({
            "type": "string", "maxLength": 32,
            "x-kubernetes-validations": [{ "rule": rule, "message": "write a duration such as 90s, 1h30m or 2d" }],
        })
    }
}

/// A number of clusters, or a percentage such as `10%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    /// A number of clusters.
    Count(u64),
    /// A percentage, with its `%`.
    Percent(String),
}

impl Amount {
    /// The number of clusters out of `total`, rounded down. `None` if a percentage is not from 0 to 100.
    pub fn resolve(&self, total: usize) -> Option<usize> {
        match self {
            Self::Count(count) => Some(usize::try_from(*count).unwrap_or(usize::MAX)),
            Self::Percent(text) => {
                let percent: usize = text.strip_suffix('%')?.parse().ok()?;
                (percent <= 100).then(|| total * percent / 100)
            }
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    /// A regular expression in the rule would cost too much, since older servers assume a string of 3 MiB here.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)";
        json_schema!({
            "x-kubernetes-int-or-string": true, "pattern": "^(100|[0-9]{1,2})%$",
            "x-kubernetes-validations": [{ "rule": rule, "message": "write a number of clusters, or a whole percentage from 0% to 100%" }],
        })
    }
}
