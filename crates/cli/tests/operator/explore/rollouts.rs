use super::*;

const ROLE: [&str; 2] = ["run", "--roles=rollouts"];

/// The Rollout `web` and its two targets. On the track `release` a tag must reach its target before the history.
async fn set_up(scene: &Scene<'_>, spec: Value) {
    let current = |rollout: &Value| {
        let entry = rollout
            .pointer(CURRENT)
            .filter(|entry| !["Deploying", "InProgress"].contains(&entry["bakeStatus"].as_str().unwrap()));
        entry.map_or(Value::Null, |entry| json!([entry["id"], entry["version"]["tag"], entry["bakeStatus"]]))
    };
    scene.record("release", "Rollout", current).await;
    scene.record("release", "OCIRepository", |source| source["spec"]["ref"]["tag"].clone()).await;
    scene
        .record("variable", "Kustomization", |user| {
            user["spec"]["postBuild"]["substitute"]["VERSION"].clone()
        })
        .await;
    scene.record("health", "HealthCheck", |check| check["status"]["status"].clone()).await;
    scene.record("", "ImagePolicy", nothing).await;
    scene.space.source("web").await;
    scene.space.kustomization(&[("VERSION", "web")]).await;
    scene.space.rollout(spec).await;
}

async fn set_up_with_a_check(scene: &Scene<'_>) {
    set_up(scene, json!({ "bakeTime": "1s", "healthCheckSelector": { "selector": {} } })).await;
    scene.space.create("HealthCheck/web", json!({ "spec": {} })).await;
    scene
        .space
        .set_status(
            "HealthCheck/web",
            json!({ "status": "Healthy", "lastChangeTime": "2020-01-01T00:00:00Z" }),
        )
        .await;
}

#[tokio::test]
async fn a_deployment_with_a_bake() {
    explore("a deployment with a bake", async |scene| {
        let space = &scene.space;
        set_up_with_a_check(scene).await;
        let story = async {
            space.publish("1").await;
            space.report_after_reset("Healthy").await;
            space.reaches("1", "Succeeded").await;
        };
        scene.play(&ROLE, story).await;
    })
    .await;
}

#[tokio::test]
async fn a_failed_bake_and_its_retry() {
    explore("a failed bake and its retry", async |scene| {
        let space = &scene.space;
        set_up_with_a_check(scene).await;
        let story = async {
            space.publish("1").await;
            space.report_after_reset("Unhealthy").await;
            space.reaches("1", "Failed").await;
            space.annotate("retry", "").await;
            space.report_after_reset("Healthy").await;
            space.reaches("1", "Succeeded").await;
        };
        scene.play(&ROLE, story).await;
    })
    .await;
}

#[tokio::test]
async fn a_schedules_gates() {
    explore("a schedule's gates", async |scene| {
        let space = &scene.space;
        set_up(scene, json!({})).await;
        scene.trial.mask("schedule-gate-[0-9a-f]+");
        scene.record("gate", "RolloutGate", |gate| gate["spec"]["passing"].clone()).await;
        scene.record("release", "RolloutSchedule", |schedule| schedule["spec"]["action"].clone()).await;
        let story = async {
            space.publish("1").await;
            space.reaches("1", "Succeeded").await;
            let always = json!([{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }]);
            space
                .create(
                    "RolloutSchedule/freeze",
                    json!({ "spec": { "rolloutSelector": {}, "action": "Deny", "rules": always } }),
                )
                .await;
            space.expect("Rollout/web", "/status/gates", json!([{ "passing": false }])).await;
            space.publish("2").await;
            space.expect("Rollout/web", "/status/releaseCandidates/0/tag", json!("2")).await;
            space.patch("RolloutSchedule/freeze", json!({ "spec": { "action": "Allow" } })).await;
            space.reaches("2", "Succeeded").await;
            space
                .patch(
                    "RolloutSchedule/freeze",
                    json!({ "spec": { "rolloutSelector": { "matchLabels": { "a": "b" } } } }),
                )
                .await;
            space.expect("RolloutGate", "", json!([])).await;
        };
        scene.play(&ROLE, story).await;
    })
    .await;
}
