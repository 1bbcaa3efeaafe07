//! The `fairlead` command.

mod agent;
mod connection;
mod crds;
mod demo;
mod eval;
mod fleet;
mod go_flags;
mod logging;
mod output;
mod picture;
mod reload;
mod rollout_controller;
mod run;
mod scripts;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Ships a release safely to Kubernetes.
#[derive(Parser)]
#[command(name = "fairlead", version)]
enum Command {
    /// Start embedded clusters, and show a good release and a bad one
    Demo(demo::Options),
    /// Print every CustomResourceDefinition
    Crds(crds::Options),
    /// Run the operator
    Run(run::Options),
    /// Run the rollout role in place of kuberik's rollout-controller, under its flags
    RolloutController(rollout_controller::Options),
    /// Run the agent role in place of sveltos-agent, under its flags
    Agent(agent::Options),
    /// Try a Classifier, HealthCheck or EventSource against files or the cluster, writing nothing
    Eval(eval::Options),
}

fn main() -> ExitCode {
    // A worker needs no parser and no async runtime, and is smaller without them.
    let outcome = match std::env::args_os().nth(1) {
        Some(first) if first == scripts::WORKER => fairlead_evaluate::sandbox::serve().map_err(Into::into),
        _ => dispatch(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn dispatch() -> anyhow::Result<()> {
    let arguments = go_flags::accept_go_spellings(
        std::env::args_os(),
        &Command::command(),
        &["rollout-controller", "agent"],
    );
    match Command::parse_from(arguments) {
        Command::Demo(options) => demo::run(options).await,
        Command::Crds(options) => crds::print(&options),
        Command::Run(options) => run::run(options).await,
        Command::RolloutController(options) => rollout_controller::run(options).await,
        Command::Agent(options) => agent::run(options).await,
        Command::Eval(options) => eval::run(options).await,
    }
}
