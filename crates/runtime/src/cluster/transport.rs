//! What every request to a cluster passes through: a deadline, limits, metrics, and the tracking of writes for the
//! cache.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header::RETRY_AFTER};
use http_body_util::{BodyExt, Full};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tower::{BoxError, Service};

use super::{
    health::Monitor,
    limits::Quota,
    link::Links,
    pool::has_parameter,
    reply::{Bounded, Buffered, Deadline, Reply},
};
use crate::{
    Backoff,
    cache::{Cache, Target},
    rate_limiter::RateLimiter,
};

/// client-go makes as many attempts. If a member throttles half of all requests, one in a thousand then fails.
const THROTTLED_ATTEMPTS: u32 = 10;
/// The backoff for a 429 without `Retry-After`.
const THROTTLED_BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(200), Duration::from_secs(2));

/// The values of the headers that name another user.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Impersonation {
    pub(super) user: HeaderValue,
    pub(super) groups: Arc<[HeaderValue]>,
}

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) links: Links,
    pub(super) rate_limiter: Arc<Mutex<Option<RateLimiter>>>,
    pub(super) timeout: Duration,
    pub(super) cache: Arc<Cache>,
    pub(super) monitor: Arc<Monitor>,
    pub(super) quota: Arc<Quota>,
    /// Only requests to members fail fast or are retried. The local cluster holds the Lease, whose renewal must never
    /// wait for a probe or a retry.
    pub(super) is_member: bool,
    /// Whom to impersonate.
    pub(super) user: Option<Impersonation>,
}

impl Service<Request<Body>> for Transport {
    type Response = Reply;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Reply, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(Impersonation { user, groups }) = &self.user {
            request.headers_mut().insert("impersonate-user", user.clone());
            for group in groups.iter() {
                request.headers_mut().append("impersonate-group", group.clone());
            }
        }
        let transport = self.clone();
        async move {
            tokio::select! {
                biased;
                error = transport.monitor.wait_until_unreachable(), if transport.is_member => Err(error.into()),
                reply = transport.send(request) => reply,
            }
        }
        .boxed()
    }
}

impl Transport {
    async fn send(&self, request: Request<Body>) -> Result<Reply, BoxError> {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let has = |pair: &str| has_parameter(&uri, pair);
        let delay = if has("watch=true") { Duration::ZERO } else { self.rate_limit_delay() };
        if !delay.is_zero() {
            sleep(delay).await;
        }
        let timeout = self.monitor.add_latency(self.timeout);
        let deadline = Deadline { at: Instant::now() + timeout, timeout };
        let delete_options = (method == Method::DELETE).then(|| request.body().try_clone()).flatten();
        let buffered = request.extensions().get::<Buffered>().cloned();
        let (parts, body) = self.send_until_admitted(request, deadline).await?.into_parts();

        let is_stream = parts.status.is_success() && (has("watch=true") || has("follow=true"));
        let buffered = buffered.filter(|_| parts.status.is_success()).or(is_stream.then(Buffered::default));
        let body = Bounded::new(body, (!is_stream).then_some(deadline), buffered, self.quota.reserve());
        let dry_run = has("dryRun=All") || asks_for_dry_run(delete_options).await;
        let wrote = method != Method::GET && parts.status.is_success() && !dry_run;
        let Some(target) = wrote.then(|| Target::parse(uri.path())).flatten() else {
            return Ok(Response::from_parts(parts, body.boxed_unsync()));
        };
        let reply = body.collect().await?.to_bytes();
        self.cache.expect_write(&target, method == Method::DELETE, &reply);
        Ok(Response::from_parts(parts, Full::new(reply).map_err(BoxError::from).boxed_unsync()))
    }

    /// Counts one request against the rate limit, and returns how long that request must wait.
    fn rate_limit_delay(&self) -> Duration {
        self.rate_limiter
            .lock()
            .as_mut()
            .map_or(Duration::ZERO, |rate_limiter| rate_limiter.wait(Instant::now()))
    }

    /// Retries a throttled request. Otherwise a pass with many requests would rarely succeed in a member that
    /// throttles some.
    async fn send_until_admitted(
        &self,
        request: Request<Body>,
        deadline: Deadline,
    ) -> Result<Reply, BoxError> {
        let (parts, body) = request.into_parts();
        // For an eviction, a 429 comes from a disruption budget. Through the proxy subresource, it may come from the
        // application.
        let is_eviction = subresource(&parts.uri) == Some("eviction");
        let is_proxied = subresource(&parts.uri) == Some("proxy");
        let attempts = if self.is_member && !is_eviction { THROTTLED_ATTEMPTS } else { 1 };
        for earlier in 0..attempts - 1 {
            let Some(body) = body.try_clone() else { break };
            let began = Instant::now();
            let response = self.send_once(Request::from_parts(parts.clone(), body), deadline).await?;
            let asked = retry_after(&response);
            if response.status() != StatusCode::TOO_MANY_REQUESTS || (is_proxied && asked.is_none()) {
                return Ok(response);
            }
            let pause = asked.unwrap_or_else(|| THROTTLED_BACKOFF.delay(earlier));
            if Instant::now() + pause + began.elapsed() >= deadline.at {
                return Ok(response);
            }
            drop(response);
            sleep(pause).await;
        }
        self.send_once(Request::from_parts(parts, body), deadline).await
    }

    async fn send_once(&self, request: Request<Body>, deadline: Deadline) -> Result<Reply, BoxError> {
        let link = self.links.current()?;
        let method = request.method().clone();
        if method != Method::GET
            && link.fence.has_expired()
            && !request.uri().path().starts_with("/apis/coordination.k8s.io/")
        {
            return Err(crate::Error::Unreachable("this process no longer holds its Lease".into()).into());
        }
        let started = Instant::now();
        let client = if self.user.is_some() { &link.base_client } else { &link.client };
        let span = tracing::debug_span!(
            "request",
            otel.name = method.as_str(),
            otel.kind = "client",
            url.path = request.uri().path(),
            http.response.status_code = tracing::field::Empty,
        );
        let response = timeout_at(deadline.at, client.send(request)).await;
        let response = response.unwrap_or_else(|_| Err(deadline.missed()));
        span.record("http.response.status_code", response.as_ref().ok().map(|reply| reply.status().as_u16()));
        link.requests.observe(&method, response.as_ref().ok().map(Response::status), started.elapsed());
        response
    }
}

/// The subresource in the path of a namespaced object in the core group.
fn subresource(uri: &Uri) -> Option<&str> {
    uri.path().split('/').nth(7)
}

fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let seconds: u32 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// A deletion carries its options in its body.
async fn asks_for_dry_run(delete_options: Option<Body>) -> bool {
    let Some(body) = delete_options else { return false };
    let options =
        serde_json::from_slice::<serde_json::Value>(&body.collect_bytes().await.unwrap_or_default());
    options.is_ok_and(|options| options["dryRun"][0] == "All")
}
