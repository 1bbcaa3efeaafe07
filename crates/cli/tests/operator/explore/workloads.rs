use fairlead_testkit::Proxy;

use super::*;
use crate::fleet;

/// Makes the runs, the members and the record part of the end state.
async fn record_fleet_objects(cluster: &TrialCluster<'_>) {
    for kind in ["FleetRun", "SveltosCluster", "FleetRecord", "FleetRecordPage"] {
        cluster.record("", kind, no_effect).await;
    }
    // How many writes a record takes depends on timing. A page has times in it, and the FleetRun shows the rest.
    cluster.trial.ignore("FleetRecord", "/metadata/generation");
    cluster.trial.ignore("FleetRecordPage", "/metadata/generation");
    cluster.trial.ignore("FleetRecordPage", "/spec/clusters");
}

/// Makes the hub reach the member `ring` through this proxy.
async fn store_kubeconfig(hub: &TestNamespace<'_>, ring: &str, proxy: &Proxy) {
    let kubeconfig = std::fs::read_to_string(proxy.kubeconfig()).unwrap();
    hub.set_config(&format!("Secret/{ring}-sveltos-kubeconfig"), &kubeconfig).await;
}

#[tokio::test]
async fn a_reload_with_a_pause() {
    let scenario = async |cluster: &TrialCluster<'_>| {
        let ns = &cluster.ns;
        let name = &*cluster.ns.name;
        let template = |web: &Value| {
            json!([web["spec"]["paused"], web["spec"]["template"]["spec"]["containers"][0]["env"]])
        };
        cluster.record("web", "Deployment", template).await;
        cluster.trial.record("", ns.plane, resource("ConfigMap"), Some(name), no_effect).await;
        let actions = async {
            ns.set_config("ConfigMap/settings", "one").await;
            let annotations = json!({ "reloader.stakater.com/auto": "true", "deployment.reloader.stakater.com/pause-period": "1s" });
            ns.deploy("Deployment/web", annotations, &["ConfigMap/settings"]).await;
            ns.wait_until("ConfigMap", "a ledger", |pages| pages.to_string().contains("Deployment/")).await;
            ns.set_config("ConfigMap/settings", "two").await;
            ns.wait_until("Deployment/web", "been resumed", |web| {
                web["metadata"]["generation"].as_i64() > Some(2) && web["spec"]["paused"] != true
            })
            .await;
        };
        cluster
            .play(
                &["run", "--roles=reload", "--reload-delay=50ms", "-n", name, "--namespaces", name],
                actions,
            )
            .await;
    };
    explore("a reload with a pause", scenario).await;
}

#[tokio::test]
async fn a_fleet_rollout_and_its_rollback() {
    let members = fleet::member_planes().await;
    let scenario = async |cluster: &TrialCluster<'_>| {
        let hub = &cluster.ns;
        let trial = cluster.trial;
        trial.mask("Pod web-[a-z0-9-]+");
        let phase = |rollout: &Value| {
            let is_notable = ["RollingBack", "RolledBack", "Halted", "Succeeded"]
                .iter()
                .any(|phase| rollout["status"]["phase"] == *phase);
            json!(is_notable.then(|| [&rollout["status"]["phase"], &rollout["status"]["run"]]))
        };
        cluster.record("phase", "FleetRollout", phase).await;
        record_fleet_objects(cluster).await;
        for (ring, plane) in members {
            let member = TestNamespace::named(plane, trial.namespace(plane).await);
            let proxy = trial.front(plane).await;
            fleet::create_workload_with_rbac(&member, "Deployment/web").await;
            member.patch("Deployment/web", json!({ "metadata": { "labels": { "ring": ring } } })).await;
            let image = |web: &Value| {
                let is_changed = web["metadata"]["generation"] != 1;
                let image = &web["spec"]["template"]["spec"]["containers"][0]["image"];
                json!(is_changed.then(|| [&web["metadata"]["labels"]["ring"], image]))
            };
            trial.record("images", plane, resource("Deployment"), Some(&member.name), image).await;
            store_kubeconfig(hub, ring, &proxy).await;
            hub.create(
                &format!("SveltosCluster/{ring}"),
                json!({ "metadata": { "labels": { "ring": ring } }, "spec": {} }),
            )
            .await;
        }
        let actions = async {
            let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod" }]);
            let spec = json!({ "release": { "version": "1-bad-prod" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "gracePeriod": "1s" });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            hub.wait_for("FleetRollout/web", "/status/phase", json!("RolledBack")).await;
        };
        cluster.play(&["run", "--roles=fleet"], actions).await;
    };
    explore("a fleet rollout and its rollback", scenario).await;
}

#[tokio::test]
async fn a_service_with_a_migration_and_its_rollback() {
    let [_, (ring, plane)] = fleet::member_planes().await;
    let scenario = async |cluster: &TrialCluster<'_>| {
        let hub = &cluster.ns;
        let trial = cluster.trial;
        trial.mask("Pod (api|worker)-[a-z0-9-]+");
        trial.mask("web-migrate-[a-z0-9]+");
        // Either Deployment may be the first to fail.
        trial.mask("Deployment (api|worker): .*");
        cluster
            .record("phase", "FleetRollout", |rollout| {
                json!((rollout["status"]["phase"] == "RolledBack").then_some(true))
            })
            .await;
        record_fleet_objects(cluster).await;
        let member = TestNamespace::named(plane, trial.namespace(plane).await);
        let proxy = trial.front(plane).await;
        fleet::create_workload_with_rbac(&member, "Deployment/api").await;
        fleet::create_workload_with_rbac(&member, "Deployment/worker").await;
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "app", "image": "registry.example:5000/web:0" }] });
        let spec =
            json!({ "schedule": "0 0 1 1 *", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
        member.create("CronJob/report", json!({ "spec": spec })).await;
        let image = |object: &Value| {
            let spec = object.pointer("/spec/jobTemplate/spec").unwrap_or(&object["spec"]);
            let is_changed = object["metadata"]["generation"] != 1;
            let image = &spec["template"]["spec"]["containers"][0]["image"];
            json!(is_changed.then(|| [&object["metadata"]["name"], image]))
        };
        let forward = |object: &Value| {
            json!(object.to_string().contains("web:1-bad-prod").then(|| &object["metadata"]["name"]))
        };
        trial.record("deployments", plane, resource("Deployment"), Some(&member.name), forward).await;
        trial.record("cronjobs", plane, resource("CronJob"), Some(&member.name), image).await;
        store_kubeconfig(hub, ring, &proxy).await;
        hub.create(&format!("SveltosCluster/{ring}"), json!({ "spec": {} })).await;
        let actions = async {
            let targets = json!([{ "kind": "Deployment", "name": "api" }, { "kind": "Deployment", "name": "worker" }, { "kind": "CronJob", "name": "report" }]);
            let before =
                json!([{ "name": "migrate", "once": true, "job": { "image": "migrate", "args": ["0"] } }]);
            let spec = json!({ "release": { "version": "1-bad-prod" }, "clusters": {}, "targets": targets, "before": before, "gracePeriod": "1s" });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            hub.wait_for("FleetRollout/web", "/status/phase", json!("RolledBack")).await;
            let pods = member.get("Pod").await;
            let migrations = pods
                .as_array()
                .unwrap()
                .iter()
                .filter(|pod| pod["spec"]["containers"][0]["image"] == "migrate");
            assert_eq!(migrations.count(), 1);
        };
        cluster.play(&["run", "--roles=fleet"], actions).await;
    };
    explore("a service with a migration and its rollback", scenario).await;
}

#[tokio::test]
async fn a_step_and_its_promotion() {
    explore_step("a step and its promotion", "Succeeded").await;
}

#[tokio::test]
async fn a_step_and_its_abort() {
    explore_step("a step and its abort", "RolledBack").await;
}

/// Explores a canary step that ends in `phase`. For `RolledBack`, a user rolls back once the canary has its weight.
async fn explore_step(name: &str, phase: &str) {
    let [_, (ring, plane)] = fleet::member_planes().await;
    fleet::steps::start_gateway().await;
    let scenario = async |cluster: &TrialCluster<'_>| {
        let hub = &cluster.ns;
        let trial = cluster.trial;
        let final_phase = |rollout: &Value| {
            json!(["Succeeded", "RolledBack"].into_iter().find(|phase| rollout["status"]["phase"] == *phase))
        };
        cluster.record("phase", "FleetRollout", final_phase).await;
        record_fleet_objects(cluster).await;
        let member = TestNamespace::named(plane, trial.namespace(plane).await);
        let proxy = trial.front(plane).await;
        fleet::create_workload_with_rbac(&member, "Deployment/web").await;
        fleet::steps::expose(&member, "HTTPRoute/web").await;
        let image = |web: &Value| {
            let is_stable = web["metadata"]["name"] == "web";
            json!(is_stable.then(|| &web["spec"]["template"]["spec"]["containers"][0]["image"]))
        };
        trial.record("images", plane, resource("Deployment"), Some(&member.name), image).await;
        trial
            .record("weights", plane, resource("HTTPRoute"), Some(&member.name), |route| {
                json!(fleet::steps::weights(route))
            })
            .await;
        trial.record("", plane, resource("Service"), Some(&member.name), no_effect).await;
        // The abort may come before the step has been judged, or some way into its bake.
        for pointer in ["/status/series", "/status/clusters/0/bakedSince", "/status/clusters/0/bakedSeconds"]
        {
            trial.ignore("FleetRun", pointer);
        }
        trial.ignore("Service", "/spec/clusterIP");
        trial.ignore("Service", "/spec/clusterIPs");
        store_kubeconfig(hub, ring, &proxy).await;
        hub.create(&format!("SveltosCluster/{ring}"), json!({ "spec": {} })).await;
        let actions = async {
            let steps = json!([{ "weight": 20, "bake": if phase == "Succeeded" { "1s" } else { "1h" } }]);
            let spec = json!({
                "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s",
                "traffic": { "httpRoute": "web", "settle": "0s" }, "waves": [{ "name": "all", "steps": steps }],
            });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            member
                .wait_until("HTTPRoute/web", "a weight", |route| {
                    route["metadata"]["generation"].as_u64() >= Some(3)
                })
                .await;
            if phase == "RolledBack" {
                hub.patch("FleetRun/web-1", json!({ "spec": { "rollback": { "by": "kim" } } })).await;
            }
            hub.wait_for("FleetRollout/web", "/status/phase", json!(phase)).await;
            fleet::steps::assert_no_canary(&member, "HTTPRoute/web").await;
        };
        cluster.play(&["run", "--roles=fleet"], actions).await;
    };
    explore(name, scenario).await;
}
