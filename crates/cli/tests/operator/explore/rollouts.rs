use super::*;

const ROLE: [&str; 2] = ["run", "--roles=rollouts"];

/// Creates and records the Rollout `web` and its two targets.
/// On the track `release` a tag must reach its target before the history.
async fn set_up(cluster: &TrialCluster<'_>, spec: Value) {
    let current = |rollout: &Value| {
        let entry = rollout
            .pointer(CURRENT_ENTRY)
            .filter(|entry| !["Deploying", "InProgress"].contains(&entry["bakeStatus"].as_str().unwrap()));
        entry.map_or(Value::Null, |entry| json!([entry["id"], entry["version"]["tag"], entry["bakeStatus"]]))
    };
    cluster.record("release", "Rollout", current).await;
    cluster.record("release", "OCIRepository", |source| source["spec"]["ref"]["tag"].clone()).await;
    cluster
        .record("variable", "Kustomization", |user| {
            user["spec"]["postBuild"]["substitute"]["VERSION"].clone()
        })
        .await;
    cluster.record("health", "HealthCheck", |check| check["status"]["status"].clone()).await;
    cluster.record("", "ImagePolicy", no_effect).await;
    cluster.ns.create_oci_repository("web").await;
    cluster.ns.create_kustomization(&[("VERSION", "web")]).await;
    cluster.ns.create_rollout(spec).await;
}

async fn set_up_with_a_check(cluster: &TrialCluster<'_>) {
    set_up(cluster, json!({ "bakeTime": "1s", "healthCheckSelector": { "selector": {} } })).await;
    cluster.ns.create("HealthCheck/web", json!({ "spec": {} })).await;
    cluster
        .ns
        .set_status(
            "HealthCheck/web",
            json!({ "status": "Healthy", "lastChangeTime": "2020-01-01T00:00:00Z" }),
        )
        .await;
}

#[tokio::test]
async fn a_deployment_with_a_bake() {
    explore("a deployment with a bake", async |cluster| {
        let ns = &cluster.ns;
        set_up_with_a_check(cluster).await;
        let actions = async {
            ns.publish("1").await;
            ns.report_after_reset("Healthy").await;
            ns.wait_for_bake_status("1", "Succeeded").await;
        };
        cluster.play(&ROLE, actions).await;
    })
    .await;
}

#[tokio::test]
async fn a_failed_bake_and_its_retry() {
    explore("a failed bake and its retry", async |cluster| {
        let ns = &cluster.ns;
        set_up_with_a_check(cluster).await;
        let actions = async {
            ns.publish("1").await;
            ns.report_after_reset("Unhealthy").await;
            ns.wait_for_bake_status("1", "Failed").await;
            ns.annotate_rollout("retry", "").await;
            ns.report_after_reset("Healthy").await;
            ns.wait_for_bake_status("1", "Succeeded").await;
        };
        cluster.play(&ROLE, actions).await;
    })
    .await;
}

#[tokio::test]
async fn a_schedules_gates() {
    explore("a schedule's gates", async |cluster| {
        let ns = &cluster.ns;
        set_up(cluster, json!({})).await;
        cluster.trial.mask("schedule-gate-[0-9a-f]+");
        cluster.record("gate", "RolloutGate", |gate| gate["spec"]["passing"].clone()).await;
        cluster.record("release", "RolloutSchedule", |schedule| schedule["spec"]["action"].clone()).await;
        let actions = async {
            ns.publish("1").await;
            ns.wait_for_bake_status("1", "Succeeded").await;
            let always = json!([{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }]);
            ns.create(
                "RolloutSchedule/freeze",
                json!({ "spec": { "rolloutSelector": {}, "action": "Deny", "rules": always } }),
            )
            .await;
            ns.wait_for("Rollout/web", "/status/gates", json!([{ "passing": false }])).await;
            ns.publish("2").await;
            ns.wait_for("Rollout/web", "/status/releaseCandidates/0/tag", json!("2")).await;
            ns.patch("RolloutSchedule/freeze", json!({ "spec": { "action": "Allow" } })).await;
            ns.wait_for_bake_status("2", "Succeeded").await;
            ns.patch(
                "RolloutSchedule/freeze",
                json!({ "spec": { "rolloutSelector": { "matchLabels": { "a": "b" } } } }),
            )
            .await;
            ns.wait_for("RolloutGate", "", json!([])).await;
        };
        cluster.play(&ROLE, actions).await;
    })
    .await;
}
