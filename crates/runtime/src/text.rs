//! Keeping text inside the API server's size limits.

use std::borrow::Cow;

const ELLIPSIS: &str = "...";

/// Cuts `text` to at most `max_bytes`, on a character boundary, and marks the cut with `...`.
///
/// ```
/// assert_eq!(fairlead_runtime::text::truncate("grüße aus Köln", 8), "grü...");
/// assert_eq!(fairlead_runtime::text::truncate("short", 8), "short");
/// ```
pub fn truncate(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let mark = &ELLIPSIS[..ELLIPSIS.len().min(max_bytes)];
    Cow::Owned([&text[..text.floor_char_boundary(max_bytes - mark.len())], mark].concat())
}
