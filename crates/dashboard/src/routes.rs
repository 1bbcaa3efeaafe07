//! The dashboard's HTTP routes.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Query, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use fairlead_oncall::advice::explain;
use fairlead_runtime::Cluster;
use serde::Deserialize;
use serde_json::json;

use crate::{
    actions,
    error::HttpError,
    feed::Feed,
    login::{self, Login, Viewer},
    parts,
    views::{self, Page},
};

/// Allows no external resources, and no script but the page's own files.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! scripts {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("../web/", $name)))),*] };
}

const SCRIPTS: [(&str, &str); 9] = scripts!(
    "actions.js",
    "clusters.js",
    "dom.js",
    "feed.js",
    "main.js",
    "overview.js",
    "plot.js",
    "rollout.js",
    "widgets.js"
);

pub(crate) struct Dashboard {
    pub(crate) hub: Cluster,
    pub(crate) feed: Arc<Feed>,
    pub(crate) login: Login,
}

pub(crate) fn router(dashboard: Arc<Dashboard>) -> Router {
    let file = |type_: &'static str, text: &'static str| get(([(header::CONTENT_TYPE, type_)], text));
    let mut router = Router::new()
        .route("/", get(page))
        .route("/page.css", file("text/css; charset=utf-8", include_str!("../web/page.css")))
        .route("/api/feed", post(feed))
        .route("/api/action", post(action));
    for (path, text) in SCRIPTS {
        router = router.route(path, file("text/javascript; charset=utf-8", text));
    }
    if let Login::Oidc(oidc) = &dashboard.login {
        router = router.merge(login::routes(oidc.clone())).route("/healthz", get("ok"));
    }
    router.layer(middleware::from_fn_with_state(dashboard.clone(), guard)).with_state(dashboard)
}

/// Refuses requests for another host and cross-site writes, and adds the security headers to every response.
async fn guard(State(dashboard): State<Arc<Dashboard>>, request: Request, next: Next) -> Response {
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let mut response = match dashboard.login.origin(request.headers()) {
        None => (StatusCode::FORBIDDEN, "Open it as localhost or 127.0.0.1.\n").into_response(),
        Some(origin) if !is_read && is_cross_site(request.headers(), &origin) => {
            (StatusCode::FORBIDDEN, format!("Only the page at {origin} may ask for this.\n")).into_response()
        }
        Some(_) => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A browser sends one of these headers with every write, and a page cannot forge them.
fn is_cross_site(headers: &HeaderMap, origin: &str) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin")
        || headers.get(header::ORIGIN).is_some_and(|sender| sender != origin)
}

struct LoggedIn(Arc<Viewer>);

impl FromRequestParts<Arc<Dashboard>> for LoggedIn {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, dashboard: &Arc<Dashboard>) -> Result<Self, Response> {
        let has_login = matches!(dashboard.login, Login::Oidc(_));
        let refusal = || (StatusCode::UNAUTHORIZED, Json(json!({ "hasLogin": has_login }))).into_response();
        dashboard.login.viewer(&parts.headers, None).map(Self).ok_or_else(refusal)
    }
}

#[derive(Deserialize)]
struct Link {
    token: Option<String>,
}

/// The page holds no data. It is sent with a 401 too, since its script knows how to log in.
async fn page(
    State(dashboard): State<Arc<Dashboard>>,
    Query(link): Query<Link>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let viewer = dashboard.login.viewer(&headers, link.token.as_deref());
    (viewer.map_or(StatusCode::UNAUTHORIZED, |_| StatusCode::OK), Html(include_str!("../web/page.html")))
}

#[derive(Deserialize)]
struct FeedRequest {
    view: Page,
    /// The hash of each part that the tab has.
    known: HashMap<String, String>,
}

async fn feed(
    State(dashboard): State<Arc<Dashboard>>,
    LoggedIn(viewer): LoggedIn,
    Json(request): Json<FeedRequest>,
) -> Result<Response, HttpError> {
    let review_failed = |error| {
        HttpError::new(StatusCode::BAD_GATEWAY, format!("Your rights cannot be checked: {}", explain(&error)))
    };
    let visible = dashboard.feed.visible_to(&viewer, &request.view).await.map_err(review_failed)?;
    let render = move || {
        let parts = views::parts(&request.view, &visible, viewer.name(), &dashboard.feed.services);
        Json(parts::changes(&parts, request.known)).into_response()
    };
    tokio::task::spawn_blocking(render).await.map_err(internal_error)
}

async fn action(
    State(dashboard): State<Arc<Dashboard>>,
    LoggedIn(viewer): LoggedIn,
    Json(request): Json<actions::Request>,
) -> Result<Json<String>, HttpError> {
    // A tab that is closed must not stop an action between two of its writes.
    let outcome = tokio::spawn(actions::run(viewer.hub().unwrap_or(&dashboard.hub).clone(), request));
    outcome.await.map_err(internal_error)?.map(Json)
}

fn internal_error(error: tokio::task::JoinError) -> HttpError {
    tracing::error!(%error, "a request failed");
    HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "The dashboard failed; see its log.")
}
