//! Text that has to fit the API server's size limits.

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

/// Reads UTF-8, or UTF-16 with a byte-order mark as PowerShell writes it. The mark is dropped.
///
/// ```
/// assert_eq!(fairlead_runtime::text::decode(b"\xFF\xFEo\0k\0").as_deref(), Some("ok"));
/// ```
#[doc(hidden)]
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{any_text, check_parser, edited_text};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_comes_back_from_each_encoding_and_is_cut_within_its_limit() {
        check_parser(edited_text(&["kind: Pod", "é🦀é🦀é🦀"]), |text| {
            let text = text.replace(['\u{feff}', '\0'], "");
            let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
            let encodings = [
                format!("\u{feff}{text}").into_bytes(),
                units().flat_map(u16::to_le_bytes).collect(),
                units().flat_map(u16::to_be_bytes).collect(),
            ];
            encodings.iter().for_each(|bytes| assert_eq!(decode(bytes).as_ref(), Some(&text)));
            assert!(truncate(&text, 10).len() <= 10);
            truncate(&text, 10) == text
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn text_is_cut_only_if_it_is_too_long_and_keeps_its_start(text in any_text(), limit in 0..48_usize) {
            let cut = truncate(&text, limit).into_owned();
            prop_assert!(cut.len() <= limit);
            prop_assert!(text.starts_with(cut.trim_end_matches('.')));
            prop_assert_eq!(cut == text, text.len() <= limit);
        }
    }
}
