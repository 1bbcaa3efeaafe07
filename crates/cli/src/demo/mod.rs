//! `fairlead demo`: a good release and a bad one, on real control planes.

mod fleet;
mod flux;
mod printer;
mod rollout;

use std::time::Duration;

use fairlead_runtime::{Controller, Manager};
use fairlead_testkit::{ControlPlane, PodBehaviour};
use k8s_openapi::api::core::v1::Pod;

use crate::logging::{self, Format, TimeFormat};

const NAMESPACE: &str = "shop";
const APP: &str = "checkout";
const BAD_RELEASE: &str = "1.2.0";
const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Options {
    /// Which demo to run
    #[arg(value_enum, default_value_t = Scenario::Fleet)]
    scenario: Scenario,
    /// Stay up afterwards, and print how to point kubectl at the cluster
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// Waves over a hub and three members
    Fleet,
    /// Gates and bakes in one cluster with Flux
    Rollout,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let _ = logging::init(Format::Text, tracing::Level::WARN, TimeFormat::Rfc3339);
    match options.scenario {
        Scenario::Fleet => fleet::run(options.keep).await,
        Scenario::Rollout => rollout::run(options.keep).await,
    }
}

async fn manager(plane: &ControlPlane, controllers: Vec<Controller>) -> anyhow::Result<Manager> {
    Ok(controllers.into_iter().fold(Manager::new(plane.cluster().await?), Manager::controller))
}

fn pod_behaviour(pod: &Pod) -> PodBehaviour {
    let containers = || pod.spec.iter().flat_map(|spec| &spec.containers);
    if containers().any(|container| container.name == "check") {
        PodBehaviour::Exit(0)
    } else if containers()
        .any(|container| container.image.as_ref().is_some_and(|image| image.ends_with(BAD_RELEASE)))
    {
        PodBehaviour::CrashLoop
    } else {
        PodBehaviour::Run
    }
}
