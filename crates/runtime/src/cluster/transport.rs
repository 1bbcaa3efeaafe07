//! What every request to a cluster passes through: a deadline, metrics, and a note of each write.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Method, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep, sleep_until, timeout_at};
use tower::{BoxError, Service};

use super::{health::Monitor, link::Links};
use crate::{
    backoff::Pace,
    cache::{Cache, Target},
};

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) links: Links,
    pub(super) pace: Arc<Mutex<Option<Pace>>>,
    pub(super) timeout: Duration,
    pub(super) cache: Arc<Cache>,
    /// Fails requests without waiting while the cluster is known to be unreachable.
    pub(super) breaker: Option<Arc<Monitor>>,
    /// Whom to impersonate.
    pub(super) user: Option<HeaderValue>,
}

impl Service<Request<Body>> for Transport {
    type Response = Reply;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Reply, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(user) = &self.user {
            request.headers_mut().insert("impersonate-user", user.clone());
        }
        let transport = self.clone();
        async move {
            let Some(breaker) = &transport.breaker else { return transport.send(request).await };
            tokio::select! {
                biased;
                error = breaker.lost() => Err(error.into()),
                reply = transport.send(request) => reply,
            }
        }
        .boxed()
    }
}

impl Transport {
    async fn send(&self, request: Request<Body>) -> Result<Reply, BoxError> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let has = |pair: &str| uri.query().is_some_and(|query| query.split('&').any(|part| part == pair));
        let turn =
            self.pace.lock().as_mut().filter(|_| !has("watch=true")).map(|pace| pace.wait(Instant::now()));
        if let Some(turn) = turn.filter(|turn| !turn.is_zero()) {
            sleep(turn).await;
        }
        let (link, timeout) = (self.links.current()?, self.timeout);
        if method != Method::GET
            && link.term.is_over()
            && !uri.path().starts_with("/apis/coordination.k8s.io/")
        {
            return Err(crate::Error::Unreachable("this process is no longer the leader".into()).into());
        }
        let started = Instant::now();
        let deadline = started + timeout;
        let delete_options = (method == Method::DELETE).then(|| request.body().try_clone()).flatten();
        let client = if self.user.is_some() { &link.unmasked } else { &link.client };
        let response = timeout_at(deadline, client.send(request).err_into()).await;
        let response = response.unwrap_or_else(|_| Err(timed_out(timeout)));
        link.requests.observe(&method, response.as_ref().ok().map(Response::status), started.elapsed());
        let response = response?.map(|body| body.map_err(BoxError::from).boxed_unsync());

        if response.status().is_success() && (has("watch=true") || has("follow=true")) {
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let body = Deadline { body, timeout, expiry: Box::pin(sleep_until(deadline)) };
        let dry_run = has("dryRun=All") || asks_for_dry_run(delete_options).await;
        let wrote = method != Method::GET && parts.status.is_success() && !dry_run;
        let Some(target) = wrote.then(|| Target::parse(uri.path())).flatten() else {
            return Ok(Response::from_parts(parts, body.boxed_unsync()));
        };
        let reply = body.collect().await?.to_bytes();
        self.cache.expect(&target, method == Method::DELETE, &reply);
        Ok(Response::from_parts(parts, Full::new(reply).map_err(BoxError::from).boxed_unsync()))
    }
}

/// A deletion carries its options in its body.
async fn asks_for_dry_run(delete_options: Option<Body>) -> bool {
    let Some(body) = delete_options else { return false };
    let options =
        serde_json::from_slice::<serde_json::Value>(&body.collect_bytes().await.unwrap_or_default());
    options.is_ok_and(|options| options["dryRun"][0] == "All")
}

fn timed_out(timeout: Duration) -> BoxError {
    std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no answer within {timeout:?}")).into()
}

/// Fails a reply whose headers arrived but whose body does not.
struct Deadline {
    body: UnsyncBoxBody<Bytes, BoxError>,
    timeout: Duration,
    expiry: Pin<Box<Sleep>>,
}

impl http_body::Body for Deadline {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Pending => self.expiry.poll_unpin(cx).map(|()| Some(Err(timed_out(self.timeout)))),
            ready => ready,
        }
    }
}
