//! CloudEvents from NATS and JetStream.

use std::{path::PathBuf, process::Command};

use async_nats::jetstream::{self, consumer::pull, stream};
use fairlead_testkit::{Process, Scratch, free_port, programs::Program};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::*;

/// Debian's `nats-server` on loopback.
struct Broker {
    program: PathBuf,
    port: u16,
    scratch: Scratch,
    process: Option<Process>,
}

impl Broker {
    async fn new() -> Option<Self> {
        let program = program_or_skip(Program::Nats).await?;
        Some(Self { program, port: free_port().unwrap(), scratch: Scratch::new().unwrap(), process: None })
    }

    async fn start(&mut self, flags: &[&str]) {
        self.process = None;
        let mut command = Command::new(&self.program);
        command
            .args(["-a", "127.0.0.1", "-p", &self.port.to_string(), "-js", "-sd"])
            .arg(self.scratch.path("store"))
            .args(flags);
        let mut process = Process::spawn(&command, self.scratch.path("log")).unwrap();
        process
            .wait_until(async || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok())
            .await
            .unwrap();
        self.process = Some(process);
    }

    fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

fn event(id: &str, type_: &str, bytes: usize) -> String {
    let data = "x".repeat(bytes);
    json!({ "specversion": "1.0", "id": id, "source": "shop", "type": type_, "datacontenttype": "application/json", "data": data }).to_string()
}

fn ids(report: &Value) -> Vec<String> {
    let events = report["spec"]["cloudEvents"].as_array().into_iter().flatten();
    events.map(|event| decoded(event).parse::<Value>().unwrap()["id"].as_str().unwrap().to_owned()).collect()
}

impl AgentFixture<'_> {
    async fn configure_nats(&self, configuration: Value) {
        let data = json!({ "sveltos-nats": configuration.to_string() });
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "sveltos-nats" }, "stringData": data });
        self.ns.plane.apply("projectsveltos", &secret.to_string()).await.unwrap();
    }

    /// Waits until the source's EventReport has the CloudEvents with these IDs, and no others.
    async fn wait_for_cloud_events(&self, source: &str, expected: &[&str]) -> Value {
        let report = self.prefixed(&format!("EventReport/{source}"));
        self.reports
            .wait_until(&report, &format!("{expected:?}"), |found| !found.is_null() && ids(found) == expected)
            .await
    }

    /// Plain NATS keeps nothing, so this publishes until someone listens.
    async fn publish_until_reported(&self, client: &async_nats::Client, subject: &'static str, id: &str) {
        eventually(id, async || {
            client.publish(subject, event(id, "sale", 0).into()).await.unwrap();
            let held = ids(&self.reports.get(&self.prefixed("EventReport/sales")).await);
            if held.iter().any(|held| held == id) { Ok(()) } else { Err(held) }
        })
        .await;
    }
}

#[tokio::test]
async fn events_from_nats_are_stored_once_until_delivered_whatever_happens_to_the_connection() {
    let Some(mut broker) = Broker::new().await else { return };
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let agent = spawn_agent(&plane, &["--v=10"]);
    fixture.apply_config_map("a", json!({})).await;
    let criteria = json!([{ "subject": "^orders\\.", "cloudEventType": "sale" }, { "subject": "(" }]);
    fixture
        .create_source(
            "EventSource/sales",
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "messagingMatchCriteria": criteria }),
        )
        .await;
    fixture.wait_for_warning("sales", "InvalidRule", "is no regular expression").await;
    let authorization = json!({ "user": { "user": "kim", "password": "canary-7f3a" } });
    fixture.configure_nats(json!({ "nats": { "configuration": { "url": broker.url(), "subjects": [">"], "authorization": authorization } } })).await;
    fixture.reports.wait_for_event("NotListening", "no connection").await;

    let password = ["--user", "kim", "--pass", "canary-7f3a"];
    broker.start(&password).await;
    let client = async_nats::ConnectOptions::with_user_and_password("kim".into(), "canary-7f3a".into())
        .connect(broker.url())
        .await
        .unwrap();
    fixture.publish_until_reported(&client, "orders.eu", "1").await;
    for (subject, body) in [
        ("orders.eu", "not an event".into()),
        ("orders.eu", event("x", "refund", 0)),
        ("other", event("y", "sale", 0)),
        ("orders.us", event("2", "sale", 0)),
    ] {
        client.publish(subject, body.into()).await.unwrap();
    }
    fixture.wait_for_cloud_events("sales", &["1", "2"]).await;
    fixture.apply_config_map("b", json!({})).await;
    assert_eq!(ids(&fixture.wait_for_matches("sales", &["a", "b"]).await), ["1", "2"]);
    fixture.reports.set_status(&fixture.prefixed("EventReport/sales"), json!({ "phase": "Processed" })).await;
    assert_eq!(fixture.wait_for_cloud_events("sales", &[]).await["status"]["phase"], "Processed");

    broker.start(&password).await;
    fixture.publish_until_reported(&client, "orders.eu", "3").await;
    assert_eq!(fixture.wait_for_matches("sales", &["a", "b"]).await["status"]["phase"], "WaitingForDelivery");
    fixture.configure_nats(json!({ "nats": "canary-7f3a" })).await;
    fixture.reports.wait_for_event("InvalidConfiguration", "in nats").await;
    fixture.publish_until_reported(&client, "orders.eu", "4").await;

    fixture.reports.delete("Secret/sveltos-nats").await;
    let nobody_listens = async || match client
        .send_request(
            "orders.eu",
            async_nats::Request::new().timeout(Some(std::time::Duration::from_millis(200))),
        )
        .await
    {
        Err(error) if error.kind() == async_nats::RequestErrorKind::NoResponders => Ok(()),
        other => Err(other),
    };
    eventually("the agent to disconnect", nobody_listens).await;
    assert!(!(agent.process.log() + &fixture.reports.get("Event").await.to_string()).contains("canary"));
}

#[tokio::test]
async fn a_client_certificate_works_as_plain_pem_or_in_base64() {
    let Some(mut broker) = Broker::new().await else { return };
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let root = authority.pem();
    let certificate = certificate.pem();
    let key = key.serialize_pem();
    let files = [("root", &root), ("certificate", &certificate), ("key", &key)]
        .map(|(name, pem)| broker.scratch.write(name, pem).unwrap());
    let [root_file, certificate_file, key_file] = files.each_ref().map(|file| file.to_str().unwrap());
    broker
        .start(&[
            "--tlsverify",
            "--tlscacert",
            root_file,
            "--tlscert",
            certificate_file,
            "--tlskey",
            key_file,
            "--auth",
            "t",
        ])
        .await;
    let options = async_nats::ConnectOptions::with_token("t".into()).add_root_certificates(root_file.into());
    let client = options
        .add_client_certificate(certificate_file.into(), key_file.into())
        .connect(broker.url())
        .await
        .unwrap();

    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let _agent = spawn_agent(&plane, &[]);
    fixture.create_source("EventSource/sales", json!({ "messagingMatchCriteria": [{}] })).await;
    for (subject, encode) in
        [("plain", String::clone as fn(&String) -> String), ("encoded", |pem| BASE64_STANDARD.encode(pem))]
    {
        let identity = json!({ "certPem": encode(&certificate), "keyPem": encode(&key) });
        let authorization = json!({ "token": "t", "rootCA": encode(&root), "clientCert": identity });
        fixture.configure_nats(json!({ "nats": { "configuration": { "url": broker.url(), "subjects": [subject], "authorization": authorization } } })).await;
        fixture.publish_until_reported(&client, subject, subject).await;
    }
}

#[tokio::test]
async fn jetstream_is_acknowledged_after_the_write_and_pushed_back_while_a_report_is_full() {
    let Some(mut broker) = Broker::new().await else { return };
    broker.start(&[]).await;
    let streams = jetstream::new(async_nats::connect(broker.url()).await.unwrap());
    let create = async |name: &str| {
        let config =
            stream::Config { name: name.into(), subjects: vec![format!("{name}.>")], ..Default::default() };
        streams.create_stream(config).await.unwrap()
    };
    let older = create("older").await;
    let newer = create("newer").await;
    older
        .create_consumer(pull::Config { durable_name: Some("sveltos-agent".into()), ..Default::default() })
        .await
        .unwrap();
    let publish = async |subject: &'static str, body: String| {
        streams.publish(subject, body.into()).await.unwrap().await.unwrap()
    };
    publish("older.a", event("early", "sale", 0)).await;

    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    fixture
        .create_source(
            "EventSource/sales",
            json!({ "messagingMatchCriteria": [{ "subject": "^older$" }, { "subject": "^newer.a" }] }),
        )
        .await;
    fixture
        .create_source(
            "EventSource/large",
            json!({ "messagingMatchCriteria": [{ "cloudEventType": "large" }] }),
        )
        .await;
    let configuration = json!({ "url": broker.url(), "subjects": ["older"], "streams": [{ "name": "newer", "subjects": ["newer.a", "newer.b.*"] }] });
    fixture.configure_nats(json!({ "jetstream": { "configuration": configuration } })).await;
    let agent = spawn_agent(&plane, &["--max-report-size=8"]);
    fixture.wait_for_cloud_events("sales", &["early"]).await;

    for (subject, body) in [
        ("newer.a", "unusable".to_owned()),
        ("newer.c", event("filtered", "large", 0)),
        ("newer.b.1", event("never fits", "large", 9000)),
        ("newer.b.1", event("first", "large", 3500)),
        ("newer.a", event("second", "large", 3500)),
    ] {
        publish(subject, body).await;
    }
    fixture.wait_for_cloud_events("sales", &["early", "second"]).await;
    wait_for_metric(&agent, r#"messages_total{outcome="refused"}"#, 2).await;
    fixture.wait_for_cloud_events("large", &["first"]).await;
    for source in ["sales", "large"] {
        fixture
            .reports
            .set_status(&fixture.prefixed(&format!("EventReport/{source}")), json!({ "phase": "Processed" }))
            .await;
    }
    fixture.wait_for_cloud_events("large", &["second"]).await;
    eventually("every message to be settled", async || {
        let info = newer.consumer_info("sveltos-agent").await.unwrap();
        let left = (info.num_pending, info.num_ack_pending);
        if left == (0, 0) { Ok(()) } else { Err(left) }
    })
    .await;
    fixture.wait_for_cloud_events("sales", &[]).await;
}
