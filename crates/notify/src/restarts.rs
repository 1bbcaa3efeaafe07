//! Reads workload restarts from the Kubernetes Events that the reload role records. No I/O.

use fairlead_api::fleet::{EventType, Notification, Reason, SubjectKind, WorkloadType};
use fairlead_runtime::{View, names::fingerprint, text::truncate};
use k8s_openapi::api::core::v1 as core;

use crate::events::{Event, History, MESSAGE_BYTES};

/// The cursor stores the ID of each restart, so their number is limited.
const MAX_RESTARTS: usize = 200;
const NAME_BYTES: usize = 253;

pub(crate) fn view(namespace: &str) -> View<Option<Notification>> {
    let events = View::<core::Event>::all().in_namespace(namespace);
    events.with_fields("reason=Reloaded,source=fairlead-reload").project(notification)
}

fn notification(event: core::Event) -> Option<Notification> {
    let workload = event.involved_object;
    let short = |text: Option<String>| Some(truncate(&text?, NAME_BYTES).into_owned());
    Some(Notification {
        // Kubernetes records a repeated Event by raising its count, so the count is a part of the ID.
        id: fingerprint(&[&event.metadata.uid?, &event.count.unwrap_or(1).to_string()]),
        event: EventType::Restarted,
        at: Some(event.last_timestamp?),
        kind: SubjectKind::Workload,
        name: short(workload.name)?,
        workload: Some(WorkloadType {
            api_version: short(workload.api_version)?,
            kind: short(workload.kind)?,
        }),
        reason: Reason::Reloaded,
        message: truncate(&event.message?, MESSAGE_BYTES).into_owned(),
        ..Notification::default()
    })
}

/// Kubernetes Events have no stable order, so all share one position and are told apart by their IDs.
pub(crate) fn history(mut restarts: Vec<Notification>) -> History {
    restarts.sort_by(|one, other| (&one.at, &one.id).cmp(&(&other.at, &other.id)));
    let latest = restarts.split_off(restarts.len().saturating_sub(MAX_RESTARTS));
    History {
        kind: SubjectKind::Workload,
        name: String::new(),
        labels: Default::default(),
        events: latest.into_iter().map(|notification| Event { position: 0, notification }).collect(),
    }
}
