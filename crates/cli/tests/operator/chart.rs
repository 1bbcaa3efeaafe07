//! The Helm chart on a real API server. No container runs, so the tests run the binary with the Pod's arguments.

use fairlead_testkit::{ControlPlane, Process, Scratch, eventually, free_port, programs::Program};
use serde_json::{Value, json};

use crate::{fleet, support::*};

async fn assert_helm(plane: &ControlPlane, words: &str) -> String {
    let (code, output) = helm(plane, words).await;
    assert_eq!(code, 0, "{output}");
    output
}

/// Runs the binary with the arguments and the ServiceAccount of the chart's Deployment.
async fn spawn_as_pod(plane: &ControlPlane, scratch: &Scratch) -> Operator {
    let deployment = TestNamespace::named(plane, "fairlead".into()).get("Deployment/fairlead").await;
    let arguments =
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter();
    let in_scratch =
        |argument: &str| argument.replace("/etc/fairlead/plugins/", scratch.path("").to_str().unwrap());
    let on_loopback = |argument: &str| {
        argument.split_once("=:").map_or(argument.to_owned(), |(flag, _)| format!("{flag}=127.0.0.1:0"))
    };
    let arguments: Vec<_> =
        arguments.map(|argument| on_loopback(&in_scratch(argument.as_str().unwrap()))).collect();
    let kubeconfig = service_account_kubeconfig(plane, "fairlead", scratch.path("kubeconfig")).await;
    Operator::spawn(&kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)))
}

#[test]
fn the_chart_has_the_binarys_version() {
    let text = std::fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap();
    let chart: Value = serde_saphyr::from_str(&text).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn each_role_does_its_job_under_the_charts_account_and_is_refused_nothing() {
    static PLANE: tokio::sync::OnceCell<ControlPlane> = tokio::sync::OnceCell::const_new();
    let plane = PLANE
        .get_or_init(async || {
            ControlPlane::builder().flux_crds().controller_manager().audit().start().await.unwrap()
        })
        .await;
    let fairlead_ns = TestNamespace::named(plane, "fairlead".into());
    let scratch = Scratch::new().unwrap();
    fairlead_ns
        .create(
            "Namespace/fairlead",
            json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } }),
        )
        .await;
    fleet::spawn_simulated_node(plane, "hub");
    assert_helm(plane, "install fairlead CHART --wait").await;
    fairlead_ns.wait_for("Deployment/fairlead", "/status/availableReplicas", json!(1)).await;
    let operator = spawn_as_pod(plane, &scratch).await;
    let ns = TestNamespace::on(plane).await;

    ns.create_rollout(json!({ "healthCheckSelector": { "selector": {} } })).await;
    ns.create_oci_repository("web").await;
    ns.create_kustomization(&[]).await;
    ns.create_kustomization_check().await;
    ns.publish("1").await;
    ns.wait_for("OCIRepository/web", "/spec/ref/tag", json!("1")).await;
    ns.set_config("ConfigMap/settings", "a").await;
    ns.mark_ready("OCIRepository/web", json!({ "artifact": { "revision": "1@sha256:1", "digest": "sha256:0", "path": "p", "url": "u", "lastUpdateTime": now() } })).await;
    ns.mark_applied("1@sha256:1", &["settings__ConfigMap"]).await;
    ns.wait_for_bake_status("1", "Succeeded").await;

    let selector = json!({ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": ns.name, "name": "settings" });
    ns.create("EventSource/settings", json!({ "spec": { "resourceSelectors": [selector] } })).await;
    TestNamespace::named(plane, "projectsveltos".into())
        .wait_for("EventReport/settings", "/spec/matchingResources", json!([{ "name": "settings" }]))
        .await;

    ns.deploy("Deployment/reader", json!({ "reloader.stakater.com/auto": "true" }), &["ConfigMap/settings"])
        .await;
    fairlead_ns.wait_until("ConfigMap", "a ledger", |maps| maps.to_string().contains("reader")).await;
    ns.set_config("ConfigMap/settings", "b").await;
    ns.wait_until("Deployment/reader", "restarted", |reader| {
        reader["spec"].to_string().contains("STAKATER_SETTINGS")
    })
    .await;

    fleet::create_workload_with_rbac(&ns, "Deployment/shop").await;
    let hook = Receiver::start().await;
    ns.create_notifier("hook", "webhook", &hook.secret_data(), json!({ "events": ["succeeded"] })).await;
    let checks = json!([{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }]);
    ns.create("FleetRollout/shop", json!({ "spec": { "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "shop" }, "checks": checks, "gracePeriod": "1s" } })).await;
    ns.assert_cli("status shop --wait --timeout 1m", 0, &[]).await;
    wait_for_metric(&operator, r#"rollout="shop",phase="Succeeded",stalled="false"}"#, 1).await;
    hook.wait_until("the success", |accepted| accepted.iter().any(|one| one.json["data"]["name"] == "shop"))
        .await;

    let refusals =
        plane.refusals().unwrap().into_iter().filter(|request| request.agent.starts_with("fairlead/"));
    assert_eq!(Vec::from_iter(refusals), []);
    run_to_end(fairlead(&["status", "--kubeconfig"]).arg(plane.kubeconfig_as("nobody").unwrap()));
    assert!(
        plane.refusals().unwrap().iter().any(|request| request.agent.starts_with("fairlead/")),
        "one would have shown"
    );

    let scrape = scrape(&operator).await;
    let alerts = std::fs::read_to_string(format!("{CHART}/files/alerts.yaml")).unwrap();
    let words_before_selectors = alerts.split("{job=").filter_map(|before| before.rsplit([' ', '(']).next());
    let metrics = Vec::from_iter(words_before_selectors.filter(|name| name.contains('_')));
    assert!(!metrics.is_empty(), "no metric was found in alerts.yaml");
    for metric in metrics {
        // A metric is scraped only once it has a series. These two have none without a member or a failure.
        let is_rare = ["fairlead_cluster_healthy", "fairlead_watch_failures_total"].contains(&metric);
        assert!(is_rare || scrape.contains(&format!("\n{metric}{{")), "{metric}");
    }
}

#[tokio::test]
async fn definitions_are_upgraded_and_kept_and_rights_follow_the_roles() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let ns = TestNamespace::on(&plane).await;
    let runs = "CustomResourceDefinition/fleetruns.fairlead.dev";
    let older = Scratch::new().unwrap();
    assert_eq!(
        run_to_end(std::process::Command::new("cp").args(["-r", CHART]).arg(older.path("chart"))).0,
        0
    );
    let file = older.path("chart/files/crds.yaml");
    std::fs::write(
        &file,
        std::fs::read_to_string(&file).unwrap().replace("One attempt of a FleetRollout", "Outdated"),
    )
    .unwrap();
    assert_helm(
        &plane,
        &format!(
            r"install fairlead {} --create-namespace --set crds.kuberik\.com=false",
            older.path("chart").display()
        ),
    )
    .await;
    assert!(
        ns.get(runs).await.to_string().contains("Outdated")
            && ns.get("CustomResourceDefinition/rollouts.kuberik.com").await.is_null()
    );
    ns.create("FleetRun/kept", json!({ "spec": {} })).await;

    assert_helm(&plane, "upgrade fairlead CHART --set roles.agent=false,roles.reload=false,roles.rollouts=false,roles.fleet=true").await;
    assert!(!ns.get(runs).await.to_string().contains("Outdated"));
    let roles = ns.get("ClusterRole").await;
    let ours = roles
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|role| role["metadata"]["name"].as_str()?.strip_prefix("fairlead-"));
    assert_eq!(Vec::from_iter(ours), ["common", "fleet", "notify"]);
    for (words, expected) in [("--set role.fleet=true", "role"), ("--set roles.fleet=yes", "auto")] {
        let (code, output) = helm(&plane, &format!("upgrade fairlead CHART {words}")).await;
        assert!(code != 0 && output.contains(expected), "{output}");
    }
    assert_helm(&plane, "uninstall fairlead").await;
    assert!(
        ns.get("ClusterRole/fairlead-fleet").await.is_null() && ns.get("FleetRun/kept").await.is_object()
    );
    assert_helm(&plane, "install fairlead CHART").await;

    let rendered = assert_helm(&plane, "template ship CHART --show-only templates/monitoring.yaml --set monitoring.alerts=true,monitoring.serviceMonitor=true").await;
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&rendered[rendered.find("---").unwrap()..]).unwrap();
    let spec_of = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
    assert_eq!(spec_of("ServiceMonitor")["selector"]["matchLabels"], spec_of("Service")["selector"]);
    assert!(rendered.contains(r#"job="ship-fairlead""#) && !rendered.contains(r#"job="fairlead""#));
    let rules = older.write("rules.json", spec_of("PrometheusRule").to_string()).unwrap();
    let config = json!({ "global": { "evaluation_interval": "1s" }, "rule_files": [rules] });
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let mut prometheus = std::process::Command::new(Program::Prometheus.path().await.unwrap());
    prometheus.arg("--config.file").arg(older.write("prometheus.json", config.to_string()).unwrap());
    prometheus.args(["--web.listen-address", &address, "--storage.tsdb.path"]).arg(older.path("data"));
    let _prometheus = Process::spawn(&prometheus, older.path("log")).unwrap();
    let client = http_client();
    eventually("the alert for a missing leader", async || {
        let reply = client
            .get(format!("http://{address}/api/v1/alerts"))
            .send()
            .await
            .map_err(|error| error.to_string())?;
        let alerts = reply.text().await.unwrap();
        alerts.contains("FairleadHasNoLeader").then_some(()).ok_or(alerts)
    })
    .await;
}

#[tokio::test]
async fn installed_beside_the_three_that_it_replaces_it_touches_nothing_of_theirs() {
    let theirs = crds().into_iter().filter(|crd| crd.spec.group != "fairlead.dev");
    let plane = ControlPlane::builder().crds(theirs).flux_crds().audit().start().await.unwrap();
    let ns = TestNamespace::on(&plane).await;
    let scratch = Scratch::new().unwrap();
    ns.grant_cluster_wide_watch().await;
    for name in ["rollout-controller-controller-manager", "sveltos-agent-manager", "reloader-reloader"] {
        ns.deploy(
            &format!("Deployment/{name}"),
            json!({ "reloader.stakater.com/auto": "true" }),
            &["ConfigMap/settings"],
        )
        .await;
    }
    ns.create_rollout(json!({ "wantedVersion": "1" })).await;
    ns.create("SveltosCluster/edge", json!({ "spec": {} })).await;
    ns.create(
        "EventSource/all",
        json!({ "spec": { "resourceSelectors": [{ "group": "", "version": "v1", "kind": "ConfigMap" }] } }),
    )
    .await;
    let definition = "CustomResourceDefinition/rollouts.kuberik.com";
    let before = ns.get(definition).await;

    assert_helm(&plane, "install fairlead CHART --create-namespace").await;
    let from = plane.audit().unwrap().len();
    let operator = spawn_as_pod(&plane, &scratch).await;
    assert!(
        operator.wait_for_log(r#""controllers":"#).await.contains(r#""controllers":1"#),
        "only that of Notifiers"
    );
    assert_eq!(operator.process.log().matches("the role stays off").count(), 4);
    let is_ours = |request: &fairlead_testkit::Audited| {
        request.agent.starts_with("fairlead/")
            && !request.uri.contains("/leases")
            && !request.uri.contains("/subjectaccessreviews")
    };
    let ours = plane.audit().unwrap().into_iter().skip(from).filter(is_ours);
    assert_eq!(
        Vec::from_iter(ours.filter(|request| !["get", "list", "watch"].contains(&&*request.verb))),
        []
    );
    assert_helm(&plane, "uninstall fairlead").await;
    assert_eq!(ns.get(definition).await, before);
}

#[tokio::test]
async fn connectors_inventories_plugins_and_the_dashboard_are_set_up_by_their_values() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let scratch = Scratch::new().unwrap();
    let guide = include_str!("../../../../docs/inventories.md");
    let plugins: Value =
        serde_json::from_str(guide.split_once("```json").unwrap().1.split_once("```").unwrap().0).unwrap();
    let values = json!({
        "connectors": { "url": "https://fairlead.example:8443/hub", "ingress": { "enabled": true } },
        "inventories": { "argoCd": ["argocd"], "argoCdProjects": ["platform"], "clusterProfiles": ["fleet"] },
        "credentialPlugins": plugins["providers"],
        "size": { "members": 10000, "fleetRollouts": 5 },
        "dashboard": {
            "url": "https://releases.example", "ingress": { "enabled": true },
            "oidc": { "issuer": "https://login.example", "clientId": "fairlead", "groups": ["sre"] },
        },
    });
    let values = scratch.write("values.json", values.to_string()).unwrap();
    assert_helm(&plane, &format!("install fairlead CHART --create-namespace -f {}", values.display())).await;
    let fairlead_ns = TestNamespace::named(&plane, "fairlead".into());
    let backend = json!({ "service": { "name": "fairlead-connectors", "port": { "name": "http" } } });
    let rule =
        json!({ "host": "fairlead.example", "http": { "paths": [{ "path": "/hub", "backend": backend }] } });
    fairlead_ns.wait_for("Ingress/fairlead-connectors", "/spec/rules", json!([rule])).await;
    fairlead_ns
        .wait_for("Ingress/fairlead-dashboard", "/spec/tls", json!([{ "hosts": ["releases.example"] }]))
        .await;
    let resources =
        json!({ "requests": { "cpu": "50m", "memory": "2178Mi" }, "limits": { "memory": "4612Mi" } });
    fairlead_ns
        .wait_for("Deployment/fairlead", "/spec/template/spec/containers/0/resources", resources)
        .await;
    let rules = fairlead_ns.get("ClusterRole/fairlead-dashboard").await["rules"].take();
    assert_eq!(rules.as_array().unwrap().last().unwrap()["resourceNames"], json!(["sre"]));

    let mounted =
        fairlead_ns.get("Secret/fairlead-credential-plugins").await["data"]["providers.json"].take();
    scratch
        .write("providers.json", serde_json::from_value::<k8s_openapi::ByteString>(mounted).unwrap().0)
        .unwrap();
    let _operator = spawn_as_pod(&plane, &scratch).await;
    let published = json!({ "url": "https://fairlead.example:8443/hub", "image": concat!("fairlead:", env!("CARGO_PKG_VERSION")) });
    fairlead_ns.wait_for("ConfigMap/fairlead-connectors", "/data", published).await;
}

#[tokio::test]
async fn each_roles_rules_cover_the_rights_that_its_controllers_declare() {
    use fairlead_runtime::{Cluster, Election, Manager};

    let plane = ControlPlane::builder().start().await.unwrap();
    let sandbox = || fairlead_evaluate::sandbox::Sandbox::new("unused".into(), "", Default::default());
    let sveltos = fairlead_sveltos::Settings::default;
    for role in ["rollouts", "agent", "reload", "fleet", "notify"] {
        let manager =
            Manager::new(Cluster::offline().await).leader_election(Election::new("fairlead", "fairlead"));
        let manager = match role {
            "rollouts" => fairlead_rollout::controllers().into_iter().fold(manager, Manager::controller),
            "agent" => fairlead_agent::install(manager, sveltos(), sandbox()),
            "reload" => fairlead_reload::install(
                manager,
                Default::default(),
                Some(fairlead_reload::Reloaders::new(&sveltos())),
            ),
            "fleet" => fairlead_fleet::install(
                manager,
                fairlead_fleet::Settings::new("fairlead".into(), "hub".into()),
                sandbox(),
            ),
            _ => fairlead_notify::install(
                manager,
                fairlead_notify::Settings { dashboard_url: "http://127.0.0.1".parse().unwrap() },
            ),
        };
        let only = ["rollouts", "agent", "reload", "fleet", "notify"]
            .map(|other| format!("roles.{other}={}", other == role));
        let words =
            format!("template fairlead CHART --show-only templates/rbac.yaml --set {}", only.join(","));
        let printed = assert_helm(&plane, &words).await;
        let granted =
            rights(&serde_saphyr::from_multiple::<Value>(&printed[printed.find("---").unwrap()..]).unwrap());
        let needed = rights(manager.manifests("fairlead", "fairlead").objects());
        assert!(needed.len() > 6, "{role}: {needed:?}");
        let covers = |wide: &[String; 4], right: &[String; 4]| {
            wide.iter().zip(right).all(|(wide, part)| wide == "*" || wide == part)
        };
        let missing =
            Vec::from_iter(needed.iter().filter(|right| !granted.iter().any(|wide| covers(wide, right))));
        assert!(missing.is_empty(), "the role {role} lacks {missing:?}");
    }
}

/// The namespace, group, resource and verb of each right in these objects' rules.
fn rights(objects: &[Value]) -> Vec<[String; 4]> {
    let texts = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap_or_default();
    let mut rights = Vec::new();
    for object in objects {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in object["rules"].as_array().into_iter().flatten() {
            for group in texts(&rule["apiGroups"]) {
                for resource in texts(&rule["resources"]) {
                    let right = |verb| [namespace.to_owned(), group.clone(), resource.clone(), verb];
                    rights.extend(texts(&rule["verbs"]).into_iter().map(right));
                }
            }
        }
    }
    rights
}
