//! The `fairlead` binary against real control planes and a real registry.
#![allow(clippy::unwrap_used, clippy::panic)]

mod agent;
mod commands;
mod faults;
mod fleet;
mod health;
mod metadata;
mod releases;
mod reload;
mod schedules;
mod support;
