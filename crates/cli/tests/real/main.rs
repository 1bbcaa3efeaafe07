//! The `fairlead` binary against real kubelets, and against the controllers of Flux and Argo CD.
//!
//! This is a test binary of its own, because it runs itself again inside new namespaces.
#![allow(clippy::unwrap_used, clippy::panic)]

mod acceptance;
mod app;
mod argo_cd;
mod bad_releases;
mod canaries;
mod checks;
mod dial_out;
mod flux;
mod good_releases;
mod helm;
mod post_run;
mod recordings;
mod rollouts;
mod service;

#[allow(dead_code, unused_imports, reason = "the other test binary uses the rest")]
#[path = "../operator/support/mod.rs"]
mod support;
mod testbed;
mod traffic;
mod webhook;
