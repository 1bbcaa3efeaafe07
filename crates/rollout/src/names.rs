//! Names derived from other names: valid for any input, stable, and distinct for distinct inputs.

use sha2::{Digest, Sha256};

const MAX_LABEL_VALUE: usize = 63;

/// 16 hex digits that stand for `parts`.
pub(crate) fn fingerprint(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}

/// An object's name as a label value: itself if it fits, else its start and a fingerprint.
pub(crate) fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL_VALUE {
        return name.to_owned();
    }
    let suffix = fingerprint(&[name]);
    format!("{}-{suffix}", &name[..name.floor_char_boundary(MAX_LABEL_VALUE - suffix.len() - 1)])
}

/// `namespace/name`, as an index value.
pub(crate) fn qualified(namespace: Option<&str>, name: &str) -> String {
    format!("{}/{name}", namespace.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_become_valid_and_distinct_label_values() {
        let (a, b) = (label_value(&("x".repeat(252) + "a")), label_value(&("x".repeat(252) + "b")));
        assert_eq!((a.len(), b.len()), (63, 63));
        assert_ne!(a, b);
        assert_eq!(label_value(&"x".repeat(63)), "x".repeat(63));
    }

    #[test]
    fn fingerprints_stay_as_they_were_stored() {
        assert_eq!(fingerprint(&["abc"]), "ba7816bf8f01cfea");
    }
}
