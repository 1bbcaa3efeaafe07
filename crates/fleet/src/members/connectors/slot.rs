//! The connection of one member that dials out.

use std::{io, sync::Arc, time::Duration};

use fairlead_runtime::Replica;
use fairlead_tunnel::{Fingerprint, hub::Session};
use http::{Request, Response};
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::{Client, client::Body};
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};
use tower::BoxError;

use crate::{
    members::Id,
    peers::{Peers, Purpose},
};

/// A request waits this long for a connector, so that a change of leader does not make the member unhealthy. It is
/// shorter than a probe's timeout, so that the member's status shows the cause.
const RECONNECT_WAIT: Duration = Duration::from_secs(4);

/// Holds one member's connection. It lasts as long as the registration keeps its ID.
pub(crate) struct Slot {
    pub(super) id: Id,
    pub(super) registration: String,
    pub(super) session: Arc<watch::Sender<State>>,
    pub(super) client: Client,
}

#[derive(Clone)]
pub(super) enum State {
    /// No connector has joined yet. It holds the time at which the join token expires.
    NeverJoined(Option<Timestamp>),
    Away,
    /// It holds the fingerprint of the token that the connector joined with. The session may have ended since.
    Connected(Session, Option<Fingerprint>),
    Removed,
}

impl State {
    pub(super) fn open_session(&self) -> Option<Session> {
        match self {
            Self::Connected(session, _) if !session.is_closed() => Some(session.clone()),
            _ => None,
        }
    }

    fn why_absent(&self, name: &str) -> String {
        match self {
            Self::NeverJoined(Some(deadline)) if *deadline < Timestamp::now() => format!(
                "its connector has not joined, and the token expired at {deadline:.0}; run `fairlead cluster add {name} --dial-out` again"
            ),
            Self::NeverJoined(_) => {
                "its connector has not joined yet; see the log of the Deployment fairlead/connector there"
                    .into()
            }
            Self::Away | Self::Connected(..) => {
                "its connector is not connected; see the log of the Deployment fairlead/connector there"
                    .into()
            }
            Self::Removed => "its connector is no longer registered".into(),
        }
    }
}

impl Slot {
    pub(super) fn new(id: &Id, registration: &str, peers: &Peers) -> Arc<Self> {
        let session = Arc::new(watch::Sender::new(State::Away));
        let route = Arc::new(Route {
            id: id.clone(),
            states: session.clone(),
            peers: peers.clone(),
            through: Mutex::default(),
        });
        let client = Client::new(tower::service_fn(move |request| route.clone().send(request)), "default");
        Arc::new(Self { id: id.clone(), registration: registration.to_owned(), session, client })
    }

    /// Sets the state, and closes the earlier connection. A removed slot stays removed.
    pub(super) fn set(&self, state: State) {
        self.session.send_modify(|present| {
            let ended =
                if matches!(present, State::Removed) { state } else { std::mem::replace(present, state) };
            ended.open_session().inspect(Session::close);
        });
    }
}

/// How a request gets to a slot's connector.
struct Route {
    id: Id,
    states: Arc<watch::Sender<State>>,
    peers: Peers,
    /// The session with the member's owner, if that is another replica. Its instance is that replica's identity.
    through: Mutex<Option<Session>>,
}

impl Route {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let replicas = self.peers.fleet.replicas();
        let session = match replicas.other_owner(&self.id.fleet_name()) {
            Some(owner) => Box::pin(self.session_with(owner)).await?,
            None => self.own_session().await?,
        };
        session.send(request).await
    }

    async fn own_session(&self) -> Result<Session, String> {
        let is_decided = |state: &State| state.open_session().is_some() || matches!(state, State::Removed);
        let _ = timeout(RECONNECT_WAIT, self.states.subscribe().wait_for(is_decided)).await;
        let state = self.states.borrow();
        state.open_session().ok_or_else(|| state.why_absent(&self.id.name))
    }

    async fn session_with(&self, owner: &Replica) -> io::Result<Session> {
        let mut through = self.through.lock().await;
        if let Some(open) =
            through.as_ref().filter(|open| !open.is_closed() && open.instance() == owner.identity())
        {
            return Ok(open.clone());
        }
        through.take().inspect(Session::close);
        let stream = self.peers.dial(owner, &Purpose::Member(self.id.fleet_name())).await?;
        Ok(through.insert(Session::start(stream, owner.identity().to_owned()).await?).clone())
    }
}
