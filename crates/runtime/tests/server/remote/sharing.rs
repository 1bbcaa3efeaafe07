//! Parents and children that something else has a claim on.

use fairlead_runtime::{
    Progress,
    lifecycle::{Lifecycle, Pass, Subroutine},
};
use kube::core::Expression;

use super::*;

#[tokio::test]
async fn a_second_name_for_a_cluster_and_a_copy_of_a_child_delete_nothing() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let alias = hub.member("alias", 1).await;
    let _operator = run(&hub, copies(&hub));
    put_parent(&hub, "g", &["edge"], "a").await;
    let child = until_copy(&edge, "g", "a").await;
    let metadata = json!({ "name": "backup", "labels": child.labels(), "annotations": child.annotations() });
    edge.put_map(metadata, json!({ "text": "a" })).await;
    put_parent(&hub, "g", &["alias", "edge"], "a").await;
    hub.until_condition("g", "Placed", "True Placed placed in 2 of 2").await;
    put_parent(&hub, "g", &["edge"], "b").await;
    hub.until_condition("g", "Placed", "True Placed placed in 1 of 1").await;
    assert_eq!(until_copy(&edge, "g", "b").await.uid(), child.uid());
    assert!(alias.proxy.requests().iter().all(|request| request.method != "DELETE"));

    hub.delete::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    until_copy(&edge, "backup", "a").await;
}

#[tokio::test]
async fn a_parent_that_has_left_the_view_keeps_its_children_until_it_is_deleted() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let run = || {
        let set = copies(&hub);
        let selected = hub.gadgets().with_labels(Expression::DoesNotExist("hidden".into()));
        let builder = Controller::of("copier", selected).owns_remote(&set);
        Operator::start(
            hub.manager().controller(builder.reconcile(move |g, context| place(g, context, set.clone()))),
        )
    };
    let operator = run();
    for name in ["while-down", "while-up"] {
        put_parent(&hub, name, &["edge"], "a").await;
        hub.until_condition(name, "Placed", "True").await;
        hub.patch::<Gadget>(name, json!({ "metadata": { "labels": { "hidden": "yes" } } })).await;
    }
    hub.delete::<Gadget>("while-up").await;
    hub.until_gone::<Gadget>("while-up").await;
    drop(operator);
    until_copy(&edge, "while-down", "a").await;
    hub.delete::<Gadget>("while-down").await;
    let _operator = run();
    hub.until_gone::<Gadget>("while-down").await;
    assert_eq!(edge.api::<ConfigMap>().list(&Default::default()).await.unwrap().items, []);
}

/// Places one ConfigMap for each letter of the text.
struct Letters(RemoteChildren<ConfigMap>, &'static str);

impl Subroutine<Gadget> for Letters {
    fn name(&self) -> &str {
        "Letters"
    }

    async fn process(&self, pass: &mut Pass<Gadget>) -> Result<Progress, Failure> {
        let secret = json!({ "kubectl.kubernetes.io/last-applied-configuration": "left out" });
        let child = |letter| {
            let metadata =
                json!({ "name": letter, "namespace": pass.object.namespace(), "annotations": secret });
            serde_json::from_value(json!({ "metadata": metadata, "data": { "text": self.1 } })).unwrap()
        };
        let children: Vec<_> = pass.object.spec.text.chars().map(|letter| ("edge", child(letter))).collect();
        Ok(self.0.place(&mut pass.object, children, &pass.context).await?.progress())
    }
}

fn letters(hub: &Fixture, debug: &'static str) -> Operator {
    let lifecycle = Lifecycle::new().then(Letters(copies(hub), debug)).conditions().debug_value(debug);
    Operator::start(
        hub.manager().controller(
            Controller::of("letters", hub.gadgets()).owns_remote(&copies(hub)).lifecycle(lifecycle),
        ),
    )
}

#[tokio::test]
async fn a_lifecycle_is_ready_only_when_an_unwanted_child_has_gone() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = letters(&hub, "");
    put_parent(&hub, "g", &[], "xy").await;
    hub.until_condition("g", "Ready", "True").await;
    assert!(
        until_copy(&edge, "x", "").await.annotations().keys().all(|key| key.starts_with("fairlead.dev/"))
    );

    edge.patch::<ConfigMap>("y", json!({ "metadata": { "finalizers": ["other.test/slow"] } })).await;
    put_parent(&hub, "g", &[], "x").await;
    let judged =
        |gadget: &Gadget| gadget.status.as_ref().unwrap().conditions[0].observed_generation == Some(2);
    assert!(
        hub.until("g", judged)
            .await
            .condition("Ready")
            .starts_with("False Processing Letters: placed in 0 of 1")
    );
    strip_finalizers::<ConfigMap>(&edge, "y").await;
    edge.until_gone::<ConfigMap>("y").await;
    hub.until_condition("g", "Ready", "True").await;

    edge.patch::<ConfigMap>("x", json!({ "metadata": { "finalizers": ["other.test/slow"] } })).await;
    hub.delete::<Gadget>("g").await;
    hub.until_condition(
        "g",
        "Ready",
        "False Finalizing Waiting for the children copies; edge: being removed",
    )
    .await;
}

#[tokio::test]
async fn production_stops_mending_the_children_of_an_object_that_a_developer_takes_over() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let production = letters(&hub, "");
    put_parent(&hub, "g", &[], "x").await;
    hub.until_condition("g", "Ready", "True").await;
    hub.patch::<Gadget>("g", json!({ "metadata": { "labels": { "fairlead.dev/debug": "kim" } } })).await;
    put_parent(&hub, "later", &[], "y").await;
    until_copy(&edge, "y", "").await;

    let _developer = letters(&hub, "kim");
    until_copy(&edge, "x", "kim").await;
    edge.delete::<ConfigMap>("y").await;
    until_copy(&edge, "y", "").await;
    production.shut_down().await.unwrap();
    assert_eq!(edge.writes().iter().filter(|path| *path == "/configmaps/x").count(), 2);
}
