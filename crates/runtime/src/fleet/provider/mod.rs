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
//! - A member is reconnected only when the bytes of its kubeconfig change. See [`Fleet`](crate::Fleet).
//! - A kubeconfig may not run a program or read a file unless it is [trusted](Candidate::trusted).
//! - One that cannot be used concerns only its member, which keeps the connection that it had. The cause is
//!   logged, kept as the member's [problem](crate::Member::problem) and recorded as a Warning Event.
//! - Each member is connected on a task of its own, so one that hangs delays no other.
//! - While a provider fails, none of its members leaves.

mod cluster_api;
mod files;
mod keeper;
mod secrets;

use std::{fmt, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ObjectReference;

pub use self::{cluster_api::ClusterApi, files::KubeconfigFiles, secrets::KubeconfigSecrets};
use crate::{Backoff, Context, Failure};

/// Finds clusters. It runs as a controller with a single key, so on the leader only.
pub trait Provider: Send + 'static {
    /// Adds every cluster that there is now to `found`.
    ///
    /// It is called again when something that it [followed](Context::follow_all) changes, when it
    /// [asked to be](Context::wake_after), and with backoff after a failure. A failed call still adds and
    /// updates the clusters that it found.
    fn list(
        &mut self,
        found: &mut Vec<Candidate>,
        context: &Context<()>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// A cluster that a [`Provider`] found.
#[derive(Clone, PartialEq)]
#[must_use]
pub struct Candidate {
    name: String,
    kubeconfig: Result<Arc<[u8]>, String>,
    trusted: bool,
    subject: Option<Box<ObjectReference>>,
}

impl Candidate {
    /// A cluster and the text of its kubeconfig, whose current or only context is used.
    pub fn new(name: impl Into<String>, kubeconfig: impl Into<Arc<[u8]>>) -> Self {
        Self { name: name.into(), kubeconfig: Ok(kubeconfig.into()), trusted: false, subject: None }
    }

    /// A cluster that exists but whose kubeconfig cannot be had. `problem` says why, and what to do.
    pub fn broken(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { name: name.into(), kubeconfig: Err(problem.into()), trusted: false, subject: None }
    }

    /// Lets the kubeconfig run programs and read files. Whoever can edit it can then do so as this process.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// The object in the local cluster that gets an Event if the kubeconfig cannot be used.
    pub fn events_on(mut self, object: ObjectReference) -> Self {
        // An edit of the object is no reason to reconnect.
        self.subject = Some(Box::new(ObjectReference { resource_version: None, ..object }));
        self
    }
}

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candidate").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A [`Provider`] with options. A bare provider converts into one with the defaults.
#[must_use]
pub struct Source {
    provider: Box<dyn AnyProvider>,
    kind: &'static str,
    name: Option<String>,
    prefix: String,
    backoff: Backoff,
}

impl<P: Provider> From<P> for Source {
    fn from(provider: P) -> Self {
        let path = std::any::type_name::<P>().split('<').next().unwrap_or_default();
        Self {
            provider: Box::new(provider),
            kind: path.rsplit("::").next().unwrap_or_default(),
            name: None,
            prefix: String::new(),
            backoff: Backoff::doubling(Duration::from_secs(1), Duration::from_secs(300)),
        }
    }
}

impl Source {
    /// Its controller's name in logs and metrics. The default is its type and its position, such as `ClusterApi-1`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Names its clusters `PREFIX#NAME`. Where two providers give the same name, the first to do so keeps it
    /// and the other's cluster is reported and waits.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = format!("{prefix}#");
        self
    }

    /// How a client that cannot be built is tried again. The default is 1 s, doubling up to 5 minutes.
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
