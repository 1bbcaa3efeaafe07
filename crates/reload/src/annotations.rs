//! The names that the user has given to stakater's annotations.

use std::{collections::BTreeMap, sync::OnceLock};

/// Global, because the cache's projections read annotations and cannot capture state.
static RENAMED: OnceLock<BTreeMap<&'static str, String>> = OnceLock::new();

/// Only a process's first call counts.
pub(crate) fn rename(names: BTreeMap<&'static str, String>) {
    let _ = RENAMED.set(names);
}

/// The configured name of the annotation that stakater's Reloader calls `default`.
pub(crate) fn name(default: &'static str) -> &'static str {
    RENAMED.get().and_then(|names| names.get(default)).map_or(default, String::as_str)
}
