//! A visit to one cluster for one FleetRollout: reads the target, writes it if ordered to, and posts what it found.
//!
//! Evidence always comes from the API server, as the rollout's service account. Watches only bring a visit forward.

mod checks;
mod field;
pub(crate) mod jobs;
mod preflight;
mod rights;
mod snapshot;
mod target;
mod unblock;
mod variable;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_api::fleet::{ClusterKind, FleetRollout};
use fairlead_health::Monitor;
use fairlead_runtime::{
    Backoff, Cluster, Clusters, Context, Controller, ControllerBuilder, Error, Failure, Keys, Next, View,
};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    core::{ApiResource, DynamicObject},
};
use serde_json::Value;

use self::{checks::Memo, rights::Right};
use crate::{
    COMPONENT, Role,
    board::Errand,
    members,
    run::{Evidence, Finding, Goal, Sighting, Verdict},
};

/// How often to look while something is under way or wrong.
const BUSY_BEAT: Duration = Duration::from_secs(2);
/// How late a visit may be before its evidence no longer counts.
const SLACK: Duration = Duration::from_secs(5);

/// What one visit leaves for the next with the same goal.
#[derive(Default)]
pub(crate) struct Notes {
    /// Keeps the account's connection, and what it has discovered.
    account: Option<Cluster>,
    has_arrived: bool,
    has_been_healthy: bool,
    /// The rights that the account was found to have.
    granted: HashSet<Right>,
    /// Whether a dry run has shown that the write will take effect.
    is_writable: bool,
    monitor: Monitor,
    /// A failure is kept, so that the hub hears of it even if the Pods recover.
    failure: Option<String>,
    /// When a check last had a bad result.
    last_bad_result: Option<Timestamp>,
    passed_since: Option<Timestamp>,
    valid_until: Option<Timestamp>,
    checks: HashMap<String, Memo>,
}

struct Visit<'a> {
    role: &'a Role,
    errand: &'a Errand,
    namespace: &'a str,
    /// In the cluster, as the account.
    context: Context,
    began: Timestamp,
}

pub(crate) fn controller(builder: ControllerBuilder<Keys>, role: &Arc<Role>) -> Controller {
    let role = role.clone();
    // A member that is connected anew has an empty queue.
    let rollouts = View::<FleetRollout>::all().project(|rollout| (rollout.namespace(), rollout.name_any()));
    builder
        .in_clusters(Clusters::All)
        .watches_in(Clusters::Local, rollouts, |(namespace, name), cluster| {
            [cluster.key(namespace.as_deref(), name)]
        })
        .component(COMPONENT)
        .workers(16)
        .backoff(Backoff::doubling(Duration::from_millis(10), BUSY_BEAT))
        .reconcile(move |_, context| reconcile(role.clone(), context))
}

fn user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

async fn reconcile(role: Arc<Role>, context: Context) -> Result<Next, Failure> {
    let key = context.key();
    let Some((errand, notes)) = role.board.errand(key) else { return Ok(Next::on_change()) };
    if errand.member.kind != ClusterKind::Hub {
        let object = members::follow(&errand.member, &context.local()).await?;
        let listed = object.and_then(|(object, _)| members::listed(object));
        if !listed.is_some_and(|listed| listed.uid == errand.uid && listed.is_ready && !listed.is_paused) {
            return Ok(Next::on_change());
        }
    }
    let (mut notes, namespace) = (notes.lock().await, key.namespace().unwrap_or_default());
    let as_account = if role.settings.impersonates {
        context.impersonating(&user(namespace, &errand.brief.account))?
    } else {
        context.clone()
    };
    notes.account = Some(as_account.cluster().clone());
    let visit =
        Visit { role: &role, errand: &errand, namespace, context: as_account, began: Timestamp::now() };
    let passed_since =
        notes.passed_since.take().filter(|_| notes.valid_until.is_some_and(|until| visit.began <= until));
    let finding = match visit.target(&mut notes, passed_since.unwrap_or(visit.began)).await {
        Ok(finding) => finding,
        Err(error) if error.is_conflict() => return Err(error.into()),
        Err(error) if error.is_forbidden() => Finding::refused(rights::explain_refusal(&error, &errand)),
        Err(error) if matches!(error.code(), Some(400 | 422)) => Finding::refused(error.to_string()),
        Err(error) => Finding::Unknown(error.to_string()),
    };
    if let Finding::Seen(Sighting { verdict: Verdict::Passed(since), .. }) = finding {
        notes.passed_since = Some(since);
    }
    let is_calm = notes.passed_since.is_some()
        || (errand.order.goal == Goal::Observe && matches!(finding, Finding::Seen(_)));
    let beat = if is_calm { errand.order.beat } else { errand.order.beat.min(BUSY_BEAT) };
    let valid_until = Timestamp::now().checked_add(beat + SLACK).unwrap_or(Timestamp::MAX);
    notes.valid_until = Some(valid_until);
    role.board.answer(
        key,
        &errand,
        Evidence { goal: errand.order.goal, at: visit.began, valid_until, finding },
    );
    Ok(Next::after(beat))
}

impl Visit<'_> {
    fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.context.cluster().client(), namespace, resource)
    }

    async fn get(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        self.context.cluster().fetch(&View::of(resource.clone()), namespace, name).await
    }

    /// Has a change of this object in the rollout's namespace bring the next visit forward.
    fn wake_on(&self, resource: &ApiResource, name: &str) {
        let view = View::<DynamicObject>::of(resource.clone()).in_namespace(self.namespace).metadata_only();
        self.context.wake_on(
            &view.project(|object| object.metadata.resource_version),
            Some(self.namespace),
            name,
        );
    }
}
