use fairlead_runtime::{Next, conditions::Stamp, lifecycle::HasConditions};
use fairlead_testkit::Fault;
use kube::api::{Patch, PatchParams};

use super::*;

fn waiting(_: &mut Gadget) -> Result<Progress, Failure> {
    Ok(Progress::waiting("later").again(Next::on_change()))
}

#[tokio::test]
async fn finalizers_go_on_in_one_write_and_steps_run_in_order_and_share_the_status() {
    let (fixture, script) = start().await;
    let gate = script.gate("process A g");
    script.answer("process A g", |gadget| {
        Stamp::new(None, jiff::Timestamp::now()).set(gadget.conditions(), "Own", true, "Set", "");
        note(gadget, "from A")
    });
    script.answer("process B g", |gadget| {
        note(gadget, &format!("{} to B", gadget.status.as_ref().unwrap().note))
    });
    let lifecycle = Lifecycle::new().then(script.step("A", &["z", "a"])).then(script.step("B", &["a", "b"]));
    let _operator = fixture.run(script.builder(&fixture).component("shop").lifecycle(lifecycle.conditions()));

    script.log.wait_for("process A g").await;
    let gadget = fixture.until_condition("g", "Ready", "Unknown Processing").await;
    assert_eq!(gadget.finalizers(), ["example.test/z", "example.test/a", "example.test/b"]);
    gate.add_permits(100);
    let gadget = fixture.until_condition("g", "Ready", "True Complete").await;
    assert_eq!(
        ["A_Ready", "B_Ready", "Own"].map(|c| gadget.condition(c)),
        ["True Complete", "True Complete", "True Set"]
    );
    assert_eq!(gadget.status.unwrap().note, "from A to B");

    script.wait_until_idle(&fixture).await;
    let writes: Vec<_> = fixture.writes().into_iter().filter(|path| !path.contains("last")).collect();
    assert_eq!(writes, ["/gadgets/g", "/gadgets/g/status", "/gadgets/g/status"]);
    let logged =
        LOGS.mentioning(&fixture.namespace).into_iter().find(|line| line.contains("process B g")).unwrap();
    for field in [
        r#"controller="gadgets""#,
        r#" name="g""#,
        "reconcile_id=",
        r#"operator="shop" otel.name="gadgets.Reconcile""#,
        r#"subroutine="B" otel.name="gadgets.reconcileSubroutine.B""#,
    ] {
        assert!(logged.contains(field), "{field} is not in {logged}");
    }
}

#[tokio::test]
async fn deletion_runs_in_reverse_and_a_shared_finalizer_waits_for_all_its_users() {
    let (fixture, script) = start().await;
    let steps = [("A", &["a"][..]), ("B", &["shared"]), ("Bare", &[]), ("C", &["shared", "c"])];
    let lifecycle =
        steps.into_iter().fold(Lifecycle::new(), |all, (name, held)| all.then(script.step(name, held)));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(lifecycle.conditions()));
    fixture.until_condition("g", "Ready", "True").await;

    script.answer("finalize B g", waiting);
    fixture.delete::<Gadget>("g").await;
    let gadget = fixture.until_condition("g", "Ready", "False Finalizing B: later").await;
    assert_eq!(gadget.finalizers(), ["example.test/a", "example.test/shared"]);
    assert_eq!(
        ["C_Finalize", "Bare_Finalize", "B_Finalize", "A_Finalize"].map(|type_| gadget.condition(type_)),
        ["True Complete", "", "Unknown Processing later", ""]
    );
    assert_eq!(script.log.mentioning("finalize")[..2], ["finalize C g", "finalize B g"]);
    assert_eq!(script.log.count("finalize A g"), 0);

    script.answer("finalize B g", |_| Ok(Progress::done()));
    fixture.patch::<Gadget>("g", json!({ "metadata": { "labels": { "nudge": "1" } } })).await;
    fixture.until_gone::<Gadget>("g").await;
    script.wait_until_idle(&fixture).await;
    assert_eq!((script.log.count("finalize A g"), script.log.count("finalize Bare g")), (1, 0));
    assert!(LOGS.mentioning(&fixture.namespace).iter().all(|line| !line.contains("WARN")));
}

#[tokio::test]
async fn another_controllers_finalizer_and_status_survive_our_clean_up() {
    let (fixture, script) = start().await;
    let others = json!({ "metadata": { "finalizers": ["other.test/stays", "other.test/goes"] } });
    fixture.patch::<Gadget>("g", others).await;
    let gate = script.gate("finalize A g");
    script.answer("finalize A g", |gadget| note(gadget, "ours"));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single()));
    script.log.wait_for("process A g").await;
    fixture.delete::<Gadget>("g").await;
    script.log.wait_for("finalize A g").await;

    fixture
        .patch::<Gadget>("g", json!({ "metadata": { "finalizers": ["other.test/stays", "example.test/a"] } }))
        .await;
    write_note(&fixture, "theirs").await;
    gate.add_permits(1);
    script.wait_until_idle(&fixture).await;
    let gadget = fixture.api::<Gadget>().get("g").await.unwrap();
    assert_eq!(
        (gadget.finalizers(), script.log.count("finalize A g")),
        (&["other.test/stays".to_owned()][..], 1)
    );
    assert_eq!(gadget.status.unwrap().note, "theirs");
}

async fn write_note(fixture: &Fixture, text: &str) {
    let patch = Patch::Merge(json!({ "status": { "note": text } }));
    fixture.api::<Gadget>().patch_status("g", &PatchParams::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn a_wait_does_not_stop_later_steps_and_the_soonest_answer_wins() {
    let (fixture, script) = start().await;
    script.answer("process A g", |_| Ok(Progress::waiting("DNS").again(Next::after(millis(3_600_000)))));
    script.answer("process B g", |_| Ok(Progress::done().again(Next::after(millis(10)))));
    let _operator = fixture
        .run(script.builder(&fixture).lifecycle(script.single().then(script.step("B", &[])).conditions()));
    let gadget = fixture.until_condition("g", "Ready", "False Processing A: DNS").await;
    assert_eq!(gadget.condition("B_Ready"), "True Complete");
    script.log.wait_for_count("process B g", 10).await;
}

#[tokio::test]
async fn retrying_and_reporting_are_independent_and_a_failure_stops_later_steps() {
    let fixture = Fixture::new().await;
    let script = Script::default();
    for name in ["retry", "retry-report", "terminal", "terminal-report"] {
        script.answer(&format!("process A {name}"), move |_| {
            let failure =
                if name.starts_with("retry") { Failure::from("no") } else { Failure::terminal("no") };
            Err(if name.ends_with("report") { failure.reportable() } else { failure })
        });
        fixture.put_gadget(json!({ "name": name }), json!({})).await;
    }
    let _operator = fixture
        .run(script.builder(&fixture).lifecycle(script.single().then(script.step("B", &[])).conditions()));
    script.log.wait_for_count("process A retry", 6).await;
    script.reports.wait_for_count("retry-report: no", 6).await;
    script.reports.wait_for("terminal-report: no").await;

    let gadget = fixture.until_condition("terminal", "Ready", "False Error A: no").await;
    assert_eq!(gadget.condition("B_Ready"), "Unknown Processing An earlier step failed");
    // Its own first writes wake it once.
    assert!(script.log.count("process A terminal") <= 2);
    assert_eq!(script.reports.count("retry: no") + script.reports.count("terminal: no"), 0);
    assert_eq!(script.log.mentioning("process B"), [""; 0]);
}

#[tokio::test]
async fn a_failure_whose_text_keeps_changing_still_backs_off() {
    let (fixture, script) = start().await;
    let _operator =
        fixture.run(script.builder(&fixture).backoff(LONG_BACKOFF).lifecycle(script.single().conditions()));
    fixture.until_condition("g", "Ready", "True").await;
    script.wait_until_idle(&fixture).await;
    let before = script.log.count("process A g");

    script.answer("process A g", |_| Err(format!("request {}", jiff::Timestamp::now()).into()));
    fixture.put_gadget(json!({ "name": "g" }), json!({ "text": "edited" })).await;
    fixture.until_condition("g", "Ready", "False Error").await;
    script.wait_until_idle(&fixture).await;
    assert_eq!(script.log.count("process A g"), before + 1);
}

#[tokio::test]
async fn a_status_write_outlasts_a_server_error_and_a_race_without_repeating_the_steps() {
    let (fixture, script) = start().await;
    let gate = script.gate("process A g");
    script.answer("process A g", |gadget| note(gadget, "kept"));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single()));
    script.log.wait_for("process A g").await;

    fixture.patch::<Gadget>("g", json!({ "metadata": { "labels": { "edited": "yes" } } })).await;
    let mut faults = vec![Fault::Refuse(503)];
    fixture.proxy.intercept(move |request| request.is_write().then(|| faults.pop())?);
    gate.add_permits(1);
    fixture
        .until("g", |gadget: &Gadget| gadget.status.as_ref().is_some_and(|status| status.note == "kept"))
        .await;
}

#[tokio::test]
async fn a_terminal_failure_that_cannot_be_recorded_is_reported_and_retried() {
    let (fixture, script) = start().await;
    let gate = script.gate("process A g");
    script.answer("process A g", |_| Err(Failure::terminal("no")));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single().conditions()));
    script.log.wait_for("process A g").await;
    fixture.proxy.intercept(|request| request.is_write().then_some(Fault::Refuse(403)));
    gate.add_permits(1000);
    script.reports.wait_for_count("g: no; and the status cannot be written: injected fault", 4).await;
    fixture.proxy.heal();
    fixture.until_condition("g", "Ready", "False Error A: no").await;
}

#[tokio::test]
async fn a_terminal_failure_in_deletion_is_counted_and_keeps_the_finalizer() {
    let (fixture, script) = start().await;
    script.answer("finalize A g", |_| Err(Failure::terminal("stuck")));
    let (_operator, metrics) =
        fixture.run_with_metrics(script.builder(&fixture).lifecycle(script.single().conditions()));
    fixture.until_condition("g", "Ready", "True").await;
    fixture.delete::<Gadget>("g").await;
    assert_eq!(
        fixture.until_condition("g", "A_Finalize", "False Error stuck").await.finalizers(),
        ["example.test/a"]
    );
    metrics.wait_for(r#"controller_runtime_terminal_reconcile_errors_total{controller="gadgets"} 1"#).await;
    assert!(LOGS.mentioning(&fixture.namespace).iter().any(|line| line.contains("again_in=300s")));
}
