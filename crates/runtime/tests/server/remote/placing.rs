use fairlead_runtime::{Clusters, Manager, Progress, View, names::label_value, provider::KubeconfigSecrets};
use fairlead_testkit::Fault;
use k8s_openapi::api::core::v1::Namespace;

use super::*;

#[tokio::test]
async fn children_follow_their_parent_are_mended_and_go_before_it() {
    let hub = Fixture::new().await;
    let one = hub.member("one", 1).await;
    let two = hub.member("two", 2).await;
    let _operator = run(&hub, copies(&hub));
    put_parent(&hub, "g", &["one", "two"], "a").await;
    let parent = hub.until_condition("g", "Placed", "True Placed placed in 2 of 2 clusters").await;
    let mut finalizers = parent.finalizers().to_vec();
    finalizers.sort();
    assert_eq!(finalizers, [format!("{FINALIZER_PREFIX}/one"), format!("{FINALIZER_PREFIX}/two")]);
    assert_eq!(parent.labels()[&format!("{FINALIZER_PREFIX}/has-finalizer")], "true");
    let owner = copies(&hub).owner_of(&until_copy(&two, "g", "a").await).unwrap();
    assert!(owner.is(&parent));
    assert_eq!([owner.cluster.unwrap(), owner.group, owner.kind.unwrap()], ["hub", "example.test", "Gadget"]);

    one.patch::<ConfigMap>("g", json!({ "data": { "text": "drifted", "theirs": "kept" } })).await;
    until_copy(&one, "g", "a").await;
    one.patch::<ConfigMap>("g", json!({ "metadata": { "labels": null } })).await;
    one.until("g", |map: &ConfigMap| map.labels().len() == 2).await;
    two.delete::<ConfigMap>("g").await;
    until_copy(&two, "g", "a").await;

    put_parent(&hub, "g", &["one"], "b").await;
    let data = until_copy(&one, "g", "b").await.data.unwrap();
    assert_eq!(Vec::from_iter(data.keys()), ["only-b", "text", "theirs"]);
    hub.until("g", |parent: &Gadget| parent.finalizers() == [format!("{FINALIZER_PREFIX}/one")]).await;
    assert!(two.api::<ConfigMap>().get_opt("g").await.unwrap().is_none());

    one.patch::<ConfigMap>("g", json!({ "metadata": { "finalizers": ["other.test/slow"] } })).await;
    hub.delete::<Gadget>("g").await;
    one.until("g", |map: &ConfigMap| map.metadata.deletion_timestamp.is_some()).await;
    hub.until_condition("g", "Placed", "Unknown Removing").await;
    strip_finalizers::<ConfigMap>(&one, "g").await;
    hub.until_gone::<Gadget>("g").await;
}

#[tokio::test]
async fn a_restart_with_nothing_to_do_writes_nothing() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    put_parent(&hub, "g", &["edge"], "a").await;
    let operator = run(&hub, copies(&hub));
    hub.until_condition("g", "Placed", "True").await;
    operator.shut_down().await.unwrap();
    let writes_to_g =
        || [&hub, &edge].map(|side| side.writes().iter().filter(|path| path.contains("s/g")).count());
    let before = writes_to_g();

    let (_operator, metrics) = start_with_metrics(hub.manager().controller(copier(&hub, copies(&hub))));
    let looked_twice = |text: &String| {
        let series = r#"reconcile_total{controller="copier",result="success"} "#;
        text.split(series).nth(1).is_some_and(|rest| !rest.starts_with(['0', '1']))
    };
    until("the member's answer", async || metrics.wait_for("").await, looked_twice).await;
    assert_eq!(writes_to_g(), before);
}

#[tokio::test]
async fn nothing_is_created_before_the_finalizer_and_a_lagging_cache_releases_nothing() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    hub.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(500)));
    put_parent(&hub, "g", &["edge"], "a").await;
    let _operator = run(&hub, copies(&hub));
    until(
        "refused finalizers",
        async || hub.writes().iter().filter(|path| *path == "/gadgets/g").count(),
        |tries| *tries > 2,
    )
    .await;
    assert_eq!(edge.writes(), [""; 0]);
    hub.proxy.heal();
    let parent = hub.until_condition("g", "Placed", "True").await;

    // The watch cannot see this child, as if it lagged.
    let mut unseen = ConfigMap::default();
    copies(&hub).mark(&parent, &mut unseen).unwrap();
    unseen.labels_mut().remove("fairlead.dev/parent-cluster-name");
    unseen.metadata.name = Some("unseen".into());
    edge.api().create(&Default::default(), &unseen).await.unwrap();
    hub.delete::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    assert_eq!(edge.api::<ConfigMap>().list(&Default::default()).await.unwrap().items, []);
}

#[tokio::test]
async fn someone_elses_object_is_reported_left_alone_and_holds_up_no_deletion() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let _operator = run(&hub, copies(&hub));
    for name in ["freed", "g"] {
        edge.put_map(json!({ "name": name }), json!({ "text": "theirs" })).await;
        put_parent(&hub, name, &["edge"], "ours").await;
        let taken = hub.until_condition(name, "Placed", "False Taken").await.condition("Placed");
        assert!(taken.contains(&format!("edge: {}/{name} exists", hub.namespace)), "{taken}");
    }
    edge.delete::<ConfigMap>("freed").await;
    until_copy(&edge, "freed", "ours").await;
    hub.delete::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    assert!(until_copy(&edge, "g", "theirs").await.labels().is_empty());
}

#[tokio::test]
async fn a_refusal_in_a_member_shows_on_the_parent_and_is_retried() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    edge.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(403)));
    let _operator = run(&hub, copies(&hub));
    put_parent(&hub, "g", &["edge", "misspelt"], "a").await;
    let failed =
        "False Failed placed in 0 of 2 clusters; edge: injected fault; misspelt: the fleet has no cluster";
    assert_eq!(
        hub.until_condition("g", "Placed", failed).await.finalizers(),
        [format!("{FINALIZER_PREFIX}/edge")]
    );
    edge.proxy.heal();
    hub.until_condition("g", "Placed", "False Unavailable placed in 1 of 2").await;
}

#[tokio::test]
async fn orphans_are_swept_after_downtime_but_nobody_elses_children_are() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let operator = run(&hub, copies(&hub));
    for name in ["gone", "replaced", "unselected"] {
        put_parent(&hub, name, &["edge"], "old").await;
        hub.until_condition(name, "Placed", "True").await;
    }
    drop(operator);
    let gone = hub.api::<Gadget>().get("gone").await.unwrap();
    let first = until_copy(&edge, "replaced", "old").await;
    let mut widget = Widget::new("gone", WidgetSpec { size: 1 });
    widget.metadata = gone.metadata.clone();
    let mut foreign = [(); 3].map(|()| ConfigMap::default());
    RemoteChildren::new("copies", Home("another-hub"), hub.maps()).mark(&gone, &mut foreign[0]).unwrap();
    RemoteChildren::new("another-set", Home("hub"), hub.maps()).mark(&gone, &mut foreign[1]).unwrap();
    copies(&hub).mark(&widget, &mut foreign[2]).unwrap();
    for (number, child) in foreign.iter_mut().enumerate() {
        child.metadata.name = Some(format!("foreign-{number}"));
        edge.api().create(&Default::default(), &*child).await.unwrap();
    }
    for name in ["gone", "replaced"] {
        strip_finalizers::<Gadget>(&hub, name).await;
        hub.delete::<Gadget>(name).await;
    }
    let spec = json!({ "clusters": ["edge"], "text": "new" });
    hub.put_gadget(json!({ "name": "replaced", "labels": { "selected": "yes" } }), spec).await;

    let set = copies(&hub);
    let selected = hub.gadgets().with_labels(kube::core::Expression::Exists("selected".into()));
    let builder = Controller::of("copier", selected).owns_remote(&set);
    let controller = builder.reconcile(move |gadget, context| place(gadget, context, set.clone()));
    let operator = Operator::start(hub.manager().controller(controller));
    edge.until_gone::<ConfigMap>("gone").await;
    assert_ne!(until_copy(&edge, "replaced", "new").await.uid(), first.uid());
    until("a look at the unselected parent", async || hub.read_count("/unselected"), |reads| *reads > 0)
        .await;
    operator.shut_down().await.unwrap();
    let left = edge.api::<ConfigMap>().list(&Default::default()).await.unwrap();
    assert_eq!(
        Vec::from_iter(left.iter().map(|map| map.name_any())),
        ["foreign-0", "foreign-1", "foreign-2", "replaced", "unselected"]
    );
}

#[tokio::test]
async fn a_404_that_is_not_about_the_parent_sweeps_nothing() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let mut parent = Gadget::new("gone", serde_json::from_value(json!({})).unwrap());
    parent.metadata.namespace = Some(hub.namespace.clone());
    parent.metadata.uid = Some("uid".into());
    let mut orphan = ConfigMap::default();
    orphan.metadata.name = Some("orphan".into());
    copies(&hub).mark(&parent, &mut orphan).unwrap();
    edge.api().create(&Default::default(), &orphan).await.unwrap();

    hub.proxy.intercept(|request| request.path.ends_with("/gone").then_some(Fault::Refuse(404)));
    let _operator = run(&hub, copies(&hub));
    until("three looks", async || hub.read_count("/gone"), |reads| *reads > 2).await;
    assert_eq!(edge.writes(), [""; 0]);
    hub.proxy.heal();
    edge.until_gone::<ConfigMap>("orphan").await;
}

#[tokio::test]
async fn a_child_made_by_hand_wakes_its_old_and_new_cluster_scoped_parent_and_goes_with_it() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let set = copies(&hub);
    let log = Log::default();
    let passes = log.clone();
    let children = set.clone();
    let label = kube::core::Expression::Equal("test".into(), hub.namespace.clone());
    let builder = Controller::of("spaces", View::<Namespace>::all().with_labels(label)).owns_remote(&set);
    let controller = builder.reconcile(move |parent, context| {
        let log = passes.clone();
        let set = children.clone();
        async move {
            let count = set.children_of(&parent, "edge", &context)?.len();
            log.push(format!("{} has {count}", parent.labels()["name"]));
            Ok(Next::on_change())
        }
    });
    let _operator = Operator::start(hub.manager().controller(controller));
    let namespaces = kube::Api::<Namespace>::all(hub.plane.client().unwrap());
    let hand_to = async |name: &str| {
        let metadata =
            json!({ "generateName": "parent-", "labels": { "test": hub.namespace, "name": name } });
        let parent = serde_json::from_value(json!({ "metadata": metadata })).unwrap();
        let parent = namespaces.create(&Default::default(), &parent).await.unwrap();
        let mut child = ConfigMap::default();
        log.wait_for(&format!("{name} has 0")).await;
        child.metadata.name = Some("child".into());
        set.mark(&parent, &mut child).unwrap();
        edge.apply(serde_json::to_value(child).unwrap()).await;
        log.wait_for(&format!("{name} has 1")).await;
        parent
    };
    hand_to("first").await;
    let second = hand_to("second").await;
    until(
        "the old parent's pass",
        async || log.mentioning("first").pop().unwrap(),
        |last| last == "first has 0",
    )
    .await;
    namespaces.delete(&second.name_any(), &Default::default()).await.unwrap();
    edge.until_gone::<ConfigMap>("child").await;
}

#[tokio::test]
async fn long_cluster_names_that_differ_in_their_last_letter_get_valid_distinct_finalizers() {
    let hub = Fixture::new().await;
    let [a, b] = ["a", "b"].map(|last| "c".repeat(252) + last);
    let one = hub.member(&a, 1).await;
    let two = hub.member(&b, 2).await;
    let [a, b] = [a, b].map(|name| format!("{}/{name}", hub.namespace));
    let secrets = KubeconfigSecrets::in_namespaces([&*hub.namespace, "kube-public"]);
    let set = RemoteChildren::new("copies", Home(&"h/".repeat(100)), hub.maps()).in_clusters(Clusters::All);
    let _operator =
        Operator::start(Manager::new(hub.cluster.clone()).provider(secrets).controller(copier(&hub, set)));
    let name = "p".repeat(253);
    put_parent(&hub, &name, &[&a, &b, ""], "a").await;
    let parent = hub.until_condition(&name, "Placed", "True Placed placed in 3 of 3").await;
    assert!(
        [&*a, &b, ""]
            .iter()
            .all(|name| parent.finalizers().contains(&format!("{FINALIZER_PREFIX}/{}", label_value(name))))
    );
    assert_eq!(parent.annotations()[&format!("{FINALIZER_PREFIX}/clusters")], json!(["", a, b]).to_string());

    hub.delete::<Gadget>(&name).await;
    hub.until_gone::<Gadget>(&name).await;
    for side in [&hub, &one, &two] {
        assert!(side.api::<ConfigMap>().get_opt(&name).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn another_programs_child_is_adopted_under_its_keys() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    put_parent(&hub, "g", &["edge"], "new").await;
    let marks = json!({ "old.example.test/parent-uid": hub.api::<Gadget>().get("g").await.unwrap().uid() });
    edge.put_map(json!({ "name": "g", "annotations": marks }), json!({ "text": "old" })).await;
    let before = until_copy(&edge, "g", "old").await;
    let _operator = run(&hub, copies(&hub).domain("old.example.test"));
    assert_eq!(hub.until_condition("g", "Placed", "True").await.finalizers(), ["old.example.test/edge"]);
    assert_eq!(until_copy(&edge, "g", "new").await.uid(), before.uid());
}

#[tokio::test]
async fn children_are_cleaned_up_although_a_finalizer_keeps_the_reconciler_away() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let set = copies(&hub);
    let builder = Controller::of("copier", hub.gadgets()).owns_remote(&set);
    let builder = builder.finalizer("example.test/own", async |parent, _| {
        assert_eq!(parent.finalizers(), ["example.test/own"]);
        Ok(Progress::done())
    });
    let _operator =
        Operator::start(hub.manager().controller(builder.reconcile(move |g, c| place(g, c, set.clone()))));
    put_parent(&hub, "g", &["edge"], "a").await;
    hub.until_condition("g", "Placed", "True").await;
    hub.delete::<Gadget>("g").await;
    hub.until_gone::<Gadget>("g").await;
    assert!(edge.api::<ConfigMap>().get_opt("g").await.unwrap().is_none());
    assert!(LOGS.mentioning(&hub.namespace).iter().all(|line| !line.contains("panicked")));
}

#[tokio::test]
async fn misuse_is_refused_with_the_remedy() {
    let hub = Fixture::new().await;
    let refusal = async |controller| {
        hub.manager().controller(controller).run_until(async {}).await.unwrap_err().to_string()
    };
    assert!(
        refusal(copier(&hub, RemoteChildren::new("Copies!", Home("hub"), hub.maps())))
            .await
            .contains("lower-case name")
    );
    let in_members = Controller::of("c", hub.gadgets()).owns_remote(&copies(&hub)).in_clusters(Clusters::All);
    assert!(
        refusal(in_members.reconcile(async |_, _| Ok(Next::on_change()))).await.contains("drop in_clusters")
    );

    let set = copies(&hub);
    let elsewhere = RemoteChildren::new("copies", Home("hub"), View::all().in_namespace("other"));
    let unowned = Controller::of("unowned", hub.gadgets()).reconcile(move |g, c| place(g, c, set.clone()));
    for (controller, clusters, problem) in [
        (unowned, &["a"][..], "pass them to owns_remote"),
        (copier(&hub, elsewhere), &["a"], "the namespace and labels of its set's view"),
        (copier(&hub, copies(&hub)), &["a", "a"], "is given twice"),
        (copier(&hub, copies(&hub)), &[""], "may not go into the cluster"),
    ] {
        put_parent(&hub, "g", clusters, "").await;
        let _operator = Operator::start(hub.manager().controller(controller));
        until(
            problem,
            async || LOGS.mentioning(&hub.namespace),
            |lines| lines.iter().any(|l| l.contains(problem)),
        )
        .await;
    }
}
