//! The Notifier controller. Each reconcile queues the new events, and sends one message.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::{
    fleet::{
        EventType, FleetRecord, FleetRollout, Notification, Notifier, NotifierStatus, SubjectKind,
        TEST_ANNOTATION, TestResult,
    },
    kuberik::{Rollout, RolloutGate},
};
use fairlead_evaluate::labels::{Labels, Selector};
use fairlead_runtime::{
    Cached, Context, Controller, Error, Event, Failure, Next, View,
    conditions::{Stamp, whole_seconds},
    names::fingerprint,
    text::truncate,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::{
    Settings,
    delivery::{self, Problem},
    events::{self, History},
    message::Message,
    queue::{self, Filter, MAX_ROLLOUTS},
    receivers::{Clients, Receiver},
    restarts,
};

/// A receiver that hangs holds a worker until its timeout.
const WORKERS: usize = 64;
/// How often a missing Secret, a wrong Secret or a missing right is tried again. No watch reports when they are fixed.
const UNWATCHED_RETRY: Duration = Duration::from_secs(15);
const TEST_ID_BYTES: usize = 64;

struct Role {
    settings: Settings,
    clients: Clients,
}

pub(crate) fn controller(settings: Settings) -> Controller {
    let role = Arc::new(Role { settings, clients: Clients::default() });
    Controller::of("notifier", View::<Notifier>::all())
        .component("fairlead-notify")
        .workers(WORKERS)
        .reconcile(move |notifier, context| role.clone().reconcile(notifier, context))
}

impl Role {
    async fn reconcile(self: Arc<Self>, notifier: Notifier, context: Context) -> Result<Next, Failure> {
        let mut status = notifier.status.clone().unwrap_or_default();
        if status.observed_generation != notifier.metadata.generation {
            status.observed_generation = notifier.metadata.generation;
            delivery::reset(&mut status);
        }
        let queue_problem = queue_new_events(&notifier, &mut status, &context).await?;
        let receiver = Receiver::new(&notifier, &self.clients, &context).await;
        let secret_problem = receiver
            .as_ref()
            .err()
            .map(|error| Problem { reason: "InvalidSecret", message: error.to_string() });
        let problem = secret_problem.or(queue_problem);
        delivery::set_ready(&mut status, problem.as_ref(), Stamp::of(&notifier));
        let notifier = context.write_status(&notifier, &status).await?;

        let namespace = context.key().namespace().unwrap_or_default();
        let dashboard = &self.settings.dashboard_url;
        if let Some(id) = requested_test(&notifier, &status) {
            let now = whole_seconds(Timestamp::now());
            let message = Message::test(fingerprint(&[&id]), namespace, context.key().name(), dashboard, now);
            let error = match &receiver {
                Ok(receiver) => receiver.send(&message, None).await.err().map(|error| error.to_string()),
                Err(error) => Some(error.to_string()),
            };
            let result = TestResult { id, error };
            store_outcome(&notifier, problem.as_ref(), &context, |status| record_test(status, &result))
                .await?;
            return Ok(Next::after(Duration::ZERO));
        }
        let Ok(receiver) = receiver else { return Ok(Next::after(UNWATCHED_RETRY)) };
        let Some(notification) = status.queue.first() else { return Ok(Next::on_change()) };
        if let Some(Time(due)) = status.next_attempt_at.clone().filter(|due| due.0 > Timestamp::now()) {
            return Ok(Next::at(due));
        }

        let cursor =
            status.rollouts.iter().find(|one| one.kind == notification.kind && one.name == notification.name);
        let thread = cursor.and_then(|cursor| cursor.thread.as_ref());
        let outcome = receiver.send(&Message::new(notification, namespace, dashboard), thread).await;
        let now = Timestamp::now();
        // The edit below cannot return a result, so a copy of the status shows whether the message is dropped.
        let is_dropped = delivery::record_attempt(&mut status.clone(), notification, &outcome, now);
        let record =
            |status: &mut NotifierStatus| _ = delivery::record_attempt(status, notification, &outcome, now);
        store_outcome(&notifier, problem.as_ref(), &context, record).await?;
        if let (true, Err(error)) = (is_dropped, &outcome) {
            let Notification { event, name, version, .. } = notification;
            let text =
                format!("The event {} of {name} {version} was given up, because {error}", event.as_str());
            context.record(&notifier, &Event::warning("MessageDropped", text)).await;
        }
        Ok(Next::after(Duration::ZERO))
    }
}

/// Stores the outcome of a send even if the Notifier has been edited meanwhile, so that it is not sent again.
async fn store_outcome(
    notifier: &Notifier,
    problem: Option<&Problem>,
    context: &Context,
    edit: impl Fn(&mut NotifierStatus),
) -> Result<Notifier, Error> {
    let stamp = Stamp::of(notifier);
    let edit = |notifier: &mut Notifier| {
        let status = notifier.status.get_or_insert_default();
        edit(status);
        delivery::set_ready(status, problem, stamp);
    };
    context.update_status(notifier, edit).await
}

fn requested_test(notifier: &Notifier, status: &NotifierStatus) -> Option<String> {
    let id = truncate(notifier.annotations().get(TEST_ANNOTATION)?, TEST_ID_BYTES);
    status.test.as_ref().is_none_or(|last| last.id != id).then(|| id.into_owned())
}

/// Stores a test's result. A successful test also ends the backoff after earlier failures.
fn record_test(status: &mut NotifierStatus, result: &TestResult) {
    status.test = Some(result.clone());
    if result.error.is_none() {
        delivery::reset(status);
        status.last_error.clear();
        status.last_sent_at = Some(Time(whole_seconds(Timestamp::now())));
    }
}

/// Queues the namespace's new events. Returns the problem if that is impossible until a person fixes something.
async fn queue_new_events(
    notifier: &Notifier,
    status: &mut NotifierStatus,
    context: &Context,
) -> Result<Option<Problem>, Error> {
    let selector = match notifier.spec.selector.as_ref().map(Selector::new).transpose() {
        Ok(selector) => selector.unwrap_or_default(),
        Err(error) => {
            return Ok(Some(Problem {
                reason: "InvalidSpec",
                message: format!("spec.selector is invalid: {error}"),
            }));
        }
    };
    let histories = match histories(notifier, context).await {
        Err(error) if error.is_forbidden() => {
            context.wake_after(UNWATCHED_RETRY);
            return Ok(Some(Problem {
                reason: "Forbidden",
                message: format!("The rollouts cannot be read: {error}"),
            }));
        }
        histories => histories?,
    };
    if histories.len() > MAX_ROLLOUTS {
        let message = format!("The namespace has over {MAX_ROLLOUTS} rollouts; move some to another");
        return Ok(Some(Problem { reason: "TooManyRollouts", message }));
    }
    let filter = Filter { selector, spec: &notifier.spec, since: notifier.creation_timestamp() };
    queue::collect(status, &histories, &filter, &Time(whole_seconds(Timestamp::now())));
    Ok(None)
}

async fn histories(notifier: &Notifier, context: &Context) -> Result<Vec<History>, Error> {
    let namespace = context.key().namespace().unwrap_or_default();
    let fleets = View::<FleetRollout>::all().in_namespace(namespace).project(labels_of);
    let records = View::<FleetRecord>::all().in_namespace(namespace).project(transitions_of);
    let (labels, _) = list_and_watch(context, &fleets).await?;
    let mut labels: HashMap<String, Labels> = labels.into_iter().collect();
    // A rollout that is listed without events keeps its cursor.
    let without_events =
        |kind: SubjectKind, name: String| History { kind, name, labels: Labels::new(), events: Vec::new() };
    let (records, undecodable) = list_and_watch(context, &records).await?;
    let mut all =
        Vec::from_iter(undecodable.into_iter().map(|name| without_events(SubjectKind::FleetRollout, name)));
    for (name, events) in records {
        all.push(match labels.remove(&name) {
            Some(labels) => {
                History { kind: SubjectKind::FleetRollout, name, labels, events: events.to_vec() }
            }
            None => without_events(SubjectKind::FleetRollout, name),
        });
    }
    let (rollouts, undecodable) =
        list_and_watch(context, &View::<Rollout>::all().in_namespace(namespace).project(Arc::new)).await?;
    all.extend(undecodable.into_iter().map(|name| without_events(SubjectKind::Rollout, name)));
    if !rollouts.is_empty() {
        let (gates, _) =
            list_and_watch(context, &View::<RolloutGate>::all().in_namespace(namespace).project(Arc::new))
                .await?;
        let now = Timestamp::now();
        all.extend(rollouts.iter().map(|rollout| events::rollout_history(rollout, &gates, now)));
        let faults = rollouts.iter().filter_map(|rollout| events::fault(rollout.status.as_ref()?));
        let delays = faults.filter_map(|(_, notify_at)| now.duration_until(notify_at).try_into().ok());
        delays.for_each(|delay| context.wake_after(delay));
    }
    if notifier.spec.events.contains(&EventType::Restarted) {
        let (found, _) = list_and_watch(context, &restarts::view(namespace)).await?;
        all.push(restarts::history(found.into_iter().flatten().collect()));
    }
    Ok(all)
}

fn labels_of(rollout: FleetRollout) -> (String, Labels) {
    (rollout.name_any(), rollout.metadata.labels.unwrap_or_default())
}

fn transitions_of(record: FleetRecord) -> (String, Arc<[events::Event]>) {
    (record.name_any(), events::record_events(&record).into())
}

/// Lists a view, and requeues the Notifier when it changes. Also returns the names of objects that cannot be decoded.
/// A kind that is not installed gives two empty lists.
async fn list_and_watch<V: Cached>(
    context: &Context,
    view: &View<V>,
) -> Result<(Vec<V>, Vec<String>), Error> {
    let listing = match context.follow_all(view).await {
        Err(Error::NotServed(_)) => return Ok(Default::default()),
        reader => reader?.list(context.key().namespace()),
    };
    Ok((listing.items, listing.undecodable.iter().map(|one| one.key().name().to_owned()).collect()))
}
