//! The services that take messages.

mod github;
mod http;
mod revision;
mod secret;
mod slack;
mod teams;
mod webhook;

use fairlead_api::fleet::{Notification, Notifier, NotifierSpec, Thread};
use fairlead_oci::DigestResolver;
use fairlead_runtime::Context;

use self::{
    github::GitHub,
    http::Http,
    secret::{SecretError, SecretKeys},
    slack::Slack,
    teams::Teams,
    webhook::Webhook,
};
use crate::{
    delivery::{SendError, Sent},
    message::Message,
};

/// Whether the Notifier asks for this event, and its receiver has a use for it.
pub(crate) fn should_notify(spec: &NotifierSpec, notification: &Notification) -> bool {
    (spec.events.is_empty() || spec.events.contains(&notification.event))
        && (spec.github.is_none() || github::deployment_state(notification).is_some())
}

/// The connections that all Notifiers share.
#[derive(Default)]
pub(crate) struct Clients {
    http: Http,
    registries: DigestResolver,
}

/// A Notifier's receiver, configured from the current content of its Secret.
pub(crate) struct Receiver<'a> {
    service: Service<'a>,
    clients: &'a Clients,
    context: &'a Context,
}

enum Service<'a> {
    Webhook(Webhook),
    Slack(Slack),
    Teams(Teams),
    GitHub(GitHub<'a>),
}

impl<'a> Receiver<'a> {
    pub(crate) async fn new(
        notifier: &'a Notifier,
        clients: &'a Clients,
        context: &'a Context,
    ) -> Result<Self, SecretError> {
        let service = match &notifier.spec {
            NotifierSpec { webhook: Some(spec), .. } => {
                Service::Webhook(Webhook::new(&SecretKeys::read(&spec.secret_ref, context).await?)?)
            }
            NotifierSpec { slack: Some(spec), .. } => {
                Service::Slack(Slack::new(spec, &SecretKeys::read(&spec.secret_ref, context).await?)?)
            }
            NotifierSpec { teams: Some(spec), .. } => {
                Service::Teams(Teams::new(&SecretKeys::read(&spec.secret_ref, context).await?)?)
            }
            NotifierSpec { github: Some(spec), .. } => {
                Service::GitHub(GitHub::new(spec, &SecretKeys::read(&spec.secret_ref, context).await?)?)
            }
            _ => return Err(SecretError::NoReceiver),
        };
        Ok(Self { service, clients, context })
    }

    /// Sends a message. `thread` comes from the [`Sent`] of the rollout's previous message.
    pub(crate) async fn send(&self, message: &Message, thread: Option<&Thread>) -> Result<Sent, SendError> {
        let client = self.clients.http.client().await?;
        match &self.service {
            Service::Webhook(webhook) => webhook.send(client, message).await,
            Service::Slack(slack) => slack.send(client, message, thread).await,
            Service::Teams(teams) => teams.send(client, message).await,
            Service::GitHub(github) => {
                github.send(client, message, thread, &self.clients.registries, self.context).await
            }
        }
    }
}

#[cfg(test)]
fn hostile_message() -> Message {
    use fairlead_api::fleet::{EventType, Notification};
    let text = "<!channel> <@U123> @here <at>kim</at> [a](https://x.example) *b* {{DATE(2027-01-01T00:00:00Z)}} &amp;";
    let notification = Notification {
        event: EventType::Failed,
        name: "web".into(),
        version: "<!here>".into(),
        message: text.into(),
        ..Notification::default()
    };
    Message::new(&notification, "shop", &"https://fairlead.example".parse().unwrap())
}
