//! A member's connections to a real API server, which speaks HTTP/2.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use fairlead_runtime::{Cluster, provider::Candidate};
use futures::future::try_join_all;
use http::{Method, Request, Response, Version, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::Api;
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// Passes bytes on, as a firewall does.
struct Firewall {
    connections: Arc<AtomicUsize>,
    /// Once this is notified, the open connections carry nothing more, but are not closed.
    forget: Arc<Notify>,
    _task: JoinSet<()>,
}

async fn member_behind_firewall(hub: &Fixture) -> (Cluster, Firewall) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(hub.plane.kubeconfig()).unwrap()).unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    let server = std::mem::replace(&mut kubeconfig["clusters"][0]["cluster"]["server"], address.into());
    let server = server.as_str().unwrap().trim_start_matches("https://").to_owned();

    let mut firewall =
        Firewall { connections: Arc::default(), forget: Arc::default(), _task: JoinSet::new() };
    let connections = firewall.connections.clone();
    let forget = firewall.forget.clone();
    firewall._task.spawn(async move {
        let mut relays = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            connections.fetch_add(1, Ordering::Relaxed);
            let mut upstream = TcpStream::connect(&server).await.unwrap();
            let forgotten = forget.clone().notified_owned();
            relays.spawn(async move {
                tokio::select! {
                    _ = copy_bidirectional(&mut client, &mut upstream) => {}
                    () = forgotten => std::future::pending().await,
                }
            });
        }
    });
    let member =
        Candidate::new("edge", kubeconfig.to_string().into_bytes()).connect(&hub.cluster).await.unwrap();
    until("the first probe", async || member.health(), |health| health.is_healthy()).await;
    (member, firewall)
}

#[tokio::test]
async fn watches_share_a_connection_until_the_server_would_allow_no_more_streams() {
    let hub = Fixture::with(|timeouts| timeouts.probe = millis(600_000)).await;
    let (member, firewall) = member_behind_firewall(&hub).await;
    let mut stores = Vec::new();
    let mut connections = Vec::new();
    for count in [20, 120] {
        for batch in Vec::from_iter(stores.len()..count).chunks(10) {
            let new = Vec::from_iter(
                batch.iter().map(|number| member.store(&hub.maps().named(&format!("map-{number}")))),
            );
            try_join_all(new.iter().map(|store| store.fresh())).await.unwrap();
            stores.extend(new);
        }
        member.client().apiserver_version().await.unwrap();
        connections.push(firewall.connections.load(Ordering::Relaxed));
    }
    // On a busy machine, a slow reply or handshake can cost a further connection or two.
    assert!(connections[0] <= 3 && (2..=15).contains(&connections[1]), "{connections:?}");
}

#[tokio::test]
async fn a_connection_that_a_firewall_has_forgotten_is_replaced_and_its_watches_move() {
    let hub = Fixture::with(|timeouts| {
        timeouts.request = millis(4000);
        timeouts.watch = millis(290_000);
    })
    .await;
    let (member, firewall) = member_behind_firewall(&hub).await;
    let before = firewall.connections.load(Ordering::Relaxed);
    let store = member.store(&hub.maps());
    until("the watch", async || store.fresh().await.is_ok(), |is_fresh| *is_fresh).await;
    firewall.forget.notify_waiters();
    hub.put_map(json!({ "name": "later" }), json!({})).await;
    let answers = async || member.client().apiserver_version().await.is_ok();
    until(
        "a new connection",
        async || (answers().await, firewall.connections.load(Ordering::Relaxed)),
        |(answers, connections)| *answers && *connections > before,
    )
    .await;
    until("the change", async || store.peek().list(None).items.len(), |count| *count == 1).await;
}

#[tokio::test]
async fn a_request_to_upgrade_uses_http_1() {
    let hub = Fixture::new().await;
    let (member, _firewall) = member_behind_firewall(&hub).await;
    let version_of = async |request: http::request::Builder| {
        let reply = member.client().send(request.uri("/version").body(Vec::new().into()).unwrap()).await;
        reply.unwrap().version()
    };
    assert_eq!(version_of(Request::builder()).await, Version::HTTP_2);
    let upgrade =
        Request::builder().header(header::CONNECTION, "Upgrade").header(header::UPGRADE, "websocket");
    assert_eq!(version_of(upgrade).await, Version::HTTP_11);
}

#[tokio::test]
async fn bodies_that_are_larger_than_the_windows_arrive_whole() {
    let hub = Fixture::new().await;
    let (member, _firewall) = member_behind_firewall(&hub).await;
    let maps = Api::<ConfigMap>::namespaced(member.client(), &hub.namespace);
    let text = "x".repeat(900_000);
    for name in ["a", "b", "c"] {
        let map = json!({ "metadata": { "name": name }, "data": { "text": text } });
        maps.create(&Default::default(), &serde_json::from_value(map).unwrap()).await.unwrap();
    }
    let listed = maps.list(&Default::default()).await.unwrap();
    assert_eq!(listed.iter().filter(|map| map.data.as_ref().unwrap()["text"] == text).count(), 3);
}

/// Answers each request with its protocol, and closes each connection gracefully after its first request.
async fn serve_once_for_each_connection(protocol: &[u8], requests: Arc<AtomicUsize>) -> Value {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(certified.signing_key.serialize_der());
    let tls = ServerConfig::builder_with_provider(Arc::new(fairlead_runtime::crypto::provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut tls = tls.with_single_cert(vec![certified.cert.der().clone()], key.into()).unwrap();
    tls.alpn_protocols = vec![protocol.to_vec()];
    let tls = TlsAcceptor::from(Arc::new(tls));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    let serve = async move |socket| {
        let has_answered = Arc::new(Notify::new());
        let answer = service_fn(|request: Request<Incoming>| {
            requests.fetch_add(usize::from(request.method() == Method::POST), Ordering::Relaxed);
            has_answered.notify_one();
            std::future::ready(Ok::<_, Infallible>(Response::new(format!("{:?}", request.version()))))
        });
        let http = auto::Builder::new(TokioExecutor::new());
        let mut connection =
            pin!(http.serve_connection(TokioIo::new(tls.accept(socket).await.unwrap()), answer));
        tokio::select! {
            _ = &mut connection => return,
            () = has_answered.notified() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let serve = serve.clone();
            tokio::spawn(async move { serve(socket).await });
        }
    });
    json!({ "server": server, "certificate-authority-data": ByteString(certified.cert.pem().into()) })
}

#[tokio::test]
async fn no_request_is_lost_or_repeated_when_the_server_closes_connections_or_lacks_http_2() {
    let hub = Fixture::with(|timeouts| timeouts.probe = millis(600_000)).await;
    for (protocol, version, count) in [("h2", "HTTP/2.0", 30), ("http/1.1", "HTTP/1.1", 1)] {
        let requests = Arc::<AtomicUsize>::default();
        let cluster = serve_once_for_each_connection(protocol.as_bytes(), requests.clone()).await;
        let kubeconfig = json!({
            "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
            "clusters": [{ "name": "a", "cluster": cluster }], "users": [{ "name": "a", "user": {} }],
        });
        let member =
            Candidate::new("edge", kubeconfig.to_string().into_bytes()).connect(&hub.cluster).await.unwrap();
        for _ in 0..count {
            let request = Request::post("/write").body(b"{}".to_vec()).unwrap();
            assert_eq!(member.client().request_text(request).await.unwrap(), version);
        }
        assert_eq!(requests.load(Ordering::Relaxed), count);
    }
}
