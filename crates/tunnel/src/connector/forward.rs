//! Passes the hub's requests to this cluster's API server, and to nothing else.

use std::convert::Infallible;

use http::{
    Method, Request, Response, StatusCode, Uri, Version,
    header::{AUTHORIZATION, CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http2::Builder, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::{Client, client::Body, core::Status};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{PING_INTERVAL, PING_TIMEOUT, Stream, executor::Executor};

/// More than an API server accepts, so the limit refuses no valid request.
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// Each open watch takes one HTTP/2 stream.
const MAX_STREAMS: u32 = 2048;
/// The buffer of each stream whose reader is slower than the API server.
const SEND_BUFFER_BYTES: usize = 64 << 10;

/// Serves the hub's requests until the connection ends. `api` adds the address and the credentials. `duplicate_seen` is
/// notified when the hub probes this connector, which the hub does when a second connector presents the same key.
pub(crate) async fn serve(stream: impl Stream + 'static, api: &Client, duplicate_seen: &Notify) {
    let ended = CancellationToken::new();
    let _guard = ended.clone().drop_guard();
    let forward = service_fn(|request: Request<Incoming>| {
        if request.method() == Method::OPTIONS {
            duplicate_seen.notify_one();
        }
        forward(request, api.clone())
    });
    let _ = Builder::new(Executor(ended))
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), forward)
        .await;
}

async fn forward(request: Request<Incoming>, api: Client) -> Result<Response<Body>, Infallible> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::OPTIONS {
        return Ok(Response::new(Body::empty()));
    }
    let Some(path) = api_path(&head.method, &head.uri) else {
        return Ok(error_response(
            StatusCode::BAD_REQUEST,
            "the connector carries only requests to its own API server",
        ));
    };
    let Ok(body) = Limited::new(body, MAX_REQUEST_BYTES).collect().await else {
        return Ok(error_response(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the connector carries no request over 4 MiB",
        ));
    };
    head.uri = path;
    head.version = Version::HTTP_11;
    head.headers.remove(HOST);
    head.headers.remove(AUTHORIZATION);
    Ok(api.send(Request::from_parts(head, body.to_bytes().into())).await.unwrap_or_else(|error| {
        let error = fairlead_runtime::Error::from(error);
        error_response(
            StatusCode::BAD_GATEWAY,
            &format!("its connector is connected, but from there {error}"),
        )
    }))
}

/// Keeps only the request's path and query, so that the hub cannot choose the host.
pub(crate) fn api_path(method: &Method, uri: &Uri) -> Option<Uri> {
    let is_api_method =
        [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE].contains(method);
    let path = uri.path_and_query().filter(|path| is_api_method && path.as_str().starts_with('/'))?;
    Some(Uri::from(path.clone()))
}

fn error_response(code: StatusCode, message: &str) -> Response<Body> {
    let mut status = serde_json::json!(Status::failure(message, "").with_code(code.as_u16()));
    status["apiVersion"] = "v1".into();
    status["kind"] = "Status".into();
    let mut response = Response::new(Body::from(status.to_string().into_bytes()));
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    response
}
