//! The text of a notification, which is the same for every receiver. No I/O.

use fairlead_api::{
    fleet::{EventType, Notification, Reason, SubjectKind},
    text::quoted,
};
use jiff::Timestamp;
use reqwest::Url;

/// A message to send. Any of its text may come from a cluster, so receivers must escape it.
pub(crate) struct Message {
    pub(crate) id: String,
    pub(crate) at: Timestamp,
    pub(crate) namespace: String,
    /// What happened, and to which rollout.
    pub(crate) title: String,
    /// The details of the event.
    pub(crate) text: String,
    /// The rollout's page in the dashboard.
    pub(crate) link: Url,
    /// The command that the reader should run next.
    pub(crate) command: String,
    pub(crate) subject: Subject,
}

pub(crate) enum Subject {
    Event(Box<Notification>),
    /// A test of the Notifier with this name.
    Test(String),
}

impl Message {
    pub(crate) fn new(notification: &Notification, namespace: &str, dashboard: &Url) -> Self {
        let Notification { kind, name, .. } = notification;
        let mut link = dashboard.clone();
        if *kind != SubjectKind::Workload {
            link.set_fragment(Some(&format!("/rollouts/{kind}/{namespace}/{name}")));
        }
        Self {
            id: notification.id.clone(),
            at: notification.at.as_ref().map(|at| at.0).unwrap_or_default(),
            namespace: namespace.to_owned(),
            title: format!("{namespace}/{name}: {}", headline(notification)),
            text: notification.message.clone(),
            link,
            command: command(notification, namespace),
            subject: Subject::Event(Box::new(notification.clone())),
        }
    }

    pub(crate) fn test(id: String, namespace: &str, notifier: &str, dashboard: &Url, now: Timestamp) -> Self {
        Self {
            id,
            at: now,
            namespace: namespace.to_owned(),
            title: format!("A test of the Notifier {namespace}/{notifier}"),
            text: "Fairlead can reach this receiver.".to_owned(),
            link: dashboard.clone(),
            command: format!("fairlead status -n {namespace}"),
            subject: Subject::Test(notifier.to_owned()),
        }
    }

    pub(crate) fn notification(&self) -> Option<&Notification> {
        match &self.subject {
            Subject::Event(notification) => Some(notification),
            Subject::Test(_) => None,
        }
    }

    /// Whether a person should look at the event.
    pub(crate) fn needs_attention(&self) -> bool {
        let is_routine = |event| {
            matches!(
                event,
                EventType::Started | EventType::WavePassed | EventType::Succeeded | EventType::Restarted
            )
        };
        self.notification().is_some_and(|notification| !is_routine(notification.event))
    }
}

fn headline(notification: &Notification) -> String {
    let Notification { event, version, reason, .. } = notification;
    let release = if notification.catch_up { format!("the catch-up to {version}") } else { version.clone() };
    match (event, &notification.wave) {
        (EventType::Started, _) => format!("{release} has started"),
        (EventType::WavePassed, wave) => {
            format!("{release} has passed wave {}", wave.as_deref().unwrap_or_default())
        }
        (EventType::ApprovalNeeded, Some(wave)) => format!("{release} needs an approval for wave {wave}"),
        (EventType::ApprovalNeeded, None) => format!("{release} needs an approval"),
        (EventType::Stalled, _) => "the rollout is stalled".to_owned(),
        (EventType::Failed, _) => format!("{release} has failed"),
        (EventType::RolledBack, _) if *reason == Reason::WaveRolledBack => {
            format!("{release} was rolled back in one wave")
        }
        (EventType::RolledBack, _) if *reason == Reason::Rejected || notification.catch_up => {
            format!("{release} was rolled back")
        }
        (EventType::RolledBack, _) => "a rollback has ended".to_owned(),
        (EventType::Succeeded, _) if *reason == Reason::Partial => {
            format!("{release} has got through, with clusters left over")
        }
        (EventType::Succeeded, _) => format!("{release} has succeeded"),
        (EventType::Drifted, _) => "a cluster has drifted".to_owned(),
        (EventType::Unhealthy, _) => "the service is unhealthy".to_owned(),
        (EventType::Restarted, _) => "the workload was restarted".to_owned(),
    }
}

/// The command to suggest. An approval names the version, because a message may be read long after it was sent.
fn command(notification: &Notification, namespace: &str) -> String {
    let Notification { event, kind, name, version, wave, gate, .. } = notification;
    if let Some(workload) = &notification.workload {
        let group = workload.api_version.split('/').next().unwrap_or_default();
        let object = format!("{}.{group}/{name}", workload.kind.to_lowercase());
        return ["kubectl", "describe", "-n", namespace, "--", &object].map(quoted).join(" ");
    }
    let (verb, flags) = match (event, wave) {
        (EventType::ApprovalNeeded, Some(wave)) => ("approve", vec!["--wave", wave, "--version", version]),
        (EventType::ApprovalNeeded, None) => {
            ("approve", vec!["--gate", gate.as_deref().unwrap_or_default(), "--version", version])
        }
        (EventType::Started | EventType::WavePassed, _) => ("status", vec!["--watch"]),
        (EventType::Succeeded, _) if *kind == SubjectKind::FleetRollout => ("versions", Vec::new()),
        (EventType::Succeeded, _) => ("status", Vec::new()),
        _ => ("why", Vec::new()),
    };
    let object = format!("{}/{name}", kind.to_string().to_lowercase());
    let words = ["fairlead", verb, &object].into_iter().chain(flags).chain(["-n", namespace]);
    Vec::from_iter(words.map(quoted)).join(" ")
}
