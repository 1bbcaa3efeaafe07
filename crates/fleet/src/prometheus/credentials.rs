//! How the operator logs in to a Prometheus server. No error quotes a value.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_runtime::{Cluster, View};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use k8s_openapi::api::core::v1::Secret;
use reqwest::{Certificate, Client, redirect::Policy};

const AUTHORITY: &str = "ca.crt";
const HEADER_PREFIX: &str = "header.";
const LOGIN_KEYS: [&str; 3] = ["token", "username", "password"];

/// Where a server's credentials are stored, under the keys `token`, `username`, `password`, `ca.crt` and `header.NAME`.
#[derive(Clone, Debug)]
pub enum CredentialSource {
    /// A file for each key.
    Directory(PathBuf),
    /// A Secret on the hub.
    Secret {
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CredentialsError {
    #[error("{}: {}", .0.display(), .1)]
    Directory(PathBuf, io::Error),
    #[error(transparent)]
    Hub(#[from] fairlead_runtime::Error),
    #[error("the Secret {0} does not exist; create it")]
    NoSecret(String),
    #[error("they have none of the keys token, username, password, ca.crt and header.NAME")]
    Empty,
    #[error("they have both a token and a username; remove one")]
    TwoLogins,
    #[error("they have a password and no username; add one")]
    NoUsername,
    #[error("{0} is not fit for an HTTP header; write it as one line of plain text")]
    Header(String),
    #[error("ca.crt has no valid certificate in PEM")]
    Authority,
    #[error("no client can be made: {0}")]
    Client(String),
}

type Keys = BTreeMap<String, Vec<u8>>;

/// What a request is sent with.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) client: Client,
    pub(super) headers: HeaderMap,
    authority: Option<Vec<u8>>,
}

impl Access {
    /// Reads the credentials. The connections of `earlier` are reused unless the CA has changed.
    pub(super) async fn read(
        source: Option<&CredentialSource>,
        earlier: Option<&Self>,
        hub: &Cluster,
    ) -> Result<Self, CredentialsError> {
        let mut keys = match source {
            Some(source) => Some(source.read(hub).await?)
                .filter(|keys| !keys.is_empty())
                .ok_or(CredentialsError::Empty)?,
            None => Keys::new(),
        };
        let authority = keys.remove(AUTHORITY);
        let client = match earlier.filter(|earlier| earlier.authority == authority) {
            Some(earlier) => earlier.client.clone(),
            None => {
                let authority = authority.clone();
                blocking(move || client(authority.as_deref())).await?
            }
        };
        Ok(Self { client, headers: headers(&keys)?, authority })
    }
}

impl CredentialSource {
    async fn read(&self, hub: &Cluster) -> Result<Keys, CredentialsError> {
        match self.clone() {
            Self::Directory(path) => {
                blocking(move || {
                    read_directory(&path).map_err(|error| CredentialsError::Directory(path, error))
                })
                .await
            }
            Self::Secret { namespace, name } => {
                let secret = hub.fetch(&View::<Secret>::all(), Some(&namespace), &name).await?;
                let secret =
                    secret.ok_or_else(|| CredentialsError::NoSecret(format!("{namespace}/{name}")))?;
                let data = secret.data.into_iter().flatten();
                Ok(data.filter(|(key, _)| is_known(key)).map(|(key, value)| (key, value.0)).collect())
            }
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, CredentialsError> + Send + 'static,
) -> Result<T, CredentialsError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| CredentialsError::Client(error.to_string()))?
}

fn is_known(key: &str) -> bool {
    key == AUTHORITY || LOGIN_KEYS.contains(&key) || key.starts_with(HEADER_PREFIX)
}

fn read_directory(path: &Path) -> io::Result<Keys> {
    let mut keys = Keys::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if let Some(key) = entry.file_name().to_str().filter(|key| is_known(key)) {
            keys.insert(key.to_owned(), fs::read(entry.path())?);
        }
    }
    Ok(keys)
}

/// Without `authority`, this blocks while it reads the system's CAs from disk.
fn client(authority: Option<&[u8]>) -> Result<Client, CredentialsError> {
    let mut builder = Client::builder().redirect(Policy::none());
    if let Some(pem) = authority {
        let certificates = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
        builder = builder.tls_certs_only(certificates.ok_or(CredentialsError::Authority)?);
    }
    builder.build().map_err(|error| CredentialsError::Client(fairlead_oci::reply::describe(error)))
}

fn headers(keys: &Keys) -> Result<HeaderMap, CredentialsError> {
    // A file that an editor or `echo` wrote ends in a line break.
    let line = |key: &str| keys.get(key).map(|value| value.trim_ascii());
    let value = |key: &str, bytes: &[u8]| {
        let value = HeaderValue::from_bytes(bytes).ok().filter(|_| bytes.is_ascii());
        let mut value = value.ok_or_else(|| CredentialsError::Header(key.to_owned()))?;
        value.set_sensitive(true);
        Ok::<_, CredentialsError>(value)
    };
    let mut headers = HeaderMap::new();
    for (key, bytes) in keys {
        let Some(name) = key.strip_prefix(HEADER_PREFIX) else { continue };
        let name = HeaderName::try_from(name).map_err(|_| CredentialsError::Header(key.clone()))?;
        headers.insert(name, value(key, bytes.trim_ascii())?);
    }
    let login = match LOGIN_KEYS.map(line) {
        [None, None, None] => return Ok(headers),
        [Some(token), None, None] => value("token", &[b"Bearer ", token].concat())?,
        [_, None, Some(_)] => return Err(CredentialsError::NoUsername),
        [Some(_), Some(_), _] => return Err(CredentialsError::TwoLogins),
        [None, Some(username), password] => {
            let pair = BASE64_STANDARD.encode([username, b":", password.unwrap_or_default()].concat());
            value("username", format!("Basic {pair}").as_bytes())?
        }
    };
    headers.insert(AUTHORIZATION, login);
    Ok(headers)
}
