//! The list and watch requests.
//!
//! kube's `watcher` holds a whole page in memory, fails the page when one object does not decode, and logs the reply
//! when it does. The functions here read the same replies one object at a time.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::{
    api::{ListParams, WatchParams},
    core::Status,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Scope, raw::Raw, split::Splitter};
use crate::{
    Cluster, Error,
    backoff::jittered,
    cluster::{Buffered, ReplyBody},
};

const PAGE_SIZE: u32 = 500;
/// This limit is far above what etcd holds, so only a list that never ends reaches it.
const MAX_PAGES: u32 = 20_000;
/// Limits a page that is kept in memory, since an aggregated API server may ignore the page size.
const MAX_KEPT_OBJECTS: u32 = 200_000;

/// How long after its requested timeout a watch counts as silent.
const WATCH_GRACE: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageEnd {
    pub(super) resource_version: String,
    #[serde(rename = "continue")]
    pub(super) next: String,
}

impl Scope {
    fn label_selector(&self) -> Option<String> {
        (!self.labels.0.selects_all()).then(|| self.labels.0.to_string())
    }

    /// Turns a 404 into `NotServed`, since a collection is missing only if its kind is.
    fn map_not_found(&self, error: Error) -> Error {
        if error.is_not_found() { Error::NotServed(self.to_string()) } else { error }
    }
}

/// Fails a list that has had too many pages.
pub(super) fn count_page(pages: &mut u32, scope: &Scope) -> Result<(), Error> {
    *pages += 1;
    if *pages > MAX_PAGES {
        return Err(Error::Invalid(format!("the list of {scope} has not ended after {MAX_PAGES} pages")));
    }
    Ok(())
}

/// Reads one page of a consistent list, for a caller that keeps no page. `next` is empty for the first.
pub(super) async fn list_page(
    cluster: &Cluster,
    scope: &Scope,
    next: &str,
    each: impl FnMut(&Raw<'_>) -> Result<(), Error>,
) -> Result<PageEnd, Error> {
    read_page(PAGE_SIZE, Some(Buffered::default()), cluster, scope, next, each).await
}

/// As `list_page`, for a caller that keeps the whole page. The page therefore counts against the cluster's limits.
pub(super) async fn list_kept_page(
    size: u32,
    cluster: &Cluster,
    scope: &Scope,
    next: &str,
    mut each: impl FnMut(&Raw<'_>) -> Result<(), Error>,
) -> Result<PageEnd, Error> {
    let mut objects = 0;
    let counting = |raw: &Raw<'_>| {
        objects += 1;
        let too_many =
            || Error::Invalid(format!("a page of {scope} has more than {MAX_KEPT_OBJECTS} objects"));
        if objects > MAX_KEPT_OBJECTS { Err(too_many()) } else { each(raw) }
    };
    read_page(size, None, cluster, scope, next, counting).await
}

async fn read_page(
    size: u32,
    buffered: Option<Buffered>,
    cluster: &Cluster,
    scope: &Scope,
    next: &str,
    mut each: impl FnMut(&Raw<'_>) -> Result<(), Error>,
) -> Result<PageEnd, Error> {
    #[derive(Deserialize)]
    struct Envelope {
        metadata: PageEnd,
    }
    let params = ListParams {
        label_selector: scope.label_selector(),
        field_selector: scope.fields.clone(),
        limit: Some(size),
        continue_token: Some(next.to_owned()),
        ..ListParams::default()
    };
    let request = scope.request(scope.namespace.as_deref());
    let mut request =
        if scope.metadata_only { request.list_metadata(&params) } else { request.list(&params) }?;
    if let Some(buffered) = &buffered {
        request.extensions_mut().insert(buffered.clone());
    }
    let mut body = cluster.open(request).await.map_err(|error| scope.map_not_found(error))?;

    let mut splitter = Splitter::for_list();
    while let Some(frame) = body.frame().await {
        if let Some(chunk) = frame?.data_ref() {
            splitter.push(chunk, |json| each(&Raw::parse(json, &scope.resource)?))?;
            buffered.iter().for_each(|buffered| buffered.set(splitter.buffered()));
        }
    }
    let envelope: Envelope = serde_json::from_slice(&splitter.finish()?)
        .map_err(|_| Error::Invalid(format!("the reply to a list of {scope} is not a list")))?;
    Ok(envelope.metadata)
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(super) struct Watch<'a> {
    scope: &'a Scope,
    body: ReplyBody,
    splitter: Splitter,
    buffered: Buffered,
    deadline: Instant,
}

impl<'a> Watch<'a> {
    /// Watches from a list's `version`. Without a version the server would stream a list, which an old etcd refuses.
    pub(super) async fn open(cluster: &Cluster, scope: &'a Scope, version: &str) -> Result<Self, Error> {
        let seconds = u32::try_from(jittered(cluster.timeouts().watch).as_secs()).unwrap_or(u32::MAX).max(1);
        let params = WatchParams {
            label_selector: scope.label_selector(),
            field_selector: scope.fields.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let request = scope.request(scope.namespace.as_deref());
        let mut request = match scope.metadata_only {
            true => request.watch_metadata(&params, version),
            false => request.watch(&params, version),
        }?;
        let buffered = Buffered::default();
        request.extensions_mut().insert(buffered.clone());
        let body = cluster.open(request).await.map_err(|error| scope.map_not_found(error))?;
        let length = Duration::from_secs(seconds.into());
        let deadline = Instant::now() + length + cluster.monitor().add_latency(WATCH_GRACE.min(length));
        Ok(Self { scope, body, splitter: Splitter::for_watch(), buffered, deadline })
    }

    /// Passes on the next events to arrive. Returns false once the server has ended the watch. Safe to cancel.
    pub(super) async fn next(
        &mut self,
        mut each: impl FnMut(EventType, &Raw<'_>) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: EventType,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let silent = |_| Error::Unreachable("the watch went silent".into());
        // A timeout alone would not end a watch that always has more to read.
        if Instant::now() >= self.deadline {
            return Ok(false);
        }
        let Some(frame) = timeout_at(self.deadline, self.body.frame()).await.map_err(silent)? else {
            return Ok(false);
        };
        let Ok(chunk) = frame?.into_data() else { return Ok(true) };
        self.splitter.push(&chunk, |json| {
            let event: Event<'_> = serde_json::from_slice(json).map_err(|_| watch_error(json))?;
            let object = event.object.get().as_bytes();
            if event.r#type == EventType::Error {
                return Err(watch_error(object));
            }
            each(event.r#type, &Raw::parse(object, &self.scope.resource)?)
        })?;
        self.buffered.set(self.splitter.buffered());
        Ok(true)
    }
}

fn watch_error(json: &[u8]) -> Error {
    match serde_json::from_slice::<Status>(json) {
        Ok(status) if status.code != 0 => Error::refused(status),
        _ => Error::Invalid("a watch carried something that is not an event".into()),
    }
}
