//! Controllers in many clusters.

use fairlead_runtime::{
    Clusters, Context, Controller, Error, Fleet, FleetChange, Health, Key, Manager, Next, Progress, Timeouts,
};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::support::*;

/// Logs `CLUSTER NAME=SIZE` for each pass in a member, and `CLUSTER NAME gone` for each deletion.
pub fn everywhere(bench: &Bench, name: &str, log: &Log) -> Controller {
    let passes = log.clone();
    let deletions = log.clone();
    let place = |context: &Context| format!("{} {}", context.key().cluster(), context.key().name());
    (Controller::of(name, bench.widgets()).in_clusters(Clusters::Members))
        .on_deleted(move |context| {
            deletions.push(format!("{} gone", place(&context)));
            async { Ok(()) }
        })
        .reconcile(move |widget, context| {
            passes.push(format!("{}={}", place(&context), widget.spec.size));
            async { Ok(Next::on_change()) }
        })
}

pub async fn health_becomes(fleet: &Fleet, name: &str, holds: impl Fn(&Health) -> bool) {
    let health =
        async || fleet.members().iter().find(|member| member.name() == name).map(|member| member.health());
    until(name, health, |health| health.as_ref().is_some_and(&holds)).await;
}

pub fn is_unreachable(health: &Health) -> bool {
    matches!(health, Health::Unhealthy(Error::Unreachable(_)))
}

/// Probes often, but leaves a busy machine enough time to answer.
pub fn probing(timeouts: &mut Timeouts) {
    timeouts.probe = millis(3000);
}

#[tokio::test]
async fn controllers_and_clusters_find_each_other_whichever_comes_first() {
    let hub = Bench::new().await;
    let first = hub.member("first", 1).await;
    hub.put("local", 1).await;
    first.put("a", 1).await;
    let early = Log::default();
    let late = Log::default();
    let manager = hub.hub().controller(everywhere(&hub, "early", &early));
    let fleet = manager.fleet();
    let launcher = manager.launcher();
    let _operator = Operator::start(manager);
    early.sees("first a=1").await;

    launcher.launch(everywhere(&hub, "late", &late)).unwrap();
    late.sees("first a=1").await;
    let second = hub.member("second", 2).await;
    second.put("a", 2).await;
    for log in [&early, &late] {
        log.sees("second a=2").await;
    }
    first.delete("a").await;
    for log in [&early, &late] {
        log.sees("first a gone").await;
        assert_eq!(log.lines(), ["first a=1", "second a=2", "first a gone"]);
    }
    assert_eq!((first.lists("widgets"), second.proxy.open_watches()), (1, 1));

    assert_eq!(Vec::from_iter(fleet.members().iter().map(|member| member.name())), ["first", "second"]);
    let widgets = Api::<Widget>::namespaced(fleet.get("second").unwrap().client(), &hub.namespace);
    assert_eq!(widgets.get("a").await.unwrap().spec.size, 2);
    assert!(matches!(fleet.get("third"), Err(Error::UnknownCluster(_))));
}

#[tokio::test]
async fn a_member_that_leaves_takes_its_watches_work_and_series_along_and_can_return() {
    let hub = Bench::new().await;
    let edge = hub.member("edge", 1).await;
    let other = hub.member("other", 2).await;
    edge.put("a", 1).await;
    let log = Log::default();
    let failing = Controller::of("failing", hub.widgets()).in_clusters(Clusters::Members);
    let manager = hub.hub().controller(everywhere(&hub, "all", &log));
    let manager = manager.controller(failing.reconcile(async |_, _| std::future::pending().await));
    let fleet = manager.fleet();
    let (_operator, metrics) = start_with_metrics(manager);
    let host = edge.proxy.config().unwrap().cluster_url.authority().unwrap().to_string();
    for series in
        [r#"fairlead_cluster_healthy{cluster="edge"} 1"#, r#"active_workers{controller="failing"} 1"#, &host]
    {
        metrics.shows(series).await;
    }

    // Even a store that someone still holds stops working.
    let kept = fleet.get("edge").unwrap().store(&hub.maps());
    kept.fresh().await.unwrap();
    hub.remove::<Secret>("edge").await;
    until("its watches to end", async || edge.proxy.open_watches(), |open| *open == 0).await;
    assert!(matches!(kept.fresh().await, Err(Error::UnknownCluster(_))));
    let text = metrics.shows(r#"active_workers{controller="failing"} 0"#).await;
    assert!(!text.contains("edge") && !text.contains(&host), "{text}");

    other.put("b", 1).await;
    log.sees("other b=1").await;
    hub.register("edge", &edge).await;
    log.sees_times("edge a=1", 2).await;
    assert_eq!(log.count("edge a gone"), 0);
}

#[tokio::test]
async fn a_cluster_that_hangs_at_the_start_or_later_slows_no_other_and_catches_up() {
    let hub = Bench::with(probing).await;
    let sound = hub.member("sound", 1).await;
    let hung = hub.member("a-hung", 2).await;
    for number in 0..20 {
        hung.put(&format!("w{number}"), 1).await;
    }
    hung.proxy.hang();
    let builder = Controller::of("writer", hub.widgets()).in_clusters(Clusters::Members).backoff(NEVER);
    let held = builder.finalizer("example.test/held", async |_, _| Ok(Progress::done()));
    let manager = hub.hub().controller(held.reconcile(async |widget, context| {
        context.write_status(&widget, &WidgetStatus { steps: widget.spec.size }).await?;
        Ok(Next::on_change())
    }));
    let fleet = manager.fleet();
    let (listener, url) = listen("http");
    let _operator = Operator::start(manager.probes(listener));
    let catches_up = async |member: &Bench, name: &str, steps| {
        member.until(name, |widget: &Widget| widget.status == Some(WidgetStatus { steps })).await
    };

    sound.put("a", 1).await;
    catches_up(&sound, "a", 1).await;
    assert_eq!(get(&url, "/readyz").await.0, 200);
    health_becomes(&fleet, "a-hung", is_unreachable).await;
    let sent = hung.lists("gadgets");
    let refused = fleet.get("a-hung").unwrap().fetch(&hub.gadgets(), Some(&hub.namespace), "gadgets").await;
    assert!(matches!(refused, Err(Error::Unreachable(_))) && hung.lists("gadgets") == sent);
    hung.proxy.heal();
    for number in 0..20 {
        catches_up(&hung, &format!("w{number}"), 1).await;
    }
    let before = hung.writes().len();
    // Its watch still delivers, so its one worker is stuck on a write with the rest queued behind.
    hung.proxy.intercept(|request| request.is_write().then_some(fairlead_testkit::Fault::Hang));
    for number in 0..20 {
        hung.put(&format!("w{number}"), 2).await;
    }
    sound.put("a", 2).await;
    assert_eq!(catches_up(&sound, "a", 2).await.finalizers(), ["example.test/held"]);
    assert!(hung.writes().len() <= before + 1, "the sound cluster waited for the hung write to time out");
    hung.proxy.hang();
    health_becomes(&fleet, "a-hung", is_unreachable).await;
    hung.proxy.heal();
    for number in 0..20 {
        catches_up(&hung, &format!("w{number}"), 2).await;
    }
    health_becomes(&fleet, "a-hung", Health::is_healthy).await;
}

#[tokio::test]
async fn a_late_listener_hears_of_present_members_and_another_server_is_a_new_cluster() {
    let hub = Bench::new().await;
    let one = hub.elsewhere(1).await;
    let two = hub.elsewhere(2).await;
    one.put("a", 1).await;
    two.put("b", 2).await;
    let log = Log::default();
    let manager = Manager::new(hub.cluster.clone()).controller(everywhere(&hub, "all", &log));
    let fleet = manager.fleet();
    fleet.join("edge", one.proxy.config().unwrap()).await.unwrap();
    assert!(fleet.join("", one.proxy.config().unwrap()).await.is_err());
    let _operator = Operator::start(manager);
    log.sees("edge a=1").await;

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
    log.sees("edge b=2").await;
    assert!(fleet.leave("edge") && !fleet.leave("edge"));
    assert_eq!((next().await, log.count("edge a gone")), ("edge left".to_owned(), 0));
}

#[tokio::test]
async fn watches_reach_from_the_hub_to_the_members_and_back() {
    let hub = Bench::new().await;
    let one = hub.member("one", 1).await;
    let two = hub.member("two", 2).await;
    hub.put("a", 1).await;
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
    let _operator = Operator::start(hub.hub().controller(on_hub.controller(gathering)).controller(spreading));
    for line in ["settings for one in one", "settings for two in two", "by hand in two"] {
        in_members.sees(line).await;
    }
    on_hub.sees("a=1").await;

    for (passes, member) in [(2, &one), (3, &two)] {
        member.put_map(json!({ "name": "report" }), json!({})).await;
        on_hub.sees_times("a=1", passes).await;
    }
    assert_eq!((in_members.lines().len(), hub.lists("configmaps")), (3, 1));
}

#[tokio::test]
async fn a_pass_that_needs_an_unknown_cluster_rests_until_it_joins_and_then_follows_objects_there() {
    let hub = Bench::new().await;
    hub.put("a", 1).await;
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
    let (_operator, metrics) = start_with_metrics(hub.hub().controller(controller));
    metrics.shows(r#"fairlead_cluster_healthy{cluster="other"} 1"#).await;
    metrics.shows(r#"workqueue_retries_total{name="reaching",controller="reaching"} 0"#).await;
    log.sees("pass").await;
    assert!(log.count("pass") <= 2);

    let edge = hub.member("edge", 1).await;
    log.sees("found: false").await;
    edge.put_map(json!({ "name": "report" }), json!({})).await;
    log.sees("found: true").await;
}

#[tokio::test]
async fn a_broken_api_group_affects_only_what_needs_it() {
    let hub = Bench::new().await;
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

    hub.put("a", 1).await;
    let things = fairlead_runtime::View::<serde_json::Value>::of(kube::core::ApiResource::from_gvk(&kind));
    let log = Log::default();
    let (listener, url) = listen("http");
    let controller = log.controller(Controller::of("unaffected", hub.widgets()).reads(things.clone()));
    let _operator = Operator::start(hub.hub().controller(controller).probes(listener));
    log.sees("a=1").await;
    until("readiness", async || get(&url, "/readyz").await, |(code, _)| *code == 200).await;
    assert!(unavailable(&hub.cluster.store(&things).fresh().await.err()));
}
