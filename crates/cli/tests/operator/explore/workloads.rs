use super::*;
use crate::fleet;

#[tokio::test]
async fn a_reload_with_a_pause() {
    explore("a reload with a pause", async |scene| {
        let space = &scene.space;
        let name = &*scene.space.name;
        let template = |web: &Value| json!([web["spec"]["paused"], web["spec"]["template"]["spec"]["containers"][0]["env"]]);
        scene.record("web", "Deployment", template).await;
        scene.trial.record("", space.plane, resource("ConfigMap"), Some(name), nothing).await;
        let story = async {
            space.configure("ConfigMap/settings", "one").await;
            let annotations = json!({ "reloader.stakater.com/auto": "true", "deployment.reloader.stakater.com/pause-period": "1s" });
            space.deploy("Deployment/web", annotations, &["ConfigMap/settings"]).await;
            space.until("ConfigMap", "a ledger", |pages| pages.to_string().contains("Deployment/")).await;
            space.configure("ConfigMap/settings", "two").await;
            space.until("Deployment/web", "been resumed", |web| web["metadata"]["generation"].as_i64() > Some(2) && web["spec"]["paused"] != true).await;
        };
        scene.play(&["run", "--roles=reload", "--reload-delay=50ms", "-n", name, "--namespaces", name], story).await;
    })
    .await;
}

#[tokio::test]
async fn a_fleet_rollout_and_its_rollback() {
    let members = fleet::member_planes().await;
    explore("a fleet rollout and its rollback", async |scene| {
        let hub = &scene.space;
        let trial = scene.trial;
        trial.mask("Pod web-[a-z0-9-]+");
        let phase = |rollout: &Value| {
            let is_notable = ["RollingBack", "RolledBack", "Halted", "Succeeded"].iter().any(|phase| rollout["status"]["phase"] == *phase);
            json!(is_notable.then(|| [&rollout["status"]["phase"], &rollout["status"]["run"]]))
        };
        scene.record("phase", "FleetRollout", phase).await;
        scene.record("", "FleetRun", nothing).await;
        scene.record("", "SveltosCluster", nothing).await;
        scene.record("", "FleetRecord", nothing).await;
        scene.record("", "FleetRecordPage", nothing).await;
        // How many writes a record takes depends on timing. A page has times in it, and the FleetRun shows the rest.
        trial.ignore("FleetRecord", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/spec/clusters");
        for (ring, plane) in members {
            let member = Space::named(plane, trial.namespace(plane).await);
            let front = trial.front(plane).await;
            fleet::stock(&member, "Deployment/web").await;
            member.patch("Deployment/web", json!({ "metadata": { "labels": { "ring": ring } } })).await;
            let image = |web: &Value| json!((web["metadata"]["generation"] != 1).then(|| [&web["metadata"]["labels"]["ring"], &web["spec"]["template"]["spec"]["containers"][0]["image"]]));
            trial.record("images", plane, resource("Deployment"), Some(&member.name), image).await;
            hub.configure(&format!("Secret/{ring}-sveltos-kubeconfig"), &std::fs::read_to_string(front.kubeconfig()).unwrap()).await;
            hub.create(&format!("SveltosCluster/{ring}"), json!({ "metadata": { "labels": { "ring": ring } }, "spec": {} })).await;
        }
        let story = async {
            let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod" }]);
            let spec = json!({ "release": { "version": "1-bad-prod" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "gracePeriod": "1s" });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            hub.expect("FleetRollout/web", "/status/phase", json!("RolledBack")).await;
        };
        scene.play(&["run", "--roles=fleet"], story).await;
    })
    .await;
}

#[tokio::test]
async fn a_service_with_a_migration_and_its_rollback() {
    let [_, (ring, plane)] = fleet::member_planes().await;
    explore("a service with a migration and its rollback", async |scene| {
        let hub = &scene.space;
        let trial = scene.trial;
        trial.mask("Pod (api|worker)-[a-z0-9-]+");
        trial.mask("web-migrate-[a-z0-9]+");
        // Either Deployment may be the first to fail.
        trial.mask("Deployment (api|worker): .*");
        scene.record("phase", "FleetRollout", |rollout| json!((rollout["status"]["phase"] == "RolledBack").then_some(true))).await;
        for kind in ["FleetRun", "SveltosCluster", "FleetRecord", "FleetRecordPage"] {
            scene.record("", kind, nothing).await;
        }
        trial.ignore("FleetRecord", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/spec/clusters");
        let member = Space::named(plane, trial.namespace(plane).await);
        let front = trial.front(plane).await;
        fleet::stock(&member, "Deployment/api").await;
        fleet::stock(&member, "Deployment/worker").await;
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "app", "image": "registry.example:5000/web:0" }] });
        let spec = json!({ "schedule": "0 0 1 1 *", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
        member.create("CronJob/report", json!({ "spec": spec })).await;
        let image = |object: &Value| {
            let spec = object.pointer("/spec/jobTemplate/spec").unwrap_or(&object["spec"]);
            json!((object["metadata"]["generation"] != 1).then(|| [&object["metadata"]["name"], &spec["template"]["spec"]["containers"][0]["image"]]))
        };
        let forward = |object: &Value| json!(object.to_string().contains("web:1-bad-prod").then(|| &object["metadata"]["name"]));
        trial.record("deployments", plane, resource("Deployment"), Some(&member.name), forward).await;
        trial.record("cronjobs", plane, resource("CronJob"), Some(&member.name), image).await;
        hub.configure(&format!("Secret/{ring}-sveltos-kubeconfig"), &std::fs::read_to_string(front.kubeconfig()).unwrap()).await;
        hub.create(&format!("SveltosCluster/{ring}"), json!({ "spec": {} })).await;
        let story = async {
            let targets = json!([{ "kind": "Deployment", "name": "api" }, { "kind": "Deployment", "name": "worker" }, { "kind": "CronJob", "name": "report" }]);
            let before = json!([{ "name": "migrate", "once": true, "job": { "image": "migrate", "args": ["0"] } }]);
            let spec = json!({ "release": { "version": "1-bad-prod" }, "clusters": {}, "targets": targets, "before": before, "gracePeriod": "1s" });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            hub.expect("FleetRollout/web", "/status/phase", json!("RolledBack")).await;
            let pods = member.get("Pod").await;
            let migrations = pods.as_array().unwrap().iter().filter(|pod| pod["spec"]["containers"][0]["image"] == "migrate");
            assert_eq!(migrations.count(), 1);
        };
        scene.play(&["run", "--roles=fleet"], story).await;
    })
    .await;
}

#[tokio::test]
async fn a_step_and_its_promotion() {
    explore_step("a step and its promotion", "Succeeded").await;
}

#[tokio::test]
async fn a_step_and_its_abort() {
    explore_step("a step and its abort", "RolledBack").await;
}

/// The abort is a person's rollback, once the canary has its weight.
async fn explore_step(name: &str, phase: &str) {
    let [_, (ring, plane)] = fleet::member_planes().await;
    fleet::steps::gateway().await;
    explore(name, async |scene| {
        let hub = &scene.space;
        let trial = scene.trial;
        scene.record("phase", "FleetRollout", |rollout| json!(["Succeeded", "RolledBack"].into_iter().find(|phase| rollout["status"]["phase"] == *phase))).await;
        for kind in ["FleetRun", "SveltosCluster", "FleetRecord", "FleetRecordPage"] {
            scene.record("", kind, nothing).await;
        }
        trial.ignore("FleetRecord", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/metadata/generation");
        trial.ignore("FleetRecordPage", "/spec/clusters");
        let member = Space::named(plane, trial.namespace(plane).await);
        let front = trial.front(plane).await;
        fleet::stock(&member, "Deployment/web").await;
        fleet::steps::expose(&member, "HTTPRoute/web").await;
        let image = |web: &Value| json!((web["metadata"]["name"] == "web").then(|| &web["spec"]["template"]["spec"]["containers"][0]["image"]));
        trial.record("images", plane, resource("Deployment"), Some(&member.name), image).await;
        trial.record("weights", plane, resource("HTTPRoute"), Some(&member.name), |route| json!(fleet::steps::weights(route))).await;
        trial.record("", plane, resource("Service"), Some(&member.name), nothing).await;
        // The abort may come before the step has been judged, or some way into its bake.
        for pointer in ["/status/series", "/status/clusters/0/bakedSince", "/status/clusters/0/bakedSeconds"] {
            trial.ignore("FleetRun", pointer);
        }
        trial.ignore("Service", "/spec/clusterIP");
        trial.ignore("Service", "/spec/clusterIPs");
        hub.configure(&format!("Secret/{ring}-sveltos-kubeconfig"), &std::fs::read_to_string(front.kubeconfig()).unwrap()).await;
        hub.create(&format!("SveltosCluster/{ring}"), json!({ "spec": {} })).await;
        let story = async {
            let steps = json!([{ "weight": 20, "bake": if phase == "Succeeded" { "1s" } else { "1h" } }]);
            let spec = json!({
                "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s",
                "traffic": { "httpRoute": "web", "settle": "0s" }, "waves": [{ "name": "all", "steps": steps }],
            });
            hub.create("FleetRollout/web", json!({ "spec": spec })).await;
            member.until("HTTPRoute/web", "a weight", |route| route["metadata"]["generation"].as_u64() >= Some(3)).await;
            if phase == "RolledBack" {
                hub.patch("FleetRun/web-1", json!({ "spec": { "rollback": { "by": "kim" } } })).await;
            }
            hub.expect("FleetRollout/web", "/status/phase", json!(phase)).await;
            fleet::steps::assert_no_canary(&member, "HTTPRoute/web").await;
        };
        scene.play(&["run", "--roles=fleet"], story).await;
    })
    .await;
}
