//! What the replicas say to each other when they share the members.
//!
//! The leader takes every step of every rollout, so a run has one writer. Each other replica is a follower: it reports
//! on its own members, receives their tasks, and sends back what it observes. None of that is stored. When a link
//! breaks, both ends forget what came over it, as a single operator does in a restart.

mod follower;
mod leader;
mod link;

use std::{sync::Arc, time::Duration};

use fairlead_runtime::{Controller, Replica};
use fairlead_tunnel::{Fingerprint, Stream, hub, replica};
use jiff::Timestamp;
use serde_json::json;

pub(crate) use self::{follower::Following, leader::Followers};
use crate::{
    Role,
    members::Id,
    peers::{Advertised, Purpose, Sharding, advertised},
};

/// How soon a replica dials the leader again.
const REDIAL: Duration = Duration::from_millis(500);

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
            Purpose::Follow(_) if self.following.is_active() => Some("it is not the leader".into()),
            Purpose::Follow(time) => link::clock_problem(Timestamp::now().duration_until(*time).abs()),
            Purpose::Connector(hello, _) => has_moved(&Id::from_hello(hello).fleet_name()),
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
