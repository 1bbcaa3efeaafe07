//! The commands' messages about a FleetRollout are true.

use super::*;

#[tokio::test]
async fn a_failed_release_is_told_as_one_story_and_an_old_success_is_not_what_runs() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({})).await;
    fleet.release_all(&["1", "2"]).await;
    fleet.hub.assert_cli("status web --wait --version 1 --timeout 1s", 4, &[]).await;

    fleet.release("3-bad-prod").await;
    let failure = ["RolledBack  3-bad-prod failed; 2 runs", "runs 2; 3-bad-prod failed: Deployment web"];
    fleet.hub.assert_cli("status web --wait --version 3-bad-prod", 3, &[]).await;
    fleet.hub.assert_cli("status web", 0, &failure).await;
    fleet.hub.assert_cli("status web --wait --version 2", 0, &[]).await;

    fleet.release("2").await;
    fleet.wait_for_phase("Succeeded", "The fleet has 2").await;
    let status = fleet.hub.assert_cli("status web", 0, &["Succeeded  2", "prod    Current    2"]).await;
    assert!(!status.contains("failed"), "{status}");
}

#[tokio::test]
async fn a_cluster_that_has_not_answered_is_a_hold() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    proxy.hang();
    fleet.release("2").await;
    fleet.wait_for_phase("Progressing", "Wave prod waits for prod").await;
    let why = fleet.hub.assert_cli("why web", 0, &["prod cannot begin"]).await;
    assert!(!why.contains("Nothing holds it"), "{why}");
}

#[tokio::test]
async fn a_misspelt_target_or_variable_stalls_before_any_write() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "target": { "kind": "Deployment", "name": "wbe" } })).await;
    fleet
        .hub
        .assert_cli("status web --wait --timeout 1m", 3, &["/wbe does not exist. Did you mean web?"])
        .await;

    let checks = json!([{ "name": "smoke", "job": { "image": "smoke:$(VERISON)" } }]);
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "checks": checks, "target": { "name": "web" } } })).await;
    fleet
        .hub
        .assert_cli(
            "status web --wait --timeout 1m",
            3,
            &["has $(VERISON), which nothing replaces. Did you mean $(VERSION)"],
        )
        .await;
    assert_eq!(fleet.generations().await, [1, 1]);
}

#[tokio::test]
async fn with_the_operator_down_a_command_says_that_nobody_has_taken_its_request() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let operator = fleet.spawn_operator();
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    drop(operator);

    let answer = fleet.hub.assert_cli("rollback web", 0, &["no operator has taken it"]).await;
    assert!(!answer.contains("rolling back"), "{answer}");
    for command in ["why web", "status web"] {
        fleet
            .hub
            .assert_cli(command, 0, &["No operator has taken the request of admin (rollback) yet"])
            .await;
    }
    fleet.hub.assert_cli("status web --wait --timeout 1s", 4, &[]).await;
    let _operator = fleet.spawn_operator();
    fleet.hub.assert_cli("status web --wait", 3, &["1 was rolled back"]).await;
}

#[tokio::test]
async fn a_pin_names_the_manager_that_would_undo_it() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "paused": true })).await;
    let version = |tag: &str| json!({ "spec": { "release": { "version": tag } } });
    fleet.hub.patch_as("kustomize-controller", ROLLOUT, version("2")).await;
    fleet
        .hub
        .assert_cli(
            "pin web 3",
            1,
            &["gets spec.release.version from kustomize-controller", "Change the version in Git"],
        )
        .await;
    assert_eq!(fleet.hub.get(ROLLOUT).await["spec"]["release"]["version"], "2");
    fleet.hub.assert_cli("pin web 3 --force", 0, &["pinned to 3"]).await;
    fleet.hub.assert_cli("pin web 3.1", 1, &["from kustomize-controller"]).await;

    fleet.hub.patch_as("kubectl-client-side-apply", ROLLOUT, version("4")).await;
    fleet
        .hub
        .assert_cli("pin web 5", 0, &["pinned to 5. kubectl-client-side-apply has set spec.release.version"])
        .await;
    fleet.hub.assert_cli("pin web 6", 0, &["pinned to 6. kubectl-client-side-apply has set"]).await;
    fleet.hub.patch_as("kubectl-edit", ROLLOUT, version("7")).await;
    assert_eq!(fleet.hub.assert_cli("pin web 8", 0, &[]).await, "web: pinned to 8\n");
}

fn manifest(name: &str, mut spec: Value) -> String {
    spec["release"]["version"] = "1".into();
    spec["target"] = json!({ "kind": "Deployment", "name": name });
    let rollout = json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "FleetRollout", "metadata": { "name": name }, "spec": spec });
    serde_saphyr::to_string(&rollout).unwrap()
}

#[tokio::test]
async fn plan_refuses_what_the_server_would_and_plans_each_document_with_what_would_hold_it() {
    let fleet = TestFleet::on_shared_hub().await;
    let scratch = Scratch::new().unwrap();
    let plan = |documents: &[String]| {
        format!("plan -f {}", scratch.write("web.yaml", documents.join("---\n")).unwrap().display())
    };
    for (spec, expected) in [
        (json!({ "waves": [{ "name": "a", "aproval": true }] }), r#"unknown field "spec.waves[0].aproval""#),
        (json!({ "waves": [{ "name": "a", "bake": "1w" }] }), "write a duration"),
        (json!({ "waves": [{ "name": "a", "maxParallel": "200%" }] }), "maxParallel"),
        (json!({ "waves": [{ "name": "a" }, { "name": "a" }] }), "two waves have the same name"),
        (json!({ "clusters": { "ring": "canary" } }), r#"unknown field "spec.clusters.ring""#),
        (json!({ "checks": [{ "name": "a", "job": { "image": "a:$(VERISON)" } }] }), "$(VERISON)"),
    ] {
        fleet
            .hub
            .assert_cli(&plan(&[manifest("api", json!({})), manifest("web", spec)]), 1, &[expected])
            .await;
    }
    let web = manifest("web", json!({}));
    fleet.hub.assert_cli(&plan(&[web.clone(), web.clone()]), 1, &["two FleetRollouts are called web"]).await;
    let misspelt = web.replace("FleetRollout", "FleetRolout");
    fleet.hub.assert_cli(&plan(&[web.clone(), misspelt]), 1, &["Did you mean FleetRollout"]).await;
    let twin = web.replacen("name: web", "name: twin", 1);
    fleet
        .hub
        .assert_cli(&plan(&[web.clone(), twin]), 0, &["the FleetRollout web sets the same field in hub"])
        .await;
    let production = manifest("production", json!({ "release": { "after": { "name": "wbe" } } }));
    let strict = plan(&[web, production]) + " --strict";
    fleet
        .hub
        .assert_cli(
            &strict,
            3,
            &["there is no FleetRollout wbe, which spec.release.after names. Did you mean web?"],
        )
        .await;

    fleet.create_rollout("1", json!({ "paused": true })).await;
    fleet.members[1].delete("RoleBinding/fairlead-release").await;
    let always = json!({ "rolloutSelector": {}, "action": "Deny", "rules": [{}] });
    fleet.hub.create("RolloutSchedule/year-end", json!({ "spec": always })).await;
    let everywhere = json!({ "clusters": {}, "waves": [{ "name": "all", "bake": "1d" }] });
    let command = plan(&[manifest("web", everywhere.clone()), manifest("wbe", everywhere)]);
    let expected = [
        "/web: 1 would go to",
        "/wbe: 1 would go to",
        "bakes for 1d",
        "the RolloutSchedule year-end is closed and no rule of it ever opens it",
        "/wbe does not exist. Did you mean web?",
        "in prod, system:serviceaccount:",
    ];
    eventually("the plan", async || {
        let (code, output) = fleet.hub.run_cli(&command).await;
        (code == 0 && expected.iter().all(|text| output.contains(text))).then_some(()).ok_or(output)
    })
    .await;
    assert_eq!(fleet.hub.get("FleetRollout").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn wait_does_not_call_a_release_running_that_a_cluster_has_lost_or_not_got_back() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    fleet.release("2").await;
    fleet.wait_for_phase("Succeeded", "2 is verified").await;
    fleet.hub.assert_cli("cluster pause prod", 0, &[]).await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "Unknown Unreachable").await;
    fleet.hub.assert_cli("rollback web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "prod will follow once resumed").await;
    fleet.hub.assert_cli("status web --wait --version 1 --timeout 1s", 4, &["still runs in prod"]).await;
    fleet.hub.assert_cli("plan web --strict", 3, &["2 has failed or was rolled back"]).await;
    fleet.hub.assert_cli("cluster resume prod", 0, &[]).await;
    fleet.hub.assert_cli("status web --wait --version 1", 0, &[]).await;
    assert_eq!(fleet.tags().await, ["1", "1"]);

    let image = json!([{ "name": "app", "image": "registry.example/web:by-hand" }]);
    fleet.members[1].patch(WEB, json!({ "spec": { "template": { "spec": { "containers": image } } } })).await;
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "False Drifted").await;
    fleet.hub.assert_cli("status web --wait --version 1", 3, &["drifted"]).await;

    fleet.hub.delete(ROLLOUT).await;
    fleet.hub.assert_cli("history -o csv", 0, &[r#""web-3","StartedRollback""#, "rolled back to 1"]).await;
}
