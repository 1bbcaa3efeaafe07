//! Several targets, other namespaces, digests and custom kinds, on real API servers.

use super::*;

/// Applies the Roles in the message of a run that waits for rights.
async fn grant_missing(hub: &TestNamespace<'_>, plane: &ControlPlane, text: &str) {
    let status = wait_for_phase(hub, ROLLOUT, "Waiting", text).await;
    plane.apply("", status["message"].as_str().unwrap().split_once(":\n").unwrap().1).await.unwrap();
}

/// Creates a FleetRollout that releases the version 2 to the hub itself.
async fn create_hub_rollout(hub: &TestNamespace<'_>, name: &str, mut spec: Value) {
    spec["gracePeriod"] = "1s".into();
    spec["release"]["version"] = "2".into();
    hub.create(name, json!({ "spec": spec })).await;
}

#[tokio::test]
async fn targets_in_two_namespaces_go_forward_and_back_as_one_and_plan_shows_each_field() {
    let (hub, other) = tokio::join!(
        TestNamespace::on(&shared_clusters().await.hub),
        TestNamespace::on(&shared_clusters().await.hub)
    );
    create_workload_with_rbac(&hub, WEB).await;
    create_workload(&other, "StatefulSet/worker").await;
    let targets = json!([
        { "kind": "Deployment", "name": "web" },
        { "kind": "StatefulSet", "name": "worker", "namespace": other.name },
        { "kind": "CronJob", "name": "report", "optional": true },
        { "kind": "HelmRelease", "name": "extras", "optional": true },
    ]);
    create_hub_rollout(
        &hub,
        ROLLOUT,
        json!({ "targets": targets, "waves": [{ "name": "all", "bake": "1h" }] }),
    )
    .await;
    grant_missing(&hub, hub.plane, "patch statefulsets").await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "has baked").await;
    assert_eq!([image_tag(&hub, WEB).await, image_tag(&other, "StatefulSet/worker").await], ["2", "2"]);
    hub.assert_cli("rollback web", 0, &[]).await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "").await;
    assert_eq!([image_tag(&hub, WEB).await, image_tag(&other, "StatefulSet/worker").await], ["0", "0"]);
    let worker = format!("StatefulSet {}/worker, container app: 0 → 2", other.name);
    hub.assert_cli("plan web", 0, &["/web, container app: 0 → 2", &worker]).await;

    other.plane.apply(&other.name, RELEASE_RBAC).await.unwrap();
    create_hub_rollout(&other, ROLLOUT, json!({ "target": { "kind": "StatefulSet", "name": "worker" } }))
        .await;
    wait_for_phase(
        &other,
        ROLLOUT,
        "Waiting",
        &format!("the older FleetRollout {}/web sets the same field", hub.name),
    )
    .await;
}

#[tokio::test]
async fn a_wait_for_the_version_from_before_the_first_release_does_not_end_while_one_target_has_another() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    create_workload(&hub, "StatefulSet/worker").await;
    let containers = json!([{ "name": "app", "image": "registry.example:5000/web:0.9" }]);
    hub.patch(
        "StatefulSet/worker",
        json!({ "spec": { "template": { "spec": { "containers": containers } } } }),
    )
    .await;
    let targets =
        json!([{ "kind": "Deployment", "name": "web" }, { "kind": "StatefulSet", "name": "worker" }]);
    create_hub_rollout(&hub, ROLLOUT, json!({ "targets": targets })).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;
    hub.assert_cli("rollback web", 0, &[]).await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "").await;
    hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    assert_eq!([image_tag(&hub, WEB).await, image_tag(&hub, "StatefulSet/worker").await], ["0", "0.9"]);
    hub.assert_cli("status web --wait --version 0 --timeout 2s", 4, &[]).await;
}

#[tokio::test]
async fn why_does_not_suggest_skipping_the_only_cluster() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    create_hub_rollout(&hub, ROLLOUT, json!({ "target": { "kind": "Deployment", "name": "wbe" } })).await;
    hub.wait_for(ROLLOUT, "/status/holds/0/reason", json!("TargetMissing")).await;
    let output = hub.assert_cli("why web", 0, &["to correct the target"]).await;
    assert!(!output.contains("fairlead skip"), "{output}");
}

#[tokio::test]
async fn fleetrollouts_conflict_only_if_they_come_to_the_same_container() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    let init = json!([{ "name": "init", "image": "registry.example:5000/web:0" }, { "name": "certs", "image": "certs:0" }]);
    hub.patch(WEB, json!({ "spec": { "template": { "spec": { "initContainers": init } } } })).await;
    let target =
        |field: &str, name: &str| json!({ "target": { "kind": "Deployment", "name": "web", field: name } });
    create_hub_rollout(&hub, ROLLOUT, json!({ "target": { "kind": "Deployment", "name": "web" } })).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;
    create_hub_rollout(&hub, "FleetRollout/x-certs", target("image", "certs")).await;
    wait_for_phase(&hub, "FleetRollout/x-certs", "Succeeded", "").await;
    create_hub_rollout(&hub, "FleetRollout/x-init", target("container", "init")).await;
    wait_for_phase(&hub, "FleetRollout/x-init", "Waiting", "the older FleetRollout web sets the same field")
        .await;
    let images = json!([{ "image": "registry.example:5000/web:2" }, { "image": "certs:2" }]);
    hub.wait_for(WEB, "/spec/template/spec/initContainers", images).await;
}

#[tokio::test]
async fn a_digest_is_asked_for_with_the_workloads_pull_secret_or_the_releases() {
    let Some(anonymous) = Registry::start_anonymous().await else { return };
    for tag in ["2", "3"] {
        anonymous.push(tag, &[("version", tag)]).await;
    }
    let users =
        anonymous.scratch.write("users", format!("reader:{}", bcrypt::hash("hunter2", 4).unwrap())).unwrap();
    let registry = anonymous
        .start_with_config(json!({ "auth": { "htpasswd": { "realm": "test", "path": users } } }))
        .await;
    let login = |password: &str| {
        let config = json!({ "auths": { &registry.host: { "username": "reader", "password": password } } });
        json!({ "stringData": { ".dockerconfigjson": config.to_string() } })
    };
    let fleet = TestFleet::on_shared_hub().await;
    let pinned = format!("{}:0@sha256:{}", registry.image(), "0".repeat(64));
    for member in &fleet.members {
        let pod = json!({ "containers": [{ "name": "app", "image": pinned }], "imagePullSecrets": [{ "name": "pull" }] });
        member.patch(WEB, json!({ "spec": { "template": { "spec": pod } } })).await;
    }
    fleet.create_rollout("2", json!({})).await;
    fleet.wait_for_phase("Waiting", "401 Unauthorized; check that spec.release.pullSecrets").await;
    // Production has no login, and needs none.
    fleet.members[0].create("Secret/pull", login("hunter2")).await;
    fleet.wait_for_phase("Succeeded", "").await;
    let image = async |member: usize| fleet.members[member].get(WEB).await.pointer(IMAGE).unwrap().clone();
    assert!(image(0).await == image(1).await && image(0).await.as_str().unwrap().contains(":2@sha256:"));

    fleet.members[0].patch("Secret/pull", login("expired")).await;
    fleet.hub.create("Secret/pull", login("hunter2")).await;
    let release = json!({ "version": "3", "pullSecrets": [{ "name": "pull" }] });
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": release } })).await;
    fleet.wait_for_phase("Succeeded", "3 is verified").await;
    fleet.hub.assert_cli("rollback web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "to 2").await;
    fleet.hub.assert_cli("rollback web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "2 was rolled back").await;
    assert_eq!([image(0).await, image(1).await], [&*pinned; 2]);
    assert!(!shared_clusters().await.operator.process.log().contains("hunter2"));
}

#[tokio::test]
async fn a_custom_kind_is_judged_by_cel_and_not_by_a_status_that_may_be_of_the_release_before() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    hub.install_crd("Database", StatusSubresource::Enabled).await;
    hub.plane.apply(&hub.name, RELEASE_RBAC).await.unwrap();
    let database = "Database/orders";
    hub.create(database, json!({ "spec": { "image": "mirror.example/postgres:1" } })).await;
    let report = async |version: &str, phase: &str| {
        let conditions = json!([{ "type": "Ready", "status": "True" }]);
        hub.set_status(database, json!({ "version": version, "phase": phase, "conditions": conditions }))
            .await;
    };
    report("1", "Ready").await;
    let mut spec = documented_spec(include_str!("../../../../../docs/targets.md"), "database");
    let health = spec["target"]["health"].take();
    spec["clusters"].take();
    create_hub_rollout(&hub, ROLLOUT, spec).await;
    grant_missing(&hub, hub.plane, "patch databases").await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "give the target a health").await;
    hub.patch(ROLLOUT, json!({ "spec": { "target": { "health": { "healthy": "resource.(" } } } })).await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "health.healthy cannot be evaluated").await;
    assert_eq!(hub.get(database).await["metadata"]["generation"], 1);

    hub.patch(ROLLOUT, json!({ "spec": { "target": { "health": health } } })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "health.healthy is not true").await;
    hub.wait_for(database, "/spec/image", json!("registry.example/postgres:2")).await;
    report("2", "Ready").await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;
    hub.assert_cli("pin web 3", 0, &[]).await;
    hub.wait_for(database, "/spec/image", json!("registry.example/postgres:3")).await;
    report("3", "Failed").await;
    hub.wait_for(database, "/spec/image", json!("registry.example/postgres:2")).await;
    report("2", "Ready").await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "health.failed is true").await;
    hub.assert_cli("rollback web", 0, &[]).await;
    hub.wait_for(database, "/spec/image", json!("mirror.example/postgres:1")).await;
}

#[tokio::test]
async fn a_custom_kind_fails_with_the_pods_that_it_owns_whatever_it_reports() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    hub.install_crd("Database", StatusSubresource::Enabled).await;
    create_workload_with_rbac(&hub, WEB).await;
    hub.create("Database/orders", json!({ "spec": { "version": "0" } })).await;
    let uid = hub.get("Database/orders").await["metadata"]["uid"].take();
    let owner = json!({ "apiVersion": "db.example/v1", "kind": "Database", "name": "orders", "uid": uid });
    hub.patch(WEB, json!({ "metadata": { "ownerReferences": [owner] } })).await;
    let target = json!({ "apiVersion": "db.example/v1", "kind": "Database", "name": "orders", "path": "spec.version" });
    create_hub_rollout(&hub, ROLLOUT, json!({ "target": target })).await;
    grant_missing(&hub, hub.plane, "patch databases").await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "none of its workloads has 2").await;
    let deploy = async |tag: &str| {
        hub.edit(WEB, |web| {
            *web.pointer_mut(IMAGE).unwrap() = format!("registry.example:5000/web:{tag}").into()
        })
        .await;
    };
    deploy("2-bad-hub").await;
    hub.wait_for("Database/orders", "/spec/version", json!("0")).await;
    deploy("0").await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "Deployment web: container app").await;
}

#[tokio::test]
async fn an_application_on_the_hub_waits_for_its_application_set_and_for_workloads_in_the_right_cluster() {
    let fleet = TestFleet::on_shared_hub().await;
    let hub = &fleet.hub;
    hub.install_crd("Application", StatusSubresource::Disabled).await;
    hub.plane.apply(&hub.name, RELEASE_RBAC).await.unwrap();
    let application = "Application/shop-canary";
    let owner =
        json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "shop", "uid": "0" });
    let resources = json!([{ "group": "apps", "version": "v1", "kind": "Deployment", "namespace": hub.name, "name": "web" }]);
    let body =
        json!({ "spec": { "source": { "targetRevision": "1" } }, "status": { "resources": resources } });
    hub.create(application, body).await;
    hub.patch(application, json!({ "metadata": { "ownerReferences": [owner] } })).await;
    let track = async |name: &str| {
        let id = format!("{name}:apps/Deployment:{}/web", hub.name);
        fleet.members[0]
            .patch(WEB, json!({ "metadata": { "annotations": { "argocd.argoproj.io/tracking-id": id } } }))
            .await;
    };
    track("shop-prod").await;

    // kubectl turns the key `on` into `true`.
    let manifest = "apiVersion: fairlead.dev/v1alpha1\nkind: FleetRollout\nmetadata: {name: web}\nspec:\n  release: {version: '2'}\n  \
                    clusters: {matchLabels: {ring: canary}}\n  target: {kind: Application, name: shop-$(CLUSTER), on: hub}\n";
    let scratch = Scratch::new().unwrap();
    let file = scratch.write("web.yaml", manifest).unwrap();
    let mut kubectl = hub.plane.kubectl().await.unwrap();
    assert_eq!(run_to_end(kubectl.args(["-n", &hub.name, "apply", "-f"]).arg(&file)).0, 0);
    fleet.wait_for_phase("Waiting", "does not deploy the Deployment web of this cluster").await;
    track("shop-canary").await;
    fleet.wait_for_phase("Waiting", "the ApplicationSet shop manages the field").await;
    hub.assert_cli(
        &format!("plan -f {}", file.display()),
        0,
        &["on the hub: 1 → 2", "ignoreApplicationDifferences"],
    )
    .await;
    hub.patch(ROLLOUT, json!({ "spec": { "target": { "takeOver": true } } })).await;
    hub.wait_for(application, "/spec/source/targetRevision", json!("2")).await;
    fleet.wait_for_phase("Progressing", "Argo CD has not compared its present spec").await;
}

#[tokio::test]
async fn plan_names_an_optional_target_that_is_missing_and_holds_if_no_target_is_left() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    let misspelt = json!({ "kind": "Deployment", "name": "wbe", "optional": true });
    let targets = json!([{ "kind": "Deployment", "name": "web" }, misspelt]);
    let before = json!([{ "name": "schema", "once": true, "job": { "image": "migrate" } }]);
    let spec = json!({ "release": { "version": "1" }, "paused": true, "targets": targets, "before": before });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    let expected = [
        "first the Job schema, in one cluster only",
        "wbe does not exist, and is left out. Did you mean web?",
    ];
    hub.assert_cli("plan web --strict", 0, &expected).await;
    hub.patch(ROLLOUT, json!({ "spec": { "targets": [misspelt] } })).await;
    hub.assert_cli("plan web --strict", 3, &["none of the targets exists"]).await;
}
