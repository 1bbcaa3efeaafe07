//! Names derived from other names: valid for any input, stable, and distinct for distinct inputs.

use sha2::{Digest, Sha256};

const MAX_LABEL_VALUE: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

/// A hash of `parts` as 16 hex digits, which is the same in every release. No part may contain a NUL.
pub fn fingerprint(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}

/// `text` as a label value, or as the part of a label key or finalizer after the slash.
///
/// Valid text is returned unchanged. Any other text, including the empty string, becomes a readable prefix followed by
/// a [`fingerprint`], so keep the full text in an annotation.
///
/// ```
/// # use fairlead_runtime::names::label_value;
/// assert_eq!(label_value("edge-1"), "edge-1");
/// assert!(label_value("shops/edge-1").starts_with("shops-edge-1-"));
/// ```
pub fn label_value(text: &str) -> String {
    if is_name(text) {
        return text.to_owned();
    }
    let suffix = fingerprint(&[text]);
    let stem: String = (text.trim_start_matches(|c: char| !c.is_ascii_alphanumeric()).chars())
        .map(|c| if is_name_char(c) { c } else { '-' })
        .take(MAX_LABEL_VALUE - suffix.len() - 1)
        .collect();
    if stem.is_empty() { suffix } else { format!("{stem}-{suffix}") }
}

/// Whether `text` can be a label key, a finalizer or a condition's type.
pub fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= MAX_SUBDOMAIN && domain.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(text),
    }
}

/// Whether `text` has the characters of a DNS label. Its length is not checked.
pub(crate) fn is_dns_label(text: &str) -> bool {
    has_plain_ends(text) && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_LABEL_VALUE && has_plain_ends(text) && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn has_plain_ends(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn derived_names_stay_as_they_were_stored() {
        assert_eq!(fingerprint(&["abc"]), "ba7816bf8f01cfea");
        assert_eq!(label_value(""), "e3b0c44298fc1c14");
        assert_eq!(label_value(&"x".repeat(63)), "x".repeat(63));
        let long = "x".repeat(64);
        assert_eq!(label_value(&long), format!("{}-{}", &long[..46], fingerprint(&[&long])));
    }

    #[test]
    fn a_qualified_name_is_a_name_after_an_optional_domain() {
        for valid in ["a", "Step_1.x", "example.test/A-b"] {
            assert!(is_qualified_name(valid), "{valid}");
        }
        for invalid in ["", "a b", "-a", "a/", "/a", "A.test/a", "a..test/a", "a/b/c", &"a".repeat(64)] {
            assert!(!is_qualified_name(invalid), "{invalid}");
        }
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn any_text_gives_a_valid_value_that_its_neighbours_do_not(
            start in prop::collection::vec(prop::sample::select(&['a', 'Z', '-', '.', '/', '+', 'é'][..]), 0..300),
        ) {
            let start = String::from_iter(start);
            let values = ["", "a", "b", "/", "-"].map(|end| label_value(&format!("{start}{end}")));
            prop_assert!(values.iter().all(|value| is_name(value)), "{values:?}");
            prop_assert_eq!(std::collections::BTreeSet::from(values).len(), 5);
        }
    }
}
