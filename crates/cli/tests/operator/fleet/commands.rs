//! The on-call commands on a FleetRollout, and `fairlead cluster`.

use super::*;

#[tokio::test]
async fn a_fleet_release_is_planned_approved_waited_for_rolled_back_and_retried_by_command() {
    let shop = Shop::open().await;
    let scratch = Scratch::new().unwrap();
    let hub = &shop.hub;
    let waves = json!([{ "name": "first", "take": 1 }, { "name": "rest", "approval": true }]);
    let spec = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "paused": true });
    let file = scratch.write("web.json", json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "FleetRollout", "metadata": { "name": "web" }, "spec": spec }).to_string()).unwrap();
    let plan: Value = serde_json::from_str(
        &hub.says(&format!("plan -o json -f {}", file.display()), 0, &["1 cluster, with an approval"]).await,
    )
    .unwrap();
    assert_eq!(hub.get("FleetRun").await, json!([]));

    shop.rollout("1", spec).await;
    shop.reaches("Waiting", "spec.paused").await;
    hub.says("why web", 0, &["spec.paused is set", "wave rest needs an approval"]).await;
    hub.lift("resume").await;
    shop.reaches("Waiting", "needs an approval").await;
    let first = RINGS.iter().position(|ring| plan["stages"][0]["items"][0]["name"] == *ring).unwrap();
    assert_eq!((&*shop.tags().await[first], &*shop.tags().await[1 - first]), ("1", "0"));
    hub.says("approve web --version 2", 1, &["is releasing 1, not 2"]).await;
    hub.lift("approve").await;
    hub.says("status web --wait", 0, &["wave rest: passed"]).await;

    hub.says("rollback web", 0, &["rolling back 1"]).await;
    hub.says("status web --wait", 3, &["admin asked for it"]).await;
    assert_eq!(shop.tags().await, ["0", "0"]);
    hub.patch(ROLLOUT, json!({ "spec": { "waves": null } })).await;
    hub.lift("try it again").await;
    hub.says("status web --wait", 0, &[]).await;
    assert_eq!(shop.tags().await, ["1", "1"]);
    hub.says("history web", 0, &["approved rest", "rolled back", "retried"]).await;

    hub.says("pause web", 0, &[]).await;
    hub.says("pin web 1.5", 0, &[]).await;
    shop.reaches("Waiting", "1.5 waits").await;
    hub.says("rollback web", 0, &["rejecting 1.5, which was written nowhere. The fleet stays on 1"]).await;
    shop.reaches("RolledBack", "").await;
    hub.says("rollback web --version 1.5", 1, &["has turned back already"]).await;
    hub.says("resume web", 0, &[]).await;
    hub.says("unpin web", 1, &["has no source to follow"]).await;
    hub.says("pin web 2-missing", 0, &[]).await;
    hub.says("status web --wait", 3, &["not found"]).await;
    hub.says("status web --wait --version 1", 0, &[]).await;
    hub.says("status", 0, &["web   FleetRollout  RolledBack  1"]).await;
}

#[tokio::test]
async fn a_kubeconfig_with_a_plugin_is_exchanged_for_a_narrow_account_that_can_release() {
    let fleet = fleet().await;
    let scratch = Scratch::new().unwrap();
    let hub = Space::on(&fleet.hub).await;
    let plane = &fleet.members[1].0;
    let mut kubeconfig: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap();
    let token = kubeconfig["users"][0]["user"]["token"].take();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": { "token": token } });
    let mut with = |name: &str, user: Value| {
        kubeconfig["users"][0]["user"] = user;
        format!(
            "cluster add prod --from-kubeconfig {}",
            scratch.write(name, kubeconfig.to_string()).unwrap().display()
        )
    };
    let plugin = with(
        "plugin",
        json!({ "exec": { "apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never" } }),
    );
    hub.says(&plugin, 1, &["exec plugin", "Pass --service-account"]).await;
    let refused = hub
        .says(
            &with("wrong", json!({ "token": "marker" })),
            1,
            &["the member prod", "rejected the credentials"],
        )
        .await;
    assert!(!refused.contains("marker") && hub.get("Secret").await == json!([]));

    let misspelt = format!("{plugin} --service-account --allow kube-sytsem");
    hub.says(&misspelt, 1, &["no namespace kube-sytsem. Did you mean kube-system", "--create-namespace"])
        .await;
    hub.says(
        &format!("{plugin} --service-account --allow {} --create-namespace -l ring=prod", hub.name),
        0,
        &["prod is a member", "Kubernetes v1."],
    )
    .await;
    let stored = hub.get("Secret/prod-sveltos-kubeconfig").await["data"]["kubeconfig"].take();
    let stored =
        String::from_utf8(serde_json::from_value::<k8s_openapi::ByteString>(stored).unwrap().0).unwrap();
    assert!(!stored.contains(token.as_str().unwrap()) && !stored.contains("exec"));
    let member = Space::named(plane, hub.name.clone());
    workload(&member, WEB).await;
    hub.create(ROLLOUT, json!({ "spec": { "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s" } })).await;
    hub.says("status web --wait", 0, &[]).await;

    let file = with("file", json!({ "tokenFile": scratch.write("token", token.as_str().unwrap()).unwrap() }));
    hub.says(&format!("{file} --server https://127.0.0.1:1"), 1, &["--replace"]).await;
    hub.says(&format!("{file} -l zone=eu"), 0, &["your own credentials"]).await;
    hub.expect("SveltosCluster/prod", "/status/connectionStatus", json!("Healthy")).await;
    hub.says("cluster list", 0, &["prod  Healthy  v1.", "ring=prod,", "zone=eu"]).await;
    hub.says("cluster remove prd", 1, &["Did you mean prod?"]).await;
    hub.says("cluster remove prod", 0, &[]).await;
    assert_eq!(
        (hub.get("Secret").await, hub.get("SveltosCluster").await, &*tag(&member, WEB).await),
        (json!([]), json!([]), "1")
    );
}

#[tokio::test]
async fn a_purge_takes_away_what_cluster_add_made_and_nothing_else() {
    let hub = Space::on(&fleet().await.hub).await;
    let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
    let [shop, by_hand] = [Space::on(&plane).await, Space::on(&plane).await];
    plane.apply(&by_hand.name, RELEASE_RBAC).await.unwrap();
    let own_account = Space::on(&plane).await;
    own_account.create("ServiceAccount/fairlead-release", json!({})).await;
    let from = format!("--from-kubeconfig {}", plane.kubeconfig().display());
    let allow = format!(
        "--allow {} --allow {} --allow {} --allow used --allow unused --create-namespace",
        shop.name, by_hand.name, own_account.name
    );
    hub.says(&format!("cluster add oslo {from} --service-account {allow}"), 0, &[]).await;
    Space::named(&plane, "used".into()).create("ConfigMap/prices", json!({})).await;

    hub.says("cluster remove oslo --purge", 1, &["nothing was removed from the hub", "--from-context"]).await;
    let wrong = format!("cluster remove oslo --purge --from-kubeconfig {}", hub.plane.kubeconfig().display());
    hub.says(&wrong, 1, &["is not known to be the cluster of oslo"]).await;
    let expected = [
        "deleted ClusterRoleBinding fairlead-hub",
        "deleted Role fairlead/fairlead-hub-token",
        "deleted Namespace fairlead",
        "deleted Namespace unused",
        "kept Namespace used, which has ConfigMap prices",
    ];
    hub.says(&format!("cluster remove oslo --purge {from}"), 0, &expected).await;
    for object in ["ServiceAccount/fairlead-release", "Role/fairlead-release", "RoleBinding/fairlead-release"]
    {
        assert!(shop.get(object).await.is_null() && by_hand.get(object).await.is_object(), "{object}");
    }
    assert!(own_account.get("ServiceAccount/fairlead-release").await.is_object());
    assert!(own_account.get("RoleBinding/fairlead-release").await.is_null());
    assert_eq!(shop.get(&format!("Namespace/{}", shop.name)).await["status"]["phase"], "Active");
    assert_eq!([hub.get("SveltosCluster").await, hub.get("Secret").await], [json!([]), json!([])]);
}
