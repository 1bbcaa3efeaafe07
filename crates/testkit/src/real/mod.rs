//! A real node for tests of Pod behaviour: a kubelet, containerd, runc and a scheduler.
//!
//! A kubelet needs root, and changes the network, the mounts and the control groups around it. So a test binary
//! first calls [`isolate`], which runs the binary again inside Linux namespaces of its own. No packet leaves those
//! namespaces, and no process outlives them.
//!
//! ```no_run
//! use fairlead_testkit::{ControlPlane, real::{self, RealNode, Registry}};
//!
//! # async fn test() -> Result<(), fairlead_testkit::Error> {
//! real::isolate(&[]).await?;
//! let registry = Registry::start().await?;
//! let image = registry.push_script("web:1", "sleep 5; exit 1").await?;
//! let plane = ControlPlane::builder().real_node(RealNode::new(&registry).await?).start().await?;
//! # Ok(()) }
//! ```
//!
//! The node has no kube-proxy and no cluster DNS. A Pod reaches other Pods and every API server by address.

mod isolate;
mod node;
mod registry;

use std::process::Command;

pub use self::{isolate::isolate, node::RealNode, registry::Registry};
use crate::{Error, process::last_lines};

const CNI_PLUGINS: &str = "/usr/lib/cni";

/// Runs a program to its end.
fn run(command: &mut Command) -> Result<(), Error> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::NotStarted {
        program: command.get_program().to_string_lossy().into(),
        log: last_lines(&String::from_utf8_lossy(&output.stderr)),
    })
}
