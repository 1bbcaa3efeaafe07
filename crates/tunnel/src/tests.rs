//! Both sides on loopback, with a function in place of the API server.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use kube::{Client, client::Body};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};

use crate::{
    Fingerprint, Hello, Key, Purpose, Refusal,
    connector::{Error, HubAddress, forward},
    hub::{self, Scheme, Session},
};

const CHUNK: usize = 16 << 10;

struct OpenHub {
    key: Option<Key>,
    hellos: AtomicUsize,
    sessions: mpsc::UnboundedSender<(Fingerprint, Session)>,
}

impl hub::Hub for OpenHub {
    type Admitted = Fingerprint;

    fn key(&self) -> Option<Key> {
        self.key.clone()
    }

    fn forward_to_owner(
        &self,
        _: &Hello,
        _: Fingerprint,
        stream: Box<dyn crate::Stream>,
    ) -> Option<Box<dyn crate::Stream>> {
        Some(stream)
    }

    async fn admit(&self, _: &Hello, key: Fingerprint) -> Result<Fingerprint, Refusal> {
        self.hellos.fetch_add(1, Ordering::Relaxed);
        Ok(key)
    }

    fn attach(&self, key: Fingerprint, session: Session) {
        _ = self.sessions.send((key, session));
    }
}

struct Setup {
    hub: Arc<OpenHub>,
    address: std::net::SocketAddr,
    sessions: mpsc::UnboundedReceiver<(Fingerprint, Session)>,
    /// How many bytes of `/endless` the API server has been asked for.
    produced: Arc<AtomicUsize>,
    tasks: JoinSet<()>,
}

impl Setup {
    async fn new(key: Option<Key>) -> Self {
        let (sender, sessions) = mpsc::unbounded_channel();
        let hub = Arc::new(OpenHub { key, hellos: AtomicUsize::new(0), sessions: sender });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut tasks = JoinSet::new();
        let served = hub.clone();
        tasks.spawn(async move { drop(hub::serve(&listener, Scheme::Https, served).await) });
        Self { hub, address, sessions, produced: Arc::default(), tasks }
    }

    async fn leader() -> Self {
        Self::new(Some(Key::generate().unwrap())).await
    }

    async fn dial(&self, expected: Fingerprint, key: &Key) -> Result<Box<dyn crate::Stream>, Error> {
        let hello = Hello {
            namespace: "fairlead".into(),
            name: "oslo".into(),
            cluster: String::new(),
            instance: String::new(),
            join_token: None,
            newest_key: key.fingerprint(),
            purpose: Purpose::Serve,
        };
        let hub = HubAddress::new(&format!("https://{}", self.address), expected)?;
        hub.without_proxy().dial(key, &hello).await
    }

    async fn connect(&mut self) -> Session {
        let key = Key::generate().unwrap();
        let stream = self.dial(self.hub.key.as_ref().unwrap().fingerprint(), &key).await.unwrap();
        let api = api_server(self.produced.clone());
        self.tasks.spawn(async move { forward::serve(stream, &api, &Default::default()).await });
        let (proved, session) = self.sessions.recv().await.unwrap();
        assert_eq!(proved, key.fingerprint());
        session
    }
}

/// A fake API server. It echoes each request, except that the reply to `/endless` never ends.
fn api_server(produced: Arc<AtomicUsize>) -> Client {
    let answer = move |request: Request<Body>| {
        let produced = produced.clone();
        let chunk = move |()| {
            produced.fetch_add(CHUNK, Ordering::Relaxed);
            Ok::<_, Infallible>(Frame::data(Bytes::from(vec![0; CHUNK])))
        };
        let body = match request.uri().path() {
            "/endless" => StreamBody::new(stream::repeat(()).map(chunk)).boxed_unsync(),
            _ => Full::from(format!("{} {:?}", request.uri(), request.headers())).boxed_unsync(),
        };
        std::future::ready(Ok::<_, Infallible>(Response::new(body)))
    };
    Client::new(tower::service_fn(answer), "fairlead")
}

fn get(path: &str) -> Request<Body> {
    Request::get(path).body(Body::empty()).unwrap()
}

async fn text(session: &Session, request: Request<Body>) -> String {
    let body = session.send(request).await.unwrap().collect().await.unwrap().to_bytes();
    String::from_utf8(body.into()).unwrap()
}

#[tokio::test]
async fn a_request_keeps_its_path_and_its_user_and_loses_its_host_and_its_credentials() {
    let mut setup = Setup::leader().await;
    let request = Request::get("/api/v1/pods?watch=true").header("impersonate-user", "release");
    let request = request.header("authorization", "Bearer hub").header("host", "elsewhere");
    let seen = text(&setup.connect().await, request.body(Body::empty()).unwrap()).await;
    assert_eq!(seen, r#"/api/v1/pods?watch=true {"impersonate-user": "release"}"#);
}

#[test]
fn the_hub_cannot_choose_the_host_of_a_request() {
    let path = |method, uri: &str| forward::api_path(&method, &uri.parse().unwrap());
    for uri in ["https://elsewhere.example/api?a=b", "https://member//elsewhere.example/api"] {
        assert!(path(Method::GET, uri).is_some_and(|path| path.authority().is_none()), "{uri}");
    }
    assert_eq!(path(Method::CONNECT, "https://elsewhere.example/"), None);
    assert_eq!(path(Method::GET, "*"), None);
}

#[tokio::test]
async fn a_reply_that_is_not_read_holds_up_no_other_and_fills_no_memory() {
    let mut setup = Setup::leader().await;
    let session = setup.connect().await;
    let _unread = session.send(get("/endless")).await.unwrap();
    while setup.produced.load(Ordering::Relaxed) < 1 << 20 {
        text(&session, get("/version")).await;
    }
    for _ in 0..200 {
        assert!(text(&session, get("/version")).await.starts_with("/version"));
    }
    assert!(setup.produced.load(Ordering::Relaxed) < 2 << 20);
}

#[tokio::test]
async fn closing_a_session_ends_the_replies_that_are_under_way() {
    let mut setup = Setup::leader().await;
    let session = setup.connect().await;
    let endless = session.send(get("/endless")).await.unwrap();
    assert!(session.is_alive().await);
    session.close();
    assert!(endless.collect().await.is_err() && !session.is_alive().await);
    // The listener's task never ends, so this is the connector's.
    setup.tasks.join_next().await.unwrap().unwrap();
}

#[tokio::test]
async fn a_hub_with_another_certificate_is_told_nothing() {
    let setup = Setup::leader().await;
    let key = Key::generate().unwrap();
    assert!(matches!(setup.dial(Fingerprint::of("another"), &key).await, Err(Error::WrongHub(_))));
    assert_eq!(setup.hub.hellos.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_certificate_without_its_private_key_proves_nothing_on_either_side() {
    let forged = |of: &Key| {
        let mut forged = Key::generate().unwrap();
        Arc::make_mut(&mut forged.certified).cert.clone_from(&of.certified.cert);
        forged
    };
    let hub = Key::generate().unwrap();
    let member = Key::generate().unwrap();
    for (served, offered) in [(forged(&hub), member.clone()), (hub.clone(), forged(&member))] {
        let setup = Setup::new(Some(served)).await;
        assert!(setup.dial(hub.fingerprint(), &offered).await.is_err());
        assert_eq!(setup.hub.hellos.load(Ordering::Relaxed), 0);
    }
}

#[tokio::test]
async fn a_standby_refuses_a_connector_with_503() {
    let setup = Setup::new(None).await;
    let key = Key::generate().unwrap();
    assert!(matches!(setup.dial(key.fingerprint(), &key).await, Err(Error::NoLeader)));
}

#[tokio::test]
async fn silent_sockets_keep_no_connector_out() {
    use tokio::io::AsyncReadExt;
    let mut setup = Setup::leader().await;
    let mut oldest = TcpStream::connect(setup.address).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..crate::accept::MAX_HANDSHAKES {
        silent.push(TcpStream::connect(setup.address).await.unwrap());
        tokio::task::yield_now().await;
    }
    assert!(oldest.read_u8().await.is_err());
    assert!(setup.connect().await.is_alive().await);
}
