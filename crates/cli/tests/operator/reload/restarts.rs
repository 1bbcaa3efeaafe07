use super::*;

// printf key=two | sha1sum
pub(super) const TWO: &str = "68905cce09c6c98a2611d094ef042696e983d2f8";

#[tokio::test]
async fn changes_close_together_give_one_replica_set_and_nothing_else_gives_any() {
    let shop = Shop::open().await;
    let objects = ["ConfigMap/app.settings", "Secret/app.settings"];
    for object in objects {
        shop.set(object, "one").await;
    }
    shop.deploy("Deployment/web", json!({ AUTO: "true" }), &objects).await;
    shop.deploy("Deployment/silent", json!({}), &objects).await;
    let operator = shop.operator(&["--reload-delay=2s"]).await;
    shop.recorded("Deployment/web").await;
    shop.space
        .patch(objects[0], json!({ "metadata": { "labels": { "a": "b" }, "annotations": { "a": "b" } } }))
        .await;
    shop.deploy("Deployment/new", json!({ AUTO: "true" }), &["ConfigMap/late"]).await;
    shop.recorded("Deployment/new").await;
    shop.set("ConfigMap/late", "one").await;
    shop.restarted("web", 0).await;

    for object in objects {
        shop.set(object, "two").await;
    }
    shop.restarted("web", 1).await;
    let variables = shop.variables("Deployment/web").await;
    assert_eq!(variables[0], format!("STAKATER_APP_SETTINGS_CONFIGMAP={TWO}"));
    assert!(variables[1].starts_with("STAKATER_APP_SETTINGS_SECRET=") && variables.len() == 2);
    let event = shop.space.event("Reloaded", "ConfigMap/app.settings, Secret/app.settings").await;
    assert_eq!(event["involvedObject"]["name"], "web");
    assert!(metric(&operator, "fairlead_reload_restarts_total").await > 0);
    for untouched in ["Deployment/silent", "Deployment/new"] {
        assert_eq!(shop.space.get(untouched).await["metadata"]["generation"], 1);
    }
}

#[tokio::test]
async fn what_changed_while_it_was_down_restarts_once_and_a_new_leader_restarts_nothing() {
    let shop = Shop::open().await;
    for name in ["a", "b", "c"] {
        shop.set(&format!("ConfigMap/{name}"), "one").await;
        shop.deploy(&format!("Deployment/{name}"), json!({ AUTO: "true" }), &[&format!("ConfigMap/{name}")])
            .await;
    }
    // stakater's Reloader has restarted it before, and then missed a change.
    let stale = json!([{ "name": "STAKATER_B_CONFIGMAP", "value": "0123" }]);
    shop.space
        .edit("Deployment/b", |b| b["spec"]["template"]["spec"]["containers"][0]["env"] = stale.clone())
        .await;
    let first = shop.operator(&[]).await;
    for name in ["a", "b", "c"] {
        shop.recorded(&format!("Deployment/{name}")).await;
    }
    drop(first);
    let untouched = shop.space.get("Deployment/b").await["metadata"]["generation"].clone();
    shop.set("ConfigMap/a", "two").await;
    shop.space.delete("ConfigMap/b").await;
    shop.set("ConfigMap/b", "one").await;
    shop.space.delete("Deployment/c").await;

    let admin = shop.space.plane.kubeconfig();
    let leader = shop.operator_with(admin, &["--leader-elect"]).await;
    shop.restarted("a", 1).await;
    let _next = shop.operator_with(admin, &["--leader-elect"]).await;
    std::process::Command::new("kill").arg(leader.process.id().to_string()).status().unwrap();
    let holder = shop.home.get("Lease/fairlead").await["spec"]["holderIdentity"].clone();
    shop.home
        .until("Lease/fairlead", "another holder", |lease| {
            lease["spec"]["holderIdentity"] != holder || lease["spec"]["leaseTransitions"] == 1
        })
        .await;
    shop.restarted("a", 1).await;
    assert_eq!(shop.space.get("Deployment/b").await["metadata"]["generation"], untouched);
    shop.home.until("ConfigMap", "no page of c", |pages| !pages.to_string().contains("/c\"")).await;
}

#[tokio::test]
async fn a_mark_that_a_sync_tool_removes_stays_away_until_the_next_change() {
    for strategy in ["env-vars", "annotations"] {
        let shop = Shop::open().await;
        shop.set("Secret/key", "one").await;
        shop.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/key"]).await;
        let _operator = shop.operator(&["--reload-strategy", strategy]).await;
        shop.recorded("Deployment/web").await;
        let original = shop.space.get("Deployment/web").await["spec"]["template"].clone();
        shop.set("Secret/key", "two").await;
        shop.restarted("web", 1).await;

        let web = shop.space.get("Deployment/web").await;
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
        assert!(!web.to_string().contains(TWO));

        shop.space.edit("Deployment/web", |web| web["spec"]["template"] = original.clone()).await;
        shop.catch_up().await;
        assert_eq!(shop.space.get("Deployment/web").await["spec"]["template"], original);
        shop.set("Secret/key", "three").await;
        shop.restarted("web", 2).await;
    }
}

#[tokio::test]
async fn each_kind_restarts_in_the_container_that_uses_the_object_and_bad_annotations_stop_nothing() {
    let shop = Shop::open().await;
    let patterns =
        json!({ "configmap.reloader.stakater.com/reload": "a(, unused-.*", PAUSE_PERIOD: "5 minutes" });
    shop.deploy("Deployment/web", patterns, &[]).await;
    shop.deploy(
        "StatefulSet/db",
        json!({ "reloader.stakater.com/search": "true" }),
        &["Secret/found", "Secret/plain"],
    )
    .await;
    shop.deploy("DaemonSet/logs", json!({ AUTO: "true" }), &["Secret/ignored"]).await;
    let sidecar = json!({ "name": "sidecar", "image": "s", "env": [{ "name": "A", "value": "1" }], "envFrom": [{ "secretRef": { "name": "plain" } }] });
    shop.space
        .edit("DaemonSet/logs", |logs| {
            logs.pointer_mut(POD).unwrap()["containers"].as_array_mut().unwrap().push(sidecar.clone())
        })
        .await;
    let objects = ["ConfigMap/unused-1", "Secret/found", "Secret/plain", "Secret/ignored"];
    for object in objects {
        shop.set(object, "one").await;
    }
    let annotate = |key: &str| json!({ "metadata": { "annotations": { format!("reloader.stakater.com/{key}"): "true" } } });
    shop.space.patch("Secret/found", annotate("match")).await;
    shop.space.patch("Secret/ignored", annotate("ignore")).await;
    let _operator = shop.operator(&[]).await;
    for workload in ["Deployment/web", "StatefulSet/db", "DaemonSet/logs"] {
        shop.recorded(workload).await;
    }
    shop.space.event("InvalidPattern", r#""a(" is skipped (unclosed group)"#).await;
    shop.space.event("InvalidPausePeriod", r#""5 minutes" is not a duration"#).await;

    for object in objects {
        shop.set(object, "two").await;
    }
    shop.restarted("web", 1).await;
    assert_eq!(shop.variables("Deployment/web").await, [format!("STAKATER_UNUSED_1_CONFIGMAP={TWO}")]);
    assert!(
        matches!(&shop.variables("StatefulSet/db").await[..], [only] if only.starts_with("STAKATER_FOUND_SECRET="))
    );
    let env = json!([{ "name": "STAKATER_PLAIN_SECRET" }, { "name": "A" }]);
    shop.space
        .expect(
            "DaemonSet/logs",
            POD,
            json!({ "containers": [{ "name": "app", "env": null }, { "env": env }] }),
        )
        .await;
}

#[tokio::test]
async fn creation_and_deletion_restart_when_asked_to() {
    let shop = Shop::open().await;
    shop.deploy("Deployment/web", json!({}), &["ConfigMap/late"]).await;
    let _operator =
        shop.operator(&["--auto-reload-all", "--reload-on-create=true", "--reload-on-delete"]).await;
    shop.recorded("Deployment/web").await;
    shop.set("ConfigMap/late", "two").await;
    shop.restarted("web", 1).await;
    shop.space.delete("ConfigMap/late").await;
    shop.space.expect("Deployment/web", POD, json!({ "containers": [{ "name": "app", "env": null }] })).await;
}

#[tokio::test]
async fn a_pause_outlives_the_operator_and_gives_one_rollout_and_anothers_is_left_alone() {
    let shop = Shop::open().await;
    let objects = ["ConfigMap/a", "ConfigMap/b"];
    for object in objects {
        shop.set(object, "one").await;
    }
    for name in ["Deployment/web", "Deployment/held"] {
        shop.deploy(name, json!({ AUTO: "true", PAUSE_PERIOD: "1h" }), &objects).await;
    }
    let operator = shop.operator(&[]).await;
    shop.restarted("held", 0).await;
    shop.space.patch("Deployment/held", json!({ "spec": { "paused": true } })).await;
    shop.set(objects[0], "two").await;
    let paused_at = "/metadata/annotations/deployment.reloader.stakater.com~1paused-at";
    let since = shop
        .space
        .expect("Deployment/web", "/spec/paused", json!(true))
        .await
        .pointer(paused_at)
        .unwrap()
        .clone();
    shop.set(objects[1], "two").await;
    shop.restarted("web", 0).await;
    assert_eq!(
        (
            shop.variables("Deployment/web").await.len(),
            shop.space.get("Deployment/web").await.pointer(paused_at)
        ),
        (2, Some(&since))
    );

    drop(operator);
    let period = format!("{}s", jiff::Timestamp::now().as_second() - time(&since).as_second() + 3);
    for name in ["Deployment/web", "Deployment/held"] {
        shop.space.patch(name, json!({ "metadata": { "annotations": { PAUSE_PERIOD: period } } })).await;
    }
    let _operator = shop.operator(&[]).await;
    shop.restarted("web", 1).await;
    shop.space.expect("Deployment/web", paused_at, Value::Null).await;
    assert_eq!(
        (
            shop.variables("Deployment/held").await.len(),
            &shop.space.get("Deployment/held").await["spec"]["paused"]
        ),
        (2, &json!(true))
    );
}

#[tokio::test]
async fn restarts_are_paced_and_none_is_lost_to_other_writers() {
    let shop = Shop::open().await;
    shop.set("Secret/certificate", "one").await;
    let names: Vec<_> = (0..12).map(|number| format!("Deployment/app-{number}")).collect();
    for name in &names {
        shop.deploy(name, json!({ AUTO: "true" }), &["Secret/certificate"]).await;
    }
    let _operator = shop.operator(&["--reload-rate=4"]).await;
    for name in &names {
        shop.recorded(name).await;
    }
    let changed = std::time::Instant::now();
    shop.set("Secret/certificate", "two").await;
    eventually("every restart", async || {
        let mut left = Vec::new();
        for name in &names {
            shop.space.patch(name, json!({ "metadata": { "labels": { "edit": changed.elapsed().as_millis().to_string() } } })).await;
            left.extend(shop.variables(name).await.is_empty().then_some(name));
        }
        if left.is_empty() { Ok(()) } else { Err(left) }
    })
    .await;
    assert!(changed.elapsed().as_millis() >= 11 * 250);
    shop.restarted("app-11", 1).await;
}

#[tokio::test]
async fn a_listed_workload_restarts_once_and_only_our_own_report_is_consumed() {
    let shop = Shop::open().await;
    let objects = ["ConfigMap/same", "Secret/same"];
    for object in objects {
        shop.set(object, "one").await;
    }
    shop.deploy("Deployment/web", json!({}), &objects).await;
    shop.deploy("Deployment/both", json!({ AUTO: "true" }), &objects).await;
    let listed = ["web", "both", "missing"]
        .map(|name| json!({ "kind": "Deployment", "namespace": shop.space.name, "name": name }));
    let reloader = format!("Reloader/{}", shop.space.name);
    shop.space.create(&reloader, json!({ "spec": { "reloaderInfo": listed } })).await;
    let theirs = json!({ "clusterNamespace": "", "clusterName": "", "clusterType": "", "resourcesToReload": [listed[0]] });
    shop.home.create("ReloaderReport/theirs", json!({ "spec": theirs })).await;
    let _operator = shop.operator(&["--reload-delay=1s", "--reload-strategy=annotations"]).await;
    shop.recorded("Deployment/web").await;
    shop.restarted("web", 0).await;

    for object in objects {
        shop.set(object, "two").await;
    }
    shop.restarted("web", 1).await;
    shop.restarted("both", 1).await;
    shop.home.expect("ReloaderReport", "", json!([{ "metadata": { "name": "theirs" } }])).await;
    let is_report = |r: &&fairlead_testkit::Audited| {
        r.agent.starts_with("fairlead/")
            && r.verb == "delete"
            && r.uri.contains(&format!("{}/reloaderreports", shop.home.name))
    };
    assert!(shop.space.plane.audit().unwrap().iter().filter(is_report).count() >= 2);

    shop.space.delete(&reloader).await;
    shop.space.until(&reloader, "gone", Value::is_null).await;
    shop.set(objects[0], "three").await;
    shop.restarted("web", 1).await;
}
