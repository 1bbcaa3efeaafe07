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

async fn label(bench: &Bench, key: &str, value: &str) {
    bench.patch::<Gadget>("g", json!({ "metadata": { "labels": { key: value } } })).await;
}

async fn settled(bench: &Bench, generation: i64) -> Gadget {
    let observed = |gadget: &Gadget| gadget.status.as_ref().and_then(|status| status.observed);
    bench
        .until("g", |gadget| observed(gadget) == Some(generation) && gadget.labels().get(REFRESH).is_none())
        .await
}

#[tokio::test]
async fn a_settled_object_waits_for_an_edit_or_the_refresh_label_even_across_a_restart() {
    let (bench, script) = start().await;
    let run = || bench.run(script.builder(&bench).lifecycle(script.single().spread()));
    let operator = run();
    let began = Timestamp::now();
    let turn = settled(&bench, 1).await.status.unwrap().next.unwrap().0;
    assert!((719..1441).contains(&began.duration_until(turn).as_mins()), "{turn}");

    operator.shut_down().await.unwrap();
    let _operator = run();
    label(&bench, "unrelated", "edit").await;
    script.drain(&bench).await;
    assert_eq!(script.log.count("process A g"), 1);

    label(&bench, REFRESH, "").await;
    settled(&bench, 1).await;
    bench.patch::<Gadget>("g", json!({ "spec": { "text": "edited" } })).await;
    settled(&bench, 2).await;
    script.drain(&bench).await;
    assert_eq!(script.log.count("process A g"), 3);

    bench.remove::<Gadget>("g").await;
    bench.until_gone::<Gadget>("g").await;
}

#[tokio::test]
async fn a_short_window_runs_on_its_own_timer_whatever_the_outcome() {
    let bench = Bench::new().await;
    let script = Script::default();
    script.answer("process A failing", |_| Err(Failure::terminal("no")));
    for name in ["failing", "sound"] {
        bench.put_gadget(json!({ "name": name }), json!({ "pause_seconds": 1 })).await;
    }
    let gadgets = bench.gadgets().when(fairlead_runtime::predicate::generation_changed);
    let _operator = bench.run(Controller::of("timed", gadgets).lifecycle(script.single().spread()));
    script.log.sees_times("process A failing", 3).await;
    script.log.sees_times("process A sound", 3).await;
}

#[tokio::test]
async fn the_refresh_label_goes_exactly_when_a_pass_is_final_and_an_old_failure_is_not_reported_again() {
    let (bench, script) = start().await;
    script.answer("process A g", |_| Err(Failure::terminal("no").reportable()));
    let _operator = bench.run(script.builder(&bench).lifecycle(script.single().conditions().spread()));
    settled(&bench, 1).await;

    script.answer("process A g", |_| Ok(Progress::waiting("soon").again(Next::after(millis(10)))));
    label(&bench, REFRESH, "please").await;
    script.log.sees_times("process A g", 4).await;
    assert!(bench.api::<Gadget>().get("g").await.unwrap().labels().contains_key(REFRESH));

    script.answer("process A g", |_| Err(Failure::terminal("still no").reportable()));
    assert_eq!(settled(&bench, 1).await.condition("Ready"), "False Error A: still no");
    let passes = script.log.count("process A g");
    script.drain(&bench).await;
    assert_eq!((script.log.count("process A g"), script.reports.lines()), (passes, vec!["g: no".to_owned()]));
}

#[tokio::test]
async fn the_debug_label_hands_an_object_and_its_childs_changes_to_a_developers_copy() {
    let (bench, production) = start().await;
    let developer = Script::default();
    let run = |script: &Script, value| {
        let lifecycle =
            Lifecycle::new().then(script.step("A", &[])).debug_value(value).debug_label("debug.example.test");
        bench.run(script.builder(&bench).owns(bench.maps()).lifecycle(lifecycle))
    };
    let _operators = [run(&production, ""), run(&developer, "kim")];
    production.drain(&bench).await;
    let passes = production.log.count("process A g");
    assert!(passes > 0 && developer.log.lines().is_empty());

    label(&bench, "debug.example.test", "kim").await;
    developer.log.sees("process A g").await;
    let owner = bench.api::<Gadget>().get("g").await.unwrap().controller_owner_ref(&());
    bench.put_map(json!({ "name": "child", "ownerReferences": [owner] }), json!({})).await;
    developer.log.sees_times("process A g", 2).await;
    production.drain(&bench).await;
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
    let (bench, script) = start().await;
    let lifecycle = Lifecycle::prepared(async |gadget: Gadget, _| match gadget.spec.text.as_str() {
        "" => Err(Failure::terminal("spec.text is empty")),
        text => Ok(format!("hello {text}")),
    });
    let _operator =
        bench.run(script.builder(&bench).lifecycle(lifecycle.then(Greet(script.log.clone())).conditions()));
    bench.shows("g", "Ready", "False Error spec.text is empty").await;
    bench.patch::<Gadget>("g", json!({ "spec": { "text": "shop" } })).await;
    script.log.sees("hello shop").await;
}

#[tokio::test]
async fn a_kind_without_a_status_can_have_a_lifecycle() {
    let bench = Bench::new().await;
    let log = Log::default();
    bench.put_map(json!({ "name": "plain" }), json!({})).await;
    let lifecycle =
        Lifecycle::prepared(async |map: ConfigMap, _| Ok(map.name_any())).then(Greet(log.clone()));
    let operator = bench.run(Controller::of("maps", bench.maps()).lifecycle(lifecycle));
    log.sees("plain").await;
    operator.shut_down().await.unwrap();
    assert_eq!(bench.writes(), [""; 0]);
}

#[tokio::test]
async fn a_read_only_lifecycle_runs_its_steps_and_writes_nothing() {
    let (bench, script) = start().await;
    bench.put_gadget(json!({ "name": "held", "finalizers": ["example.test/a"] }), json!({})).await;
    bench.remove::<Gadget>("held").await;
    script.answer("process A g", |gadget| note(gadget, "unsaved"));
    let operator = bench.run(script.builder(&bench).lifecycle(script.single().read_only()));
    script.log.sees("process A g").await;
    script.log.sees("finalize A held").await;
    operator.shut_down().await.unwrap();
    assert_eq!(bench.writes(), [""; 0]);
}

#[tokio::test]
async fn a_lifecycle_that_cannot_work_is_refused_with_the_reason() {
    let bench = Bench::new().await;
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
            Manager::new(bench.cluster.clone()).controller(script.builder(&bench).lifecycle(lifecycle));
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
    let (bench, script) = start().await;
    script.gate("process A g").add_permits(1);
    script.answer("process A g", |gadget| note(gadget, "kept"));
    let _operator = bench.run(script.builder(&bench).lifecycle(script.single().then(Label).conditions()));
    let gadget = bench.shows("g", "Ready", "True").await;
    assert_eq!((&*gadget.labels()["seen"], &*gadget.status.as_ref().unwrap().note), ("yes", "kept"));
}

#[tokio::test]
async fn a_404_for_the_status_of_an_object_that_exists_is_reported() {
    let (bench, script) = start().await;
    bench.proxy.intercept(|request| {
        request.path.ends_with("/status").then_some(fairlead_testkit::Fault::Refuse(404))
    });
    let _operator = bench.run(script.builder(&bench).lifecycle(script.single().conditions()));
    let explained =
        |reports: &Vec<String>| reports.iter().any(|report| report.contains("enable the status subresource"));
    until("the report", async || script.reports.lines(), explained).await;
}
