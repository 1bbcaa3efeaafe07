use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::{ControlPlane, Error, plane::read_config};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;
type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// A request that reached a [`Proxy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The HTTP method.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// The query, as sent.
    pub query: String,
}

impl Request {
    /// Whether the request opens a watch.
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| pair == "watch=true")
    }

    /// Whether the request could change anything, which is any method but GET.
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

/// What a [`Proxy`] does to a request in place of passing it on untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Answers with this status code. The server never sees the request.
    Refuse(u16),
    /// Answers 429, with this duration in whole seconds as `Retry-After`.
    Throttle(Duration),
    /// Never answers. The server never sees the request.
    Hang,
    /// Breaks the connection after this long. The server never sees the request.
    Break(Duration),
    /// Lets the server handle the request, even if the client has gone, and then breaks the connection.
    LoseReply,
    /// Holds back each piece of the reply's body for this long.
    Delay(Duration),
    /// Answers a watch with the event that says its resource version is too old.
    Expire,
    /// Holds back the request for this long, and then passes it on.
    Latency(Duration),
    /// Answers with an object that never ends. The server never sees the request.
    EndlessObject,
    /// Answers a list or a watch with ever more objects. The server never sees the request.
    EndlessList,
}

/// A fault on the watches that are already open.
#[derive(Clone, Copy)]
enum Disruption {
    Stall,
    Cut,
    Delay(Duration),
    Expire(Duration),
}

/// Sits between a client and a real API server, to count requests and to inject faults.
///
/// It runs on the async runtime that started it, until it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: PathBuf,
    _server: JoinSet<()>,
}

struct Shared {
    upstream: Client,
    rule: Mutex<Rule>,
    requests: Mutex<Vec<Request>>,
    /// Each open watch holds a receiver, so the receivers count the open watches.
    disruptions: watch::Sender<Disruption>,
    /// Each write that the server has not answered holds a receiver.
    writes: watch::Sender<()>,
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proxy").field("kubeconfig", &self.kubeconfig).finish_non_exhaustive()
    }
}

impl Proxy {
    /// Starts a proxy on loopback in front of `plane`.
    ///
    /// # Errors
    ///
    /// If it cannot listen.
    pub async fn start(plane: &ControlPlane) -> Result<Self, Error> {
        // Callers bring their own credentials.
        let mut upstream = plane.config()?;
        upstream.auth_info = Default::default();
        upstream.default_retry = false;
        let shared = Arc::new(Shared {
            upstream: upstream.try_into()?,
            rule: Mutex::new(Box::new(|_| None)),
            requests: Mutex::default(),
            disruptions: watch::Sender::new(Disruption::Cut),
            writes: watch::Sender::new(()),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = plane.kubeconfig_for(&format!("http://{}", listener.local_addr()?))?;
        let mut server = JoinSet::new();
        server.spawn(serve(listener, shared.clone()));
        Ok(Self { shared, kubeconfig, _server: server })
    }

    /// The path of an administrator's kubeconfig that goes through the proxy. It uses plain HTTP, over which
    /// Go clients send no credentials.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A client configuration made from [`kubeconfig`](Self::kubeconfig).
    ///
    /// # Errors
    ///
    /// If the control plane has been dropped.
    pub fn config(&self) -> Result<Config, Error> {
        read_config(&self.kubeconfig)
    }

    /// Lets `rule` choose the fault, if any, for each new request. It replaces the previous rule.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Answers no new request until the proxy is [healed](Self::heal), and [stalls](Self::stall_watches) the open watches.
    pub fn hang(&self) {
        self.intercept(|_| Some(Fault::Hang));
        self.stall_watches();
    }

    /// Lets new requests through again.
    pub fn heal(&self) {
        self.intercept(|_| None);
    }

    /// Makes the watches that are open now fall silent for good, with their sockets left open.
    pub fn stall_watches(&self) {
        self.shared.disruptions.send_replace(Disruption::Stall);
    }

    /// Breaks the connections of the watches that are open now.
    pub fn cut_watches(&self) {
        self.shared.disruptions.send_replace(Disruption::Cut);
    }

    /// Holds back the events of the watches that are open now for this long, and then delivers them.
    pub fn delay_watches(&self, delay: Duration) {
        self.shared.disruptions.send_replace(Disruption::Delay(delay));
    }

    /// Makes the watches that are open now fall silent for this long, and then say that they are too old to resume.
    pub fn expire_watches(&self, silence: Duration) {
        self.shared.disruptions.send_replace(Disruption::Expire(silence));
    }

    /// Waits until the server has answered every write that was passed on.
    pub(crate) async fn wait_for_writes(&self) {
        self.shared.writes.closed().await;
    }

    /// How many watches are being passed on.
    pub fn open_watches(&self) -> usize {
        self.shared.disruptions.receiver_count()
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |request| handle(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn handle(shared: Arc<Shared>, request: http::Request<Incoming>) -> Result<Reply, BoxError> {
    let (mut parts, body) = request.into_parts();
    let path = parts.uri.path().to_owned();
    let query = parts.uri.query().unwrap_or_default().to_owned();
    let seen = Request { method: parts.method.to_string(), path, query };
    let disruptions = seen.is_watch().then(|| shared.disruptions.subscribe());
    // The body is read before the rule runs, so that it is complete even if the fault kills the client.
    let body = Body::from(body.collect().await?.to_bytes());
    let is_watch = seen.is_watch();
    let unanswered = seen.is_write().then(|| shared.writes.subscribe());
    let fault = shared.rule.lock()(&seen);
    shared.requests.lock().push(seen);

    let reply = |response: http::response::Builder, body: serde_json::Value| {
        Ok(response.body(Full::from(format!("{body:#}\n")).map_err(BoxError::from).boxed_unsync())?)
    };
    let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    let delay = match fault {
        Some(Fault::Refuse(code)) => return reply(response.status(code), status(code)),
        Some(Fault::Throttle(pause)) => {
            return reply(response.status(429).header(header::RETRY_AFTER, pause.as_secs()), status(429));
        }
        Some(Fault::Expire) => return reply(response, json!({ "type": "ERROR", "object": status(410) })),
        Some(Fault::Hang) => {
            drop(unanswered);
            return std::future::pending().await;
        }
        Some(Fault::Break(after)) => {
            tokio::time::sleep(after).await;
            return Err("broken".into());
        }
        Some(Fault::EndlessObject) => {
            let start = if is_watch { r#"{"object":{"data":""# } else { r#"{"items":[{"data":""# };
            let filler = Bytes::from(vec![b'a'; 64 << 10]);
            return Ok(response.body(endless(start, move |_| filler.clone()))?);
        }
        Some(Fault::EndlessList) if is_watch => {
            let event = |number| format!(r#"{{"type":"ADDED","object":{}}}"#, fake_object(number));
            return Ok(response.body(endless(" ", in_batches(event)))?);
        }
        Some(Fault::EndlessList) => {
            let item = |number| format!("{},", fake_object(number));
            return Ok(response.body(endless(r#"{"items":["#, in_batches(item)))?);
        }
        Some(Fault::Latency(latency)) => {
            tokio::time::sleep(latency).await;
            None
        }
        Some(Fault::Delay(delay)) => Some(delay),
        Some(Fault::LoseReply) | None => None,
    };

    parts.headers.remove(header::HOST);
    let send = async move {
        let response = shared.upstream.send(http::Request::from_parts(parts, body)).await;
        drop(unanswered);
        response
    };
    if fault == Some(Fault::LoseReply) {
        tokio::spawn(send).await??;
        return Err("the reply is lost".into());
    }
    Ok(send.await?.map(|body| relay(body, delay, disruptions)))
}

/// A body that sends `start`, and then `piece(0)`, `piece(1)` and so on without end.
fn endless(
    start: &'static str,
    piece: impl FnMut(u64) -> Bytes + Send + 'static,
) -> UnsyncBoxBody<Bytes, BoxError> {
    let pieces = std::iter::once(Bytes::from(start)).chain((0..).map(piece));
    let frames = stream::iter(pieces).then(|piece| async {
        // The reader may share this thread.
        tokio::task::yield_now().await;
        Ok(Frame::data(piece))
    });
    StreamBody::new(frames).boxed_unsync()
}

/// Makes the pieces of an [`endless`] body, each from the texts of the next hundred numbers.
fn in_batches(text: impl Fn(u64) -> String) -> impl Fn(u64) -> Bytes {
    move |batch| (batch * 100..(batch + 1) * 100).map(&text).collect::<String>().into()
}

fn fake_object(number: u64) -> String {
    format!(r#"{{"metadata":{{"name":"made-up-{number}","namespace":"default","resourceVersion":"1"}}}}"#)
}

fn status(code: u16) -> serde_json::Value {
    let reason = if code == 409 { "Conflict" } else { "" };
    json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected fault" })
}

/// Streams a reply's body to the client, with `delay` before each frame and with any disruptions of its watch.
fn relay(
    body: Body,
    delay: Option<Duration>,
    disruptions: Option<watch::Receiver<Disruption>>,
) -> UnsyncBoxBody<Bytes, BoxError> {
    let frames = stream::unfold((body, disruptions), move |(mut body, mut disruptions)| async move {
        let disrupted = async {
            let disruptions = disruptions.as_mut()?;
            disruptions.changed().await.ok().map(|()| *disruptions.borrow())
        };
        let frame = tokio::select! {
            biased;
            Some(disruption) = disrupted => match disruption {
                Disruption::Stall => std::future::pending().await,
                Disruption::Cut => Err("cut".into()),
                Disruption::Delay(delay) => {
                    tokio::time::sleep(delay).await;
                    body.frame().await?.map_err(BoxError::from)
                }
                Disruption::Expire(silence) => {
                    tokio::time::sleep(silence).await;
                    body = Body::empty();
                    Ok(Frame::data(format!("{}\n", json!({ "type": "ERROR", "object": status(410) })).into()))
                }
            },
            frame = body.frame() => frame?.map_err(BoxError::from),
        };
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        Some((frame, (body, disruptions)))
    });
    StreamBody::new(frames).boxed_unsync()
}
