//! The programs `fairlead` and `fairlead-connect`. This crate has no stable API.

mod advice;
mod agent;
mod caller;
mod connect;
mod connection;
mod crds;
mod dashboard;
mod demo;
mod eval;
mod fleet;
mod go_flags;
mod layout;
mod logging;
mod manager;
mod members;
mod notify;
mod oncall;
mod output;
mod predecessors;
mod reload;
mod rollout_controller;
mod run;
mod screen;
mod scripts;
mod time_flags;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;

/// Ships a release safely to Kubernetes.
#[derive(Parser)]
#[command(name = "fairlead", version)]
enum Command {
    #[command(flatten)]
    OnCall(oncall::Command),
    /// Add, list, pause and remove the fleet's members
    #[command(subcommand)]
    Cluster(members::Command),
    /// Try a Notifier
    #[command(subcommand)]
    Notify(notify::Command),
    /// Serve a live page that shows every rollout and acts on it
    Dashboard(Box<dashboard::Options>),
    /// Start embedded clusters, and show a good release and a bad one
    Demo(demo::Options),
    /// Print every CustomResourceDefinition
    Crds(crds::Options),
    /// Run the operator
    Run(Box<run::Options>),
    /// Run the connector of a member that dials out
    Connect(connect::Options),
    /// Run the rollout role in place of kuberik's rollout-controller, under its flags
    RolloutController(rollout_controller::Options),
    /// Run the agent role in place of sveltos-agent, under its flags
    Agent(agent::Options),
    /// Try a Classifier, HealthCheck or EventSource against files or the cluster, writing nothing
    Eval(eval::Options),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// kubectl runs a link named `kubectl-fairlead` as its plugin.
fn program() -> &'static str {
    let called = std::env::args_os().next().map(std::path::PathBuf::from);
    if called.is_some_and(|path| path.ends_with("kubectl-fairlead")) {
        "kubectl fairlead"
    } else {
        "fairlead"
    }
}

/// Runs `fairlead`.
pub fn main() -> ExitCode {
    // A worker needs no parser and no async runtime, and is smaller without them.
    exit_code(match std::env::args_os().nth(1) {
        Some(first) if first == scripts::WORKER => {
            fairlead_evaluate::sandbox::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
        _ => {
            raise_descriptor_limit();
            run_on(Builder::new_multi_thread(), dispatch())
        }
    })
}

/// Each member needs a socket, and the usual soft limit is 1,024. A failure here is ignored, because a connection that
/// runs out of descriptors reports that itself.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Runs `fairlead-connect`. A connector only passes bytes on, and each thread would add to its memory.
pub fn connector_main() -> ExitCode {
    let connect = async { connect::run(connect::Options::parse()).await.map(|()| ExitCode::SUCCESS) };
    exit_code(run_on(Builder::new_current_thread(), connect))
}

fn run_on(
    mut runtime: Builder,
    work: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    runtime.enable_all().build()?.block_on(work)
}

fn exit_code(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!(
            "error: {}",
            Vec::from_iter(format!("{error:#}").lines().map(output::printable)).join("\n")
        );
        ExitCode::FAILURE
    })
}

async fn dispatch() -> anyhow::Result<ExitCode> {
    let parser = Command::command().bin_name(program());
    let arguments =
        go_flags::accept_go_spellings(std::env::args_os(), &parser, &["rollout-controller", "agent"]);
    match Command::from_arg_matches(&parser.get_matches_from(arguments))? {
        Command::OnCall(command) => return oncall::run(command).await,
        Command::Cluster(command) => members::run(command).await,
        Command::Notify(command) => notify::run(command).await,
        Command::Dashboard(options) => dashboard::run(*options).await,
        Command::Demo(options) => demo::run(options).await,
        Command::Crds(options) => crds::print(&options),
        Command::Run(options) => run::run(*options).await,
        Command::Connect(_) => connect::exec(),
        Command::RolloutController(options) => rollout_controller::run(options).await,
        Command::Agent(options) => agent::run(options).await,
        Command::Eval(options) => eval::run(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "fairlead", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
    .map(|()| ExitCode::SUCCESS)
}
