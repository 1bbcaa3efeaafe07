//! Asks a Service in a member through its API server, and Prometheus wherever it is.

use fairlead_api::fleet::{PrometheusRef, ServiceRef};
use fairlead_runtime::{Cluster, Error};
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{client::Body, core::Status};
use reqwest::Url;
use serde_json::Value;

use crate::{
    prometheus::{self, MAX_REPLY_BYTES, QUERY_PATH, QUERY_TIMEOUT, Query},
    target::Connection,
};

const UNREACHED: &str = "error trying to reach service";
/// How the API server's own messages about a proxied request begin.
const PROXY_ERRORS: [&str; 6] = [
    UNREACHED,
    "no endpoints available",
    "no service port",
    "services \"",
    "endpoints \"",
    "serviceaccounts \"",
];

/// Why a check has no result.
#[derive(Clone, Debug)]
pub(super) enum CheckError {
    NoData(String),
    /// A ready Pod of the Service refused or broke the connection.
    ConnectionFailed(String),
    /// The account lacks a right, which a person must grant.
    Forbidden(Error),
}

impl From<String> for CheckError {
    fn from(why: String) -> Self {
        Self::NoData(why)
    }
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    /// `None` if it is over the limit.
    pub(super) body: Option<Vec<u8>>,
}

impl Connection<'_> {
    /// `path` may have a query.
    pub(super) async fn request_service(
        &self,
        cluster: &Cluster,
        service: &ServiceRef,
        path: &str,
    ) -> Result<Reply, CheckError> {
        let ServiceRef { name, namespace, port, https, path_prefix } = service;
        let namespace = namespace.as_deref().unwrap_or(self.namespace);
        let scheme = if *https { "https:" } else { "" };
        let port = match port {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(name) => name.clone(),
        };
        let prefix = path_prefix.trim_end_matches('/');
        let uri =
            format!("/api/v1/namespaces/{namespace}/services/{scheme}{name}:{port}/proxy{prefix}{path}");
        let timeout = QUERY_TIMEOUT + cluster.latency() * 2;
        let reply = tokio::time::timeout(timeout, get(cluster, &uri)).await;
        let about = format!("the Service {namespace}/{name}");
        match reply.map_err(|_| format!("{about} gave no answer within {QUERY_TIMEOUT:?}"))? {
            Err(error) if error.missing_right().is_some() => Err(CheckError::Forbidden(error)),
            Err(error) if is_dropped(&error) => {
                Err(CheckError::ConnectionFailed(format!("{about} gave no answer: {error}")))
            }
            reply => Ok(reply.map_err(|error| format!("{about} cannot be reached: {error}"))?),
        }
    }

    /// `cluster` is the member whose Service is asked, if `server` names one.
    pub(super) async fn query_prometheus(
        &self,
        cluster: &Cluster,
        server: &PrometheusRef,
        query: &Query,
    ) -> Result<Value, CheckError> {
        let Some(service) = &server.service else {
            let source = server.source.as_deref().unwrap_or_default();
            return Ok(self.role.prometheus.query(source, query, self.role.fleet.local()).await?);
        };
        let url = Url::parse_with_params("query:", query.parameters()).map_err(|error| error.to_string())?;
        let path = format!("{QUERY_PATH}?{}", url.query().unwrap_or_default());
        let Reply { status, body } = self.request_service(cluster, service, &path).await?;
        Ok(prometheus::decode(status, body.as_deref())?)
    }
}

/// Whether a Pod refused or broke the connection. A timeout does not count, since a firewall in front of the Pods
/// causes that too.
fn is_dropped(error: &Error) -> bool {
    let message = error.to_string();
    message.contains(UNREACHED)
        && ["connection refused", "connection reset", "EOF"].iter().any(|cause| message.contains(cause))
}

/// An answer of the API server itself, such as that the Service has no endpoints, is returned as an error.
async fn get(cluster: &Cluster, uri: &str) -> Result<Reply, Error> {
    let request =
        http::Request::get(uri).body(Body::empty()).map_err(|error| Error::Invalid(error.to_string()))?;
    let (head, body) = cluster.client().send(request).await?.into_parts();
    // A gateway in front of the API server throttles in any words, and that says nothing about the release.
    if head.status == http::StatusCode::TOO_MANY_REQUESTS
        && head.headers.contains_key(http::header::RETRY_AFTER)
    {
        return Err(Error::Unreachable("the request was throttled".into()));
    }
    let body = match Limited::new(body, MAX_REPLY_BYTES).collect().await {
        Ok(body) => body.to_bytes().to_vec(),
        Err(error) if error.is::<LengthLimitError>() => return Ok(Reply { status: head.status, body: None }),
        Err(error) => return Err(Error::Unreachable(error.to_string())),
    };
    let is_status = |reply: &Value| reply["kind"] == "Status" && reply["apiVersion"] == "v1";
    let refusal =
        serde_json::from_slice(&body).ok().filter(|reply| !head.status.is_success() && is_status(reply));
    match refusal.and_then(|status| serde_json::from_value::<Status>(status).ok()) {
        Some(mut status) => {
            // The Service itself may have sent the Status. Its message is then part of a body, and must not be quoted.
            if !PROXY_ERRORS.iter().any(|start| status.message.starts_with(start)) {
                status.message = format!("it or the API server answered {}", head.status);
            }
            Err(kube::Error::Api(status.boxed()).into())
        }
        None => Ok(Reply { status: head.status, body: Some(body) }),
    }
}
