//! Asks the registry for a tag's digest, with the pull Secrets that the release names or the workload uses.

use std::time::Duration;

use fairlead_runtime::{Cluster, Error, View};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};

use super::{
    Connection,
    field::{Field, Object},
    rights,
};
use crate::{kinds::Image, tags::split_digest};

pub(crate) struct Unresolved {
    pub(crate) why: String,
    /// How long the registry asked to be left alone.
    pub(crate) retry_after: Duration,
}

impl Connection<'_> {
    pub(super) async fn resolve_in_registry(
        &self,
        object: &Object,
        field: &Field,
        repository: &str,
    ) -> Result<String, Unresolved> {
        let pins = &self.task.pins;
        let unresolved = |why: String| Unresolved { why, retry_after: Duration::ZERO };
        let mut configs = Vec::new();
        for name in &pins.pull_secrets {
            let config = docker_config(self.context.local().cluster(), self.namespace, name).await;
            let missing =
                || format!("the hub has no Secret {}/{name} with the key .dockerconfigjson", self.namespace);
            configs.push(
                config
                    .map_err(|error| unresolved(error.to_string()))?
                    .ok_or_else(|| unresolved(missing()))?,
            );
        }
        let image = field.image.clone().unwrap_or_default();
        // A public image needs none of the workload's pull Secrets, so an error here matters only if the registry
        // refuses.
        let own = self.add_own_configs(object, &image, &mut configs).await;
        let (tag, _) = split_digest(&self.task.value);
        let resolved =
            self.role.digests.resolve(repository, tag, &configs, pins.is_insecure || image.is_insecure).await;
        resolved.map_err(|error| match own {
            Err(unread) if error.is_access_denied() => {
                unresolved(rights::explain_refusal(&unread, &self.task.account))
            }
            _ => Unresolved { why: error.to_string(), retry_after: error.retry_after().unwrap_or_default() },
        })
    }

    /// As for a Pod, a pull Secret that is missing does not spoil the others.
    async fn add_own_configs(
        &self,
        object: &Object,
        image: &Image,
        configs: &mut Vec<Vec<u8>>,
    ) -> Result<(), Error> {
        let cluster = self.context_of(&object.target).cluster();
        let namespace = self.namespace_of(&object.target);
        let mut names = image.pull_secrets.clone();
        if let Some(account) = image.service_account.as_ref().filter(|_| names.is_empty()) {
            let account = cluster.fetch(&View::<ServiceAccount>::all(), Some(&namespace), account).await?;
            let secrets = account.and_then(|account| account.image_pull_secrets).unwrap_or_default();
            names.extend(secrets.into_iter().map(|secret| secret.name));
        }
        for name in names.iter().filter(|name| !name.is_empty()) {
            configs.extend(docker_config(cluster, &namespace, name).await?);
        }
        Ok(())
    }
}

async fn docker_config(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
    let secret = cluster.fetch(&View::<Secret>::all(), Some(namespace), name).await?;
    Ok(secret.and_then(|secret| secret.data?.remove(".dockerconfigjson")).map(|config| config.0))
}
