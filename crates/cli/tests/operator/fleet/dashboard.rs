//! The hosted dashboard, with the chart's arguments and account, a real provider and a browser.

use fairlead_testkit::Process;

use super::*;

/// The dashboard and its OpenID Connect provider.
struct HostedDashboard {
    url: String,
    server: Operator,
    _provider: Process,
    _scratch: Scratch,
}

impl HostedDashboard {
    /// Skips the test and returns `None` if the provider is not installed.
    async fn start(hub: &ControlPlane) -> Option<Self> {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        if !root.join("../../node_modules/oidc-provider").exists() {
            return skip("the login provider is not installed; run npm ci");
        }
        let scratch = Scratch::new().unwrap();
        let port = free_port().unwrap();
        let provider_port = free_port().unwrap();
        let url = format!("http://127.0.0.1:{port}");
        let mut node = std::process::Command::new("node");
        node.arg(root.join("tests/operator/fleet/provider.js"));
        node.args([&provider_port.to_string(), &format!("{url}/callback"), SECRET]);
        let mut provider = Process::spawn(&node, scratch.path("provider.log")).unwrap();
        provider
            .wait_until(async || std::net::TcpStream::connect(("127.0.0.1", provider_port)).is_ok())
            .await
            .unwrap();

        let oidc = json!({ "issuer": format!("http://127.0.0.1:{provider_port}"), "clientId": "fairlead", "clientSecretName": "login", "usernamePrefix": "sso:" });
        let values = json!({ "dashboard": { "url": url, "oidc": oidc } });
        let values = scratch.write("values.json", values.to_string()).unwrap();
        let words =
            format!("template fairlead CHART --show-only templates/dashboard.yaml -f {}", values.display());
        let (code, output) = helm(hub, &words).await;
        assert_eq!(code, 0, "{output}");
        hub.apply("fairlead", &output[output.find("---").unwrap()..]).await.unwrap();
        let deployment =
            TestNamespace::named(hub, "fairlead".into()).get("Deployment/fairlead-dashboard").await;
        scratch.write("client-secret", format!("{SECRET}\n")).unwrap();
        let on_this_machine = |argument: &Value| {
            let argument = argument.as_str().unwrap().replace("=:8484", &format!("=127.0.0.1:{port}"));
            argument.replace("/etc/fairlead/oidc/", scratch.path("").to_str().unwrap())
        };
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let arguments = Vec::from_iter(arguments.iter().map(on_this_machine));
        let kubeconfig =
            service_account_kubeconfig(hub, "fairlead-dashboard", scratch.path("kubeconfig")).await;
        let server = Operator::spawn(&kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)));
        server.wait_for_log("serving the dashboard").await;
        Some(Self { url, server, _provider: provider, _scratch: scratch })
    }

    /// Forgets who was logged in, opens the address, and goes through the provider's pages.
    async fn log_in(&self, page: &mut Browser, login: &str, address: &str) {
        page.call("Page.navigate", json!({ "url": "about:blank" }));
        page.call("Network.clearBrowserCookies", json!({}));
        page.call("Page.navigate", json!({ "url": format!("{}/{address}", self.url) }));
        page.fill("[name=login]", login).await;
        page.fill("[name=password]", "any").await;
        page.click("Sign-in").await;
        page.click("Continue").await;
    }
}

async fn allow(ns: &TestNamespace<'_>, group: &str, resources: &[&str], verbs: &[&str]) {
    let rules = json!([{ "apiGroups": ["fairlead.dev", "lib.projectsveltos.io"], "resources": resources, "verbs": verbs }]);
    ns.create(&format!("Role/{group}"), json!({ "rules": rules })).await;
    let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": group });
    ns.create(
        &format!("RoleBinding/{group}"),
        json!({ "roleRef": role, "subjects": [{ "kind": "Group", "name": group }] }),
    )
    .await;
}

/// Waits until the open dialog shows `preview`, and confirms it.
async fn confirm(page: &mut Browser, preview: &str) {
    page.wait_for_text(&format!("If you confirm: {preview}")).await;
    page.fill("[name=reason]", "INC-7").await;
    page.press("Enter");
}

async fn click_and_confirm(page: &mut Browser, label: &str, preview: &str) {
    page.click(label).await;
    confirm(page, preview).await;
    page.wait_for_text(&format!("web: {preview}")).await;
}

#[tokio::test]
async fn each_user_sees_and_does_what_kubernetes_lets_them_and_no_more() {
    let Some(dashboard) = HostedDashboard::start(&shared_clusters().await.hub).await else { return };
    let Some(mut page) = Browser::open("about:blank") else { return };
    let (fleet, search) =
        tokio::join!(TestFleet::on_shared_hub(), TestNamespace::on(&shared_clusters().await.hub));
    let hub = &fleet.hub;
    allow(hub, "shop", &["*"], &["list", "patch", "expedite", "skip"]).await;
    allow(hub, "viewers", &["fleetrollouts", "fleetruns"], &["list"]).await;
    allow(&search, "search", &["*"], &["list", "patch"]).await;
    let spec = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "index" } });
    search.create("FleetRollout/index", json!({ "spec": spec })).await;
    fleet.hold_at_approval("2").await;
    let address = format!("#/rollouts/FleetRollout/{}/web", hub.name);

    dashboard.log_in(&mut page, "root+system:masters", "").await;
    page.wait_for_text("names that begin with system: belong to Kubernetes itself").await;

    dashboard.log_in(&mut page, "ana+search", &address).await;
    page.wait_for_text(&format!("There is no FleetRollout {} / web that you may see", hub.name)).await;
    let post_script = |path: &str, body: Value| {
        let options = json!({ "method": "POST", "headers": { "content-type": "application/json" }, "body": body.to_string() });
        format!(
            "fetch('api/{path}', {options}).then(async reply => `${{reply.status}} ${{await reply.text()}}`)"
        )
    };
    for view in [
        json!({ "page": "services" }),
        json!({ "page": "clusters" }),
        json!({ "page": "cluster", "namespace": hub.name, "name": "prod" }),
    ] {
        let feed = page.evaluate(&post_script("feed", json!({ "view": view, "known": {} }))).to_string();
        assert!(feed.contains(&search.name) && !feed.contains(&hub.name), "{feed}");
    }
    let pause = json!({ "kind": "FleetRollout", "namespace": hub.name, "name": "web", "action": { "verb": "pause" }, "stake": [null, null] });
    let refusal = page.evaluate(&post_script("action", pause)).to_string();
    assert!(refusal.contains("403 sso:ana@shop.example may not list"), "{refusal}");

    dashboard.log_in(&mut page, "lee+viewers", &address).await;
    page.click("Approve 2 for wave prod").await;
    page.wait_for_text("sso:lee@shop.example may not patch fleetruns").await;
    assert_eq!(page.evaluate("document.querySelector('#confirm').disabled"), true);
    page.click("Cancel").await;
    page.click("Services").await;
    page.wait_for_text("no cluster that you may see").await;
    page.click("Log out").await;
    page.wait_for_text("You are logged out").await;
    assert!(page.evaluate(&post_script("feed", json!({}))).to_string().contains("401"));

    page.click("Log in").await;
    page.wait_for_text("Overview").await;

    dashboard.log_in(&mut page, "kim+shop", "").await;
    set_tag(&fleet.members[1], "kubectl", "9").await;
    page.wait_for_text("prod has drifted").await;
    set_tag(&fleet.members[1], "kubectl", "1").await;
    page.wait_until("!document.body.innerText.includes('has drifted')").await;
    click_and_confirm(&mut page, "Pause", "paused").await;
    assert!(!page.text().contains(&search.name));
    page.click(&hub.name).await;
    page.wait_for_text("Timeline of web-2").await;
    page.click("Approve 2").await;
    page.wait_for_text("If you confirm").await;
    hub.edit(ROLLOUT, |rollout| {
        rollout["spec"]["waves"][1]["bake"] = "1h".into();
        rollout["spec"]["release"]["version"] = "3".into();
    })
    .await;
    fleet.wait_for_phase("Waiting", "3 waits").await;
    confirm(&mut page, "wave prod is approved for 2").await;
    page.wait_for_text("has just moved on to another release, so nothing was done").await;
    page.click("Close").await;
    page.wait_until("document.querySelector('.items li').textContent === 'canary· Pending2'").await;
    page.wait_for_text("Approve 3 for wave prod in advance").await;
    click_and_confirm(&mut page, "Resume", "resumed; 3 goes on").await;

    page.wait_until("document.querySelector('main .primary').textContent === 'Approve 3 for wave prod'")
        .await;
    click_and_confirm(&mut page, "Approve 3", "wave prod is approved for 3").await;
    click_and_confirm(&mut page, "Expedite 3", "this run of 3 waits for no bakes").await;
    fleet.wait_for_phase("Succeeded", "3 is verified").await;
    for text in [
        "3 is verified in every cluster",
        "Wave canary has passed with 3",
        "sso:kim@shop.example approved prod “INC-7”",
    ] {
        page.wait_for_text(text).await;
    }
    click_and_confirm(&mut page, "Roll back 3", "rolling back 3 to 1").await;
    fleet.wait_for_phase("RolledBack", "").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    page.wait_for_text("3 was rolled back to 1").await;
    click_and_confirm(&mut page, "Retry", "3 is tried again").await;
    fleet.wait_for_phase("Waiting", "3 waits: wave prod needs an approval").await;
    page.wait_for_text("Timeline of web-5").await;
    page.click("Skip a cluster").await;
    page.fill("[name=cluster]", "prod").await;
    confirm(&mut page, "prod is left out of this run of 3").await;
    page.wait_for_text("web: prod is left out").await;
    page.click("Services").await;
    page.wait_for_text("1 × 3").await;

    let history = hub.assert_cli("history web", 0, &["sso:kim@shop.example", "skipped prod", "INC-7"]).await;
    assert!(
        !history.contains("fairlead-dashboard") && !dashboard.server.process.log().contains(SECRET),
        "{history}"
    );
    search.delete("FleetRollout/index").await;
}
