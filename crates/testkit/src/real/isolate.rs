//! Moves a test binary into namespaces of its own.

use std::{env, os::unix::process::CommandExt, path::Path, process::Command};

use super::{CNI_PLUGINS, registry::BUSYBOX, run};
use crate::{
    Error,
    programs::{Program, find_installed},
};

/// The environment variable that is set inside the namespaces.
const ISOLATED: &str = "FAIRLEAD_ISOLATED";
/// These tests mostly wait for the kubelet's back-offs, so many can run at once. With more, Pods start too slowly.
const TESTS_PER_CORE: usize = 7;
const PACKAGES: &str = "containerd runc containernetworking-plugins busybox-static iproute2";
const PROGRAMS: [Program; 7] = [
    Program::Etcd,
    Program::ApiServer,
    Program::ControllerManager,
    Program::Scheduler,
    Program::Kubectl,
    Program::Kubelet,
    Program::Registry,
];

/// Replaces this process with the same command line in new network, mount, process and control-group namespaces.
/// Inside them, this function returns `Ok` at once, and the test harness runs 7 tests at a time for each core.
///
/// Call it first in every test of a binary that has only such tests. Nothing can be downloaded afterwards, so name
/// in `programs` whatever the tests need besides a control plane, `kubectl`, a node and a registry.
///
/// # Errors
///
/// [`Error::NoRealNode`] without root or without the system packages, and [`Error::Unavailable`] if a program cannot
/// be installed.
pub async fn isolate(programs: &[Program]) -> Result<(), Error> {
    if is_isolated() {
        return Ok(());
    }
    check_machine()?;
    for program in PROGRAMS.iter().chain(programs) {
        program.path().await?;
    }
    let mut command = Command::new("sh");
    command.args(["-c", include_str!("outside.sh"), "sh", include_str!("inside.sh")]);
    command.arg(env::current_exe()?).args(env::args_os().skip(1));
    let threads = std::thread::available_parallelism()?.get() * TESTS_PER_CORE;
    Err(command.env(ISOLATED, "1").env("RUST_TEST_THREADS", threads.to_string()).exec().into())
}

pub(super) fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some()
}

fn check_machine() -> Result<(), Error> {
    if run(Command::new("unshare").args(["--net", "--mount", "--cgroup", "true"])).is_err() {
        return Err(Error::NoRealNode("it needs root on Linux, to make namespaces".into()));
    }
    let has_programs = ["containerd", "runc", "ip"].iter().all(|name| find_installed(name).is_some());
    let has_files = Path::new(CNI_PLUGINS).join("ptp").exists() && Path::new(BUSYBOX).exists();
    if !has_programs || !has_files {
        return Err(Error::NoRealNode(format!("it needs the Debian packages {PACKAGES}")));
    }
    Ok(())
}
