//! The routes and cookies with which a user logs in and out.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::Redirect,
    routing::{get, post},
};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use fairlead_runtime::{Cluster, text::truncate};
use reqwest::Url;
use serde::Deserialize;

use super::{
    ClaimMapping, LoginError, OidcSettings, Viewer,
    provider::{PendingLogin, Provider},
    sessions::Sessions,
};
use crate::{error::HttpError, rights::Rights};

const SESSION_COOKIE: &str = "fairlead-session";
/// The login's `state` is appended, so that several tabs can log in at once.
const LOGIN_COOKIE_PREFIX: &str = "fairlead-login-";
const LOGIN_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);
const MAX_ERROR_BYTES: usize = 64;

/// A provider, and the users who have logged in with it.
pub struct Oidc {
    url: Url,
    hub: Cluster,
    provider: Provider,
    claims: ClaimMapping,
    sessions: Sessions,
}

impl Oidc {
    /// `hub` must have the right to impersonate users and groups. The provider is not contacted until a login.
    ///
    /// # Errors
    ///
    /// If a setting cannot be used.
    pub fn new(settings: OidcSettings, hub: &Cluster) -> Result<Self, LoginError> {
        let mut redirect = settings.url.clone();
        redirect.set_path("/callback");
        let provider = Provider::new(&settings, redirect)?;
        Ok(Self {
            url: settings.url,
            hub: hub.clone(),
            provider,
            claims: settings.claims,
            sessions: Sessions::default(),
        })
    }

    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn viewer(&self, headers: &HeaderMap) -> Option<Arc<Viewer>> {
        let jar = CookieJar::from_headers(headers);
        let cookie = jar.get(&self.cookie_name(SESSION_COOKIE))?;
        self.sessions.find(cookie.value(), Instant::now())
    }

    /// The `__Host-` prefix keeps other hosts of the domain from setting the cookie.
    fn cookie_name(&self, name: &str) -> String {
        if self.url.scheme() == "https" { format!("__Host-{name}") } else { name.to_owned() }
    }

    fn cookie(&self, name: &str, value: String) -> Cookie<'static> {
        let cookie =
            Cookie::build((self.cookie_name(name), value)).path("/").http_only(true).same_site(SameSite::Lax);
        cookie.secure(self.url.scheme() == "https").build()
    }

    async fn finish_login(&self, callback: Callback, jar: &CookieJar) -> Result<Viewer, LoginError> {
        let cookie = jar.get(&self.cookie_name(&format!("{LOGIN_COOKIE_PREFIX}{}", callback.state)));
        let (nonce, verifier) =
            cookie.and_then(|cookie| cookie.value().split_once('.')).ok_or(LoginError::Unexpected)?;
        let code = callback
            .code
            .ok_or_else(|| LoginError::Denied(truncate(&callback.error, MAX_ERROR_BYTES).into_owned()))?;
        let pending =
            PendingLogin { state: callback.state, nonce: nonce.to_owned(), verifier: verifier.to_owned() };
        let user = self.claims.user(&self.provider.finish(code, pending).await?)?;
        let hub = self.hub.impersonating_with_groups(&user.name, &user.groups);
        let hub = hub.map_err(|error| LoginError::Token(error.to_string()))?;
        Ok(Viewer::User { name: user.name, hub, rights: Rights::default() })
    }
}

pub(crate) fn routes<S>(oidc: Arc<Oidc>) -> Router<S> {
    Router::new()
        .route("/login", get(login))
        .route("/callback", get(callback))
        .route("/api/logout", post(logout))
        .with_state(oidc)
}

impl From<LoginError> for HttpError {
    fn from(error: LoginError) -> Self {
        tracing::warn!(%error, "a login failed");
        let status = match error {
            LoginError::Settings(_) | LoginError::Discovery(_) | LoginError::Exchange(_) => {
                StatusCode::BAD_GATEWAY
            }
            _ => StatusCode::FORBIDDEN,
        };
        Self::new(status, format!("You are not logged in, because {error}. To try again, open /login.\n"))
    }
}

async fn login(State(oidc): State<Arc<Oidc>>, jar: CookieJar) -> Result<(CookieJar, Redirect), HttpError> {
    let (url, PendingLogin { state, nonce, verifier }) = oidc.provider.begin().await?;
    let mut cookie = oidc.cookie(&format!("{LOGIN_COOKIE_PREFIX}{state}"), format!("{nonce}.{verifier}"));
    cookie.set_max_age(LOGIN_TIMEOUT.try_into().ok());
    Ok((jar.add(cookie), Redirect::to(url.as_str())))
}

#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    #[serde(default)]
    error: String,
}

async fn callback(
    State(oidc): State<Arc<Oidc>>,
    Query(callback): Query<Callback>,
    jar: CookieJar,
) -> Result<(CookieJar, Redirect), HttpError> {
    let login_cookie = oidc.cookie(&format!("{LOGIN_COOKIE_PREFIX}{}", callback.state), String::new());
    let viewer = oidc.finish_login(callback, &jar).await?;
    tracing::info!(user = viewer.name(), "logged in");
    let session = oidc.cookie(SESSION_COOKIE, oidc.sessions.begin(viewer, Instant::now()));
    Ok((jar.remove(login_cookie).add(session), Redirect::to("/")))
}

async fn logout(State(oidc): State<Arc<Oidc>>, jar: CookieJar) -> CookieJar {
    if let Some(cookie) = jar.get(&oidc.cookie_name(SESSION_COOKIE)) {
        oidc.sessions.end(cookie.value());
    }
    jar.remove(oidc.cookie(SESSION_COOKIE, String::new()))
}
