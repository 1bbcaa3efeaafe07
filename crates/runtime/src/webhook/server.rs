//! The webhooks' HTTPS server, from its first certificate to its drain.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::FutureExt;
use http::{
    HeaderValue, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use kube::core::{DynamicObject, admission::AdmissionReview, conversion::ConversionReview};
use serde::Serialize;
use tokio::{
    sync::watch,
    task::{JoinSet, spawn_blocking},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Source, Webhook, Webhooks,
    certificates::{Certificates, Policy},
    conversion::AnyConversion,
    injection::{self, Injector},
};
use crate::{
    Certificate, Cluster, Failure, Fleet, ManagerError,
    cache::raw::decode,
    server::{HttpServer, Tls},
};

/// The API server opens a connection for each request that is under way.
const MAX_CONNECTIONS: usize = 4096;
/// The API server closes an idle connection after 90 s. If this end did so first, a request could be lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Enough for an object and its old copy, of up to 3 MiB each.
const MAX_ADMISSION_BYTES: usize = 8 << 20;
/// Enough for a whole list.
const MAX_CONVERSION_BYTES: usize = 256 << 20;
/// The API server never waits longer for a webhook.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

/// The running webhook server. Dropping it closes every connection.
pub(crate) struct Server {
    /// The one task that serves, until `stop`.
    serving: JoinSet<()>,
    /// The one task that ends when the drain delay has passed.
    delay: JoinSet<()>,
    _certificate_tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl Server {
    /// Starts the server, which sets `is_ready` once it can serve. Once `is_draining` is cancelled, the server closes
    /// each connection after its next reply.
    pub(crate) async fn start(
        webhooks: Webhooks,
        fleet: &Fleet,
        is_ready: Arc<AtomicBool>,
        is_draining: CancellationToken,
    ) -> Result<Self, ManagerError> {
        if let Some(cause) = webhooks.config_error.clone() {
            return Err(ManagerError::InvalidWebhooks(cause));
        }
        let targets = injection::targets(&webhooks);
        let Webhooks {
            listener, address, source, admissions, conversions, mounted, drain_delay, needs, ..
        } = webhooks;
        is_ready.store(false, Ordering::Relaxed);
        let stop = CancellationToken::new();
        let mut certificate_tasks = JoinSet::new();
        let stores = needs.fill_local_caches(fleet.local());

        let tls = match source {
            Source::Files { certificate, key } => {
                let tls = Tls::load(Certificate::Files { certificate, key }, false).await;
                is_ready.store(true, Ordering::Relaxed);
                Arc::new(tls.map_err(ManagerError::Certificate)?)
            }
            Source::Issued { namespace, secret, period } => {
                let policy = Policy { host: address.host().unwrap_or_default(), period };
                let (trusted, updates) = watch::channel(None);
                let controller = Injector { namespace, secret, policy, targets, trusted }.into_controller();
                certificate_tasks.extend(
                    controller.instances(fleet.local(), fleet, true).into_iter().map(|instance| instance.run),
                );
                let tls = Arc::new(Tls::pending());
                let following = follow_certificates(updates, tls.clone(), is_ready.clone());
                certificate_tasks.spawn(async move {
                    let _controller = controller;
                    following.await;
                });
                tls
            }
        };

        tracing::info!(address = %listener.local_addr()?, tls = true, "serving webhooks");
        let router = close_connections_while(
            routes(mounted, admissions, conversions, fleet.local()),
            is_draining.clone(),
        );
        let server =
            HttpServer { max_connections: MAX_CONNECTIONS, idle_timeout: IDLE_TIMEOUT, tls: Some(tls) };
        let server = server.serve_until(listener, router, stop.clone().cancelled_owned())?;
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            let _stores = stores;
            if let Err(error) = server.await {
                tracing::error!(%error, "the webhooks cannot be served");
            }
        });
        let mut delay = JoinSet::new();
        delay.spawn(is_draining.cancelled_owned().then(move |()| sleep(drain_delay)));
        Ok(Self { serving, delay, _certificate_tasks: certificate_tasks, stop })
    }

    /// Answers until the delay since `is_draining` has passed, and then finishes the requests that are under way.
    pub(crate) async fn drain(mut self) {
        let _ = self.delay.join_next().await;
        self.stop.cancel();
        let _ = timeout(LONGEST_REQUEST, self.serving.join_next()).await;
    }
}

async fn follow_certificates(
    mut updates: watch::Receiver<Option<Certificates>>,
    tls: Arc<Tls>,
    is_ready: Arc<AtomicBool>,
) {
    while updates.changed().await.is_ok() {
        let Some(Certificates { current, .. }) = updates.borrow_and_update().clone() else { continue };
        is_ready.store(tls.replace((current.certificate.into(), current.key.into())), Ordering::Relaxed);
    }
}

fn close_connections_while(router: Router, is_draining: CancellationToken) -> Router {
    router.layer(map_response(move |mut response: Response| {
        if is_draining.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        async { response }
    }))
}

fn routes(
    mut router: Router,
    admissions: Vec<Webhook>,
    conversions: Vec<AnyConversion>,
    cluster: &Cluster,
) -> Router {
    for webhook in admissions.into_iter().map(Arc::new) {
        let path = webhook.path();
        let cluster = cluster.clone();
        let handle = async move |body: Bytes| {
            let span = tracing::info_span!(parent: None, "webhook", name = webhook.name);
            let answer = admit(&webhook, &body, cluster.clone());
            reply(answer, webhook.timeout, &webhook.path(), &cluster).instrument(span).await
        };
        router = router.route(&path, post(handle).layer(DefaultBodyLimit::max(MAX_ADMISSION_BYTES)));
    }
    for conversion in conversions.into_iter().map(Arc::new) {
        let path = conversion.path();
        let cluster = cluster.clone();
        let handle = async move |body: Bytes| {
            let span = tracing::info_span!(parent: None, "webhook", name = conversion.name);
            reply(convert(conversion.clone(), body), LONGEST_REQUEST, &conversion.path(), &cluster)
                .instrument(span)
                .await
        };
        router = router.route(&path, post(handle).layer(DefaultBodyLimit::max(MAX_CONVERSION_BYTES)));
    }
    router
}

/// Why a request gets no review.
enum ReviewError {
    Malformed(String),
    Failed(Failure),
}

async fn admit(webhook: &Webhook, body: &[u8], cluster: Cluster) -> Result<Vec<u8>, ReviewError> {
    let review: AdmissionReview<DynamicObject> = decode(body).map_err(ReviewError::Malformed)?;
    let request = review.try_into().map_err(|_| ReviewError::Malformed("it has no request".into()))?;
    encode(&webhook.answer(request, cluster).await.map_err(ReviewError::Failed)?.into_review())
}

/// Converts on a blocking thread, because a long list must not hold up the thread that renews the Lease.
async fn convert(conversion: Arc<AnyConversion>, body: Bytes) -> Result<Vec<u8>, ReviewError> {
    let span = tracing::Span::current();
    let converted = spawn_blocking(move || {
        let _entered = span.enter();
        let review: ConversionReview = decode(&body).map_err(ReviewError::Malformed)?;
        let request = review.try_into().map_err(|_| ReviewError::Malformed("it has no request".into()))?;
        encode(&conversion.answer(request).into_review())
    });
    converted.await.map_err(|_| ReviewError::Failed("it panicked".into()))?
}

fn encode(review: &impl Serialize) -> Result<Vec<u8>, ReviewError> {
    serde_json::to_vec(review).map_err(|error| ReviewError::Failed(error.into()))
}

/// A failure becomes an HTTP error and not a denial, so that the webhook's failure policy applies.
async fn reply(
    answer: impl Future<Output = Result<Vec<u8>, ReviewError>>,
    limit: Duration,
    path: &str,
    cluster: &Cluster,
) -> Response {
    let began = Instant::now();
    let outcome = match timeout(limit, AssertUnwindSafe(answer).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(ReviewError::Failed("it panicked".into())),
        Err(_) => Err(ReviewError::Failed(format!("it took over {limit:?}").into())),
    };
    let response = match outcome {
        Ok(review) => ([(CONTENT_TYPE, "application/json")], review).into_response(),
        Err(ReviewError::Malformed(why)) => {
            (StatusCode::BAD_REQUEST, format!("the body is not a review: {why}")).into_response()
        }
        Err(ReviewError::Failed(failure)) => {
            tracing::warn!(%failure, "a webhook has failed");
            (StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()).into_response()
        }
    };
    cluster.metrics().webhook_called(path, response.status(), began.elapsed());
    response
}
