//! Members that are slow, that throttle, or whose replies never end.

use std::time::Duration;

use fairlead_runtime::{Cluster, Error, Fleet, Health, Limits};
use fairlead_testkit::Fault;
use kube::{Api, api::ListParams};
use serde_json::json;

use crate::{
    fleet::{frequent_probes, is_unreachable, member_logger, until_health},
    support::*,
};

const MIB: usize = 1 << 20;

fn small_limits() -> Limits {
    let mut limits = Limits::default();
    limits.replies = 2 * MIB;
    limits.cache = MIB;
    limits
}

async fn until_healthy(fleet: &Fleet, name: &str) -> Cluster {
    until_health(fleet, name, Health::is_healthy).await;
    fleet.get(name).unwrap()
}

#[tokio::test]
async fn a_member_that_answers_later_than_a_probe_waits_is_healthy_until_it_hangs() {
    let hub = Fixture::with(|timeouts| timeouts.probe = millis(1000)).await;
    let member = hub.unregistered_member(1).await;
    member.put_widget("a", 1).await;
    member.proxy.intercept(|_| Some(Fault::Latency(millis(1500))));
    hub.register("slow", &member).await;
    let log = Log::default();
    let manager = hub.manager().controller(member_logger(&hub, "all", &log));
    let fleet = manager.fleet();
    let _operator = Operator::start(manager);

    log.wait_for("slow a=1").await;
    assert!(until_healthy(&fleet, "slow").await.latency() >= millis(1500));
    member.put_widget("a", 2).await;
    log.wait_for("slow a=2").await;
    member.proxy.hang();
    until_health(&fleet, "slow", is_unreachable).await;
}

#[tokio::test]
async fn a_members_throttled_requests_are_sent_again_unless_that_is_the_answer_or_would_take_too_long() {
    let hub = Fixture::with(frequent_probes).await;
    let member = hub.member("busy", 1).await;
    let manager = hub.manager();
    let fleet = manager.fleet();
    let _operator = Operator::start(manager);
    let busy = until_healthy(&fleet, "busy").await;
    let widgets = Api::<Widget>::namespaced(busy.client(), &hub.namespace);

    let mut writes = 0;
    member.proxy.intercept(move |request| {
        writes += usize::from(request.is_write());
        (request.is_write() && writes <= 3).then_some(Fault::Throttle(Duration::ZERO))
    });
    widgets.create(&Default::default(), &Widget::new("a", WidgetSpec { size: 1 })).await.unwrap();
    assert_eq!(member.writes(), ["/widgets"; 4]);

    member.proxy.intercept(|request| request.is_write().then_some(Fault::Throttle(Duration::ZERO)));
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(busy.client(), &hub.namespace);
    assert_eq!(Error::from(pods.evict("a", &Default::default()).await.unwrap_err()).code(), Some(429));
    member.proxy.intercept(|request| request.is_write().then_some(Fault::Throttle(Duration::from_secs(200))));
    assert_eq!(Error::from(widgets.delete("a", &Default::default()).await.unwrap_err()).code(), Some(429));
    assert_eq!(member.writes()[4..], ["/pods/a/eviction", "/widgets/a"]);
}

#[tokio::test]
async fn no_reply_of_a_member_is_read_beyond_its_limit_and_the_others_go_on() {
    let hub = Fixture::new().await;
    hub.cluster.limit_members(small_limits());
    let bad = hub.member("bad", 1).await;
    let good = hub.member("good", 2).await;
    let log = Log::default();
    let manager = hub.manager().controller(member_logger(&hub, "all", &log));
    let fleet = manager.fleet();
    let _operator = Operator::start(manager);
    let cluster = until_healthy(&fleet, "bad").await;
    let widgets = Api::<Widget>::namespaced(cluster.client(), &hub.namespace);
    let assert_over_limit =
        |error: Error| assert!(error.to_string().contains("larger than the limit of 2 MiB"), "{error}");

    bad.proxy.intercept(|request| (request.path != "/version").then_some(Fault::EndlessObject));
    assert_over_limit(widgets.get("a").await.unwrap_err().into());
    assert_over_limit(widgets.list(&ListParams::default()).await.unwrap_err().into());
    assert_over_limit(widgets.delete("a", &Default::default()).await.unwrap_err().into());
    assert_over_limit(cluster.store(&hub.maps()).fresh().await.err().unwrap());
    bad.proxy.intercept(|request| (request.path != "/version").then_some(Fault::EndlessList));
    assert_over_limit(cluster.scan(&hub.maps()).next().await.err().unwrap());

    bad.proxy.intercept(|_| Some(Fault::EndlessObject));
    until_health(&fleet, "bad", |health| format!("{health:?}").contains("/version cannot be read")).await;
    good.put_widget("a", 1).await;
    log.wait_for("good a=1").await;
}

#[tokio::test]
async fn a_list_or_a_watch_of_ever_more_objects_stops_at_the_caches_limit_and_recovers() {
    let hub = Fixture::new().await;
    hub.cluster.limit_members(small_limits());
    let member = hub.member("bad", 1).await;
    member.put_map(json!({ "name": "real" }), json!({})).await;
    let manager = hub.manager();
    let fleet = manager.fleet();
    let _operator = Operator::start(manager);
    let cluster = until_healthy(&fleet, "bad").await;

    for floods_watch in [false, true] {
        member.proxy.intercept(move |request| {
            (request.path.ends_with("/configmaps") && request.is_watch() == floods_watch)
                .then_some(Fault::EndlessList)
        });
        let store = cluster.store(&hub.maps());
        let held = || store.peek().list(None).items.len();
        let failure = async || store.fresh().await.err().map(|error| error.to_string()).unwrap_or_default();
        until("the limit", failure, |failure| failure.contains("more than the 1 MiB")).await;
        assert!(held() < MIB / 256, "{}", held());

        member.proxy.heal();
        _ = until(
            "the real object alone",
            async || store.fresh().await.map(|_| held()),
            |held| matches!(held, Ok(1)),
        )
        .await;
    }
}
