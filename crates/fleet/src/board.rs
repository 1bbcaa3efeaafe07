//! Where the hub posts orders and the members' queues post evidence. It is all in memory.

use std::{collections::HashMap, sync::Arc};

use fairlead_api::fleet::Target;
use fairlead_runtime::{Handle, Key};
use kube::core::ObjectMeta;
use parking_lot::Mutex;

use crate::{
    members::Id,
    run::{Evidence, Order},
    visit::Notes,
};

/// What all orders of one run have in common.
#[derive(PartialEq)]
pub(crate) struct Brief {
    /// Its name, namespace and UID.
    pub(crate) run: ObjectMeta,
    pub(crate) target: Target,
    pub(crate) account: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Errand {
    pub(crate) brief: Arc<Brief>,
    pub(crate) member: Id,
    pub(crate) uid: String,
    pub(crate) order: Order,
}

struct Post {
    errand: Arc<Errand>,
    evidence: Option<Arc<Evidence>>,
    notes: Arc<tokio::sync::Mutex<Notes>>,
}

pub(crate) struct Board {
    hub: Handle,
    visits: Handle,
    /// By the FleetRollout's key, and then by the member's name in the fleet.
    posts: Mutex<HashMap<Key, HashMap<String, Post>>>,
}

impl Errand {
    /// Whether what was found and noted for the one still holds for the other.
    fn continues(&self, other: &Self) -> bool {
        (&self.brief, &self.uid, self.order.goal) == (&other.brief, &other.uid, other.order.goal)
    }
}

impl Board {
    pub(crate) fn new(hub: Handle, visits: Handle) -> Self {
        Self { hub, visits, posts: Mutex::default() }
    }

    /// Replaces a rollout's orders, and has those that are new carried out.
    pub(crate) fn order(&self, rollout: &Key, errands: impl IntoIterator<Item = Errand>) {
        let mut all = self.posts.lock();
        let (mut earlier, mut posts, mut woken) =
            (all.remove(rollout).unwrap_or_default(), HashMap::new(), Vec::new());
        for errand in errands {
            let (member, errand) = (errand.member.in_fleet(), Arc::new(errand));
            let known = earlier.remove(&member).filter(|post| post.errand.continues(&errand));
            woken.extend(known.as_ref().is_none_or(|post| post.errand != errand).then(|| member.clone()));
            let (evidence, notes) = known.map(|post| (post.evidence, post.notes)).unwrap_or_default();
            posts.insert(member, Post { errand, evidence, notes });
        }
        if !posts.is_empty() {
            all.insert(rollout.clone(), posts);
        }
        drop(all);
        // A visit that finds no order lets go of its watches.
        for member in woken.into_iter().chain(earlier.into_keys()) {
            self.visits.enqueue_in(&member, Key::new(&member, rollout.namespace(), rollout.name()));
        }
    }

    /// The evidence about one run, by the cluster's UID.
    pub(crate) fn evidence(&self, rollout: &Key, run_uid: Option<&str>) -> HashMap<String, Arc<Evidence>> {
        let all = self.posts.lock();
        let posts = all.get(rollout).into_iter().flat_map(HashMap::values);
        let current = posts.filter(|post| post.errand.brief.run.uid.as_deref() == run_uid);
        current.filter_map(|post| Some((post.errand.uid.clone(), post.evidence.clone()?))).collect()
    }

    pub(crate) fn errand(&self, visit: &Key) -> Option<(Arc<Errand>, Arc<tokio::sync::Mutex<Notes>>)> {
        let all = self.posts.lock();
        let post = all.get(&rollout_of(visit))?.get(visit.cluster())?;
        Some((post.errand.clone(), post.notes.clone()))
    }

    /// Wakes the hub if the evidence is news.
    pub(crate) fn answer(&self, visit: &Key, errand: &Errand, evidence: Evidence) {
        let (mut all, rollout) = (self.posts.lock(), rollout_of(visit));
        let post = all.get_mut(&rollout).and_then(|posts| posts.get_mut(visit.cluster()));
        let Some(post) = post.filter(|post| post.errand.continues(errand)) else { return };
        let is_news = post
            .evidence
            .as_ref()
            .is_none_or(|old| old.finding != evidence.finding || old.valid_until < evidence.at);
        post.evidence = Some(Arc::new(evidence));
        drop(all);
        if is_news {
            self.hub.enqueue(rollout);
        }
    }

    pub(crate) fn wake(&self, rollout: Key) {
        self.hub.enqueue(rollout);
    }
}

fn rollout_of(visit: &Key) -> Key {
    Key::new("", visit.namespace(), visit.name())
}
