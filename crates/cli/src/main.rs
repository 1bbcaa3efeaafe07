//! The `fairlead` command.

mod connection;
mod crds;
mod demo;
mod go_flags;
mod logging;
mod rollout_controller;
mod run;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Ships a release safely to Kubernetes.
#[derive(Parser)]
#[command(name = "fairlead", version)]
enum Command {
    /// Start an embedded cluster, and show a good release and a bad one
    Demo(demo::Options),
    /// Print every CustomResourceDefinition
    Crds(crds::Options),
    /// Run the operator
    Run(run::Options),
    /// Run the rollout role in place of kuberik's rollout-controller, under its flags
    RolloutController(rollout_controller::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments =
        go_flags::accept_single_dashes(std::env::args_os(), &Command::command(), "rollout-controller");
    let outcome = match Command::parse_from(arguments) {
        Command::Demo(options) => demo::run(options).await,
        Command::Crds(options) => crds::print(&options),
        Command::Run(options) => run::run(options).await,
        Command::RolloutController(options) => rollout_controller::run(options).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
