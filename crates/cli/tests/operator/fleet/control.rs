//! Rights, approvals, holds and bad input.

use super::*;

#[tokio::test]
async fn an_account_without_rights_changes_nothing_and_is_told_the_role_that_it_needs() {
    // Production's kubeconfig is an administrator's.
    let (fleet, _proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let prod = &fleet.members[1];
    prod.delete("RoleBinding/fairlead-release").await;
    fleet.create_rollout("1", json!({ "timeout": "5s", "checks": [{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }] })).await;
    let status = fleet
        .wait_for_phase(
            "Waiting",
            &format!("in prod, system:serviceaccount:{}:fairlead-release may not list events", prod.name),
        )
        .await;
    assert_eq!(fleet.tags().await, ["1", "0"]);
    assert_eq!(prod.get("Job").await, json!([]));
    fleet.hub.wait_for_condition(ROLLOUT, "Stalled", "True Refused").await;
    prod.plane.apply("", suggested_rbac(&status)).await.unwrap();
    fleet.wait_for_phase("Succeeded", "").await;

    fleet
        .hub
        .patch(ROLLOUT, json!({ "spec": { "serviceAccountName": "default", "release": { "version": "2" } } }))
        .await;
    let status = fleet
        .wait_for_phase(
            "Waiting",
            "in canary, system:serviceaccount:fairlead:hub may not impersonate serviceaccounts",
        )
        .await;
    fleet.members[0].plane.apply("", suggested_rbac(&status)).await.unwrap();
    fleet.wait_for_phase("Waiting", ":default may not list events").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}

#[tokio::test]
async fn without_impersonation_the_kubeconfigs_own_rights_are_used() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let (fleet, _proxy) = TestFleet::with_proxy(&hub).await;
    let _operator = Operator::spawn(hub.kubeconfig(), &["run", "--roles=fleet", "--no-impersonation"]);
    let prod = json!({ "clusters": { "matchLabels": { "ring": "prod" } }, "waves": [], "serviceAccountName": "nobody" });
    fleet.create_rollout("1", prod).await;
    fleet.wait_for_phase("Succeeded", "").await;
    assert_eq!(fleet.tags().await, ["0", "1"]);
}

#[tokio::test]
async fn a_freeze_a_pause_and_an_approval_each_hold_the_run_and_a_rollback_ignores_them() {
    let fleet = TestFleet::on_shared_hub().await;
    let always = json!({ "rolloutSelector": { "matchLabels": { "team": "shop" } }, "action": "Deny", "rules": [{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }] });
    fleet.hub.create("RolloutSchedule/stocktaking", json!({ "spec": always })).await;
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod", "approval": true }]);
    fleet.create_rollout("1", json!({ "paused": true, "waves": waves })).await;
    fleet.wait_for_phase("Waiting", "spec.paused is set").await;
    fleet
        .hub
        .patch(ROLLOUT, json!({ "metadata": { "labels": { "team": "shop" } }, "spec": { "paused": false } }))
        .await;
    fleet.wait_for_phase("Waiting", "the RolloutSchedule stocktaking is closed").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.hub.patch("RolloutSchedule/stocktaking", json!({ "spec": { "action": "Allow" } })).await;
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    fleet.hub.wait_for_condition(ROLLOUT, "Reconciling", "True ApprovalNeeded").await;
    assert_eq!(fleet.tags().await, ["1", "0"]);
    fleet.patch_latest_run(json!({ "approvals": [{ "wave": "prod", "by": "kim" }] })).await;
    fleet.wait_for_phase("Succeeded", "").await;

    fleet.release("2").await;
    fleet.wait_for_phase("Waiting", "2 waits: wave prod needs an approval").await;
    fleet.hub.patch("RolloutSchedule/stocktaking", json!({ "spec": { "action": "Deny" } })).await;
    fleet.patch_latest_run(json!({ "rollback": { "by": "kim" } })).await;
    fleet.wait_for_phase("RolledBack", "kim asked for it").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}

#[tokio::test]
async fn a_field_that_another_manager_or_an_older_rollout_has_is_not_fought_over() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "waves": [{ "name": "all", "maxParallel": 2, "bake": "1h" }] })).await;
    fleet.wait_for_phase("Progressing", "has baked").await;
    let original = json!({ "spec": { "template": { "spec": { "containers": [{ "name": "app", "image": "registry.example:5000/web:0" }] } } } });
    fleet.members[0].patch_as("argocd-controller", WEB, original).await;
    fleet.wait_for_phase("Waiting", r#"in canary, argocd-controller has set the field to "0""#).await;

    let spec = json!({ "release": { "version": "9" }, "clusters": { "matchLabels": { "ring": "prod" } }, "target": { "kind": "Deployment", "name": "web", "container": "app" } });
    fleet.hub.create("FleetRollout/younger", json!({ "spec": spec })).await;
    wait_for_phase(
        &fleet.hub,
        "FleetRollout/younger",
        "Waiting",
        "the older FleetRollout web sets the same field in prod",
    )
    .await;
    assert_eq!(fleet.tags().await, ["0", "1"]);
    fleet.hub.delete(ROLLOUT).await;
    wait_for_phase(&fleet.hub, "FleetRollout/younger", "Succeeded", "").await;
    assert_eq!(fleet.tags().await, ["0", "9"]);
}

#[tokio::test]
async fn what_makes_no_sense_is_refused_at_admission_with_the_remedy() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let query = json!({ "source": "main", "query": "up" });
    for (spec, expected) in [
        (json!({ "release": {} }), "set version, imagePolicy, registry or after"),
        (json!({ "release": { "imagePolicy": "a", "registry": { "image": "a" } } }), "not both"),
        (json!({ "release": { "version": "1; rm" } }), "spec.release.version in body should match"),
        (json!({ "waves": [{ "name": "a" }, { "name": "a" }] }), "two waves have the same name"),
        (json!({ "waves": [{ "name": "a", "take": "150%" }] }), "a whole percentage from 0% to 100%"),
        (json!({ "waves": [{ "name": "a", "maxParallel": "2" }] }), "a whole percentage from 0% to 100%"),
        (json!({ "waves": [{ "name": "a", "maxFailed": -1 }] }), "write a number of clusters"),
        (json!({ "waves": [{ "name": "a", "bake": "1w" }] }), "write a duration such as 90s"),
        (json!({ "target": { "kind": "Kustomization", "name": "a" } }), "a Kustomization needs a variable"),
        (json!({ "checks": [{ "name": "a" }] }), "set exactly one of"),
        (json!({ "checks": [{ "name": "a", "prometheus": query }] }), "set min, max or both"),
    ] {
        let mut whole =
            json!({ "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" } });
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let rollout = json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "FleetRollout", "metadata": { "name": "web" }, "spec": whole });
        let refusal = format!("{:?}", hub.plane.apply(&hub.name, &rollout.to_string()).await);
        assert!(refusal.contains(expected), "{spec}: {refusal}");
    }
}

#[tokio::test]
async fn the_mistakes_that_pass_admission_show_in_status_and_write_nothing() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "paused": true })).await;
    let query = |source: &str, query: &str| json!([{ "name": "c", "prometheus": { "source": source, "query": query, "max": 1 } }]);
    let misspelt =
        json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canry" } } }, { "name": "prod" }]);
    for (spec, expected) in [
        (
            json!({ "paused": false, "clusters": { "matchLabels": { "a b": "c" } } }),
            "spec.clusters is invalid",
        ),
        (
            json!({ "clusters": { "matchLabels": null }, "checks": query("other", "up") }),
            r#"no Prometheus "other"; it has [main]"#,
        ),
        (json!({ "checks": query("main", "up > $(VERSION)") }), "must stand inside quotes"),
        (
            json!({ "checks": [{ "name": "c", "healthCheck": "absent" }] }),
            "the hub has no HealthCheck absent",
        ),
        (json!({ "checks": null, "waves": misspelt }), "wave canary has no cluster"),
        (json!({ "waves": null, "target": { "container": "other" } }), "has no container other, but app"),
        (json!({ "timeout": "1s", "target": { "name": "absent" } }), "/absent does not exist"),
    ] {
        fleet.hub.patch(ROLLOUT, json!({ "spec": spec })).await;
        fleet.wait_for_phase("Waiting", expected).await;
    }
    for member in &fleet.members {
        assert_eq!(member.get(WEB).await["metadata"]["generation"], 1);
    }
}
