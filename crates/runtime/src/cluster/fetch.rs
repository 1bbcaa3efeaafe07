//! Reads directly from a cluster's API server, bypassing the cache.

use http::{StatusCode, header::RETRY_AFTER};
use http_body_util::{BodyExt, Limited, combinators::UnsyncBoxBody};
use kube::{
    api::{GetParams, ListParams},
    client::Body,
    core::{ApiResource, GroupVersionKind, Status, discovery::ApiCapabilities, response::StatusDetails},
};
use tower::Service;

use super::{Cluster, reply::kube_error};
use crate::{
    Cached, Error, Undecodable, View,
    cache::{name_selector, raw},
    key::Name,
    text::truncate,
};

pub(crate) type ReplyBody = UnsyncBoxBody<bytes::Bytes, kube::Error>;

const MAX_DISCOVERED: usize = 1024;
/// About five times etcd's default limit for an object. The limit is low because a decoded object takes far more memory
/// than its JSON.
const MAX_OBJECT_BYTES: usize = 8 << 20;

impl Cluster {
    /// Reads one object from the API server as `view` would hold it, without caching or watching anything. The view's
    /// namespace and selectors are ignored, and `managedFields` is kept.
    ///
    /// # Errors
    ///
    /// If the request fails or the object does not decode. A missing object is `None`.
    pub async fn fetch<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        match self.fetch_existing(view, &Name::new(namespace, name)).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome,
        }
    }

    /// As [`fetch`](Self::fetch), but uses `list` where that is allowed. An account that must read any kind should
    /// not be granted `get`, because `get` on every resource includes `pods/exec`.
    ///
    /// # Errors
    ///
    /// As for [`fetch`](Self::fetch).
    #[doc(hidden)]
    pub async fn fetch_by_list<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        let scope = view.scope();
        let request = scope.request(namespace);
        let params = ListParams::default().fields(&name_selector(name));
        let request =
            if scope.metadata_only { request.list_metadata(&params) } else { request.list(&params) };
        let json = match self.open(request?).await {
            Err(error) if matches!(error.code(), Some(400 | 403..=405)) => {
                return self.fetch(view, namespace, name).await;
            }
            body => read_object(body?).await?,
        };
        let mut list: serde_json::Value =
            serde_json::from_slice(&json).map_err(|_| Error::Invalid("the reply is not a list".into()))?;
        // An aggregated server may ignore the selector.
        let mut items = list.get_mut("items").and_then(serde_json::Value::as_array_mut).into_iter().flatten();
        let Some(item) = items.find(|item| item["metadata"]["name"] == name) else { return Ok(None) };
        item["apiVersion"] = scope.resource.api_version.clone().into();
        item["kind"] = scope.resource.kind.clone().into();
        self.decode_fetched(view, &Name::new(namespace, name), item.to_string().as_bytes()).map(Some)
    }

    /// As [`fetch`](Self::fetch), but a 404 that does not name the object, such as a gateway's, is an error.
    pub(crate) async fn fetch_existing<V: Cached>(
        &self,
        view: &View<V>,
        name: &Name,
    ) -> Result<Option<V>, Error> {
        let scope = view.scope();
        let params = GetParams::default();
        let request = scope.request(name.namespace());
        let request = if scope.metadata_only {
            request.get_metadata(name.name(), &params)
        } else {
            request.get(name.name(), &params)
        };
        let json = match self.open(request?).await {
            Err(Error::Refused(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|about| about.name == name.name()) =>
            {
                return Ok(None);
            }
            body => read_object(body?).await?,
        };
        self.decode_fetched(view, name, &json).map(Some)
    }

    fn decode_fetched<V: Cached>(&self, view: &View<V>, name: &Name, json: &[u8]) -> Result<V, Error> {
        let kind = &view.scope().resource.kind;
        let undecodable = |cause| Undecodable::new(kind, self.key_of(name), raw::labels(json), cause);
        Ok(view.decode(json).map_err(undecodable)?)
    }

    /// Finds the resource that serves a kind. Only that kind's API group is queried, and the result is cached.
    ///
    /// # Errors
    ///
    /// [`Error::NotServed`] if the cluster has no such kind, or whatever stopped the request.
    pub async fn discover(&self, kind: &GroupVersionKind) -> Result<(ApiResource, ApiCapabilities), Error> {
        if let Some(known) = self.0.discovered.lock().get(kind) {
            return Ok(known.clone());
        }
        let not_served = || Error::NotServed(format!("{} ({})", kind.kind, kind.api_version()));
        // The group and the version become part of a URL.
        let is_name = |part: &str| {
            !part.starts_with('.') && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
        };
        if !is_name(&kind.group) || !is_name(&kind.version) || kind.version.is_empty() {
            return Err(not_served());
        }
        let found =
            kube::discovery::pinned_kind(&self.client(), kind).await.map_err(|error| match error {
                kube::Error::Discovery(_) => not_served(),
                kube::Error::Api(status) if status.code == 404 => not_served(),
                other => other.into(),
            })?;
        let mut discovered = self.0.discovered.lock();
        if discovered.len() >= MAX_DISCOVERED {
            discovered.clear();
        }
        discovered.insert(kind.clone(), found.clone());
        Ok(found)
    }

    /// Drops a kind's discovery result, since the kind may be reinstalled with another plural or scope.
    pub(crate) fn forget_kind(&self, resource: &ApiResource) {
        self.0.discovered.lock().retain(|_, (known, _)| known != resource);
    }

    /// Sends a request and returns the reply's body. For a member this is cheaper than a [client](Self::client),
    /// which needs a task and a queue.
    ///
    /// # Errors
    ///
    /// If the request fails or is refused.
    #[doc(hidden)]
    pub async fn request(&self, request: http::Request<Vec<u8>>) -> Result<bytes::Bytes, Error> {
        Ok(self.open(request).await?.collect().await?.to_bytes())
    }

    /// Sends a request and returns the reply's body unread.
    pub(crate) async fn open(&self, request: http::Request<Vec<u8>>) -> Result<ReplyBody, Error> {
        let reply = self.0.transport.clone().call(request.map(Body::from));
        let (parts, body) = reply.await.map_err(kube_error)?.into_parts();
        let body = body.map_err(kube::Error::Service).boxed_unsync();
        if parts.status.is_success() {
            return Ok(body);
        }
        let mut status = parse_status(&body.collect().await?.to_bytes(), parts.status);
        if let Some(seconds) =
            parts.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok())
        {
            let details = StatusDetails {
                name: String::new(),
                group: String::new(),
                kind: String::new(),
                uid: String::new(),
                causes: Vec::new(),
                retry_after_seconds: 0,
            };
            status.details.get_or_insert(details).retry_after_seconds = seconds;
        }
        Err(Error::refused(status))
    }
}

/// Reads the `Status` of an error reply. A gateway in front of the API server may send plain text instead.
pub(super) fn parse_status(body: &[u8], code: StatusCode) -> Status {
    let as_text = |_| Status::failure(&truncate(&String::from_utf8_lossy(body), 256), "");
    serde_json::from_slice(body).unwrap_or_else(as_text).with_code(code.as_u16())
}

async fn read_object(body: ReplyBody) -> Result<bytes::Bytes, Error> {
    let explain = |error: tower::BoxError| match error.downcast::<kube::Error>() {
        Ok(error) => Error::from(*error),
        Err(_) => Error::Invalid(format!(
            "the API server sent an object of more than {} MiB",
            MAX_OBJECT_BYTES >> 20
        )),
    };
    Ok(Limited::new(body, MAX_OBJECT_BYTES).collect().await.map_err(explain)?.to_bytes())
}
