//! What the dashboard answers.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{Method, Request, Response, StatusCode, body::Frame, header, http::uri::Authority};

use super::feed::Feed;

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Nothing from outside, and no script but the page's own file.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A site whose name has been pointed at 127.0.0.1 still sends that name. Any port will do, for a tunnel's sake.
fn is_local<B>(request: &Request<B>) -> bool {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        ["localhost", "127.0.0.1", "[::1]"].iter().any(|local| host.host().eq_ignore_ascii_case(local))
    })
}

pub(super) fn answer<B>(
    request: &Request<B>,
    feed: &Arc<Feed>,
) -> Result<Response<Body>, hyper::http::Error> {
    let fixed = |text: &'static str| Full::new(Bytes::from(text)).boxed_unsync();
    let (code, type_, body) = match request.uri().path() {
        _ if !is_local(request) => {
            (StatusCode::FORBIDDEN, "text/plain", fixed("Open it as localhost or 127.0.0.1.\n"))
        }
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, "text/plain", fixed("The dashboard only reads.\n"))
        }
        "/" => (StatusCode::OK, "text/html", fixed(include_str!("page.html"))),
        "/page.css" => (StatusCode::OK, "text/css", fixed(include_str!("page.css"))),
        "/page.js" => (StatusCode::OK, "text/javascript", fixed(include_str!("page.js"))),
        "/events" => {
            let events = feed.clone().events(request.uri().query().unwrap_or_default().to_owned());
            (
                StatusCode::OK,
                "text/event-stream",
                StreamBody::new(events.map(|text| Ok(Frame::data(text.into())))).boxed_unsync(),
            )
        }
        _ => (StatusCode::NOT_FOUND, "text/plain", fixed("There is no such page.\n")),
    };
    Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, format!("{type_}; charset=utf-8"))
        .header(header::CONTENT_SECURITY_POLICY, POLICY)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CACHE_CONTROL, "no-store")
        .body(body)
}
