//! The on-call commands, on Rollouts, and what they say when they cannot work.

use fairlead_testkit::{ControlPlane, Scratch};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn every_hold_of_a_rollout_is_named_and_each_suggested_command_lifts_its_own() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    ns.create_oci_repository("web").await;
    ns.publish("1").await;
    ns.assert_cli("status web --wait --version 1", 0, &["Succeeded", "1 is deployed"]).await;

    ns.create(
        "RolloutGate/staging",
        json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false, "allowedVersions": ["0"] } }),
    )
    .await;
    ns.assert_cli("pause web", 0, &["paused"]).await;
    let always = json!({ "rolloutSelector": {}, "action": "Deny", "rules": [{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }] });
    ns.create("RolloutSchedule/stocktaking", json!({ "spec": always })).await;
    ns.wait_until("Rollout/web", "three gates", |rollout| rollout["status"]["gates"][2].is_object()).await;
    ns.publish_and_expect_hold("2;$(x)'").await;
    ns.assert_cli(
        "why web",
        0,
        &[
            "at the gate staging",
            "since it is paused",
            "the RolloutSchedule stocktaking is closed until 2999-01-02 00:00 UTC",
        ],
    )
    .await;
    ns.assert_cli("plan web", 0, &["OCIRepository/web", "is 1 now"]).await;
    ns.assert_cli("status web --wait --timeout 1s", 4, &["Timed out, held by"]).await;
    ns.assert_cli("approve web --gate stagin", 1, &["Did you mean staging"]).await;
    ns.run_remedy("approve").await;
    ns.wait_for("RolloutGate/staging", "/spec", json!({ "passing": true, "allowedVersions": ["2;$(x)'"] }))
        .await;
    ns.assert_cli("approve web", 1, &["web is "]).await;
    ns.run_remedy("resume").await;
    ns.assert_cli("approve web", 1, &["whose gate only the schedule opens"]).await;
    ns.run_remedy("skip every gate").await;
    ns.assert_cli("status web --wait", 0, &["2;$(x)' is deployed"]).await;
    ns.assert_cli("history web", 0, &["admin  resume"]).await;
}

#[tokio::test]
async fn a_failed_bake_fails_the_wait_and_a_rollback_holds_until_it_is_lifted() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    for tag in ["1", "2"] {
        ns.publish(tag).await;
        ns.wait_for_bake_status(tag, "Succeeded").await;
    }
    ns.assert_cli("status web --wait --version 1 --timeout 1s", 4, &[]).await;
    ns.assert_cli("retry web", 1, &["has no failed bake"]).await;
    ns.create("HealthCheck/web", json!({ "spec": {} })).await;
    ns.report_health("Healthy", "").await;
    ns.patch("Rollout/web", json!({ "spec": { "healthCheckSelector": { "selector": {} } } })).await;
    ns.publish("3").await;
    ns.wait_for_bake_status("3", "Deploying").await;
    ns.report_after_reset("Unhealthy").await;
    ns.assert_cli(
        "status web --wait",
        3,
        &[
            "3 failed its bake: web: said",
            "Failed  3 failed, and still runs",
            "to go back: fairlead rollback",
        ],
    )
    .await;
    ns.run_remedy("bake it again").await;
    ns.wait_for_bake_status("3", "Deploying").await;
    ns.assert_cli("why web", 0, &["waits for its health checks; web is"]).await;

    ns.patch("Rollout/web", json!({ "spec": { "healthCheckSelector": null } })).await;
    for expected in ["2", "1"] {
        ns.assert_cli("rollback web", 0, &[&format!("to {expected}, which stays pinned")]).await;
        ns.assert_cli("status web --wait", 0, &[&format!("{expected} is pinned")]).await;
    }
    ns.assert_cli("rollback web", 1, &["succeeded before 1"]).await;
    let report: Value = serde_json::from_str(&ns.assert_cli("history web -o json", 0, &[]).await).unwrap();
    assert_eq!(report["history"][0]["requests"], json!(["admin deployed"]));
    assert_eq!(report["holds"][0]["reason"], json!("Pinned"));
    ns.assert_cli("pin web 9", 0, &["not among the known releases"]).await;
    ns.assert_cli("pin web 2", 0, &[]).await;
    ns.wait_for_bake_status("2", "Succeeded").await;
    ns.run_remedy("unpin").await;
    ns.assert_cli("status web --wait", 0, &["3 is deployed"]).await;
    ns.assert_cli("rollback web --version 2", 1, &["is on 3, not 2"]).await;

    ns.assert_cli("pin web hotfix", 0, &[]).await;
    ns.wait_for_bake_status("hotfix", "Succeeded").await;
    ns.assert_cli("unpin web", 0, &["no release follows"]).await;
    ns.assert_cli("status web --wait", 3, &["none counts as newer"]).await;
    ns.run_remedy("follow the source again").await;
    ns.wait_for_bake_status("3", "Succeeded").await;

    ns.assert_cli("pause web", 0, &[]).await;
    ns.wait_for("Rollout/web", "/status/gates", json!([{ "passing": false }])).await;
    ns.publish_and_expect_hold("4").await;
    ns.publish_and_expect_hold("5").await;
    ns.annotate_rollout("bypass-gates", "6").await;
    ns.assert_cli("pause web", 0, &["bypass-gates is withdrawn"]).await;
    ns.publish_and_expect_hold("6").await;
    ns.assert_cli("resume web", 0, &[]).await;
    ns.assert_cli("status web --wait --version 4", 3, &["6"]).await;
    ns.patch("Rollout/web", json!({ "spec": { "releasesImagePolicy": { "name": "absent" } } })).await;
    ns.assert_cli("status web --wait --version 7", 3, &["absent not found"]).await;
}

#[tokio::test]
async fn a_wrong_name_a_missing_right_and_missing_kinds_each_get_their_remedy() {
    let ns = TestNamespace::on_shared_plane().await;
    let other = TestNamespace::on_shared_plane().await;
    ns.assert_cli("status", 0, &["There is no Rollout or FleetRollout in the namespace"]).await;
    ns.create_named_rollout("checkout", json!({})).await;
    ns.assert_cli("why chekout", 1, &["Did you mean checkout?"]).await;
    other.assert_cli("status checkout", 1, &[&format!("-n {}", ns.name)]).await;
    ns.create("FleetRollout/checkout", json!({ "spec": { "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" } } })).await;
    ns.assert_cli("pause checkout", 1, &["could be rollout/checkout", "or fleetrollout/checkout"]).await;
    ns.assert_cli("why fleetrollout/checkout", 0, &["is the role fleet running?"]).await;

    let as_kim = |words: &[&str]| {
        run_to_end(
            fairlead(words)
                .args(["-n", &ns.name, "--kubeconfig"])
                .arg(ns.plane.kubeconfig_as("kim").unwrap()),
        )
    };
    let (code, output) = as_kim(&["status"]);
    assert!(code == 1 && output.contains("kim may not list fleetrollouts"), "{output}");
    ns.create(
        "Role/reader",
        json!({ "rules": [{ "apiGroups": ["fairlead.dev"], "resources": ["*"], "verbs": ["list"] }] }),
    )
    .await;
    ns.create("RoleBinding/reader", json!({ "roleRef": { "kind": "Role", "name": "reader" }, "subjects": [{ "kind": "User", "name": "kim" }] })).await;
    fairlead_testkit::eventually("the right", async || {
        let (code, output) = as_kim(&["status"]);
        if code == 0 && !output.contains("warning") { Ok(()) } else { Err((code, output)) }
    })
    .await;
    let (code, output) = as_kim(&["pause", "checkout"]);
    let rule = format!(
        r#"a Role in {} with the rule {{apiGroups: ["fairlead.dev"], resources: [fleetrollouts], verbs: [patch]}}"#,
        ns.name
    );
    assert!(code == 1 && output.contains(&rule), "{output}");

    let bare = ControlPlane::builder().start().await.unwrap();
    for words in ["status", "status --watch", "cluster list", "dashboard --port 0"] {
        TestNamespace::named(&bare, "default".into())
            .assert_cli(words, 1, &["fairlead crds | kubectl apply"])
            .await;
    }
}

#[tokio::test]
async fn it_works_as_a_plugin_of_kubectl_and_has_completions() {
    let ns = TestNamespace::on_shared_plane().await;
    let scratch = Scratch::new().unwrap();
    ns.create_named_rollout("web", json!({ "wantedVersion": "1" })).await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_fairlead"), scratch.path("kubectl-fairlead")).unwrap();
    let mut kubectl = std::process::Command::new(ns.plane.kubectl().await.unwrap().get_program());
    kubectl.env_clear().env("PATH", scratch.path("")).env("KUBECONFIG", ns.plane.kubeconfig());
    let (code, output) = run_to_end(kubectl.args(["fairlead", "why", "web", "-n", &ns.name]));
    assert!(
        code == 0 && output.contains("kubectl fairlead unpin rollout/web") && !output.contains('\x1b'),
        "{output}"
    );

    let script = run_to_end(&mut fairlead(&["completions", "bash"])).1;
    let complete = "source $0; COMP_WORDS=(fairlead unp); COMP_CWORD=1; _fairlead fairlead unp fairlead; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    assert_eq!(
        run_to_end(bash.args(["-c", complete]).arg(scratch.write("script", script).unwrap())),
        (0, "unpin\n".into())
    );
}
