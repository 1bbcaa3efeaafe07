//! Where a fleet's members come from.
//!
//! Give a [`Manager`](crate::Manager::provider) one of the providers here, or write your own:
//!
//! ```
//! use fairlead_runtime::{Context, Failure, View, provider::{Candidate, Provider}};
//! use k8s_openapi::api::core::v1::Secret;
//!
//! /// One Secret, with a kubeconfig under each cluster's name.
//! struct Inventory;
//!
//! impl Provider for Inventory {
//!     async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
//!         let secrets = View::<Secret>::all().in_namespace("ops");
//!         let secret = context.follow(&secrets, Some("ops"), "inventory").await?;
//!         let entries = secret.and_then(|secret| secret.data).unwrap_or_default();
//!         found.extend(entries.into_iter().map(|(name, kubeconfig)| Candidate::new(name, kubeconfig.0)));
//!         Ok(())
//!     }
//! }
//! ```
//!
//! # Guarantees
//!
//! - A member is reconnected only when the bytes of its kubeconfig change, or a plugin's credentials expire. See
//!   [`Fleet`](crate::Fleet).
//! - A kubeconfig may not run a program, read a file or lead to a link-local address unless it is
//!   [trusted](Candidate::trusted).
//! - A kubeconfig that cannot be used affects only its member, which keeps the connection that it had. The cause is
//!   logged, kept as the member's [problem](crate::Member::problem) and recorded as a Warning Event.
//! - 64 members are connected at a time. A member that hangs gives up its slot after a second.
//! - While a provider fails, none of its members leaves.

mod argo_cd;
mod candidate;
mod cluster_api;
mod cluster_profiles;
mod files;
mod plugins;
mod reconciler;
mod secrets;

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};

pub use self::{
    argo_cd::ArgoCd,
    candidate::Candidate,
    cluster_api::ClusterApi,
    cluster_profiles::ClusterProfiles,
    files::KubeconfigFiles,
    plugins::{CREDENTIAL_PLUGIN, CredentialPlugins},
    secrets::KubeconfigSecrets,
};
use crate::{Backoff, Context, Failure, Right};

/// Finds clusters. A provider runs as a controller with a single key: on the leader, or with
/// [sharding](crate::Manager::sharding) on every replica.
pub trait Provider: Send + 'static {
    /// Adds every cluster that exists now to `found`.
    ///
    /// This method is called again when something that it [followed](Context::follow_all) changes, when a
    /// [timer](Context::wake_after) that it set is due, and with backoff after a failure. A failed call still adds and
    /// updates the clusters that it found.
    fn list(
        &mut self,
        found: &mut Vec<Candidate>,
        context: &Context<()>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The rights that the provider needs in the local cluster, for the [manifests](crate::Manager::manifests).
    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }
}

/// A [`Provider`] with options. A plain provider converts into a source with the default options.
#[must_use]
pub struct Source {
    provider: Box<dyn AnyProvider>,
    rights: Vec<Right>,
    kind: &'static str,
    name: Option<String>,
    prefix: String,
    backoff: Backoff,
}

impl<P: Provider> From<P> for Source {
    fn from(provider: P) -> Self {
        let path = std::any::type_name::<P>().split('<').next().unwrap_or_default();
        Self {
            rights: provider.rights(),
            provider: Box::new(provider),
            kind: path.rsplit("::").next().unwrap_or_default(),
            name: None,
            prefix: String::new(),
            backoff: Backoff::doubling(Duration::from_secs(1), Duration::from_secs(300)),
        }
    }
}

impl Source {
    /// Sets the name of the provider's controller in logs and metrics. The default is the provider's type and position,
    /// such as `ClusterApi-1`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Names the provider's clusters `PREFIX#NAME`. If two providers give the same name, the first keeps the name. The
    /// other's cluster is reported, and waits until the name is free.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = format!("{prefix}#");
        self
    }

    /// Sets the backoff for a member whose client cannot be built. The default is 1 s, doubling up to 5 minutes.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }
}

trait AnyProvider: Send {
    fn list<'a>(
        &'a mut self,
        found: &'a mut Vec<Candidate>,
        context: &'a Context<()>,
    ) -> BoxFuture<'a, Result<(), Failure>>;
}

impl<P: Provider> AnyProvider for P {
    fn list<'a>(
        &'a mut self,
        found: &'a mut Vec<Candidate>,
        context: &'a Context<()>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Provider::list(self, found, context).boxed()
    }
}
