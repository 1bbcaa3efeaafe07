//! Fetches a manifest, or the list of tags.
//!
//! The `oci-client` crate is not used, because it cannot present a client certificate or limit a reply's
//! size. Errors never quote a reply, so a Rollout's events cannot be used to read other servers.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{
    Certificate, Client, Identity, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, LINK, WWW_AUTHENTICATE},
};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::{
    Manifest,
    credentials::Access,
    error::{RegistryError, Server},
    guard,
    image::Image,
    reply::{read_limited, retry_after},
};

/// The size that the OCI specification asks every registry to accept.
const MAX_REPLY_BYTES: usize = 4 << 20;

const TAGS_PER_PAGE: usize = 1000;
const MAX_TAGS: usize = 100_000;

/// A listing waits out a few short `Retry-After`s, because starting over would hit the same rate limit.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PAUSES_PER_PAGE: usize = 2;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, \
                              application/vnd.docker.distribution.manifest.list.v2+json";

#[derive(Default)]
pub(crate) struct Registries {
    /// The client for repositories that have no certificates of their own.
    shared: OnceCell<Client>,
}

impl Registries {
    pub(crate) async fn manifest(&self, image: &Image, access: &Access) -> Result<Manifest, RegistryError> {
        let mut session = self.session(image, access).await?;
        let response = session.get(&format!("manifests/{}", image.tag), MANIFEST_TYPES).await?;
        Manifest::parse(&read_body(response, Server::Registry).await?).map_err(RegistryError::InvalidManifest)
    }

    /// The digest of an image. It is computed from the manifest, since not every registry sends it in a header.
    pub(crate) async fn digest(&self, image: &Image, access: &Access) -> Result<String, RegistryError> {
        let mut session = self.session(image, access).await?;
        let response = session.get(&format!("manifests/{}", image.tag), MANIFEST_TYPES).await?;
        let manifest = read_body(response, Server::Registry).await?;
        Manifest::parse(&manifest).map_err(RegistryError::InvalidManifest)?;
        Ok(format!("sha256:{}", hex::encode(Sha256::digest(&manifest))))
    }

    pub(crate) async fn tags(&self, image: &Image, access: &Access) -> Result<Vec<String>, RegistryError> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let mut session = self.session(image, access).await?;
        let mut tags = Vec::new();
        let mut query = Some(format!("n={TAGS_PER_PAGE}"));
        while let Some(current) = query {
            let response = session.get_page(&format!("tags/list?{current}")).await?;
            // Only the link's query is used, so that a link cannot send the credentials to another server.
            let link = response
                .headers()
                .get(LINK)
                .and_then(|link| link.to_str().ok()?.split_once('>')?.0.split_once('?'));
            query = link.map(|(_, next)| next.to_owned()).filter(|next| *next != current);
            let page: Page = serde_json::from_slice(&read_body(response, Server::Registry).await?)
                .map_err(|_| RegistryError::InvalidTagList)?;
            tags.extend(page.tags.into_iter().flatten());
            if tags.len() > MAX_TAGS {
                return Err(RegistryError::TooManyTags(MAX_TAGS));
            }
        }
        Ok(tags)
    }

    async fn session<'a>(&self, image: &'a Image, access: &'a Access) -> Result<Session<'a>, RegistryError> {
        guard::check_registry(&image.host)?;
        let client = match (&access.ca_bundle, &access.identity) {
            (None, None) => self.shared.get_or_try_init(|| build_client(access)).await?.clone(),
            _ => build_client(access).await?,
        };
        Ok(Session { client, image, access, scheme: None, authorization: Authorization::Anonymous })
    }
}

/// The requests of one lookup or listing. Later ones reuse the scheme and the token that the first one found.
struct Session<'a> {
    client: Client,
    image: &'a Image,
    access: &'a Access,
    /// `None` until the registry has answered.
    scheme: Option<&'static str>,
    authorization: Authorization,
}

enum Authorization {
    Anonymous,
    Basic,
    Bearer(String),
}

impl Session<'_> {
    async fn get_page(&mut self, path: &str) -> Result<Response, RegistryError> {
        let mut outcome = self.get(path, "application/json").await;
        for _ in 0..PAUSES_PER_PAGE {
            let pause = outcome.as_ref().err().and_then(RegistryError::retry_after);
            let Some(pause) = pause.filter(|pause| *pause <= LONGEST_PAUSE) else { break };
            tokio::time::sleep(pause).await;
            outcome = self.get(path, "application/json").await;
        }
        outcome
    }

    /// Sends a GET and answers at most one authentication challenge. That also renews a token that has expired.
    async fn get(&mut self, path: &str, accept: &str) -> Result<Response, RegistryError> {
        let mut scheme = self.scheme.unwrap_or("https");
        let mut response = match self.request(scheme, path, accept).send().await {
            Err(error) if error.is_connect() && self.access.plain_http && self.scheme.is_none() => {
                scheme = "http";
                self.request(scheme, path, accept).send().await?
            }
            response => response?,
        };
        self.scheme = Some(scheme);
        // Answer only the registry's own challenge, and not that of a server that it redirected to.
        let own_origin = Url::parse(&format!("{scheme}://{}", self.image.host)).map(|url| url.origin());
        if response.status() == StatusCode::UNAUTHORIZED && own_origin == Ok(response.url().origin()) {
            self.authorization = match bearer_challenge(&response) {
                Some(challenge) => Authorization::Bearer(self.token(challenge).await?),
                None => Authorization::Basic,
            };
            response = self.request(scheme, path, accept).send().await?;
        }
        require_ok(response, Server::Registry)
    }

    fn request(&self, scheme: &str, path: &str, accept: &str) -> RequestBuilder {
        let url = format!("{scheme}://{}/v2/{}/{path}", self.image.host, self.image.repository);
        let request = self.client.get(url).header(ACCEPT, accept);
        match &self.authorization {
            Authorization::Anonymous => request,
            Authorization::Basic => with_login(request, self.access),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    async fn token(&self, challenge: Challenge) -> Result<String, RegistryError> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let realm = Url::parse(&challenge.realm)
            .ok()
            .filter(|realm| realm.scheme() == "https" || self.access.plain_http)
            .ok_or(RegistryError::InsecureTokenService)?;
        guard::check(&realm, Server::TokenService)?;
        // `pull` is not always enough: ACR wants `metadata_read` for a list of tags, and says so in the challenge.
        let scopes = challenge.scope.unwrap_or_else(|| format!("repository:{}:pull", self.image.repository));
        let scopes = Vec::from_iter(scopes.split_whitespace().map(|scope| ("scope", scope)));
        let request = self.client.get(realm).query(&scopes).query(&[("service", challenge.service)]);
        let response = require_ok(with_login(request, self.access).send().await?, Server::TokenService)?;
        let reply = read_body(response, Server::TokenService).await?;
        let grant: Grant = serde_json::from_slice(&reply).map_err(|_| RegistryError::NoToken)?;
        grant.token.or(grant.access_token).ok_or(RegistryError::NoToken)
    }
}

async fn build_client(access: &Access) -> Result<Client, RegistryError> {
    let unusable = |why: &str| RegistryError::Settings(why.to_owned());
    let mut builder = guard::client().user_agent(concat!("fairlead/", env!("CARGO_PKG_VERSION")));
    if let Some(pem) = &access.ca_bundle {
        let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
        let roots = roots.ok_or_else(|| unusable("ca.crt of the certSecretRef holds no PEM certificate"))?;
        builder = builder.tls_certs_merge(roots);
    }
    if let Some(pem) = &access.identity {
        let invalid =
            |_| unusable("tls.crt and tls.key of the certSecretRef are not a PEM certificate and key");
        builder = builder.identity(Identity::from_pem(pem).map_err(invalid)?);
    }
    // Building reads the system's certificates from disk.
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    Ok(built.map_err(|error| unusable(&error.to_string()))??)
}

struct Challenge {
    realm: String,
    service: Option<String>,
    /// One or more scopes, separated by spaces.
    scope: Option<String>,
}

fn bearer_challenge(response: &Response) -> Option<Challenge> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let mut challenges = headers.flat_map(|header| http_auth::ChallengeParser::new(header).flatten());
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        bearer
            .params
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.to_unescaped())
    };
    Some(Challenge {
        realm: parameter("realm")?,
        service: parameter("service"),
        scope: parameter("scope").filter(|scope| !scope.trim().is_empty()),
    })
}

fn with_login(request: RequestBuilder, access: &Access) -> RequestBuilder {
    match &access.login {
        Some(login) => request.basic_auth(&login.user, Some(&login.password)),
        None => request,
    }
}

fn require_ok(response: Response, server: Server) -> Result<Response, RegistryError> {
    let status = response.status();
    if status == StatusCode::OK {
        return Ok(response);
    }
    let retry_after = retry_after(response.headers(), Timestamp::now());
    Err(RegistryError::Status { server, status, retry_after })
}

async fn read_body(response: Response, server: Server) -> Result<Vec<u8>, RegistryError> {
    read_limited(response, MAX_REPLY_BYTES).await?.ok_or(RegistryError::TooLarge(server))
}

#[cfg(test)]
mod tests;
