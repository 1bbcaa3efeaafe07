//! CloudEvents, and which sources want them. No I/O.

use std::collections::HashMap;

use fairlead_api::sveltos::{Bytes, MessagingCriteria};
use regex::Regex;
use serde::Deserialize;

const MAX_PATTERNS: usize = 1024;

#[derive(Deserialize)]
struct Attributes {
    specversion: String,
    id: String,
    source: String,
    #[serde(rename = "type")]
    type_: String,
    subject: Option<String>,
    datacontenttype: String,
}

pub(crate) struct CloudEvent {
    attributes: Attributes,
    /// The NATS subject that the event arrived on.
    subject: String,
    pub(crate) json: Bytes,
}

impl CloudEvent {
    /// `None` unless `body` is a CloudEvent in structured form whose data is JSON.
    pub(crate) fn parse(subject: &str, body: &[u8]) -> Option<Self> {
        let attributes: Attributes = serde_json::from_slice(body).ok()?;
        let Attributes { specversion, id, source, type_, datacontenttype, .. } = &attributes;
        let is_valid = [specversion, id, source, type_].iter().all(|required| !required.is_empty());
        (is_valid && datacontenttype.contains("application/json")).then(|| Self {
            attributes,
            subject: subject.to_owned(),
            json: Bytes(body.to_vec()),
        })
    }
}

/// The `source` and `id` that identify an event.
pub(crate) type EventId = (String, String);

/// An event without a `source` or an `id`, which another writer stored, is identified by its whole text.
pub(crate) fn event_id(event: &Bytes) -> EventId {
    #[derive(Deserialize)]
    struct Identity {
        source: String,
        id: String,
    }
    let whole = |_| (String::new(), String::from_utf8_lossy(&event.0).into_owned());
    serde_json::from_slice(&event.0).map_or_else(whole, |Identity { source, id }| (source, id))
}

/// Matches events against a source's `messagingMatchCriteria`, and compiles each pattern only once.
#[derive(Default)]
pub(crate) struct Matcher(HashMap<String, Option<Regex>>);

impl Matcher {
    /// `channel` is the name of the subscription or stream that the event came through.
    pub(crate) fn matches(
        &mut self,
        criteria: &[MessagingCriteria],
        channel: &str,
        event: &CloudEvent,
    ) -> bool {
        let Attributes { source, type_, subject, .. } = &event.attributes;
        criteria.iter().any(|entry| {
            (self.is_match(&entry.subject, &event.subject) || self.is_match(&entry.subject, channel))
                && self.is_match(&entry.cloud_event_source, source)
                && self.is_match(&entry.cloud_event_type, type_)
                && self.is_match(&entry.cloud_event_subject, subject.as_deref().unwrap_or_default())
        })
    }

    fn is_match(&mut self, pattern: &str, text: &str) -> bool {
        if !self.0.contains_key(pattern) {
            if self.0.len() >= MAX_PATTERNS {
                self.0.clear();
            }
            self.0.insert(pattern.to_owned(), Regex::new(pattern).ok());
        }
        self.0.get(pattern).and_then(Option::as_ref).is_some_and(|pattern| pattern.is_match(text))
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{any_json, check_parser, edited_text};
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn event(edit: Value) -> Option<CloudEvent> {
        let mut event = json!({
            "specversion": "1.0", "id": "1", "source": "shop/till", "type": "sale.made", "subject": "tea",
            "datacontenttype": "application/json; charset=utf-8", "data": {},
        });
        edit.as_object().unwrap().iter().for_each(|(key, value)| event[key] = value.clone());
        CloudEvent::parse("orders.eu", event.to_string().as_bytes())
    }

    #[test]
    fn only_a_whole_event_with_json_data_is_one() {
        assert!(event(json!({ "subject": null })).is_some());
        for edit in [
            json!({ "id": "" }),
            json!({ "datacontenttype": "text/plain" }),
            json!({ "datacontenttype": null }),
        ] {
            assert!(event(edit).is_none());
        }
        assert!(CloudEvent::parse("a", b"hello").is_none());
    }

    #[test]
    fn every_pattern_of_any_one_entry_must_be_found() {
        let matches = |criteria: Value| {
            let criteria: Vec<_> = serde_json::from_value(criteria).unwrap();
            Matcher::default().matches(&criteria, "orders.*", &event(json!({})).unwrap())
        };
        for criteria in [
            json!([{}]),
            json!([{ "subject": "eu$", "cloudEventSource": "till", "cloudEventType": "^sale", "cloudEventSubject": "t.a" }]),
            json!([{ "subject": r"\*$" }]),
            json!([{ "cloudEventType": "(" }, { "cloudEventType": "made" }]),
        ] {
            assert!(matches(criteria.clone()), "{criteria}");
        }
        for criteria in [
            json!([]),
            json!([{ "subject": "(" }]),
            json!([{ "subject": "eu", "cloudEventSubject": "coffee" }]),
        ] {
            assert!(!matches(criteria.clone()), "{criteria}");
        }
    }

    #[test]
    fn an_event_that_is_accepted_has_an_identity_and_is_kept_as_it_came() {
        let inputs = edited_text(&[
            r#"{"specversion":"1.0","id":"7","source":"s","type":"t","datacontenttype":"application/json","data":{"a":[1]}}"#,
        ]);
        check_parser(inputs, |text| {
            let check = |event: CloudEvent| {
                assert!(event.json.0 == text.as_bytes() && !event_id(&event.json).1.is_empty())
            };
            CloudEvent::parse("subject", text.as_bytes()).map(check).is_some()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn an_event_needs_each_required_attribute_and_is_identified_by_source_and_id(
            id in "[a-z0-9]{0,3}",
            source in "[a-z/]{0,3}",
            kind in "[a-z.]{0,3}",
            data in any_json(),
        ) {
            let parsed = event(json!({ "id": id, "source": source, "type": kind, "data": data }));
            let is_complete = !id.is_empty() && !source.is_empty() && !kind.is_empty();
            prop_assert_eq!(parsed.map(|parsed| event_id(&parsed.json)), is_complete.then_some((source, id)));
        }
    }
}
