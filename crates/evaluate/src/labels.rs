//! Label selectors, checked as strictly as the API server checks its own.

use std::{collections::BTreeMap, str::FromStr};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::{Expression, SelectorExt};

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// A valid label selector. The default one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Expression>);

/// What is wrong with a selector, and what would be right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSelector(String);

impl Selector {
    /// Validates a selector. A CRD's schema accepts many invalid ones.
    ///
    /// # Errors
    ///
    /// For an unknown operator, values that do not suit the operator, or a malformed key or value.
    pub fn new(selector: &LabelSelector) -> Result<Self, InvalidSelector> {
        let mut expressions = Vec::new();
        for (key, value) in selector.match_labels.iter().flatten() {
            validate_label(key, std::slice::from_ref(value))?;
            expressions.push(Expression::Equal(key.clone(), value.clone()));
        }
        for requirement in selector.match_expressions.iter().flatten() {
            let key = requirement.key.clone();
            let operator = requirement.operator.as_str();
            let values = requirement.values.as_deref().unwrap_or_default();
            validate_label(&key, values)?;
            let invalid =
                |problem: &str| Err(InvalidSelector(format!("operator {operator:?} on {key:?} {problem}")));
            expressions.push(match (operator, values.is_empty()) {
                ("In", false) => Expression::In(key, values.iter().cloned().collect()),
                ("NotIn", false) => Expression::NotIn(key, values.iter().cloned().collect()),
                ("Exists", true) => Expression::Exists(key),
                ("DoesNotExist", true) => Expression::DoesNotExist(key),
                ("In" | "NotIn", true) => return invalid("needs at least one value"),
                ("Exists" | "DoesNotExist", false) => return invalid("takes no values"),
                _ => return invalid("is unknown; use In, NotIn, Exists or DoesNotExist"),
            });
        }
        Ok(Self(expressions))
    }

    /// Whether the selector matches an object with these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|expression| expression.matches(labels))
    }

    /// A label that every selected object has, if there is one. An index can narrow a search by it.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.0.iter().find_map(|expression| match expression {
            Expression::Equal(key, value) => Some((key.as_str(), value.as_str())),
            _ => None,
        })
    }
}

/// Reads what `kubectl --selector` takes. `key:value` is `key=value`, and `key:*` or `key=*` is `key`.
impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut is_in_set = false;
        let terms = text.split(|character| {
            is_in_set = character == '(' || (is_in_set && character != ')');
            character == ',' && !is_in_set
        });
        let requirements = terms.map(str::trim).filter(|_| !text.trim().is_empty()).map(requirement);
        Self::new(&LabelSelector { match_expressions: Some(requirements.collect()), match_labels: None })
    }
}

/// Parses one term. Malformed text ends up in the key, where validation rejects it.
fn requirement(term: &str) -> LabelSelectorRequirement {
    let build = |key: &str, operator: &str, values: Option<&str>| LabelSelectorRequirement {
        key: key.trim().to_owned(),
        operator: operator.to_owned(),
        values: values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect()),
    };
    if let Some((start, set)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        return match start.trim_end().rsplit_once(' ') {
            Some((key, "in")) => build(key, "In", Some(set)),
            Some((key, "notin")) => build(key, "NotIn", Some(set)),
            _ => build(term, "Exists", None),
        };
    }
    let term = term.strip_suffix(":*").or(term.strip_suffix("=*")).unwrap_or(term);
    let comparisons = [("!=", "NotIn"), ("==", "In"), ("=", "In"), (":", "In")];
    let compared = comparisons.into_iter().find_map(|(sign, operator)| {
        term.split_once(sign).map(|(key, value)| build(key, operator, Some(value)))
    });
    compared.unwrap_or_else(|| {
        term.strip_prefix('!')
            .map_or_else(|| build(term, "Exists", None), |key| build(key, "DoesNotExist", None))
    })
}

impl From<Selector> for kube::core::Selector {
    fn from(selector: Selector) -> Self {
        selector.0.into_iter().collect()
    }
}

fn validate_label(key: &str, values: &[String]) -> Result<(), InvalidSelector> {
    const FORM: &str = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if !is_name(name) || !prefix.is_none_or(is_domain) {
        return Err(InvalidSelector(format!(
            "{key:?} is not a label key: use an optional DNS name and '/', then {FORM}"
        )));
    }
    match values.iter().find(|value| !value.is_empty() && !is_name(value)) {
        Some(value) => Err(InvalidSelector(format!("{value:?} is not a label value: use {FORM}"))),
        None => Ok(()),
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

/// Whether `text` has only plain characters and `punctuation`, with a plain character at each end.
fn is_word(text: &str, is_plain: fn(char) -> bool, punctuation: &str) -> bool {
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn selector(json: Value) -> Result<Selector, InvalidSelector> {
        Selector::new(&serde_json::from_value(json).unwrap())
    }

    fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] })
    }

    #[test]
    fn operators_match_as_in_kubernetes() {
        let labels = Labels::from([("example.com/tier".into(), "web".into())]);
        let matches = |json| selector(json).unwrap().matches(&labels);
        assert!(matches(json!({})));
        assert!(matches(json!({ "matchLabels": { "example.com/tier": "web" } })));
        assert!(!matches(json!({ "matchLabels": { "other": "" } })));
        assert!(matches(expression("example.com/tier", "In", &["db", "web"])));
        assert!(matches(expression("other", "NotIn", &["web"])));
        assert!(!matches(expression("other", "Exists", &[])));
        assert!(!matches(expression("example.com/tier", "DoesNotExist", &[])));
    }

    #[test]
    fn text_is_read_as_kubectl_reads_it() {
        let read = |text: &str| {
            text.parse::<Selector>().map(|selector| kube::core::Selector::from(selector).to_string())
        };
        assert_eq!(
            read("a=1, b != 2,c in (x, y),d notin(z),!e,f").unwrap(),
            "a in (1),b notin (2),c in (x,y),d notin (z),!e,f"
        );
        assert_eq!((read("a:1,b:*").unwrap(), read(" ").unwrap()), ("a in (1),b".into(), String::new()));
        for text in ["a,,b", "a b", "a within (x)", "a in (x", "a=b=c", "=1", "!a=1"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_selector_that_makes_no_sense_says_why() {
        for (json, expected) in [
            (expression("a", "in", &["b"]), "is unknown"),
            (expression("a", "NotIn", &[]), "needs at least one value"),
            (expression("a", "Exists", &["b"]), "takes no values"),
            (expression("Example.com/a", "Exists", &[]), "is not a label key"),
            (expression("", "Exists", &[]), "is not a label key"),
            (json!({ "matchLabels": { "a": "b c" } }), "is not a label value"),
            (json!({ "matchLabels": { "a": "b".repeat(64) } }), "is not a label value"),
        ] {
            let error = selector(json).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_selector_that_is_accepted_means_the_same_when_it_is_sent_to_a_server() {
        fuzz_parser(edited_text(&["a=b,c!=d", "a in (b, c),!d", "a:*"]), |text| {
            let Ok(selector) = text.parse::<Selector>() else { return false };
            let again: Selector = kube::core::Selector::from(selector.clone()).to_string().parse().unwrap();
            for labels in
                [vec![], vec![("a", "b")], vec![("a", "c"), ("c", "d")], vec![("a", "b"), ("d", "")]]
            {
                let labels =
                    labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                assert_eq!(again.matches(&labels), selector.matches(&labels));
            }
            true
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_selector_matches_if_each_of_its_terms_holds(
            terms in prop::collection::vec((r"a|b|example\.com/c", "=|==|:|!=|in|notin|!|exists", "[xy]"), 0..3),
            labels in prop::collection::btree_map(r"a|b|example\.com/c", "[xyz]", 0..4),
        ) {
            let mut texts = Vec::new();
            let mut expected = true;
            for (key, operator, value) in terms {
                let found = labels.get(&key);
                let is_equal = found == Some(&value);
                let is_in_set = is_equal || found.is_some_and(|found| found == "z");
                let (text, holds) = match operator.as_str() {
                    "exists" => (key.clone(), found.is_some()),
                    "!" => (format!("!{key}"), found.is_none()),
                    "in" => (format!("{key} in ({value}, z)"), is_in_set),
                    "notin" => (format!("{key} notin ({value},z)"), !is_in_set),
                    "!=" => (format!("{key} != {value}"), !is_equal),
                    _ => (format!("{key}{operator}{value}"), is_equal),
                };
                texts.push(text);
                expected &= holds;
            }
            let parsed: Selector = texts.join(",").parse().unwrap();
            prop_assert_eq!(parsed.matches(&labels), expected);
        }
    }
}
