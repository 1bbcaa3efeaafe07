//! Asks Kubernetes what a user may list, so that the shared feed shows them no more than kubectl would.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use fairlead_oncall::report::{Kind, Subject};
use fairlead_runtime::{Cluster, Error};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, api::PostParams};
use serde::Deserialize;
use tokio::sync::Mutex;

/// How long an access review is cached. A granted or revoked permission takes effect within this time.
const REVIEW_TTL: Duration = Duration::from_secs(20);
const CONCURRENT_REVIEWS: usize = 16;

/// A kind that the page shows. A variant must be spelled like its kind, from which the resource's name is derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum Resource {
    FleetRollout,
    FleetRun,
    FleetRecord,
    FleetRecordPage,
    Rollout,
    RolloutGate,
    HealthCheck,
    RolloutSchedule,
    ClusterRolloutSchedule,
    SveltosCluster,
    Cluster,
}

impl Resource {
    pub(crate) fn from_kind_name(kind: &str) -> Option<Self> {
        serde_json::from_value(kind.into()).ok()
    }

    pub(crate) fn from_rollout_kind(kind: Kind) -> Self {
        match kind {
            Kind::Rollout => Self::Rollout,
            Kind::FleetRollout => Self::FleetRollout,
        }
    }

    /// The other kinds of which the subject has objects.
    pub(crate) fn related_to(subject: &Subject) -> impl Iterator<Item = Self> + use<> {
        let kinds = match subject {
            Subject::Rollout(single) => [
                (Self::RolloutGate, !single.gates.is_empty()),
                (Self::HealthCheck, !single.checks.is_empty()),
                (Self::RolloutSchedule, !single.schedules.is_empty()),
                (Self::ClusterRolloutSchedule, !single.schedules.is_empty()),
            ],
            Subject::Fleet(fleet) => [
                (Self::FleetRun, !fleet.runs.is_empty()),
                (Self::FleetRecord, fleet.record.is_some()),
                (Self::FleetRecordPage, fleet.record.is_some()),
                (Self::RolloutGate, !fleet.gates.is_empty()),
            ],
        };
        kinds.into_iter().filter_map(|(kind, has_any)| has_any.then_some(kind))
    }

    fn group(self) -> &'static str {
        match self {
            Self::FleetRollout | Self::FleetRun | Self::FleetRecord | Self::FleetRecordPage => "fairlead.dev",
            Self::SveltosCluster => "lib.projectsveltos.io",
            Self::Cluster => "cluster.x-k8s.io",
            _ => "kuberik.com",
        }
    }
}

/// A copy of the subject without its objects of the `denied` kinds.
pub(crate) fn restricted(subject: &Subject, denied: &[Resource]) -> Subject {
    let mut subject = subject.clone();
    for resource in denied {
        match (&mut subject, resource) {
            (Subject::Fleet(fleet), Resource::FleetRun) => fleet.runs.clear(),
            (Subject::Fleet(fleet), Resource::FleetRecord | Resource::FleetRecordPage) => fleet.record = None,
            (Subject::Fleet(fleet), Resource::RolloutGate) => fleet.gates.clear(),
            (Subject::Rollout(single), Resource::RolloutGate) => single.gates.clear(),
            (Subject::Rollout(single), Resource::HealthCheck) => single.checks.clear(),
            (Subject::Rollout(single), Resource::RolloutSchedule | Resource::ClusterRolloutSchedule) => {
                let keeps_namespaced = *resource == Resource::ClusterRolloutSchedule;
                let kept = single
                    .schedules
                    .iter()
                    .filter(|schedule| schedule.namespace.is_some() == keeps_namespaced);
                single.schedules = kept.cloned().collect();
            }
            _ => {}
        }
    }
    subject
}

/// A kind in a namespace. The empty namespace stands for all.
pub(crate) type ResourceScope = (Resource, String);

/// One user's cached access reviews.
#[derive(Default)]
pub(crate) struct Rights(Mutex<HashMap<ResourceScope, (bool, Instant)>>);

impl Rights {
    /// Returns the scopes in which the user may list. `user` is a connection to the hub that impersonates them.
    pub(crate) async fn allowed(
        &self,
        user: &Cluster,
        mut scopes: HashSet<ResourceScope>,
    ) -> Result<HashSet<ResourceScope>, Error> {
        let mut answers = self.0.lock().await;
        answers.retain(|_, (_, at)| at.elapsed() < REVIEW_TTL);
        let is_allowed = |answers: &HashMap<ResourceScope, (bool, Instant)>, scope: &ResourceScope| {
            answers.get(scope).is_some_and(|answer| answer.0)
        };
        let everywhere = |(resource, _): &ResourceScope| (*resource, String::new());
        review(user, &mut answers, scopes.iter().map(everywhere).collect()).await?;
        // A RoleBinding cannot grant access to a cluster-scoped kind.
        let needs_review = |scope: &&ResourceScope| {
            scope.0 != Resource::ClusterRolloutSchedule && !is_allowed(&answers, &everywhere(scope))
        };
        let undecided = scopes.iter().filter(needs_review).cloned().collect();
        review(user, &mut answers, undecided).await?;
        scopes.retain(|scope| is_allowed(&answers, &everywhere(scope)) || is_allowed(&answers, scope));
        Ok(scopes)
    }
}

async fn review(
    user: &Cluster,
    answers: &mut HashMap<ResourceScope, (bool, Instant)>,
    mut scopes: HashSet<ResourceScope>,
) -> Result<(), Error> {
    scopes.retain(|scope| !answers.contains_key(scope));
    let mut reviews =
        stream::iter(scopes).map(|scope| may_list(user.clone(), scope)).buffer_unordered(CONCURRENT_REVIEWS);
    while let Some((scope, is_allowed)) = reviews.try_next().await? {
        answers.insert(scope, (is_allowed, Instant::now()));
    }
    Ok(())
}

async fn may_list(
    user: Cluster,
    (resource, namespace): ResourceScope,
) -> Result<(ResourceScope, bool), Error> {
    let attributes = ResourceAttributes {
        group: Some(resource.group().into()),
        resource: Some(format!("{resource:?}s").to_lowercase()),
        namespace: Some(namespace.clone()),
        verb: Some("list".into()),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let review = Api::all(user.client()).create(&PostParams::default(), &review).await?;
    Ok(((resource, namespace), review.status.is_some_and(|status| status.allowed)))
}
