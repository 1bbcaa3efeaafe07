//! A manager that has only the rights that it prints.

use fairlead_runtime::{
    Cluster, Context, Controller, Election, Failure, Manager, Next, Progress, Right, Verb, View,
    provider::KubeconfigSecrets,
    remote::{Home, RemoteChildren},
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use serde_json::json;

use crate::support::*;

fn manager(cluster: Cluster, namespace: &str) -> Manager {
    let widgets = View::<Widget>::all().in_namespace(namespace);
    let copies =
        RemoteChildren::new("copies", Home(namespace), View::<ConfigMap>::all().in_namespace(namespace));
    let builder = Controller::of("copier", widgets.clone())
        .needs(Right::to([Verb::Patch], &widgets).subresource("status"))
        .finalizer("example.test/copier", async |_, _| Ok(Progress::done()))
        .owns_remote(&copies);
    let controller = builder.reconcile(move |mut widget: Widget, context: Context| {
        let copies = copies.clone();
        async move {
            let metadata = json!({ "namespace": widget.metadata.namespace, "name": widget.metadata.name });
            let copy: ConfigMap = serde_json::from_value(json!({ "metadata": metadata }))?;
            copies.place(&mut widget, [("edge", copy)], &context).await?;
            context.write_status(&widget, &WidgetStatus { steps: 1 }).await?;
            Ok::<_, Failure>(Next::on_change())
        }
    });
    Manager::new(cluster)
        .provider(KubeconfigSecrets::in_namespace(namespace))
        .sharding(Election::new(namespace, "copier"))
        .controller(controller)
}

#[tokio::test]
async fn the_printed_rights_suffice_on_the_hub_and_in_a_member_and_go_no_further() {
    let hub = Fixture::new().await;
    let edge = hub.unregistered_member(1).await;
    let namespace = &hub.namespace;
    let offline = manager(Cluster::offline().await, namespace);
    let cluster = connect_as_account(hub.plane, &offline.manifests(namespace, "copier")).await;
    edge.plane.apply("", &offline.member_manifests(namespace, "copier").to_string()).await.unwrap();
    let kubeconfig = edge.plane.kubeconfig_as(&format!("system:serviceaccount:{namespace}:copier")).unwrap();
    hub.plane.register(namespace, "edge", &kubeconfig).await.unwrap();

    let operator = Operator::start(manager(cluster.clone(), namespace));
    hub.put_widget("a", 1).await;
    edge.until("a", |_: &ConfigMap| true).await;
    hub.until("a", |widget: &Widget| widget.status.is_some()).await;
    hub.delete_widget("a").await;
    hub.until_gone::<Widget>("a").await;
    edge.until_gone::<ConfigMap>("a").await;

    let all = Default::default();
    let refusals = [
        Api::<Secret>::namespaced(cluster.client(), "default").list(&all).await.unwrap_err(),
        Api::<ConfigMap>::namespaced(cluster.client(), namespace).list(&all).await.unwrap_err(),
    ];
    assert!(refusals.into_iter().all(|error| fairlead_runtime::Error::from(error).is_forbidden()));
    operator.shut_down().await.unwrap();
}
