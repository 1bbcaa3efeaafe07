//! Asks Prometheus for the events that a `compare` check counts.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_api::fleet::{CompareCheck, EarlierRate, MemberRef};
use fairlead_runtime::{Cluster, names::fingerprint};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use super::proxy::CheckError;
use crate::{
    checks::comparison::{ControlCounts, Counts},
    members::Id,
    prometheus::{
        Query,
        query::{PODS, Variables, combines, substitute},
        reply,
    },
    record::stored_time,
    step::Control,
    target::{Connection, user},
};

/// The length of the window that gives a cluster's earlier rate.
const EARLIER_WINDOW: Duration = Duration::from_secs(3600);
const SHARED_FOR: Duration = Duration::from_secs(120);

/// The controls' counts in recent windows. Every cluster of a run needs the same counts, so they are shared.
#[derive(Default)]
pub(crate) struct ControlReplies(Mutex<HashMap<String, (Instant, SharedCounts)>>);

type SharedCounts = Arc<OnceCell<Option<Counts>>>;

/// The Pods and the time span whose events are counted.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub(super) member: &'a MemberRef,
    pub(super) pods: &'a [String],
    pub(super) length: Duration,
    pub(super) end: Timestamp,
    /// Whether `good` has had a result for the baseline, so that an empty one means that no event was good.
    pub(super) has_had_good: bool,
}

impl ControlReplies {
    fn entry(&self, key: String) -> SharedCounts {
        let mut replies = self.0.lock();
        if !replies.contains_key(&key) {
            replies.retain(|_, (asked_at, _)| asked_at.elapsed() < SHARED_FOR);
        }
        replies.entry(key).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
    }
}

pub(super) fn queries_id(check: &CompareCheck) -> String {
    fingerprint(&[&json!([check.server, check.bad, check.good, check.total]).to_string()])
}

impl Connection<'_> {
    pub(super) async fn earlier_rate(
        &self,
        check: &CompareCheck,
        pods: &[String],
    ) -> Result<EarlierRate, CheckError> {
        let at = stored_time(Timestamp::now());
        let window = Window {
            member: &self.task.member,
            pods,
            length: EARLIER_WINDOW,
            end: at.0,
            has_had_good: false,
        };
        let Counts { bad, total } =
            self.count(self.context.cluster(), check, window).await?.unwrap_or_default();
        Ok(EarlierRate {
            queries: queries_id(check),
            at: Some(at),
            bad: bad.round() as i64,
            total: total.round() as i64,
        })
    }

    pub(super) async fn count_nonempty(
        &self,
        check: &CompareCheck,
        window: Window<'_>,
        side: &str,
    ) -> Result<Counts, CheckError> {
        let seconds = window.length.as_secs();
        match self.count(self.context.cluster(), check, window).await? {
            Some(counts) if counts.total > 0.0 => Ok(counts),
            Some(_) => Err(format!("{side} had no event in {seconds}s").into()),
            None => Err(format!(
                "total has no result for {side}; check its labels, and that {seconds}s covers two scrapes"
            )
            .into()),
        }
    }

    /// A control that has no events, or cannot be asked, is left out. `earlier` has the time of the judged cluster's
    /// earlier rate, and the control's own at that time if it is known.
    pub(super) async fn count_control(
        &self,
        check: &CompareCheck,
        control: &Control,
        window: Window<'_>,
        (at, earlier): (Timestamp, Option<Counts>),
    ) -> Option<ControlCounts> {
        let count = async |length, end| {
            // Only a Prometheus inside the control needs a connection to it, which may be another replica's member.
            let member = check.server.service.as_ref().map(|_| Id::from(&control.member).fleet_name());
            let mut cluster =
                self.as_operator.in_cluster(&member.unwrap_or_default()).await.ok()?.cluster().clone();
            if self.role.settings.impersonates && check.server.service.is_some() {
                cluster = cluster.impersonating(&user(self.namespace, &self.task.account)).ok()?;
            }
            let window =
                Window { member: &control.member, pods: &control.pods, length, end, has_had_good: false };
            self.count(&cluster, check, window).await.ok()?.filter(|counts| counts.total > 0.0)
        };
        let key = json!([
            self.namespace,
            self.task.account,
            control.member.uid,
            queries_id(check),
            window.length,
            window.end
        ]);
        let shared =
            self.role.control_replies.entry(fingerprint(&[&key.to_string(), &control.pods.join(" ")]));
        let now = (*shared.get_or_init(|| count(window.length, window.end)).await)?;
        let earlier = match earlier {
            Some(known) => known,
            None => count(EARLIER_WINDOW, at).await?,
        };
        Some(ControlCounts { earlier, now })
    }

    /// `None` if the Pods have no series.
    async fn count(
        &self,
        cluster: &Cluster,
        check: &CompareCheck,
        window: Window<'_>,
    ) -> Result<Option<Counts>, CheckError> {
        let variables =
            Variables { version: "", cluster: &window.member.name, pods: window.pods, window: window.length };
        let sum_of = async |query: &str| {
            // An empty pattern would match every series that has no such label.
            if window.pods.is_empty() && query.contains(PODS) {
                return Ok(None);
            }
            let query = Query { text: substitute(query, variables)?, time: Some(window.end) };
            Ok::<_, CheckError>(reply::count(&self.query_prometheus(cluster, &check.server, &query).await?)?)
        };
        let part = check.bad.as_ref().or(check.good.as_ref()).map_or("", String::as_str);
        let (total, counted) = futures::future::try_join(sum_of(&check.total), sum_of(part)).await?;
        let Some(total) = total else { return Ok(None) };
        let bad = match (&check.bad, counted) {
            (Some(_), Some(bad)) => bad,
            // A counter of errors has no series until the first.
            (Some(query), None) if !combines(query) => 0.0,
            (Some(_), None) => {
                return Err("bad has no result, although total has; check each side of its + or -, and add `or vector(0)` to one that may be empty"
                    .to_owned()
                    .into());
            }
            (None, Some(good)) => total - good,
            (None, None) if window.has_had_good => total,
            (None, None) => {
                return Err("good has no result, although total has; check its labels".to_owned().into());
            }
        };
        // Each series is extrapolated by itself, so a part can come out a little above the whole.
        Ok(Some(Counts { bad: bad.min(total).max(0.0), total }))
    }
}
