use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use fairlead_testkit::eventually_within;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{TestNamespace, WAIT_LIMIT};

/// A part of every secret value that a Notifier is given, so that a test can search for leaks.
pub const SECRET: &str = "s3cret";

#[derive(Clone, Debug)]
pub struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub json: Value,
}

/// Returns the status code and body for a request. The second argument has the requests accepted so far.
type Answer = Box<dyn Fn(&Received, &[Received]) -> (u16, Value) + Send>;

/// A service on loopback that Notifiers send to. It runs on the test's async runtime.
pub struct Receiver {
    url: String,
    state: Arc<Mutex<(Answer, Vec<Received>)>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Receiver {
    /// Starts a receiver that accepts every request.
    pub async fn start() -> Self {
        let answer: Answer = Box::new(|_, _| (202, Value::Null));
        let state = Arc::new(Mutex::new((answer, Vec::new())));
        let shared = state.clone();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let json = serde_json::from_slice(&body).unwrap_or_default();
            let request = Received { method, uri, headers, body, json };
            let (answer, accepted) = &mut *shared.lock().unwrap();
            let (status, body) = answer(&request, accepted);
            if status < 300 && body["ok"] != false {
                accepted.push(request);
            }
            (StatusCode::from_u16(status).unwrap(), body.to_string())
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/{SECRET}", listener.local_addr().unwrap());
        let mut server = JoinSet::new();
        server.spawn(fairlead_runtime::serve(listener, Router::new().fallback(handle), 16).unwrap());
        Self { url, state, _server: server }
    }

    /// The data for the Secret of any kind of Notifier. Each value ends with the line break that `echo` adds.
    pub fn secret_data(&self) -> Value {
        json!({ "url": format!("{}\n", self.url), "token": format!("{SECRET}-token\n"), "key": format!("{SECRET}-key\n") })
    }

    pub fn respond_with(&self, answer: impl Fn(&Received, &[Received]) -> (u16, Value) + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(answer);
    }

    /// The requests that were answered with success.
    pub fn accepted(&self) -> Vec<Received> {
        self.state.lock().unwrap().1.clone()
    }

    pub async fn wait_until(&self, what: &str, holds: impl Fn(&[Received]) -> bool) -> Vec<Received> {
        eventually_within(WAIT_LIMIT, what, async || {
            let accepted = self.accepted();
            if holds(&accepted) {
                Ok(accepted)
            } else {
                Err(Vec::from_iter(accepted.iter().map(|one| one.json.to_string())))
            }
        })
        .await
    }

    /// Waits for CloudEvents such as `1 started, 1 failed`, in this order and with no others.
    pub async fn wait_for_events(&self, expected: &str) -> Vec<Received> {
        self.wait_until(expected, |accepted| summarize_events(accepted) == expected).await
    }
}

/// Summarizes CloudEvents as `1 started, 1 failed`. An event that is repeated at once with the same ID counts once.
pub fn summarize_events(accepted: &[Received]) -> String {
    let describe = |same: &[Received]| {
        let event = &same[0].json;
        let type_ = event["type"].as_str().unwrap().strip_prefix("dev.fairlead.").unwrap();
        format!("{} {type_}", event["data"]["version"].as_str().unwrap_or("a"))
    };
    Vec::from_iter(accepted.chunk_by(|one, next| one.json["id"] == next.json["id"]).map(describe)).join(", ")
}

impl TestNamespace<'_> {
    /// Creates a Notifier of this `service`, with a Secret of the same name.
    pub async fn create_notifier(&self, name: &str, service: &str, keys: &Value, mut spec: Value) {
        self.create(&format!("Secret/{name}"), json!({ "stringData": keys })).await;
        spec[service]["secretRef"] = json!({ "name": name });
        self.create(&format!("Notifier/{name}"), json!({ "spec": spec })).await;
    }
}
