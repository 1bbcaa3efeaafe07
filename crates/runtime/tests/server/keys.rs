//! Controllers of arbitrary keys, and the handles that every controller has.

use fairlead_runtime::{
    Backoff, Controller, ControllerBuilder, Error, Keys, Manager, ManagerError, Next, View,
};
use fairlead_testkit::Fault;
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Size {
    value: u32,
}

fn sizes(builder: ControllerBuilder<Keys, Size>, log: &Log) -> Controller {
    let log = log.clone();
    builder.reconcile(move |size, _| {
        log.push(size.value.to_string());
        async { Ok(Next::on_change()) }
    })
}

#[tokio::test]
async fn keys_queued_before_the_start_wait_for_the_caches_and_run_once_each_in_order() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 9).await;
    fixture.proxy.intercept(|request| request.path.ends_with("widgets").then_some(Fault::Delay(millis(200))));
    let builder = Controller::of_keys("early").reads(fixture.widgets());
    let handle = builder.handle();
    [3, 1, 3, 2].into_iter().for_each(|value| handle.enqueue(Size { value }));
    let log = Log::default();
    let widgets = fixture.widgets();
    let passes = log.clone();
    let _operator = fixture.run(builder.reconcile(move |size, context| {
        passes.push(format!(
            "{} with {}",
            size.value,
            context.cluster().store(&widgets).peek().keys(None).len()
        ));
        async { Ok(Next::on_change()) }
    }));
    log.wait_for("2 with 1").await;
    assert_eq!(log.lines(), ["3 with 1", "1 with 1", "2 with 1"]);
}

#[tokio::test]
async fn a_watch_maps_both_copies_and_the_last_one_of_a_deletion_that_was_missed() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let log = Log::default();
    let builder = Controller::of_keys("sizes")
        .watches(fixture.widgets(), |widget, _| [Size { value: widget.spec.size }]);
    let _operator = fixture.run(sizes(builder, &log));
    log.wait_for("1").await;
    fixture.put_widget("a", 2).await;
    log.wait_for("2").await;
    assert_eq!(log.lines(), ["1", "1", "2"]);

    fixture
        .proxy
        .intercept(|request| Some(if request.is_watch() { Fault::Expire } else { Fault::Refuse(500) }));
    fixture.proxy.cut_watches();
    until("a failed relist", async || fixture.read_count("widgets"), |lists| *lists > 1).await;
    fixture.delete_widget("a").await;
    fixture.proxy.heal();
    log.wait_for_count("2", 2).await;
}

#[tokio::test]
async fn a_resync_maps_every_watched_object_again() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let log = Log::default();
    let builder = Controller::of_keys("sizes")
        .watches(fixture.widgets(), |widget, _| [Size { value: widget.spec.size }]);
    let _operator = fixture.run(sizes(builder.resync(millis(1000)), &log));
    log.wait_for_count("1", 3).await;
    assert_eq!(fixture.read_count("widgets"), 1);
}

#[tokio::test]
async fn each_outcome_has_its_series_and_a_timer_outlasts_a_failure() {
    let fixture = Fixture::new().await;
    let builder = Controller::of_keys("outcomes").timeout(millis(50)).backoff(LONG_BACKOFF.attempts(2));
    for key in ["fine", "later", "backoff", "panic", "overrun", "timer"] {
        builder.handle().enqueue(key);
    }
    let (_operator, metrics) = fixture.run_with_metrics(builder.reconcile(async |key, context| match key {
        "later" => Ok(Next::after(millis(3_600_000))),
        "backoff" => Ok(Next::with_backoff()),
        "panic" => panic!("on purpose"),
        "overrun" => std::future::pending().await,
        "timer" => {
            static SET: std::sync::Once = std::sync::Once::new();
            SET.call_once(|| context.wake_after(millis(10)));
            Err("its second attempt is its last".into())
        }
        _ => Ok(Next::on_change()),
    }));
    let controller = r#"controller="outcomes""#;
    let queue = r#"name="outcomes",controller="outcomes""#;
    for series in [
        format!(r#"controller_runtime_reconcile_total{{{controller},result="error"}} 4"#),
        format!(r#"controller_runtime_reconcile_total{{{controller},result="success"}} 1"#),
        format!(r#"controller_runtime_reconcile_total{{{controller},result="requeue"}} 1"#),
        format!(r#"controller_runtime_reconcile_total{{{controller},result="requeue_after"}} 1"#),
        format!("controller_runtime_reconcile_errors_total{{{controller}}} 4"),
        format!("controller_runtime_terminal_reconcile_errors_total{{{controller}}} 1"),
        format!("controller_runtime_reconcile_panics_total{{{controller}}} 1"),
        format!("controller_runtime_reconcile_timeouts_total{{{controller}}} 1"),
        format!("controller_runtime_active_workers{{{controller}}} 0"),
        format!("workqueue_adds_total{{{queue}}} 6"),
        format!("workqueue_retries_total{{{queue}}} 4"),
        format!("workqueue_queue_duration_seconds_count{{{queue}}} 7"),
        format!("workqueue_work_duration_seconds_count{{{queue}}} 7"),
        format!("workqueue_unfinished_work_seconds{{{queue}}} 0"),
        format!("workqueue_longest_running_processor_seconds{{{queue}}} 0"),
    ] {
        metrics.wait_for(&series).await;
    }
}

#[tokio::test]
async fn a_conflict_is_retried_without_a_warning() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    fixture.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(409)));
    let builder = Controller::of("racing", fixture.widgets()).backoff(Backoff::fixed(millis(1)));
    let _operator = fixture.run(builder.reconcile(async |widget, context| {
        Ok(context.write_status(&widget, &WidgetStatus::default()).await.map(|_| Next::on_change())?)
    }));
    until("retries", async || fixture.writes().len(), |tries| *tries > 3).await;
    let logged = LOGS.mentioning(&fixture.namespace);
    assert!(!logged.is_empty() && logged.iter().all(|line| line.contains("DEBUG")), "{logged:?}");
}

#[tokio::test]
async fn a_controller_can_be_launched_stopped_and_launched_again_while_the_manager_runs() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let manager = Manager::new(fixture.cluster.clone());
    let launcher = manager.launcher();
    let log = Log::default();
    let operator = Operator::start(manager);

    let builder = Controller::of("late", fixture.widgets());
    let handle = builder.handle();
    let passes = log.clone();
    let controller = builder.reconcile(move |_, context| {
        let log = passes.clone();
        async move {
            log.push("begun");
            context.stopping().await;
            log.push("ended");
            Ok(Next::after(millis(0)))
        }
    });
    launcher.launch(controller).unwrap();
    log.wait_for("begun").await;
    let again = || launcher.launch(log.controller(Controller::of("late", fixture.widgets())));
    assert!(matches!(again(), Err(ManagerError::DuplicateController(_))));

    handle.stop();
    handle.stopped().await;
    assert_eq!(log.lines(), ["begun", "ended"]);
    until("its watch to end", async || fixture.proxy.open_watches(), |open| *open == 0).await;
    again().unwrap();
    log.wait_for("a=1").await;

    operator.shut_down().await.unwrap();
    assert!(matches!(again(), Err(ManagerError::Stopped)));
}

#[tokio::test]
async fn waiting_for_the_caches_tells_of_a_missing_kind_and_ends_when_the_controller_does() {
    let fixture = Fixture::new().await;
    let absent =
        View::<Value>::of(ApiResource::from_gvk(&GroupVersionKind::gvk("example.test", "v1", "Absent")));
    let builder = Controller::of_keys("missing").reads(absent);
    let handle = builder.handle();
    let _operator = fixture.run(sizes(builder, &Log::default()));
    assert!(matches!(handle.synced().await, Err(Error::NotServed(_))));

    fixture.proxy.intercept(|request| request.path.ends_with("widgets").then_some(Fault::Hang));
    let builder = Controller::of_keys("hung").reads(fixture.widgets());
    let handle = builder.handle();
    let operator = fixture.run(sizes(builder, &Log::default()));
    until("the list", async || fixture.read_count("widgets"), |lists| *lists > 0).await;
    let (synced, ended) = tokio::join!(handle.synced(), operator.shut_down());
    assert!(synced.is_err() && ended.is_ok());
}

#[tokio::test]
async fn a_mapper_that_peeked_too_early_is_asked_again_and_a_stream_that_panics_ends_alone() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    fixture.put_map(serde_json::json!({ "name": "late" }), Value::Null).await;
    fixture
        .proxy
        .intercept(|request| request.path.ends_with("configmaps").then_some(Fault::Delay(millis(200))));
    let log = Log::default();
    let maps = fixture.maps();
    let builder = Controller::of_keys("peeking")
        .reads(fixture.maps())
        .watches(fixture.widgets(), move |widget, cluster| {
            cluster.store(&maps).peek().keys(None).pop().map(|_| Size { value: widget.spec.size })
        })
        .listens_to(futures::stream::poll_fn(|_| panic!("on purpose")));
    let _operator = fixture.run(sizes(builder, &log));
    log.wait_for("1").await;
    fixture.put_widget("a", 2).await;
    log.wait_for("2").await;
}
