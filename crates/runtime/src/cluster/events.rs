//! Records Kubernetes Events.

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
    core::ObjectMeta,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{runtime::Handle, sync::mpsc, time::Instant};

use super::transport::Transport;
use crate::{Error, text::truncate};

const MAX_MESSAGE_BYTES: usize = 1024;
const MERGE_WINDOW: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 512;
const MAX_QUEUED: usize = 4096;

/// A Kubernetes Event, as `kubectl describe` shows it. Record one with [`Context::record`](crate::Context::record).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    warning: bool,
    reason: Cow<'static, str>,
    message: String,
}

impl Event {
    /// An Event of the type `Normal`. `reason` is one CamelCase word.
    pub fn normal(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into() }
    }

    /// An Event of the type `Warning`, for something that may need attention.
    pub fn warning(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }

    /// The reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The message. At most 1 KiB of it is stored.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// An event with its reporting component, its object and its time.
pub(crate) struct Occurrence {
    component: String,
    object: ObjectReference,
    event: Event,
    at: Timestamp,
}

impl Occurrence {
    pub(crate) fn now(component: &str, object: ObjectReference, event: Event) -> Self {
        Self { component: component.to_owned(), object, event, at: Timestamp::now() }
    }
}

/// Writes core `v1` Events. A repeat raises the count of the earlier Event.
pub(super) struct Recorder {
    transport: Transport,
    recent: Mutex<HashMap<(Option<String>, Event), Series>>,
}

#[derive(Clone)]
struct Series {
    name: String,
    count: i32,
    last: Instant,
}

impl Recorder {
    pub(super) fn new(transport: Transport) -> Self {
        Self { transport, recent: Mutex::default() }
    }

    /// Records queued events one at a time, until the returned sender is dropped.
    pub(super) fn in_background(self: Arc<Self>, runtime: &Handle) -> mpsc::Sender<Box<Occurrence>> {
        let (sender, mut queued) = mpsc::channel::<Box<_>>(MAX_QUEUED);
        runtime.spawn(async move {
            while let Some(occurrence) = queued.recv().await.filter(|_| !queued.is_closed()) {
                Box::pin(self.record(*occurrence)).await;
            }
        });
        sender
    }

    /// Events are advisory, so a failure is only logged.
    pub(super) async fn record(&self, occurrence: Occurrence) {
        let reason = occurrence.event.reason.clone();
        if let Err(error) = self.write(occurrence).await {
            tracing::warn!(%error, %reason, "an event could not be recorded");
        }
    }

    async fn write(&self, Occurrence { component, object, event, at: now }: Occurrence) -> Result<(), Error> {
        let message = truncate(&event.message, MAX_MESSAGE_BYTES).into_owned();
        let identity = (object.uid.clone(), Event { message: message.clone(), ..event.clone() });
        let client = Client::new(self.transport.clone(), "default");
        let api =
            Api::<core::Event>::namespaced(client.clone(), object.namespace.as_deref().unwrap_or("default"));

        let earlier =
            self.recent.lock().get(&identity).filter(|series| series.last.elapsed() < MERGE_WINDOW).cloned();
        if let Some(Series { name, count, .. }) = earlier {
            let count = count.saturating_add(1);
            let repeat = Patch::Merge(json!({ "count": count, "lastTimestamp": Time(now) }));
            match api.patch(&name, &PatchParams::default(), &repeat).await.map_err(Error::from) {
                Err(error) if error.is_not_found() => {}
                outcome => return outcome.map(|_| self.remember(identity, name, count)),
            }
        }

        let name = event_name(object.name.as_deref().unwrap_or_default(), now);
        let stored = core::Event {
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            involved_object: object,
            type_: Some(if event.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason.to_string()),
            message: Some(message),
            source: Some(EventSource { component: Some(component.clone()), host: None }),
            reporting_component: Some(component),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..core::Event::default()
        };
        match api.create(&PostParams::default(), &stored).await.map_err(Error::from) {
            // A terminating namespace accepts no new objects, but a warning may explain why it is stuck. Write it to
            // `default`.
            Err(error) if event.warning && is_namespace_terminating(&error) => {
                // Only an Event with these fields may be about an object in another namespace.
                let action = stored.reason.clone();
                let reporting_instance = stored.reporting_component.clone();
                let stored =
                    core::Event { event_time: Some(MicroTime(now)), action, reporting_instance, ..stored };
                let elsewhere = Api::<core::Event>::namespaced(client.clone(), "default");
                return Ok(elsewhere.create(&PostParams::default(), &stored).await.map(drop)?);
            }
            outcome => drop(outcome?),
        }
        self.remember(identity, name, 1);
        Ok(())
    }

    fn remember(&self, identity: (Option<String>, Event), name: String, count: i32) {
        let mut recent = self.recent.lock();
        if recent.len() >= MAX_REMEMBERED {
            // At worst, a repeat now creates a second Event instead of raising a count.
            recent.clear();
        }
        recent.insert(identity, Series { name, count, last: Instant::now() });
    }
}

fn is_namespace_terminating(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating"))
}

/// A valid name for any object's Event, which sorts by time among that object's Events.
fn event_name(object: &str, now: Timestamp) -> String {
    let stem: String =
        object.chars().take(200).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event");
    format!("{}.{:x}{:04x}", stem.to_ascii_lowercase(), now.as_nanosecond(), fastrand::u16(..))
}
