//! CloudEvents from NATS and JetStream. The controller follows the Secret, and keeps a listener for each
//! subject and stream in it.

mod config;
mod dispatch;
mod listen;

use std::sync::Arc;

use fairlead_runtime::{Context, Controller, Error, Event, Failure, Next};
use fairlead_sveltos::{
    COMPONENT,
    location::{Location, follow_one, observed_context},
};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;

use self::{dispatch::Dispatcher, listen::Listener};
use crate::Agent;

/// The name of the Secret, and of its key.
const SECRET: &str = "sveltos-nats";

/// The listeners are restarted when any of these values changes.
#[derive(PartialEq)]
struct ListenerInputs {
    location: Location,
    /// The incarnation of the connection to the observed cluster.
    connection: u64,
    configuration: Vec<u8>,
}

/// The running listeners, which stop when they are dropped.
type Listening = Mutex<Option<(ListenerInputs, JoinSet<()>)>>;

pub(crate) fn controller(agent: &Arc<Agent>) -> Controller {
    let builder = Controller::of_keys("sveltos-nats").component(COMPONENT);
    builder.handle().enqueue(());
    let agent = agent.clone();
    let listening = Arc::<Listening>::default();
    builder.reconcile(move |(), context| {
        let agent = agent.clone();
        let listening = listening.clone();
        async move {
            let outcome = reconcile(&agent, &listening, &context).await;
            if let Err(failure) = &outcome
                && let Some(Error::UnknownCluster(_)) = failure.cause().downcast_ref()
            {
                listening.lock().take();
            }
            outcome
        }
    })
}

async fn reconcile(
    agent: &Arc<Agent>,
    listening: &Listening,
    context: &Context<()>,
) -> Result<Next, Failure> {
    let location = Location::current(&agent.settings, context).await?;
    let observed = observed_context(&agent.settings, context).await?;
    let Some(secret) = follow_one::<Secret>(&observed, &agent.settings.namespace, SECRET).await? else {
        listening.lock().take();
        return Ok(Next::on_change());
    };
    let text = secret.data.as_ref().and_then(|data| data.get(SECRET)).map(|text| text.0.clone());
    let brokers = text.as_deref().map_or(Err("it is missing".to_owned()), config::parse);
    let brokers = match brokers {
        Ok(brokers) => brokers,
        // The running listeners continue, so that a mistake in the Secret loses no event.
        Err(problem) => {
            let problem = format!("The key {SECRET} cannot be used: {problem}");
            observed.record(&secret, &Event::warning("InvalidConfiguration", &problem)).await;
            return Err(Failure::terminal(problem));
        }
    };
    let reports_context = location.reports_context(context).await?;
    let wanted = ListenerInputs {
        location,
        connection: observed.cluster().incarnation(),
        configuration: text.unwrap_or_default(),
    };
    let mut listening = listening.lock();
    if listening.as_ref().is_some_and(|(started_with, _)| *started_with == wanted) {
        return Ok(Next::on_change());
    }
    let (_, listeners) = listening.insert((wanted, JoinSet::new()));
    for broker in brokers.into_iter().map(Arc::new) {
        for channel in broker.channels.clone() {
            let name = channel.name().to_owned();
            let observed = observed.clone();
            let secret = secret.clone();
            let span = tracing::info_span!(parent: None, "messaging", channel = name);
            let dispatcher = Dispatcher::new(agent.clone(), location, reports_context.clone());
            let on_error = move |problem: String| {
                let observed = observed.clone();
                let secret = secret.clone();
                let event = Event::warning("NotListening", format!("{name}: {problem}"));
                tracing::warn!(error = problem, "not listening; retrying");
                async move { observed.record(&secret, &event).await }
            };
            let listener = Listener { agent: agent.clone(), broker: broker.clone(), channel, dispatcher };
            listeners.spawn(listener.run(on_error).instrument(span));
        }
    }
    Ok(Next::on_change())
}
