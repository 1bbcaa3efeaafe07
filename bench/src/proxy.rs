//! Makes one namespace of a real API server look like a cluster of its own, with its own address and certificate.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use fairlead_testkit::ControlPlane;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, Version, body::Incoming, header};
use tokio::sync::watch;

use crate::server::{Reply, Server};

/// The name under which clients see each cluster's namespace. It has the same length as the real names.
pub const HOME: &str = "shop-home";

const HOLDER: &str = r#""holderIdentity":""#;

pub fn namespace(number: usize) -> String {
    format!("shop-{number:04}")
}

pub struct NamespaceProxy {
    pub kubeconfig: String,
    is_hung: watch::Sender<bool>,
    requests: Arc<AtomicUsize>,
    _server: Server,
}

impl NamespaceProxy {
    pub async fn start(plane: &ControlPlane, number: usize) -> anyhow::Result<Self> {
        let upstream = plane.client()?;
        let (is_hung, hung) = watch::channel(false);
        let requests = Arc::<AtomicUsize>::default();
        let counter = requests.clone();
        let server = Server::start(move |request| {
            counter.fetch_add(1, Ordering::Relaxed);
            relay(request, upstream.clone(), number, hung.clone())
        })
        .await?;
        Ok(Self { kubeconfig: server.kubeconfig(""), is_hung, requests, _server: server })
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }

    /// While `is_hung` is set, no new request is answered.
    pub fn hang(&self, is_hung: bool) {
        self.is_hung.send_replace(is_hung);
    }
}

async fn relay(
    request: Request<Incoming>,
    upstream: kube::Client,
    number: usize,
    mut hung: watch::Receiver<bool>,
) -> anyhow::Result<Reply> {
    hung.wait_for(|is_hung| !is_hung).await?;
    let (mut parts, body) = request.into_parts();
    let own = namespace(number);
    let is_watch = parts.uri.query().is_some_and(|query| query.contains("watch=true"));
    let uri = parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    parts.uri = uri.replace(HOME, &own).parse()?;
    parts.version = Version::HTTP_11;
    for name in [header::HOST, header::AUTHORIZATION, header::ACCEPT_ENCODING] {
        parts.headers.remove(name);
    }
    let (mut parts, body) = upstream
        .send(Request::from_parts(parts, body.collect().await?.to_bytes().into()))
        .await?
        .into_parts();
    parts.headers.remove(header::CONTENT_LENGTH);
    // Give each proxy its own Lease holder, or the operator would take them all for one cluster.
    let own_holder = format!("{HOLDER}{number}-");
    let rename = move |bytes: Bytes| {
        let renamed = |text: &str| text.replace(&own, HOME).replace(HOLDER, &own_holder).into();
        std::str::from_utf8(&bytes).map_or(bytes.clone(), renamed)
    };
    let body = match is_watch {
        true => body.map_frame(move |frame| frame.map_data(&rename)).boxed_unsync(),
        false => {
            Full::new(rename(body.collect_bytes().await?)).map_err(|never| match never {}).boxed_unsync()
        }
    };
    Ok(Response::from_parts(parts, body))
}
