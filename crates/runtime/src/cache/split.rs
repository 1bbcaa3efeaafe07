//! Cuts a reply into objects as its bytes arrive, so that memory follows the largest object, not the page.

use crate::Error;

/// This limit is far above what etcd stores, so only a broken server reaches it.
const MAX_OBJECT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Splitter {
    /// Whether objects come wrapped in a list, or one after another as in a watch.
    wrapped: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_items: bool,
    in_object: bool,
    object: Vec<u8>,
    /// The list's own bytes, without its items.
    envelope: Vec<u8>,
}

impl Splitter {
    pub(super) fn for_list() -> Self {
        Self { wrapped: true, ..Self::default() }
    }

    pub(super) fn for_watch() -> Self {
        Self::default()
    }

    /// Calls `emit` with each object that `chunk` completes.
    pub(super) fn push(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let object_depth = if self.wrapped { 2 } else { 0 };
        let mut start = 0;
        let mut at = 0;
        loop {
            // Most bytes are inside strings, where only a quote or a backslash matters.
            if self.in_object && self.in_string && !self.escaped {
                at = memchr::memchr2(b'"', b'\\', &chunk[at..]).map_or(chunk.len(), |ahead| at + ahead);
            }
            let Some(&byte) = chunk.get(at) else { break };
            let was_in_items = self.in_items;
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            } else if byte == b'"' {
                self.in_string = true;
            } else if byte == b'{' || byte == b'[' {
                if self.wrapped && byte == b'[' && self.depth == 1 {
                    self.in_items = true;
                } else if self.depth == object_depth && self.in_items == self.wrapped {
                    self.in_object = true;
                    start = at;
                }
                self.depth += 1;
            } else if byte == b'}' || byte == b']' {
                self.depth = self.depth.saturating_sub(1);
                if self.in_object && self.depth == object_depth {
                    self.in_object = false;
                    self.complete(&chunk[start..=at], &mut emit)?;
                } else if self.depth == 1 {
                    self.in_items = false;
                }
            }
            if self.wrapped && !(was_in_items && self.in_items) {
                self.envelope.push(byte);
            }
            at += 1;
        }
        if self.in_object {
            self.object.extend_from_slice(&chunk[start..]);
        }
        if self.object.len().max(self.envelope.len()) > MAX_OBJECT_BYTES {
            return Err(Error::Invalid("the API server sent an object of more than 32 MiB".into()));
        }
        Ok(())
    }

    fn complete(&mut self, tail: &[u8], emit: impl FnOnce(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        if self.object.is_empty() {
            return emit(tail);
        }
        // Take the buffer instead of clearing it, so that an idle watch does not keep a buffer the size of its largest
        // object.
        let mut object = std::mem::take(&mut self.object);
        object.extend_from_slice(tail);
        emit(&object)
    }

    /// How many bytes are buffered.
    pub(super) fn buffered(&self) -> usize {
        self.object.len() + self.envelope.len()
    }

    /// The list with its items left out, or an error if the reply stopped part way.
    pub(super) fn finish(self) -> Result<Vec<u8>, Error> {
        if self.depth == 0 {
            Ok(self.envelope)
        } else {
            Err(Error::Unreachable("the reply was cut short".into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;
    use serde_json::{Map, Value, json};

    use super::*;

    fn split(mut splitter: Splitter, text: &str, chunk: usize) -> (Vec<Value>, Result<Vec<u8>, Error>) {
        let mut objects = Vec::new();
        for chunk in text.as_bytes().chunks(chunk) {
            let keep = |object: &[u8]| {
                objects.push(serde_json::from_slice(object).unwrap());
                Ok(())
            };
            splitter.push(chunk, keep).unwrap();
        }
        (objects, splitter.finish())
    }

    fn objects() -> impl Strategy<Value = Vec<Value>> {
        let text = r#"[\[\]{}"\\,:aé\n]{0,6}"#;
        let value = text.prop_map(Value::from).prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                (text, inner).prop_map(|(key, value)| json!({ key: value })),
            ]
        });
        prop::collection::vec(value.prop_map(|value| json!({ "items": value })), 0..5)
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_list_splits_the_same_however_it_is_chunked(items in objects(), chunk in 1..40usize) {
            let list = json!({ "apiVersion": "[{", "items": items, "metadata": { "continue": "]\"" } });
            let (found, envelope) = split(Splitter::for_list(), &format!("{list:#}"), chunk);
            prop_assert_eq!(found, items);
            let envelope: Value = serde_json::from_slice(&envelope.unwrap()).unwrap();
            prop_assert_eq!(envelope, json!({ "apiVersion": "[{", "items": [], "metadata": list["metadata"] }));
        }

        #[test]
        fn a_watch_splits_on_objects_not_lines(events in objects(), chunk in 1..40usize) {
            let text: String = events.iter().map(|event| format!("{event:#}\n")).collect();
            prop_assert_eq!(split(Splitter::for_watch(), &text, chunk).0, events);
        }
    }

    #[test]
    fn any_reply_gives_the_same_pieces_in_any_chunks_and_a_list_gives_its_items() {
        let inputs = edited_text(&[
            r#"{"kind":"[{","items":[{"metadata":{"name":"a\"}","managedFields":[{}]}},{"b":[]}],"metadata":{}}"#,
            r#"{"type":"ADDED","object":{"a":"\\"}} {"type":"BOOKMARK"}"#,
        ]);
        let pieces = |mut splitter: Splitter, text: &str, chunk: usize| {
            let mut pieces = Vec::new();
            for chunk in text.as_bytes().chunks(chunk) {
                let keep = |piece: &[u8]| {
                    pieces.push(piece.to_vec());
                    Ok(())
                };
                splitter.push(chunk, keep).unwrap();
            }
            (pieces, splitter.finish().ok())
        };
        fuzz_parser(inputs, |text| {
            for new in [Splitter::for_list, Splitter::for_watch] {
                for chunk in [1, 7] {
                    assert_eq!(pieces(new(), text, chunk), pieces(new(), text, usize::MAX));
                }
            }
            #[derive(serde::Deserialize)]
            #[serde(deny_unknown_fields)]
            struct List {
                #[serde(rename = "kind")]
                _kind: Option<String>,
                #[serde(rename = "metadata")]
                _metadata: Option<Map<String, Value>>,
                items: Vec<Map<String, Value>>,
            }
            let Ok(list) = serde_json::from_str::<List>(text) else { return false };
            // Serde also reads a struct from an array, which no API server sends.
            if text.trim_start().starts_with('{') {
                let items = Vec::from_iter(list.items.into_iter().map(Value::Object));
                assert_eq!(split(Splitter::for_list(), text, 5).0, items);
            }
            true
        });
    }

    #[test]
    fn a_reply_that_stops_early_is_an_error_not_a_shorter_list() {
        let (found, envelope) = split(Splitter::for_list(), r#"{"items":[{"a":1},"#, 4);
        assert_eq!(found.len(), 1);
        assert!(matches!(envelope, Err(Error::Unreachable(_))));
    }

    #[test]
    fn an_endless_object_is_refused() {
        let mut splitter = Splitter::for_watch();
        splitter.push(b"{\"", |_| Ok(())).unwrap();
        assert!(matches!(splitter.push(&vec![b'a'; MAX_OBJECT_BYTES], |_| Ok(())), Err(Error::Invalid(_))));
    }
}
