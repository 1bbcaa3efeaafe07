//! A reconciler made of ordered steps, with finalizers, status and conditions taken care of.
//!
//! ```
//! use fairlead_runtime::{Controller, Failure, Progress, View, lifecycle::{Lifecycle, Pass, Subroutine}};
//! use k8s_openapi::api::core::v1::Service;
//!
//! struct Dns;
//!
//! impl Subroutine<Service> for Dns {
//!     fn name(&self) -> &str {
//!         "Dns"
//!     }
//!
//!     fn finalizers(&self) -> Vec<String> {
//!         vec!["example.com/dns".into()]
//!     }
//!
//!     async fn process(&self, pass: &mut Pass<Service>) -> Result<Progress, Failure> {
//!         println!("publish {}", pass.context.key());
//!         Ok(Progress::done())
//!     }
//!
//!     async fn finalize(&self, pass: &mut Pass<Service>) -> Result<Progress, Failure> {
//!         println!("withdraw {}", pass.context.key());
//!         Ok(Progress::done())
//!     }
//! }
//!
//! let controller = Controller::of("services", View::<Service>::all()).lifecycle(Lifecycle::new().then(Dns));
//! ```
//!
//! # A pass
//!
//! 1. The object is skipped if it has the wrong [debug label](Lifecycle::debug_value), or is
//!    [not due](Lifecycle::spread).
//! 2. A live object gets all missing finalizers, in one write.
//! 3. The [preparation](Lifecycle::prepared) runs.
//! 4. On a live object each subroutine [processes](Subroutine::process) it, in order. A subroutine that waits does not
//!    stop the rest, but one that fails does. The next pass runs at the earliest time that any of them asked for.
//! 5. On an object that is being deleted, the subroutines that still have a finalizer on it
//!    [finalize](Subroutine::finalize) it, in reverse. A subroutine that waits or fails stops the rest. A finalizer is
//!    removed as soon as all the subroutines that use it are done.
//! 6. The status is written if it changed, whether or not the pass failed.
//!
//! # Guarantees
//!
//! - No write drops or restores another controller's finalizer, or replaces a status that the pass did not see.
//! - A status write that conflicts with an edit outside the status is retried, without running the subroutines again.
//! - A terminal failure during deletion is tried again every five minutes.
//! - Recording a failure, or another reason to wait, in the conditions does not cut the backoff short.
//!
//! # Caveats
//!
//! Of a subroutine's edits to [`Pass::object`], only those to the status are stored. Make other edits with
//! [`Pass::update`]. The caveats of a [finalizer](crate::ControllerBuilder::finalizer) apply.

mod conditions;
mod run;
mod spread;
mod subroutine;

use std::{collections::HashSet, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use serde::Serialize;

pub use self::{
    conditions::HasConditions,
    spread::HasSchedule,
    subroutine::{Pass, Subroutine},
};
use self::{run::Runner, spread::Spread, subroutine::Step};
use crate::{
    Cached, Context, Controller, ControllerBuilder, Failure, Objects, Right, Verb, names::is_qualified_name,
    predicate::Change,
};

type Prepare<K, S> = Box<dyn Fn(&K, &Context) -> BoxFuture<'static, Result<S, Failure>> + Send + Sync>;

/// The subroutines and options for objects of kind `K`. `S` is what is [prepared](Self::prepared) for each pass. Every
/// option is off by default.
#[must_use]
pub struct Lifecycle<K, S = ()> {
    prepare: Prepare<K, S>,
    steps: Vec<Step<K, S>>,
    conditions: Option<fn(&mut K) -> &mut Vec<Condition>>,
    spread: Option<Spread<K>>,
    read_only: bool,
    debug: String,
    debug_label: String,
    refresh_label: String,
}

impl<K: Cached> Lifecycle<K> {
    /// A lifecycle with no subroutines yet.
    pub fn new() -> Self {
        Self::with_prepare(Box::new(|_, _| async { Ok(()) }.boxed()))
    }
}

impl<K: Cached> Default for Lifecycle<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Cached, S: Send + 'static> Lifecycle<K, S> {
    /// A lifecycle whose passes start by making a value, such as a tenant's client, which the subroutines find in
    /// [`Pass::prepared`]. If `prepare` fails, the pass fails as it would in a subroutine.
    ///
    /// `prepare` also runs during deletion. So leave checks of the spec to a subroutine, or an object with a bad spec
    /// could never be deleted.
    pub fn prepared<F, Fut>(prepare: F) -> Self
    where
        F: Fn(K, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<S, Failure>> + Send + 'static,
    {
        Self::with_prepare(Box::new(move |object, context| prepare(object.clone(), context.clone()).boxed()))
    }

    fn with_prepare(prepare: Prepare<K, S>) -> Self {
        Self {
            prepare,
            steps: Vec::new(),
            conditions: None,
            spread: None,
            read_only: false,
            debug: String::new(),
            debug_label: "fairlead.dev/debug".into(),
            refresh_label: "fairlead.dev/refresh-reconcile".into(),
        }
    }

    /// Adds the next subroutine.
    pub fn then(mut self, subroutine: impl Subroutine<K, S>) -> Self {
        self.steps.push(Step::new(subroutine));
        self
    }

    /// Keeps the condition `Ready`, and `NAME_Ready` or in deletion `NAME_Finalize` for each subroutine.
    /// Conditions of other types are left to the subroutines.
    ///
    /// | Outcome | `Ready` | A subroutine's |
    /// |---|---|---|
    /// | First seen, or not reached | `Unknown`, `Processing` | `Unknown`, `Processing`; none in deletion |
    /// | Done | `True`, `Complete` | `True`, `Complete` |
    /// | Waiting | `False`, `Processing` | `Unknown`, `Processing` |
    /// | Failed | `False`, `Error` | `False`, `Error` |
    ///
    /// In deletion `Ready` is `False` with the reason `Finalizing` or `Error`. The message is the reason for
    /// waiting or the failure's text. A [conflict](crate::Error::is_conflict) changes no condition.
    pub fn conditions(mut self) -> Self
    where
        K: HasConditions,
    {
        self.conditions = Some(K::conditions);
        self
    }

    /// Spreads reconciles over time, so that a restart does not process every object. A *settled* object is skipped
    /// until its generation changes, it gets the [refresh label](Self::refresh_label), or its next reconcile time
    /// comes. Changes to its children wait too.
    ///
    /// A pass settles the object if every subroutine is done or one fails terminally. The refresh label is then
    /// removed. The next reconcile time is a random point in the second half of [`HasSchedule::longest_pause`], or
    /// sooner if a subroutine asked for that.
    ///
    /// Deletion is never delayed. Failures of a generation that has settled before are not
    /// [reported](Failure::reportable). This option cannot be combined with [remote](crate::remote) children.
    pub fn spread(mut self) -> Self
    where
        K: HasSchedule,
    {
        self.spread = Some(Spread::new());
        self
    }

    /// Writes no finalizers and no status. This option cannot be combined with [`conditions`](Self::conditions) or
    /// [`spread`](Self::spread).
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Handles only objects whose [debug label](Self::debug_label) has this value. The default is the empty value,
    /// which also matches objects without the label. So labelling an object hands it to a developer's own instance of
    /// the controller.
    pub fn debug_value(mut self, value: &str) -> Self {
        self.debug = value.to_owned();
        self
    }

    /// The debug label's key, in place of `fairlead.dev/debug`.
    pub fn debug_label(mut self, key: &str) -> Self {
        self.debug_label = key.to_owned();
        self
    }

    /// The key of the label that asks for a pass before the next reconcile time, in place of
    /// `fairlead.dev/refresh-reconcile`.
    pub fn refresh_label(mut self, key: &str) -> Self {
        self.refresh_label = key.to_owned();
        self
    }

    fn finalizers(&self) -> Vec<String> {
        self.steps.iter().flat_map(|step| step.finalizers.clone()).collect()
    }

    fn config_error(&self) -> Option<String> {
        if self.read_only && (self.conditions.is_some() || self.spread.is_some()) {
            return Some(
                "a read-only lifecycle can keep no conditions and no schedule; drop one option".into(),
            );
        }
        if let Some(key) =
            [&self.debug_label, &self.refresh_label].into_iter().find(|key| !is_qualified_name(key))
        {
            return Some(format!("{key:?} is not a valid label key"));
        }
        let mut seen = HashSet::new();
        self.steps.iter().find_map(|Step { name, .. }| {
            if !seen.insert(name) {
                return Some(format!("two subroutines are named {name:?}; rename one"));
            }
            (self.conditions.is_some() && !is_qualified_name(&conditions::condition_type(name, true))).then(
                || format!("the subroutine name {name:?} cannot start a condition's type; use CamelCase"),
            )
        })
    }
}

impl<K: Cached + Resource + Serialize> ControllerBuilder<Objects<K>> {
    /// Completes the controller with a [`Lifecycle`] as its reconciler.
    ///
    /// A change must pass the view's predicates, so let label changes through if you use the debug or the refresh
    /// label. The manager refuses a lifecycle whose options or names cannot work.
    pub fn lifecycle<S: Send + 'static>(mut self, lifecycle: Lifecycle<K, S>) -> Controller {
        if let Some(config_error) = lifecycle.config_error() {
            self.set_config_error(config_error);
        }
        if self.variant.finalizer.is_some() {
            self.set_config_error(
                "it has both a finalizer and a lifecycle; give the finalizer to a subroutine",
            );
        }
        if lifecycle.spread.is_some() && !self.variant.remote_prefixes.is_empty() {
            self.set_config_error(
                "remote children need a pass after each restart and each change, so drop spread",
            );
        }
        self.register_finalizers(lifecycle.finalizers());
        if !lifecycle.read_only {
            let objects = &self.variant.trigger.view;
            self.needs.add(Right::to([Verb::Get, Verb::Patch], objects));
            self.needs.add(Right::to([Verb::Patch], objects).subresource("status"));
        }
        let runner = Arc::new(Runner {
            controller: self.settings.name.clone(),
            view: self.variant.trigger.view.clone(),
            lifecycle,
        });
        let filter = runner.clone();
        let label = runner.clone();
        self.variant.accepts = Some(Arc::new(move |object| label.handles(object)));
        self.variant.trigger = self.variant.trigger.when(move |change| filter.wakes_for(change));
        self.reconcile(move |object, context| runner.clone().run(object, context))
    }
}

impl<K: Cached + Resource, S> Runner<K, S> {
    fn handles(&self, object: &K) -> bool {
        let Lifecycle { debug, debug_label, .. } = &self.lifecycle;
        object.labels().get(debug_label).map_or("", String::as_str) == debug
    }

    fn wakes_for(&self, change: &Change<'_, K>) -> bool {
        match change {
            Change::Created(object) | Change::Deleted(object) => self.handles(object),
            Change::Updated { old, new } => {
                (self.handles(old) || self.handles(new))
                    && !self
                        .lifecycle
                        .conditions
                        .is_some_and(|list| conditions::only_records_failure_or_wait(change, list))
            }
        }
    }
}
