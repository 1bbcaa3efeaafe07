//! The authorization code flow with PKCE, against an OpenID Connect provider.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use fairlead_oci::reply;
use fairlead_runtime::root_cause;
use futures::{FutureExt, future::BoxFuture};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata},
};
use parking_lot::Mutex;
use reqwest::{Certificate, Url, redirect::Policy};
use serde_json::Value;

use super::{OidcSettings, claims::ClaimError};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The provider's keys are read again this often, so that they can be rotated.
const DISCOVERY_TTL: Duration = Duration::from_secs(60);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// Why nobody can log in, or why one login has failed.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// A setting cannot be used.
    #[error("{0}")]
    Settings(String),
    /// The provider's configuration or keys cannot be read.
    #[error("the provider's configuration cannot be read, so check --oidc-issuer: {0}")]
    Discovery(String),
    /// The provider did not let the user in.
    #[error("the provider answered {0:?}")]
    Denied(String),
    /// The provider gave no token for the code.
    #[error("the provider gave no ID token, so check the client's ID and secret: {0}")]
    Exchange(String),
    /// The token's signature, issuer, audience, time or nonce is wrong.
    #[error("the ID token is not valid: {0}")]
    Token(String),
    /// The token names no user that may be impersonated.
    #[error(transparent)]
    Claims(#[from] ClaimError),
    /// The browser has no cookie for this login.
    #[error("this login was not begun in this browser, or took over 10 minutes")]
    Unexpected,
}

/// What the browser keeps while it is at the provider.
pub(super) struct PendingLogin {
    pub(super) state: String,
    pub(super) nonce: String,
    pub(super) verifier: String,
}

pub(super) struct Provider {
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    redirect: RedirectUrl,
    scopes: Vec<Scope>,
    http: Http,
    discovered: Mutex<Option<(Client, Instant)>>,
}

impl Provider {
    pub(super) fn new(settings: &OidcSettings, redirect: Url) -> Result<Self, LoginError> {
        let mut http = reqwest::Client::builder().redirect(Policy::none()).timeout(TIMEOUT);
        if let Some(pem) = &settings.authority {
            let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            http = http.tls_certs_merge(
                roots.ok_or(LoginError::Settings("--oidc-ca-file holds no PEM certificate".into()))?,
            );
        }
        let issuer = IssuerUrl::new(settings.issuer.clone());
        Ok(Self {
            issuer: issuer
                .map_err(|error| LoginError::Settings(format!("--oidc-issuer is no URL: {error}")))?,
            client_id: ClientId::new(settings.client_id.clone()),
            client_secret: settings.client_secret.clone().map(ClientSecret::new),
            redirect: RedirectUrl::from_url(redirect),
            scopes: settings
                .scopes
                .iter()
                .filter(|scope| *scope != "openid")
                .cloned()
                .map(Scope::new)
                .collect(),
            http: Http(http.build().map_err(|error| LoginError::Settings(reply::describe(error)))?),
            discovered: Mutex::default(),
        })
    }

    async fn client(&self) -> Result<Client, LoginError> {
        let discovered = self.discovered.lock().clone();
        if let Some((client, _)) = discovered.filter(|(_, at)| at.elapsed() < DISCOVERY_TTL) {
            return Ok(client);
        }
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
        let metadata = metadata.map_err(|error| LoginError::Discovery(root_cause(&error)))?;
        let client =
            CoreClient::from_provider_metadata(metadata, self.client_id.clone(), self.client_secret.clone())
                .set_redirect_uri(self.redirect.clone());
        *self.discovered.lock() = Some((client.clone(), Instant::now()));
        Ok(client)
    }

    /// Returns the provider's URL to redirect the browser to.
    pub(super) async fn begin(&self) -> Result<(Url, PendingLogin), LoginError> {
        let client = self.client().await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.scopes.clone())
            .set_pkce_challenge(challenge)
            .url();
        let pending = PendingLogin {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
        };
        Ok((url, pending))
    }

    /// Returns the claims of the verified ID token.
    pub(super) async fn finish(&self, code: String, pending: PendingLogin) -> Result<Value, LoginError> {
        let client = self.client().await?;
        let exchange = client
            .exchange_code(AuthorizationCode::new(code))
            .map_err(|error| LoginError::Discovery(error.to_string()))?;
        let tokens = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(pending.verifier))
            .request_async(&self.http)
            .await;
        let tokens = tokens.map_err(|error| LoginError::Exchange(root_cause(&error)))?;
        let token = tokens.id_token().ok_or(LoginError::Exchange("its reply has none".into()))?;
        // As for the API server, a token may have other audiences besides this client.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        token
            .claims(&verifier, &Nonce::new(pending.nonce))
            .map_err(|error| LoginError::Token(root_cause(&error)))?;
        // Decode the payload here: openidconnect's type has only the standard claims, and the settings may name any
        // claim.
        let text = token.to_string();
        let payload = text.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        payload
            .and_then(|json| serde_json::from_slice(&json).ok())
            .ok_or(LoginError::Token("its claims are no JSON".into()))
    }
}

/// Replaces openidconnect's own adapter, which is for another version of reqwest and reads a reply of any size.
struct Http(reqwest::Client);

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = std::io::Error;
    type Future = BoxFuture<'a, Result<HttpResponse, Self::Error>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let failed = |error: reqwest::Error| std::io::Error::other(reply::describe(error));
        let call = async move {
            let response = self.0.execute(request.try_into().map_err(failed)?).await.map_err(failed)?;
            let mut converted = HttpResponse::default();
            *converted.status_mut() = response.status();
            *converted.headers_mut() = response.headers().clone();
            let body = reply::read_limited(response, MAX_REPLY_BYTES).await.map_err(failed)?;
            *converted.body_mut() = body.ok_or_else(|| std::io::Error::other("its reply is over 1 MiB"))?;
            Ok(converted)
        };
        call.boxed()
    }
}
