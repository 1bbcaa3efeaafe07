//! What a member is asked while nothing changes in it.

use fairlead_testkit::{Fault, Request};

use super::*;

fn count(proxy: &Proxy, is_counted: impl Fn(&Request) -> bool) -> usize {
    proxy.requests().iter().filter(|request| is_counted(request)).count()
}

fn reads(proxy: &Proxy) -> usize {
    count(proxy, |request| request.path.ends_with("/deployments/web"))
}

async fn reads_reach(proxy: &Proxy, least: usize) {
    eventually("further reads", async || {
        Some(reads(proxy)).filter(|reads| *reads < least).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn a_verified_cluster_that_waits_is_read_when_a_pod_changes_and_polled_only_if_its_watch_fails() {
    let (shop, proxy) = Shop::with_proxy(&fleet().await.hub).await;
    let first = json!({ "name": "first", "selector": { "matchLabels": { "ring": "prod" } } });
    shop.rollout("1", json!({ "waves": [first, { "name": "rest", "approval": true }] })).await;
    shop.reaches("Waiting", "wave rest needs an approval").await;

    // Probes come as seldom as polls would, so three in a row without a read show that there are none.
    eventually_within(WAIT_LIMIT, "three probes without a read", async || {
        let requests = proxy.requests();
        let since = requests.iter().rev().take_while(|request| !request.path.ends_with("/deployments/web"));
        let probes = since.filter(|request| request.path == "/version").count();
        if probes >= 3 { Ok(()) } else { Err(probes) }
    })
    .await;

    let before = reads(&proxy);
    let prod = &shop.members[1];
    for pod in prod.get("Pod").await.as_array().unwrap() {
        let name = format!("Pod/{}", pod["metadata"]["name"].as_str().unwrap());
        prod.patch(&name, json!({ "metadata": { "annotations": { "example.test/touched": "true" } } })).await;
    }
    reads_reach(&proxy, before + 1).await;

    proxy.intercept(|request| {
        (request.is_watch() && request.path.ends_with("/pods")).then_some(Fault::Refuse(403))
    });
    proxy.cut_watches();
    reads_reach(&proxy, reads(&proxy) + 3).await;
    shop.ask(json!({ "approvals": [{ "wave": "rest" }] })).await;
    shop.reaches("Succeeded", "1 is verified").await;
}

#[tokio::test]
async fn many_rollouts_share_one_watch_where_the_hubs_account_may_watch_every_namespace() {
    let (shop, proxy) = Shop::with_proxy(&fleet().await.hub).await;
    // The other member has only the documented rights.
    let names = Vec::from_iter((0..8).map(|number| format!("web{number}")));
    let create = async |name: &String| {
        let deployment = format!("Deployment/{name}");
        tokio::join!(workload(&shop.members[0], &deployment), workload(&shop.members[1], &deployment));
        let target = json!({ "kind": "Deployment", "name": name });
        let waves = json!([{ "name": "all", "maxParallel": 2 }]);
        let spec = json!({ "release": { "version": "0" }, "clusters": {}, "target": target, "waves": waves, "gracePeriod": "0s" });
        shop.hub.create(&format!("FleetRollout/{name}"), json!({ "spec": spec })).await;
    };
    futures::future::join_all(names.iter().map(create)).await;
    for name in &names {
        reaches(&shop.hub, &format!("FleetRollout/{name}"), "Succeeded", "").await;
    }

    for (member, name) in shop.members.iter().zip(&names) {
        let rollout = format!("FleetRollout/{name}");
        let containers = json!([{ "name": "app", "image": "registry.example:5000/web:other" }]);
        let edit = json!({ "spec": { "template": { "spec": { "containers": containers } } } });
        member.patch_as("kubectl", &format!("Deployment/{name}"), edit).await;
        shop.hub.condition(&rollout, "InSync", "False Drifted").await;
    }
    let is_shared = |request: &Request| request.is_watch() && request.path == "/apis/apps/v1/deployments";
    eventually("the shared watch", async || (count(&proxy, is_shared) > 0).then_some(()).ok_or(())).await;
}

#[tokio::test]
async fn the_soft_limit_on_descriptors_is_raised_and_the_hard_one_is_named_when_it_is_reached() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let hub = Space::on(&plane).await;
    let mut command = std::process::Command::new("sh");
    let script = "ulimit -Sn 20 && ulimit -Hn 100 && exec $0 run --roles=fleet";
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_fairlead")])
        .env("NO_PROXY", "*")
        .env_remove("KUBERNETES_SERVICE_HOST");
    let operator = Operator::of(&mut command, plane.kubeconfig());
    let kubeconfig = std::fs::read_to_string(plane.kubeconfig()).unwrap();
    hub.create("Secret/shared", json!({ "stringData": { "kubeconfig": kubeconfig } })).await;
    for number in 0..100 {
        let member = format!("SveltosCluster/edge-{number}");
        hub.create(&member, json!({ "spec": { "kubeconfigName": "shared" } })).await;
        if number == 20 {
            hub.expect(&member, "/status/connectionStatus", json!("Healthy")).await;
        }
    }
    operator.logs("this process has run out of file descriptors").await;
}
