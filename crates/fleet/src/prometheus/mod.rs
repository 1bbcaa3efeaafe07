//! Instant queries of the servers that the operator was given.

mod credentials;
pub(crate) mod query;
pub(crate) mod reply;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    time::{Duration, Instant},
};

use fairlead_oci::reply::{describe, read_limited};
use fairlead_runtime::Cluster;
use jiff::Timestamp;
use reqwest::Url;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};

use self::credentials::Access;
pub use self::credentials::CredentialSource;

pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 20;
pub(crate) const QUERY_PATH: &str = "/api/v1/query";
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_QUERIES: usize = 32;
/// A longer query is sent with POST, since proxies refuse long URLs. A shorter one uses GET, since some proxies allow
/// nothing else.
const LONGEST_GET: usize = 4096;
/// How long credentials are used before they are read again.
const CREDENTIALS_AGE: Duration = Duration::from_secs(5);

/// The address of a Prometheus server. It may hold a password, and is never printed.
#[derive(Clone)]
pub struct PrometheusServer {
    url: Url,
    /// Where its token, its password, its headers and its CA are.
    pub credentials: Option<CredentialSource>,
}

impl FromStr for PrometheusServer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or("the address must be an http:// or https:// URL")?;
        url.set_path(&format!("{}{QUERY_PATH}", url.path().trim_end_matches('/')));
        Ok(Self { url, credentials: None })
    }
}

impl fmt::Debug for PrometheusServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrometheusServer")
    }
}

/// An instant query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub(crate) text: String,
    /// When to evaluate the query. `None` is the server's present time.
    pub(crate) time: Option<Timestamp>,
}

impl Query {
    pub(crate) fn parameters(&self) -> Vec<(&'static str, String)> {
        let time = self.time.map(|time| ("time", time.as_second().to_string()));
        [("query", self.text.clone())].into_iter().chain(time).collect()
    }
}

/// One server. Each has its own limit of concurrent queries, so that a server which hangs delays no other.
struct Source {
    server: PrometheusServer,
    permits: Semaphore,
    /// The client and the headers, with the time at which the credentials were read.
    access: Mutex<Option<(Instant, Access)>>,
}

pub(crate) struct Prometheus {
    sources: BTreeMap<String, Source>,
}

impl Prometheus {
    pub(crate) fn new(servers: BTreeMap<String, PrometheusServer>) -> Self {
        let source =
            |server| Source { server, permits: Semaphore::new(CONCURRENT_QUERIES), access: Mutex::default() };
        Self { sources: servers.into_iter().map(|(name, server)| (name, source(server))).collect() }
    }

    /// A message, unless the operator has this source.
    pub(crate) fn unknown_source_reason(&self, source: &String) -> Option<String> {
        let known = Vec::from_iter(self.sources.keys().map(String::as_str)).join(", ");
        (!self.sources.contains_key(source)).then(|| {
            format!("the operator has no Prometheus {source:?}; it has [{known}], from --prometheus NAME=URL")
        })
    }

    /// `hub` has the Secrets that sources name.
    pub(crate) async fn query(&self, source: &str, query: &Query, hub: &Cluster) -> Result<Value, String> {
        let source = self.sources.get(source).ok_or("the operator has no such Prometheus")?;
        let permit = tokio::time::timeout(QUEUE_TIMEOUT, source.permits.acquire()).await;
        let _permit = permit
            .map_err(|_| format!("too many queries wait for Prometheus, for over {QUEUE_TIMEOUT:?}"))?;
        let reply = tokio::time::timeout(QUERY_TIMEOUT, source.query(query, hub)).await;
        reply.unwrap_or_else(|_| Err(format!("Prometheus gave no answer within {QUERY_TIMEOUT:?}")))
    }
}

impl Source {
    async fn access(&self, hub: &Cluster) -> Result<Access, String> {
        let mut known = self.access.lock().await;
        if let Some((_, access)) = known.as_ref().filter(|(read_at, _)| read_at.elapsed() < CREDENTIALS_AGE) {
            return Ok(access.clone());
        }
        let earlier = known.as_ref().map(|(_, access)| access);
        let access = Access::read(self.server.credentials.as_ref(), earlier, hub).await;
        let access =
            access.map_err(|error| format!("the credentials for Prometheus cannot be used: {error}"))?;
        *known = Some((Instant::now(), access.clone()));
        Ok(access)
    }

    async fn query(&self, query: &Query, hub: &Cluster) -> Result<Value, String> {
        let unreachable = |error| format!("Prometheus cannot be reached: {}", describe(error));
        let Access { client, headers, .. } = self.access(hub).await?;
        let url = self.server.url.clone();
        let request = match query.text.len() <= LONGEST_GET {
            true => client.get(url).query(&query.parameters()),
            false => client.post(url).form(&query.parameters()),
        };
        let response = request.headers(headers).send().await.map_err(unreachable)?;
        let status = response.status();
        let body = read_limited(response, MAX_REPLY_BYTES).await.map_err(unreachable)?;
        decode(status, body.as_deref())
    }
}

/// `body` is `None` if it was over the limit.
pub(crate) fn decode(status: http::StatusCode, body: Option<&[u8]>) -> Result<Value, String> {
    let reply = serde_json::from_slice(body.ok_or("the result is over 1 MiB; aggregate it")?).ok();
    // A proxy's reply to a refused login may quote the credentials, so it is never used.
    let is_refusal = matches!(status.as_u16(), 401 | 403);
    reply.filter(|_| !is_refusal).ok_or_else(|| format!("Prometheus answered {status} without a result"))
}
