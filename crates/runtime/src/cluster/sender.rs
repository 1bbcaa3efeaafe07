use futures::future::BoxFuture;
use http::Request;
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::reply::Reply;

/// Sends requests to one server. Unlike kube's `Client`, a sender keeps no task and no queue.
#[derive(Clone)]
pub(super) struct Sender(pub(super) BoxCloneSyncService<Request<Body>, Reply, BoxError>);

impl Sender {
    pub(super) fn send(&self, request: Request<Body>) -> BoxFuture<'static, Result<Reply, BoxError>> {
        Box::pin(self.0.clone().oneshot(request))
    }
}

impl From<Client> for Sender {
    fn from(client: Client) -> Self {
        Self(BoxCloneSyncService::new(service_fn(move |request| {
            let client = client.clone();
            async move { Ok(client.send(request).await?.map(|body| body.map_err(BoxError::from).boxed_unsync())) }
        })))
    }
}
