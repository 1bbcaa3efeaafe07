//! The on-call commands on a FleetRollout, and `fairlead cluster`.

use super::*;

#[tokio::test]
async fn a_fleet_release_is_planned_approved_waited_for_rolled_back_and_retried_by_command() {
    let fleet = TestFleet::on_shared_hub().await;
    let scratch = Scratch::new().unwrap();
    let hub = &fleet.hub;
    let waves = json!([{ "name": "first", "take": 1 }, { "name": "rest", "approval": true }]);
    let spec = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "paused": true });
    let file = scratch.write("web.json", json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "FleetRollout", "metadata": { "name": "web" }, "spec": spec }).to_string()).unwrap();
    let plan: Value = serde_json::from_str(
        &hub.assert_cli(&format!("plan -o json -f {}", file.display()), 0, &["1 cluster, with an approval"])
            .await,
    )
    .unwrap();
    assert_eq!(hub.get("FleetRun").await, json!([]));

    fleet.create_rollout("1", spec).await;
    fleet.wait_for_phase("Waiting", "spec.paused").await;
    hub.assert_cli("why web", 0, &["spec.paused is set", "wave rest needs an approval"]).await;
    hub.run_remedy("resume").await;
    fleet.wait_for_phase("Waiting", "needs an approval").await;
    let first = RINGS.iter().position(|ring| plan["stages"][0]["items"][0]["name"] == *ring).unwrap();
    assert_eq!(fleet.tags().await[first], "1");
    assert_eq!(fleet.tags().await[1 - first], "0");
    hub.assert_cli("approve web --version 2", 1, &["is releasing 1, not 2"]).await;
    hub.run_remedy("approve").await;
    hub.assert_cli("status web --wait", 0, &["wave rest: passed"]).await;

    hub.assert_cli("rollback web", 0, &["rolling back 1"]).await;
    hub.assert_cli("status web --wait", 3, &["admin asked for it"]).await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    hub.patch(ROLLOUT, json!({ "spec": { "waves": null } })).await;
    hub.run_remedy("try it again").await;
    hub.assert_cli("status web --wait", 0, &[]).await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    hub.assert_cli("history web", 0, &["approved rest", "rolled back", "retried"]).await;

    hub.assert_cli("pause web", 0, &[]).await;
    hub.assert_cli("pin web 1.5", 0, &[]).await;
    fleet.wait_for_phase("Waiting", "1.5 waits").await;
    hub.assert_cli("rollback web", 0, &["rejecting 1.5, which was written nowhere. The fleet stays on 1"])
        .await;
    fleet.wait_for_phase("RolledBack", "").await;
    hub.assert_cli("rollback web --version 1.5", 1, &["has turned back already"]).await;
    hub.assert_cli("resume web", 0, &[]).await;
    hub.assert_cli("unpin web", 1, &["has no source to follow"]).await;
    hub.assert_cli("pin web 2-missing", 0, &[]).await;
    hub.assert_cli("status web --wait", 3, &["not found"]).await;
    hub.assert_cli("status web --wait --version 1", 0, &[]).await;
    hub.assert_cli("status", 0, &["web   FleetRollout  RolledBack  1"]).await;
}

#[tokio::test]
async fn a_kubeconfig_with_a_plugin_is_exchanged_for_a_narrow_account_that_can_release() {
    let clusters = shared_clusters().await;
    let scratch = Scratch::new().unwrap();
    let hub = TestNamespace::on(&clusters.hub).await;
    let plane = &clusters.members[1].0;
    let mut kubeconfig: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap();
    let token = kubeconfig["users"][0]["user"]["token"].take();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": { "token": token } });
    let mut add_command = |name: &str, user: Value| {
        kubeconfig["users"][0]["user"] = user;
        format!(
            "cluster add prod --from-kubeconfig {}",
            scratch.write(name, kubeconfig.to_string()).unwrap().display()
        )
    };
    let plugin = add_command(
        "plugin",
        json!({ "exec": { "apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never" } }),
    );
    hub.assert_cli(&plugin, 1, &["exec plugin", "Pass --service-account"]).await;
    let refused = hub
        .assert_cli(
            &add_command("wrong", json!({ "token": "marker" })),
            1,
            &["the member prod", "rejected the credentials"],
        )
        .await;
    assert!(!refused.contains("marker") && hub.get("Secret").await == json!([]));

    let misspelt = format!("{plugin} --service-account --allow kube-sytsem");
    hub.assert_cli(
        &misspelt,
        1,
        &["no namespace kube-sytsem. Did you mean kube-system", "--create-namespace"],
    )
    .await;
    hub.assert_cli(
        &format!("{plugin} --service-account --allow {} --create-namespace -l ring=prod", hub.name),
        0,
        &["prod is a member", "Kubernetes v1."],
    )
    .await;
    let stored = hub.get("Secret/prod-sveltos-kubeconfig").await["data"]["kubeconfig"].take();
    let stored =
        String::from_utf8(serde_json::from_value::<k8s_openapi::ByteString>(stored).unwrap().0).unwrap();
    assert!(!stored.contains(token.as_str().unwrap()) && !stored.contains("exec"));
    let member = TestNamespace::named(plane, hub.name.clone());
    create_workload(&member, WEB).await;
    hub.create(ROLLOUT, json!({ "spec": { "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s" } })).await;
    hub.assert_cli("status web --wait", 0, &[]).await;

    let file =
        add_command("file", json!({ "tokenFile": scratch.write("token", token.as_str().unwrap()).unwrap() }));
    hub.assert_cli(&format!("{file} --server https://127.0.0.1:1"), 1, &["--replace"]).await;
    hub.assert_cli(&format!("{file} -l zone=eu"), 0, &["your own credentials"]).await;
    hub.wait_for("SveltosCluster/prod", "/status/connectionStatus", json!("Healthy")).await;
    hub.assert_cli("cluster list", 0, &["prod  Healthy  v1.", "ring=prod,", "zone=eu"]).await;
    hub.assert_cli("cluster remove prd", 1, &["Did you mean prod?"]).await;
    hub.assert_cli("cluster remove prod", 0, &[]).await;
    assert_eq!(hub.get("Secret").await, json!([]));
    assert_eq!(hub.get("SveltosCluster").await, json!([]));
    assert_eq!(image_tag(&member, WEB).await, "1");
}

#[tokio::test]
async fn a_purge_takes_away_what_cluster_add_made_and_nothing_else() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
    let allowed = TestNamespace::on(&plane).await;
    let by_hand = TestNamespace::on(&plane).await;
    plane.apply(&by_hand.name, RELEASE_RBAC).await.unwrap();
    let own_account = TestNamespace::on(&plane).await;
    own_account.create("ServiceAccount/fairlead-release", json!({})).await;
    let from = format!("--from-kubeconfig {}", plane.kubeconfig().display());
    let allow = format!(
        "--allow {} --allow {} --allow {} --allow used --allow unused --create-namespace",
        allowed.name, by_hand.name, own_account.name
    );
    hub.assert_cli(&format!("cluster add oslo {from} --service-account {allow}"), 0, &[]).await;
    TestNamespace::named(&plane, "used".into()).create("ConfigMap/prices", json!({})).await;

    hub.assert_cli("cluster remove oslo --purge", 1, &["nothing was removed from the hub", "--from-context"])
        .await;
    let wrong = format!("cluster remove oslo --purge --from-kubeconfig {}", hub.plane.kubeconfig().display());
    hub.assert_cli(&wrong, 1, &["is not known to be the cluster of oslo"]).await;
    let expected = [
        "deleted ClusterRoleBinding fairlead-hub",
        "deleted Role fairlead/fairlead-hub-token",
        "deleted Namespace fairlead",
        "deleted Namespace unused",
        "kept Namespace used, which has ConfigMap prices",
    ];
    hub.assert_cli(&format!("cluster remove oslo --purge {from}"), 0, &expected).await;
    for object in ["ServiceAccount/fairlead-release", "Role/fairlead-release", "RoleBinding/fairlead-release"]
    {
        assert!(allowed.get(object).await.is_null() && by_hand.get(object).await.is_object(), "{object}");
    }
    assert!(own_account.get("ServiceAccount/fairlead-release").await.is_object());
    assert!(own_account.get("RoleBinding/fairlead-release").await.is_null());
    assert_eq!(allowed.get(&format!("Namespace/{}", allowed.name)).await["status"]["phase"], "Active");
    assert_eq!([hub.get("SveltosCluster").await, hub.get("Secret").await], [json!([]), json!([])]);
}
