//! Real Kubernetes control planes for tests.
//!
//! A [`ControlPlane`] is etcd and kube-apiserver, and on request kube-controller-manager, running on
//! loopback. The programs are [found or installed](programs) at first use. The node is
//! [simulated](SimulatedNode), or [real] if the test runs as root. An [`Operator`] runs your controllers, a [`Proxy`]
//! injects network faults, and [`eventually`] waits for a condition. The [explorer](explore) tries a fault at every
//! write of a scenario.
//!
//! ```no_run
//! use fairlead_testkit::{ControlPlane, eventually};
//! use k8s_openapi::api::core::v1::ServiceAccount;
//!
//! # async fn test() -> Result<(), fairlead_testkit::Error> {
//! let plane = ControlPlane::builder().controller_manager().start().await?;
//! let namespace = plane.namespace("example").await?;
//! let accounts = kube::Api::<ServiceAccount>::namespaced(plane.client()?, &namespace);
//! eventually("the default account", async || accounts.get("default").await).await;
//! # Ok(()) }
//! ```
//!
//! The crate needs a Unix system with `sh`.

#![warn(missing_debug_implementations)]

mod error;
pub mod explore;
mod gateway;
mod node;
mod operator;
mod plane;
mod process;
pub mod programs;
mod proxy;
pub mod real;
#[doc(hidden)]
pub mod recording;
mod wait;

#[doc(hidden)]
pub use crate::process::{Process, Scratch, free_port};
pub use crate::{
    error::Error,
    gateway::Gateway,
    node::{PodBehaviour, SimulatedNode},
    operator::Operator,
    plane::{Audited, ControlPlane, ControlPlaneBuilder},
    proxy::{Fault, Proxy, Request},
    wait::{eventually, eventually_within},
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
struct Manual;
