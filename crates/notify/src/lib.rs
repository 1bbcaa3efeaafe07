//! The notify role: tells each Notifier's receiver what happens to the rollouts of its namespace.
//!
//! The role only reads what the other roles have stored, so no release waits for it. One write to the Notifier's status
//! both queues new events and advances each rollout's cursor. A message leaves the queue only after the receiver has
//! accepted it. So messages arrive in order and at least once, even if the process crashes.
//!
//! This crate is a part of the operator, and has no stable API.

mod controller;
mod delivery;
mod events;
mod message;
mod queue;
mod receivers;
mod restarts;

use fairlead_runtime::Manager;

/// How the role runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the links in messages lead.
    pub dashboard_url: reqwest::Url,
}

/// Adds the role's controller to a manager.
pub fn install(manager: Manager, settings: Settings) -> Manager {
    manager.controller(controller::controller(settings))
}
