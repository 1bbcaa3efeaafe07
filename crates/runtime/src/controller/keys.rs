//! Controllers whose keys are the user's own values, and not objects.

use futures::FutureExt;

use super::{
    Context, Controller, ControllerBuilder, Failure, Next, QueueKey,
    instance::{Resyncs, Work},
};

/// The type of controller that [`Controller::of_keys`] builds: a queue of keys of your own, and a reconciler.
///
/// Keys come from [watches](ControllerBuilder::watches), [streams](ControllerBuilder::listens_to) and its
/// [handle](ControllerBuilder::handle). No pass starts until the first list of each watched view has succeeded or
/// failed. A resync maps every watched object again. Each key backs off on its own. In addition, all retries together
/// are limited to ten a second after a burst of 100.
///
/// ```
/// # use fairlead_runtime::{Controller, Next, View};
/// # use k8s_openapi::api::core::v1::Namespace;
/// # use kube::ResourceExt;
/// #[derive(Clone, Debug, PartialEq, Eq, Hash)]
/// struct Team(String);
///
/// let builder = Controller::of_keys("teams")
///     .watches(View::<Namespace>::all(), |namespace, _| namespace.labels().get("team").cloned().map(Team));
/// builder.handle().enqueue(Team("platform".into()));
/// let controller = builder.reconcile(async |Team(team), _context| {
///     println!("{team} has changed");
///     Ok(Next::on_change())
/// });
/// ```
pub struct Keys(pub(super) ());

impl<K: QueueKey> ControllerBuilder<Keys, K> {
    /// Completes the controller with the function that works on one key.
    pub fn reconcile<F, Fut>(mut self, reconcile: F) -> Controller
    where
        F: Fn(K, Context<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Next, Failure>> + Send + 'static,
    {
        if !self.streams.is_empty() && !self.settings.clusters.includes("") {
            self.set_config_error(
                "a stream's keys go to the local cluster, where it does not run; use Handle::enqueue_in",
            );
        }
        let reconcile = std::sync::Arc::new(reconcile);
        self.finish(move |_, _| {
            let reconcile = reconcile.clone();
            let pass = move |context: Context<K>| reconcile(context.key().clone(), context).boxed();
            Work { pass: Box::new(pass), resync: Resyncs::ByMappingEverything }
        })
    }
}
