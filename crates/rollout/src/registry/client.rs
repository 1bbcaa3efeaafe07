//! Fetches one manifest.
//!
//! This is not the `oci-client` crate because that cannot present a client certificate or bound a reply's
//! size. Errors never quote a reply, so a Rollout's events cannot be used to read other servers.

use std::error::Error;

use reqwest::{
    Certificate, Client, Identity, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Manifest, credentials::Access, image::Image};

/// The size that the OCI specification asks every registry to accept.
const MAX_REPLY_BYTES: usize = 4 << 20;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, \
                              application/vnd.docker.distribution.manifest.list.v2+json";

#[derive(Default)]
pub(super) struct Registries {
    /// For repositories that bring no certificates of their own.
    shared: OnceCell<Client>,
}

impl Registries {
    pub(super) async fn manifest(&self, image: &Image, access: &Access) -> Result<Manifest, String> {
        let client = match (&access.authority, &access.identity) {
            (None, None) => self.shared.get_or_try_init(|| build_client(access)).await?.clone(),
            _ => build_client(access).await?,
        };
        let get = |scheme: &str| {
            let Image { host, repository, tag } = image;
            client
                .get(format!("{scheme}://{host}/v2/{repository}/manifests/{tag}"))
                .header(ACCEPT, MANIFEST_TYPES)
        };
        let (scheme, mut response) = match get("https").send().await {
            Err(error) if error.is_connect() && access.plain_http => ("http", send(get("http")).await?),
            response => ("https", response.map_err(describe)?),
        };
        // After a redirect to another server, the challenge is not the registry's to answer.
        let own_origin = Url::parse(&format!("{scheme}://{}", image.host)).map(|url| url.origin());
        if response.status() == StatusCode::UNAUTHORIZED && own_origin == Ok(response.url().origin()) {
            response = send(match bearer_challenge(&response) {
                Some(challenge) => get(scheme).bearer_auth(token(&client, challenge, image, access).await?),
                None => with_login(get(scheme), access),
            })
            .await?;
        }
        Manifest::parse(&body(response, "the registry").await?)
    }
}

async fn build_client(access: &Access) -> Result<Client, String> {
    let mut builder = Client::builder().user_agent(concat!("fairlead/", env!("CARGO_PKG_VERSION")));
    if let Some(pem) = &access.authority {
        let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
        builder =
            builder.tls_certs_merge(roots.ok_or("ca.crt of the certSecretRef holds no PEM certificate")?);
    }
    if let Some(pem) = &access.identity {
        let unfit = |_| "tls.crt and tls.key of the certSecretRef are not a PEM certificate and key";
        builder = builder.identity(Identity::from_pem(pem).map_err(unfit)?);
    }
    // Building reads the system's certificates from disk.
    tokio::task::spawn_blocking(|| builder.build().map_err(describe))
        .await
        .map_err(|error| error.to_string())?
}

struct Challenge {
    realm: String,
    service: Option<String>,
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
    Some(Challenge { realm: parameter("realm")?, service: parameter("service") })
}

async fn token(
    client: &Client,
    challenge: Challenge,
    image: &Image,
    access: &Access,
) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }
    let realm =
        Url::parse(&challenge.realm).ok().filter(|realm| realm.scheme() == "https" || access.plain_http);
    let realm = realm.ok_or("the registry names a token service that is not an https URL")?;
    let scope = format!("repository:{}:pull", image.repository);
    let request = client.get(realm).query(&[("scope", Some(scope)), ("service", challenge.service)]);
    let reply = body(send(with_login(request, access)).await?, "the registry's token service").await?;
    let token =
        serde_json::from_slice(&reply).ok().and_then(|grant: Grant| grant.token.or(grant.access_token));
    token.ok_or_else(|| "the registry's token service gave no token".to_owned())
}

fn with_login(request: RequestBuilder, access: &Access) -> RequestBuilder {
    match &access.login {
        Some(login) => request.basic_auth(&login.user, Some(&login.password)),
        None => request,
    }
}

async fn send(request: RequestBuilder) -> Result<Response, String> {
    request.send().await.map_err(describe)
}

async fn body(mut response: Response, who: &str) -> Result<Vec<u8>, String> {
    match response.status() {
        StatusCode::OK => {}
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            return Err(format!("{who} answered {status}; check the ImageRepository's secretRef"));
        }
        status => return Err(format!("{who} answered {status}")),
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(format!("{who} sent more than 4 MiB"));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The innermost cause, without the URL, which after a redirect may carry a signature.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .unwrap_or(&error)
        .to_string()
}
