//! Reads a member's version and identity, and evaluates every Classifier on it, in that member's own queue. It writes
//! nothing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_runtime::{
    Cluster, Clusters, Context, Controller, ControllerBuilder, Error, Failure, Handle, Key, Keys, Next,
    QueueKey, View, names::fingerprint, slots::aligned_to_clock, text::truncate,
};
use fairlead_sveltos::Classification;
use futures::future::{join, join_all};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Classifier, Id, MemberInfo, gaps::Gap, identity};
use crate::Role;

/// How often the version and the identity are read again. No watch shows that a control plane has been upgraded.
const PERIOD: Duration = Duration::from_secs(55);
const BATCH_INTERVAL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);
const MAX_VERSION_BYTES: usize = 128;

#[derive(Clone, PartialEq)]
pub(crate) struct Probe {
    pub(super) connection: u64,
    pub(super) version: Result<String, String>,
    /// By the Classifier's [`revision`].
    pub(super) verdicts: BTreeMap<String, Result<bool, String>>,
}

/// How far a member's labels can be relied on.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Labelling {
    /// Whether every Classifier has been tried over the present connection. If not, the labels are the last known.
    pub(crate) is_current: bool,
    pub(crate) gaps: Vec<Gap>,
}

/// A [`Labelling`], with the member, the Classifiers and the labels that it was made for.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Labelled {
    pub(super) uid: String,
    /// The Classifiers' [`revisions`].
    pub(super) revisions: String,
    /// A fingerprint of the labels that the Classifiers have set.
    pub(super) owned_labels: String,
    pub(super) labelling: Labelling,
}

impl Labelled {
    /// `None` if the labelling was made for other Classifiers, or if this copy of the member does not have their labels
    /// yet.
    pub(crate) fn labelling_for(&self, member: &MemberInfo, revisions: &str) -> Option<&Labelling> {
        let fits = self.uid == member.object.uid
            && self.revisions == revisions
            && self.owned_labels == member.owned_labels;
        fits.then_some(&self.labelling)
    }
}

#[derive(Default)]
struct Entry {
    probe: Option<Arc<Probe>>,
    work: Arc<tokio::sync::Mutex<ProbeState>>,
}

#[derive(Default)]
struct ProbeState {
    connection: Option<u64>,
    version: Option<(String, Instant)>,
    classifications: BTreeMap<String, Classification>,
}

pub(crate) struct Probes {
    queue: Handle,
    pub(super) members: Handle<Id>,
    /// By the member's name in the fleet. The members' controller adds and removes them.
    entries: Mutex<HashMap<String, Entry>>,
    /// By the member's name in the fleet.
    labelled: Mutex<HashMap<String, Arc<Labelled>>>,
    /// The FleetRollouts to wake at the next change of a member.
    waiting: Mutex<HashSet<Key>>,
}

impl Probes {
    pub(crate) fn new(queue: Handle, members: Handle<Id>) -> Self {
        Self {
            queue,
            members,
            entries: Mutex::default(),
            labelled: Mutex::default(),
            waiting: Mutex::default(),
        }
    }

    /// The last probe over this connection. If there is none, one is begun.
    pub(crate) fn get_or_start(&self, member: &str, connection: u64) -> Option<Arc<Probe>> {
        let probe = self.entries.lock().entry(member.to_owned()).or_default().probe.clone();
        let probe = probe.filter(|probe| probe.connection == connection);
        if probe.is_none() {
            self.queue.enqueue_in(member, key(member));
        }
        probe
    }

    /// Ends the member's probes and their watches.
    pub(super) fn forget(&self, member: &str) {
        self.entries.lock().remove(member);
        self.labelled.lock().remove(member);
    }

    /// Returns whether the labelling has changed.
    pub(super) fn note_labelled(&self, member: &str, labelled: Labelled) -> bool {
        let new = Arc::new(labelled);
        self.labelled.lock().insert(member.to_owned(), new.clone()) != Some(new)
    }

    pub(crate) fn take_waiting(&self) -> Vec<Key> {
        self.waiting.lock().drain().collect()
    }

    /// Wakes the rollout once, when a member's labels or identity next change.
    pub(crate) fn wake_on_change(&self, rollout: &Key) {
        self.waiting.lock().insert(rollout.clone());
    }

    pub(super) fn labelled(&self, member: &str) -> Option<Arc<Labelled>> {
        self.labelled.lock().get(member).cloned()
    }
}

fn key(member: &str) -> Key {
    Key::new(member, None, "cluster")
}

pub(super) fn revision(classifier: &Classifier) -> String {
    format!("{}/{}", classifier.uid().unwrap_or_default(), classifier.metadata.generation.unwrap_or_default())
}

pub(crate) fn revisions(classifiers: &[Classifier]) -> String {
    fingerprint(&[&Vec::from_iter(classifiers.iter().map(revision)).join(",")])
}

/// The hub's Classifiers, the oldest first. The pass is run again when one changes.
pub(crate) async fn classifiers(hub: &Context<impl QueueKey>) -> Result<Vec<Classifier>, Error> {
    let mut all = match hub.follow_all(&View::<Classifier>::all()).await {
        Err(Error::NotServed(_)) => Vec::new(),
        reader => reader?.list(None).items,
    };
    all.retain(|classifier| classifier.metadata.deletion_timestamp.is_none());
    all.sort_by_key(ResourceExt::creation_timestamp);
    Ok(all)
}

pub(crate) fn controller(builder: ControllerBuilder<Keys>, role: &Arc<Role>) -> Controller {
    let role = role.clone();
    builder.in_clusters(Clusters::Members).reconcile(move |_, context| reconcile(role.clone(), context))
}

async fn reconcile(role: Arc<Role>, context: Context) -> Result<Next, Failure> {
    let cluster = context.cluster();
    let probes = &role.probes;
    let Some(work) = probes.entries.lock().get(cluster.name()).map(|entry| entry.work.clone()) else {
        return Ok(Next::on_change());
    };
    let mut work = work.lock().await;
    if work.connection != Some(cluster.incarnation()) {
        *work = ProbeState { connection: Some(cluster.incarnation()), ..ProbeState::default() };
    }
    context.wake_on_member(cluster.name());
    let is_healthy = cluster.health().is_healthy();
    let version = match work.version.take().filter(|(_, since)| is_healthy && since.elapsed() < PERIOD) {
        Some(known) => Ok(known),
        None => match identify(cluster, &role).await {
            Ok(version) => Ok((version, Instant::now())),
            Err(error) => Err(error.to_string()),
        },
    };
    work.version = version.clone().ok();

    // A rollback needs the identity, so that comes before anything that the Classifiers can hold up.
    let classifiers = classifiers(&context.local()).await?;
    let mut earlier = std::mem::take(&mut work.classifications);
    for classifier in &classifiers {
        let known = earlier.remove(&revision(classifier));
        work.classifications.insert(
            revision(classifier),
            known.unwrap_or_else(|| Classification::new(classifier, &role.settings.agent)),
        );
    }
    let mut verdicts = BTreeMap::new();
    if let Ok((version, _)) = &version {
        let runs = work
            .classifications
            .values_mut()
            .map(|one| one.run(version, &role.sandbox, &role.settings.agent, &context));
        let answers = join_all(runs).await;
        verdicts.extend(work.classifications.keys().cloned().zip(answers));
    }
    let next = version.as_ref().map_or(RETRY, |(_, since)| PERIOD.saturating_sub(since.elapsed()));
    let probe = Arc::new(Probe {
        connection: cluster.incarnation(),
        version: version.map(|(version, _)| version),
        verdicts,
    });
    let before =
        probes.entries.lock().get_mut(cluster.name()).map(|entry| entry.probe.replace(probe.clone()));
    if before.flatten() != Some(probe)
        && let Some(id) = Id::parse(cluster.name())
    {
        probes.members.enqueue(id);
    }
    Ok(Next::after(aligned_to_clock(next, BATCH_INTERVAL)))
}

/// Stores the cluster's identity, and returns its version.
async fn identify(cluster: &Cluster, role: &Role) -> Result<String, Error> {
    let (version, identity) = join(cluster.client().apiserver_version(), identity::read(cluster)).await;
    let version = truncate(&version?.git_version, MAX_VERSION_BYTES).into_owned();
    if role.identities.note(cluster, identity?) {
        role.wake_for_members();
    }
    Ok(version)
}
