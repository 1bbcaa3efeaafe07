//! Tokens that expire.

use std::time::Duration;

use k8s_openapi::ByteString;

use super::*;

const MEMBER: &str = "SveltosCluster/oslo";
const SECRET: &str = "Secret/oslo-sveltos-kubeconfig";
const TOKEN_RBAC: &str = include_str!("../../../../../deploy/rbac-member-token.yaml");

async fn stored_token(hub: &TestNamespace<'_>, key: &str) -> String {
    let kubeconfig: ByteString = serde_json::from_value(hub.get(SECRET).await["data"][key].take()).unwrap();
    fairlead_runtime::kubeconfig::token(&kubeconfig.0).unwrap()
}

async fn is_accepted(plane: &ControlPlane, token: &str) -> bool {
    let mut config = plane.config().unwrap();
    config.auth_info.token = Some(token.into());
    kube::Client::try_from(config).unwrap().list_core_api_versions().await.is_ok()
}

/// With `FAIRLEAD_TEST_RENEWAL=5m` this test takes a quarter of an hour, and the first tokens expire meanwhile.
#[tokio::test]
async fn a_member_stays_connected_across_three_renewals_and_a_restart() {
    let interval = std::env::var("FAIRLEAD_TEST_RENEWAL").unwrap_or("2s".into());
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(&plane, "fleet", "").await;
    let hub = TestNamespace::on(&plane).await;
    let member = &shared_clusters().await.members[0].0;
    let start = || Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &["run", "--roles=fleet"]);
    let mut operator = start();
    let add =
        format!("cluster add oslo --from-kubeconfig {} --service-account", member.kubeconfig().display());
    hub.assert_cli(&format!("{add} --token-duration 9m"), 2, &["less than 10m"]).await;
    hub.assert_cli(&format!("{add} --token-duration 10m --allow {} --create-namespace", hub.name), 0, &[])
        .await;
    hub.wait_until(MEMBER, "a first renewal", |oslo| {
        oslo["status"]["lastReconciledTokenRequestAt"].is_string()
    })
    .await;
    let option = json!({ "tokenRequestRenewalOption": { "renewTokenRequestInterval": interval } });
    hub.patch(MEMBER, json!({ "spec": option })).await;

    let mut tokens = vec![stored_token(&hub, "kubeconfig").await];
    let mut logs = String::new();
    for renewal in 1..=3 {
        let next = eventually_within(Duration::from_secs(400), "a renewal", async || {
            assert_eq!(hub.get(MEMBER).await["status"]["failureMessage"], Value::Null);
            Some(stored_token(&hub, "kubeconfig").await)
                .filter(|token| !tokens.contains(token))
                .ok_or(renewal)
        });
        tokens.push(next.await);
        if renewal == 2 {
            logs += &operator.process.log();
            drop(operator);
            operator = start();
        }
    }
    println!("the first token is still accepted: {}", is_accepted(member, &tokens[0]).await);
    create_workload(&TestNamespace::named(member, hub.name.clone()), WEB).await;
    let spec = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s" });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    hub.assert_cli("status web --wait", 0, &[]).await;

    let shown = logs
        + &operator.process.log()
        + &hub.get(MEMBER).await.to_string()
        + &hub.get("Event").await.to_string();
    assert!(
        !shown.contains("the cluster is unhealthy") && !tokens.iter().any(|token| shown.contains(token)),
        "{shown}"
    );
    let issued = hub.get(SECRET).await["metadata"]["annotations"]["fairlead.dev/token"].take();
    let issued: Value = serde_json::from_str(issued.as_str().unwrap()).unwrap();
    assert_eq!(time(&issued["expiresAt"]).duration_since(time(&issued["at"])).as_secs(), 600);
}

#[tokio::test]
async fn one_command_replaces_a_lasting_token_and_mends_an_expired_one() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
    let fairlead_ns = TestNamespace::named(&plane, "fairlead".into());
    let add =
        format!("cluster add oslo --from-kubeconfig {} --service-account", plane.kubeconfig().display());

    // What `cluster add --service-account` stored in format version 1.
    plane.apply("", MEMBER_RBAC).await.unwrap();
    let metadata = json!({ "annotations": { "kubernetes.io/service-account.name": "hub" } });
    fairlead_ns
        .create(
            "Secret/hub-token",
            json!({ "metadata": metadata, "type": "kubernetes.io/service-account-token" }),
        )
        .await;
    let issued = fairlead_ns
        .wait_until("Secret/hub-token", "its token", |secret| secret["data"]["token"].is_string())
        .await;
    let lasting: ByteString = serde_json::from_value(issued["data"]["token"].clone()).unwrap();
    let lasting = String::from_utf8(lasting.0).unwrap();
    let with_token = |token: &str| {
        let kubeconfig = std::fs::read(plane.kubeconfig()).unwrap();
        json!({ "kubeconfig": ByteString(fairlead_runtime::kubeconfig::with_token(&kubeconfig, token.into()).unwrap()) })
    };
    let address = plane.config().unwrap().cluster_url.to_string();
    let metadata = json!({ "annotations": { "fairlead.dev/server": address.trim_end_matches('/') } });
    hub.create(SECRET, json!({ "metadata": metadata, "data": with_token(&lasting) })).await;
    let spec = json!({ "kubeconfigName": "oslo-sveltos-kubeconfig", "kubeconfigKeyName": "kubeconfig" });
    hub.create(MEMBER, json!({ "metadata": { "labels": { "ring": "north" } }, "spec": spec })).await;
    let before = hub.wait_for(MEMBER, "/status/connectionStatus", json!("Healthy")).await;

    hub.assert_cli(&add, 0, &["fairlead/hub-token there, whose token never expired, is deleted"]).await;
    let is_renewed = |oslo: &Value| oslo["status"]["lastReconciledTokenRequestAt"].is_string();
    let after = hub.wait_until(MEMBER, "a renewal", is_renewed).await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["labels"]["ring"], json!("north"));
    eventually("the lasting token's end", async || {
        (!is_accepted(&plane, &lasting).await).then_some(()).ok_or(())
    })
    .await;
    assert!(is_accepted(&plane, &stored_token(&hub, "kubeconfig").await).await);

    fairlead_ns.delete("RoleBinding/fairlead-hub-token").await;
    hub.patch(
        MEMBER,
        json!({ "spec": { "tokenRequestRenewalOption": { "renewTokenRequestInterval": "1s" } } }),
    )
    .await;
    wait_for_member_failure(&hub, MEMBER, "its token cannot be renewed, and expires at").await;
    hub.wait_for_event("TokenNotRenewed", "serviceaccounts/token").await;

    // No API server issues a token that has expired, so this one is forged. The server rejects it just the same.
    let claims = json!({ "sub": "system:serviceaccount:fairlead:hub", "exp": 1_700_000_000 }).to_string();
    let expired =
        format!("e30.{}.c2ln", base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, claims));
    hub.patch(SECRET, json!({ "data": with_token(&expired) })).await;
    let command = format!("fairlead cluster add oslo -n {} --service-account", hub.name);
    wait_for_member_failure(
        &hub,
        MEMBER,
        &format!("its token expired at 2023-11-14T22:13:20Z; run `{command}"),
    )
    .await;
    hub.assert_cli(&add, 0, &[]).await;
    hub.wait_for(MEMBER, "/status", json!({ "connectionStatus": "Healthy", "failureMessage": null })).await;
    hub.delete(MEMBER).await;
}

#[tokio::test]
async fn sveltoss_own_option_is_followed_also_after_a_crash_between_its_two_writes() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let (plane, kubeconfig) = &shared_clusters().await.members[0];
    plane.apply("", TOKEN_RBAC).await.unwrap();
    hub.create(SECRET, json!({ "stringData": { "value": std::fs::read_to_string(kubeconfig).unwrap() } }))
        .await;
    let first = stored_token(&hub, "value").await;
    let spec = json!({ "kubeconfigKeyName": "value", "tokenRequestRenewalOption": { "renewTokenRequestInterval": "1h0m0s" } });
    hub.create(MEMBER, json!({ "spec": spec })).await;
    hub.wait_for(MEMBER, "/spec/kubeconfigKeyName", json!("re-kubeconfig")).await;
    let renewed = stored_token(&hub, "re-kubeconfig").await;
    assert!(
        renewed != first && stored_token(&hub, "value").await == first && is_accepted(plane, &renewed).await
    );

    hub.patch(MEMBER, json!({ "spec": { "kubeconfigKeyName": "value" } })).await;
    hub.wait_for(MEMBER, "/spec/kubeconfigKeyName", json!("re-kubeconfig")).await;
    assert_eq!(stored_token(&hub, "re-kubeconfig").await, renewed, "the old token may have expired by then");
}
