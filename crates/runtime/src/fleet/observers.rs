//! Notifies observers of changes to a fleet. A change to one member costs nothing for the observers of another.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

/// Receives a fleet's changes. An observer runs on the task that made the change, so it may only queue work.
pub(crate) trait Observer: Send + Sync {
    /// `None` stands for any member.
    fn changed(&self, member: Option<&str>);
}

/// The key for observers of all members. No member has the empty name.
const EVERY_MEMBER: &str = "";

/// The observers, by the name of the member that they follow.
#[derive(Clone, Default)]
pub(super) struct Observers(Arc<Mutex<ByMember>>);

type ByMember = HashMap<String, Vec<Arc<dyn Observer>>>;

/// Keeps an observer subscribed until dropped.
pub(crate) struct ObserverGuard {
    observers: Observers,
    member: String,
    observer: Arc<dyn Observer>,
}

impl Observers {
    /// `None` follows every member.
    pub(super) fn add(&self, member: Option<&str>, observer: Arc<dyn Observer>) -> ObserverGuard {
        let member = member.unwrap_or(EVERY_MEMBER).to_owned();
        self.0.lock().entry(member.clone()).or_default().push(observer.clone());
        ObserverGuard { observers: self.clone(), member, observer }
    }

    pub(super) fn notify(&self, member: Option<&str>) {
        let all = self.0.lock();
        let concerned: Vec<_> = match member {
            Some(member) => [member, EVERY_MEMBER]
                .into_iter()
                .filter_map(|name| all.get(name))
                .flatten()
                .cloned()
                .collect(),
            None => all.values().flatten().cloned().collect(),
        };
        drop(all);
        concerned.iter().for_each(|observer| observer.changed(member));
    }
}

impl Drop for ObserverGuard {
    fn drop(&mut self) {
        let mut all = self.observers.0.lock();
        let Some(observers) = all.get_mut(&self.member) else { return };
        observers.retain(|other| !Arc::ptr_eq(other, &self.observer));
        if observers.is_empty() {
            all.remove(&self.member);
        }
    }
}
