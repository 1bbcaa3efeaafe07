//! The members that dial out: who is admitted, and the connection that each has open.

pub(crate) mod listener;
mod slot;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fairlead_runtime::{Cluster, Context, Error, Store, View, provider::Candidate};
use fairlead_tunnel::{
    Fingerprint, Hello, Key, Refusal, Registration, Stream,
    hub::{self, Hub, Session},
    replica,
};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    core::{Expression, Selector},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;

use self::slot::{Slot, State};
use super::Id;
use crate::{
    COMPONENT, Role,
    peers::{Peers, Purpose},
};

/// A connector that does not answer within this time may be replaced by another process.
const LIVENESS_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Connectors {
    is_listening: bool,
    peers: Peers,
    /// `None` while this replica is a standby.
    key: Mutex<Option<Key>>,
    /// Whether `slots` has been filled, so that a connector without a slot is known not to be a member.
    is_listed: AtomicBool,
    slots: Mutex<HashMap<Id, Arc<Slot>>>,
    registrations: OnceLock<Store<Option<VersionedRegistration>>>,
}

/// A registration with its Secret's `resourceVersion`.
#[derive(Clone, PartialEq)]
struct VersionedRegistration(Registration, Option<String>);

fn secrets() -> View<Secret> {
    View::<Secret>::all().with_labels(Selector::from(Expression::Exists(Registration::LABEL.into())))
}

/// The parts of a registration that the provider needs. A new key must not make it list the fleet again.
#[derive(Clone, PartialEq)]
struct RegistrationSummary {
    registration: String,
    has_joined: bool,
    join_by: Option<Timestamp>,
}

fn summary(secret: Secret) -> Option<RegistrationSummary> {
    let Registration { id, key, join_by, .. } = Registration::stored_in(&secret)?;
    Some(RegistrationSummary { registration: id, has_joined: key.is_some(), join_by })
}

impl Connectors {
    pub(crate) fn new(is_listening: bool, peers: Peers) -> Self {
        Self {
            is_listening,
            peers,
            key: Mutex::default(),
            is_listed: AtomicBool::new(false),
            slots: Mutex::default(),
            registrations: OnceLock::new(),
        }
    }

    /// Cuts off the connectors of members that have moved. They dial again, and are passed on to their new replicas.
    pub(crate) fn release_moved(&self) {
        self.slots.lock().values().for_each(|slot| self.release_if_moved(slot));
    }

    fn release_if_moved(&self, slot: &Slot) {
        let is_connected = matches!(*slot.session.borrow(), State::Connected(..));
        let replicas = self.peers.fleet.replicas();
        if is_connected && (replicas.is_standby() || replicas.other_owner(&slot.id.fleet_name()).is_some()) {
            slot.set(State::Away);
        }
    }

    /// Passes another replica's requests to a connector, for as long as this replica owns the member.
    pub(crate) async fn serve_replica(&self, member: &str, stream: Box<dyn Stream>) {
        let Some(slot) = Id::parse(member).and_then(|id| self.slots.lock().get(&id).cloned()) else { return };
        tokio::select! {
            () = replica::serve_member(stream, &slot.client) => {}
            () = self.peers.wait_until_moved(None, member) => {}
        }
    }

    /// The provider's candidate for a member that dials out. Also keeps the member's slot in step with its
    /// registration.
    pub(super) async fn candidate(&self, id: &Id, context: &Context<()>) -> Candidate {
        let broken = |problem: String| Candidate::broken(id.fleet_name(), problem);
        if !self.is_listening {
            return broken(
                "it dials out, and the operator does not listen; set the chart's connectors.url".into(),
            );
        }
        let secret = Registration::secret_name(&id.name);
        let stored = context.follow(&secrets().project(summary), Some(&id.namespace), &secret).await;
        let RegistrationSummary { registration, has_joined, join_by } = match stored {
            Ok(Some(Some(summary))) => summary,
            Ok(_) => {
                self.slots.lock().remove(id).inspect(|slot| slot.set(State::Removed));
                let command = format!("fairlead cluster add {} --dial-out", id.name);
                return broken(format!(
                    "the Secret {}/{secret} has no registration; run `{command}` again",
                    id.namespace
                ));
            }
            Err(error) => return broken(error.to_string()),
        };
        let mut slots = self.slots.lock();
        let slot = slots.entry(id.clone()).or_insert_with(|| Slot::new(id, &registration, &self.peers));
        if slot.registration != registration {
            let earlier = std::mem::replace(slot, Slot::new(id, &registration, &self.peers));
            earlier.set(State::Removed);
        }
        slot.session.send_modify(|state| {
            if let State::NeverJoined(_) | State::Away = state {
                *state = if has_joined { State::Away } else { State::NeverJoined(join_by) };
            }
        });
        match format!("connector://connectors/{}/{}/{registration}", id.namespace, id.name).parse() {
            Ok(address) => Candidate::with_client(id.fleet_name(), address, slot.client.clone()),
            Err(_) => {
                broken(format!("the registration in the Secret {}/{secret} is not valid", id.namespace))
            }
        }
    }

    /// Disconnects the connectors of all members but these.
    pub(super) fn retain(&self, members: &HashSet<&Id>) {
        self.slots
            .lock()
            .extract_if(|id, _| !members.contains(id))
            .for_each(|(_, slot)| slot.set(State::Removed));
        self.is_listed.store(true, Ordering::Relaxed);
    }

    /// Admits a connector or refuses it. Returns the fingerprint of the token that it joined with.
    async fn decide(
        &self,
        slot: &Slot,
        hello: &Hello,
        key: Fingerprint,
        hub: &Cluster,
        latency: Duration,
    ) -> Result<Option<Fingerprint>, Refusal> {
        let undecided = |error: Error| {
            tracing::warn!(namespace = hello.namespace, name = hello.name, %error, "a connector's registration cannot be used");
            Refusal::TryAgain
        };
        let stored = |secret: Secret| {
            Some(VersionedRegistration(Registration::stored_in(&secret)?, secret.resource_version()))
        };
        let registrations = self.registrations.get_or_init(|| hub.store(&secrets().project(stored)));
        let secret = Registration::secret_name(&hello.name);
        let found = registrations.fresh().await.map_err(undecided)?.get(Some(&hello.namespace), &secret);
        let VersionedRegistration(before, version) =
            found.ok().flatten().flatten().ok_or(Refusal::NotAMember)?;
        if before.id != slot.registration {
            return Err(Refusal::TryAgain);
        }
        let after = before.admit(hello, key, Timestamp::now())?;
        let present = slot.session.borrow().clone();
        let is_same_join = matches!(present, State::Connected(_, token) if token == after.joined_with);

        // Two clusters that took turns under one name would each be verified by the other's Pods.
        if let Some(other) =
            present.open_session().filter(|other| is_same_join && other.instance() != hello.instance)
            && timeout(LIVENESS_WAIT + latency, other.is_alive()).await == Ok(true)
        {
            return Err(Refusal::AlreadyConnected);
        }
        if after != before {
            // The resourceVersion makes a token work only once, even for two connectors at the same moment.
            let data = json!({ Registration::KEY: ByteString(json!(after).to_string().into_bytes()) });
            let patch = json!({ "metadata": { "resourceVersion": version }, "data": data });
            let params = PatchParams { field_manager: Some(COMPONENT.into()), ..PatchParams::default() };
            let secrets = Api::<Secret>::namespaced(hub.client(), &hello.namespace);
            secrets
                .patch(&secret, &params, &Patch::Merge(patch))
                .await
                .map_err(|error| undecided(error.into()))?;
        }
        // The connector with the earlier key is disconnected, even if the new connection then fails.
        if !is_same_join {
            slot.set(State::Away);
        }
        Ok(after.joined_with)
    }
}

impl Hub for Role {
    type Admitted = (Arc<Slot>, Option<Fingerprint>);

    fn key(&self) -> Option<Key> {
        let is_ready =
            self.connectors.is_listed.load(Ordering::Relaxed) && !self.fleet.replicas().is_standby();
        self.connectors.key.lock().clone().filter(|_| is_ready)
    }

    fn forward_to_owner(
        &self,
        hello: &Hello,
        key: Fingerprint,
        stream: Box<dyn Stream>,
    ) -> Option<Box<dyn Stream>> {
        let id = Id::from_hello(hello);
        let member = id.fleet_name();
        // An unknown connector is refused here, so it costs the other replicas nothing.
        let is_member = self.connectors.slots.lock().contains_key(&id);
        let Some(owner) = self.fleet.replicas().other_owner(&member).filter(|_| is_member).cloned() else {
            return Some(stream);
        };
        let peers = self.peers.clone();
        let purpose = Purpose::Connector(Box::new(hello.clone()), key);
        tokio::spawn(async move {
            match Box::pin(peers.dial(&owner, &purpose)).await {
                Ok(onward) => tokio::select! {
                    () = replica::relay(stream, onward) => {}
                    () = peers.wait_until_moved(Some(&owner), &member) => {}
                },
                Err(error) => {
                    tracing::debug!(member, %error, "a connector cannot be passed on to its replica");
                    hub::ask_to_retry(stream).await;
                }
            }
        });
        None
    }

    async fn admit(&self, hello: &Hello, key: Fingerprint) -> Result<Self::Admitted, Refusal> {
        let id = Id::from_hello(hello);
        let slot = self.connectors.slots.lock().get(&id).cloned().ok_or(Refusal::NotAMember)?;
        let latency = self.fleet.get(&id.fleet_name()).map(|member| member.latency()).unwrap_or_default();
        let decided = self.connectors.decide(&slot, hello, key, self.fleet.local(), latency).await;
        match &decided {
            // Anyone can cause this, and so does a connector that begins with a key that the hub does not have yet.
            Err(refusal @ Refusal::UnknownKey { .. }) => {
                tracing::debug!(name = id.name, %refusal, "a connector was refused")
            }
            Err(Refusal::TryAgain) | Ok(_) => {}
            Err(refusal) => {
                tracing::warn!(namespace = id.namespace, name = id.name, %refusal, "a connector was refused")
            }
        }
        decided.map(|token| (slot, token))
    }

    fn attach(&self, (slot, token): Self::Admitted, session: Session) {
        tracing::info!(namespace = slot.id.namespace, name = slot.id.name, "a connector has connected");
        slot.set(State::Connected(session, token));
        self.connectors.release_if_moved(&slot);
        self.fleet.get(&slot.id.fleet_name()).iter().for_each(Cluster::probe_now);
    }
}
