//! The control plane, the simulated node and the promise that nothing outlives its owner.
#![allow(clippy::unwrap_used)]

use std::process::{Command, Stdio};

use fairlead_runtime::{Cluster, Manager, Timeouts};
use fairlead_testkit::{ControlPlane, Error, PodBehaviour, Process, Scratch, SimulatedNode, eventually};
use serde_json::{Value, json};

#[tokio::test(flavor = "multi_thread")]
async fn real_controllers_run_workloads_on_the_simulated_node() {
    let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
    let node = SimulatedNode::new(|pod| match pod.spec.as_ref().unwrap().containers[0].image.as_deref() {
        Some("done") => PodBehaviour::Exit(0),
        Some("failing") => PodBehaviour::Exit(3),
        Some("looping") => PodBehaviour::CrashLoop,
        Some("missing") => PodBehaviour::ImagePullError,
        _ => PodBehaviour::Run,
    });
    let cluster = Cluster::connect(plane.config().unwrap(), Timeouts::default()).await.unwrap();
    let manager = Manager::new(cluster).controller(node.register(&plane).await.unwrap());
    tokio::spawn(manager.run_until(std::future::pending()));

    let kubectl = async |arguments: &str| {
        let output = plane.kubectl().await.unwrap().args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let wait_for = async |object: &str, pointer: &str, expected: Value| {
        eventually(object, async || {
            let found: Value =
                serde_json::from_str(&kubectl(&format!("get {object} -o json")).await).unwrap();
            if found.pointer(pointer) == Some(&expected) { Ok(()) } else { Err(found) }
        })
        .await;
    };
    let labels = json!({ "app": "agent" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let daemons = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "agent" },
        "spec": { "selector": { "matchLabels": labels }, "template": template },
    });
    plane.apply("default", &daemons.to_string()).await.unwrap();
    kubectl("create deployment web --image=web --replicas=2").await;
    for image in ["done", "failing"] {
        kubectl(&format!("create job {image} --image={image}")).await;
    }
    for image in ["looping", "missing"] {
        kubectl(&format!("run {image} --image={image}")).await;
    }

    wait_for("deployment/web", "/status/availableReplicas", json!(2)).await;
    wait_for("daemonset/agent", "/status/numberReady", json!(1)).await;
    wait_for("job/done", "/status/succeeded", json!(1)).await;
    let state = "/status/containerStatuses/0/state";
    wait_for("pods -l job-name=failing", &format!("/items/0{state}/terminated/exitCode"), json!(3)).await;
    wait_for("pod/looping", &format!("{state}/waiting/reason"), json!("CrashLoopBackOff")).await;
    wait_for("pod/missing", &format!("{state}/waiting/reason"), json!("ImagePullBackOff")).await;
    kubectl("delete deployment web").await;
    wait_for("pods -l app=web", "/items", json!([])).await;
}

#[tokio::test]
async fn a_program_that_exits_early_is_reported_with_its_output() {
    let scratch = Scratch::new().unwrap();
    let mut process =
        Process::spawn(Command::new("sh").args(["-c", "echo no luck"]), scratch.path("log")).unwrap();
    let outcome = process.wait_until(async || false).await;
    assert!(matches!(outcome, Err(Error::NotStarted { log, .. }) if log == "no luck"));
}

/// Runs itself again as the owner, and kills that copy.
#[tokio::test]
async fn processes_and_directories_end_with_an_owner_that_is_killed() {
    if let Some(report) = std::env::var_os("OWNER_REPORT") {
        let scratch = Scratch::new().unwrap();
        let process = Process::spawn(Command::new("sleep").arg("600"), scratch.path("log")).unwrap();
        std::fs::write(report, format!("{} {}\n", process.id(), scratch.path("log").display())).unwrap();
        return std::future::pending().await;
    }
    let scratch = Scratch::new().unwrap();
    let mut owner = Command::new(std::env::current_exe().unwrap());
    owner.arg("end_with_an_owner").env("OWNER_REPORT", scratch.path("report")).stdout(Stdio::null());
    let mut owner = owner.spawn().unwrap();
    let report = eventually("the report", async || {
        std::fs::read_to_string(scratch.path("report")).ok().filter(|text| text.ends_with('\n')).ok_or("none")
    })
    .await;
    let (id, file) = report.trim().split_once(' ').unwrap();
    let remains = || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
        (state.trim_ascii().first().is_some_and(|&state| state != b'Z'), std::fs::exists(file).unwrap())
    };
    assert_eq!(remains(), (true, true));

    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("both to go", async || if remains() == (false, false) { Ok(()) } else { Err(remains()) })
        .await;
}
