//! `compare` between clusters, with a real Prometheus that needs a login.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Instant,
};

use super::*;

const REQUESTS_PER_SECOND: f64 = 1000.0;

/// Serves each cluster's counters of requests and errors.
struct Exporter {
    address: String,
    /// The share of errors in the canary and in production.
    rates: Arc<Mutex<[f64; 2]>>,
}

impl Exporter {
    fn start(rates: [f64; 2]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let exporter =
            Self { address: listener.local_addr().unwrap().to_string(), rates: Arc::new(Mutex::new(rates)) };
        let rates = exporter.rates.clone();
        std::thread::spawn(move || {
            let started = Instant::now();
            let mut total = 0.0;
            let mut errors = [0.0; 2];
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let more = started.elapsed().as_secs_f64() * REQUESTS_PER_SECOND - total;
                total += more;
                let mut body = String::new();
                for ((ring, errors), rate) in RINGS.iter().zip(&mut errors).zip(*rates.lock().unwrap()) {
                    *errors += more * rate;
                    body += &format!(
                        "requests_total{{cluster=\"{ring}\"}} {total}\nerrors_total{{cluster=\"{ring}\"}} {errors}\n"
                    );
                }
                _ = write!(stream, "HTTP/1.0 200 OK\r\ncontent-type: text/plain\r\n\r\n{body}");
            }
        });
        exporter
    }

    fn set_rates(&self, rates: [f64; 2]) {
        *self.rates.lock().unwrap() = rates;
    }
}

#[tokio::test]
async fn a_cluster_is_compared_with_its_past_and_with_the_others_through_a_login_that_changes() {
    let scratch = Scratch::new().unwrap();
    let exporter = Exporter::start([0.05, 0.001]);
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = json!({
        "cert_file": scratch.write("tls.crt", certified.cert.pem()).unwrap(),
        "key_file": scratch.write("tls.key", certified.signing_key.serialize_pem()).unwrap(),
    });
    let web = json!({ "tls_server_config": tls, "basic_auth_users": { "kim": bcrypt::hash("s3cret", 4).unwrap() } });
    let job = json!({ "job_name": "web", "static_configs": [{ "targets": [exporter.address] }] });
    let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let web_file =
        format!("--web.config.file={}", scratch.write("web.yml", web.to_string()).unwrap().display());
    let _prometheus =
        start_prometheus(&scratch, &config, &[&format!("--web.listen-address={address}"), &web_file]).await;

    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let source = format!("--prometheus=main=https://{address}");
    let flags = [
        "run",
        "--roles=fleet",
        "--log-level=debug",
        "-n",
        &fleet.hub.name,
        &source,
        "--prometheus-secret=main=login",
    ];
    let operator = Operator::spawn(hub.kubeconfig(), &flags);
    let count = |metric: &str| format!(r#"sum(increase({metric}{{cluster="$(CLUSTER)"}}[$(WINDOW)]))"#);
    let compare = json!({ "source": "main", "bad": count("errors_total"), "total": count("requests_total"), "interval": "4s" });
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod", "approval": true }]);
    fleet
        .create_rollout(
            "1",
            json!({ "checks": [{ "name": "errors", "compare": compare }], "waves": waves, "paused": true }),
        )
        .await;

    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_der(certified.cert.der()).unwrap()]);
    let client = client.build().unwrap();
    let has_history = async || {
        let request = client
            .get(format!("https://{address}/api/v1/query"))
            .query(&[("query", "increase(requests_total[1h]) > 10000")]);
        let text = request
            .basic_auth("kim", Some("s3cret"))
            .send()
            .await
            .map_err(|error| error.to_string())?
            .text()
            .await
            .unwrap();
        if text.contains("canary") { Ok(()) } else { Err(text) }
    };
    eventually("ten seconds of samples", has_history).await;
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "paused": false } })).await;
    fleet.wait_for_phase("Progressing", &format!("the Secret {}/login does not exist", fleet.hub.name)).await;
    let login = json!({ "username": "kim", "password": "wrong-s3cret", "ca.crt": certified.cert.pem() });
    fleet.hub.create("Secret/login", json!({ "stringData": login })).await;
    fleet.wait_for_phase("Progressing", "cannot count the events so far: Prometheus answered 401").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.hub.patch("Secret/login", json!({ "stringData": { "password": "s3cret" } })).await;

    // The canary has fifty times production's rate, as it had before.
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    exporter.set_rates([0.25, 0.2]);
    // Both clusters now fail more requests. For three windows, the release must not be blamed for that.
    let outage_began = jiff::Timestamp::now().as_second();
    eventually("three windows of the outage", async || {
        (jiff::Timestamp::now().as_second() > outage_began + 16).then_some(()).ok_or(())
    })
    .await;
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    exporter.set_rates([0.25, 0.001]);
    let status = fleet.wait_for_phase("RolledBack", "the check errors failed: the release has").await;
    let message = status["message"].as_str().unwrap();
    assert!(
        message.contains("the cluster had 5.00%") && message.contains("while clusters without it have"),
        "{message}"
    );
    let run = fleet.hub.get("FleetRun/web-1").await;
    let last = run["status"]["series"][0]["points"].as_array().unwrap().last().unwrap();
    assert!(last["value"].as_f64().unwrap() > 2.0 * last["baseline"].as_f64().unwrap(), "{last}");
    assert!(!operator.process.log().contains("s3cret"));
}
