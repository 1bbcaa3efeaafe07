use fairlead_runtime::{Controller, Error, Next, Progress, View, predicate};
use fairlead_testkit::Fault;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject},
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_finalizer_is_held_from_the_first_pass_until_clean_up_is_done_whatever_the_predicate() {
    let bench = Bench::new().await;
    bench.put_with(json!({ "name": "a", "finalizers": ["other.test/hold"] }), 1).await;
    let log = Log::default();
    let (passes, clean_ups, deletions) = (log.clone(), log.clone(), log.clone());
    // A kind that is known only at run time.
    let widgets = View::<DynamicObject>::of(ApiResource::erase::<Widget>(&())).in_namespace(&bench.namespace);
    let controller = Controller::of("held", widgets.when(predicate::labels_changed))
        .finalizer("example.test/ours", move |_, _| {
            clean_ups.push("finalize");
            let answer = match clean_ups.count("finalize") {
                1 => Err("not yet".into()),
                2 => Ok(Progress::waiting("nearly")),
                _ => Ok(Progress::done()),
            };
            async { answer }
        })
        .on_deleted(move |_| {
            deletions.push("deleted");
            let first = deletions.count("deleted") == 1;
            async move { if first { Err("again".into()) } else { Ok(()) } }
        })
        .reconcile(move |widget, _| {
            passes.push(widget.finalizers().join(" "));
            async { Ok(Next::on_change()) }
        });
    let _operator = bench.run(controller);
    log.sees("other.test/hold example.test/ours").await;

    bench.delete("a").await;
    bench.until("a", |widget: &Widget| widget.finalizers() == ["other.test/hold"]).await;
    bench.patch::<Widget>("a", json!({ "metadata": { "finalizers": null } })).await;
    log.sees_times("deleted", 2).await;
    assert_eq!(log.lines()[1..], ["finalize", "finalize", "finalize", "deleted", "deleted"]);
}

#[tokio::test]
async fn the_reconciler_waits_until_the_finalizer_could_be_added() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    bench.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(500)));
    let log = Log::default();
    let held = Controller::of("held", bench.widgets())
        .finalizer("example.test/ours", async |_, _| Ok(Progress::done()));
    let _operator = bench.run(log.controller(held));
    until("three tries", async || bench.writes().len(), |tries| *tries >= 3).await;
    assert_eq!(log.lines(), [""; 0]);
    bench.proxy.heal();
    log.sees("a=1").await;
}

#[tokio::test]
async fn an_update_is_made_again_on_the_newer_copy_but_never_on_a_namesake() {
    let bench = Bench::new().await;
    bench.put("a", 1).await;
    let context = bench.context().await;
    let outdated = bench.api::<Widget>().get("a").await.unwrap();
    bench.put("a", 10).await;
    assert_eq!(context.update(&outdated, |widget| widget.spec.size += 1).await.unwrap().spec.size, 11);
    let count = |widget: &mut Widget| widget.status = Some(WidgetStatus { steps: widget.spec.size });
    let updated = context.update_status(&outdated, count).await.unwrap();
    assert_eq!(updated.status, Some(WidgetStatus { steps: 11 }));

    let writes = bench.writes().len();
    context.update_status(&updated, count).await.unwrap();
    assert_eq!(bench.writes().len(), writes);
    bench.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(409)));
    assert!(context.update(&updated, |widget| widget.spec.size = 0).await.unwrap_err().is_conflict());
    assert_eq!(bench.writes().len(), writes + 5);

    bench.proxy.heal();
    bench.delete("a").await;
    bench.put("a", 1).await;
    assert!(context.update(&updated, |widget| widget.spec.size = 0).await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn errors_are_told_apart_by_code_and_reason() {
    let bench = Bench::new().await;
    bench.put_map(json!({ "name": "a" }), json!({})).await;
    let mut namesake = ConfigMap::default();
    namesake.metadata.name = Some("a".into());
    let exists = Error::from(bench.api().create(&Default::default(), &namesake).await.unwrap_err());
    assert_eq!((exists.code(), exists.is_conflict(), exists.is_retryable()), (Some(409), false, false));

    for (fault, retryable, pause) in [
        (Fault::Refuse(500), true, 0),
        (Fault::Refuse(503), true, 0),
        (Fault::Refuse(403), false, 0),
        (Fault::Throttle(7), true, 7),
    ] {
        bench.proxy.intercept(move |_| Some(fault));
        let error = bench.cluster.fetch(&bench.maps(), Some(&bench.namespace), "a").await.unwrap_err();
        assert_eq!((error.is_retryable(), error.retry_after().as_secs()), (retryable, pause), "{fault:?}");
    }
}
