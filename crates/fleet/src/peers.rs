//! How one replica dials another, and for what.

use std::{io, sync::Arc};

use fairlead_runtime::{Fleet, Replica};
use fairlead_tunnel::{Fingerprint, Hello, Key, KeyError, Stream, replica};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

/// How the other replicas reach this one.
#[derive(Clone)]
pub struct Sharding {
    pub(crate) listener: Arc<TcpListener>,
    /// Generated anew for each process.
    pub(crate) key: Key,
}

/// What a replica's Lease says of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Advertised {
    pub(crate) address: String,
    pub(crate) key: Fingerprint,
}

/// What one replica dials another for.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// To follow the leader. It holds the follower's time, so that the leader can compare their clocks.
    Follow(Timestamp),
    /// To pass on a connector that has proved this key.
    Connector(Box<Hello>, Fingerprint),
    /// To send requests to a member that dials out, by its name in the fleet.
    Member(String),
}

/// Dials the other replicas.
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

pub(crate) fn advertised(replica: &Replica) -> Option<Advertised> {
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

    /// Waits until `owner` no longer owns the member. `None` stands for this process.
    pub(crate) async fn wait_until_moved(&self, owner: Option<&Replica>, member: &str) {
        let mut replicas = self.fleet.replicas();
        while replicas.other_owner(member).map(Replica::identity) == owner.map(Replica::identity) {
            replicas = self.fleet.replicas_after(&replicas).await;
        }
    }
}
