//! Lua scripts and CEL rules: their limits, their cost and their errors.

use super::*;

/// A selector that runs `body` once a ConfigMap has data, and until then matches it.
fn script(body: &str) -> Value {
    json!({ "evaluate": lua(&format!("if not obj.data then return {{matching = true}} end\n{body}")) })
}

/// A selector that evaluates `expression` once a ConfigMap has data, and until then does not match it.
fn rule(expression: &str) -> Value {
    json!({ "evaluateCEL": [{ "name": "r", "rule": format!("has(resource.data) && {expression}") }] })
}

/// Creates a source for each name and selector, and the working source `sound`. Then gives the ConfigMaps data,
/// which makes the other sources fail, and waits until `sound` reports them.
async fn trigger_failures(fixture: &AgentFixture<'_>, sources: &[(&str, Value)]) {
    fixture.apply_config_map("a", json!({})).await;
    for (name, selector) in sources {
        fixture.create_event_source(name, selector.clone()).await;
        fixture.wait_for_matches(name, if name.starts_with("cel") { &[] } else { &["a"] }).await;
    }
    fixture
        .create_event_source("sound", json!({ "evaluate": lua("return {matching = obj.data ~= nil}") }))
        .await;
    fixture.wait_for_matches("sound", &[]).await;

    fixture.apply_config_map("a", json!({ "now": "misbehave" })).await;
    fixture.apply_config_map("b", json!({ "k": "v" })).await;
    fixture.wait_for_matches("sound", &["a", "b"]).await;
}

/// Deletes the ConfigMaps that made the source fail, and waits until its report follows.
async fn assert_recovers(fixture: &AgentFixture<'_>, source: &str) {
    fixture.ns.delete("ConfigMap/b").await;
    fixture.ns.delete("ConfigMap/a").await;
    fixture.wait_for_matches(source, &[]).await;
}

#[tokio::test]
async fn scripts_that_break_the_limits_fail_alone_and_the_last_good_report_stays() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    // Long enough for the sound source to be reported first on a busy machine.
    let agent = spawn_agent(&plane, &["--script-timeout=12s"]);
    let list = format!("[{}]", Vec::from_iter((0..200).map(|number| number.to_string())).join(","));
    let endless = (0..5).fold("true".to_owned(), |inner, level| format!("{list}.all(x{level}, {inner})"));
    let late = "the script was still running after its 12s";
    let cases = [
        (
            "loop",
            script("while true do pcall(function() while true do end end) end"),
            format!("line 3: {late}"),
        ),
        ("pattern", script("\nstring.find(('a'):rep(60), ('a-'):rep(20) .. 'b')"), format!("line 4: {late}")),
        (
            "finalizer",
            script("setmetatable({}, {__gc = function() while true do end end}) collectgarbage()"),
            late.into(),
        ),
        ("shape", script("return {matching = 'yes'}"), "matching must be a boolean, not a string".into()),
        ("files", script("return io.open('/')"), "line 3: attempt to index global 'io'".into()),
        ("cel-time", rule(&endless), late.into()),
    ];
    let sources = cases.each_ref().map(|(name, selector, _)| (*name, selector.clone()));
    trigger_failures(&fixture, &sources).await;
    let failures = format!(r#"failures_total{{kind="EventSource",source="{}-loop""#, fixture.ns.name);
    assert_eq!(metric(&agent, &failures).await, 0, "the sound source waited for the loop to be cut off");
    for (name, _, problem) in &cases {
        fixture.wait_for_warning(name, "EvaluationFailed", problem).await;
    }
    fixture.wait_for_matches("loop", &["a"]).await;
    wait_for_metric(&agent, &failures, 1).await;
    assert_recovers(&fixture, "shape").await;
}

#[tokio::test]
async fn scripts_that_need_too_much_memory_fail_alone_and_the_last_good_report_stays() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    // On a busy machine, the default time would be over before the memory is full.
    let _agent = spawn_agent(&plane, &["--script-memory=64", "--script-timeout=60s"]);
    let doubling = (0..40).fold("resource.kind".to_owned(), |inner, _| format!("[{inner}].map(s, s + s)[0]"));
    let cases = [
        ("memory", script("local s = 'x' while true do s = s .. s end")),
        ("cel-memory", rule(&format!("{doubling} != ''"))),
    ];
    trigger_failures(&fixture, &cases).await;
    for (name, _) in &cases {
        fixture.wait_for_warning(name, "EvaluationFailed", "needs more than its 64 MiB").await;
    }
    fixture.wait_for_matches("memory", &["a"]).await;
    assert_recovers(&fixture, "memory").await;
}

#[tokio::test]
async fn a_script_runs_once_per_change_and_a_second_source_costs_one_list_and_no_watch() {
    let (fixture, agent) = AgentFixture::on_shared_plane().await;
    // Together the ConfigMaps exceed both a selector's buffer of unread objects and one page of a list.
    for number in 0..120 {
        fixture.apply_config_map(&format!("m{number:03}"), json!({ "blob": "x".repeat(60 << 10) })).await;
    }
    let selector = json!({ "evaluate": lua("return {matching = obj.data.chosen ~= nil or obj.metadata.name == 'm119'}") });
    let sent = |verb| {
        let mut sent = agent_requests(fixture.ns.plane, &[verb], &format!("{}/configmaps", fixture.ns.name));
        sent.retain(|request| !request.contains("continue=ey"));
        sent.len()
    };
    fixture.create_event_source("first", selector.clone()).await;
    fixture.wait_for_matches("first", &["m119"]).await;
    let lists = sent("list");
    fixture.create_event_source("second", selector).await;
    fixture.wait_for_matches("second", &["m119"]).await;

    fixture.apply_config_map("m007", json!({ "chosen": "" })).await;
    for source in ["first", "second"] {
        fixture.wait_for_matches(source, &["m007", "m119"]).await;
        let calls =
            format!(r#"script_calls_total{{kind="EventSource",source="{}-{source}""#, fixture.ns.name);
        assert_eq!(metric(agent, &calls).await, 121);
    }
    assert_eq!(sent("list"), lists + 1);
    let opened = agent_requests(fixture.ns.plane, &["watch"], &format!("{}/configmaps", fixture.ns.name));
    assert!(opened.len() <= 2, "only the one watch, which may have been renewed: {opened:?}");
}

#[tokio::test]
async fn a_secret_reaches_a_report_only_by_collecting_and_never_an_event_or_the_default_log() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let note = json!({ "kubectl.kubernetes.io/last-applied-configuration": "canary-7f3a" });
    fixture
        .ns
        .create(
            "Secret/s",
            json!({ "metadata": { "annotations": note }, "stringData": { "key": "canary-7f3a" } }),
        )
        .await;
    let secrets =
        |script: &str| [fixture.config_map_selector(json!({ "kind": "Secret", "evaluate": script }))];
    let chatty = lua("local key = base64Decode(obj.data.key); print(key); error('bad ' .. key)");
    fixture.create_source("EventSource/chatty", json!({ "resourceSelectors": secrets(&chatty) })).await;
    fixture
        .create_source(
            "EventSource/all",
            json!({ "resourceSelectors": secrets(""), "collectResources": true }),
        )
        .await;

    let copying = spawn_agent(&plane, &[]);
    assert!(
        decoded(&fixture.wait_for_matches("all", &["s"]).await["spec"]["resources"])
            .contains(&BASE64_STANDARD.encode("canary-7f3a"))
    );
    fixture.wait_for_warning("all", "SecretDataCollected", "--omit-secret-data").await;
    fixture.wait_for_warning("chatty", "EvaluationFailed", "line 2: it raised an error").await;
    for text in [copying.process.log(), fixture.default.get("Event").await.to_string()] {
        assert!(!text.contains("canary") && !text.contains("Y2FuYXJ5"), "{text}");
    }
    let entry = json!({ "component": "SveltosAgent", "logLevel": "LogLevelDebug" });
    fixture
        .ns
        .create("DebuggingConfiguration/default", json!({ "spec": { "configuration": [entry] } }))
        .await;
    copying.wait_for_log("canary-7f3a").await;

    drop(copying);
    let _omitting = spawn_agent(&plane, &["--omit_secret_data"]);
    let is_clean = |report: &Value| {
        !["canary", "Y2FuYXJ5"].iter().any(|text| decoded(&report["spec"]["resources"]).contains(text))
    };
    fixture.reports.wait_until(&fixture.prefixed("EventReport/all"), "no data", is_clean).await;
}

#[tokio::test]
async fn a_report_says_why_it_is_out_of_date_until_the_script_works_again() {
    const FAILURE: &str = "/status/agentFailureMessage";
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    fixture.apply_config_map("a", json!({})).await;
    let script = lua("if obj.data then error('no data wanted') end\nreturn {matching = true}");
    fixture.create_event_source("picky", json!({ "evaluate": script })).await;
    fixture.wait_for_matches("picky", &["a"]).await;
    let report = fixture.prefixed("EventReport/picky");
    fixture.reports.set_status(&report, json!({ "phase": "Processed" })).await;

    fixture.apply_config_map("a", json!({ "k": "v" })).await;
    let failed =
        fixture.wait_for_report("EventReport/picky", "/status/phase", json!("WaitingForDelivery")).await;
    assert!(failed.pointer(FAILURE).unwrap().as_str().unwrap().contains("no data wanted"), "{failed}");
    assert_eq!(failed.pointer(MATCHING_RESOURCES).unwrap()[0]["name"], "a");

    fixture.ns.delete("ConfigMap/a").await;
    fixture.wait_for_matches("picky", &[]).await;
    fixture.reports.wait_until(&report, "no failure", |report| report.pointer(FAILURE).is_none()).await;
}

#[tokio::test]
async fn with_flapping_an_object_is_reported_only_once_it_has_stayed_unhealthy() {
    const STATUSES: &str = "/spec/resourceStatuses";
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    for name in ["a", "b"] {
        fixture.apply_config_map(name, json!({ "health": "Healthy" })).await;
    }
    let script = lua("local all = {}
         for _, map in ipairs(resources) do table.insert(all, {resource = map, status = map.data.health}) end
         return {resources = all}");
    let spec = json!({
        "resourceSelectors": [fixture.config_map_selector(json!({}))],
        "evaluateHealth": script,
        "flapping": { "consecutiveEvaluations": 2 },
    });
    fixture.create_source("Check/steady", spec).await;
    fixture
        .wait_for_report("HealthCheckReport/steady", &format!("{STATUSES}/1/healthStatus"), json!("Healthy"))
        .await;

    let began = std::time::Instant::now();
    fixture.apply_config_map("a", json!({ "health": "Degraded" })).await;
    fixture
        .wait_for_report("HealthCheckReport/steady", &format!("{STATUSES}/0/objectRef/name"), json!("b"))
        .await;
    fixture
        .wait_for_report("HealthCheckReport/steady", &format!("{STATUSES}/0/healthStatus"), json!("Degraded"))
        .await;
    assert!(began.elapsed().as_secs() >= 10);
}
