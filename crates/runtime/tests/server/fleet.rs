//! Controllers in many clusters.

use fairlead_runtime::{
    Clusters, Context, Controller, Error, Fleet, FleetChange, Health, Key, Manager, Next, Progress, Timeouts,
};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::support::*;

/// Logs `CLUSTER NAME=SIZE` for each pass in a member, and `CLUSTER NAME gone` for each deletion.
pub fn member_logger(fixture: &Fixture, name: &str, log: &Log) -> Controller {
    let passes = log.clone();
    let deletions = log.clone();
    let place = |context: &Context| format!("{} {}", context.key().cluster(), context.key().name());
    (Controller::of(name, fixture.widgets()).in_clusters(Clusters::Members))
        .on_deleted(move |context| {
            deletions.push(format!("{} gone", place(&context)));
            async { Ok(()) }
        })
        .reconcile(move |widget, context| {
            passes.push(format!("{}={}", place(&context), widget.spec.size));
            async { Ok(Next::on_change()) }
        })
}

pub async fn until_health(fleet: &Fleet, name: &str, condition: impl Fn(&Health) -> bool) {
    let health =
        async || fleet.members().iter().find(|member| member.name() == name).map(|member| member.health());
    until(name, health, |health| health.as_ref().is_some_and(&condition)).await;
}

pub fn is_unreachable(health: &Health) -> bool {
    matches!(health, Health::Unhealthy(Error::Unreachable(_)))
}

/// Probes often, but leaves a busy machine enough time to answer.
pub fn frequent_probes(timeouts: &mut Timeouts) {
    timeouts.probe = millis(3000);
}

#[tokio::test]
async fn controllers_and_clusters_find_each_other_whichever_comes_first() {
    let hub = Fixture::new().await;
    let first = hub.member("first", 1).await;
    hub.put_widget("local", 1).await;
    first.put_widget("a", 1).await;
    let early = Log::default();
    let late = Log::default();
    let manager = hub.manager().controller(member_logger(&hub, "early", &early));
    let fleet = manager.fleet();
    let launcher = manager.launcher();
    let _operator = Operator::start(manager);
    early.wait_for("first a=1").await;

    launcher.launch(member_logger(&hub, "late", &late)).unwrap();
    late.wait_for("first a=1").await;
    let second = hub.member("second", 2).await;
    second.put_widget("a", 2).await;
    for log in [&early, &late] {
        log.wait_for("second a=2").await;
    }
    first.delete_widget("a").await;
    for log in [&early, &late] {
        log.wait_for("first a gone").await;
        assert_eq!(log.lines(), ["first a=1", "second a=2", "first a gone"]);
    }
    assert_eq!((first.read_count("widgets"), second.proxy.open_watches()), (1, 1));

    assert_eq!(Vec::from_iter(fleet.members().iter().map(|member| member.name())), ["first", "second"]);
    let widgets = Api::<Widget>::namespaced(fleet.get("second").unwrap().client(), &hub.namespace);
    assert_eq!(widgets.get("a").await.unwrap().spec.size, 2);
    assert!(matches!(fleet.get("third"), Err(Error::UnknownCluster(_))));
}

#[tokio::test]
async fn a_member_that_leaves_takes_its_watches_work_and_series_along_and_can_return() {
    let hub = Fixture::new().await;
    let edge = hub.member("edge", 1).await;
    let other = hub.member("other", 2).await;
    edge.put_widget("a", 1).await;
    let log = Log::default();
    let failing = Controller::of("failing", hub.widgets()).in_clusters(Clusters::Members);
    let manager = hub.manager().controller(member_logger(&hub, "all", &log));
    let manager = manager.controller(failing.reconcile(async |_, _| std::future::pending().await));
    let fleet = manager.fleet();
    let (_operator, metrics) = start_with_metrics(manager);
    let host = edge.proxy.config().unwrap().cluster_url.authority().unwrap().to_string();
    for series in
        [r#"fairlead_cluster_healthy{cluster="edge"} 1"#, r#"active_workers{controller="failing"} 1"#, &host]
    {
        metrics.wait_for(series).await;
    }

    // Even a store that someone still holds stops working.
    let kept = fleet.get("edge").unwrap().store(&hub.maps());
    kept.fresh().await.unwrap();
    hub.delete::<Secret>("edge").await;
    until("its watches to end", async || edge.proxy.open_watches(), |open| *open == 0).await;
    assert!(matches!(kept.fresh().await, Err(Error::UnknownCluster(_))));
    let text = metrics.wait_for(r#"active_workers{controller="failing"} 0"#).await;
    assert!(!text.contains("edge") && !text.contains(&host), "{text}");

    other.put_widget("b", 1).await;
    log.wait_for("other b=1").await;
    hub.register("edge", &edge).await;
    log.wait_for_count("edge a=1", 2).await;
    assert_eq!(log.count("edge a gone"), 0);
}

#[tokio::test]
async fn a_cluster_that_hangs_at_the_start_or_later_slows_no_other_and_catches_up() {
    let hub = Fixture::with(frequent_probes).await;
    let healthy = hub.member("healthy", 1).await;
    let hung = hub.member("a-hung", 2).await;
    for number in 0..20 {
        hung.put_widget(&format!("w{number}"), 1).await;
    }
    hung.proxy.hang();
    let builder =
        Controller::of("writer", hub.widgets()).in_clusters(Clusters::Members).backoff(LONG_BACKOFF);
    let held = builder.finalizer("example.test/held", async |_, _| Ok(Progress::done()));
    let manager = hub.manager().controller(held.reconcile(async |widget, context| {
        context.write_status(&widget, &WidgetStatus { steps: widget.spec.size }).await?;
        Ok(Next::on_change())
    }));
    let fleet = manager.fleet();
    let (listener, url) = listen("http");
    let _operator = Operator::start(manager.probes(listener));
    let catches_up = async |member: &Fixture, name: &str, steps| {
        member.until(name, |widget: &Widget| widget.status == Some(WidgetStatus { steps })).await
    };

    healthy.put_widget("a", 1).await;
    catches_up(&healthy, "a", 1).await;
    assert_eq!(get(&url, "/readyz").await.0, 200);
    until_health(&fleet, "a-hung", is_unreachable).await;
    let sent = hung.read_count("gadgets");
    let refused = fleet.get("a-hung").unwrap().fetch(&hub.gadgets(), Some(&hub.namespace), "gadgets").await;
    assert!(matches!(refused, Err(Error::Unreachable(_))) && hung.read_count("gadgets") == sent);
    hung.proxy.heal();
    for number in 0..20 {
        catches_up(&hung, &format!("w{number}"), 1).await;
    }
    let before = hung.writes().len();
    // Its watch still delivers, so its one worker is stuck on a write with the rest queued behind.
    hung.proxy.intercept(|request| request.is_write().then_some(fairlead_testkit::Fault::Hang));
    for number in 0..20 {
        hung.put_widget(&format!("w{number}"), 2).await;
    }
    healthy.put_widget("a", 2).await;
    assert_eq!(catches_up(&healthy, "a", 2).await.finalizers(), ["example.test/held"]);
    assert!(hung.writes().len() <= before + 1, "the healthy cluster waited for the hung write to time out");
    hung.proxy.hang();
    until_health(&fleet, "a-hung", is_unreachable).await;
    hung.proxy.heal();
    for number in 0..20 {
        catches_up(&hung, &format!("w{number}"), 2).await;
    }
    until_health(&fleet, "a-hung", Health::is_healthy).await;
}

#[tokio::test]
async fn a_late_listener_hears_of_present_members_and_another_server_is_a_new_cluster() {
    let hub = Fixture::new().await;
    let one = hub.unregistered_member(1).await;
    let two = hub.unregistered_member(2).await;
    one.put_widget("a", 1).await;
    two.put_widget("b", 2).await;
    let log = Log::default();
    let manager = Manager::new(hub.cluster.clone()).controller(member_logger(&hub, "all", &log));
    let fleet = manager.fleet();
    fleet.join("edge", one.proxy.config().unwrap()).await.unwrap();
    assert!(fleet.join("", one.proxy.config().unwrap()).await.is_err());
    let _operator = Operator::start(manager);
    log.wait_for("edge a=1").await;

    let mut changes = fleet.changes();
    let mut next = async || loop {
        match changes.next().await.unwrap() {
            FleetChange::Joined(cluster) => break format!("{} joined", cluster.name()),
            FleetChange::Left(name) => break format!("{name} left"),
            _ => {}
        }
    };
    assert_eq!(next().await, "edge joined");
    fleet.join("edge", two.proxy.config().unwrap()).await.unwrap();
    assert_eq!([next().await, next().await], ["edge left", "edge joined"]);
    log.wait_for("edge b=2").await;
    assert!(fleet.leave("edge") && !fleet.leave("edge"));
    assert_eq!((next().await, log.count("edge a gone")), ("edge left".to_owned(), 0));
}

#[tokio::test]
async fn watches_reach_from_the_hub_to_the_members_and_back() {
    let hub = Fixture::new().await;
    let one = hub.member("one", 1).await;
    let two = hub.member("two", 2).await;
    hub.put_widget("a", 1).await;
    hub.put_map(json!({ "name": "settings" }), json!({})).await;
    let on_hub = Log::default();
    let in_members = Log::default();
    let gathering =
        Controller::of("gathering", hub.widgets()).watches_in(Clusters::Members, hub.maps(), |map, _| {
            [Key::new("", map.namespace().as_deref(), "a")]
        });
    let passes = in_members.clone();
    let spreading = (Controller::of_keys("spreading").in_clusters(Clusters::Members)).watches_in(
        Clusters::Local,
        hub.maps(),
        |map, member| [format!("{} for {}", map.name_any(), member.name())],
    );
    let handle = spreading.handle();
    handle.enqueue_in("two", "by hand".to_owned());
    let spreading = spreading.reconcile(move |key, context| {
        passes.push(format!("{key} in {}", context.cluster().name()));
        async { Ok(Next::on_change()) }
    });
    let _operator =
        Operator::start(hub.manager().controller(on_hub.controller(gathering)).controller(spreading));
    for line in ["settings for one in one", "settings for two in two", "by hand in two"] {
        in_members.wait_for(line).await;
    }
    on_hub.wait_for("a=1").await;

    for (passes, member) in [(2, &one), (3, &two)] {
        member.put_map(json!({ "name": "report" }), json!({})).await;
        on_hub.wait_for_count("a=1", passes).await;
    }
    assert_eq!((in_members.lines().len(), hub.read_count("configmaps")), (3, 1));
}

#[tokio::test]
async fn a_pass_that_needs_an_unknown_cluster_rests_until_it_joins_and_then_follows_objects_there() {
    let hub = Fixture::new().await;
    hub.put_widget("a", 1).await;
    let log = Log::default();
    let maps = hub.maps();
    let passes = log.clone();
    let controller = Controller::of("reaching", hub.widgets()).reconcile(move |widget, context| {
        let log = passes.clone();
        let maps = maps.clone();
        async move {
            log.push("pass");
            let edge = context.in_cluster("edge").await?;
            let found = edge.follow(&maps, widget.namespace().as_deref(), "report").await?;
            log.push(format!("found: {}", found.is_some()));
            Ok(Next::on_change())
        }
    });
    let _other = hub.member("other", 2).await;
    let (_operator, metrics) = start_with_metrics(hub.manager().controller(controller));
    metrics.wait_for(r#"fairlead_cluster_healthy{cluster="other"} 1"#).await;
    metrics.wait_for(r#"workqueue_retries_total{name="reaching",controller="reaching"} 0"#).await;
    log.wait_for("pass").await;
    assert!(log.count("pass") <= 2);

    let edge = hub.member("edge", 1).await;
    log.wait_for("found: false").await;
    edge.put_map(json!({ "name": "report" }), json!({})).await;
    log.wait_for("found: true").await;
}

#[tokio::test]
async fn a_broken_api_group_affects_only_what_needs_it() {
    let hub = Fixture::new().await;
    let service = json!({ "namespace": hub.namespace, "name": "absent" });
    let spec = json!({
        "group": "broken.example.test", "version": "v1", "service": service,
        "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1,
    });
    let metadata = json!({ "name": "v1.broken.example.test" });
    hub.apply(json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec })).await;
    let kind = kube::core::GroupVersionKind::gvk("broken.example.test", "v1", "Thing");
    let unavailable = |error: &Option<Error>| error.as_ref().and_then(Error::code) == Some(503);
    until("the group to fail", async || hub.cluster.discover(&kind).await.err(), unavailable).await;

    hub.put_widget("a", 1).await;
    let things = fairlead_runtime::View::<serde_json::Value>::of(kube::core::ApiResource::from_gvk(&kind));
    let log = Log::default();
    let (listener, url) = listen("http");
    let controller = log.controller(Controller::of("unaffected", hub.widgets()).reads(things.clone()));
    let _operator = Operator::start(hub.manager().controller(controller).probes(listener));
    log.wait_for("a=1").await;
    until("readiness", async || get(&url, "/readyz").await, |(code, _)| *code == 200).await;
    assert!(unavailable(&hub.cluster.store(&things).fresh().await.err()));
}
