//! Checks that run a Job, a Prometheus query or a script.

use super::*;

#[tokio::test]
async fn a_job_runs_once_per_run_and_cluster_and_its_failure_has_the_exit_code() {
    let fleet = TestFleet::on_shared_hub().await;
    let smoke = |code: &str| json!([{ "name": "smoke", "job": { "image": "smoke:$(VERSION)", "args": [code], "env": { "WHERE": "$(CLUSTER)" }, "timeout": "8s" } }]);
    fleet
        .create_rollout(
            "1",
            json!({ "checks": smoke("0"), "waves": [{ "name": "all", "maxParallel": 2, "bake": "4s" }] }),
        )
        .await;
    fleet.wait_for_phase("Progressing", "has baked").await;
    let run = fleet.hub.get("FleetRun/web-1").await["metadata"]["uid"].clone();
    let container = json!({ "image": "smoke:1", "env": [{ "name": "WHERE", "value": "prod" }] });
    let pod = json!({ "serviceAccountName": "fairlead-release", "containers": [container] });
    let job = json!({ "metadata": { "annotations": { "fairlead.dev/parent-uid": run } }, "spec": { "template": { "spec": pod } } });
    let name = fleet.members[1].wait_for("Job", "", json!([job])).await[0]["metadata"]["name"].clone();
    fleet.members[1].delete(&format!("Job/{}", name.as_str().unwrap())).await;
    fleet.wait_for_phase("Succeeded", "").await;
    assert_eq!(fleet.members[1].get("Job").await, json!([]));

    for (version, code, expected) in [
        ("2", "3", "the check smoke failed with exit code 3"),
        ("3", "never", "the check smoke did not finish within 8s"),
    ] {
        fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": version }, "checks": smoke(code), "runHistoryLimit": 1 } })).await;
        fleet.wait_for_phase("RolledBack", expected).await;
        assert_eq!(fleet.tags().await, ["1", "1"]);
    }
    let jobs = json!([{ "metadata": { "annotations": { "fairlead.dev/parent-name": "web-3" } } }]);
    fleet.members[0].wait_for("Job", "", jobs).await;

    let unpulled = json!([{ "name": "smoke", "job": { "image": "smoke:1-missing", "timeout": "2s" } }]);
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "4" }, "checks": unpulled } })).await;
    fleet.wait_for_phase("Progressing", "the check smoke has not run: Pod web-4-smoke").await;
}

#[tokio::test]
async fn a_query_passes_within_its_bounds_fails_in_a_row_and_without_data_does_neither() {
    let fleet = TestFleet::on_shared_hub().await;
    let scratch = Scratch::new().unwrap();
    let check = |query: &str| json!([{ "name": "errors", "prometheus": { "source": "main", "query": query, "max": 0.01, "interval": "1s", "failures": 2 } }]);
    // A series for each cluster, of which production's is bad for the release 2.0.
    let series = |value, cluster, version| {
        format!(
            r#"label_replace(label_replace(vector({value}), "cluster", "{cluster}", "", ""), "version", "{version}", "", "")"#
        )
    };
    let rules = [
        series(0.0, "canary", "1.0"),
        series(0.01, "prod", "1.0"),
        series(0.0, "canary", "2.0"),
        series(0.5, "prod", "2.0"),
        series(0.5, "canary", "1x0"),
    ];
    let rules = json!({ "groups": [{ "name": "g", "rules": rules.map(|expr| json!({ "record": "errors", "expr": expr })) }] });
    // A remote store that fails, which makes Prometheus answer with what it has and a warning.
    let url = format!("http://127.0.0.1:{}/no-such-store", shared_clusters().await.prometheus_port);
    let store = json!({ "url": url, "read_recent": true, "required_matchers": { "store": "down" } });
    let config = json!({ "global": { "evaluation_interval": "1s" }, "remote_read": [store], "rule_files": [scratch.write("rules.yml", rules.to_string()).unwrap()] });
    let query = r#"errors{cluster="$(CLUSTER)", version=~"$(VERSION)"}"#;
    fleet.create_rollout("1.0", json!({ "checks": check(query), "timeout": "5s" })).await;
    fleet.wait_for_phase("Waiting", "the check errors has no data: Prometheus cannot be reached").await;
    assert_eq!(fleet.tags().await, ["1.0", "0"]);

    let address = format!("--web.listen-address=127.0.0.1:{}", shared_clusters().await.prometheus_port);
    let _prometheus = start_prometheus(&scratch, &config, &[&address]).await;
    fleet.wait_for_phase("Succeeded", "").await;
    fleet.release("2.0").await;
    fleet
        .wait_for_phase(
            "RolledBack",
            "it failed in prod: the check errors failed 2 times in a row: 0.5 is above 0.01",
        )
        .await;
    assert_eq!(fleet.tags().await, ["1.0", "1.0"]);
    let breach = json!({ "cluster": "prod", "check": "errors", "max": 0.01, "points": [{ "value": 0.5 }, { "value": 0.5 }] });
    fleet.hub.wait_for("FleetRun/web-2", "/status/series/1", breach).await;

    for (version, query, expected) in [
        ("3", query, "the query has no result"),
        ("4", "0/0", "the result is NaN"),
        ("5", "errors{", "parse error"),
        ("6", r#"sum(errors{store="down"}) or vector(0)"#, "the reply may be incomplete"),
    ] {
        fleet
            .hub
            .patch(ROLLOUT, json!({ "spec": { "release": { "version": version }, "checks": check(query) } }))
            .await;
        fleet.wait_for_phase("Progressing", expected).await;
        assert_eq!(fleet.tags().await, [version, "1.0"]);
    }
}

#[tokio::test]
async fn a_script_reads_as_the_account_is_watched_through_the_bake_and_its_errors_roll_nothing_back() {
    let fleet = TestFleet::on_shared_hub().await;
    let name = &fleet.hub.name;
    let canary = &fleet.members[0];
    let script = "function evaluate()
        local entries = {}
        for _, map in ipairs(resources) do table.insert(entries, {resource = map, status = map.data.key, message = 'says so'}) end
        return entries
    end";
    let selector =
        json!({ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": name, "name": "state" });
    fleet
        .hub
        .create(
            &format!("Check/{name}"),
            json!({ "spec": { "resourceSelectors": [selector], "evaluateHealth": script } }),
        )
        .await;
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "bake": "60s" }, { "name": "prod" }]);
    fleet
        .create_rollout("1", json!({ "checks": [{ "name": "state", "healthCheck": name }], "waves": waves }))
        .await;
    let status = fleet.wait_for_phase("Waiting", "fairlead-release may not list configmaps").await;
    canary.plane.apply("", suggested_rbac(&status)).await.unwrap();
    fleet.wait_for_phase("Progressing", "it selects no object").await;
    canary.set_config("ConfigMap/state", "Healthy").await;
    fleet.wait_for_phase("Progressing", "has baked").await;
    canary.set_config("ConfigMap/state", "nonsense").await;
    fleet.wait_for_phase("Progressing", "the check state has no data: evaluateHealth").await;
    canary.set_config("ConfigMap/state", "Degraded").await;
    fleet.wait_for_phase("RolledBack", "the check state finds ConfigMap state Degraded: says so").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
}

#[tokio::test]
async fn a_script_that_lists_only_what_is_wrong_passes_once_it_has_selected_objects() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    let selector = json!({ "group": "apps", "version": "v1", "kind": "Deployment", "namespace": hub.name, "name": "other" });
    let script = "function evaluate() return {resources = {}} end";
    hub.create(
        &format!("Check/{}", hub.name),
        json!({ "spec": { "resourceSelectors": [selector], "evaluateHealth": script } }),
    )
    .await;
    let spec = json!({
        "release": { "version": "1" },
        "target": { "kind": "Deployment", "name": "web" },
        "checks": [{ "name": "faults", "healthCheck": hub.name }],
        "gracePeriod": "1s",
    });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "it selects no object").await;
    create_workload(&hub, "Deployment/other").await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;
}

#[tokio::test]
async fn a_check_fails_a_release_although_an_object_of_the_inventory_is_missing() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    hub.create_kustomization(&[]).await;
    let objects = ["web_apps_Deployment", "absent__Pod"];
    hub.mark_applied("main", &objects).await;
    let spec = json!({
        "release": { "version": "1" },
        "target": { "kind": "Kustomization", "name": "web", "variable": "VERSION" },
        "checks": [{ "name": "smoke", "job": { "image": "smoke", "args": ["3"] } }],
        "gracePeriod": "1s",
    });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    hub.wait_for("Kustomization/web", "/spec/postBuild/substitute/VERSION", json!("1")).await;
    hub.edit(WEB, |web| *web.pointer_mut(IMAGE).unwrap() = "web:1".into()).await;
    hub.mark_applied("main", &objects).await;
    wait_for_phase(&hub, ROLLOUT, "RollingBack", "the check smoke failed with exit code 3").await;
}

#[tokio::test]
async fn a_wave_has_its_own_checks_and_a_job_may_be_a_template_or_a_cron_jobs() {
    let fleet = TestFleet::on_shared_hub().await;
    let template = |code: &str| json!({ "spec": { "containers": [{ "name": "test", "image": "smoke:$(VERSION)", "args": [code] }] } });
    let mut misspelt = template("0");
    misspelt["spec"]["containers"][0]["resuorces"] = json!({});
    let waves = |template: Value| {
        let canary = json!({ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "checks": [{ "name": "own", "job": { "template": template } }] });
        json!({ "waves": [canary, { "name": "prod", "checks": [{ "name": "own", "job": { "from": "smoke" } }] }] })
    };
    fleet.create_rollout("1", waves(misspelt)).await;
    fleet.wait_for_phase("Waiting", r#"unknown field "spec.template.spec.containers[0].resuorces""#).await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.hub.patch(ROLLOUT, json!({ "spec": waves(template("0")) })).await;
    fleet.wait_for_phase("Waiting", "the check own cannot run: the CronJob smoke does not exist").await;
    assert_eq!(fleet.tags().await, ["1", "0"]);

    let mut failing = template("3");
    failing["spec"]["restartPolicy"] = "OnFailure".into();
    let spec = json!({ "suspend": true, "schedule": "0 0 1 1 *", "jobTemplate": { "spec": { "template": failing } } });
    fleet.members[1].create("CronJob/smoke", json!({ "spec": spec })).await;
    fleet.wait_for_phase("RolledBack", "it failed in prod: the check own failed with exit code 3").await;
    let pod = json!({ "automountServiceAccountToken": false, "containers": [{ "name": "test", "image": "smoke:1" }] });
    for member in &fleet.members {
        member.wait_for("Job", "", json!([{ "spec": { "template": { "spec": pod } } }])).await;
    }
}
