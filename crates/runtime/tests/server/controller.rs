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
    let fixture = Fixture::new().await;
    for name in ["first", "namesake", "second"] {
        fixture.put_widget(name, 1).await;
    }
    let log = Log::default();
    let _running =
        fixture.run(log.controller(Controller::of("owner", fixture.widgets()).owns(fixture.maps())));
    log.wait_for("second=1").await;
    let owner =
        async |name| fixture.api::<Widget>().get(name).await.unwrap().controller_owner_ref(&()).unwrap();

    let mut foreign = owner("namesake").await;
    foreign.api_version = "other.test/v1".into();
    fixture.put_map(json!({ "name": "foreign", "ownerReferences": [foreign] }), json!({})).await;
    fixture.put_map(json!({ "name": "child", "ownerReferences": [owner("first").await] }), json!({})).await;
    log.wait_for_count("first=1", 2).await;
    fixture.put_map(json!({ "name": "child", "ownerReferences": [owner("second").await] }), json!({})).await;
    log.wait_for_count("first=1", 3).await;
    log.wait_for_count("second=1", 2).await;
    assert_eq!(log.count("namesake=1"), 1);
}

#[tokio::test]
async fn a_mapped_projection_wakes_only_when_its_value_changes() {
    let fixture = Fixture::new().await;
    for name in ["a", "b"] {
        fixture.put_widget(name, 1).await;
    }
    let namespace = fixture.namespace.clone();
    let named = fixture.maps().project(|map| map.data.unwrap_or_default().remove("widget"));
    let controller = Controller::of("mapped", fixture.widgets()).watches(named, move |name, cluster| {
        assert_ne!(name.as_deref(), Some("panic"));
        name.as_ref().map(|name| cluster.key(Some(&namespace), name))
    });
    let log = Log::default();
    let _running = fixture.run(log.controller(controller));
    log.wait_for("b=1").await;

    fixture.put_map(json!({ "name": "one" }), json!({ "widget": "a" })).await;
    log.wait_for_count("a=1", 2).await;
    fixture.put_map(json!({ "name": "one" }), json!({ "widget": "a", "other": "edit" })).await;
    fixture.put_map(json!({ "name": "bad" }), json!({ "widget": "panic" })).await;
    fixture.put_map(json!({ "name": "two" }), json!({ "widget": "b" })).await;
    log.wait_for_count("b=1", 2).await;
    assert_eq!(log.count("a=1"), 2);
}

#[tokio::test]
async fn a_predicate_drops_status_writes_but_not_metadata_edits() {
    let fixture = Fixture::new().await;
    fixture.put_widget_with(json!({ "name": "a", "finalizers": ["example.test/hold"] }), 1).await;
    let (_running, log) = fixture.run_logger(fixture.widgets().when(predicate::spec_or_metadata_changed));
    log.wait_for("a=1").await;
    let api = fixture.api::<Widget>();
    let params = PatchParams::default();

    api.patch_status("a", &params, &Patch::Merge(json!({ "status": { "steps": 1 } }))).await.unwrap();
    fixture.put_widget("later", 1).await;
    log.wait_for("later=1").await;
    assert_eq!(log.count("a=1"), 1);

    for (passes, field) in [(2, "labels"), (3, "annotations")] {
        api.patch("a", &params, &Patch::Merge(json!({ "metadata": { field: { "x": "y" } } }))).await.unwrap();
        log.wait_for_count("a=1", passes).await;
    }
    fixture.delete_widget("a").await;
    log.wait_for_count("a=1", 4).await;
}

#[tokio::test]
async fn a_followed_object_wakes_its_follower_and_is_watched_only_while_followed() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let log = Log::default();
    let maps = fixture.maps();
    let passes = log.clone();
    let _running =
        fixture.run(Controller::of("follower", fixture.widgets()).reconcile(move |widget, context| {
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
    log.wait_for("absent").await;
    fixture.put_map(json!({ "name": "settings" }), json!({})).await;
    log.wait_for("settings").await;
    assert_eq!((fixture.read_count("configmaps"), fixture.proxy.open_watches()), (1, 2));

    fixture.put_widget("a", 0).await;
    until("the second watch to end", async || fixture.proxy.open_watches(), |open| *open == 1).await;
}

#[tokio::test]
async fn errors_panics_and_overruns_are_retried_and_terminal_failures_are_not() {
    let fixture = Fixture::new().await;
    for name in ["a-terminal", "error", "overrun", "panic"] {
        fixture.put_widget(name, 1).await;
    }
    let log = Log::default();
    let passes = log.clone();
    let controller = Controller::of("failing", fixture.widgets()).timeout(millis(50));
    let _running = fixture.run(controller.reconcile(move |widget, _| {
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
        log.wait_for_count(name, 4).await;
    }
    assert_eq!(log.count("a-terminal"), 1);
}

#[tokio::test]
async fn workers_are_bounded_and_a_fresh_change_overtakes_the_start_up_backlog() {
    let fixture = Fixture::new().await;
    for name in ["a", "b", "c", "d", "e"] {
        fixture.put_widget(name, 1).await;
    }
    let log = Log::default();
    let gate = Arc::new(Semaphore::new(0));
    let passes = log.clone();
    let permits = gate.clone();
    let _running =
        fixture.run(Controller::of("backlog", fixture.widgets()).workers(2).reconcile(move |widget, _| {
            passes.push(widget.name_any());
            let gate = permits.clone();
            async move { Ok(gate.acquire().await.map(|permit| permit.forget()).map(|()| Next::on_change())?) }
        }));
    log.wait_for("b").await;
    fixture.put_widget("fresh", 1).await;
    let reader = fixture.cluster.store(&fixture.widgets()).peek();
    until("the change to be seen", async || reader.keys(None).len(), |count| *count == 6).await;
    assert_eq!(log.lines(), ["a", "b"]);

    gate.add_permits(1);
    log.wait_for("fresh").await;
    assert_eq!(log.lines(), ["a", "b", "fresh"]);
}

#[tokio::test]
async fn an_unchanged_status_is_not_written_and_a_repeated_event_is_counted() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let controller = Controller::of("steady", fixture.widgets()).component("tester").resync(millis(1000));
    let _running = fixture.run(controller.reconcile(async |widget, context| {
        context.write_status(&widget, &WidgetStatus { steps: 1 }).await?;
        context.record(&widget, &Event::warning("Long", "x".repeat(5000))).await;
        Ok(Next::on_change())
    }));
    let third_pass =
        |events: &Vec<k8s_openapi::api::core::v1::Event>| events.iter().any(|e| e.count >= Some(3));
    let events = until("a resync", async || fixture.events().await, third_pass).await;
    assert_eq!((events.len(), events[0].message.as_ref().unwrap().len()), (1, 1024));
    assert_eq!(events[0].source.as_ref().unwrap().component.as_deref(), Some("tester"));
    assert_eq!(
        fixture.proxy.requests().iter().filter(|request| request.path.ends_with("/status")).count(),
        1
    );
}
