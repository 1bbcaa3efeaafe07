//! An application behind the gateway, and steady load on it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fairlead_testkit::{Gateway, eventually_within};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::app::*;

pub const ROUTE: &str = "HTTPRoute/web";
const REQUEST_INTERVAL: Duration = Duration::from_millis(50);

/// A script that answers `/` with its tag. `/cgi-bin/order` fails `failing_percent` of its requests, and counts
/// them in `/cgi-bin/metrics`.
pub fn server(tag: &str, failing_percent: u8) -> String {
    format!(
        r#"mkdir -p /www/cgi-bin; cd /www; printf {tag} >index.html; touch ready /state/200 /state/500
cat >cgi-bin/order <<'END'
#!/bin/busybox sh
code=200; [ $((RANDOM % 100)) -lt {failing_percent} ] && code=500
echo >>/state/$code; printf 'HTTP/1.0 %s Done\r\n\r\n{tag}' $code
END
cat >cgi-bin/metrics <<'END'
#!/bin/busybox sh
printf 'Content-Type: text/plain\r\n\r\n'
for code in 200 500; do [ -s /state/$code ] && echo "http_requests_total{{code=\"$code\"}} $(wc -l </state/$code)"; done
END
chmod +x cgi-bin/*; httpd -f -p 8080 -h /www"#
    )
}

impl App<'_> {
    /// Deploys two Pods of the tag 1 with a Service and a route. Returns the route's spec.
    pub async fn deploy_behind(&self, gateway: &Gateway, labels: Value) -> Value {
        self.push("1", &server("1", 0)).await;
        // As in any rolling update, a Pod must go on serving until the gateway has heard that it is going.
        // Without a request for CPU it would hardly answer on a busy machine.
        let container = json!({
            "resources": { "requests": { "cpu": "25m" } },
            "readinessProbe": probe("ready"), "ports": [{ "name": "http", "containerPort": 8080 }],
            "lifecycle": { "preStop": { "sleep": { "seconds": 10 } } },
        });
        self.deploy_edited(WEB, container, |spec| {
            spec["replicas"] = 2.into();
            spec["template"]["metadata"]["labels"]
                .as_object_mut()
                .unwrap()
                .extend(labels.as_object().unwrap().clone());
        })
        .await;
        let service =
            json!({ "selector": { "app": "web" }, "ports": [{ "port": 80, "targetPort": "http" }] });
        self.member.create("Service/web", json!({ "spec": service })).await;
        self.member.plane.apply(&self.member.name, &self.route("/").to_string()).await.unwrap();
        self.wait_until_runs_only("1").await;
        let load = self.start_load(gateway, "/");
        eventually_within(NODE_WAIT_LIMIT, "an answer", async || {
            load.answers().pop().filter(|last| last == "1").ok_or(load.answers().pop())
        })
        .await;
        self.member.get(ROUTE).await["spec"].take()
    }

    pub fn route(&self, prefix: &str) -> Value {
        let rule = json!({ "matches": [{ "path": { "value": prefix } }], "backendRefs": [{ "name": "web", "port": 80 }] });
        let spec =
            json!({ "parentRefs": Gateway::parent_refs(), "hostnames": [self.host()], "rules": [rule] });
        json!({ "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": { "name": "web" }, "spec": spec })
    }

    fn host(&self) -> String {
        format!("{}.test", self.member.name)
    }

    pub fn start_load(&self, gateway: &Gateway, path: &str) -> Load {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.get(format!("{}{path}", gateway.url())).header("host", self.host());
        let answers: Arc<Mutex<Vec<String>>> = Arc::default();
        let noted = answers.clone();
        let task = tokio::spawn(async move {
            let mut ticks = tokio::time::interval(REQUEST_INTERVAL);
            ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                let answer =
                    async { request.try_clone().unwrap().send().await?.error_for_status()?.text().await };
                let answer =
                    answer.await.unwrap_or_else(|error| format!("{error} at {}", jiff::Timestamp::now()));
                noted.lock().unwrap().push(answer);
            }
        });
        Load { answers, task }
    }

    /// Checks that the route has this spec, and that nothing of a canary exists.
    pub async fn assert_no_canary(&self, route: &Value) {
        assert_eq!(self.member.get(ROUTE).await["spec"], *route);
        let objects = self.kubectl("get deployments,services,pods -o name").await;
        assert!(!objects.contains("fairlead"), "{objects}");
    }
}

/// Twenty requests a second, none of which is tried twice.
pub struct Load {
    answers: Arc<Mutex<Vec<String>>>,
    task: JoinHandle<()>,
}

impl Load {
    /// The tag that answered each request, or its error.
    pub fn answers(&self) -> Vec<String> {
        self.answers.lock().unwrap().clone()
    }

    /// The answers to the next `count` requests.
    pub async fn next(&self, count: usize) -> Vec<String> {
        let from = self.answers().len();
        let enough = async || self.answers().get(from..from + count).map(<[_]>::to_vec).ok_or(());
        eventually_within(NODE_WAIT_LIMIT, "answers", enough).await
    }

    /// Checks that this tag answers from now on, and that no request has failed.
    pub async fn assert_ends_on(self, tag: &str) {
        assert_eq!(self.next(40).await, [tag; 40]);
        let answers = self.answers();
        let failed = Vec::from_iter(answers.iter().filter(|answer| answer.len() != 1));
        println!("{} of {} requests failed", failed.len(), answers.len());
        assert!(failed.is_empty(), "{failed:?}");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.abort();
    }
}
