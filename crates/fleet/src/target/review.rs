//! Asks a cluster, before the first write, for every right that a run or its rollback may need.

use std::collections::{BTreeSet, HashSet};

use fairlead_api::{fleet::Target, text::suggest};
use fairlead_health::{Deployed, Inventory, Item, Search, Snapshot};
use fairlead_runtime::{Cluster, Error};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
};
use kube::{
    Api, Resource,
    api::{ListParams, PostParams},
    core::{DynamicObject, GroupVersionKind, Request},
    discovery::Scope,
};
use serde_json::Value;

use super::{
    Connection,
    connection::resource,
    deployers::WORKLOAD_KINDS,
    rights::{self, Right},
    snapshot::{Read, helm_releases, kustomizations},
    user,
};
use crate::kinds::{self, Evidence};

/// This is low, because a connection keeps memory for as many streams as it has ever had at once.
const CONCURRENT_REVIEWS: usize = 3;
const NAMES_TO_COMPARE: u32 = 500;

impl Connection<'_> {
    pub(super) async fn review_rights(
        &self,
        reads: &[Read],
        granted: &mut HashSet<Right>,
    ) -> Result<Option<String>, Error> {
        let member = &self.task.member.name;
        let (on_hub, in_member): (Vec<&Target>, Vec<&Target>) =
            self.task.targets.iter().partition(|target| target.is_on_hub());
        let mut needed = for_targets(self.context.cluster(), &in_member, member, self.namespace).await?;
        needed.extend(self.other_rights(reads).await?);
        let needed_on_hub = for_targets(self.hub.cluster(), &on_hub, member, self.namespace).await?;
        for (context, mut needed, place) in
            [(&self.context, needed, ""), (&self.hub, needed_on_hub, "on the hub, ")]
        {
            needed.retain(|right| !granted.contains(right));
            let missing = missing(context.cluster(), needed.clone()).await?;
            granted.extend(needed.into_iter().filter(|right| !missing.contains(right)));
            if !missing.is_empty() {
                let user = self.user(context.cluster()).await?;
                return Ok(Some(format!("{place}{}", rights::explain(&user, &missing, &self.task.account))));
            }
        }
        Ok(None)
    }

    /// The rights that are needed in the member, besides those on the targets themselves.
    async fn other_rights(&self, reads: &[Read]) -> Result<BTreeSet<Right>, Error> {
        let mut needed = BTreeSet::new();
        for Read { snapshot, .. } in reads {
            if let Snapshot::Repository(_, inventories, releases) = snapshot {
                let kustomized =
                    inventories.iter().map(|user| (kustomizations(), &user.kustomization.namespace));
                for (kind, namespace) in
                    kustomized.chain(releases.iter().map(|user| (helm_releases(), &user.deployer.namespace)))
                {
                    needed.extend(rights::for_verbs(
                        &["get", "list", "watch"],
                        &kind.group,
                        &kind.plural,
                        Some(namespace),
                    ));
                }
            }
            for Inventory { kustomization, objects } in snapshot.inventories() {
                for (item, _) in objects {
                    needed.extend(self.rights_for_item(item, kustomization.checks_health).await?);
                }
            }
            for Deployed { deployer, objects } in snapshot.deployers() {
                for (item, _) in objects {
                    let may_be_undone = matches!(deployer.search, Some(Search::Labels { .. }));
                    needed.extend(self.rights_for_item(item, may_be_undone).await?);
                }
            }
        }
        let before = self.task.before.as_ref().map_or(&[][..], |before| &before.untried);
        needed.extend(rights::for_checks(self.task.checks.iter(), before, self.namespace));
        if let Some((steps, first)) = self.task.planned_steps.as_ref().zip(self.task.targets.first()) {
            needed.extend(rights::for_steps(steps.traffic.as_ref(), &self.namespace_of(first)));
        }
        for check in self.task.checks.iter() {
            let Some(name) = &check.health_check else { continue };
            for selector in
                self.health_check(name).await?.iter().flat_map(|found| &found.spec.resource_selectors)
            {
                let kind = GroupVersionKind::gvk(&selector.group, &selector.version, &selector.kind);
                needed.extend(self.right_for_kind("list", &kind, &selector.namespace).await?);
            }
        }
        Ok(needed)
    }

    async fn rights_for_item(&self, item: &Item, may_be_undone: bool) -> Result<Vec<Right>, Error> {
        let mut needed = Vec::from_iter(self.right_for_kind("get", &item.kind, &item.namespace).await?);
        if let Some(kind) = item.workload_kind() {
            needed.extend(rights::for_pods(kind, &item.namespace));
            if may_be_undone {
                needed.extend(rights::for_undo(kind, &item.namespace));
            }
        }
        Ok(needed)
    }

    /// `None` if the cluster does not serve the kind.
    async fn right_for_kind(
        &self,
        verb: &str,
        kind: &GroupVersionKind,
        namespace: &str,
    ) -> Result<Option<Right>, Error> {
        let (resource, capabilities) = match self.context.cluster().discover(kind).await {
            Err(Error::NotServed(_)) => return Ok(None),
            found => found?,
        };
        let namespace =
            (capabilities.scope == Scope::Namespaced && !namespace.is_empty()).then_some(namespace);
        Ok(rights::for_verbs(&[verb], &resource.group, &resource.plural, namespace).pop())
    }

    /// Who the cluster takes the task's requests to be from.
    async fn user(&self, cluster: &Cluster) -> Result<String, Error> {
        if self.role.settings.impersonates {
            return Ok(user(self.namespace, &self.task.account));
        }
        let reviews = Api::all(cluster.client());
        let answer = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        Ok(answer.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }
}

/// The rights to read and write these targets of one cluster. `namespace` is the FleetRollout's.
pub(super) async fn for_targets(
    cluster: &Cluster,
    targets: &[&Target],
    member: &str,
    namespace: &str,
) -> Result<BTreeSet<Right>, Error> {
    let mut needed = BTreeSet::new();
    for target in targets {
        let Some(resource) = resource(cluster, target).await? else { continue };
        let namespace = target.namespace_in(member, namespace);
        needed.extend(rights::for_target(&resource, &namespace, &target.name_in(member)));
        let may_own_workloads =
            matches!(kinds::for_target(target).evidence(target, &Value::Null), Evidence::Custom);
        for kind in WORKLOAD_KINDS.iter().filter(|_| may_own_workloads && !target.is_on_hub()) {
            needed.extend(rights::for_verbs(&["list"], "apps", &kind.resource().plural, Some(&namespace)));
        }
    }
    Ok(needed)
}

/// The rights in `needed` that the account lacks.
pub(super) async fn missing(cluster: &Cluster, needed: BTreeSet<Right>) -> Result<Vec<Right>, Error> {
    let reviews = stream::iter(needed).map(|right| review(cluster, right));
    let reviews: Vec<_> = reviews.buffered(CONCURRENT_REVIEWS).try_collect().await?;
    Ok(reviews.into_iter().filter_map(|(right, is_allowed)| (!is_allowed).then_some(right)).collect())
}

async fn review(cluster: &Cluster, right: Right) -> Result<(Right, bool), Error> {
    let mut path = right.resource.splitn(2, '/').map(str::to_owned);
    let attributes = ResourceAttributes {
        namespace: right.namespace.clone(),
        group: Some(right.group.clone()),
        resource: path.next(),
        subresource: path.next(),
        verb: Some(right.verb.clone()),
        name: right.name.clone(),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let question = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let reviews = Request::new(SelfSubjectAccessReview::url_path(&(), None));
    let request = reviews
        .create(&PostParams::default(), serde_json::to_vec(&question).map_err(kube::Error::SerdeError)?)?;
    let answer: SelfSubjectAccessReview =
        serde_json::from_slice(&cluster.request(request).await?).map_err(kube::Error::SerdeError)?;
    Ok((right, answer.status.is_some_and(|status| status.allowed)))
}

/// A sentence that suggests what a target that does not exist may be called. It may be empty.
pub(super) async fn similar_names(cluster: &Cluster, target: &Target, namespace: &str, name: &str) -> String {
    let Ok(Some(resource)) = resource(cluster, target).await else {
        return " The cluster does not have that kind.".into();
    };
    let api = Api::<DynamicObject>::namespaced_with(cluster.client(), namespace, &resource);
    let listed = api.list_metadata(&ListParams::default().limit(NAMES_TO_COMPARE)).await;
    let names = listed.iter().flatten().filter_map(|object| object.metadata.name.as_deref());
    suggest(name, names)
}
