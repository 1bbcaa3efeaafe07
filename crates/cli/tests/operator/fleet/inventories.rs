//! Members that come from Argo CD's Secrets and from ClusterProfiles, and credential plugins.

use super::*;

/// A member's `cluster` and token, as its kubeconfig has them.
async fn access(member: usize) -> (Value, Value) {
    let text = std::fs::read_to_string(&fleet().await.members[member].1).unwrap();
    let mut kubeconfig: Value = serde_json::from_str(&text).unwrap();
    (kubeconfig["clusters"][0]["cluster"].take(), kubeconfig["users"][0]["user"]["token"].take())
}

async fn argo_secret(argo: &Space<'_>, name: &str, mut labels: Value, data: Value) {
    labels["argocd.argoproj.io/secret-type"] = "cluster".into();
    argo.create(&format!("Secret/{name}"), json!({ "metadata": { "labels": labels }, "stringData": data }))
        .await;
}

async fn names(home: &Space<'_>) -> Vec<String> {
    let members = home.get("SveltosCluster").await;
    members
        .as_array()
        .unwrap()
        .iter()
        .map(|member| member["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

async fn fails_with(space: &Space<'_>, member: &str, text: &str) {
    let has_text =
        |member: &Value| member["status"]["failureMessage"].as_str().is_some_and(|said| said.contains(text));
    space.until(&format!("SveltosCluster/{member}"), text, has_text).await;
}

async fn is_healthy(space: &Space<'_>, member: &str) {
    let healthy = json!({ "connectionStatus": "Healthy", "failureMessage": null });
    space.expect(&format!("SveltosCluster/{member}"), "/status", healthy).await;
}

#[tokio::test]
async fn argo_cds_clusters_are_members_with_their_labels_for_as_long_as_they_are_listed() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let argo = Space::on(&plane).await;
    grant(&plane, "fleet", &format!("--set inventories.argoCd={{{}}}", argo.name)).await;
    let shop = Shop::unregistered(&plane).await;
    let home = Space::named(&plane, "fairlead".into());
    for (member, ring) in RINGS.into_iter().enumerate() {
        let (cluster, token) = access(member).await;
        let config = json!({ "bearerToken": format!("{}\n", token.as_str().unwrap()), "tlsClientConfig": { "insecure": false, "caData": cluster["certificate-authority-data"] } });
        let data = json!({ "name": ring, "server": cluster["server"], "config": config.to_string() });
        let labels = json!({ "ring": ring, "zone": "eu", "app.kubernetes.io/instance": "clusters" });
        argo_secret(&argo, &format!("cluster-{member}"), labels, data).await;
    }
    argo_secret(&argo, "own", json!({}), json!({ "server": "https://127.0.0.1:1", "project": "tenant" }))
        .await;
    let flags = ["run", "--roles=fleet", "--argocd-namespace", &argo.name];
    let start = |flags: &[&str]| Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), flags);
    let operator = start(&flags);
    for ring in RINGS {
        is_healthy(&home, ring).await;
    }
    let untouched = argo.get("Secret").await;
    shop.rollout("1", json!({})).await;
    shop.reaches("Succeeded", "1 is verified in every cluster").await;
    assert_eq!(
        (shop.tags().await, names(&home).await),
        (["1", "1"].map(String::from), RINGS.map(String::from).into())
    );
    assert_eq!((argo.get("Secret").await, home.get("Secret").await), (untouched, json!([])));

    home.patch("SveltosCluster/prod", json!({ "metadata": { "labels": { "mine": "yes" } } })).await;
    argo.patch("Secret/cluster-1", json!({ "metadata": { "labels": { "zone": null, "tier": "gold" } } }))
        .await;
    let labels = json!({ "ring": "prod", "tier": "gold", "mine": "yes", "zone": null, "app.kubernetes.io/instance": null });
    home.expect("SveltosCluster/prod", "/metadata/labels", labels).await;
    home.says("cluster add prod --dial-out", 1, &["comes from the inventory argocd/"]).await;
    home.says("cluster remove prod", 0, &["It comes back"]).await;
    is_healthy(&home, "prod").await;

    let forged = json!({ "annotations": { "fairlead.dev/inventory": format!("argocd/{}", argo.name) } });
    argo.create("SveltosCluster/prod", json!({ "metadata": forged, "spec": {} })).await;
    fails_with(&argo, "prod", "only a member in the operator's namespace").await;
    let (cluster, _) = access(0).await;
    let config = json!({ "tlsClientConfig": { "caData": cluster["certificate-authority-data"] } });
    argo_secret(
        &argo,
        "anonymous",
        json!({}),
        json!({ "server": cluster["server"], "config": config.to_string() }),
    )
    .await;
    fails_with(&home, "anonymous", "it has no credentials").await;
    home.create("SveltosCluster/taken", json!({ "spec": {} })).await;
    argo_secret(&argo, "taken", json!({}), json!({ "server": "https://127.0.0.1:1" })).await;
    home.event("NameTaken", "has a cluster of this name too").await;
    argo_secret(&argo, "in-cluster", json!({}), json!({ "server": "https://kubernetes.default.svc" })).await;
    is_healthy(&home, "in-cluster").await;
    for name in ["anonymous", "taken", "in-cluster"] {
        argo.delete(&format!("Secret/{name}")).await;
    }
    for name in ["anonymous", "in-cluster"] {
        home.until(&format!("SveltosCluster/{name}"), "gone", Value::is_null).await;
    }

    drop(operator);
    argo.delete("Secret/cluster-0").await;
    let operator = start(&flags[..2]);
    fails_with(&home, "prod", "no longer reads the inventory").await;
    assert_eq!(names(&home).await, ["canary", "prod", "taken"]);
    drop(operator);
    let _operator = start(&flags);
    home.until("SveltosCluster/canary", "gone", Value::is_null).await;
    is_healthy(&home, "prod").await;
    assert_eq!(names(&home).await, ["prod", "taken"]);
}

#[tokio::test]
async fn an_object_chooses_among_the_listed_plugins_and_supplies_no_command_or_argument() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let scratch = Scratch::new().unwrap();
    let fleet_space = Space::on(&plane).await;
    let tenant = Space::on(&plane).await;
    let home = Space::named(&plane, "fairlead".into());
    let values = json!({ "inventories": { "clusterProfiles": [fleet_space.name] }, "credentialPlugins": [{ "name": "a", "execConfig": {} }] });
    grant(
        &plane,
        "fleet",
        &format!("-f {}", scratch.write("values.json", values.to_string()).unwrap().display()),
    )
    .await;

    // It logs what it is given, and its token says that it expires at once.
    let (cluster, token) = access(0).await;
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
        &fleet_space.name,
        "--argocd-namespace",
        &fleet_space.name,
    ];
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    operator.logs("the inventory cannot be read").await;

    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let definition = json!({
        "metadata": { "name": "clusterprofiles.multicluster.x-k8s.io" },
        "spec": {
            "group": "multicluster.x-k8s.io", "scope": "Namespaced", "names": { "kind": "ClusterProfile", "plural": "clusterprofiles" },
            "versions": [{ "name": "v1alpha1", "served": true, "storage": true, "schema": schema }],
        },
    });
    plane.install(&[serde_json::from_value(definition).unwrap()]).await.unwrap();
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
        fleet_space.create(&format!("ClusterProfile/{name}"), profile).await;
    }
    let tls = json!({ "caData": cluster["certificate-authority-data"] });
    let command = json!({ "command": "touch", "args": [scratch.path("marker")] });
    for (name, config) in [
        ("eks", json!({ "tlsClientConfig": tls, "awsAuthConfig": { "clusterName": "of-the-secret" } })),
        ("command", json!({ "tlsClientConfig": tls, "execProviderConfig": command })),
    ] {
        argo_secret(
            &fleet_space,
            name,
            json!({}),
            json!({ "server": cluster["server"], "config": config.to_string() }),
        )
        .await;
    }
    let member = fleet().await.members[0].0.kubeconfig().display();
    for space in [&home, &tenant] {
        space
            .says(&format!("cluster add added --from-kubeconfig {member} --credential-plugin aws"), 0, &[])
            .await;
    }

    for name in ["profile", "eks", "added"] {
        is_healthy(&home, name).await;
    }
    home.expect("SveltosCluster/profile", "/metadata/labels/ring", json!("profile")).await;
    fails_with(&home, "older", "the credential plugin failing (sh) failed: exit status: 3").await;
    fails_with(
        &home,
        "unlisted",
        "access providers [azure], and the listed credential plugins are [aws, failing]",
    )
    .await;
    fails_with(&home, "command", r#"needs the credential plugin "touch""#).await;
    fails_with(&tenant, "added", "only a member in the operator's namespace may use a credential plugin")
        .await;
    let calls = eventually("the renewal of a plugin's token", async || {
        let calls = std::fs::read_to_string(scratch.path("calls")).unwrap();
        if calls.matches("of-the-profile").count() >= 2 { Ok(calls) } else { Err(calls) }
    });
    let calls = calls.await;
    assert!(
        calls.lines().all(|call| call.starts_with("listed north {")) && calls.contains("of-the-secret"),
        "{calls}"
    );
    let shown = calls + &operator.process.log() + &home.get("SveltosCluster").await.to_string();
    assert!(
        !shown.contains("marker")
            && !shown.contains(token.as_str().unwrap())
            && !scratch.path("marker").exists()
    );
}
