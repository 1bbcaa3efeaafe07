//! Which objects a source selects, and what its report says of them.

use super::*;

#[tokio::test]
async fn an_event_report_is_a_sorted_snapshot_of_what_each_selector_picks() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let by_label = json!({ "labelFilters": [{ "key": "tier", "operation": "Different", "value": "test" }] });
    let by_rule = json!({
        "evaluateCEL": [{ "name": "broken", "rule": "(" }, { "name": "big", "rule": "int(resource.data.size) > 5" }],
        "evaluate": lua("return {matching = obj.data.size == '0' and obj.metadata.managedFields[1].time ~= nil}"),
    });
    let selectors = [
        fixture.config_map_selector(by_label),
        fixture.config_map_selector(by_rule),
        fixture.config_map_selector(json!({ "name": "c" })),
        fixture.config_map_selector(json!({ "kind": "Namespace" })),
    ];
    fixture.create_source("EventSource/e", json!({ "resourceSelectors": selectors })).await;
    let empty = fixture.wait_for_matches("e", &[]).await;
    assert_eq!(
        empty["metadata"]["labels"]["projectsveltos.io/eventsource-name"],
        empty["spec"]["eventSourceName"]
    );
    assert_eq!(
        [&empty["spec"]["clusterName"], &empty["metadata"]["ownerReferences"]],
        [&json!(""), &Value::Null]
    );
    fixture.wait_for_warning("e", "InvalidRule", r#"the CEL rule "broken" does not compile"#).await;

    for (name, size) in [("c", "9"), ("b", "1"), ("a", "0")] {
        fixture.apply_config_map(name, json!({ "size": size })).await;
    }
    let report = fixture.wait_for_matches("e", &["a", "b", "c", "a", "c", "c"]).await;
    let reference =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "namespace": fixture.ns.name, "name": "a" });
    assert_eq!(report["spec"]["matchingResources"][0], reference);
    assert_eq!(report["spec"]["resources"], Value::Null);

    fixture.ns.patch("ConfigMap/b", json!({ "metadata": { "labels": { "tier": "test" } } })).await;
    fixture.ns.patch("ConfigMap/c", json!({ "metadata": { "finalizers": ["example.test/hold"] } })).await;
    fixture.ns.delete("ConfigMap/c").await;
    fixture.wait_for_matches("e", &["a", "a"]).await;
}

#[tokio::test]
async fn collected_objects_are_whole_and_a_script_may_edit_and_invent_them() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    fixture.apply_config_map("pem", json!({ "cert": "-----BEGIN-----" })).await;
    let script = lua(
        "resources[1].metadata.labels = {seen = 'yes'}; return {resources = {resources[1], {kind = 'Total'}}}",
    );
    for (name, script) in [("plain", ""), ("scripted", &*script)] {
        let spec = json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "collectResources": true, "aggregatedSelection": script });
        fixture.create_source(&format!("EventSource/{name}"), spec).await;
    }
    let objects = |report: Value| {
        let text = decoded(&report["spec"]["resources"]);
        Vec::from_iter(
            text.strip_suffix("\n---").unwrap().split("---").map(|part| part.parse::<Value>().unwrap()),
        )
    };
    let mut stored = fixture.ns.get("ConfigMap/pem").await;
    assert_eq!(objects(fixture.wait_for_matches("plain", &["pem"]).await), [stored.clone()]);
    stored["metadata"]["labels"] = json!({ "seen": "yes" });
    let scripted = fixture
        .wait_for_report("EventReport/scripted", "/spec/matchingResources/1", json!({ "kind": "Total" }))
        .await;
    assert_eq!(objects(scripted), [stored, json!({ "kind": "Total" })]);
}

#[tokio::test]
async fn a_health_check_judges_objects_and_their_absence() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let script = lua("local all = {}
        for _, map in ipairs(resources) do
          table.insert(all, {resource = map, status = map.data.health, message = #resources .. ' in all', ignore = map.data.health == ''})
        end
        return {resources = all, status = 'Degraded', message = 'none'}");
    let spec = json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "evaluateHealth": script, "collectResources": true });
    fixture.create_source("Check/h", spec).await;
    let kind = json!({ "apiVersion": "v1", "kind": "ConfigMap", "namespace": fixture.ns.name });
    let report =
        fixture.wait_for_report("HealthCheckReport/h", "/status/phase", json!("WaitingForDelivery")).await;
    assert_eq!(
        report["spec"]["resourceStatuses"],
        json!([{ "objectRef": kind, "healthStatus": "Degraded", "message": "none" }])
    );

    fixture.apply_config_map("ignored", json!({ "health": "" })).await;
    fixture.apply_config_map("web", json!({ "health": "Progressing" })).await;
    let entry =
        json!({ "objectRef": { "name": "web" }, "healthStatus": "Progressing", "message": "2 in all" });
    let report = fixture.wait_for_report("HealthCheckReport/h", "/spec/resourceStatuses/0", entry).await;
    assert_eq!(report["spec"]["resourceStatuses"].as_array().unwrap().len(), 1);
    assert!(
        decoded(&report["spec"]["resourceStatuses"][0]["resource"]).contains(r#""health":"Progressing""#)
    );
}

#[tokio::test]
async fn a_health_check_that_asks_for_it_is_looked_at_again() {
    let (fixture, agent) = AgentFixture::on_shared_plane().await;
    let script = lua("return {{ignore = true, reEvaluate = true}}");
    fixture.create_source("Check/again", json!({ "resourceSelectors": [], "evaluateHealth": script })).await;
    wait_for_metric(
        agent,
        &format!(r#"script_calls_total{{kind="HealthCheck",source="{}-again""#, fixture.ns.name),
        2,
    )
    .await;
}

#[tokio::test]
async fn a_classifier_needs_its_versions_and_an_object_for_each_selector_or_its_scripts_word() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let version = |comparison, version| json!([{ "comparison": comparison, "version": version }]);
    let a = fixture.config_map_selector(json!({ "name": "a" }));
    let b = fixture.config_map_selector(json!({ "name": "b" }));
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
        fixture.create_source(&format!("Classifier/{name}"), spec).await;
    }
    let matches = async |expected: &[(&str, bool)]| {
        for (name, matches) in expected {
            fixture.wait_for_report(&format!("ClassifierReport/{name}"), "/spec/match", json!(matches)).await;
        }
    };
    matches(&[("all", true), ("both", false), ("one", false), ("old", false)]).await;
    fixture.wait_for_warning("garbled", "EvaluationFailed", r#""latest" is not a version"#).await;
    fixture.apply_config_map("a", json!({})).await;
    matches(&[("one", true), ("both", false)]).await;

    // Unlike the other kinds, a Classifier counts an object that is being deleted.
    fixture.ns.patch("ConfigMap/a", json!({ "metadata": { "finalizers": ["example.test/hold"] } })).await;
    fixture.ns.delete("ConfigMap/a").await;
    fixture.apply_config_map("b", json!({})).await;
    matches(&[("both", true), ("one", false)]).await;

    let reads = agent_requests(fixture.ns.plane, &["get"], "/version").len();
    fixture
        .ns
        .create(&fixture.prefixed("Node/n"), json!({ "status": { "nodeInfo": { "kubeletVersion": "v9" } } }))
        .await;
    eventually("another read", async || {
        (agent_requests(fixture.ns.plane, &["get"], "/version").len() > reads).then_some(()).ok_or(())
    })
    .await;
}

#[tokio::test]
async fn a_kind_may_come_and_go_and_a_broken_group_fails_only_those_who_select_it() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let plane = fixture.ns.plane;
    let group = format!("{}.example.test", fixture.ns.name);
    let service = json!({
        "group": format!("broken.{group}"), "version": "v1", "service": { "namespace": fixture.ns.name, "name": "absent" },
        "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1,
    });
    let metadata = json!({ "name": format!("v1.broken.{group}") });
    let manifest = json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": service });
    plane.apply("", &manifest.to_string()).await.unwrap();
    fixture
        .create_event_source("broken", json!({ "group": format!("broken.{group}"), "kind": "Thing" }))
        .await;
    fixture.wait_for_warning("broken", "EvaluationFailed", "resourceSelectors[0]").await;

    fixture.create_event_source("e", json!({ "group": group, "kind": "Mouse" })).await;
    fixture.wait_for_matches("e", &[]).await;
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
        plane.apply(&fixture.ns.name, &mouse.to_string()).await.unwrap();
        fixture.wait_for_matches("e", &[name]).await;
        fixture.ns.delete(&format!("CustomResourceDefinition/mice.{group}")).await;
        fixture.ns.wait_until_gone(&format!("CustomResourceDefinition/mice.{group}")).await;
        fixture.wait_for_matches("e", &[]).await;
    }
}

#[tokio::test]
async fn a_tenant_sees_nothing_that_it_could_not_list_although_the_watch_is_shared() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    fixture.apply_config_map("a", json!({})).await;
    fixture.create_event_source("own", json!({})).await;
    fixture.wait_for_matches("own", &["a"]).await;
    let tenant = json!({ "projectsveltos.io/serviceaccount-name": "kim", "projectsveltos.io/serviceaccount-namespace": "shop" });
    fixture
        .create_labelled_source(
            "EventSource/tenant",
            tenant,
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))] }),
        )
        .await;
    fixture
        .wait_for_warning(
            "tenant",
            "EvaluationFailed",
            r#""system:serviceaccount:projectsveltos:shop--kim" cannot list"#,
        )
        .await;
    assert_eq!(fixture.reports.get(&fixture.prefixed("EventReport/tenant")).await, Value::Null);

    fixture
        .allow_listing_config_maps(
            json!({ "kind": "ServiceAccount", "namespace": "projectsveltos", "name": "shop--kim" }),
        )
        .await;
    fixture.wait_for_matches("tenant", &["a"]).await;

    let (_, agent) = AgentFixture::on_shared_plane().await;
    let failures = format!(r#"failures_total{{kind="EventSource",source="{}-tenant""#, fixture.ns.name);
    let before = metric(agent, &failures).await;
    fixture.ns.delete("RoleBinding/r").await;
    let mut round = 0;
    eventually("the refusal", async || {
        round += 1;
        fixture.apply_config_map("a", json!({ "round": round.to_string() })).await;
        (metric(agent, &failures).await > before).then_some(()).ok_or(())
    })
    .await;
    fixture.apply_config_map("b", json!({})).await;
    fixture.wait_for_matches("own", &["a", "b"]).await;
    fixture.wait_for_matches("tenant", &["a"]).await;
}

#[tokio::test]
async fn a_report_that_is_too_large_keeps_its_references_and_one_of_a_long_name_has_no_label() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    for name in ["a", "b"] {
        fixture.apply_config_map(name, json!({ "blob": "x".repeat(450 << 10) })).await;
    }
    let long = "n".repeat(200);
    fixture
        .create_source(
            &format!("EventSource/{long}"),
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "collectResources": true }),
        )
        .await;
    let report = fixture.wait_for_matches(&long, &["a", "b"]).await;
    assert_eq!([&report["spec"]["resources"], &report["metadata"]["labels"]], [&Value::Null; 2]);
    fixture.wait_for_warning(&long, "ResourcesNotCollected", "over 1048576 bytes").await;

    let script = lua("return {{resource = resources[1], status = 'Healthy', message = ('x'):rep(2^20)}}");
    fixture
        .create_source(
            "Check/wordy",
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "evaluateHealth": script }),
        )
        .await;
    fixture.wait_for_warning("wordy", "EvaluationFailed", "over the limit of 1048576").await;
}

#[tokio::test]
async fn with_watch_namespaces_it_needs_no_rights_elsewhere_and_reports_nothing_from_there() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(
        &plane,
        "agent",
        "--set-json rbac.readable=[{\"apiGroups\":[\"\"],\"resources\":[\"namespaces\"]}]",
    )
    .await;
    for manifest in ["{apiVersion: v1, kind: Namespace, metadata: {name: projectsveltos}}", NAMESPACE_RBAC] {
        plane.apply("", manifest).await.unwrap();
    }
    let first = AgentFixture::on(&plane).await;
    let second = AgentFixture::on(&plane).await;
    let other = AgentFixture::on(&plane).await;
    let rule = json!({ "apiGroups": ["", "apps"], "resources": ["configmaps", "secrets", "deployments"], "verbs": ["list", "watch"] });
    let subject = json!({ "kind": "ServiceAccount", "name": "fairlead", "namespace": "fairlead" });
    for ns in [&first.ns, &second.ns, &first.reports] {
        ns.create("Role/r", json!({ "rules": [rule] })).await;
        ns.create(
            "RoleBinding/r",
            json!({ "roleRef": { "kind": "Role", "name": "r" }, "subjects": [subject] }),
        )
        .await;
    }
    second.apply_config_map("inside", json!({})).await;
    other.apply_config_map("outside", json!({})).await;
    let flag = format!("--watch-namespaces={}, {}", first.ns.name, second.ns.name);
    let _agent = spawn_agent(&plane, &[&flag]);

    let anywhere = first.config_map_selector(json!({ "namespace": "" }));
    let namespace = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": "default" });
    let selectors = json!([anywhere, other.config_map_selector(json!({})), namespace]);
    first.create_source("EventSource/all", json!({ "resourceSelectors": selectors })).await;
    first.wait_for_matches("all", &["inside", "default"]).await;

    let constraint = json!({ "resourceSelectors": [anywhere] });
    first
        .create_source(
            "Classifier/any",
            json!({ "classifierLabels": [], "deployedResourceConstraint": constraint }),
        )
        .await;
    first.wait_for_report("ClassifierReport/any", "/spec/match", json!(true)).await;

    let mut listed = Vec::new();
    for fixture in [&other, &first] {
        fixture.ns.set_config("ConfigMap/app", "one").await;
        fixture.ns.deploy("Deployment/web", json!({}), &["ConfigMap/app"]).await;
        listed.push(json!({ "kind": "Deployment", "namespace": fixture.ns.name, "name": "web" }));
    }
    first.create_source("Reloader/web", json!({ "reloaderInfo": listed })).await;
    first
        .reports
        .wait_until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app"))
        .await;
    for fixture in [&other, &first] {
        fixture.ns.set_config("ConfigMap/app", "two").await;
    }
    let has_first = |reports: &Value| reports.to_string().contains(&first.ns.name);
    let reports = first.reports.wait_until("ReloaderReport", "a report", has_first).await;
    assert_eq!(reports.as_array().unwrap().len(), 1);
}
