//! The `fairlead` binary against real control planes and a real registry.
#![allow(clippy::unwrap_used, clippy::panic)]

mod agent;
mod architecture;
mod chart;
mod commands;
mod dashboard;
mod explore;
mod faults;
mod fleet;
#[cfg(target_os = "linux")]
mod footprint;
mod health;
mod manual;
mod metadata;
mod notifiers;
mod oncall;
mod releases;
mod reload;
mod resilience;
mod schedules;
mod support;
