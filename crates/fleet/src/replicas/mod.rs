//! What the replicas say to each other when they share the members.
//!
//! The leader takes every step of every rollout, so a run has one writer. Each other replica is a follower: it tells the
//! leader how its own members are, is sent their tasks, and sends back what it observes. None of that is stored. When a
//! link breaks, both ends forget what came over it, as a single operator does in a restart.

mod follower;
mod leader;
mod link;

use std::{io, sync::Arc, time::Duration};

use fairlead_runtime::{Controller, Fleet, Replica};
use fairlead_tunnel::{Fingerprint, Hello, Key, KeyError, Stream, hub, replica};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;

pub(crate) use self::{follower::Following, leader::Followers};
use crate::{Role, members::Id};

/// How soon a replica dials the leader again.
const REDIAL: Duration = Duration::from_millis(500);

/// How the other replicas reach this one.
#[derive(Clone)]
pub struct Sharding {
    listener: Arc<TcpListener>,
    /// It lasts as long as the process.
    key: Key,
}

/// What a replica's Lease says of it.
#[derive(Serialize, Deserialize)]
struct Advertised {
    address: String,
    key: Fingerprint,
}

/// What one replica dials another for.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// To follow the leader. It has the follower's time.
    Follow(Timestamp),
    /// To pass on a connector that has proved this key.
    Connector(Box<Hello>, Fingerprint),
    /// To send requests to a member that dials out, by its name in the fleet.
    Member(String),
}

/// The way to the other replicas.
#[derive(Clone)]
pub(crate) struct Peers {
    pub(crate) fleet: Fleet,
    key: Option<Key>,
}

impl Sharding {
    /// The listener's own address must lead to it from the other replicas.
    ///
    /// # Errors
    ///
    /// If no key can be generated.
    pub fn new(listener: TcpListener) -> Result<Self, KeyError> {
        Ok(Self { listener: Arc::new(listener), key: Key::generate()? })
    }
}

impl std::fmt::Debug for Sharding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sharding").field("listener", &self.listener).finish_non_exhaustive()
    }
}

fn advertised(replica: &Replica) -> Option<Advertised> {
    serde_json::from_str(replica.advertised()).ok()
}

impl Peers {
    pub(crate) fn new(fleet: Fleet, sharding: Option<&Sharding>) -> Self {
        Self { fleet, key: sharding.map(|sharding| sharding.key.clone()) }
    }

    pub(crate) async fn dial(&self, other: &Replica, purpose: &Purpose) -> io::Result<Box<dyn Stream>> {
        let (Advertised { address, key }, own) = advertised(other)
            .zip(self.key.as_ref())
            .ok_or_else(|| io::Error::other("its Lease has no address"))?;
        let dialled = replica::dial(&address, key, own, purpose).await;
        dialled.map_err(|error| io::Error::other(format!("{address}: {error}")))
    }

    /// Waits until the member no longer falls to this replica. `None` stands for the process itself.
    pub(crate) async fn moved_from(&self, owner: Option<&Replica>, member: &str) {
        let mut replicas = self.fleet.replicas();
        while replicas.other_owner(member).map(Replica::identity) == owner.map(Replica::identity) {
            replicas = self.fleet.replicas_after(&replicas).await;
        }
    }
}

impl replica::Listener for Role {
    type Purpose = Purpose;

    fn identify(&self, key: Fingerprint) -> Option<String> {
        let has_key = |other: &&Replica| advertised(other).is_some_and(|advertised| advertised.key == key);
        self.fleet.replicas().others().find(has_key).map(|other| other.identity().to_owned())
    }

    fn refusal_reason(&self, purpose: &Purpose) -> Option<String> {
        let has_moved = |member: &str| {
            self.fleet.replicas().other_owner(member).map(|_| "the member has moved".to_owned())
        };
        match purpose {
            Purpose::Follow(_) if self.following.is_on() => Some("it is not the leader".into()),
            Purpose::Follow(time) => link::clock_problem(Timestamp::now().duration_until(*time).abs()),
            Purpose::Connector(hello, _) => has_moved(&Id::of_connector(hello).in_fleet()),
            Purpose::Member(member) => has_moved(member),
        }
    }

    async fn serve(self: Arc<Self>, replica: String, purpose: Purpose, stream: Box<dyn Stream>) {
        match purpose {
            Purpose::Follow(_) => leader::serve(&self, replica, stream).await,
            Purpose::Connector(hello, key) => {
                if let Err(error) = hub::admit(stream, *hello, key, &*self).await {
                    tracing::debug!(replica, %error, "a connector that was passed on has gone");
                }
            }
            Purpose::Member(member) => self.connectors.serve_replica(&member, stream).await,
        }
    }
}

/// Returns the controller that keeps a follower's report on its members.
pub(crate) fn start(sharding: &Sharding, role: &Arc<Role>) -> Controller {
    let Sharding { listener, key } = sharding.clone();
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, tls = true, "serving replicas");
        let own = Advertised { address: address.to_string(), key: key.fingerprint() };
        role.fleet.advertise(&json!(own).to_string());
    }
    let listening = role.clone();
    tokio::spawn(async move {
        let Err(error) = replica::serve(&listener, &key, listening).await;
        tracing::error!(%error, "replicas cannot be served");
    });
    tokio::spawn(follower::follow(role.clone()));
    tokio::spawn(track_replicas(role.clone()));
    follower::controller(role)
}

async fn track_replicas(role: Arc<Role>) {
    let mut replicas = role.fleet.replicas();
    loop {
        replicas = role.fleet.replicas_after(&replicas).await;
        role.connectors.release_moved();
        if replicas.works_in("") {
            leader::note_replicas(&role, &replicas);
        }
    }
}
