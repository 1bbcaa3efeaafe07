//! What goes into a report that collects objects. No I/O.

use fairlead_evaluate::script::{Answer, Returned};
use fairlead_runtime::Event;
use serde_json::Value;

use crate::{Settings, report::bodies_dropped_warning};

/// Removes the data from Secrets if the settings ask for that. Returns warnings for the source's author.
pub(super) fn redact_and_warn(answer: &mut Answer, settings: &Settings) -> Vec<Event> {
    let objects: Vec<&mut Returned> = match answer {
        Answer::Matches(_) => Vec::new(),
        Answer::Objects(objects) => objects.iter_mut().collect(),
        Answer::Health(judgement) => judgement.entries.iter_mut().map(|(object, ..)| object).collect(),
    };
    // An entry about the absence of a kind has no name, and nothing to collect.
    if objects.iter().any(|object| object.json.is_none() && object.reference.name.is_some()) {
        return vec![bodies_dropped_warning(settings)];
    }
    let is_secret = |object: &&mut Returned| object.reference.kind.as_deref() == Some("Secret");
    let mut secrets = objects.into_iter().filter(is_secret).filter_map(|object| object.json.as_mut());
    if settings.omits_secret_data {
        secrets.for_each(|json| *json = without_data(json));
        return Vec::new();
    }
    let message = "collectResources copies the data of Secrets into the report, for all who can read that. \
                   Start the agent with --omit-secret-data to leave it out.";
    Vec::from_iter(secrets.next().map(|_| Event::warning("SecretDataCollected", message)))
}

fn without_data(json: &str) -> String {
    let mut secret: Value = serde_json::from_str(json).unwrap_or_default();
    for (parent, field) in [
        ("", "data"),
        ("", "stringData"),
        ("/metadata/annotations", "kubectl.kubernetes.io/last-applied-configuration"),
    ] {
        if let Some(Value::Object(fields)) = secret.pointer_mut(parent) {
            fields.remove(field);
        }
    }
    secret.to_string()
}
