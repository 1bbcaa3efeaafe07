//! Copies the ConfigMaps of the namespace `default` that are labelled `team` to every member. Members are registered as
//! for `fleet_jobs`. A second controller, whose keys are teams, counts each team's copies.
//!
//! ```sh
//! cargo run --example remote_config
//! kubectl create configmap prices --from-literal=tea=3 && kubectl label configmap prices team=shop
//! ```

use std::sync::LazyLock;

use fairlead_runtime::{
    Cluster, Clusters, Context, Controller, Failure, Manager, Next, View,
    provider::KubeconfigSecrets,
    remote::{Home, RemoteChildren},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, core::Expression};

static COPIES: LazyLock<RemoteChildren<ConfigMap>> =
    LazyLock::new(|| RemoteChildren::new("copies", Home("example-hub"), shared()));

fn shared() -> View<ConfigMap> {
    View::all().in_namespace("default").with_labels(Expression::Exists("team".into()))
}

async fn copy(mut original: ConfigMap, context: Context) -> Result<Next, Failure> {
    let members = context.members().await?;
    let copies: Vec<_> = members.iter().map(|member| (member.name(), original.clone())).collect();
    println!("{} is {}", context.key(), COPIES.place(&mut original, copies, &context).await?);
    Ok(Next::on_change())
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Team(String);

fn team(map: &ConfigMap) -> Option<Team> {
    map.labels().get("team").cloned().map(Team)
}

async fn count(wanted: Team, context: Context<Team>) -> Result<Next, Failure> {
    let maps = context.read(&shared()).await?.list(None).items;
    let count = maps.iter().filter(|map| team(map).as_ref() == Some(&wanted)).count();
    println!("team {} has {count} in {}", wanted.0, context.cluster().name());
    Ok(Next::on_change())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let copier = Controller::of("copier", shared()).owns_remote(&COPIES).reconcile(copy);
    let counter =
        Controller::of_keys("counter").in_clusters(Clusters::Members).watches(shared(), |map, _| team(map));
    let manager = Manager::new(Cluster::infer().await?).provider(KubeconfigSecrets::in_namespace("default"));
    Ok(manager.controller(copier).controller(counter.reconcile(count)).run().await?)
}
