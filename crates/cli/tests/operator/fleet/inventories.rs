//! Members that come from Argo CD's Secrets and from ClusterProfiles, and credential plugins.

use super::*;

/// A member's `cluster` and token, as its kubeconfig has them.
async fn member_access(member: usize) -> (Value, Value) {
    let text = std::fs::read_to_string(&shared_clusters().await.members[member].1).unwrap();
    let mut kubeconfig: Value = serde_json::from_str(&text).unwrap();
    (kubeconfig["clusters"][0]["cluster"].take(), kubeconfig["users"][0]["user"]["token"].take())
}

async fn create_argo_secret(argo: &TestNamespace<'_>, name: &str, mut labels: Value, data: Value) {
    labels["argocd.argoproj.io/secret-type"] = "cluster".into();
    argo.create(&format!("Secret/{name}"), json!({ "metadata": { "labels": labels }, "stringData": data }))
        .await;
}

async fn member_names(fairlead_ns: &TestNamespace<'_>) -> Vec<String> {
    let members = fairlead_ns.get("SveltosCluster").await;
    members
        .as_array()
        .unwrap()
        .iter()
        .map(|member| member["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

async fn wait_until_healthy(ns: &TestNamespace<'_>, member: &str) {
    let healthy = json!({ "connectionStatus": "Healthy", "failureMessage": null });
    ns.wait_for(&format!("SveltosCluster/{member}"), "/status", healthy).await;
}

#[tokio::test]
async fn argo_cds_clusters_are_members_with_their_labels_for_as_long_as_they_are_listed() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let argo = TestNamespace::on(&plane).await;
    apply_chart_rbac(&plane, "fleet", &format!("--set inventories.argoCd={{{}}}", argo.name)).await;
    let fleet = TestFleet::unregistered(&plane).await;
    let fairlead_ns = TestNamespace::named(&plane, "fairlead".into());
    for (member, ring) in RINGS.into_iter().enumerate() {
        let (cluster, token) = member_access(member).await;
        let config = json!({ "bearerToken": format!("{}\n", token.as_str().unwrap()), "tlsClientConfig": { "insecure": false, "caData": cluster["certificate-authority-data"] } });
        let data = json!({ "name": ring, "server": cluster["server"], "config": config.to_string() });
        let labels = json!({ "ring": ring, "zone": "eu", "app.kubernetes.io/instance": "clusters" });
        create_argo_secret(&argo, &format!("cluster-{member}"), labels, data).await;
    }
    create_argo_secret(
        &argo,
        "own",
        json!({}),
        json!({ "server": "https://127.0.0.1:1", "project": "tenant" }),
    )
    .await;
    let flags = ["run", "--roles=fleet", "--argocd-namespace", &argo.name];
    let start = |flags: &[&str]| Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), flags);
    let operator = start(&flags);
    for ring in RINGS {
        wait_until_healthy(&fairlead_ns, ring).await;
    }
    let untouched = argo.get("Secret").await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "1 is verified in every cluster").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    assert_eq!(member_names(&fairlead_ns).await, RINGS);
    assert_eq!(argo.get("Secret").await, untouched);
    assert_eq!(fairlead_ns.get("Secret").await, json!([]));

    fairlead_ns.patch("SveltosCluster/prod", json!({ "metadata": { "labels": { "mine": "yes" } } })).await;
    argo.patch("Secret/cluster-1", json!({ "metadata": { "labels": { "zone": null, "tier": "gold" } } }))
        .await;
    let labels = json!({ "ring": "prod", "tier": "gold", "mine": "yes", "zone": null, "app.kubernetes.io/instance": null });
    fairlead_ns.wait_for("SveltosCluster/prod", "/metadata/labels", labels).await;
    fairlead_ns.assert_cli("cluster add prod --dial-out", 1, &["comes from the inventory argocd/"]).await;
    fairlead_ns.assert_cli("cluster remove prod", 0, &["It comes back"]).await;
    wait_until_healthy(&fairlead_ns, "prod").await;

    let forged = json!({ "annotations": { "fairlead.dev/inventory": format!("argocd/{}", argo.name) } });
    argo.create("SveltosCluster/prod", json!({ "metadata": forged, "spec": {} })).await;
    wait_for_member_failure(&argo, "SveltosCluster/prod", "only a member in the operator's namespace").await;
    let (cluster, _) = member_access(0).await;
    let config = json!({ "tlsClientConfig": { "caData": cluster["certificate-authority-data"] } });
    create_argo_secret(
        &argo,
        "anonymous",
        json!({}),
        json!({ "server": cluster["server"], "config": config.to_string() }),
    )
    .await;
    wait_for_member_failure(&fairlead_ns, "SveltosCluster/anonymous", "it has no credentials").await;
    fairlead_ns.create("SveltosCluster/taken", json!({ "spec": {} })).await;
    create_argo_secret(&argo, "taken", json!({}), json!({ "server": "https://127.0.0.1:1" })).await;
    fairlead_ns.wait_for_event("NameTaken", "has a cluster of this name too").await;
    create_argo_secret(&argo, "in-cluster", json!({}), json!({ "server": "https://kubernetes.default.svc" }))
        .await;
    wait_until_healthy(&fairlead_ns, "in-cluster").await;
    for name in ["anonymous", "taken", "in-cluster"] {
        argo.delete(&format!("Secret/{name}")).await;
    }
    for name in ["anonymous", "in-cluster"] {
        fairlead_ns.wait_until_gone(&format!("SveltosCluster/{name}")).await;
    }

    drop(operator);
    argo.delete("Secret/cluster-0").await;
    let operator = start(&flags[..2]);
    wait_for_member_failure(&fairlead_ns, "SveltosCluster/prod", "no longer reads the inventory").await;
    assert_eq!(member_names(&fairlead_ns).await, ["canary", "prod", "taken"]);
    drop(operator);
    let _operator = start(&flags);
    fairlead_ns.wait_until_gone("SveltosCluster/canary").await;
    wait_until_healthy(&fairlead_ns, "prod").await;
    assert_eq!(member_names(&fairlead_ns).await, ["prod", "taken"]);
}

#[tokio::test]
async fn an_object_chooses_among_the_listed_plugins_and_supplies_no_command_or_argument() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let scratch = Scratch::new().unwrap();
    let inventory_ns = TestNamespace::on(&plane).await;
    let tenant = TestNamespace::on(&plane).await;
    let fairlead_ns = TestNamespace::named(&plane, "fairlead".into());
    let values = json!({ "inventories": { "clusterProfiles": [inventory_ns.name] }, "credentialPlugins": [{ "name": "a", "execConfig": {} }] });
    apply_chart_rbac(
        &plane,
        "fleet",
        &format!("-f {}", scratch.write("values.json", values.to_string()).unwrap().display()),
    )
    .await;

    // The plugin logs its arguments and environment, and returns a token with an expiry in the past.
    let (cluster, token) = member_access(0).await;
    let status = json!({ "token": token, "expirationTimestamp": "2020-01-01T00:00:00Z" });
    let script = format!(
        r#"echo "$* $REGION $KUBERNETES_EXEC_INFO" >>{}; echo '{}'"#,
        scratch.path("calls").display(),
        json!({ "status": status })
    );
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": [scratch.write("plugin", script).unwrap(), "listed"],
        "env": [{ "name": "REGION", "value": "north" }], "provideClusterInfo": true,
    });
    let failing = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo marker; exit 3"] });
    let plugins = json!({ "providers": [{ "name": "aws", "execConfig": exec }, { "name": "failing", "execConfig": failing }] });
    let plugins = format!(
        "--credential-plugins={}",
        scratch.write("plugins.json", plugins.to_string()).unwrap().display()
    );
    let flags = [
        "run",
        "--roles=fleet",
        &plugins,
        "--clusterprofile-namespace",
        &inventory_ns.name,
        "--argocd-namespace",
        &inventory_ns.name,
    ];
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    operator.wait_for_log("the inventory cannot be read").await;

    plane.install(&[schemaless_crd("ClusterProfile")]).await.unwrap();
    let mut extended = cluster.clone();
    extended["extensions"] = json!([
        { "name": "client.authentication.k8s.io/exec", "extension": { "clusterName": "of-the-profile" } },
        { "name": "clusterprofiles.multicluster.x-k8s.io/exec/additional-args", "extension": ["marker"] },
    ]);
    for (name, field, providers) in [
        ("profile", "accessProviders", &["failing", "aws"][..]),
        ("older", "credentialProviders", &["failing"]),
        ("unlisted", "accessProviders", &["azure"]),
    ] {
        let providers =
            Vec::from_iter(providers.iter().map(|name| json!({ "name": name, "cluster": extended })));
        let profile = json!({ "metadata": { "labels": { "ring": name } }, "status": { field: providers } });
        inventory_ns.create(&format!("ClusterProfile/{name}"), profile).await;
    }
    let tls = json!({ "caData": cluster["certificate-authority-data"] });
    let command = json!({ "command": "touch", "args": [scratch.path("marker")] });
    for (name, config) in [
        ("eks", json!({ "tlsClientConfig": tls, "awsAuthConfig": { "clusterName": "of-the-secret" } })),
        ("command", json!({ "tlsClientConfig": tls, "execProviderConfig": command })),
    ] {
        create_argo_secret(
            &inventory_ns,
            name,
            json!({}),
            json!({ "server": cluster["server"], "config": config.to_string() }),
        )
        .await;
    }
    let member = shared_clusters().await.members[0].0.kubeconfig().display();
    for ns in [&fairlead_ns, &tenant] {
        ns.assert_cli(
            &format!("cluster add added --from-kubeconfig {member} --credential-plugin aws"),
            0,
            &[],
        )
        .await;
    }

    for name in ["profile", "eks", "added"] {
        wait_until_healthy(&fairlead_ns, name).await;
    }
    fairlead_ns.wait_for("SveltosCluster/profile", "/metadata/labels/ring", json!("profile")).await;
    wait_for_member_failure(
        &fairlead_ns,
        "SveltosCluster/older",
        "the credential plugin failing (sh) failed: exit status: 3",
    )
    .await;
    wait_for_member_failure(
        &fairlead_ns,
        "SveltosCluster/unlisted",
        "access providers [azure], and the listed credential plugins are [aws, failing]",
    )
    .await;
    wait_for_member_failure(&fairlead_ns, "SveltosCluster/command", r#"needs the credential plugin "touch""#)
        .await;
    wait_for_member_failure(
        &tenant,
        "SveltosCluster/added",
        "only a member in the operator's namespace may use a credential plugin",
    )
    .await;
    let calls = eventually("the renewal of a plugin's token", async || {
        let calls = std::fs::read_to_string(scratch.path("calls")).unwrap();
        if calls.matches("of-the-profile").count() >= 2 { Ok(calls) } else { Err(calls) }
    })
    .await;
    assert!(
        calls.lines().all(|call| call.starts_with("listed north {")) && calls.contains("of-the-secret"),
        "{calls}"
    );
    let shown = calls + &operator.process.log() + &fairlead_ns.get("SveltosCluster").await.to_string();
    assert!(
        !shown.contains("marker")
            && !shown.contains(token.as_str().unwrap())
            && !scratch.path("marker").exists()
    );
}
