//! The demos, the operator's start-up and flags, and the examples in the docs.

use std::net::TcpListener;

use fairlead_testkit::{ControlPlane, Scratch, eventually, free_port};
use serde_json::{Value, json};

use crate::support::*;

async fn wait_for_http_status(url: String, code: u16) {
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    eventually(&url, async || match client.get(&url).send().await {
        Ok(response) if response.status() == code => Ok(()),
        other => Err(other),
    })
    .await;
}

#[test]
fn the_fleet_demo_tells_its_story_and_succeeds() {
    let lines = [
        "The demo plays the nodes itself",
        "ring=canary",
        "wave canary: passed",
        "1.1.0 Succeeded",
        "is in CrashLoopBackOff",
        "1.2.0 RolledBack",
        "never saw 1.2.0",
    ];
    assert_demo_prints(&["demo"], &lines);
}

#[test]
fn the_rollout_demo_tells_its_story_and_succeeds() {
    let lines = [
        "The demo plays two parts itself",
        r#"1.1.0 waits at the gate "approval""#,
        "VERSION = 1.1.0",
        "1.1.0 passed its bake",
        "(1.2.0) is CrashLoopBackOff",
        "1.2.0 failed its bake",
        "1.3.0 is held back",
    ];
    assert_demo_prints(&["demo", "rollout"], &lines);
}

/// Runs a demo, and checks that it succeeds and prints these lines in order.
fn assert_demo_prints(arguments: &[&str], lines: &[&str]) {
    let (code, output) = run_to_end(&mut fairlead(arguments));
    assert_eq!(code, 0, "{output}");
    let places =
        lines.iter().map(|line| output.find(line).unwrap_or_else(|| panic!("{line:?} is not in\n{output}")));
    assert!(places.is_sorted() && !output.contains('\x1b'), "{output}");
}

#[test]
fn a_broken_kubeconfig_or_an_unreachable_server_gets_a_plain_message() {
    let scratch = Scratch::new().unwrap();
    let closed = format!("https://127.0.0.1:{}", free_port().unwrap());
    let good = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
         clusters: [{{name: a, cluster: {{server: '{closed}'}}}}]\nusers: [{{name: a, user: {{token: canary}}}}]\n"
    );
    for (contents, expected) in [
        (None, "cannot be read: No such file"),
        (Some(good.replace("canary", "canary: [")), "the kubeconfig is not valid at line 4"),
        (Some(String::new()), "has no current context"),
        (
            Some(good.replace("current-context: a", "current-context: b")),
            r#"has no context "b". Choose with --context from: [a]"#,
        ),
        (Some(good.clone()), "the API server cannot be reached: Connection refused"),
    ] {
        let file =
            contents.map_or(scratch.path("absent"), |contents| scratch.write("config", contents).unwrap());
        let (code, output) =
            run_to_end(fairlead(&["run", "--kubeconfig"]).arg(file).env("RUST_BACKTRACE", "1"));
        assert!(code == 1 && output.starts_with("error: ") && output.contains(expected), "{output}");
        assert!(output.lines().count() <= 2 && !output.contains("canary"), "{output}");
    }
    assert!(
        run_to_end(fairlead(&["run"]).env("HOME", scratch.path("home")))
            .1
            .contains("no cluster is configured")
    );

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (_, output) =
        run_to_end(&mut fairlead(&["run", "--health-addr", &taken.local_addr().unwrap().to_string()]));
    assert!(output.starts_with("error: --health-addr cannot listen on"), "{output}");
}

#[tokio::test]
async fn the_operator_starts_with_no_definitions_and_works_once_they_are_applied() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let operator =
        Operator::spawn(plane.kubeconfig(), &["run", "--log-format=json", "--health-addr=127.0.0.1:0"]);
    wait_for_http_status(format!("http://{}/readyz", listen_address(&operator, "probes").await), 200).await;

    let scratch = Scratch::new().unwrap();
    let crds = scratch.write("crds.yaml", run_to_end(&mut fairlead(&["crds"])).1).unwrap();
    let (code, output) = run_to_end(plane.kubectl().await.unwrap().args(["apply", "-f"]).arg(crds));
    assert_eq!((code, output.matches(" created").count(), output.lines().count()), (0, 20, 20), "{output}");
    assert_eq!(
        run_to_end(plane.kubectl().await.unwrap().args([
            "wait",
            "--for=condition=Established",
            "crd",
            "--all"
        ]))
        .0,
        0
    );

    let ns = TestNamespace::on(&plane).await;
    ns.create_named_rollout("web", json!({ "wantedVersion": "1" })).await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    assert!(
        ns.wait_for_condition("Rollout/web", "Ready", "False RolloutFailed")
            .await
            .contains("does not serve ImagePolicy")
    );
    let log = operator.process.log();
    assert_eq!(
        log.lines().filter(|line| line.contains("not installed") && line.contains("ImagePolicy")).count(),
        1,
        "{log}"
    );
}

#[tokio::test]
async fn kuberiks_flags_and_lease_work_and_sigterm_ends_it_cleanly() {
    let exclusive = ExclusivePlane::acquire().await;
    let arguments = [
        "rollout-controller",
        "-metrics-bind-address=127.0.0.1:0",
        "--leader-elect",
        "-health-probe-bind-address",
        "127.0.0.1:0",
        "-zap-devel=false",
        "--zap-log-level=2",
        "--zap-stacktrace-level=panic",
        "--zap-time-encoding=epoch",
        "--webhook-cert-path=/absent",
        "--enable-http2",
    ];
    let mut operator = Operator::spawn(&exclusive.ns.plane.kubeconfig_as(ACCOUNT).unwrap(), &arguments);
    let own = TestNamespace::named(exclusive.ns.plane, "fairlead".into());
    own.wait_until("Lease/8108ddc4.kuberik.com", "a holder", |lease| {
        lease["spec"]["holderIdentity"].is_string()
    })
    .await;
    wait_for_http_status(format!("http://{}/readyz", listen_address(&operator, "probes").await), 200).await;
    wait_for_http_status(format!("https://{}/metrics", listen_address(&operator, "metrics").await), 401)
        .await;

    operator.signal(Signal::TERM);
    assert!(eventually("its exit", async || operator.process.exit_status().ok_or("running")).await.success());
    assert_eq!(own.get("Lease/8108ddc4.kuberik.com").await["spec"]["holderIdentity"], Value::Null);

    let plain = [
        "rollout-controller",
        "--metrics-bind-address",
        "127.0.0.1:0",
        "-metrics-secure=false",
        "--zap-encoder=json",
    ];
    let operator = Operator::spawn(
        exclusive.ns.plane.kubeconfig(),
        &[&plain[..], &["--health-probe-bind-address=0"]].concat(),
    );
    wait_for_http_status(format!("http://{}/metrics", listen_address(&operator, "metrics").await), 200).await;
}

#[tokio::test]
async fn the_operator_raises_its_limit_on_file_descriptors_to_the_hard_one() {
    let (plane, _) = shared_plane().await;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 256; ulimit -Hn 900; exec "$@""#, "sh", env!("CARGO_BIN_EXE_fairlead")]);
    shell.args(["run", "--roles=notify", "--log-format=json", "--metrics-addr=127.0.0.1:0"]);
    let operator =
        Operator::from_command(shell.env("NO_PROXY", "*"), &plane.kubeconfig_as("nobody").unwrap());
    assert_eq!(metric(&operator, "process_max_fds").await, 900);
}

#[tokio::test]
async fn a_role_stays_off_beside_the_controller_that_it_replaces_unless_it_is_named() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let labels = json!({ "app": "kuberik" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
    ns.grant_cluster_wide_watch().await;
    for name in ["rollout-controller-controller-manager", "sveltos-agent-manager", "reloader-reloader"] {
        ns.create(&format!("Deployment/{name}"), json!({ "spec": spec })).await;
    }

    let cautious = Operator::spawn(&ns.plane.kubeconfig_as(ACCOUNT).unwrap(), &["run"]);
    assert!(cautious.wait_for_log("the role stays off").await.contains(&ns.name));
    assert!(cautious.wait_for_log("started").await.contains("controllers=1"), "only that of Notifiers");
    exclusive.spawn_operator().wait_for_log("the role is on").await;
}

#[tokio::test]
async fn every_yaml_example_in_the_docs_is_accepted_field_for_field() {
    let ns = TestNamespace::on_shared_plane().await;
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path()).filter(|page| page.extension().unwrap() == "md");
    let text = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect::<String>()
        + include_str!("../../../../README.md");
    let examples: Vec<_> =
        text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let scratch = Scratch::new().unwrap();
    let file = scratch.write("examples.yaml", examples.join("---\n")).unwrap();

    let mut kubectl = ns.plane.kubectl().await.unwrap();
    kubectl.args(["-n", &ns.name, "create", "--dry-run=server", "--validate=strict", "-f"]).arg(file);
    let (code, output) = run_to_end(&mut kubectl);
    assert_eq!((code, output.matches(" created").count()), (0, examples.len()), "{output}");
}
