//! Makes a cluster's requests as another user.

use std::sync::{Arc, Weak};

use http::HeaderValue;
use parking_lot::Mutex;

use super::{
    Cluster, Inner, Origin,
    transport::{Impersonation, Transport},
};
use crate::{Error, cache::Cache};

/// Rejects an empty name, which the server would treat as no impersonation. Also rejects surrounding spaces, which
/// the server would read as a different name.
fn name_header(name: &str, what: &str) -> Result<HeaderValue, Error> {
    let header = HeaderValue::from_str(name).ok().filter(|_| !name.is_empty() && name.trim() == name);
    header.ok_or_else(|| Error::Invalid(format!("{name:?} is not a {what}'s name")))
}

impl Cluster {
    /// The same cluster, with every request made as `user`, such as `system:serviceaccount:shop:release`.
    ///
    /// The result has its own cache, so it sees only what that user may read, and its writes do not delay reads of the
    /// original. The two share the connection, the credentials and the health. Events are recorded without
    /// impersonation.
    ///
    /// # Errors
    ///
    /// If the name is empty, has surrounding spaces, or is not valid in an HTTP header.
    pub fn impersonating(&self, user: &str) -> Result<Self, Error> {
        self.impersonating_with_groups(user, &[])
    }

    /// As [`impersonating`](Self::impersonating), for a user who is in these groups.
    ///
    /// # Errors
    ///
    /// As for [`impersonating`](Self::impersonating), for the user or any group.
    pub fn impersonating_with_groups(&self, user: &str, groups: &[String]) -> Result<Self, Error> {
        let own = &self.0;
        if let Origin::Impersonated(cluster) = &own.origin {
            return cluster.impersonating_with_groups(user, groups);
        }
        let user = Impersonation {
            user: name_header(user, "user")?,
            groups: groups.iter().map(|group| name_header(group, "group")).collect::<Result<_, _>>()?,
        };
        let mut impersonated = own.impersonated.lock();
        if let Some(known) = impersonated.get(&user).and_then(Weak::upgrade) {
            return Ok(Self(known));
        }
        let cache = Arc::<Cache>::default();
        let transport = Transport { cache: cache.clone(), user: Some(user.clone()), ..own.transport.clone() };
        let inner = Arc::new(Inner {
            id: own.id,
            name: own.name.clone(),
            links: own.links.clone(),
            rate_limiter: own.rate_limiter.clone(),
            transport,
            namespace: own.namespace.clone(),
            client: None,
            runtime: own.runtime.clone(),
            timeouts: own.timeouts,
            metrics: own.metrics.clone(),
            monitor: own.monitor.clone(),
            quota: own.quota.clone(),
            members_budget: own.members_budget.clone(),
            origin: Origin::Impersonated(self.clone()),
            impersonated: Mutex::default(),
            recorder: own.recorder.clone(),
            event_queue: own.event_queue.clone(),
            discovered: own.discovered.clone(),
            cache,
        });
        impersonated.retain(|_, inner| inner.strong_count() > 0);
        impersonated.insert(user, Arc::downgrade(&inner));
        Ok(Self(inner))
    }
}
