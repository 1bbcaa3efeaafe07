//! The limits on users' scripts, and the sandbox that enforces them.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use fairlead_evaluate::sandbox::{Limits, Sandbox};
use fairlead_sveltos::Settings;

use crate::go_flags::duration;

/// The argument with which this program serves as a sandbox's worker.
pub const WORKER: &str = "script-worker";

#[derive(clap::Args)]
#[command(next_help_heading = "Scripts and reports")]
pub struct Scripts {
    /// How long one call of a script may take
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    script_timeout: Duration,
    /// How much memory one call of a script may take, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    script_memory: u16,
    /// The largest report, in KiB
    #[arg(long, value_name = "KIB", default_value_t = 1024, value_parser = clap::value_parser!(u16).range(1..=8192))]
    max_report_size: u16,
    /// Collect Secrets without their data
    #[arg(long, default_value = "false")]
    omit_secret_data: bool,
    /// The namespace of the reports, and of the agent's ConfigMap and Secrets [default: projectsveltos]
    #[arg(long, value_name = "NAME")]
    pub sveltos_namespace: Option<String>,
}

impl Scripts {
    pub fn sandbox(&self) -> anyhow::Result<Sandbox> {
        sandbox(Limits {
            time: self.script_timeout,
            memory: usize::from(self.script_memory).saturating_mul(1 << 20),
        })
    }

    pub fn settings(&self) -> Settings {
        Settings {
            namespace: self.sveltos_namespace.clone().unwrap_or_else(|| Settings::default().namespace),
            max_report_bytes: usize::from(self.max_report_size) << 10,
            omits_secret_data: self.omit_secret_data,
            ..Settings::default()
        }
    }
}

pub fn own_program() -> anyhow::Result<PathBuf> {
    // This link still points to the running program after an upgrade has replaced the file.
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    running.map_or_else(std::env::current_exe, Ok).context("this program cannot find itself")
}

pub fn sandbox(limits: Limits) -> anyhow::Result<Sandbox> {
    Ok(Sandbox::new(own_program()?, WORKER, limits))
}
