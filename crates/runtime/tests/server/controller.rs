use std::sync::Arc;

use fairlead_runtime::{Controller, Event, Failure, Next, predicate};
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::*;

#[tokio::test]
async fn a_child_that_changes_hands_wakes_both_owners_and_no_namesake() {
    let bench = Bench::new().await;
    for name in ["first", "namesake", "second"] {
        bench.put(name, 1).await;
    }
    let log = Log::default();
    let _running = bench.run(log.controller(Controller::of("owner", bench.widgets()).owns(bench.maps())));
    log.sees("second=1").await;
    let owner =
        async |name| bench.api::<Widget>().get(name).await.unwrap().controller_owner_ref(&()).unwrap();

    let mut foreign = owner("namesake").await;
    foreign.api_version = "other.test/v1".into();
    bench.put_map(json!({ "name": "foreign", "ownerReferences": [foreign] }), json!({})).await;
    bench.put_map(json!({ "name": "child", "ownerReferences": [owner("first").await] }), json!({})).await;
    log.sees_times("first=1", 2).await;
    bench.put_map(json!({ "name": "child", "ownerReferences": [owner("second").await] }), json!({})).await;
    log.sees_times("first=1", 3).await;
    log.sees_times("second=1", 2).await;
    assert_eq!(log.count("namesake=1"), 1);
}

#[tokio::test]
async fn a_mapped_projection_wakes_only_when_its_value_changes() {
    let bench = Bench::new().await;
    for name in ["a", "b"] {
        bench.put(name, 1).await;
    }
    let namespace = bench.namespace.clone();
    let named = bench.maps().project(|map| map.data.unwrap_or_default().remove("widget"));
    let controller = Controller::of("mapped", bench.widgets()).watches(named, move |name, cluster| {
        assert_ne!(name.as_deref(), Some("panic"));
        name.as_ref().map(|name| cluster.key(Some(&namespace), name))
    });
    let log = Log::default();
    let _running = bench.run(log.controller(controller));
    log.sees("b=1").await;

    bench.put_map(json!({ "name": "one" }), json!({ "widget": "a" })).await;
    log.sees_times("a=1", 2).await;
    bench.put_map(json!({ "name": "one" }), json!({ "widget": "a", "other": "edit" })).await;
    bench.put_map(json!({ "name": "bad" }), json!({ "widget": "panic" })).await;
    bench.put_map(json!({ "name": "two" }), json!({ "widget": "b" })).await;
    log.sees_times("b=1", 2).await;
    assert_eq!(log.count("a=1"), 2);
}

#[tokio::test]
async fn a_predicate_drops_status_writes_but_not_metadata_edits() {
    let bench = Bench::new().await;
    bench.put_with(json!({ "name": "a", "finalizers": ["example.test/hold"] }), 1).await;
    let (_running, log) = bench.run_logger(bench.widgets().when(predicate::spec_or_metadata_changed));
    log.sees("a=1").await;
    let api = bench.api::<Widget>();
    let params = PatchParams::default();

    api.patch_status("a", &params, &Patch::Merge(json!({ "status": { "steps": 1 } }))).await.unwrap();
    bench.put("later", 1).await;
    log.sees("later=1").await;
    assert_eq!(log.count("a=1"), 1);

    for (passes, field) in [(2, "labels"), (3, "annotations")] {
        api.patch("a", &params, &Patch::Merge(json!({ "metadata": { field: { "x": "y" } } }))).await.unwrap();
        log.sees_times("a=1", passes).await;
    }
    bench.delete("a").await;
    log.sees_times("a=1", 4).await;
}

#[tokio::test]
async fn a_followed_object_wakes_its_follower_and_is_watched_only_while_followed() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let log = Log::default();
    let maps = bench.maps();
    let passes = log.clone();
    let _running =
        bench.run(Controller::of("follower", bench.widgets()).reconcile(move |widget, context| {
            let log = passes.clone();
            let maps = maps.clone();
            async move {
                if widget.spec.size > 0 {
                    let map = context.follow(&maps, context.key().namespace(), "settings").await?;
                    log.push(map.map_or("absent".to_owned(), |map| map.name_any()));
                }
                Ok(Next::on_change())
            }
        }));
    log.sees("absent").await;
    bench.put_map(json!({ "name": "settings" }), json!({})).await;
    log.sees("settings").await;
    assert_eq!((bench.lists("configmaps"), bench.proxy.open_watches()), (1, 2));

    bench.put("a", 0).await;
    until("the second watch to end", async || bench.proxy.open_watches(), |open| *open == 1).await;
}

#[tokio::test]
async fn errors_panics_and_overruns_are_retried_and_terminal_failures_are_not() {
    let bench = Bench::new().await;
    for name in ["a-terminal", "error", "overrun", "panic"] {
        bench.put(name, 1).await;
    }
    let log = Log::default();
    let passes = log.clone();
    let controller = Controller::of("failing", bench.widgets()).timeout(millis(50));
    let _running = bench.run(controller.reconcile(move |widget, _| {
        passes.push(widget.name_any());
        async move {
            match widget.name_any().as_str() {
                "error" => Err("try again".into()),
                "panic" => panic!("on purpose"),
                "overrun" => std::future::pending().await,
                _ => Err(Failure::terminal("give up")),
            }
        }
    }));
    for name in ["error", "panic", "overrun"] {
        log.sees_times(name, 4).await;
    }
    assert_eq!(log.count("a-terminal"), 1);
}

#[tokio::test]
async fn workers_are_bounded_and_a_fresh_change_overtakes_the_start_up_backlog() {
    let bench = Bench::new().await;
    for name in ["a", "b", "c", "d", "e"] {
        bench.put(name, 1).await;
    }
    let log = Log::default();
    let gate = Arc::new(Semaphore::new(0));
    let passes = log.clone();
    let permits = gate.clone();
    let _running =
        bench.run(Controller::of("backlog", bench.widgets()).workers(2).reconcile(move |widget, _| {
            passes.push(widget.name_any());
            let gate = permits.clone();
            async move { Ok(gate.acquire().await.map(|permit| permit.forget()).map(|()| Next::on_change())?) }
        }));
    log.sees("b").await;
    bench.put("fresh", 1).await;
    let reader = bench.cluster.store(&bench.widgets()).peek();
    until("the change to be seen", async || reader.keys(None).len(), |count| *count == 6).await;
    assert_eq!(log.lines(), ["a", "b"]);

    gate.add_permits(1);
    log.sees("fresh").await;
    assert_eq!(log.lines(), ["a", "b", "fresh"]);
}

#[tokio::test]
async fn an_unchanged_status_is_not_written_and_a_repeated_event_is_counted() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let controller = Controller::of("steady", bench.widgets()).component("tester").resync(millis(1000));
    let _running = bench.run(controller.reconcile(async |widget, context| {
        context.write_status(&widget, &WidgetStatus { steps: 1 }).await?;
        context.record(&widget, &Event::warning("Long", "x".repeat(5000))).await;
        Ok(Next::on_change())
    }));
    let third_pass =
        |events: &Vec<k8s_openapi::api::core::v1::Event>| events.iter().any(|e| e.count >= Some(3));
    let events = until("a resync", async || bench.events().await, third_pass).await;
    assert_eq!((events.len(), events[0].message.as_ref().unwrap().len()), (1, 1024));
    assert_eq!(events[0].source.as_ref().unwrap().component.as_deref(), Some("tester"));
    assert_eq!(bench.proxy.requests().iter().filter(|request| request.path.ends_with("/status")).count(), 1);
}
