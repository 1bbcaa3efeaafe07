//! A member that the operator has no route to, with its connector in a Pod.
//!
//! ```text
//! the connector's Pod ──► a proxy ──► Traefik, which ends the HTTPS ──► the operator, in a network namespace of its own
//! ```

use std::{
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use fairlead_testkit::{ControlPlane, Process, Scratch, eventually_within, programs::Program};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use crate::{
    acceptance::{assert_succeeds, operator_image},
    app::*,
    support::*,
    testbed::testbed,
};

const MEMBER: &str = "SveltosCluster/oslo";
/// The operator's namespace has one link to its own API server, and one to the ingress.
const NETWORK: &str = "
ip netns add hub
ip link add to-api type veth peer name api netns hub
ip link add to-hub type veth peer name ingress netns hub
ip address add 10.240.0.1/30 dev to-api
ip address add 10.240.1.1/30 dev to-hub
ip -n hub address add 10.240.0.2/30 dev api
ip -n hub address add 10.240.1.2/30 dev ingress
for link in to-api to-hub; do ip link set $link up; done
for link in lo api ingress; do ip -n hub link set $link up; done
ip address add 10.240.2.1/32 dev lo";

static PROXIED: AtomicUsize = AtomicUsize::new(0);

fn shell(script: &str) {
    assert_succeeds(Command::new("sh").args(["-ec", script]));
}

/// Lets the operator reach its API server, which listens on the test's loopback.
async fn relay(listener: TcpListener, server: String) {
    loop {
        let (mut client, _) = listener.accept().await.unwrap();
        let server = server.clone();
        tokio::spawn(
            async move { copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await },
        );
    }
}

/// An HTTP proxy that requires the login `shop:secret`. Nothing else can resolve `hub.example`.
async fn proxy(listener: TcpListener) {
    loop {
        let mut client = BufReader::new(listener.accept().await.unwrap().0);
        tokio::spawn(async move {
            let mut head = String::new();
            while client.read_line(&mut head).await? > 2 {}
            if head.starts_with("CONNECT hub.example:443 ") && head.contains("Basic c2hvcDpzZWNyZXQ=") {
                PROXIED.fetch_add(1, Ordering::Relaxed);
                let mut ingress = TcpStream::connect("127.0.0.1:8443").await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                copy_bidirectional(&mut client, &mut ingress).await?;
            }
            std::io::Result::Ok(())
        });
    }
}

async fn start_ingress(scratch: &Scratch) -> Process {
    let router = json!({ "rule": "Host(`hub.example`)", "service": "hub", "tls": {} });
    let service = json!({ "loadBalancer": { "servers": [{ "url": "http://10.240.1.2:8082" }] } });
    let routes = json!({ "http": { "routers": { "hub": router }, "services": { "hub": service } } });
    let mut command = Command::new(Program::Traefik.path().await.unwrap());
    command
        .env("NO_PROXY", "*")
        .args(["--entrypoints.https.address=127.0.0.1:8443", "--global.checknewversion=false"]);
    command.arg("--providers.file.filename").arg(scratch.write("routes.yaml", routes.to_string()).unwrap());
    Process::spawn(&command, scratch.path("traefik.log")).unwrap()
}

async fn start_operator(hub: &ControlPlane, image: &str, scratch: &Scratch) -> Process {
    apply_chart_rbac(hub, "fleet", "--set connectors.url=https://hub.example").await;
    let file = service_account_kubeconfig(hub, "fairlead", scratch.path("kubeconfig")).await;
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    let server = cluster["server"].as_str().unwrap().replace("https://", "");
    tokio::spawn(relay(TcpListener::bind("10.240.0.1:6443").await.unwrap(), server));
    cluster["server"] = "https://10.240.0.1:6443".into();
    cluster["tls-server-name"] = "127.0.0.1".into();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();

    let mut command = Command::new("nsenter");
    command.args(["--net=/run/netns/hub", env!("CARGO_BIN_EXE_fairlead"), "run", "--roles=fleet"]);
    command.args([
        "--connect-url=https://hub.example",
        "--connect-addr=10.240.1.2:8082",
        "--connect-image",
        image,
    ]);
    Process::spawn(command.env("KUBECONFIG", file).env("NO_PROXY", "*"), scratch.path("operator.log"))
        .unwrap()
}

async fn wait_for_connection_status(app: &App<'_>, status: &str) {
    eventually_within(NODE_WAIT_LIMIT, status, async || {
        let member = app.hub.get(MEMBER).await["status"].take();
        (member["connectionStatus"] == status).then_some(()).ok_or(member)
    })
    .await;
}

/// Once the member's Deployment has `tag`, packets are lost until the hub has noticed and `meanwhile` is done.
async fn cut_link_after(app: &App<'_>, tag: &str, meanwhile: impl Future<Output = ()>) {
    eventually_within(NODE_WAIT_LIMIT, tag, async || {
        let image = app.member.get(WEB).await.pointer(IMAGE).cloned();
        (image == Some(app.image(tag).into())).then_some(()).ok_or(image)
    })
    .await;
    shell("ip link set to-hub down");
    wait_for_connection_status(app, "Down").await;
    meanwhile.await;
    let phase = app.hub.get(ROLLOUT).await["status"]["phase"].take();
    assert!(phase != "Succeeded" && phase != "RolledBack", "{phase} without evidence");
    shell("ip link set to-hub up");
}

#[tokio::test]
async fn a_member_that_cannot_be_dialled_gets_a_release_and_a_rollback_with_the_link_cut_in_each() {
    let Some(testbed) = testbed().await else { return };
    let scratch = Scratch::new().unwrap();
    let member = &testbed.member.plane;
    shell(NETWORK);
    let api_server = member.config().unwrap().cluster_url.host().unwrap().to_owned();
    let (_, route) = run_to_end(Command::new("ip").args(["-n", "hub", "route", "get", &api_server]));
    assert!(route.contains("unreachable"), "{route}");

    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let operator = start_operator(&hub, operator_image(&testbed.registry).await, &scratch).await;
    let _ingress = start_ingress(&scratch).await;
    tokio::spawn(proxy(TcpListener::bind("10.240.2.1:3128").await.unwrap()));
    TestNamespace::named(&hub, "fairlead".into())
        .wait_until("ConfigMap/fairlead-connectors", "been published", Value::is_object)
        .await;
    let app = App::unregistered(&hub, member, &testbed.registry).await;
    let add =
        "cluster add oslo --dial-out --https-proxy http://shop:secret@10.240.2.1:3128 --from-kubeconfig";
    app.hub.assert_cli(&format!("{add} {}", member.kubeconfig().display()), 0, &[]).await;
    app.deploy(WEB, json!({})).await;
    app.push("2", SERVE).await;
    app.push("3", "sleep 2; exit 1").await;
    wait_for_connection_status(&app, "Healthy").await;
    assert!(PROXIED.load(Ordering::Relaxed) > 0);

    app.create_rollout("2", json!({ "gracePeriod": "15s" })).await;
    cut_link_after(&app, "2", app.wait_until_runs_only("2")).await;
    app.wait_until_verified().await;

    app.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "3" } } })).await;
    app.wait_for_message("is being reverted").await;
    // The connector's own pings must find the link dead this time, and it must dial again.
    let dials = PROXIED.load(Ordering::Relaxed);
    let redial = async || (PROXIED.load(Ordering::Relaxed) > dials).then_some(()).ok_or(operator.log());
    cut_link_after(&app, "2", eventually_within(NODE_WAIT_LIMIT, "a new connection", redial)).await;
    app.wait_for_end("RolledBack", "with code 1").await;
    app.assert_runs_only("2").await;
}
