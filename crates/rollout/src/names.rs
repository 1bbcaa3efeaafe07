//! Values that objects are indexed under.

/// `namespace/name`.
pub(crate) fn qualified(namespace: Option<&str>, name: &str) -> String {
    format!("{}/{name}", namespace.unwrap_or_default())
}
