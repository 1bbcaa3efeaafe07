//! Which changes restart a workload, and how often.

use super::*;

// printf key=two | sha1sum
pub(super) const SHA1_OF_TWO: &str = "68905cce09c6c98a2611d094ef042696e983d2f8";

#[tokio::test]
async fn changes_close_together_give_one_replica_set_and_nothing_else_gives_any() {
    let fixture = ReloadFixture::new().await;
    let objects = ["ConfigMap/app.settings", "Secret/app.settings"];
    for object in objects {
        fixture.set_config(object, "one").await;
    }
    fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &objects).await;
    fixture.deploy("Deployment/silent", json!({}), &objects).await;
    let operator = fixture.start_operator(&["--reload-delay=2s"]).await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    fixture
        .ns
        .patch(objects[0], json!({ "metadata": { "labels": { "a": "b" }, "annotations": { "a": "b" } } }))
        .await;
    fixture.deploy("Deployment/new", json!({ AUTO: "true" }), &["ConfigMap/late"]).await;
    fixture.wait_for_ledger_page("Deployment/new").await;
    fixture.set_config("ConfigMap/late", "one").await;
    fixture.assert_restarts("web", 0).await;

    for object in objects {
        fixture.set_config(object, "two").await;
    }
    fixture.assert_restarts("web", 1).await;
    let variables = fixture.env_vars("Deployment/web").await;
    assert_eq!(variables[0], format!("STAKATER_APP_SETTINGS_CONFIGMAP={SHA1_OF_TWO}"));
    assert!(variables[1].starts_with("STAKATER_APP_SETTINGS_SECRET=") && variables.len() == 2);
    let event = fixture.ns.wait_for_event("Reloaded", "ConfigMap/app.settings, Secret/app.settings").await;
    assert_eq!(event["involvedObject"]["name"], "web");
    assert!(metric(&operator, "fairlead_reload_restarts_total").await > 0);
    for untouched in ["Deployment/silent", "Deployment/new"] {
        assert_eq!(fixture.ns.get(untouched).await["metadata"]["generation"], 1);
    }
}

#[tokio::test]
async fn what_changed_while_it_was_down_restarts_once_and_a_new_leader_restarts_nothing() {
    let fixture = ReloadFixture::new().await;
    for name in ["a", "b", "c"] {
        fixture.set_config(&format!("ConfigMap/{name}"), "one").await;
        fixture
            .deploy(&format!("Deployment/{name}"), json!({ AUTO: "true" }), &[&format!("ConfigMap/{name}")])
            .await;
    }
    // stakater's Reloader has restarted `b` before, and then missed a change.
    let stale = json!([{ "name": "STAKATER_B_CONFIGMAP", "value": "0123" }]);
    fixture
        .ns
        .edit("Deployment/b", |b| b["spec"]["template"]["spec"]["containers"][0]["env"] = stale.clone())
        .await;
    let first = fixture.start_operator(&[]).await;
    for name in ["a", "b", "c"] {
        fixture.wait_for_ledger_page(&format!("Deployment/{name}")).await;
    }
    drop(first);
    let untouched = fixture.ns.get("Deployment/b").await["metadata"]["generation"].clone();
    fixture.set_config("ConfigMap/a", "two").await;
    fixture.ns.delete("ConfigMap/b").await;
    fixture.set_config("ConfigMap/b", "one").await;
    fixture.ns.delete("Deployment/c").await;

    let admin = fixture.ns.plane.kubeconfig();
    let leader = fixture.start_operator_with(admin, &["--leader-elect"]).await;
    fixture.assert_restarts("a", 1).await;
    let _next = fixture.start_operator_with(admin, &["--leader-elect"]).await;
    leader.signal(Signal::TERM);
    let holder = fixture.operator_ns.get("Lease/fairlead").await["spec"]["holderIdentity"].clone();
    fixture
        .operator_ns
        .wait_until("Lease/fairlead", "another holder", |lease| {
            lease["spec"]["holderIdentity"] != holder || lease["spec"]["leaseTransitions"] == 1
        })
        .await;
    fixture.assert_restarts("a", 1).await;
    assert_eq!(fixture.ns.get("Deployment/b").await["metadata"]["generation"], untouched);
    fixture
        .operator_ns
        .wait_until("ConfigMap", "no page of c", |pages| !pages.to_string().contains("/c\""))
        .await;
}

#[tokio::test]
async fn a_mark_that_a_sync_tool_removes_stays_away_until_the_next_change() {
    for strategy in ["env-vars", "annotations"] {
        let fixture = ReloadFixture::new().await;
        fixture.set_config("Secret/key", "one").await;
        fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/key"]).await;
        let _operator = fixture.start_operator(&["--reload-strategy", strategy]).await;
        fixture.wait_for_ledger_page("Deployment/web").await;
        let original = fixture.ns.get("Deployment/web").await["spec"]["template"].clone();
        fixture.set_config("Secret/key", "two").await;
        fixture.assert_restarts("web", 1).await;

        let web = fixture.ns.get("Deployment/web").await;
        let ours = web["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .iter()
            .find(|f| f["manager"] == "fairlead-reload");
        let expected = match strategy {
            "env-vars" => json!({ "f:spec": { "f:containers": { r#"k:{"name":"app"}"#: { "f:env": {
                ".": {}, r#"k:{"name":"STAKATER_KEY_SECRET"}"#: { ".": {}, "f:name": {}, "f:value": {} },
            } } } } }),
            _ => {
                json!({ "f:metadata": { "f:annotations": { ".": {}, "f:reloader.stakater.com/last-reloaded-from": {} } } })
            }
        };
        assert_eq!(ours.unwrap()["fieldsV1"], json!({ "f:spec": { "f:template": expected } }));
        assert!(!web.to_string().contains(SHA1_OF_TWO));

        fixture.ns.edit("Deployment/web", |web| web["spec"]["template"] = original.clone()).await;
        fixture.catch_up().await;
        assert_eq!(fixture.ns.get("Deployment/web").await["spec"]["template"], original);
        fixture.set_config("Secret/key", "three").await;
        fixture.assert_restarts("web", 2).await;
    }
}

#[tokio::test]
async fn each_kind_restarts_in_the_container_that_uses_the_object_and_bad_annotations_stop_nothing() {
    let fixture = ReloadFixture::new().await;
    let patterns =
        json!({ "configmap.reloader.stakater.com/reload": "a(, unused-.*", PAUSE_PERIOD: "5 minutes" });
    fixture.deploy("Deployment/web", patterns, &[]).await;
    fixture
        .deploy(
            "StatefulSet/db",
            json!({ "reloader.stakater.com/search": "true" }),
            &["Secret/found", "Secret/plain"],
        )
        .await;
    fixture.deploy("DaemonSet/logs", json!({ AUTO: "true" }), &["Secret/ignored"]).await;
    let sidecar = json!({ "name": "sidecar", "image": "s", "env": [{ "name": "A", "value": "1" }], "envFrom": [{ "secretRef": { "name": "plain" } }] });
    fixture
        .ns
        .edit("DaemonSet/logs", |logs| {
            logs.pointer_mut(POD).unwrap()["containers"].as_array_mut().unwrap().push(sidecar.clone())
        })
        .await;
    let objects = ["ConfigMap/unused-1", "Secret/found", "Secret/plain", "Secret/ignored"];
    for object in objects {
        fixture.set_config(object, "one").await;
    }
    let annotate = |key: &str| json!({ "metadata": { "annotations": { format!("reloader.stakater.com/{key}"): "true" } } });
    fixture.ns.patch("Secret/found", annotate("match")).await;
    fixture.ns.patch("Secret/ignored", annotate("ignore")).await;
    let _operator = fixture.start_operator(&[]).await;
    for workload in ["Deployment/web", "StatefulSet/db", "DaemonSet/logs"] {
        fixture.wait_for_ledger_page(workload).await;
    }
    fixture.ns.wait_for_event("InvalidPattern", r#""a(" is skipped (unclosed group)"#).await;
    fixture.ns.wait_for_event("InvalidPausePeriod", r#""5 minutes" is not a duration"#).await;

    for object in objects {
        fixture.set_config(object, "two").await;
    }
    fixture.assert_restarts("web", 1).await;
    assert_eq!(
        fixture.env_vars("Deployment/web").await,
        [format!("STAKATER_UNUSED_1_CONFIGMAP={SHA1_OF_TWO}")]
    );
    assert!(
        matches!(&fixture.env_vars("StatefulSet/db").await[..], [only] if only.starts_with("STAKATER_FOUND_SECRET="))
    );
    let env = json!([{ "name": "STAKATER_PLAIN_SECRET" }, { "name": "A" }]);
    fixture
        .ns
        .wait_for(
            "DaemonSet/logs",
            POD,
            json!({ "containers": [{ "name": "app", "env": null }, { "env": env }] }),
        )
        .await;
}

#[tokio::test]
async fn creation_and_deletion_restart_when_asked_to() {
    let fixture = ReloadFixture::new().await;
    fixture.deploy("Deployment/web", json!({}), &["ConfigMap/late"]).await;
    let _operator =
        fixture.start_operator(&["--auto-reload-all", "--reload-on-create=true", "--reload-on-delete"]).await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    fixture.set_config("ConfigMap/late", "two").await;
    fixture.assert_restarts("web", 1).await;
    fixture.ns.delete("ConfigMap/late").await;
    fixture
        .ns
        .wait_for("Deployment/web", POD, json!({ "containers": [{ "name": "app", "env": null }] }))
        .await;
}

#[tokio::test]
async fn a_pause_outlives_the_operator_and_gives_one_rollout_and_anothers_is_left_alone() {
    let fixture = ReloadFixture::new().await;
    let objects = ["ConfigMap/a", "ConfigMap/b"];
    for object in objects {
        fixture.set_config(object, "one").await;
    }
    for name in ["Deployment/web", "Deployment/held"] {
        fixture.deploy(name, json!({ AUTO: "true", PAUSE_PERIOD: "1h" }), &objects).await;
    }
    let operator = fixture.start_operator(&[]).await;
    fixture.assert_restarts("held", 0).await;
    fixture.ns.patch("Deployment/held", json!({ "spec": { "paused": true } })).await;
    fixture.set_config(objects[0], "two").await;
    let paused_at = "/metadata/annotations/deployment.reloader.stakater.com~1paused-at";
    let since = fixture
        .ns
        .wait_for("Deployment/web", "/spec/paused", json!(true))
        .await
        .pointer(paused_at)
        .unwrap()
        .clone();
    fixture.set_config(objects[1], "two").await;
    fixture.assert_restarts("web", 0).await;
    assert_eq!(fixture.env_vars("Deployment/web").await.len(), 2);
    assert_eq!(fixture.ns.get("Deployment/web").await.pointer(paused_at), Some(&since));

    drop(operator);
    let period = format!("{}s", jiff::Timestamp::now().as_second() - time(&since).as_second() + 3);
    for name in ["Deployment/web", "Deployment/held"] {
        fixture.ns.patch(name, json!({ "metadata": { "annotations": { PAUSE_PERIOD: period } } })).await;
    }
    let _operator = fixture.start_operator(&[]).await;
    fixture.assert_restarts("web", 1).await;
    fixture.ns.wait_for("Deployment/web", paused_at, Value::Null).await;
    assert_eq!(fixture.env_vars("Deployment/held").await.len(), 2);
    assert_eq!(fixture.ns.get("Deployment/held").await["spec"]["paused"], json!(true));
}

#[tokio::test]
async fn restarts_are_paced_and_none_is_lost_to_other_writers() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/certificate", "one").await;
    let names: Vec<_> = (0..12).map(|number| format!("Deployment/app-{number}")).collect();
    for name in &names {
        fixture.deploy(name, json!({ AUTO: "true" }), &["Secret/certificate"]).await;
    }
    let _operator = fixture.start_operator(&["--reload-rate=4"]).await;
    for name in &names {
        fixture.wait_for_ledger_page(name).await;
    }
    let changed = std::time::Instant::now();
    fixture.set_config("Secret/certificate", "two").await;
    eventually("every restart", async || {
        let mut left = Vec::new();
        for name in &names {
            fixture.ns.patch(name, json!({ "metadata": { "labels": { "edit": changed.elapsed().as_millis().to_string() } } })).await;
            left.extend(fixture.env_vars(name).await.is_empty().then_some(name));
        }
        if left.is_empty() { Ok(()) } else { Err(left) }
    })
    .await;
    assert!(changed.elapsed().as_millis() >= 11 * 250);
    fixture.assert_restarts("app-11", 1).await;
}

#[tokio::test]
async fn a_listed_workload_restarts_once_and_only_our_own_report_is_consumed() {
    let fixture = ReloadFixture::new().await;
    let objects = ["ConfigMap/same", "Secret/same"];
    for object in objects {
        fixture.set_config(object, "one").await;
    }
    fixture.deploy("Deployment/web", json!({}), &objects).await;
    fixture.deploy("Deployment/both", json!({ AUTO: "true" }), &objects).await;
    let listed = ["web", "both", "missing"]
        .map(|name| json!({ "kind": "Deployment", "namespace": fixture.ns.name, "name": name }));
    let reloader = format!("Reloader/{}", fixture.ns.name);
    fixture.ns.create(&reloader, json!({ "spec": { "reloaderInfo": listed } })).await;
    let theirs = json!({ "clusterNamespace": "", "clusterName": "", "clusterType": "", "resourcesToReload": [listed[0]] });
    fixture.operator_ns.create("ReloaderReport/theirs", json!({ "spec": theirs })).await;
    let _operator = fixture.start_operator(&["--reload-delay=1s", "--reload-strategy=annotations"]).await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    fixture.assert_restarts("web", 0).await;

    for object in objects {
        fixture.set_config(object, "two").await;
    }
    fixture.assert_restarts("web", 1).await;
    fixture.assert_restarts("both", 1).await;
    fixture.operator_ns.wait_for("ReloaderReport", "", json!([{ "metadata": { "name": "theirs" } }])).await;
    let is_report = |r: &&fairlead_testkit::Audited| {
        r.agent.starts_with("fairlead/")
            && r.verb == "delete"
            && r.uri.contains(&format!("{}/reloaderreports", fixture.operator_ns.name))
    };
    assert!(fixture.ns.plane.audit().unwrap().iter().filter(is_report).count() >= 2);

    fixture.ns.delete(&reloader).await;
    fixture.ns.wait_until_gone(&reloader).await;
    fixture.set_config(objects[0], "three").await;
    fixture.assert_restarts("web", 1).await;
}
