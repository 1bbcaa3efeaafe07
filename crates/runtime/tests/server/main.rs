//! The runtime against a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cache;
mod connections;
mod controller;
mod events;
mod examples;
mod explore;
mod faults;
mod finalizer;
mod fleet;
mod keys;
mod lifecycle;
mod links;
mod manager;
mod manifests;
mod providers;
mod remote;
mod sharding;
mod support;
mod traces;
mod webhooks;
