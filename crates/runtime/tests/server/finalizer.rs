use std::time::Duration;

use fairlead_runtime::{Controller, Error, Next, Progress, View, predicate};
use fairlead_testkit::Fault;
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject},
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_finalizer_is_held_from_the_first_pass_until_clean_up_is_done_whatever_the_predicate() {
    let fixture = Fixture::new().await;
    fixture.put_widget_with(json!({ "name": "a", "finalizers": ["other.test/hold"] }), 1).await;
    let log = Log::default();
    let passes = log.clone();
    let clean_ups = log.clone();
    let deletions = log.clone();
    // A kind that is known only at run time.
    let widgets =
        View::<DynamicObject>::of(ApiResource::erase::<Widget>(&())).in_namespace(&fixture.namespace);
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
    let _operator = fixture.run(controller);
    log.wait_for("other.test/hold example.test/ours").await;

    fixture.delete_widget("a").await;
    fixture.until("a", |widget: &Widget| widget.finalizers() == ["other.test/hold"]).await;
    fixture.patch::<Widget>("a", json!({ "metadata": { "finalizers": null } })).await;
    log.wait_for_count("deleted", 2).await;
    assert_eq!(log.lines()[1..], ["finalize", "finalize", "finalize", "deleted", "deleted"]);
}

#[tokio::test]
async fn an_optional_finalizer_holds_only_the_objects_that_the_reconciler_gave_it() {
    const OURS: &str = "example.test/ours";
    let fixture = Fixture::new().await;
    for name in ["busy", "idle"] {
        fixture.put_widget_with(json!({ "name": name, "finalizers": ["other.test/hold", OURS] }), 1).await;
    }
    fixture.put_widget_with(json!({ "name": "new", "finalizers": ["other.test/hold"] }), 1).await;
    let log = Log::default();
    let passes = log.clone();
    let clean_ups = log.clone();
    let controller = Controller::of("held", View::<Widget>::all().in_namespace(&fixture.namespace))
        .optional_finalizer(OURS, move |widget, _| {
            clean_ups.push(format!("finalize {}", widget.name_any()));
            async { Ok(Progress::done()) }
        })
        .reconcile(move |widget, context| {
            let passes = passes.clone();
            async move {
                if widget.metadata.deletion_timestamp.is_some() {
                    passes.push(format!("deleting {}", widget.name_any()));
                } else {
                    context.set_finalizer(&widget, OURS, widget.name_any() != "idle").await?;
                }
                Ok(Next::on_change())
            }
        });
    let _operator = fixture.run(controller);
    fixture.until("new", |widget: &Widget| widget.finalizers() == ["other.test/hold", OURS]).await;
    fixture.until("idle", |widget: &Widget| widget.finalizers() == ["other.test/hold"]).await;

    for name in ["idle", "busy"] {
        fixture.delete_widget(name).await;
    }
    log.wait_for("deleting idle").await;
    fixture.until("busy", |widget: &Widget| widget.finalizers() == ["other.test/hold"]).await;
    assert_eq!([log.count("finalize busy"), log.count("finalize idle")], [1, 0]);
}

#[tokio::test]
async fn the_reconciler_waits_until_the_finalizer_could_be_added() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    fixture.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(500)));
    let log = Log::default();
    let held = Controller::of("held", fixture.widgets())
        .finalizer("example.test/ours", async |_, _| Ok(Progress::done()));
    let _operator = fixture.run(log.controller(held));
    until("three tries", async || fixture.writes().len(), |tries| *tries >= 3).await;
    assert_eq!(log.lines(), [""; 0]);
    fixture.proxy.heal();
    log.wait_for("a=1").await;
}

#[tokio::test]
async fn an_update_is_made_again_on_the_newer_copy_but_never_on_a_namesake() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let context = fixture.context().await;
    let outdated = fixture.api::<Widget>().get("a").await.unwrap();
    fixture.put_widget("a", 10).await;
    assert_eq!(context.update(&outdated, |widget| widget.spec.size += 1).await.unwrap().spec.size, 11);
    let count = |widget: &mut Widget| widget.status = Some(WidgetStatus { steps: widget.spec.size });
    let updated = context.update_status(&outdated, count).await.unwrap();
    assert_eq!(updated.status, Some(WidgetStatus { steps: 11 }));

    let writes = fixture.writes().len();
    context.update_status(&updated, count).await.unwrap();
    assert_eq!(fixture.writes().len(), writes);
    fixture.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(409)));
    assert!(context.update(&updated, |widget| widget.spec.size = 0).await.unwrap_err().is_conflict());
    assert_eq!(fixture.writes().len(), writes + 5);

    fixture.proxy.heal();
    fixture.delete_widget("a").await;
    fixture.put_widget("a", 1).await;
    assert!(context.update(&updated, |widget| widget.spec.size = 0).await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn errors_are_told_apart_by_code_and_reason() {
    let fixture = Fixture::new().await;
    fixture.put_map(json!({ "name": "a" }), json!({})).await;
    let mut namesake = ConfigMap::default();
    namesake.metadata.name = Some("a".into());
    let exists = Error::from(fixture.api().create(&Default::default(), &namesake).await.unwrap_err());
    assert_eq!(
        (exists.is_already_exists(), exists.is_conflict(), exists.is_retryable()),
        (true, false, false)
    );

    let apply = |manager: &'static str, value: &'static str| {
        let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "b" }, "data": { "k": value } });
        let maps = fixture.api::<ConfigMap>();
        async move {
            maps.patch("b", &kube::api::PatchParams::apply(manager), &kube::api::Patch::Apply(map)).await
        }
    };
    apply("first", "1").await.unwrap();
    let owned = Error::from(apply("second", "2").await.unwrap_err());
    assert_eq!((owned.code(), owned.is_conflict()), (Some(409), false));

    for (fault, retryable, pause) in [
        (Fault::Refuse(500), true, 0),
        (Fault::Refuse(503), true, 0),
        (Fault::Refuse(403), false, 0),
        (Fault::Throttle(Duration::from_secs(7)), true, 7),
    ] {
        fixture.proxy.intercept(move |_| Some(fault));
        let error = fixture.cluster.fetch(&fixture.maps(), Some(&fixture.namespace), "a").await.unwrap_err();
        assert_eq!((error.is_retryable(), error.retry_after().as_secs()), (retryable, pause), "{fault:?}");
    }
}

#[tokio::test]
async fn a_child_is_applied_only_over_its_owners_own_and_a_refusal_quotes_no_value() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    fixture.put_widget("b", 1).await;
    let context = fixture.context().await;
    let apply = async |owner, value: &str| {
        let container = json!({ "name": "c", "image": "i", "env": [{ "name": "KEY", "value": value }] });
        let template = json!({ "spec": { "restartPolicy": "Never", "containers": [container] } });
        let job: Job =
            serde_json::from_value(json!({ "metadata": { "name": "j" }, "spec": { "template": template } }))
                .unwrap();
        context
            .apply_child(&fixture.api::<Widget>().get(owner).await.unwrap(), job)
            .await
            .map_err(|error| error.to_string())
    };
    let created = apply("a", "first").await.unwrap();
    assert_eq!(created.owner_references()[0].name, "a");
    assert_eq!(apply("a", "first").await.unwrap().resource_version(), created.resource_version());
    assert!(apply("b", "first").await.unwrap_err().contains("belongs to someone else"));
    assert_eq!(
        apply("a", "}\": canary").await.unwrap_err(),
        r#"Job "j" is invalid: spec.template: field is immutable"#
    );
}
