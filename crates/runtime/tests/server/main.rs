//! The runtime against a real API server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cache;
mod controller;
mod faults;
mod manager;
mod support;
