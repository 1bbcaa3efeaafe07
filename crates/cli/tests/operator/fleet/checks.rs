use super::*;

#[tokio::test]
async fn a_job_runs_once_per_run_and_cluster_and_its_failure_has_the_exit_code() {
    let shop = Shop::open().await;
    let smoke = |code: &str| json!([{ "name": "smoke", "job": { "image": "smoke:$(VERSION)", "args": [code], "env": { "WHERE": "$(CLUSTER)" }, "timeout": "8s" } }]);
    shop.rollout(
        "1",
        json!({ "checks": smoke("0"), "waves": [{ "name": "all", "maxParallel": 2, "bake": "4s" }] }),
    )
    .await;
    shop.reaches("Progressing", "has baked").await;
    let run = shop.hub.get("FleetRun/web-1").await["metadata"]["uid"].clone();
    let container = json!({ "image": "smoke:1", "env": [{ "name": "WHERE", "value": "prod" }] });
    let pod = json!({ "serviceAccountName": "fairlead-release", "containers": [container] });
    let job = json!({ "metadata": { "annotations": { "fairlead.dev/parent-uid": run } }, "spec": { "template": { "spec": pod } } });
    let name = shop.members[1].expect("Job", "", json!([job])).await[0]["metadata"]["name"].clone();
    shop.members[1].delete(&format!("Job/{}", name.as_str().unwrap())).await;
    shop.reaches("Succeeded", "").await;
    assert_eq!(shop.members[1].get("Job").await, json!([]));

    for (version, code, expected) in [
        ("2", "3", "the check smoke failed with exit code 3"),
        ("3", "never", "the check smoke did not finish within 8s"),
    ] {
        shop.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": version }, "checks": smoke(code), "runHistoryLimit": 1 } })).await;
        shop.reaches("RolledBack", expected).await;
        assert_eq!(shop.tags().await, ["1", "1"]);
    }
    let jobs = json!([{ "metadata": { "annotations": { "fairlead.dev/parent-name": "web-3" } } }]);
    shop.members[0].expect("Job", "", jobs).await;

    let unpulled = json!([{ "name": "smoke", "job": { "image": "smoke:1-missing", "timeout": "2s" } }]);
    shop.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "4" }, "checks": unpulled } })).await;
    shop.reaches("Progressing", "the check smoke has not run: Pod web-4-smoke").await;
}

#[tokio::test]
async fn a_query_passes_within_its_bounds_fails_in_a_row_and_without_data_does_neither() {
    let shop = Shop::open().await;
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
    let url = format!("http://127.0.0.1:{}/no-such-store", fleet().await.prometheus_port);
    let store = json!({ "url": url, "read_recent": true, "required_matchers": { "store": "down" } });
    let config = json!({ "global": { "evaluation_interval": "1s" }, "remote_read": [store], "rule_files": [scratch.write("rules.yml", rules.to_string()).unwrap()] });
    let query = r#"errors{cluster="$(CLUSTER)", version=~"$(VERSION)"}"#;
    shop.rollout("1.0", json!({ "checks": check(query), "timeout": "5s" })).await;
    shop.reaches("Waiting", "the check errors has no data: Prometheus cannot be reached").await;
    assert_eq!(shop.tags().await, ["1.0", "0"]);

    let address = format!("--web.listen-address=127.0.0.1:{}", fleet().await.prometheus_port);
    let _prometheus = prometheus(&scratch, &config, &[&address]).await;
    shop.reaches("Succeeded", "").await;
    shop.release("2.0").await;
    shop.reaches(
        "RolledBack",
        "it failed in prod: the check errors failed 2 times in a row: 0.5 is above 0.01",
    )
    .await;
    assert_eq!(shop.tags().await, ["1.0", "1.0"]);
    let breach = json!({ "cluster": "prod", "check": "errors", "max": 0.01, "points": [{ "value": 0.5 }, { "value": 0.5 }] });
    shop.hub.expect("FleetRun/web-2", "/status/series/1", breach).await;

    for (version, query, expected) in [
        ("3", query, "the query has no result"),
        ("4", "0/0", "the result is NaN"),
        ("5", "errors{", "parse error"),
        ("6", r#"sum(errors{store="down"}) or vector(0)"#, "the reply may be incomplete"),
    ] {
        shop.hub
            .patch(ROLLOUT, json!({ "spec": { "release": { "version": version }, "checks": check(query) } }))
            .await;
        shop.reaches("Progressing", expected).await;
        assert_eq!(shop.tags().await, [version, "1.0"]);
    }
}

#[tokio::test]
async fn a_script_reads_as_the_account_is_watched_through_the_bake_and_its_errors_roll_nothing_back() {
    let shop = Shop::open().await;
    let name = &shop.hub.name;
    let canary = &shop.members[0];
    let script = "function evaluate()
        local entries = {}
        for _, map in ipairs(resources) do table.insert(entries, {resource = map, status = map.data.key, message = 'says so'}) end
        return entries
    end";
    let selector =
        json!({ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": name, "name": "state" });
    shop.hub
        .create(
            &format!("Check/{name}"),
            json!({ "spec": { "resourceSelectors": [selector], "evaluateHealth": script } }),
        )
        .await;
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "bake": "60s" }, { "name": "prod" }]);
    shop.rollout("1", json!({ "checks": [{ "name": "state", "healthCheck": name }], "waves": waves })).await;
    let status = shop.reaches("Waiting", "fairlead-release may not list configmaps").await;
    canary.plane.apply("", status["message"].as_str().unwrap().split_once('\n').unwrap().1).await.unwrap();
    shop.reaches("Progressing", "it selects no object").await;
    canary.configure("ConfigMap/state", "Healthy").await;
    shop.reaches("Progressing", "has baked").await;
    canary.configure("ConfigMap/state", "nonsense").await;
    shop.reaches("Progressing", "the check state has no data: evaluateHealth").await;
    canary.configure("ConfigMap/state", "Degraded").await;
    shop.reaches("RolledBack", "the check state finds ConfigMap state Degraded: says so").await;
    assert_eq!(shop.tags().await, ["0", "0"]);
}

#[tokio::test]
async fn a_script_that_lists_only_what_is_wrong_passes_once_it_has_selected_objects() {
    let hub = Space::on(&fleet().await.hub).await;
    stock(&hub, WEB).await;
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
    reaches(&hub, ROLLOUT, "Progressing", "it selects no object").await;
    workload(&hub, "Deployment/other").await;
    reaches(&hub, ROLLOUT, "Succeeded", "").await;
}

#[tokio::test]
async fn a_check_fails_a_release_although_an_object_of_the_inventory_is_missing() {
    let hub = Space::on(&fleet().await.hub).await;
    stock(&hub, WEB).await;
    hub.kustomization(&[]).await;
    let objects = ["web_apps_Deployment", "absent__Pod"];
    hub.mark_applied("main", &objects).await;
    let spec = json!({
        "release": { "version": "1" },
        "target": { "kind": "Kustomization", "name": "web", "variable": "VERSION" },
        "checks": [{ "name": "smoke", "job": { "image": "smoke", "args": ["3"] } }],
        "gracePeriod": "1s",
    });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    hub.expect("Kustomization/web", "/spec/postBuild/substitute/VERSION", json!("1")).await;
    hub.edit(WEB, |web| *web.pointer_mut(IMAGE).unwrap() = "web:1".into()).await;
    hub.mark_applied("main", &objects).await;
    reaches(&hub, ROLLOUT, "RollingBack", "the check smoke failed with exit code 3").await;
}

#[tokio::test]
async fn a_wave_has_its_own_checks_and_a_job_may_be_a_template_or_a_cron_jobs() {
    let shop = Shop::open().await;
    let template = |code: &str| json!({ "spec": { "containers": [{ "name": "test", "image": "smoke:$(VERSION)", "args": [code] }] } });
    let mut misspelt = template("0");
    misspelt["spec"]["containers"][0]["resuorces"] = json!({});
    let waves = |template: Value| {
        let canary = json!({ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "checks": [{ "name": "own", "job": { "template": template } }] });
        json!({ "waves": [canary, { "name": "prod", "checks": [{ "name": "own", "job": { "from": "smoke" } }] }] })
    };
    shop.rollout("1", waves(misspelt)).await;
    shop.reaches("Waiting", r#"unknown field "spec.template.spec.containers[0].resuorces""#).await;
    assert_eq!(shop.tags().await, ["0", "0"]);
    shop.hub.patch(ROLLOUT, json!({ "spec": waves(template("0")) })).await;
    shop.reaches("Waiting", "the check own cannot run: the CronJob smoke does not exist").await;
    assert_eq!(shop.tags().await, ["1", "0"]);

    let mut failing = template("3");
    failing["spec"]["restartPolicy"] = "OnFailure".into();
    let spec = json!({ "suspend": true, "schedule": "0 0 1 1 *", "jobTemplate": { "spec": { "template": failing } } });
    shop.members[1].create("CronJob/smoke", json!({ "spec": spec })).await;
    shop.reaches("RolledBack", "it failed in prod: the check own failed with exit code 3").await;
    let pod = json!({ "automountServiceAccountToken": false, "containers": [{ "name": "test", "image": "smoke:1" }] });
    for member in &shop.members {
        member.expect("Job", "", json!([{ "spec": { "template": { "spec": pod } } }])).await;
    }
}
