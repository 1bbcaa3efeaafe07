//! The requests that a member gets while nothing changes in it.

use fairlead_testkit::{Fault, Request};

use super::*;

fn count(proxy: &Proxy, is_counted: impl Fn(&Request) -> bool) -> usize {
    proxy.requests().iter().filter(|request| is_counted(request)).count()
}

fn reads(proxy: &Proxy) -> usize {
    count(proxy, |request| request.path.ends_with("/deployments/web"))
}

async fn wait_for_reads(proxy: &Proxy, least: usize) {
    eventually("further reads", async || {
        let reads = reads(proxy);
        if reads >= least { Ok(()) } else { Err(reads) }
    })
    .await;
}

#[tokio::test]
async fn a_verified_cluster_that_waits_is_read_when_a_pod_changes_and_polled_only_if_its_watch_fails() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let first = json!({ "name": "first", "selector": { "matchLabels": { "ring": "prod" } } });
    fleet.create_rollout("1", json!({ "waves": [first, { "name": "rest", "approval": true }] })).await;
    fleet.wait_for_phase("Waiting", "wave rest needs an approval").await;

    // Probes are as frequent as polls would be, so three probes without a read show that the member is not polled.
    eventually_within(WAIT_LIMIT, "three probes without a read", async || {
        let requests = proxy.requests();
        let since = requests.iter().rev().take_while(|request| !request.path.ends_with("/deployments/web"));
        let probes = since.filter(|request| request.path == "/version").count();
        if probes >= 3 { Ok(()) } else { Err(probes) }
    })
    .await;

    let before = reads(&proxy);
    let prod = &fleet.members[1];
    for pod in prod.get("Pod").await.as_array().unwrap() {
        let name = format!("Pod/{}", pod["metadata"]["name"].as_str().unwrap());
        prod.patch(&name, json!({ "metadata": { "annotations": { "example.test/touched": "true" } } })).await;
    }
    wait_for_reads(&proxy, before + 1).await;

    proxy.intercept(|request| {
        (request.is_watch() && request.path.ends_with("/pods")).then_some(Fault::Refuse(403))
    });
    proxy.cut_watches();
    wait_for_reads(&proxy, reads(&proxy) + 3).await;
    fleet.patch_latest_run(json!({ "approvals": [{ "wave": "rest" }] })).await;
    fleet.wait_for_phase("Succeeded", "1 is verified").await;
}

#[tokio::test]
async fn many_rollouts_share_one_watch_where_the_hubs_account_may_watch_every_namespace() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    // The other member has only the documented rights.
    let names = Vec::from_iter((0..8).map(|number| format!("web{number}")));
    let create = async |name: &String| {
        let deployment = format!("Deployment/{name}");
        tokio::join!(
            create_workload(&fleet.members[0], &deployment),
            create_workload(&fleet.members[1], &deployment)
        );
        let target = json!({ "kind": "Deployment", "name": name });
        let waves = json!([{ "name": "all", "maxParallel": 2 }]);
        let spec = json!({ "release": { "version": "0" }, "clusters": {}, "target": target, "waves": waves, "gracePeriod": "0s" });
        fleet.hub.create(&format!("FleetRollout/{name}"), json!({ "spec": spec })).await;
    };
    futures::future::join_all(names.iter().map(create)).await;
    for name in &names {
        wait_for_phase(&fleet.hub, &format!("FleetRollout/{name}"), "Succeeded", "").await;
    }

    for (member, name) in fleet.members.iter().zip(&names) {
        let rollout = format!("FleetRollout/{name}");
        let containers = json!([{ "name": "app", "image": "registry.example:5000/web:other" }]);
        let edit = json!({ "spec": { "template": { "spec": { "containers": containers } } } });
        member.patch_as("kubectl", &format!("Deployment/{name}"), edit).await;
        fleet.hub.wait_for_condition(&rollout, "InSync", "False Drifted").await;
    }
    let is_shared = |request: &Request| request.is_watch() && request.path == "/apis/apps/v1/deployments";
    eventually("the shared watch", async || (count(&proxy, is_shared) > 0).then_some(()).ok_or(())).await;
}

#[tokio::test]
async fn the_soft_limit_on_descriptors_is_raised_and_the_hard_one_is_named_when_it_is_reached() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let hub = TestNamespace::on(&plane).await;
    let mut command = std::process::Command::new("sh");
    let script = "ulimit -Sn 20 && ulimit -Hn 100 && exec $0 run --roles=fleet";
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_fairlead")])
        .env("NO_PROXY", "*")
        .env_remove("KUBERNETES_SERVICE_HOST");
    let operator = Operator::from_command(&mut command, plane.kubeconfig());
    let kubeconfig = std::fs::read_to_string(plane.kubeconfig()).unwrap();
    hub.create("Secret/shared", json!({ "stringData": { "kubeconfig": kubeconfig } })).await;
    for number in 0..100 {
        let member = format!("SveltosCluster/edge-{number}");
        hub.create(&member, json!({ "spec": { "kubeconfigName": "shared" } })).await;
        if number == 20 {
            hub.wait_for(&member, "/status/connectionStatus", json!("Healthy")).await;
        }
    }
    operator.wait_for_log("this process has run out of file descriptors").await;
}
