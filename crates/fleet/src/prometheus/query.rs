//! Reads PromQL as far as it takes to fill in variables. No I/O.

use std::time::Duration;

/// What a query's variables stand for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variables<'a> {
    pub(crate) version: &'a str,
    pub(crate) cluster: &'a str,
    pub(crate) pods: &'a [String],
    pub(crate) window: Duration,
}

pub(crate) const PODS: &str = "$(PODS)";
pub(crate) const WINDOW: &str = "$(WINDOW)";

/// Whether the query adds or subtracts results, and so is empty if either is.
pub(crate) fn combines(query: &str) -> bool {
    without_strings_and_comments(query).contains(['-', '+'])
}

/// Whether a missing series can by itself raise the query's value: through a subtraction, a test for absence, or a
/// fallback other than `vector(0)`.
pub(super) fn may_rise_without_data(query: &str) -> bool {
    let code = without_strings_and_comments(query).to_ascii_lowercase();
    let words = || code.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    let fallbacks = words().filter(|word| *word == "vector").count();
    let zero_fallbacks = String::from_iter(code.split_whitespace()).matches("vector(0)").count();
    code.contains('-')
        || fallbacks > zero_fallbacks
        || words().any(|word| ["absent", "absent_over_time", "unless"].contains(&word))
}

fn without_strings_and_comments(query: &str) -> String {
    let mut code = String::new();
    let mut closer = None;
    let mut characters = query.chars();
    while let Some(character) = characters.next() {
        match (closer, character) {
            (None, '"' | '\'' | '`') => closer = Some(character),
            (None, '#') => closer = Some('\n'),
            (None, _) => code.push(character),
            (Some('"' | '\''), '\\') => _ = characters.next(),
            (Some(end), _) if character == end => {
                closer = None;
                code.push(' ');
            }
            (Some(_), _) => {}
        }
    }
    code
}

/// A string literal whose closing quote has not been reached yet.
#[derive(Clone, Copy)]
struct OpenString {
    quote: char,
    /// Whether it follows `=~` or `!~`.
    is_pattern: bool,
}

/// The text that replaces a variable. In a pattern it is escaped, so that it matches only itself.
fn value(name: &str, variables: Variables<'_>, open: Option<OpenString>) -> Result<String, String> {
    if name == WINDOW {
        return Ok(format!("{}s", variables.window.as_secs()));
    }
    let text = match (name, open) {
        (PODS, Some(OpenString { is_pattern: true, .. })) => variables.pods.join("|"),
        (PODS, _) => return Err(format!("{PODS} is a pattern, so write it as in pod=~\"{PODS}\"")),
        (_, None) => return Err(format!("{name} must stand inside quotes, as in label=\"{name}\"")),
        ("$(VERSION)", _) => variables.version.to_owned(),
        _ => variables.cluster.to_owned(),
    };
    // Tags and the names of objects hold no other character that is special anywhere.
    Ok(match open.filter(|open| open.is_pattern) {
        None => text,
        Some(OpenString { quote: '`', .. }) => text.replace('.', r"\."),
        Some(_) => text.replace('.', r"\\."),
    })
}

pub(crate) fn substitute(query: &str, variables: Variables<'_>) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = query;
    let mut open: Option<OpenString> = None;
    while let Some(first) = rest.chars().next() {
        if let Some(name) =
            ["$(VERSION)", "$(CLUSTER)", PODS, WINDOW].into_iter().find(|name| rest.starts_with(name))
        {
            out += &value(name, variables, open)?;
            rest = &rest[name.len()..];
            continue;
        }
        let length = match (first, open) {
            ('#', None) => rest.find('\n').unwrap_or(rest.len()),
            ('\\', Some(OpenString { quote, .. })) if quote != '`' => {
                rest.chars().take(2).map(char::len_utf8).sum()
            }
            _ => first.len_utf8(),
        };
        open = match open {
            None if "\"'`".contains(first) => {
                Some(OpenString { quote: first, is_pattern: out.trim_end().ends_with('~') })
            }
            Some(OpenString { quote, .. }) if first == quote => None,
            open => open,
        };
        out += &rest[..length];
        rest = &rest[length..];
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;

    use super::*;

    fn substitute(query: &str, version: &str, cluster: &str) -> Result<String, String> {
        let pods = ["web.v2-a".to_owned(), "web.v2-b".to_owned()];
        super::substitute(query, Variables { version, cluster, pods: &pods, window: Duration::from_secs(90) })
    }

    #[test]
    fn values_are_escaped_for_where_they_land() {
        let query = "a{v=\"$(VERSION)\", p=~ \"x\\\"$(VERSION).*\", r!~`$(CLUSTER)`} # it's $(VERSION)";
        let expected = "a{v=\"1.2\", p=~ \"x\\\"1\\\\.2.*\", r!~`eu\\.1`} # it's $(VERSION)";
        assert_eq!(substitute(query, "1.2", "eu.1").unwrap(), expected);
        assert!(substitute("a{b=\"\"} + $(VERSION)", "1", "c").unwrap_err().contains("inside quotes"));
    }

    #[test]
    fn the_pods_are_alternatives_of_a_pattern_and_the_window_is_a_duration() {
        let filled = substitute(r#"increase(a{pod=~"$(PODS)"}[$(WINDOW)])"#, "", "").unwrap();
        assert_eq!(filled, r#"increase(a{pod=~"web\\.v2-a|web\\.v2-b"}[90s])"#);
        assert!(substitute(r#"a{pod="$(PODS)"}"#, "", "").unwrap_err().contains("is a pattern"));
    }

    #[test]
    fn a_value_that_is_put_into_a_query_opens_or_closes_no_string() {
        let inputs = edited_text(&[r#"up{a="$(CLUSTER)", b=~'$(VERSION).*'} # it's"#]);
        fuzz_parser(inputs, |text| {
            let quotes = |query: &str| query.matches(['"', '\'', '`']).count();
            substitute(text, "1.2", "a.b").map(|query| assert_eq!(quotes(&query), quotes(text))).is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_matcher_gets_the_version_itself_or_a_pattern_that_matches_only_it(
            comment in "(# [a-z'\"`]{0,4}\n)?",
            operator in "=|!=|=~|!~",
            quote in "['\"`]",
            version in r"[0-9]{1,2}(\.[0-9]){0,2}",
        ) {
            let start = format!("{comment}up{{version{operator}{quote}");
            let end = format!("{quote}}}");
            let query = substitute(&format!("{start}$(VERSION){end}"), &version, "oslo").unwrap();
            let literal = query.strip_prefix(start.as_str()).unwrap().strip_suffix(end.as_str()).unwrap();
            // PromQL unescapes every string but a raw one, and refuses the escape `\.`.
            let is_raw = quote == "`";
            let has_unknown_escape = !is_raw && literal.replace(r"\\", "").contains('\\');
            prop_assert!(!has_unknown_escape, "{}", query);
            let unescaped = if is_raw { literal.to_owned() } else { literal.replace(r"\\", r"\") };
            let expected = if operator.ends_with('~') { version.replace('.', r"\.") } else { version };
            prop_assert_eq!(unescaped, expected);
        }
    }
}
