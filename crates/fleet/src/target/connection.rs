//! One task's access to a real cluster, as the rollout's service account.

use std::sync::atomic::AtomicBool;

use fairlead_api::fleet::Target;
use fairlead_runtime::{Cluster, Context, Error};
use kube::{
    Api,
    api::ListParams,
    core::{ApiResource, DynamicObject},
};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::user;
use crate::{
    Role, kinds,
    lists::{all_pages, collection},
    step::ClusterTask,
};

/// `None` if the cluster does not serve a kind that only discovery can name.
pub(super) async fn resource(cluster: &Cluster, target: &Target) -> Result<Option<ApiResource>, Error> {
    let kind = kinds::group_version_kind(target);
    if target.api_version.is_none() {
        return Ok(Some(ApiResource::from_gvk(&kind)));
    }
    match cluster.discover(&kind).await {
        Err(Error::NotServed(_)) => Ok(None),
        found => Ok(Some(found?.0)),
    }
}

pub(super) struct Connection<'a> {
    pub(super) role: &'a Role,
    pub(super) task: &'a ClusterTask,
    pub(super) namespace: &'a str,
    /// Acts in the member, as the rollout's account.
    pub(super) context: Context,
    /// Acts on the hub, as the rollout's account.
    pub(super) hub: Context,
    pub(super) is_replaced: &'a CancellationToken,
    /// Acts in the member, as the hub's own account.
    pub(super) as_operator: &'a Context,
    pub(super) needs_polling: AtomicBool,
}

impl<'a> Connection<'a> {
    pub(super) fn new(
        role: &'a Role,
        task: &'a ClusterTask,
        as_operator: &'a Context,
        is_replaced: &'a CancellationToken,
    ) -> Result<Self, Error> {
        let namespace = as_operator.key().namespace().unwrap_or_default();
        let as_account = |context: &Context| match role.settings.impersonates {
            true => context.impersonating(&user(namespace, &task.account)),
            false => Ok(context.clone()),
        };
        Ok(Self {
            role,
            task,
            namespace,
            context: as_account(as_operator)?,
            hub: as_account(&as_operator.local())?,
            is_replaced,
            as_operator,
            needs_polling: AtomicBool::new(false),
        })
    }

    pub(super) fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.context.cluster().client(), namespace, resource)
    }

    /// Lists in the member, as the account.
    pub(super) async fn list<K: DeserializeOwned, T>(
        &self,
        resource: &ApiResource,
        namespace: &str,
        params: ListParams,
        keep: impl Fn(K) -> T,
    ) -> Result<Vec<T>, Error> {
        all_pages(self.context.cluster(), collection(resource, namespace), params, keep).await
    }

    pub(super) fn context_of(&self, target: &Target) -> &Context {
        if target.is_on_hub() { &self.hub } else { &self.context }
    }

    pub(super) fn namespace_of(&self, target: &Target) -> String {
        target.namespace_in(&self.task.member.name, self.namespace)
    }
}
