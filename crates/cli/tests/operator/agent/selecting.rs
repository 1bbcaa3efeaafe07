use super::*;

#[tokio::test]
async fn an_event_report_is_a_sorted_snapshot_of_what_each_selector_picks() {
    let (stage, _) = Stage::shared().await;
    let by_label = json!({ "labelFilters": [{ "key": "tier", "operation": "Different", "value": "test" }] });
    let by_rule = json!({
        "evaluateCEL": [{ "name": "broken", "rule": "(" }, { "name": "big", "rule": "int(resource.data.size) > 5" }],
        "evaluate": lua("return {matching = obj.data.size == '0' and obj.metadata.managedFields[1].time ~= nil}"),
    });
    let selectors = [
        stage.maps(by_label),
        stage.maps(by_rule),
        stage.maps(json!({ "name": "c" })),
        stage.maps(json!({ "kind": "Namespace" })),
    ];
    stage.source("EventSource/e", json!({ "resourceSelectors": selectors })).await;
    let empty = stage.lists("e", &[]).await;
    assert_eq!(
        empty["metadata"]["labels"]["projectsveltos.io/eventsource-name"],
        empty["spec"]["eventSourceName"]
    );
    assert_eq!(
        [&empty["spec"]["clusterName"], &empty["metadata"]["ownerReferences"]],
        [&json!(""), &Value::Null]
    );
    stage.warning("e", "InvalidRule", r#"the CEL rule "broken" does not compile"#).await;

    for (name, size) in [("c", "9"), ("b", "1"), ("a", "0")] {
        stage.map(name, json!({ "size": size })).await;
    }
    let report = stage.lists("e", &["a", "b", "c", "a", "c", "c"]).await;
    let reference =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "namespace": stage.space.name, "name": "a" });
    assert_eq!(
        (&report["spec"]["matchingResources"][0], &report["spec"]["resources"]),
        (&reference, &Value::Null)
    );

    stage.space.patch("ConfigMap/b", json!({ "metadata": { "labels": { "tier": "test" } } })).await;
    stage.space.patch("ConfigMap/c", json!({ "metadata": { "finalizers": ["example.test/hold"] } })).await;
    stage.space.delete("ConfigMap/c").await;
    stage.lists("e", &["a", "a"]).await;
}

#[tokio::test]
async fn collected_objects_are_whole_and_a_script_may_edit_and_invent_them() {
    let (stage, _) = Stage::shared().await;
    stage.map("pem", json!({ "cert": "-----BEGIN-----" })).await;
    let script = lua(
        "resources[1].metadata.labels = {seen = 'yes'}; return {resources = {resources[1], {kind = 'Total'}}}",
    );
    for (name, script) in [("plain", ""), ("scripted", &*script)] {
        let spec = json!({ "resourceSelectors": [stage.maps(json!({}))], "collectResources": true, "aggregatedSelection": script });
        stage.source(&format!("EventSource/{name}"), spec).await;
    }
    let objects = |report: Value| {
        let text = decoded(&report["spec"]["resources"]);
        Vec::from_iter(
            text.strip_suffix("\n---").unwrap().split("---").map(|part| part.parse::<Value>().unwrap()),
        )
    };
    let mut stored = stage.space.get("ConfigMap/pem").await;
    assert_eq!(objects(stage.lists("plain", &["pem"]).await), [stored.clone()]);
    stored["metadata"]["labels"] = json!({ "seen": "yes" });
    let scripted =
        stage.report("EventReport/scripted", "/spec/matchingResources/1", json!({ "kind": "Total" })).await;
    assert_eq!(objects(scripted), [stored, json!({ "kind": "Total" })]);
}

#[tokio::test]
async fn a_health_check_judges_objects_and_their_absence() {
    let (stage, _) = Stage::shared().await;
    let script = lua("local all = {}
        for _, map in ipairs(resources) do
          table.insert(all, {resource = map, status = map.data.health, message = #resources .. ' in all', ignore = map.data.health == ''})
        end
        return {resources = all, status = 'Degraded', message = 'none'}");
    let spec = json!({ "resourceSelectors": [stage.maps(json!({}))], "evaluateHealth": script, "collectResources": true });
    stage.source("Check/h", spec).await;
    let kind = json!({ "apiVersion": "v1", "kind": "ConfigMap", "namespace": stage.space.name });
    let report = stage.report("HealthCheckReport/h", "/status/phase", json!("WaitingForDelivery")).await;
    assert_eq!(
        report["spec"]["resourceStatuses"],
        json!([{ "objectRef": kind, "healthStatus": "Degraded", "message": "none" }])
    );

    stage.map("ignored", json!({ "health": "" })).await;
    stage.map("web", json!({ "health": "Progressing" })).await;
    let entry =
        json!({ "objectRef": { "name": "web" }, "healthStatus": "Progressing", "message": "2 in all" });
    let report = stage.report("HealthCheckReport/h", "/spec/resourceStatuses/0", entry).await;
    assert_eq!(report["spec"]["resourceStatuses"].as_array().unwrap().len(), 1);
    assert!(
        decoded(&report["spec"]["resourceStatuses"][0]["resource"]).contains(r#""health":"Progressing""#)
    );
}

#[tokio::test]
async fn a_health_check_that_asks_for_it_is_looked_at_again() {
    let (stage, agent) = Stage::shared().await;
    let script = lua("return {{ignore = true, reEvaluate = true}}");
    stage.source("Check/again", json!({ "resourceSelectors": [], "evaluateHealth": script })).await;
    metric_reaches(
        agent,
        &format!(r#"script_calls_total{{kind="HealthCheck",source="{}-again""#, stage.space.name),
        2,
    )
    .await;
}

#[tokio::test]
async fn a_classifier_needs_its_versions_and_an_object_for_each_selector_or_its_scripts_word() {
    let (stage, _) = Stage::shared().await;
    let version = |comparison, version| json!([{ "comparison": comparison, "version": version }]);
    let a = stage.maps(json!({ "name": "a" }));
    let b = stage.maps(json!({ "name": "b" }));
    let count = lua("return {matching = #resources == 1}");
    for (name, constraints, resources) in [
        ("all", json!([]), Value::Null),
        ("both", version("GreaterThan", "1.29"), json!({ "resourceSelectors": [a, b] })),
        ("one", json!([]), json!({ "resourceSelectors": [a, b], "aggregatedClassification": count })),
        (
            "old",
            version("LessThan", "v1.2.0"),
            json!({ "resourceSelectors": [], "aggregatedClassification": "error()" }),
        ),
        ("garbled", version("Equal", "latest"), Value::Null),
    ] {
        let spec = json!({ "classifierLabels": [], "kubernetesVersionConstraints": constraints, "deployedResourceConstraint": resources });
        stage.source(&format!("Classifier/{name}"), spec).await;
    }
    let matches = async |expected: &[(&str, bool)]| {
        for (name, matches) in expected {
            stage.report(&format!("ClassifierReport/{name}"), "/spec/match", json!(matches)).await;
        }
    };
    matches(&[("all", true), ("both", false), ("one", false), ("old", false)]).await;
    stage.warning("garbled", "EvaluationFailed", r#""latest" is not a version"#).await;
    stage.map("a", json!({})).await;
    matches(&[("one", true), ("both", false)]).await;

    // Unlike the other kinds, it counts an object that is being deleted.
    stage.space.patch("ConfigMap/a", json!({ "metadata": { "finalizers": ["example.test/hold"] } })).await;
    stage.space.delete("ConfigMap/a").await;
    stage.map("b", json!({})).await;
    matches(&[("both", true), ("one", false)]).await;

    let reads = requests(stage.space.plane, &["get"], "/version").len();
    stage
        .space
        .create(&stage.own("Node/n"), json!({ "status": { "nodeInfo": { "kubeletVersion": "v9" } } }))
        .await;
    eventually("another read", async || {
        (requests(stage.space.plane, &["get"], "/version").len() > reads).then_some(()).ok_or(())
    })
    .await;
}

#[tokio::test]
async fn a_kind_may_come_and_go_and_a_broken_group_fails_only_those_who_select_it() {
    let (stage, _) = Stage::shared().await;
    let plane = stage.space.plane;
    let group = format!("{}.example.test", stage.space.name);
    let service = json!({
        "group": format!("broken.{group}"), "version": "v1", "service": { "namespace": stage.space.name, "name": "absent" },
        "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1,
    });
    let metadata = json!({ "name": format!("v1.broken.{group}") });
    let manifest = json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": service });
    plane.apply("", &manifest.to_string()).await.unwrap();
    stage.event_source("broken", json!({ "group": format!("broken.{group}"), "kind": "Thing" })).await;
    stage.warning("broken", "EvaluationFailed", "resourceSelectors[0]").await;

    stage.event_source("e", json!({ "group": group, "kind": "Mouse" })).await;
    stage.lists("e", &[]).await;
    let schema = json!({ "openAPIV3Schema": { "type": "object" } });
    let definition = json!({
        "metadata": { "name": format!("mice.{group}") },
        "spec": {
            "group": group, "scope": "Namespaced", "names": { "kind": "Mouse", "plural": "mice" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        },
    });
    for name in ["first", "second"] {
        plane.install(&[serde_json::from_value(definition.clone()).unwrap()]).await.unwrap();
        let mouse =
            json!({ "apiVersion": format!("{group}/v1"), "kind": "Mouse", "metadata": { "name": name } });
        plane.apply(&stage.space.name, &mouse.to_string()).await.unwrap();
        stage.lists("e", &[name]).await;
        stage.space.delete(&format!("CustomResourceDefinition/mice.{group}")).await;
        gone(&stage.space, &format!("CustomResourceDefinition/mice.{group}")).await;
        stage.lists("e", &[]).await;
    }
}

#[tokio::test]
async fn a_tenant_sees_nothing_that_it_could_not_list_although_the_watch_is_shared() {
    let (stage, _) = Stage::shared().await;
    stage.map("a", json!({})).await;
    stage.event_source("own", json!({})).await;
    stage.lists("own", &["a"]).await;
    let tenant = json!({ "projectsveltos.io/serviceaccount-name": "kim", "projectsveltos.io/serviceaccount-namespace": "shop" });
    stage
        .source_with("EventSource/tenant", tenant, json!({ "resourceSelectors": [stage.maps(json!({}))] }))
        .await;
    stage
        .warning(
            "tenant",
            "EvaluationFailed",
            r#""system:serviceaccount:projectsveltos:shop--kim" cannot list"#,
        )
        .await;
    assert_eq!(stage.reports.get(&stage.own("EventReport/tenant")).await, Value::Null);

    stage
        .let_list_maps(
            json!({ "kind": "ServiceAccount", "namespace": "projectsveltos", "name": "shop--kim" }),
        )
        .await;
    stage.lists("tenant", &["a"]).await;

    let (_, agent) = Stage::shared().await;
    let failures = format!(r#"failures_total{{kind="EventSource",source="{}-tenant""#, stage.space.name);
    let before = metric(agent, &failures).await;
    stage.space.delete("RoleBinding/r").await;
    let mut round = 0;
    eventually("the refusal", async || {
        round += 1;
        stage.map("a", json!({ "round": round.to_string() })).await;
        (metric(agent, &failures).await > before).then_some(()).ok_or(())
    })
    .await;
    stage.map("b", json!({})).await;
    stage.lists("own", &["a", "b"]).await;
    stage.lists("tenant", &["a"]).await;
}

#[tokio::test]
async fn a_report_that_is_too_large_keeps_its_references_and_one_of_a_long_name_has_no_label() {
    let (stage, _) = Stage::shared().await;
    for name in ["a", "b"] {
        stage.map(name, json!({ "blob": "x".repeat(450 << 10) })).await;
    }
    let long = "n".repeat(200);
    stage
        .source(
            &format!("EventSource/{long}"),
            json!({ "resourceSelectors": [stage.maps(json!({}))], "collectResources": true }),
        )
        .await;
    let report = stage.lists(&long, &["a", "b"]).await;
    assert_eq!([&report["spec"]["resources"], &report["metadata"]["labels"]], [&Value::Null; 2]);
    stage.warning(&long, "ResourcesNotCollected", "over 1048576 bytes").await;

    let script = lua("return {{resource = resources[1], status = 'Healthy', message = ('x'):rep(2^20)}}");
    stage
        .source(
            "Check/wordy",
            json!({ "resourceSelectors": [stage.maps(json!({}))], "evaluateHealth": script }),
        )
        .await;
    stage.warning("wordy", "EvaluationFailed", "over the limit of 1048576").await;
}

#[tokio::test]
async fn with_watch_namespaces_it_needs_no_rights_elsewhere_and_reports_nothing_from_there() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    grant(
        &plane,
        "agent",
        "--set-json rbac.readable=[{\"apiGroups\":[\"\"],\"resources\":[\"namespaces\"]}]",
    )
    .await;
    for manifest in ["{apiVersion: v1, kind: Namespace, metadata: {name: projectsveltos}}", NAMESPACE_RBAC] {
        plane.apply("", manifest).await.unwrap();
    }
    let [first, second, other] = [Stage::on(&plane).await, Stage::on(&plane).await, Stage::on(&plane).await];
    let rule = json!({ "apiGroups": ["", "apps"], "resources": ["configmaps", "secrets", "deployments"], "verbs": ["list", "watch"] });
    let subject = json!({ "kind": "ServiceAccount", "name": "fairlead", "namespace": "fairlead" });
    for space in [&first.space, &second.space, &first.reports] {
        space.create("Role/r", json!({ "rules": [rule] })).await;
        space
            .create(
                "RoleBinding/r",
                json!({ "roleRef": { "kind": "Role", "name": "r" }, "subjects": [subject] }),
            )
            .await;
    }
    second.map("inside", json!({})).await;
    other.map("outside", json!({})).await;
    let flag = format!("--watch-namespaces={}, {}", first.space.name, second.space.name);
    let _agent = agent(&plane, &[&flag]);

    let anywhere = first.maps(json!({ "namespace": "" }));
    let namespace = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": "default" });
    let selectors = json!([anywhere, other.maps(json!({})), namespace]);
    first.source("EventSource/all", json!({ "resourceSelectors": selectors })).await;
    first.lists("all", &["inside", "default"]).await;

    let constraint = json!({ "resourceSelectors": [anywhere] });
    first
        .source("Classifier/any", json!({ "classifierLabels": [], "deployedResourceConstraint": constraint }))
        .await;
    first.report("ClassifierReport/any", "/spec/match", json!(true)).await;

    let mut listed = Vec::new();
    for stage in [&other, &first] {
        stage.space.configure("ConfigMap/app", "one").await;
        stage.space.deploy("Deployment/web", json!({}), &["ConfigMap/app"]).await;
        listed.push(json!({ "kind": "Deployment", "namespace": stage.space.name, "name": "web" }));
    }
    first.source("Reloader/web", json!({ "reloaderInfo": listed })).await;
    first.reports.until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app")).await;
    for stage in [&other, &first] {
        stage.space.configure("ConfigMap/app", "two").await;
    }
    let has_first = |reports: &Value| reports.to_string().contains(&first.space.name);
    let reports = first.reports.until("ReloaderReport", "a report", has_first).await;
    assert_eq!(reports.as_array().unwrap().len(), 1);
}
