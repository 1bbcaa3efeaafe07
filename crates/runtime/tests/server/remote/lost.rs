use fairlead_runtime::remote::WhenLost;
use fairlead_testkit::Fault;
use k8s_openapi::api::core::v1::Secret;

use super::*;
use crate::fleet::probing;

#[tokio::test]
async fn a_member_that_hangs_on_every_write_holds_up_neither_the_parents_nor_another_member() {
    let hub = Bench::new().await;
    let sound = hub.member("sound", 1).await;
    let hung = hub.member("a-hung", 2).await;
    hung.proxy.intercept(|request| request.is_write().then_some(Fault::Hang));
    let _operator = run(&hub, copies(&hub));
    // If the one worker waited 30 s for each parent, the test would time out.
    for number in 0..20 {
        want(&hub, &format!("g{number}"), &["a-hung", "sound"], "a").await;
    }
    has_copy(&sound, "g19", "a").await;
    hub.shows("g19", "Placed", "Unknown Placing placed in 1 of 2 clusters; a-hung: being placed").await;
}

#[tokio::test]
async fn a_cluster_that_is_gone_for_good_is_abandoned_with_an_event_and_swept_if_it_returns() {
    let hub = Bench::with(probing).await;
    let removed = hub.member("removed", 1).await;
    let silent = hub.member("silent", 2).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::AbandonAfter(millis(500))));
    for name in ["deleted", "moved"] {
        want(&hub, name, &["removed", "silent"], "a").await;
        hub.shows(name, "Placed", "True").await;
    }
    silent.proxy.hang();
    hub.plane.unregister(&hub.namespace, "removed").await.unwrap();
    let still_wanted = hub.shows("moved", "Placed", "False Unavailable placed in 0 of 2").await;
    assert_eq!(still_wanted.finalizers().len(), 2);

    let uid = hub.api::<Gadget>().get("deleted").await.unwrap().uid().unwrap();
    hub.remove::<Gadget>("deleted").await;
    want(&hub, "moved", &[], "a").await;
    hub.until_gone::<Gadget>("deleted").await;
    hub.until("moved", |parent: &Gadget| parent.finalizers().is_empty() && parent.labels().is_empty()).await;
    for cluster in ["removed", "silent"] {
        let left = format!(
            "ConfigMap objects labelled fairlead.dev/parent-uid={uid} were left in cluster {cluster}"
        );
        hub.event("ChildrenAbandoned", &left).await;
    }
    has_copy(&removed, "deleted", "a").await;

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
    let hub = Bench::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::Wait));
    for name in ["deleted", "kept"] {
        want(&hub, name, &["edge"], "a").await;
        hub.shows(name, "Placed", "True").await;
    }
    let kept = has_copy(&edge, "kept", "a").await;
    hub.remove::<Secret>("edge").await;
    hub.shows("kept", "Placed", "False Unavailable").await;
    hub.remove::<Gadget>("deleted").await;
    hub.shows("deleted", "Placed", "False Stranded placed in 0 of 1 clusters; edge: cannot be cleaned up")
        .await;

    hub.register("edge", &edge).await;
    hub.until_gone::<Gadget>("deleted").await;
    hub.shows("kept", "Placed", "True").await;
    assert_eq!(edge.api::<ConfigMap>().list(&Default::default()).await.unwrap().items, [kept]);
}

#[tokio::test]
async fn uninstalling_takes_off_our_finalizers_and_no_others() {
    let hub = Bench::new().await;
    let edge = hub.member("edge", 1).await;
    // `release_all` reaches into every namespace, so this set has a name of its own.
    let set = RemoteChildren::new("uninstalled", Home("hub"), hub.maps());
    let operator = run(&hub, set.clone());
    hub.put_gadget(
        json!({ "name": "g", "finalizers": ["other.test/hold"] }),
        json!({ "clusters": ["edge"] }),
    )
    .await;
    hub.shows("g", "Placed", "True").await;
    operator.shut_down().await.unwrap();

    assert_eq!(set.release_all::<Gadget>(&hub.cluster).await.unwrap(), 1);
    let parent = hub.api::<Gadget>().get("g").await.unwrap();
    assert!(parent.finalizers() == ["other.test/hold"] && parent.labels().is_empty());
    has_copy(&edge, "g", "").await;
}

#[tokio::test]
async fn a_cluster_that_keeps_refusing_is_abandoned_and_a_dying_namespace_still_gets_its_events() {
    let hub = Bench::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = run(&hub, copies(&hub).when_lost(WhenLost::AbandonAfter(millis(500))));
    want(&hub, "g", &["edge"], "a").await;
    let uid = hub.shows("g", "Placed", "True").await.uid().unwrap();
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

    hub.remove::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    let mut outside = hub.elsewhere(1).await;
    outside.plane = hub.plane;
    outside.namespace = "default".into();
    outside
        .event("ChildrenStranded", &format!("{uid} in cluster edge cannot be cleaned up: injected fault"))
        .await;
    outside.event("ChildrenAbandoned", &uid).await;
}
