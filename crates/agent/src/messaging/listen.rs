//! Reads one subject or stream, for as long as the configuration stands.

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
    event::CloudEvent,
    post::{Fate, Post},
};
use crate::Agent;

const CONSUMER: &str = "sveltos-agent";
const BATCH: usize = 64;
const REDELIVERY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const RETRIES: Backoff = Backoff::doubling(Duration::from_millis(250), LONGEST_RETRY);
/// Plain NATS never sends a message again, so one that is refused is tried for this long.
const PATIENCE: Duration = Duration::from_secs(5);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Listener {
    pub(super) agent: Arc<Agent>,
    pub(super) broker: Arc<Broker>,
    pub(super) channel: Channel,
    pub(super) post: Post,
}

impl Listener {
    /// `complain` is told of each new reason for not listening.
    pub(super) async fn run<F: Future<Output = ()>>(mut self, complain: impl Fn(String) -> F) {
        let (mut failures, mut told) = (0, None);
        loop {
            let began = Instant::now();
            let problem = self
                .listen()
                .await
                .err()
                .map_or("the broker ended the subscription".to_owned(), |e| e.to_string());
            if began.elapsed() > LONGEST_RETRY {
                (failures, told) = (0, None);
            }
            if told.as_ref() != Some(&problem) {
                complain(problem.clone()).await;
                told = Some(problem);
            }
            sleep(RETRIES.delay(failures)).await;
            failures += 1;
        }
    }

    /// The client mends a broken connection by itself. This returns for anything else.
    async fn listen(&mut self) -> Result<(), BoxError> {
        let agent = self.agent.clone();
        let options = self.broker.options().event_callback(move |event| {
            match event {
                async_nats::Event::SlowConsumer(_) => agent.metrics.message("lost"),
                async_nats::Event::Disconnected => {
                    tracing::warn!("the connection to the broker broke; reconnecting")
                }
                _ => {}
            }
            async {}
        });
        // Its fuller text may quote the address, which may hold a password.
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
        let mut batches = client.subscribe(subject).await?.ready_chunks(BATCH);
        client.flush().await?;
        tracing::info!("listening for CloudEvents");
        let mut refused_since = None;
        while let Some(batch) = batches.next().await {
            let mut waiting: Vec<_> = batch.iter().collect();
            while !waiting.is_empty() {
                let fates = self.deliver(&waiting).await;
                // A report that stays full must not hold up the others' events for good.
                refused_since =
                    refused_since.or(Some(Instant::now())).filter(|_| fates.contains(&Fate::Refused));
                let gives_up = refused_since.is_some_and(|since: Instant| since.elapsed() >= PATIENCE);
                let settled = fates.iter().filter(|fate| gives_up || **fate != Fate::Refused);
                settled.for_each(|fate| self.count(*fate, "lost"));
                let mut fates = fates.into_iter();
                waiting.retain(|_| fates.next() == Some(Fate::Refused) && !gives_up);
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
                    // Or the events that one source refuses would come to block all others.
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
        // A server before 2.10 ignores a list of filters.
        let filters = if let Channel::Stream(_, Some(subjects)) = &self.channel {
            subjects.clone()
        } else {
            Vec::new()
        };
        let mut batches = consumer
            .stream()
            .max_messages_per_batch(BATCH)
            .heartbeat(PATIENCE)
            .messages()
            .await?
            .ready_chunks(BATCH);
        tracing::info!("listening for CloudEvents");
        while let Some(batch) = batches.next().await {
            let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            let is_ours = |message: &&jetstream::Message| {
                filters.is_empty() || filters.iter().any(|f| covers(f, &message.subject))
            };
            let (ours, others): (Vec<_>, Vec<_>) = batch.iter().partition(is_ours);
            let fates = self.deliver(&ours.iter().map(|message| &message.message).collect::<Vec<_>>()).await;
            for (message, fate) in
                ours.into_iter().zip(fates).chain(others.into_iter().map(|other| (other, Fate::Unwanted)))
            {
                self.count(fate, "refused");
                let answer = match fate {
                    Fate::Unwanted | Fate::Stored => AckKind::Ack,
                    Fate::Unusable => AckKind::Term,
                    Fate::Refused => AckKind::Nak(Some(REDELIVERY)),
                };
                message.ack_with(answer).await?;
            }
        }
        Ok(())
    }

    async fn deliver(&mut self, messages: &[&async_nats::Message]) -> Vec<Fate> {
        let events: Vec<_> =
            messages.iter().map(|message| CloudEvent::parse(&message.subject, &message.payload)).collect();
        let mut fates = self
            .post
            .deliver(self.channel.name(), &Vec::from_iter(events.iter().flatten()))
            .await
            .into_iter();
        events
            .iter()
            .map(|event| event.as_ref().and_then(|_| fates.next()).unwrap_or(Fate::Unusable))
            .collect()
    }

    fn count(&self, fate: Fate, if_refused: &'static str) {
        self.agent.metrics.message(match fate {
            Fate::Unwanted => "unwanted",
            Fate::Stored => "stored",
            Fate::Unusable => "unusable",
            Fate::Refused => if_refused,
        });
    }
}

/// Whether a subject falls under a filter, in which `*` is one word and `>` all the rest.
fn covers(filter: &str, subject: &str) -> bool {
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
        let covered = |filter| ["a", "a.b", "a.b.c", "x.b"].map(|subject| super::covers(filter, subject));
        assert_eq!(covered("a.b"), [false, true, false, false]);
        assert_eq!(covered("*.b"), [false, true, false, true]);
        assert_eq!(covered("a.>"), [false, true, true, false]);
    }
}
