//! Requests to receivers. No error quotes an address or a reply, so a status cannot be used to read other servers.

use std::{error::Error, time::Duration};

use fairlead_oci::{guarded_client, reply};
use fairlead_runtime::net::RefusedHost;
use jiff::Timestamp;
use reqwest::{
    Client, RequestBuilder, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap},
    redirect::Policy,
};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::delivery::SendError;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Http(OnceCell<Client>);

impl Http {
    pub(super) async fn client(&self) -> Result<&Client, SendError> {
        let build = async || {
            // A redirect would turn a POST into a GET, and could carry a token elsewhere.
            let builder = guarded_client().redirect(Policy::none()).timeout(TIMEOUT);
            let builder = builder.user_agent(concat!("fairlead/", env!("CARGO_PKG_VERSION")));
            // Building reads the system's certificates from disk.
            let built = tokio::task::spawn_blocking(|| builder.build()).await;
            let built =
                built.map_err(|error| error.to_string()).and_then(|built| built.map_err(reply::describe));
            built.map_err(|why| SendError::unavailable(format!("the operator has no HTTP client: {why}")))
        };
        self.0.get_or_try_init(build).await
    }
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// Empty if the body is too long or was cut short.
    pub(super) body: Vec<u8>,
}

/// Appends path segments to `base`.
pub(super) fn join_path<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn with_json(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string())
}

/// `service` is what errors call the receiver.
pub(super) async fn send(request: RequestBuilder, service: &str) -> Result<Reply, SendError> {
    let response = request
        .send()
        .await
        .map_err(|error| SendError::unavailable(format!("{service} {}", describe_failure(&error))))?;
    let status = response.status();
    let headers = response.headers().clone();
    let body = reply::read_limited(response, MAX_REPLY_BYTES).await.ok().flatten().unwrap_or_default();
    Ok(Reply { status, headers, body })
}

/// Describes a failed request in fixed words, because the underlying errors may name the host.
fn describe_failure(error: &reqwest::Error) -> String {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let cause = fairlead_runtime::root_cause(error);
    if error.is_timeout() {
        format!("gave no answer within {TIMEOUT:?}")
    } else if cause.contains(&RefusedHost::LinkLocal.to_string()) {
        format!("is not asked, since {}", RefusedHost::LinkLocal)
    } else if cause.contains("certificate") {
        "has a certificate that the operator does not trust for its name".to_owned()
    } else if causes.any(|cause| cause.to_string().starts_with("dns error")) {
        "has a name that cannot be resolved".to_owned()
    } else if error.is_connect() {
        "accepts no connection".to_owned()
    } else {
        "broke the connection".to_owned()
    }
}

impl Reply {
    /// The body as JSON, or null if it is not JSON.
    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(super) fn retry_after(&self) -> Duration {
        reply::retry_after(&self.headers, Timestamp::now()).unwrap_or_default()
    }

    /// Turns any status other than 2xx into an error, with a remedy where there is one.
    pub(super) fn error_for_status(self, service: &str) -> Result<Self, SendError> {
        let why = format!("{service} answered {}", self.status);
        let unavailable = |remedy: &str, least: Duration| SendError::Unavailable {
            why: format!("{why}{remedy}"),
            retry_after: self.retry_after().max(least),
        };
        match self.status.as_u16() {
            200..300 => Ok(self),
            300..400 => Err(unavailable(
                "; redirects are not followed, so use the address that it leads to",
                Duration::ZERO,
            )),
            400 | 413 | 422 => Err(SendError::Rejected(why)),
            401 | 403 | 404 => Err(unavailable("; check the Secret", Duration::ZERO)),
            // The receiver has been retired, and asks not to be called.
            410 => Err(unavailable(
                "; give the Secret another address, and run fairlead notify test",
                reply::LONGEST_RETRY_AFTER,
            )),
            _ => Err(unavailable("", Duration::ZERO)),
        }
    }
}
