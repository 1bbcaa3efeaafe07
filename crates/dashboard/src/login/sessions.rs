//! The users who are logged in. They are kept in memory, so a restart has everyone log in again.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Viewer, random_secret};

/// After this time the user logs in again, so that removal from a group at the provider takes effect.
const SESSION_TTL: Duration = Duration::from_secs(3600);
const MAX_PER_USER: usize = 20;

/// The sessions, by the secret in their cookie.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Session>>);

struct Session {
    viewer: Arc<Viewer>,
    ends_at: Instant,
}

impl Sessions {
    /// Returns the new session's secret.
    pub(super) fn begin(&self, viewer: Viewer, now: Instant) -> String {
        let mut sessions = self.0.lock();
        sessions.retain(|_, session| now < session.ends_at);
        let own = sessions.iter().filter(|(_, session)| session.viewer.name() == viewer.name());
        if own.clone().count() >= MAX_PER_USER
            && let Some(oldest) =
                own.min_by_key(|(_, session)| session.ends_at).map(|(secret, _)| secret.clone())
        {
            sessions.remove(&oldest);
        }
        let secret = random_secret();
        sessions.insert(secret.clone(), Session { viewer: Arc::new(viewer), ends_at: now + SESSION_TTL });
        secret
    }

    pub(super) fn find(&self, secret: &str, now: Instant) -> Option<Arc<Viewer>> {
        self.0
            .lock()
            .get(secret)
            .filter(|session| now < session.ends_at)
            .map(|session| session.viewer.clone())
    }

    pub(super) fn end(&self, secret: &str) {
        self.0.lock().remove(secret);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_after_an_hour_or_when_its_user_has_too_many_newer_ones() {
        let sessions = Sessions::default();
        let start = Instant::now();
        let at = |seconds: usize| start + Duration::from_secs(seconds as u64);
        let secrets =
            Vec::from_iter((0..=MAX_PER_USER).map(|second| sessions.begin(Viewer::Owner, at(second))));
        let is_open = |index: usize, second: usize| sessions.find(&secrets[index], at(second)).is_some();
        assert_eq!([is_open(0, 30), is_open(1, 3600), is_open(1, 3601)], [false, true, false]);
    }
}
