//! The programs in `examples/`, run as their headers say.

use std::process::Command;

use fairlead_testkit::{ControlPlane, Process, Scratch};

use crate::support::*;

struct Example {
    scratch: Scratch,
    _process: Process,
}

impl Example {
    fn command(name: &str) -> Command {
        let program =
            std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(name);
        assert!(program.exists(), "run `cargo build --examples` first, or a plain `cargo test`");
        Command::new(program)
    }

    fn start(command: &mut Command, plane: &ControlPlane) -> Self {
        let scratch = Scratch::new().unwrap();
        command.env("KUBECONFIG", plane.kubeconfig()).env("NO_PROXY", "127.0.0.1");
        Self { _process: Process::spawn(command, scratch.path("output")).unwrap(), scratch }
    }

    async fn wait_for_line(&self, line: &str) {
        let output = async || std::fs::read_to_string(self.scratch.path("output")).unwrap();
        until(line, output, |output| output.lines().any(|printed| printed == line)).await;
    }
}

async fn kubectl(plane: &ControlPlane, arguments: &str) {
    let output = plane.kubectl().await.unwrap().args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The examples use the namespace `default` and every Job, so they get control planes of their own.
#[tokio::test]
async fn the_examples_do_what_they_say() {
    let (hub, edge) =
        tokio::join!(ControlPlane::builder().controller_manager().start(), ControlPlane::builder().start());
    let hub = hub.unwrap();
    let edge = edge.unwrap();
    let [jobs, config, scales, shard, _tenants] =
        ["fleet_jobs", "remote_config", "scale_events", "sharded_fleet", "tenant_lifecycle"]
            .map(|name| Example::start(&mut Example::command(name), &hub));
    kubectl(
        &hub,
        &format!("create secret generic edge --from-file=kubeconfig={}", edge.kubeconfig().display()),
    )
    .await;
    kubectl(&hub, "label secret edge sigs.k8s.io/multicluster-runtime-kubeconfig=true").await;

    kubectl(&edge, "create job backup --image=example.test/backup").await;
    jobs.wait_for_line("reconcile edge default/backup").await;
    kubectl(&edge, "delete job backup --timeout=60s").await;
    jobs.wait_for_line("finalize edge default/backup").await;
    jobs.wait_for_line("deleted edge default/backup").await;

    kubectl(&edge, "create deployment till --image=example.test/till").await;
    shard.wait_for_line("edge wants 1 of till").await;

    kubectl(&hub, "create configmap prices --from-literal=tea=3").await;
    kubectl(&hub, "label configmap prices team=shop").await;
    config.wait_for_line("default/prices is placed in 1 of 1 clusters").await;
    config.wait_for_line("team shop has 1 in edge").await;
    kubectl(&hub, "delete configmap prices --timeout=60s").await;
    config.wait_for_line("team shop has 0 in edge").await;

    kubectl(&hub, "create deployment web --image=example.test/web").await;
    scales.wait_for_line("default/web starts at 1").await;
    kubectl(&hub, "scale deployment web --replicas=3").await;
    scales.wait_for_line("default/web goes from 1 to 3").await;

    let address = format!("127.0.0.1:{}", fairlead_testkit::free_port().unwrap());
    let printed = Example::command("webhook").args([&address, "--manifests"]).output().unwrap();
    hub.apply("", std::str::from_utf8(&printed.stdout).unwrap()).await.unwrap();
    let _webhook = Example::start(Example::command("webhook").arg(&address), &hub);
    kubectl(&hub, "label namespace default guarded=true").await;
    let create = async || {
        let arguments = "create deployment new --image=example.test/web:latest --dry-run=server".split(' ');
        String::from_utf8(hub.kubectl().await.unwrap().args(arguments).output().unwrap().stderr).unwrap()
    };
    until("the refusal", create, |message| message.contains("the container web needs a fixed tag")).await;
    kubectl(&hub, "create deployment new --image=example.test/web:1").await;
    kubectl(&hub, "wait deployment/new --for=jsonpath={.spec.revisionHistoryLimit}=3 --timeout=60s").await;

    let tenant =
        "{apiVersion: example.fairlead.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {pods: 9}}";
    fairlead_testkit::eventually("its definition", async || hub.apply("", tenant).await).await;
    kubectl(&hub, "wait tenants.example.fairlead.dev/shop --for=condition=Ready --timeout=60s").await;
    kubectl(&hub, "delete tenants.example.fairlead.dev/shop --timeout=60s").await;
}

/// `cargo test` runs the example's own test.
#[test]
fn the_tutorials_blocks_make_up_its_example() {
    let tutorial = include_str!("../../../../docs/first-operator.md");
    let blocks = tutorial.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let (_, example) = include_str!("../../../../examples/greeter.rs").split_once("\n\n").unwrap();
    assert_eq!(Vec::from_iter(blocks).join("\n"), example);
}
