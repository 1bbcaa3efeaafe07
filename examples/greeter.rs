//! The operator that docs/first-operator.md builds.

use fairlead_runtime::{Cluster, Context, Controller, Election, Failure, Manager, Next, Right, Verb, View};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, CustomResourceExt, ResourceExt, core::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "GreetingStatus")]
struct GreetingSpec {
    name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct GreetingStatus {
    text: String,
}

async fn reconcile(greeting: Greeting, context: Context) -> Result<Next, Failure> {
    let text = format!("Hello, {}!", greeting.spec.name);
    let map = ConfigMap {
        metadata: ObjectMeta {
            name: Some(greeting.name_any()),
            namespace: greeting.namespace(),
            ..ObjectMeta::default()
        },
        data: Some([("greeting".to_owned(), text.clone())].into()),
        ..ConfigMap::default()
    };
    context.apply_child(&greeting, map).await?;
    context.write_status(&greeting, &GreetingStatus { text }).await?;
    Ok(Next::on_change())
}

fn manager(cluster: Cluster) -> Manager {
    let greetings = View::<Greeting>::all();
    let maps = View::<ConfigMap>::all();
    let controller = Controller::of("greeter", greetings.clone())
        .owns(maps.clone())
        .needs(Right::to([Verb::Get, Verb::Create, Verb::Patch], &maps))
        .needs(Right::to([Verb::Patch], &greetings).subresource("status"))
        .reconcile(reconcile);
    Manager::new(cluster).leader_election(Election::new("default", "greeter")).controller(controller)
}

async fn manifests() -> anyhow::Result<String> {
    let mut manifests = manager(Cluster::offline().await).manifests("default", "greeter");
    manifests.push(&Greeting::crd())?;
    Ok(manifests.to_string())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    if std::env::args().any(|argument| argument == "manifests") {
        print!("{}", manifests().await?);
        return Ok(());
    }
    Ok(manager(Cluster::infer().await?).run().await?)
}

#[cfg(test)]
#[tokio::test]
async fn a_greeting_gets_its_config_map_and_gets_it_back() -> anyhow::Result<()> {
    use fairlead_testkit::{ControlPlane, Operator, eventually};

    let plane = ControlPlane::builder().start().await?;
    plane.apply("default", &manifests().await?).await?;
    let mut config = plane.config()?;
    config.auth_info.impersonate = Some("system:serviceaccount:default:greeter".into());
    let _operator = Operator::start(manager(Cluster::connect(config, Default::default()).await?));

    let greeting = "{apiVersion: example.com/v1, kind: Greeting, metadata: {name: hi}, spec: {name: Oslo}}";
    eventually("the kind", async || plane.apply("default", greeting).await).await;
    let maps = kube::Api::<ConfigMap>::namespaced(plane.client()?, "default");
    let map = eventually("the ConfigMap", async || maps.get("hi").await).await;
    assert_eq!(map.data.unwrap_or_default()["greeting"], "Hello, Oslo!");

    maps.delete("hi", &Default::default()).await?;
    eventually("another ConfigMap", async || maps.get("hi").await).await;
    Ok(())
}
