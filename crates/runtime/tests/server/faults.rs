use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_runtime::{Cluster, Controller, Error, Next, Timeouts};
use fairlead_testkit::Fault;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

/// Edits one object and deletes another while the watch is broken, and expects to hear of both.
async fn assert_no_change_is_lost(fixture: &Fixture, break_watch: impl FnOnce()) {
    for name in ["same", "x", "y"] {
        fixture.put_widget(name, 1).await;
    }
    let (running, log) = fixture.run_logger(fixture.widgets());
    log.wait_for("y=1").await;
    break_watch();
    fixture.put_widget("x", 2).await;
    fixture.delete_widget("y").await;
    log.wait_for("x=2").await;
    log.wait_for("y gone").await;
    assert_eq!((log.count("same=1") > 0, log.count("same gone")), (true, 0));
    running.shut_down().await.unwrap();
}

#[tokio::test]
async fn a_silent_watch_is_noticed_and_replaced() {
    let fixture = Fixture::with(|timeouts| timeouts.watch = millis(2000)).await;
    assert_no_change_is_lost(&fixture, || fixture.proxy.stall_watches()).await;
}

#[tokio::test]
async fn an_expired_resume_point_leads_to_a_relist_that_reports_deletions() {
    let fixture = Fixture::new().await;
    assert_no_change_is_lost(&fixture, || {
        let mut listed = false;
        fixture.proxy.intercept(move |request| {
            listed |= request.path.ends_with("widgets") && !request.is_watch();
            (request.is_watch() && !listed).then_some(Fault::Expire)
        });
        fixture.proxy.cut_watches();
    })
    .await;
    assert_eq!(fixture.read_count("widgets"), 2);
}

#[tokio::test]
async fn a_throttled_watch_waits_as_long_as_the_server_asks() {
    let fixture = Fixture::new().await;
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = attempts.clone();
    assert_no_change_is_lost(&fixture, || {
        fixture.proxy.intercept(move |request| {
            let mut attempts = seen.lock();
            attempts.extend(request.is_watch().then(Instant::now));
            (request.is_watch() && attempts.len() == 1).then_some(Fault::Throttle(Duration::from_secs(2)))
        });
        fixture.proxy.cut_watches();
    })
    .await;
    let attempts = attempts.lock();
    assert!(attempts[1] - attempts[0] >= millis(2000));
    assert_eq!(fixture.read_count("widgets"), 1, "a busy server is spared the relist");
}

#[tokio::test]
async fn a_failing_list_backs_off_says_why_and_holds_up_no_other_watch() {
    let fixture = Fixture::new().await;
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = attempts.clone();
    fixture.proxy.intercept(move |request| {
        request
            .path
            .ends_with("configmaps")
            .then(|| seen.lock().push(Instant::now()))
            .map(|()| Fault::Refuse(500))
    });
    let log = Log::default();
    let controller = Controller::of("two", fixture.widgets()).watches(fixture.maps(), |_, _| None);
    let _running = fixture.run(log.controller(controller));
    fixture.put_widget("a", 1).await;
    log.wait_for("a=1").await;
    assert_eq!(fixture.cluster.store(&fixture.maps()).fresh().await.err().unwrap().code(), Some(500));

    let attempts = until("four attempts", async || attempts.lock().clone(), |times| times.len() >= 4).await;
    assert!(attempts[3] - attempts[2] >= millis(600), "the third pause is at least 3/4 of 800 ms");
    fixture.proxy.heal();
    log.wait_for_count("a=1", 2).await;
}

#[tokio::test]
async fn an_object_replaced_while_disconnected_is_a_deletion_and_a_creation() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let changes = Log::default();
    let seen = changes.clone();
    let widgets = fixture.widgets().when(move |change| {
        seen.push(format!("{change:?}").split(['(', ' ']).next().unwrap());
        true
    });
    let (_running, log) = fixture.run_logger(widgets);
    log.wait_for("a=1").await;
    fixture.proxy.intercept(|_| Some(Fault::Refuse(503)));
    fixture.proxy.cut_watches();
    let store = fixture.cluster.store(&fixture.widgets());
    until("the store to refuse reads", async || store.fresh().await.err(), Option::is_some).await;
    fixture.delete_widget("a").await;
    fixture.put_widget("a", 2).await;
    fixture.proxy.heal();
    log.wait_for("a=2").await;
    assert_eq!(changes.lines()[..3], ["Created", "Deleted", "Created"]);
}

#[tokio::test]
async fn a_request_has_a_deadline_and_is_sent_once() {
    let fixture = Fixture::with(|timeouts| timeouts.request = millis(1500)).await;
    let api = Api::<Widget>::namespaced(fixture.cluster.client(), &fixture.namespace);
    for fault in [Fault::Hang, Fault::Delay(millis(600_000))] {
        fixture.proxy.intercept(move |_| Some(fault));
        let error = Error::from(api.list(&ListParams::default()).await.unwrap_err());
        assert_eq!(error.to_string(), "the API server cannot be reached: no answer within 1.5s");
    }
    fixture.proxy.intercept(|_| Some(Fault::Refuse(503)));
    api.create(&PostParams::default(), &Widget::new("a", WidgetSpec { size: 1 })).await.unwrap_err();
    assert_eq!(fixture.proxy.requests().iter().filter(|request| request.is_write()).count(), 1);
}

#[tokio::test]
async fn a_dead_link_is_noticed_by_the_probe_while_the_watch_is_idle() {
    let fixture = Fixture::with(|timeouts| {
        timeouts.probe = millis(1000);
        timeouts.watch = millis(280_000);
    })
    .await;
    let store = fixture.cluster.store(&fixture.widgets());
    until("the store to fill", async || store.fresh().await.err(), Option::is_none).await;
    fixture.proxy.intercept(|_| Some(Fault::Hang));
    fixture.proxy.stall_watches();
    until("reads to fail", async || store.fresh().await.err(), |e| matches!(e, Some(Error::Unreachable(_))))
        .await;

    fixture.put_widget("a", 1).await;
    fixture.proxy.heal();
    until(
        "the missed object",
        async || store.fresh().await.map(|r| r.keys(None).len()),
        |n| matches!(n, Ok(1)),
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn a_step_recorded_in_status_runs_once_although_events_are_late() {
    let fixture = Fixture::new().await;
    fixture.proxy.intercept(|request| request.is_watch().then_some(Fault::Delay(millis(2000))));
    fixture.put_widget("a", 1).await;
    let log = Log::default();
    let passes = log.clone();
    let _running =
        fixture.run(Controller::of("steps", fixture.widgets()).reconcile(move |widget, context| {
            let log = passes.clone();
            async move {
                if widget.status.is_some() {
                    log.push("settled");
                    return Ok(Next::on_change());
                }
                log.push("step");
                context.write_status(&widget, &WidgetStatus { steps: 1 }).await?;
                Ok(Next::after(millis(0)))
            }
        }));
    log.wait_for("settled").await;
    assert_eq!(log.count("step"), 1);
}

#[tokio::test]
async fn a_decision_made_on_an_old_copy_is_refused_and_made_again() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let log = Log::default();
    let edited = Arc::new(tokio::sync::Semaphore::new(0));
    let passes = log.clone();
    let wait = edited.clone();
    let _running =
        fixture.run(Controller::of("copy", fixture.widgets()).reconcile(move |widget, context| {
            let log = passes.clone();
            let edited = wait.clone();
            async move {
                log.push("read");
                drop(edited.acquire().await);
                let written = context.write_status(&widget, &WidgetStatus { steps: widget.spec.size }).await;
                log.push(format!(
                    "{}: conflict={}",
                    widget.spec.size,
                    written.as_ref().is_err_and(Error::is_conflict)
                ));
                Ok(written.map(|_| Next::on_change())?)
            }
        }));
    log.wait_for("read").await;
    fixture.put_widget_with(json!({ "name": "a" }), 2).await;
    edited.add_permits(1);
    log.wait_for("2: conflict=false").await;
    assert_eq!(log.lines()[1], "1: conflict=true");
    assert_eq!(fixture.api::<Widget>().get("a").await.unwrap().status, Some(WidgetStatus { steps: 2 }));
}

#[tokio::test]
async fn a_passing_404_is_not_the_deletion_of_everything() {
    let fixture = Fixture::new().await;
    assert_no_change_is_lost(&fixture, || {
        let mut refusals = 0..1;
        fixture.proxy.intercept(move |r| {
            r.path.ends_with("widgets").then(|| refusals.next().map(|_| Fault::Refuse(404)))?
        });
        fixture.proxy.cut_watches();
    })
    .await;
}

#[tokio::test]
async fn an_error_quotes_neither_a_secret_nor_a_credential_plugin() {
    let fixture = Fixture::new().await;
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: Y2FuYXJ5}}";
    fixture.plane.apply(&fixture.namespace, secret).await.unwrap();
    let patch = Patch::Merge(json!({ "data": { "other": 1 } }));
    let refusal = fixture.api::<Secret>().patch("a", &PatchParams::default(), &patch).await.unwrap_err();
    assert!(refusal.to_string().contains("Y2FuYXJ5"), "the server quotes it");
    assert!(!format!("{:?}", Error::from(refusal)).contains("Y2FuYXJ5"));

    for script in ["echo canary; exit 1", "echo 'canary: ['"] {
        let mut config = fixture.plane.config().unwrap();
        let exec = json!({ "apiVersion": "v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never" });
        config.auth_info = serde_json::from_value(json!({ "exec": exec })).unwrap();
        let error = Cluster::connect(config, Timeouts::default()).await.unwrap_err().to_string();
        assert!(error.contains("credential") && !error.contains("canary"), "{error}");
    }
}
