use std::time::Duration;

use fairlead_runtime::{Manager, Next, lifecycle::HasSchedule};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Time};
use kube::Resource;

use super::*;

const REFRESH: &str = "fairlead.dev/refresh-reconcile";

impl HasSchedule for Gadget {
    fn observed_generation(&mut self) -> &mut Option<i64> {
        &mut self.status.get_or_insert_default().observed
    }

    fn next_reconcile_time(&mut self) -> &mut Option<Time> {
        &mut self.status.get_or_insert_default().next
    }

    fn longest_pause(&self) -> Duration {
        Duration::from_secs(self.spec.pause_seconds.unwrap_or(24 * 3600))
    }
}

async fn label(fixture: &Fixture, key: &str, value: &str) {
    fixture.patch::<Gadget>("g", json!({ "metadata": { "labels": { key: value } } })).await;
}

async fn until_settled(fixture: &Fixture, generation: i64) -> Gadget {
    let observed = |gadget: &Gadget| gadget.status.as_ref().and_then(|status| status.observed);
    fixture
        .until("g", |gadget| observed(gadget) == Some(generation) && gadget.labels().get(REFRESH).is_none())
        .await
}

#[tokio::test]
async fn a_settled_object_waits_for_an_edit_or_the_refresh_label_even_across_a_restart() {
    let (fixture, script) = start().await;
    let run = || fixture.run(script.builder(&fixture).lifecycle(script.single().spread()));
    let operator = run();
    let began = Timestamp::now();
    let turn = until_settled(&fixture, 1).await.status.unwrap().next.unwrap().0;
    assert!((719..1441).contains(&began.duration_until(turn).as_mins()), "{turn}");

    operator.shut_down().await.unwrap();
    let _operator = run();
    label(&fixture, "unrelated", "edit").await;
    script.wait_until_idle(&fixture).await;
    assert_eq!(script.log.count("process A g"), 1);

    label(&fixture, REFRESH, "").await;
    until_settled(&fixture, 1).await;
    fixture.patch::<Gadget>("g", json!({ "spec": { "text": "edited" } })).await;
    until_settled(&fixture, 2).await;
    script.wait_until_idle(&fixture).await;
    assert_eq!(script.log.count("process A g"), 3);

    fixture.delete::<Gadget>("g").await;
    fixture.until_gone::<Gadget>("g").await;
}

#[tokio::test]
async fn a_short_window_runs_on_its_own_timer_whatever_the_outcome() {
    let fixture = Fixture::new().await;
    let script = Script::default();
    script.answer("process A failing", |_| Err(Failure::terminal("no")));
    for name in ["failing", "healthy"] {
        fixture.put_gadget(json!({ "name": name }), json!({ "pause_seconds": 1 })).await;
    }
    let gadgets = fixture.gadgets().when(fairlead_runtime::predicate::generation_changed);
    let _operator = fixture.run(Controller::of("timed", gadgets).lifecycle(script.single().spread()));
    script.log.wait_for_count("process A failing", 3).await;
    script.log.wait_for_count("process A healthy", 3).await;
}

#[tokio::test]
async fn the_refresh_label_goes_exactly_when_a_pass_is_final_and_an_old_failure_is_not_reported_again() {
    let (fixture, script) = start().await;
    script.answer("process A g", |_| Err(Failure::terminal("no").reportable()));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single().conditions().spread()));
    until_settled(&fixture, 1).await;

    script.answer("process A g", |_| Ok(Progress::waiting("soon").again(Next::after(millis(10)))));
    label(&fixture, REFRESH, "please").await;
    script.log.wait_for_count("process A g", 4).await;
    assert!(fixture.api::<Gadget>().get("g").await.unwrap().labels().contains_key(REFRESH));

    script.answer("process A g", |_| Err(Failure::terminal("still no").reportable()));
    assert_eq!(until_settled(&fixture, 1).await.condition("Ready"), "False Error A: still no");
    let passes = script.log.count("process A g");
    script.wait_until_idle(&fixture).await;
    assert_eq!((script.log.count("process A g"), script.reports.lines()), (passes, vec!["g: no".to_owned()]));
}

#[tokio::test]
async fn the_debug_label_hands_an_object_and_its_childs_changes_to_a_developers_copy() {
    let (fixture, production) = start().await;
    let developer = Script::default();
    let run = |script: &Script, value| {
        let lifecycle =
            Lifecycle::new().then(script.step("A", &[])).debug_value(value).debug_label("debug.example.test");
        fixture.run(script.builder(&fixture).owns(fixture.maps()).lifecycle(lifecycle))
    };
    let _operators = [run(&production, ""), run(&developer, "kim")];
    production.wait_until_idle(&fixture).await;
    let passes = production.log.count("process A g");
    assert!(passes > 0 && developer.log.lines().is_empty());

    label(&fixture, "debug.example.test", "kim").await;
    developer.log.wait_for("process A g").await;
    let owner = fixture.api::<Gadget>().get("g").await.unwrap().controller_owner_ref(&());
    fixture.put_map(json!({ "name": "child", "ownerReferences": [owner] }), json!({})).await;
    developer.log.wait_for_count("process A g", 2).await;
    production.wait_until_idle(&fixture).await;
    assert_eq!(production.log.count("process A g"), passes);
}

struct Greet(Log);

impl<K: Send> Subroutine<K, String> for Greet {
    fn name(&self) -> &str {
        "Greet"
    }

    async fn process(&self, pass: &mut Pass<K, String>) -> Result<Progress, Failure> {
        self.0.push(&pass.prepared);
        Ok(Progress::done())
    }
}

#[tokio::test]
async fn a_prepared_value_reaches_the_steps_and_a_failure_to_prepare_is_recorded() {
    let (fixture, script) = start().await;
    let lifecycle = Lifecycle::prepared(async |gadget: Gadget, _| match gadget.spec.text.as_str() {
        "" => Err(Failure::terminal("spec.text is empty")),
        text => Ok(format!("hello {text}")),
    });
    let _operator = fixture
        .run(script.builder(&fixture).lifecycle(lifecycle.then(Greet(script.log.clone())).conditions()));
    fixture.until_condition("g", "Ready", "False Error spec.text is empty").await;
    fixture.patch::<Gadget>("g", json!({ "spec": { "text": "shop" } })).await;
    script.log.wait_for("hello shop").await;
}

#[tokio::test]
async fn a_kind_without_a_status_can_have_a_lifecycle() {
    let fixture = Fixture::new().await;
    let log = Log::default();
    fixture.put_map(json!({ "name": "plain" }), json!({})).await;
    let lifecycle =
        Lifecycle::prepared(async |map: ConfigMap, _| Ok(map.name_any())).then(Greet(log.clone()));
    let operator = fixture.run(Controller::of("maps", fixture.maps()).lifecycle(lifecycle));
    log.wait_for("plain").await;
    operator.shut_down().await.unwrap();
    assert_eq!(fixture.writes(), [""; 0]);
}

#[tokio::test]
async fn a_read_only_lifecycle_runs_its_steps_and_writes_nothing() {
    let (fixture, script) = start().await;
    fixture.put_gadget(json!({ "name": "held", "finalizers": ["example.test/a"] }), json!({})).await;
    fixture.delete::<Gadget>("held").await;
    script.answer("process A g", |gadget| note(gadget, "unsaved"));
    let operator = fixture.run(script.builder(&fixture).lifecycle(script.single().read_only()));
    script.log.wait_for("process A g").await;
    script.log.wait_for("finalize A held").await;
    operator.shut_down().await.unwrap();
    assert_eq!(fixture.writes(), [""; 0]);
}

#[tokio::test]
async fn a_lifecycle_that_cannot_work_is_refused_with_the_reason() {
    let fixture = Fixture::new().await;
    let script = Script::default();
    for (lifecycle, reason) in [
        (script.single().read_only().conditions(), "read-only"),
        (script.single().read_only().spread(), "read-only"),
        (script.single().then(script.step("A", &[])), r#"two subroutines are named "A""#),
        (script.single().then(script.step("two words", &[])).conditions(), "use CamelCase"),
        (script.single().then(script.step("B", &["a/b"])), "not a valid finalizer"),
        (script.single().refresh_label("not valid"), "not a valid label key"),
    ] {
        let manager =
            Manager::new(fixture.cluster.clone()).controller(script.builder(&fixture).lifecycle(lifecycle));
        let error = manager.run_until(async {}).await.unwrap_err().to_string();
        assert!(
            error.starts_with(r#"the controller "gadgets" cannot run"#) && error.contains(reason),
            "{error}"
        );
    }
}

struct Label;

impl Subroutine<Gadget> for Label {
    fn name(&self) -> &str {
        "Label"
    }

    async fn process(&self, pass: &mut Pass<Gadget>) -> Result<Progress, Failure> {
        pass.update(|gadget| _ = gadget.labels_mut().insert("seen".into(), "yes".into())).await?;
        Ok(Progress::done())
    }
}

#[tokio::test]
async fn a_step_can_edit_the_object_without_losing_the_status_of_those_before() {
    let (fixture, script) = start().await;
    script.gate("process A g").add_permits(1);
    script.answer("process A g", |gadget| note(gadget, "kept"));
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single().then(Label).conditions()));
    let gadget = fixture.until_condition("g", "Ready", "True").await;
    assert_eq!((&*gadget.labels()["seen"], &*gadget.status.as_ref().unwrap().note), ("yes", "kept"));
}

#[tokio::test]
async fn a_404_for_the_status_of_an_object_that_exists_is_reported() {
    let (fixture, script) = start().await;
    fixture.proxy.intercept(|request| {
        request.path.ends_with("/status").then_some(fairlead_testkit::Fault::Refuse(404))
    });
    let _operator = fixture.run(script.builder(&fixture).lifecycle(script.single().conditions()));
    let explained =
        |reports: &Vec<String>| reports.iter().any(|report| report.contains("enable the status subresource"));
    until("the report", async || script.reports.lines(), explained).await;
}
