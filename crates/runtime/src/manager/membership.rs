//! A replica's own Lease, and what the other replicas' Leases say.
//!
//! A replica names another replica in its Lease only after it has stopped working in that replica's members. A
//! replica lists the Leases only after creating its own, so if two start together, at least one sees the other.
//!
//! As in the election, expiry is judged by how long this process has seen a Lease unchanged. A Lease counts as
//! expired only once it has been deleted, because its holder is sure to notice a deletion.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::election::{Election, holder, is_taken};
use crate::{
    Error, Fleet, Replica,
    cluster::LeaseKind,
    fleet::Group,
    names::{fingerprint, label_value},
};

/// The label with the name of the election's Lease.
const REPLICA_OF: &str = "fairlead.dev/replica-of";
/// The annotation with the identities of the replicas to which this one has handed over their members.
const KNOWN_REPLICAS: &str = "fairlead.dev/known-replicas";
const ADVERTISED: &str = "fairlead.dev/advertised";
/// The suffix of a replica's identity, which distinguishes the replica from a process without sharding.
pub(super) const IDENTITY_SUFFIX: &str = "_sharded";

pub(super) struct Membership<'a> {
    election: Election,
    fleet: &'a Fleet,
    group: &'a watch::Sender<Group>,
    api: Api<Lease>,
    identity: String,
    name: String,
    /// When the last successful write of this replica's Lease began.
    renewed_at: Instant,
    /// The other replicas' Leases by name, each with the time when this process last saw it change.
    others: BTreeMap<String, (Lease, Instant)>,
    /// The names of the Leases at the first listing. Only their holders can have begun to work without seeing this replica.
    earlier: Option<BTreeSet<String>>,
    /// The last failure that was logged.
    reported: Option<String>,
}

fn replica(lease: &Lease, also_knows: Option<&String>) -> Option<Replica> {
    let annotation = |key: &str| lease.annotations().get(key).cloned().unwrap_or_default();
    let known =
        annotation(KNOWN_REPLICAS).split_whitespace().map(str::to_owned).chain(also_knows.cloned()).collect();
    Some(Replica::new(holder(lease.spec.as_ref()?)?.to_owned(), annotation(ADVERTISED), known))
}

impl<'a> Membership<'a> {
    pub(super) fn new(fleet: &'a Fleet, group: &'a watch::Sender<Group>, election: Election) -> Self {
        let identity = group.borrow().own.clone();
        Self {
            api: Api::namespaced(fleet.local().client(), &election.namespace),
            name: format!("{}-{}", election.name, fingerprint(&[&identity])),
            election,
            fleet,
            group,
            identity,
            renewed_at: Instant::now(),
            others: BTreeMap::new(),
            earlier: None,
            reported: None,
        }
    }

    pub(super) fn lease(&self) -> String {
        format!("{}/{}", self.election.namespace, self.name)
    }

    /// Creates this replica's Lease.
    pub(super) async fn join(&mut self) {
        loop {
            let create = async {
                let lease = serde_json::from_value(self.contents(Some(&self.identity)));
                let lease = lease.map_err(|error| Error::Invalid(error.to_string()))?;
                match self.api.create(&PostParams::default(), &lease).await.map_err(Error::from) {
                    // The reply to an earlier attempt was lost.
                    Err(error) if error.is_already_exists() => self.write(Some(&self.identity)).await,
                    created => created.map(drop),
                }
            };
            let began = Instant::now();
            match self.election.with_request_timeout(create).await {
                Ok(()) => {
                    tracing::info!(lease = self.lease(), identity = self.identity, "joined the replicas");
                    return self.note_renewal(began);
                }
                Err(error) => self.report(&error, "this replica's Lease cannot be created; retrying"),
            }
            sleep(self.election.retry_period()).await;
        }
    }

    /// Keeps renewing this replica's Lease and reading the others. Returns the cause once renewal fails.
    pub(super) async fn keep_renewing(&mut self) -> String {
        let mut cause = "the API server did not answer".to_owned();
        loop {
            let deadline = self.renewed_at + self.election.renew_deadline();
            let began = Instant::now();
            let known = self.fleet.replicas().known();
            match timeout_at(deadline, self.election.with_request_timeout(self.write(Some(&self.identity))))
                .await
            {
                Ok(Ok(())) if Instant::now() < deadline => self.note_renewal(began),
                Ok(Ok(())) | Err(_) => break,
                Ok(Err(error)) if error.is_not_found() => {
                    cause = "it has been deleted".to_owned();
                    break;
                }
                Ok(Err(error)) => cause = error.to_string(),
            }
            let deadline = self.renewed_at + self.election.renew_deadline();
            if timeout_at(deadline, self.read_leases_and_wait(&known)).await.is_err() {
                break;
            }
        }
        self.fleet.local().allow_writes_until(LeaseKind::Membership, Some(Instant::now()));
        cause
    }

    /// Lets the other replicas take this replica's members at once. If that fails, the Lease simply runs out.
    pub(super) async fn release(&self) {
        self.fleet.local().allow_writes_until(LeaseKind::Membership, Some(Instant::now()));
        if !matches!(timeout(self.election.request_timeout(), self.write(None)).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.lease(), "the Lease could not be released, and will run out");
        }
    }

    /// Reads the Leases, then waits for one retry period. Returns early once the known replicas differ from `known`,
    /// since a new replica is waiting to be named in our Lease.
    async fn read_leases_and_wait(&mut self, known: &BTreeSet<String>) {
        let election = self.election.clone();
        match election.with_request_timeout(self.read_leases()).await {
            Ok(()) => self.reported = None,
            Err(error) => self.report(&error, "the replicas' Leases cannot be read or cleared; retrying"),
        }
        let replicas_changed = async {
            let mut replicas = self.fleet.replicas();
            while replicas.known() == *known {
                replicas = self.fleet.replicas_after(&replicas).await;
            }
        };
        let _ = timeout(election.retry_period(), replicas_changed).await;
    }

    async fn read_leases(&mut self) -> Result<(), Error> {
        let params =
            ListParams::default().labels(&format!("{REPLICA_OF}={}", label_value(&self.election.name)));
        let (listed, election) =
            tokio::try_join!(self.api.list(&params), self.api.get_opt(&self.election.name))?;
        let mut own = None;
        // A Lease that someone has deleted stays in `others`, since its holder may not have noticed yet.
        for lease in listed {
            let is_changed =
                |(seen, _): &(Lease, Instant)| seen.resource_version() != lease.resource_version();
            if lease.name_any() == self.name {
                own = replica(&lease, None);
            } else if self.others.get(&lease.name_any()).is_none_or(is_changed) {
                self.others.insert(lease.name_any(), (lease, Instant::now()));
            }
        }
        let cleared = self.clear_expired().await;

        let leader = election.and_then(|lease| Some(holder(&lease.spec?)?.to_owned()));
        let earlier = self.earlier.get_or_insert_with(|| self.others.keys().cloned().collect());
        // A replica that started later sees this one in every listing, even before its own Lease says so.
        let other = |(name, (lease, _)): (&String, &(Lease, Instant))| {
            replica(lease, (!earlier.contains(name)).then_some(&self.identity))
        };
        let live = self.others.iter().filter_map(other).chain(own).collect();
        self.group.send_if_modified(|group| {
            let has_unsharded_leader =
                leader.as_ref().is_some_and(|leader| !leader.ends_with(IDENTITY_SUFFIX));
            let latest = Group { live, leader, has_unsharded_leader, ..group.clone() };
            if latest.live.len() != group.live.len() {
                tracing::info!(replicas = latest.live.len(), "the replicas have changed");
            }
            let has_changed = *group != latest;
            *group = latest;
            has_changed
        });
        cleared
    }

    async fn clear_expired(&mut self) -> Result<(), Error> {
        // A released Lease is kept for a while, so that every replica sees why its holder has gone.
        let is_expired = |(lease, since): &&(Lease, Instant)| {
            since.elapsed() >= self.election.duration
                && !lease.spec.as_ref().is_some_and(|spec| is_taken(spec, since.elapsed(), &self.identity))
        };
        let expired = Vec::from_iter(self.others.values().filter(is_expired).map(|(lease, _)| lease.clone()));
        for lease in expired {
            let preconditions = Some(Preconditions { uid: None, resource_version: lease.resource_version() });
            let params = DeleteParams { preconditions, ..DeleteParams::default() };
            match self.api.delete(&lease.name_any(), &params).await.map_err(Error::from) {
                Err(error) if error.is_conflict() => {}
                Err(error) if !error.is_not_found() => return Err(error),
                _ => drop(self.others.remove(&lease.name_any())),
            }
        }
        Ok(())
    }

    fn contents(&self, holder: Option<&str>) -> Value {
        let known = Vec::from_iter(self.fleet.replicas().known()).join(" ");
        json!({
            "metadata": {
                "name": self.name,
                "labels": { REPLICA_OF: label_value(&self.election.name) },
                "annotations": { KNOWN_REPLICAS: known, ADVERTISED: self.fleet.advertised() },
            },
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": self.election.duration.as_secs(),
                "renewTime": MicroTime(Timestamp::now()),
            },
        })
    }

    async fn write(&self, holder: Option<&str>) -> Result<(), Error> {
        self.api.patch(&self.name, &PatchParams::default(), &Patch::Merge(self.contents(holder))).await?;
        Ok(())
    }

    fn note_renewal(&mut self, began: Instant) {
        self.renewed_at = began;
        self.fleet
            .local()
            .allow_writes_until(LeaseKind::Membership, Some(began + self.election.renew_deadline()));
    }

    fn report(&mut self, error: &Error, message: &str) {
        let text = Some(error.to_string());
        if self.reported != text {
            tracing::warn!(lease = self.lease(), %error, "{message}");
            self.reported = text;
        }
    }
}
