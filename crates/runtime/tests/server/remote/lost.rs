use fairlead_runtime::remote::WhenLost;
use fairlead_testkit::Fault;
use k8s_openapi::api::core::v1::Secret;

use super::*;
use crate::fleet::frequent_probes;

#[tokio::test]
async fn a_member_that_hangs_on_every_write_holds_up_neither_the_parents_nor_another_member() {
    let hub = Fixture::new().await;
    let healthy = hub.member("healthy", 1).await;
    let hung = hub.member("a-hung", 2).await;
    hung.proxy.intercept(|request| request.is_write().then_some(Fault::Hang));
    let _operator = run(&hub, copies(&hub));
    // If the one worker waited 30 s for each parent, the test would time out.
    for number in 0..20 {
        put_parent(&hub, &format!("g{number}"), &["a-hung", "healthy"], "a").await;
    }
    until_copy(&healthy, "g19", "a").await;
    hub.until_condition("g19", "Placed", "Unknown Placing placed in 1 of 2 clusters; a-hung: being placed")
        .await;
}

#[tokio::test]
async fn a_cluster_that_is_gone_for_good_is_abandoned_with_an_event_and_swept_if_it_returns() {
    let hub = Fixture::with(frequent_probes).await;
    let removed = hub.member("removed", 1).await;
    let silent = hub.member("silent", 2).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::AbandonAfter(millis(500))));
    for name in ["deleted", "moved"] {
        put_parent(&hub, name, &["removed", "silent"], "a").await;
        hub.until_condition(name, "Placed", "True").await;
    }
    silent.proxy.hang();
    hub.plane.unregister(&hub.namespace, "removed").await.unwrap();
    let still_wanted = hub.until_condition("moved", "Placed", "False Unavailable placed in 0 of 2").await;
    assert_eq!(still_wanted.finalizers().len(), 2);

    let uid = hub.api::<Gadget>().get("deleted").await.unwrap().uid().unwrap();
    hub.delete::<Gadget>("deleted").await;
    put_parent(&hub, "moved", &[], "a").await;
    hub.until_gone::<Gadget>("deleted").await;
    hub.until("moved", |parent: &Gadget| parent.finalizers().is_empty() && parent.labels().is_empty()).await;
    for cluster in ["removed", "silent"] {
        let left = format!(
            "ConfigMap objects labelled fairlead.dev/parent-uid={uid} were left in cluster {cluster}"
        );
        hub.event("ChildrenAbandoned", &left).await;
    }
    until_copy(&removed, "deleted", "a").await;

    silent.proxy.heal();
    hub.register("removed", &removed).await;
    for (member, name) in
        [(&removed, "deleted"), (&removed, "moved"), (&silent, "deleted"), (&silent, "moved")]
    {
        member.until_gone::<ConfigMap>(name).await;
    }
}

#[tokio::test]
async fn a_parent_can_wait_for_its_cluster_and_says_so() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::Wait));
    for name in ["deleted", "kept"] {
        put_parent(&hub, name, &["edge"], "a").await;
        hub.until_condition(name, "Placed", "True").await;
    }
    let kept = until_copy(&edge, "kept", "a").await;
    hub.delete::<Secret>("edge").await;
    hub.until_condition("kept", "Placed", "False Unavailable").await;
    hub.delete::<Gadget>("deleted").await;
    hub.until_condition(
        "deleted",
        "Placed",
        "False Stranded placed in 0 of 1 clusters; edge: cannot be cleaned up",
    )
    .await;

    hub.register("edge", &edge).await;
    hub.until_gone::<Gadget>("deleted").await;
    hub.until_condition("kept", "Placed", "True").await;
    assert_eq!(edge.api::<ConfigMap>().list(&Default::default()).await.unwrap().items, [kept]);
}

#[tokio::test]
async fn uninstalling_takes_off_our_finalizers_and_no_others() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    // `release_all` reaches into every namespace, so this set has a name of its own.
    let set = RemoteChildren::new("uninstalled", Home("hub"), hub.maps());
    let operator = run(&hub, set.clone());
    hub.put_gadget(
        json!({ "name": "g", "finalizers": ["other.test/hold"] }),
        json!({ "clusters": ["edge"] }),
    )
    .await;
    hub.until_condition("g", "Placed", "True").await;
    operator.shut_down().await.unwrap();

    assert_eq!(set.release_all::<Gadget>(&hub.cluster).await.unwrap(), 1);
    let parent = hub.api::<Gadget>().get("g").await.unwrap();
    assert!(parent.finalizers() == ["other.test/hold"] && parent.labels().is_empty());
    until_copy(&edge, "g", "").await;
}

#[tokio::test]
async fn a_cluster_that_keeps_refusing_is_abandoned_and_a_dying_namespace_still_gets_its_events() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::AbandonAfter(millis(500))));
    put_parent(&hub, "g", &["edge"], "a").await;
    let uid = hub.until_condition("g", "Placed", "True").await.uid().unwrap();
    edge.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(403)));
    let namespaces = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(hub.plane.client().unwrap());
    namespaces.delete(&hub.namespace, &Default::default()).await.unwrap();
    let late = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "generateName": "late-" } });
    let late: ConfigMap = serde_json::from_value(late).unwrap();
    until(
        "the namespace to close",
        async || hub.api().create(&Default::default(), &late).await.is_err(),
        |shut| *shut,
    )
    .await;

    hub.delete::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    let mut outside = hub.unregistered_member(1).await;
    outside.plane = hub.plane;
    outside.namespace = "default".into();
    outside
        .event("ChildrenStranded", &format!("{uid} in cluster edge cannot be cleaned up: injected fault"))
        .await;
    outside.event("ChildrenAbandoned", &uid).await;
}
