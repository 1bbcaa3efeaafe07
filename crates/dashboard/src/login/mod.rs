//! Authenticates a request as the holder of the printed link, or as a user who has logged in.

mod claims;
mod oidc;
mod provider;
mod sessions;

use std::{collections::HashSet, sync::Arc};

use axum::http::{HeaderMap, header, uri::Authority};
use fairlead_runtime::{Cluster, Error};
use openidconnect::CsrfToken;
use reqwest::Url;
use sha2::{Digest, Sha256};

pub(crate) use self::oidc::routes;
pub use self::{claims::ClaimMapping, oidc::Oidc, provider::LoginError};
use crate::rights::{ResourceScope, Rights};

const SECRET_BYTES: u32 = 32;

/// How users authenticate.
pub enum Login {
    /// Whoever has the link acts with the process's own rights.
    Link(LinkSecret),
    /// Each user logs in, and has their own rights.
    Oidc(Arc<Oidc>),
}

/// The settings for logging in with OpenID Connect.
pub struct OidcSettings {
    /// Where browsers reach the dashboard.
    pub url: Url,
    /// The issuer URL, exactly as the provider's tokens have it.
    pub issuer: String,
    /// The dashboard's client ID at the provider.
    pub client_id: String,
    /// `None` for a public client.
    pub client_secret: Option<String>,
    /// CA certificates in PEM that are trusted for the provider, besides the system's.
    pub authority: Option<Vec<u8>>,
    /// The scopes to request besides `openid`.
    pub scopes: Vec<String>,
    /// Which claims name the user.
    pub claims: ClaimMapping,
}

/// The secret in a local dashboard's link.
pub struct LinkSecret(String);

impl LinkSecret {
    /// Generates a secret.
    pub fn random() -> Self {
        Self(random_secret())
    }

    /// The query of the link.
    pub fn query(&self) -> String {
        format!("token={}", self.0)
    }
}

fn random_secret() -> String {
    CsrfToken::new_random_len(SECRET_BYTES).into_secret()
}

pub(crate) enum Viewer {
    /// The person who started the process.
    Owner,
    User {
        name: String,
        /// The hub, as that user and their groups.
        hub: Cluster,
        rights: Rights,
    },
}

impl Viewer {
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Owner => None,
            Self::User { name, .. } => Some(name),
        }
    }

    /// The connection that impersonates the viewer. `None` means the process's own connection.
    pub(crate) fn hub(&self) -> Option<&Cluster> {
        match self {
            Self::Owner => None,
            Self::User { hub, .. } => Some(hub),
        }
    }

    /// Returns the scopes in which the viewer may list. The owner needs no check, since the feed reads with their
    /// credentials.
    pub(crate) async fn allowed(
        &self,
        scopes: HashSet<ResourceScope>,
    ) -> Result<HashSet<ResourceScope>, Error> {
        match self {
            Self::Owner => Ok(scopes),
            Self::User { hub, rights, .. } => rights.allowed(hub, scopes).await,
        }
    }
}

impl Login {
    /// The page's own origin. `None` if the request is not addressed to a local dashboard.
    pub(crate) fn origin(&self, headers: &HeaderMap) -> Option<String> {
        if let Self::Oidc(oidc) = self {
            return Some(oidc.origin());
        }
        // Against DNS rebinding: a site whose name resolves to 127.0.0.1 still sends its own name as the host. Any port
        // is accepted, so that port forwarding works.
        let host = Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok()?;
        let is_local =
            ["localhost", "127.0.0.1", "[::1]"].iter().any(|local| host.host().eq_ignore_ascii_case(local));
        is_local.then(|| format!("http://{host}"))
    }

    /// Identifies the viewer. The link's secret is not kept in a cookie, because a browser would also send that to
    /// other users' ports on the same host.
    pub(crate) fn viewer(&self, headers: &HeaderMap, in_link: Option<&str>) -> Option<Arc<Viewer>> {
        match self {
            Self::Oidc(oidc) => oidc.viewer(headers),
            Self::Link(LinkSecret(secret)) => {
                let in_header = || headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ");
                // Digests are compared, so that the comparison's timing reveals nothing about the secret.
                (Sha256::digest(in_link.or_else(in_header)?) == Sha256::digest(secret))
                    .then(|| Arc::new(Viewer::Owner))
            }
        }
    }
}
