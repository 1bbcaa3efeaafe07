//! Fetches a manifest, or the list of tags.
//!
//! This is not the `oci-client` crate because that cannot present a client certificate or bound a reply's
//! size. Errors never quote a reply, so a Rollout's events cannot be used to read other servers.

use reqwest::{
    Certificate, Client, Identity, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, LINK, WWW_AUTHENTICATE},
};
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Manifest, credentials::Access, image::Image};
use crate::reply::{bounded, describe};

/// The size that the OCI specification asks every registry to accept.
const MAX_REPLY_BYTES: usize = 4 << 20;

const TAGS_PER_PAGE: usize = 1000;
const MAX_TAGS: usize = 100_000;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, \
                              application/vnd.docker.distribution.manifest.list.v2+json";

#[derive(Default)]
pub(crate) struct Registries {
    /// For repositories that bring no certificates of their own.
    shared: OnceCell<Client>,
}

impl Registries {
    pub(super) async fn manifest(&self, image: &Image, access: &Access) -> Result<Manifest, String> {
        let response = self.get(image, &format!("manifests/{}", image.tag), MANIFEST_TYPES, access).await?;
        Manifest::parse(&body(response, "the registry").await?)
    }

    pub(crate) async fn tags(&self, image: &Image, access: &Access) -> Result<Vec<String>, String> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut query) = (Vec::new(), Some(format!("n={TAGS_PER_PAGE}")));
        while let Some(asked) = query {
            let response = self.get(image, &format!("tags/list?{asked}"), "application/json", access).await?;
            // Only the link's query is taken, so it cannot lead the credentials elsewhere.
            let link = response
                .headers()
                .get(LINK)
                .and_then(|link| link.to_str().ok()?.split_once('>')?.0.split_once('?'));
            query = link.map(|(_, next)| next.to_owned()).filter(|next| *next != asked);
            let page: Page = serde_json::from_slice(&body(response, "the registry").await?)
                .map_err(|_| "the registry's reply is no list of tags")?;
            tags.extend(page.tags.into_iter().flatten());
            if tags.len() > MAX_TAGS {
                return Err(format!("it has more than {MAX_TAGS} tags"));
            }
        }
        Ok(tags)
    }

    async fn get(&self, image: &Image, path: &str, types: &str, access: &Access) -> Result<Response, String> {
        let client = match (&access.authority, &access.identity) {
            (None, None) => self.shared.get_or_try_init(|| build_client(access)).await?.clone(),
            _ => build_client(access).await?,
        };
        let get = |scheme: &str| {
            client
                .get(format!("{scheme}://{}/v2/{}/{path}", image.host, image.repository))
                .header(ACCEPT, types)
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
        Ok(response)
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

async fn body(response: Response, who: &str) -> Result<Vec<u8>, String> {
    match response.status() {
        StatusCode::OK => {}
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            return Err(format!("{who} answered {status}; check the ImageRepository's secretRef"));
        }
        status => return Err(format!("{who} answered {status}")),
    }
    let body = bounded(response, MAX_REPLY_BYTES).await.map_err(describe)?;
    body.ok_or_else(|| format!("{who} sent more than 4 MiB"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists a repository whose one page has so many tags, and is padded to so many bytes.
    async fn listing(tags: usize, bytes: usize) -> Result<usize, String> {
        use std::io::{Read, Write};
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let image = Image::new(&format!("{}/web", listener.local_addr().unwrap()), "1").unwrap();
        std::thread::spawn(move || {
            let page = serde_json::json!({ "tags": vec!["1"; tags] }).to_string();
            // The first connection tries HTTPS.
            listener.accept()?.0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
            let mut stream = listener.accept()?.0;
            _ = stream.read(&mut [0; 4096])?;
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {bytes}\r\n\r\n{page}")?;
            std::io::copy(&mut std::io::repeat(b' ').take((bytes - page.len()) as u64), &mut stream)
        });
        let access = Access { plain_http: true, ..Access::default() };
        Registries::default().tags(&image, &access).await.map(|tags| tags.len())
    }

    #[tokio::test]
    async fn a_listing_is_read_up_to_its_limits_and_an_endless_one_no_further() {
        fairlead_runtime::install_crypto_provider();
        assert_eq!(listing(MAX_TAGS, MAX_REPLY_BYTES).await, Ok(MAX_TAGS));
        assert_eq!(listing(MAX_TAGS * 10, MAX_REPLY_BYTES).await, Err("it has more than 100000 tags".into()));
        assert_eq!(listing(1, 1 << 40).await, Err("the registry sent more than 4 MiB".into()));
    }
}
