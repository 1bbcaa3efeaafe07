//! What must hold in a cluster before the first write: the rights, the field's manager, the direction of the change
//! and a dry run.

use std::collections::{BTreeSet, HashSet};

use fairlead_health::{Inventory, Item};
use fairlead_runtime::Error;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
};
use kube::{Api, api::PostParams, core::GroupVersionKind, discovery::Scope};
use serde_json::{Value, json};

use super::{
    Visit, field,
    rights::{self, Right},
    user,
};
use crate::{run::Hold, tags};

const CONCURRENT_REVIEWS: usize = 8;

impl Visit<'_> {
    /// Asks for every right that the run or its rollback may need, and explains all that are missing at once.
    pub(super) async fn missing_rights(
        &self,
        inventories: &[Inventory],
        granted: &mut HashSet<Right>,
    ) -> Result<Option<String>, Error> {
        let needed = self.needed_rights(inventories).await?;
        let reviews: Vec<_> = needed
            .into_iter()
            .filter(|right| !granted.contains(right))
            .map(|right| self.review(right))
            .collect();
        let reviews: Vec<_> = stream::iter(reviews).buffered(CONCURRENT_REVIEWS).try_collect().await?;
        let mut missing = Vec::new();
        for (right, is_allowed) in reviews {
            if is_allowed {
                granted.insert(right);
            } else {
                missing.push(right);
            }
        }
        if missing.is_empty() {
            return Ok(None);
        }
        Ok(Some(rights::explain(&self.user().await?, &missing, &self.errand.brief.account)))
    }

    async fn needed_rights(&self, inventories: &[Inventory]) -> Result<BTreeSet<Right>, Error> {
        let mut needed =
            BTreeSet::from_iter(rights::for_target(self.errand.brief.target.kind, self.namespace));
        for Inventory { kustomization, objects } in inventories {
            for (item, _) in objects {
                needed.extend(self.rights_for_item(item, kustomization.checks_health).await?);
            }
        }
        for check in self.errand.order.checks.iter() {
            if check.job.is_some() {
                needed.extend(rights::for_jobs(self.namespace));
            }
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
        Ok(rights::to(&[verb], &resource.group, &resource.plural, namespace).pop())
    }

    async fn review(&self, right: Right) -> Result<(Right, bool), Error> {
        let mut path = right.resource.splitn(2, '/').map(str::to_owned);
        // A Role may limit these two verbs to the target.
        let target = &self.errand.brief.target;
        let is_about_target = right.resource == field::resource(target.kind).plural
            && right.namespace.as_deref() == Some(self.namespace)
            && ["get", "patch"].contains(&&*right.verb);
        let attributes = ResourceAttributes {
            namespace: right.namespace.clone(),
            group: Some(right.group.clone()),
            resource: path.next(),
            subresource: path.next(),
            verb: Some(right.verb.clone()),
            name: is_about_target.then(|| target.name.clone()),
            ..ResourceAttributes::default()
        };
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let question = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let answer =
            Api::all(self.context.cluster().client()).create(&PostParams::default(), &question).await?;
        Ok((right, answer.status.is_some_and(|status| status.allowed)))
    }

    /// Who the member takes the visit's requests to be from.
    async fn user(&self) -> Result<String, Error> {
        if self.role.settings.impersonates {
            return Ok(user(self.namespace, &self.errand.brief.account));
        }
        let reviews = Api::all(self.context.cluster().client());
        let answer = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        Ok(answer.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }

    /// Why the spec does not allow this value to be replaced.
    pub(super) fn objection(&self, object: &Value, value: &str) -> Option<Hold> {
        let order = &self.errand.order;
        if value == order.value {
            return None;
        }
        let what = self.describe_target();
        if !order.may_downgrade && tags::is_newer(value, &order.value) {
            let message = format!(
                "{what} runs {value}, which is newer than {}, and a source takes no cluster backwards; publish a \
                 newer tag, or name this one in spec.release.version",
                order.value
            );
            return Some(Hold { reason: "Downgrade", message });
        }
        let managers = field::managers(&self.errand.brief.target, object);
        let (manager, remedy) =
            managers.into_iter().find_map(|manager| Some((manager, remedy_for(manager)?)))?;
        let message = format!(
            "{manager} manages the field of {what}, and would put it back; {remedy}, then set spec.target.takeOver: true"
        );
        (!order.may_take_over).then_some(Hold { reason: "FieldManaged", message })
    }

    /// Tries the write as a dry run, and returns why it or its rollback would not take effect.
    pub(super) async fn dry_run(&self, object: &Value, value: &str) -> Result<Option<String>, Error> {
        let target = &self.errand.brief.target;
        let result = json!(self.write(object, true).await?);
        let written = field::read(target, &result).unwrap_or_default();
        // A rollback writes the tag alone. That restores a digest only if a webhook derives it from the tag.
        let is_pinned =
            field::has_digest(target, object) && (value.is_empty() || !field::has_digest(target, &result));
        Ok(if is_pinned {
            Some("has an image with a digest, which outranks the tag; remove it".to_owned())
        } else if written != self.errand.order.value {
            Some(format!("has an admission webhook that turns the new value into {written:?}; exempt it"))
        } else {
            None
        })
    }
}

/// How to stop a tool that applies its own copy of the object from putting the field back. `None` for other managers.
fn remedy_for(manager: &str) -> Option<&'static str> {
    match manager {
        "kustomize-controller" => Some(
            "target a variable of the Kustomization instead, or list the field in its spec.ignore (Flux 2.9)",
        ),
        "helm" | "helm-controller" => Some("keep Helm's upgrades and drift correction from resetting it"),
        _ if manager.starts_with("argocd") => {
            Some("list the field in the Application's ignoreDifferences, with RespectIgnoreDifferences=true")
        }
        _ => None,
    }
}
