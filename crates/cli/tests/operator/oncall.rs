//! The on-call commands, on Rollouts, and what they say when they cannot work.

use fairlead_testkit::{ControlPlane, Scratch};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn every_hold_of_a_rollout_is_named_and_each_suggested_command_lifts_its_own() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    space.source("web").await;
    space.publish("1").await;
    space.says("status web --wait --version 1", 0, &["Succeeded", "1 is deployed"]).await;

    space.create("RolloutGate/staging", json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false, "allowedVersions": ["0"] } })).await;
    space.says("pause web", 0, &["paused"]).await;
    let always = json!({ "rolloutSelector": {}, "action": "Deny", "rules": [{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }] });
    space.create("RolloutSchedule/stocktaking", json!({ "spec": always })).await;
    space.until("Rollout/web", "three gates", |rollout| rollout["status"]["gates"][2].is_object()).await;
    space.publish_and_expect_hold("2;$(x)'").await;
    space
        .says(
            "why web",
            0,
            &[
                "at the gate staging",
                "since it is paused",
                "the RolloutSchedule stocktaking is shut until 2999-01-02 00:00 UTC",
            ],
        )
        .await;
    space.says("plan web", 0, &["OCIRepository/web", "is 1 now"]).await;
    space.says("status web --wait --timeout 1s", 4, &["Timed out, held by"]).await;
    space.says("approve web --gate stagin", 1, &["Did you mean staging"]).await;
    space.lift("approve").await;
    space
        .expect("RolloutGate/staging", "/spec", json!({ "passing": true, "allowedVersions": ["2;$(x)'"] }))
        .await;
    space.says("approve web", 1, &["web is "]).await;
    space.lift("resume").await;
    space.says("approve web", 1, &["whose gate only the schedule opens"]).await;
    space.lift("skip every gate").await;
    space.says("status web --wait", 0, &["2;$(x)' is deployed"]).await;
    space.says("history web", 0, &["admin  resume"]).await;
}

#[tokio::test]
async fn a_failed_bake_fails_the_wait_and_a_rollback_holds_until_it_is_lifted() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    for tag in ["1", "2"] {
        space.publish(tag).await;
        space.reaches(tag, "Succeeded").await;
    }
    space.says("status web --wait --version 1 --timeout 1s", 4, &[]).await;
    space.says("retry web", 1, &["has no failed bake"]).await;
    space.create("HealthCheck/web", json!({ "spec": {} })).await;
    space.report("Healthy", "").await;
    space.patch("Rollout/web", json!({ "spec": { "healthCheckSelector": { "selector": {} } } })).await;
    space.publish("3").await;
    space.reaches("3", "Deploying").await;
    space.report_after_reset("Unhealthy").await;
    space
        .says(
            "status web --wait",
            3,
            &[
                "3 failed its bake: web: said",
                "Failed  3 failed, and still runs",
                "to go back: fairlead rollback",
            ],
        )
        .await;
    space.lift("bake it again").await;
    space.reaches("3", "Deploying").await;
    space.says("why web", 0, &["waits for its health checks; web is"]).await;

    space.patch("Rollout/web", json!({ "spec": { "healthCheckSelector": null } })).await;
    for expected in ["2", "1"] {
        space.says("rollback web", 0, &[&format!("to {expected}, which stays pinned")]).await;
        space.says("status web --wait", 0, &[&format!("{expected} is pinned")]).await;
    }
    space.says("rollback web", 1, &["succeeded before 1"]).await;
    let report: Value = serde_json::from_str(&space.says("history web -o json", 0, &[]).await).unwrap();
    assert_eq!(
        (&report["history"][0]["requests"], &report["holds"][0]["reason"]),
        (&json!(["admin deployed"]), &json!("Pinned"))
    );
    space.says("pin web 9", 0, &["not among the known releases"]).await;
    space.says("pin web 2", 0, &[]).await;
    space.reaches("2", "Succeeded").await;
    space.lift("unpin").await;
    space.says("status web --wait", 0, &["3 is deployed"]).await;
    space.says("rollback web --version 2", 1, &["is on 3, not 2"]).await;

    space.says("pin web hotfix", 0, &[]).await;
    space.reaches("hotfix", "Succeeded").await;
    space.says("unpin web", 0, &["no release follows"]).await;
    space.says("status web --wait", 3, &["none counts as newer"]).await;
    space.lift("follow the source again").await;
    space.reaches("3", "Succeeded").await;

    space.says("pause web", 0, &[]).await;
    space.expect("Rollout/web", "/status/gates", json!([{ "passing": false }])).await;
    space.publish_and_expect_hold("4").await;
    space.publish_and_expect_hold("5").await;
    space.annotate("bypass-gates", "6").await;
    space.says("pause web", 0, &["bypass-gates is withdrawn"]).await;
    space.publish_and_expect_hold("6").await;
    space.says("resume web", 0, &[]).await;
    space.says("status web --wait --version 4", 3, &["6"]).await;
    space.patch("Rollout/web", json!({ "spec": { "releasesImagePolicy": { "name": "absent" } } })).await;
    space.says("status web --wait --version 7", 3, &["absent not found"]).await;
}

#[tokio::test]
async fn a_wrong_name_a_missing_right_and_missing_kinds_each_get_their_remedy() {
    let space = Space::shared().await;
    let other = Space::shared().await;
    space.says("status", 0, &["There is no Rollout or FleetRollout in the namespace"]).await;
    space.another_rollout("checkout", json!({})).await;
    space.says("why chekout", 1, &["Did you mean checkout?"]).await;
    other.says("status checkout", 1, &[&format!("-n {}", space.name)]).await;
    space.create("FleetRollout/checkout", json!({ "spec": { "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" } } })).await;
    space.says("pause checkout", 1, &["could be rollout/checkout", "or fleetrollout/checkout"]).await;
    space.says("why fleetrollout/checkout", 0, &["is the role fleet running?"]).await;

    let as_kim = |words: &[&str]| {
        finish(
            fairlead(words)
                .args(["-n", &space.name, "--kubeconfig"])
                .arg(space.plane.kubeconfig_as("kim").unwrap()),
        )
    };
    let (code, output) = as_kim(&["status"]);
    assert!(code == 1 && output.contains("kim may not list fleetrollouts"), "{output}");
    space
        .create(
            "Role/reader",
            json!({ "rules": [{ "apiGroups": ["fairlead.dev"], "resources": ["*"], "verbs": ["list"] }] }),
        )
        .await;
    space.create("RoleBinding/reader", json!({ "roleRef": { "kind": "Role", "name": "reader" }, "subjects": [{ "kind": "User", "name": "kim" }] })).await;
    fairlead_testkit::eventually("the right", async || {
        Some(as_kim(&["status"]))
            .filter(|(code, output)| *code != 0 || output.contains("warning"))
            .map_or(Ok(()), Err)
    })
    .await;
    let (code, output) = as_kim(&["pause", "checkout"]);
    let rule = format!(
        r#"a Role in {} with the rule {{apiGroups: ["fairlead.dev"], resources: [fleetrollouts], verbs: [patch]}}"#,
        space.name
    );
    assert!(code == 1 && output.contains(&rule), "{output}");

    let bare = ControlPlane::builder().start().await.unwrap();
    for words in ["status", "status --watch", "cluster list", "dashboard --port 0"] {
        Space::named(&bare, "default".into()).says(words, 1, &["fairlead crds | kubectl apply"]).await;
    }
}

#[tokio::test]
async fn it_works_as_a_plugin_of_kubectl_and_has_completions() {
    let space = Space::shared().await;
    let scratch = Scratch::new().unwrap();
    space.another_rollout("web", json!({ "wantedVersion": "1" })).await;
    space.reaches("1", "Succeeded").await;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_fairlead"), scratch.path("kubectl-fairlead")).unwrap();
    let mut kubectl = std::process::Command::new(space.plane.kubectl().await.unwrap().get_program());
    kubectl.env_clear().env("PATH", scratch.path("")).env("KUBECONFIG", space.plane.kubeconfig());
    let (code, output) = finish(kubectl.args(["fairlead", "why", "web", "-n", &space.name]));
    assert!(
        code == 0 && output.contains("kubectl fairlead unpin rollout/web") && !output.contains('\x1b'),
        "{output}"
    );

    let script = finish(&mut fairlead(&["completions", "bash"])).1;
    let complete = "source $0; COMP_WORDS=(fairlead unp); COMP_CWORD=1; _fairlead fairlead unp fairlead; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    assert_eq!(
        finish(bash.args(["-c", complete]).arg(scratch.write("script", script).unwrap())),
        (0, "unpin\n".into())
    );
}
