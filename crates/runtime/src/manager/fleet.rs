use std::collections::BTreeMap;

use kube::Config;
use tokio::sync::watch;

use crate::{Cluster, Error};

pub(super) type Members = BTreeMap<String, Cluster>;

/// The clusters that a [`Manager`](crate::Manager) works in besides its own. Clones share the set, which
/// may change before and while the manager runs.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub(super) local: Cluster,
    pub(super) members: watch::Sender<Members>,
}

impl Fleet {
    pub(super) fn new(local: Cluster) -> Self {
        Self { local, members: watch::Sender::default() }
    }

    /// Adds a member, or replaces the connection to one. Controllers start in it without waiting for an answer.
    ///
    /// # Errors
    ///
    /// If the name is empty or the configuration's credentials cannot be loaded. The set is then unchanged.
    pub async fn join(&self, name: &str, config: Config) -> Result<Cluster, Error> {
        if name.is_empty() {
            return Err(Error::Invalid(
                "a member needs a name, since the empty one means the local cluster".into(),
            ));
        }
        let cluster =
            Cluster::build(name, config, *self.local.timeouts(), self.local.metrics().clone()).await?;
        self.members.send_modify(|members| drop(members.insert(name.to_owned(), cluster.clone())));
        Ok(cluster)
    }

    /// Removes a member: its watches stop, its queued work is dropped and its running passes are cancelled.
    /// Its objects do not count as deleted.
    pub fn leave(&self, name: &str) {
        self.members.send_if_modified(|members| members.remove(name).is_some());
    }

    /// A member, or for the empty name the local cluster.
    pub fn get(&self, name: &str) -> Option<Cluster> {
        if name.is_empty() { Some(self.local.clone()) } else { self.members.borrow().get(name).cloned() }
    }

    /// The members' names, sorted.
    pub fn names(&self) -> Vec<String> {
        self.members.borrow().keys().cloned().collect()
    }
}
