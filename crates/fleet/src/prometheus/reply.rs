//! Interprets the replies of Prometheus. No I/O.

use fairlead_api::fleet::PrometheusCheck;
use fairlead_runtime::text::truncate;
use serde_json::Value;

use super::query::may_rise_without_data;

/// One result of a check that fails after several bad ones in a row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sample {
    Good,
    Bad(String),
    NoData(String),
}

/// The value of each series. A value that is not a number becomes NaN.
fn values(reply: &Value) -> Result<Vec<f64>, String> {
    if reply["status"] != "success" {
        // A server that is not Prometheus may have anything in `error`, so that is not quoted.
        let why = reply["error"].as_str().filter(|_| reply["errorType"].is_string());
        let why = truncate(why.unwrap_or("its reply is not that of Prometheus"), 256);
        return Err(format!("Prometheus refused the query: {why}"));
    }
    let result = &reply["data"]["result"];
    let points = match reply["data"]["resultType"].as_str() {
        Some("scalar") => vec![result],
        Some("vector") => result.as_array().into_iter().flatten().map(|series| &series["value"]).collect(),
        _ => return Err("the query must give an instant vector or a scalar".into()),
    };
    let number = |point: &&Value| point[1].as_str().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
    Ok(points.iter().map(number).collect())
}

fn incomplete(warning: &str) -> String {
    let warning = truncate(warning, 256);
    format!("the reply may be incomplete, so check the query and the stores behind Prometheus: {warning}")
}

/// The sum of all series. `None` if there is none.
pub(crate) fn count(reply: &Value) -> Result<Option<f64>, String> {
    let values = values(reply)?;
    if let Some(warning) = incompleteness(reply) {
        return Err(incomplete(warning));
    }
    let sum: f64 = values.iter().sum();
    match sum.is_finite() {
        true => Ok((!values.is_empty()).then_some(sum)),
        false => Err(format!("the result is {sum}")),
    }
}

/// Of the values of all series, the one that is furthest outside the bounds, or else nearest to one.
pub(crate) fn worst_value(reply: &Value, check: &PrometheusCheck) -> Option<f64> {
    let excess = |value: f64| {
        let above = check.max.map_or(f64::NEG_INFINITY, |max| value - max);
        above.max(check.min.map_or(f64::NEG_INFINITY, |min| min - value))
    };
    let numbers = values(reply).ok()?.into_iter().filter(|value| !value.is_nan());
    numbers.max_by(|one, other| excess(*one).total_cmp(&excess(*other)))
}

pub(crate) fn judge(reply: &Value, check: &PrometheusCheck) -> Sample {
    let values = match values(reply) {
        Ok(values) => values,
        Err(why) => return Sample::NoData(why),
    };
    let above = values
        .iter()
        .find_map(|value| check.max.filter(|max| value > max).map(|max| format!("{value} is above {max}")));
    let below = values
        .iter()
        .find_map(|value| check.min.filter(|min| value < min).map(|min| format!("{value} is below {min}")));
    if let Some(warning) = incompleteness(reply) {
        // Missing series lower a sum or a count, so only a value that is too high is evidence.
        return match above.filter(|_| !may_rise_without_data(&check.query)) {
            Some(breach) => Sample::Bad(breach),
            None => Sample::NoData(incomplete(warning)),
        };
    }
    match above.or(below) {
        Some(breach) => Sample::Bad(breach),
        None if values.is_empty() => Sample::NoData("the query has no result".into()),
        None if values.iter().any(|value| value.is_nan()) => Sample::NoData("the result is NaN".into()),
        None => Sample::Good,
    }
}

/// The reply's first warning. Its words differ from server to server, so any warning may mean that data is missing.
fn incompleteness(reply: &Value) -> Option<&str> {
    let warning = match &reply["warnings"] {
        Value::Null => None,
        Value::Array(all) => all.first(),
        other => Some(other),
    };
    let warning = warning.map(|warning| warning.as_str().unwrap_or("it has a warning that is not text"));
    // VictoriaMetrics has a flag instead.
    warning.or((reply["isPartial"] == true).then_some("it is marked isPartial"))
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_json};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn one_series_out_of_bounds_is_bad_and_a_gap_is_never_good() {
        let check = PrometheusCheck { min: Some(0.0), max: Some(1.0), ..PrometheusCheck::default() };
        let of = |values: &[&str]| {
            let series = Vec::from_iter(values.iter().map(|value| json!({ "value": [0, value] })));
            judge(
                &json!({ "status": "success", "data": { "resultType": "vector", "result": series } }),
                &check,
            )
        };
        assert_eq!(of(&["0", "1"]), Sample::Good);
        assert_eq!(
            [of(&["NaN", "+Inf"]), of(&["-2"])],
            ["inf is above 1", "-2 is below 0"].map(|why| Sample::Bad(why.into()))
        );
        assert!(
            [of(&[]), of(&["0", "NaN"]), judge(&json!({}), &check)]
                .iter()
                .all(|sample| matches!(sample, Sample::NoData(_)))
        );
    }

    /// Judges one value against the bounds 1 and 2, in a reply that also has the fields of `extra`.
    fn judged(query: &str, value: &str, mut extra: Value) -> Sample {
        extra["status"] = "success".into();
        extra["data"] = json!({ "resultType": "vector", "result": [{ "value": [0, value] }] });
        let bounds = PrometheusCheck { min: Some(1.0), max: Some(2.0), ..PrometheusCheck::default() };
        judge(&extra, &PrometheusCheck { query: query.into(), ..bounds })
    }

    #[test]
    fn a_reply_with_warnings_never_passes() {
        for (extra, expected) in [
            (json!({ "warnings": ["store oslo is down"] }), "store oslo is down"),
            (json!({ "warnings": ["PromQL info: a hint"] }), "a hint"),
            (json!({ "warnings": ["PromQL warning: bucket label is missing"] }), "bucket label is missing"),
            (json!({ "warnings": [{}] }), "not text"),
            (json!({ "warnings": "down" }), "down"),
            (json!({ "isPartial": true }), "isPartial"),
        ] {
            let sample = judged("up", "1", extra);
            assert!(matches!(&sample, Sample::NoData(why) if why.ends_with(expected)), "{sample:?}");
        }
    }

    #[test]
    fn infos_and_an_empty_list_of_warnings_do_not_make_a_reply_partial() {
        for extra in [
            json!({ "infos": ["PromQL info: metric might not be a counter"] }),
            json!({ "warnings": [], "isPartial": false }),
        ] {
            assert_eq!(judged("up", "1", extra), Sample::Good);
        }
    }

    #[test]
    fn a_partial_reply_fails_only_where_the_missing_data_cannot_explain_the_value() {
        let partial = |query, value| judged(query, value, json!({ "warnings": ["a store is down"] }));
        for query in [
            "sum(rate(errors[5m])) or vector( 0 )",
            "errors{cluster=\"eu-1\", path='\\'-'} / absent_requests # unless - it's late",
        ] {
            assert_eq!(partial(query, "3"), Sample::Bad("3 is above 2".into()), "{query}");
        }
        for query in ["3 * absent(up)", "count(a UNLESS b)", "10 - sum(up)", "errors or vector(3)"] {
            assert!(matches!(partial(query, "3"), Sample::NoData(_)), "{query}");
        }
        assert!(matches!(partial("sum(up)", "0"), Sample::NoData(_)));
    }

    #[test]
    fn a_damaged_reply_is_good_only_if_every_series_has_a_number_within_bounds() {
        let inputs = edited_json(&[
            serde_json::json!({ "status": "success", "data": { "resultType": "vector", "result": [{ "metric": {}, "value": [1, "0.5"] }, { "value": [1, "0.5"] }] } }),
        ]);
        check_parser(inputs, |reply| {
            let is_good = judge(reply, &PrometheusCheck { max: Some(1.0), ..PrometheusCheck::default() })
                == Sample::Good;
            assert!(!is_good || reply.to_string().matches(r#""0.5""#).count() == 2);
            is_good
        });
    }

    #[test]
    fn a_count_is_the_sum_of_a_complete_reply() {
        let reply = |values: &[&str], warnings: Value| {
            let series = Vec::from_iter(values.iter().map(|value| json!({ "value": [0, value] })));
            let data = json!({ "resultType": "vector", "result": series });
            count(&json!({ "status": "success", "data": data, "warnings": warnings }))
        };
        assert_eq!(reply(&["1.5", "2"], Value::Null), Ok(Some(3.5)));
        assert_eq!(reply(&[], Value::Null), Ok(None));
        assert!(reply(&["1", "NaN"], Value::Null).is_err() && reply(&["+Inf"], Value::Null).is_err());
        assert!(reply(&[], json!(["a store is down"])).is_err());
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_complete_reply_is_bad_exactly_if_a_series_is_out_of_bounds(
            numbers in prop::collection::vec(-3..=3_i32, 1..4),
            min in -3..=0_i32,
            max in 0..=3_i32,
        ) {
            let series = Vec::from_iter(numbers.iter().map(|number| json!({ "value": [0, number.to_string()] })));
            let reply = json!({ "status": "success", "data": { "resultType": "vector", "result": series } });
            let check = PrometheusCheck {
                min: Some(f64::from(min)),
                max: Some(f64::from(max)),
                ..PrometheusCheck::default()
            };
            let is_within_bounds = numbers.iter().all(|number| (min..=max).contains(number));
            let sample = judge(&reply, &check);
            prop_assert_eq!(matches!(sample, Sample::Bad(_)), !is_within_bounds);
            prop_assert_eq!(sample == Sample::Good, is_within_bounds);
        }
    }
}
