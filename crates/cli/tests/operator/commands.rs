use std::{net::TcpListener, process::Command};

use fairlead_testkit::{ControlPlane, Scratch, eventually, free_port};
use serde_json::{Value, json};

use crate::support::*;

async fn answers(url: String, code: u16) {
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    eventually(&url, async || match client.get(&url).send().await {
        Ok(response) if response.status() == code => Ok(()),
        other => Err(other),
    })
    .await;
}

#[test]
fn the_fleet_demo_tells_its_story_and_succeeds() {
    let story = [
        "The demo plays the nodes itself",
        "ring=canary",
        "wave canary: passed",
        "1.1.0 Succeeded",
        "is in CrashLoopBackOff",
        "1.2.0 RolledBack",
        "never saw 1.2.0",
    ];
    tells(&["demo"], &story);
}

#[test]
fn the_rollout_demo_tells_its_story_and_succeeds() {
    let story = [
        "The demo plays two parts itself",
        r#"1.1.0 waits at the gate "approval""#,
        "VERSION = 1.1.0",
        "1.1.0 passed its bake",
        "(1.2.0) is CrashLoopBackOff",
        "1.2.0 failed its bake",
        "1.3.0 is held back",
    ];
    tells(&["demo", "rollout"], &story);
}

fn tells(arguments: &[&str], story: &[&str]) {
    let (code, output) = finish(&mut fairlead(arguments));
    assert_eq!(code, 0, "{output}");
    let places =
        story.iter().map(|line| output.find(line).unwrap_or_else(|| panic!("{line:?} is not in\n{output}")));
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
        let (code, output) = finish(fairlead(&["run", "--kubeconfig"]).arg(file).env("RUST_BACKTRACE", "1"));
        assert!(code == 1 && output.starts_with("error: ") && output.contains(expected), "{output}");
        assert!(output.lines().count() <= 2 && !output.contains("canary"), "{output}");
    }
    assert!(
        finish(fairlead(&["run"]).env("HOME", scratch.path("home"))).1.contains("no cluster is configured")
    );

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (_, output) =
        finish(&mut fairlead(&["run", "--health-addr", &taken.local_addr().unwrap().to_string()]));
    assert!(output.starts_with("error: --health-addr cannot listen on"), "{output}");
}

#[tokio::test]
async fn the_operator_starts_with_no_definitions_and_works_once_they_are_applied() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let operator =
        Operator::spawn(plane.kubeconfig(), &["run", "--log-format=json", "--health-addr=127.0.0.1:0"]);
    answers(format!("http://{}/readyz", address(&operator, "probes").await), 200).await;

    let scratch = Scratch::new().unwrap();
    let crds = scratch.write("crds.yaml", finish(&mut fairlead(&["crds"])).1).unwrap();
    let (code, output) = finish(plane.kubectl().await.unwrap().args(["apply", "-f"]).arg(crds));
    assert_eq!((code, output.matches(" created").count(), output.lines().count()), (0, 20, 20), "{output}");
    assert_eq!(
        finish(plane.kubectl().await.unwrap().args(["wait", "--for=condition=Established", "crd", "--all"]))
            .0,
        0
    );

    let space = Space::on(&plane).await;
    space.another_rollout("web", json!({ "wantedVersion": "1" })).await;
    space.reaches("1", "Succeeded").await;
    assert!(
        space
            .condition("Rollout/web", "Ready", "False RolloutFailed")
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
    let turn = Turn::take().await;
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
    let mut operator = Operator::spawn(&turn.space.plane.kubeconfig_as(ACCOUNT).unwrap(), &arguments);
    let own = Space::named(turn.space.plane, "fairlead".into());
    own.until("Lease/8108ddc4.kuberik.com", "a holder", |lease| lease["spec"]["holderIdentity"].is_string())
        .await;
    answers(format!("http://{}/readyz", address(&operator, "probes").await), 200).await;
    answers(format!("https://{}/metrics", address(&operator, "metrics").await), 401).await;

    assert!(
        Command::new("sh")
            .args(["-c", "kill -TERM $0", &operator.process.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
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
        turn.space.plane.kubeconfig(),
        &[&plain[..], &["--health-probe-bind-address=0"]].concat(),
    );
    answers(format!("http://{}/metrics", address(&operator, "metrics").await), 200).await;
}

#[tokio::test]
async fn the_operator_raises_its_limit_on_file_descriptors_to_the_hard_one() {
    let (plane, _) = shared().await;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 256; ulimit -Hn 900; exec "$@""#, "sh", env!("CARGO_BIN_EXE_fairlead")]);
    shell.args(["run", "--roles=notify", "--log-format=json", "--metrics-addr=127.0.0.1:0"]);
    let operator = Operator::of(shell.env("NO_PROXY", "*"), &plane.kubeconfig_as("nobody").unwrap());
    assert_eq!(metric(&operator, "process_max_fds").await, 900);
}

#[tokio::test]
async fn a_role_stays_off_beside_the_controller_that_it_replaces_unless_it_is_named() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let labels = json!({ "app": "kuberik" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
    space.let_watch_everything().await;
    for name in ["rollout-controller-controller-manager", "sveltos-agent-manager", "reloader-reloader"] {
        space.create(&format!("Deployment/{name}"), json!({ "spec": spec })).await;
    }

    let cautious = Operator::spawn(&space.plane.kubeconfig_as(ACCOUNT).unwrap(), &["run"]);
    assert!(cautious.logs("the role stays off").await.contains(&space.name));
    assert!(cautious.logs("started").await.contains("controllers=1"), "only that of Notifiers");
    turn.operator().logs("the role is on").await;
}

#[tokio::test]
async fn every_yaml_example_in_the_docs_is_accepted_field_for_field() {
    let space = Space::shared().await;
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path()).filter(|page| page.extension().unwrap() == "md");
    let text = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect::<String>()
        + include_str!("../../../../README.md");
    let examples: Vec<_> =
        text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let scratch = Scratch::new().unwrap();
    let file = scratch.write("examples.yaml", examples.join("---\n")).unwrap();

    let mut kubectl = space.plane.kubectl().await.unwrap();
    kubectl.args(["-n", &space.name, "create", "--dry-run=server", "--validate=strict", "-f"]).arg(file);
    let (code, output) = finish(&mut kubectl);
    assert_eq!((code, output.matches(" created").count()), (0, examples.len()), "{output}");
}
