//! The local dashboard in a browser. No operator has the fleet role here: the tests write the status that it would.

use fairlead_testkit::{Fault, Proxy};

use serde_json::{Value, json};

use crate::support::*;

const MARKUP: &str = r#"<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>"#;
const LONG_NAME: &str = "production-eu-west-frankfurt-01";

async fn start_dashboard(kubeconfig: &std::path::Path, namespace: &str) -> (Operator, String) {
    let dashboard = Operator::spawn(kubeconfig, &["dashboard", "--port=0", "-n", namespace]);
    let line = dashboard.wait_for_log("The dashboard is at").await;
    (dashboard, line.split(' ').find(|word| word.starts_with("http://127.0.0.1:")).unwrap().to_owned())
}

/// The status of a run over 500 clusters, of which `failed` have failed.
fn run_status(failed: usize, baked_seconds: u32) -> Value {
    let failure = format!("the check smoke failed with exit code 1, and its log ends: {MARKUP}");
    let cluster = |number: usize| {
        let (state, failure) =
            if number < failed { ("Reverted", Some(&failure)) } else { ("Verified", None) };
        let name = if number == 0 { LONG_NAME.to_owned() } else { format!("edge-{number:03}") };
        json!({
            "name": name, "namespace": "fairlead", "kind": "SveltosCluster", "uid": "", "wave": "all", "state": state,
            "failure": failure, "previous": "1", "bakedSeconds": baked_seconds,
        })
    };
    let wave = json!({ "name": "all", "state": "Active", "pickedBy": "", "maxParallel": 1, "maxFailed": 50, "maxUnverified": 0, "bakeSeconds": 600, "timeoutSeconds": 1, "graceSeconds": 1 });
    let point =
        |minute: u8, value: f64| json!({ "at": format!("2027-01-01T00:0{minute}:00Z"), "value": value });
    let series = json!([{ "cluster": LONG_NAME, "check": "errors", "max": 0.01, "points": [point(0, 0.002), point(1, 0.5)] }]);
    json!({
        "version": "2", "target": { "kind": "Deployment", "name": "web" }, "phase": "Progressing", "startedAt": "2027-01-01T00:00:00Z",
        "waves": [wave], "clusters": Vec::from_iter((0..500).map(cluster)), "series": series,
    })
}

/// Creates a FleetRollout that is paused in the middle of the run that [`run_status`] describes.
async fn create_paused_rollout(ns: &TestNamespace<'_>, name: &str, failed: usize) {
    let rollout = format!("FleetRollout/{name}");
    let first_run = format!("FleetRun/{name}-1");
    let spec = json!({ "release": { "version": "2" }, "target": { "kind": "Deployment", "name": "web" }, "paused": true });
    ns.create(&rollout, json!({ "spec": spec })).await;
    let owner = json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "FleetRollout", "name": name, "uid": ns.get(&rollout).await["metadata"]["uid"] });
    ns.create(&first_run, json!({ "metadata": { "ownerReferences": [owner] }, "spec": {} })).await;
    ns.set_status(&first_run, run_status(failed, 90)).await;
    let holds = json!([{ "reason": "Paused", "message": MARKUP }]);
    let status = json!({ "observedGeneration": 1, "phase": "Progressing", "run": format!("{name}-1"), "message": MARKUP, "holds": holds });
    ns.set_status(&rollout, status).await;
}

#[tokio::test]
async fn the_page_follows_the_cluster_shows_its_text_as_text_and_says_when_it_is_out_of_date() {
    let ns = TestNamespace::on_shared_plane().await;
    let proxy = Proxy::start(ns.plane).await.unwrap();
    let (server, url) = start_dashboard(proxy.kubeconfig(), &ns.name).await;
    let Some(mut page) = Browser::open(&url) else { return };
    page.wait_for_text("There is no Rollout or FleetRollout").await;
    assert_eq!(page.evaluate("location.search"), "");

    create_paused_rollout(&ns, "checkout", 0).await;
    page.wait_for_text("fairlead resume fleetrollout/checkout -n").await;
    page.click(&ns.name).await;
    for text in ["500 Verified", "1m30s of 10m", "0.5, at most 0.01"] {
        page.wait_for_text(text).await;
    }
    ns.set_status("FleetRun/checkout-1", run_status(40, 90)).await;
    page.wait_for_text("40 Reverted").await;
    let facts = "[document.querySelector('#message').textContent, document.querySelectorAll('.squares i').length, \
        document.querySelectorAll('img, body script').length, 'hacked' in window, document.querySelector('.stage').offsetHeight < 600]";
    assert_eq!(page.evaluate(facts), json!([MARKUP, 500, 0, false, true]));
    page.click("List all 500").await;
    page.wait_for_text("edge-499").await;
    let terminal = ns
        .assert_cli("status checkout", 0, &["(40 Reverted, 460 Verified)", "and 32 more", "1m30s of 10m"])
        .await;
    assert!(terminal.lines().count() < 24, "{terminal}");

    // The member is in the operator's namespace, and not in the dashboard's.
    let fairlead_ns = TestNamespace::named(ns.plane, "fairlead".into());
    fairlead_ns
        .create(
            "SveltosCluster/edge-499",
            json!({ "metadata": { "labels": { "ring": "canary" } }, "spec": {} }),
        )
        .await;
    fairlead_ns
        .set_status(
            "SveltosCluster/edge-499",
            json!({ "connectionStatus": "Down", "failureMessage": MARKUP }),
        )
        .await;
    page.wait_until(
        "document.querySelector('.items li:last-child .bad').textContent.includes('Verified, and down')",
    )
    .await;
    page.click(LONG_NAME).await;
    page.wait_until(&format!("document.querySelector('pre').textContent === {}", json!(MARKUP))).await;
    page.click("Clusters").await;
    for text in ["ring=canary", "1 Down", MARKUP] {
        page.wait_for_text(text).await;
    }
    fairlead_ns.delete("SveltosCluster/edge-499").await;

    page.click("Rollouts").await;
    page.wait_for_text("Phase").await;
    for filter in ["Check".to_owned(), format!("{} / checkout", ns.name)] {
        page.fill("#filter", "search").await;
        page.wait_for_text("No rollout matches “search”").await;
        page.fill("#filter", &filter).await;
        page.wait_for_text("/ checkout").await;
    }
    for _ in 0..6 {
        page.open_tab(&format!(
            "{}#/rollouts/FleetRollout/{}/checkout",
            url.split_once('?').unwrap().0,
            ns.name
        ));
        page.wait_for_text("40 Reverted").await;
    }
    let loads_only_its_own =
        "performance.getEntriesByType('resource').every(entry => entry.name.startsWith(origin))";
    assert_eq!(page.evaluate(loads_only_its_own), true);
    assert!(proxy.requests().iter().all(|request| !request.is_write()));

    page.evaluate("scrollTo(0, 400)");
    server.signal(Signal::STOP);
    page.wait_for_text("The dashboard does not answer. This page is out of date").await;
    server.signal(Signal::CONT);
    page.wait_until("document.querySelector('#banner').textContent === ''").await;
    proxy.intercept(|_| Some(Fault::Refuse(503)));
    proxy.cut_watches();
    page.wait_for_text("The hub cannot be read. This page is out of date").await;
    assert_eq!(
        page.evaluate("[scrollY > 0, document.querySelector('#banner').getBoundingClientRect().top]"),
        json!([true, 0])
    );
}

#[tokio::test]
async fn every_page_fits_a_phone_has_enough_contrast_and_works_by_keyboard() {
    let ns = TestNamespace::on_shared_plane().await;
    create_paused_rollout(&ns, "checkout", 1).await;
    let (_server, url) = start_dashboard(ns.plane.kubeconfig(), &ns.name).await;
    let Some(mut page) = Browser::open(&url) else { return };
    ns.create(
        &format!("SveltosCluster/{LONG_NAME}"),
        json!({ "metadata": { "labels": { "region": "eu-west" } }, "spec": {} }),
    )
    .await;
    page.wait_for_text("Resume").await;
    page.set_width(390);
    let rollout = format!("#/rollouts/FleetRollout/{}/checkout", ns.name);
    for (address, text) in [
        ("#/rollouts", "Message"),
        ("#/services", "Everywhere"),
        ("#/clusters", "region=eu-west"),
        (&format!("#/clusters/fairlead/{LONG_NAME}"), "The check's log"),
        ("#/", "Needs a person"),
        (&rollout, "History"),
    ] {
        page.evaluate(&format!("location.hash = {}", json!(address)));
        page.wait_until(&format!("document.querySelector('main').textContent.includes({})", json!(text)))
            .await;
        let outside = "[...document.querySelectorAll('body *:not(.scrolls *)')].filter(one => one.getBoundingClientRect().right > innerWidth)";
        assert_eq!(page.evaluate(&format!("{outside}.map(one => one.outerHTML)")), json!([]), "{address}");
        for theme in ["light", "dark"] {
            page.call(
                "Emulation.setEmulatedMedia",
                json!({ "features": [{ "name": "prefers-color-scheme", "value": theme }] }),
            );
            let contrast = page.evaluate(include_str!("contrast.js"));
            assert!(
                contrast["checked"].as_u64() > Some(8) && contrast["poor"] == json!([]),
                "{address} {theme}: {contrast}"
            );
        }
    }
    let reason = "document.querySelector('.items .message')";
    assert_eq!(page.evaluate(&format!("{reason}.offsetWidth > 280 && {reason}.offsetHeight < 160")), true);

    let mut tab_to = |label: &str| {
        let is_there = (0..20).any(|_| {
            page.press("Tab");
            page.evaluate("document.activeElement.textContent") == label
        });
        assert!(is_there, "{label}");
        page.press("Enter");
        let is_open = page.evaluate("document.querySelector('dialog').contains(document.activeElement)");
        page.press("Escape");
        is_open
    };
    assert_eq!([tab_to("Resume"), tab_to("Copy")], [true, false]);
    page.wait_for_text("The command is copied").await;

    page.evaluate(
        "getSelection().selectAllChildren(document.querySelector('.remedy code')); scrollTo(0, 300)",
    );
    let state = "[String(getSelection()), document.activeElement.textContent, scrollY]";
    let before = page.evaluate(state);
    ns.set_status("FleetRun/checkout-1", run_status(1, 150)).await;
    ns.set_status(
        "FleetRollout/checkout",
        json!({ "holds": [{ "reason": "Paused", "message": MARKUP.replace('1', "2") }] }),
    )
    .await;
    page.wait_for_text("2m30s of 10m").await;
    page.wait_for_text("hacked=2").await;
    assert_eq!(page.evaluate(state), before);
    assert!(
        before[0].as_str().unwrap().starts_with("fairlead resume") && before[1] == "Copy" && before[2] == 300,
        "{before}"
    );
}

#[tokio::test]
async fn only_the_holder_of_the_link_is_answered_and_only_from_the_page_itself() {
    let ns = TestNamespace::on_shared_plane().await;
    let (_server, link) = start_dashboard(ns.plane.kubeconfig(), &ns.name).await;
    let (url, token) = link.split_once("?token=").unwrap();
    let client = http_client();
    let post = |path: &str| {
        let body = json!({ "view": { "page": "front" }, "known": {} }).to_string();
        client.post(format!("{url}api/{path}")).header("content-type", "application/json").body(body)
    };
    for (request, code) in [
        (client.get(&link), 200),
        (client.get(&link).header("host", "localhost:9000"), 200),
        (client.get(url), 401),
        (client.get(format!("{link}x")), 401),
        (client.get(&link).header("host", "localhost.shop.example"), 403),
        (post("feed"), 401),
        (post("action").bearer_auth("guess"), 401),
        (post("feed").bearer_auth(token), 200),
        (post("feed").bearer_auth(token).header("host", "shop.example"), 403),
        (post("action").bearer_auth(token).header("origin", "http://127.0.0.1:1"), 403),
        (post("action").bearer_auth(token).header("sec-fetch-site", "same-site"), 403),
        (client.get(format!("{url}api")), 404),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), code, "{response:?}");
        assert!(
            response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'")
        );
    }
}
