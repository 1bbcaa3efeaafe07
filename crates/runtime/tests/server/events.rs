use std::sync::Arc;

use fairlead_runtime::{Controller, ControllerBuilder, Failure, ObjectEvent, ObjectEvents, predicate};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::*;

/// Logs `NAME WHAT` for each event, after `answer` has let that line through.
fn recorder(
    builder: ControllerBuilder<ObjectEvents<Widget>>,
    answer: impl Fn(&str) -> Result<(), Failure> + Send + Sync + 'static,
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
        std::future::ready(answer(&line).map(|()| lines.push(line)))
    });
    (controller, log)
}

/// A gate, and a handler that fails the events of the object `a` until the gate has a permit.
fn held_back() -> (Arc<Semaphore>, impl Fn(&str) -> Result<(), Failure>) {
    let gate = Arc::new(Semaphore::new(0));
    let permits = gate.clone();
    (
        gate,
        move |line: &str| if line.starts_with("a ") { Ok(permits.try_acquire().map(drop)?) } else { Ok(()) },
    )
}

#[tokio::test]
async fn a_failing_event_keeps_its_objects_later_ones_in_order_and_holds_up_no_other() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let (gate, answer) = held_back();
    let builder =
        Controller::of_events("audit", bench.widgets().when(predicate::generation_changed)).workers(4);
    let handle = builder.handle();
    let (controller, log) = recorder(builder, answer);
    let _operator = bench.run(controller);
    handle.synced().await.unwrap();

    bench.put("a", 2).await;
    bench.put_with(json!({ "name": "a", "labels": { "filtered": "out" } }), 2).await;
    bench.put("a", 3).await;
    bench.delete("a").await;
    bench.put("a", 4).await;
    bench.put("b", 1).await;
    log.sees("b created 1").await;
    gate.add_permits(1);
    log.sees("a created 4").await;
    assert_eq!(
        log.lines(),
        ["b created 1", "a created 1", "a 1 to 2", "a 2 to 3", "a deleted 3", "a created 4"]
    );
}

#[tokio::test]
async fn a_channel_gives_generic_events_with_the_present_copy() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    for name in ["missing", "a", "a"] {
        sender.unbounded_send(bench.cluster.key(Some(&bench.namespace), name)).unwrap();
    }
    let (controller, log) =
        recorder(Controller::of_events("audit", bench.widgets()).listens_to(receiver), |_| Ok(()));
    let _operator = bench.run(controller);
    log.sees_times("a generic 1", 2).await;
    assert_eq!(log.lines(), ["a created 1", "a generic 1", "a generic 1"]);
}

#[tokio::test]
async fn a_terminal_failure_and_an_unreadable_copy_are_passed_over() {
    let bench = Bench::new().await;
    let answer = |line: &str| if line == "a 1 to 2" { Err(Failure::terminal("no")) } else { Ok(()) };
    let (controller, log) = recorder(Controller::of_events("audit", bench.widgets()), answer);
    let _operator = bench.run(controller);
    bench.put("a", 1).await;
    log.sees("a created 1").await;
    for size in [2, -1, -2, 3, -3] {
        bench.put("a", size).await;
    }
    bench.delete("a").await;
    log.sees("a deleted 3").await;
    assert_eq!(log.lines(), ["a created 1", "a 2 to 3", "a deleted 3"]);
}

#[tokio::test]
async fn a_full_backlog_merges_updates_and_counts_that() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let (gate, answer) = held_back();
    let builder = Controller::of_events("audit", bench.widgets()).backlog(2);
    let handle = builder.handle();
    let (controller, log) = recorder(builder, answer);
    let (_operator, metrics) = bench.run_with_metrics(controller);
    handle.synced().await.unwrap();
    for size in 2..=6 {
        bench.put("a", size).await;
    }
    metrics.shows(r#"fairlead_merged_events_total{controller="audit"} 3"#).await;
    gate.add_permits(1);
    log.sees("a 2 to 6").await;
    assert_eq!(log.lines(), ["a created 1", "a 1 to 2", "a 2 to 6"]);
}

#[tokio::test]
async fn an_event_that_needs_a_cluster_is_kept_until_it_joins() {
    let hub = Bench::new().await;
    hub.put("a", 1).await;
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
    let _operator = Operator::start(hub.hub().controller(controller));
    log.sees("try").await;
    let _edge = hub.member("edge", 1).await;
    log.sees("created: true").await;
}
