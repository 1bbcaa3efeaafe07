//! Reads one subject or stream until the configuration changes.

use std::{sync::Arc, time::Duration};

use async_nats::{
    Client,
    jetstream::{
        self, AckKind,
        consumer::{AckPolicy, PullConsumer, pull},
    },
};
use fairlead_runtime::Backoff;
use futures::StreamExt;
use tokio::time::{Instant, sleep};

use super::{
    config::{Broker, Channel},
    dispatch::{Dispatcher, Outcome},
};
use crate::{Agent, cloud_event::CloudEvent};

const CONSUMER: &str = "sveltos-agent";
const BATCH_SIZE: usize = 64;
const HEARTBEAT: Duration = Duration::from_secs(5);
const REDELIVERY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const RETRIES: Backoff = Backoff::doubling(Duration::from_millis(250), LONGEST_RETRY);
/// Plain NATS never redelivers, so the listener itself retries a refused message for this long.
const RETRY_WINDOW: Duration = Duration::from_secs(5);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Listener {
    pub(super) agent: Arc<Agent>,
    pub(super) broker: Arc<Broker>,
    pub(super) channel: Channel,
    pub(super) dispatcher: Dispatcher,
}

impl Listener {
    /// Listens for ever. Calls `on_error` whenever listening fails for a new reason.
    pub(super) async fn run<F: Future<Output = ()>>(mut self, on_error: impl Fn(String) -> F) {
        let mut failures = 0;
        let mut last_problem = None;
        loop {
            let began = Instant::now();
            let problem = self
                .listen()
                .await
                .err()
                .map_or("the broker ended the subscription".to_owned(), |e| e.to_string());
            if began.elapsed() > LONGEST_RETRY {
                failures = 0;
                last_problem = None;
            }
            if last_problem.as_ref() != Some(&problem) {
                on_error(problem.clone()).await;
                last_problem = Some(problem);
            }
            sleep(RETRIES.delay(failures)).await;
            failures += 1;
        }
    }

    /// The client reconnects by itself, so this returns only for other failures.
    async fn listen(&mut self) -> Result<(), BoxError> {
        let agent = self.agent.clone();
        let options = self.broker.options().event_callback(move |event| {
            match event {
                async_nats::Event::SlowConsumer(_) => agent.metrics.count_message("lost"),
                async_nats::Event::Disconnected => {
                    tracing::warn!("the connection to the broker broke; reconnecting")
                }
                _ => {}
            }
            async {}
        });
        // The error's full text may quote the address, which may hold a password.
        let client = options
            .connect(&self.broker.servers[..])
            .await
            .map_err(|error| format!("no connection: {}", error.kind()))?;
        match self.channel.clone() {
            Channel::Subject(subject) => self.subscribe(client, subject).await,
            Channel::Stream(stream, subjects) => self.consume(client, stream, subjects).await,
        }
    }

    async fn subscribe(&mut self, client: Client, subject: String) -> Result<(), BoxError> {
        let mut batches = client.subscribe(subject).await?.ready_chunks(BATCH_SIZE);
        client.flush().await?;
        tracing::info!("listening for CloudEvents");
        let mut refused_since = None;
        while let Some(batch) = batches.next().await {
            let mut waiting: Vec<_> = batch.iter().collect();
            while !waiting.is_empty() {
                let outcomes = self.deliver(&waiting).await;
                // A report that stays full must not block other sources' events for ever.
                if outcomes.contains(&Outcome::Refused) {
                    refused_since.get_or_insert_with(Instant::now);
                } else {
                    refused_since = None;
                }
                let gives_up = refused_since.is_some_and(|since: Instant| since.elapsed() >= RETRY_WINDOW);
                let settled = outcomes.iter().filter(|outcome| gives_up || **outcome != Outcome::Refused);
                settled.for_each(|outcome| self.count(*outcome, "lost"));
                let mut outcomes = outcomes.into_iter();
                waiting.retain(|_| outcomes.next() == Some(Outcome::Refused) && !gives_up);
                if !waiting.is_empty() {
                    sleep(RETRIES.delay(0)).await;
                }
            }
        }
        Ok(())
    }

    async fn consume(
        &mut self,
        client: Client,
        stream: String,
        subjects: Option<Vec<String>>,
    ) -> Result<(), BoxError> {
        let stream = jetstream::new(client).get_stream(stream).await?;
        let consumer: PullConsumer = match subjects {
            None => stream.get_consumer(CONSUMER).await?,
            Some(subjects) => {
                let mut config = pull::Config {
                    durable_name: Some(CONSUMER.into()),
                    ack_policy: AckPolicy::Explicit,
                    // With a limit, the events that one source refuses would eventually block all others.
                    max_ack_pending: -1,
                    ..Default::default()
                };
                match <[String; 1]>::try_from(subjects) {
                    Ok([only]) => config.filter_subject = only,
                    Err(subjects) => config.filter_subjects = subjects,
                }
                stream.get_or_create_consumer(CONSUMER, config).await?
            }
        };
        // A server before 2.10 ignores a list of filters, so they are applied here too.
        let filters = if let Channel::Stream(_, Some(subjects)) = &self.channel {
            subjects.clone()
        } else {
            Vec::new()
        };
        let mut batches = consumer
            .stream()
            .max_messages_per_batch(BATCH_SIZE)
            .heartbeat(HEARTBEAT)
            .messages()
            .await?
            .ready_chunks(BATCH_SIZE);
        tracing::info!("listening for CloudEvents");
        while let Some(batch) = batches.next().await {
            let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            let is_ours = |message: &&jetstream::Message| {
                filters.is_empty() || filters.iter().any(|f| matches_filter(f, &message.subject))
            };
            let (ours, others): (Vec<_>, Vec<_>) = batch.iter().partition(is_ours);
            let outcomes =
                self.deliver(&ours.iter().map(|message| &message.message).collect::<Vec<_>>()).await;
            let unwanted = others.into_iter().map(|other| (other, Outcome::Unwanted));
            for (message, outcome) in ours.into_iter().zip(outcomes).chain(unwanted) {
                self.count(outcome, "refused");
                let answer = match outcome {
                    Outcome::Unwanted | Outcome::Stored => AckKind::Ack,
                    Outcome::Unusable => AckKind::Term,
                    Outcome::Refused => AckKind::Nak(Some(REDELIVERY_DELAY)),
                };
                message.ack_with(answer).await?;
            }
        }
        Ok(())
    }

    async fn deliver(&mut self, messages: &[&async_nats::Message]) -> Vec<Outcome> {
        let events: Vec<_> =
            messages.iter().map(|message| CloudEvent::parse(&message.subject, &message.payload)).collect();
        let valid = Vec::from_iter(events.iter().flatten());
        let mut outcomes = self.dispatcher.deliver(self.channel.name(), &valid).await.into_iter();
        events
            .iter()
            .map(|event| event.as_ref().and_then(|_| outcomes.next()).unwrap_or(Outcome::Unusable))
            .collect()
    }

    fn count(&self, outcome: Outcome, refused_label: &'static str) {
        self.agent.metrics.count_message(match outcome {
            Outcome::Unwanted => "unwanted",
            Outcome::Stored => "stored",
            Outcome::Unusable => "unusable",
            Outcome::Refused => refused_label,
        });
    }
}

/// Whether a subject falls under a filter, in which `*` is one word and `>` all the rest.
fn matches_filter(filter: &str, subject: &str) -> bool {
    let mut words = subject.split('.');
    for part in filter.split('.') {
        match words.next() {
            Some(_) if part == ">" => return true,
            Some(word) if part == "*" || part == word => {}
            _ => return false,
        }
    }
    words.next().is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_is_one_word_and_an_arrow_at_least_one() {
        let covered =
            |filter| ["a", "a.b", "a.b.c", "x.b"].map(|subject| super::matches_filter(filter, subject));
        assert_eq!(covered("a.b"), [false, true, false, false]);
        assert_eq!(covered("*.b"), [false, true, false, true]);
        assert_eq!(covered("a.>"), [false, true, true, false]);
    }
}
