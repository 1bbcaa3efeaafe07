use std::sync::Arc;

use fairlead_runtime::{Controller, ControllerBuilder, Failure, ObjectEvent, ObjectEvents, predicate};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::*;

/// Logs `NAME WHAT` for each event, after `handler` has let that line through.
fn recorder(
    builder: ControllerBuilder<ObjectEvents<Widget>>,
    handler: impl Fn(&str) -> Result<(), Failure> + Send + Sync + 'static,
) -> (Controller, Log) {
    let log = Log::default();
    let lines = log.clone();
    let controller = builder.on_event(move |event, context| {
        let what = match event {
            ObjectEvent::Created(new) => format!("created {}", new.spec.size),
            ObjectEvent::Updated { old, new } => format!("{} to {}", old.spec.size, new.spec.size),
            ObjectEvent::Deleted(last) => format!("deleted {}", last.spec.size),
            ObjectEvent::Generic(now) => format!("generic {}", now.spec.size),
        };
        let line = format!("{} {what}", context.key().name());
        std::future::ready(handler(&line).map(|()| lines.push(line)))
    });
    (controller, log)
}

/// A gate, and a handler that fails the events of the object `a` until the gate has a permit.
fn gated_handler() -> (Arc<Semaphore>, impl Fn(&str) -> Result<(), Failure>) {
    let gate = Arc::new(Semaphore::new(0));
    let permits = gate.clone();
    (
        gate,
        move |line: &str| if line.starts_with("a ") { Ok(permits.try_acquire().map(drop)?) } else { Ok(()) },
    )
}

#[tokio::test]
async fn a_failing_event_keeps_its_objects_later_ones_in_order_and_holds_up_no_other() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let (gate, handler) = gated_handler();
    let builder =
        Controller::of_events("audit", fixture.widgets().when(predicate::generation_changed)).workers(4);
    let handle = builder.handle();
    let (controller, log) = recorder(builder, handler);
    let _operator = fixture.run(controller);
    handle.synced().await.unwrap();

    fixture.put_widget("a", 2).await;
    fixture.put_widget_with(json!({ "name": "a", "labels": { "filtered": "out" } }), 2).await;
    fixture.put_widget("a", 3).await;
    fixture.delete_widget("a").await;
    fixture.put_widget("a", 4).await;
    fixture.put_widget("b", 1).await;
    log.wait_for("b created 1").await;
    gate.add_permits(1);
    log.wait_for("a created 4").await;
    assert_eq!(
        log.lines(),
        ["b created 1", "a created 1", "a 1 to 2", "a 2 to 3", "a deleted 3", "a created 4"]
    );
}

#[tokio::test]
async fn a_channel_gives_generic_events_with_the_present_copy() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    for name in ["missing", "a", "a"] {
        sender.unbounded_send(fixture.cluster.key(Some(&fixture.namespace), name)).unwrap();
    }
    let (controller, log) =
        recorder(Controller::of_events("audit", fixture.widgets()).listens_to(receiver), |_| Ok(()));
    let _operator = fixture.run(controller);
    log.wait_for_count("a generic 1", 2).await;
    assert_eq!(log.lines(), ["a created 1", "a generic 1", "a generic 1"]);
}

#[tokio::test]
async fn a_terminal_failure_and_an_unreadable_copy_are_passed_over() {
    let fixture = Fixture::new().await;
    let handler = |line: &str| if line == "a 1 to 2" { Err(Failure::terminal("no")) } else { Ok(()) };
    let (controller, log) = recorder(Controller::of_events("audit", fixture.widgets()), handler);
    let _operator = fixture.run(controller);
    fixture.put_widget("a", 1).await;
    log.wait_for("a created 1").await;
    for size in [2, -1, -2, 3, -3] {
        fixture.put_widget("a", size).await;
    }
    fixture.delete_widget("a").await;
    log.wait_for("a deleted 3").await;
    assert_eq!(log.lines(), ["a created 1", "a 2 to 3", "a deleted 3"]);
}

#[tokio::test]
async fn a_full_backlog_merges_updates_and_counts_that() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let (gate, handler) = gated_handler();
    let builder = Controller::of_events("audit", fixture.widgets()).backlog(2);
    let handle = builder.handle();
    let (controller, log) = recorder(builder, handler);
    let (_operator, metrics) = fixture.run_with_metrics(controller);
    handle.synced().await.unwrap();
    for size in 2..=6 {
        fixture.put_widget("a", size).await;
    }
    metrics.wait_for(r#"fairlead_merged_events_total{controller="audit"} 3"#).await;
    gate.add_permits(1);
    log.wait_for("a 2 to 6").await;
    assert_eq!(log.lines(), ["a created 1", "a 1 to 2", "a 2 to 6"]);
}

#[tokio::test]
async fn an_event_that_needs_a_cluster_is_kept_until_it_joins() {
    let hub = Fixture::new().await;
    hub.put_widget("a", 1).await;
    let log = Log::default();
    let lines = log.clone();
    let controller = Controller::of_events("forward", hub.widgets()).on_event(move |event, context| {
        let log = lines.clone();
        async move {
            log.push("try");
            context.in_cluster("edge").await?;
            log.push(format!("created: {}", matches!(event, ObjectEvent::Created(_))));
            Ok(())
        }
    });
    let _operator = Operator::start(hub.manager().controller(controller));
    log.wait_for("try").await;
    let _edge = hub.member("edge", 1).await;
    log.wait_for("created: true").await;
}
