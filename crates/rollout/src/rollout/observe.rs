//! Reads everything that a Rollout's decision rests on.

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::kuberik::{Rollout, RolloutGate};
use fairlead_flux::{IMAGE_POLICIES, ImagePolicy};
use fairlead_runtime::{Cached, Context, Error, Index, Listing, View};
use fairlead_schedule::{Labelled, SCHEDULES, Schedule, namespace_labels};
use kube::ResourceExt;

use super::{
    decide::Observed,
    metadata::Metadata,
    targets::{TARGETS, TARGETS_BY_ROLLOUT, Target},
};
use crate::{
    health::selection::{CHECKS, CHECKS_BY_BUCKET, Check, Selection},
    names::qualified,
    read_if_served,
};

static GATES_BY_ROLLOUT: Index<RolloutGate> =
    Index::new(|gate| vec![qualified(gate.metadata.namespace.as_deref(), &gate.spec.rollout_ref.name)]);

/// Reads a Rollout's inputs. A failed read does not end the pass, since a pin or a bake may not need that input.
pub(super) struct Observer<'a> {
    context: &'a Context,
    /// A transient read error. No watch event signals recovery, so the pass must be retried.
    pub(super) transient_error: Option<Error>,
}

impl<'a> Observer<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, transient_error: None }
    }

    pub(super) async fn policy(&mut self, rollout: &Rollout) -> Result<ImagePolicy, String> {
        let namespace = self.context.key().namespace();
        let name = &rollout.spec.releases_image_policy.name;
        let read = self.context.follow(&IMAGE_POLICIES, namespace, name).await;
        let what = format!("ImagePolicy {}", qualified(namespace, name));
        self.describe_error(&what, read)?
            .ok_or_else(|| format!("{what} not found; create it, or correct spec.releasesImagePolicy"))
    }

    pub(super) async fn observe_all(
        &mut self,
        rollout: Rollout,
        policy: Result<ImagePolicy, String>,
        metadata: Metadata,
    ) -> Observed {
        let gates = self.describe_error("The gates", self.indexed(&View::all(), &GATES_BY_ROLLOUT).await);
        let schedules =
            self.describe_error("The schedules", self.schedules(&Labelled::from_object(&rollout)).await);
        let checks = match Selection::new(&rollout) {
            Ok(selection) => self.describe_error("The health checks", self.checks(&selection).await),
            Err(invalid) => Err(invalid),
        };
        let targets = self.describe_error("The Flux objects", self.targets(&rollout).await);
        let latest = policy.map(|policy| policy.latest);
        Observed {
            rollout,
            latest,
            metadata,
            gates,
            schedules,
            checks,
            targets,
            written: None,
            checks_are_fresh: false,
        }
    }

    fn describe_error<T>(&mut self, what: &str, read: Result<T, Error>) -> Result<T, String> {
        read.map_err(|error| {
            let message = format!("{what} cannot be read: {error}");
            if error.is_transient() {
                self.transient_error = Some(error);
            }
            message
        })
    }

    /// The objects indexed under this Rollout. Fails if an object in the same namespace does not decode, since it
    /// might be one of them.
    async fn indexed<V: Cached>(&self, view: &View<V>, index: &'static Index<V>) -> Result<Vec<V>, Error> {
        let key = self.context.key();
        let Some(reader) = read_if_served(self.context, view).await? else { return Ok(Vec::new()) };
        let Listing { items, undecodable, .. } =
            reader.lookup(index, &qualified(key.namespace(), key.name()));
        let in_same_namespace =
            undecodable.into_iter().find(|object| object.key().namespace() == key.namespace());
        in_same_namespace.map_or(Ok(items), |object| Err(object.into()))
    }

    async fn targets(&self, rollout: &Rollout) -> Result<Vec<Target>, Error> {
        let mut targets = Vec::new();
        let name = rollout.name_any();
        for view in TARGETS.iter() {
            let fields = self.indexed(view, &TARGETS_BY_ROLLOUT).await?.into_iter().flatten();
            targets.extend(fields.filter(|target| target.rollout == name));
        }
        Ok(targets)
    }

    async fn schedules(&self, rollout: &Labelled) -> Result<Vec<Arc<Schedule>>, Error> {
        let mut schedules = Vec::new();
        for (view, scope) in SCHEDULES.iter().zip([Some(rollout.namespace.as_str()), None]) {
            let listed = read_if_served(self.context, view).await?.map(|reader| reader.list(scope).items);
            schedules.extend(
                listed.into_iter().flatten().flatten().filter(|schedule| schedule.may_select(rollout)),
            );
        }
        if schedules.iter().any(|schedule| schedule.needs_namespace_labels()) {
            let labels = namespace_labels(self.context, &rollout.namespace).await?;
            schedules.retain(|schedule| schedule.admits_namespace(&labels));
        }
        Ok(schedules)
    }

    async fn checks(&self, selection: &Selection) -> Result<Vec<Arc<Check>>, Error> {
        if !selection.has_selector() {
            return Ok(Vec::new());
        }
        let Listing { mut items, mut undecodable, .. } =
            self.context.read(&CHECKS).await?.lookup(&CHECKS_BY_BUCKET, &selection.bucket());
        items.retain(|check| selection.may_select(&check.id.namespace, &check.id.labels));
        undecodable.retain(|check| {
            selection.may_select(check.key().namespace().unwrap_or_default(), check.labels())
        });

        if selection.needs_namespace_labels() {
            let namespaces = items.iter().map(|check| check.id.namespace.clone());
            let namespaces =
                namespaces.chain(undecodable.iter().filter_map(|c| c.key().namespace().map(str::to_owned)));
            let mut admitted: BTreeMap<_, _> = namespaces.map(|namespace| (namespace, false)).collect();
            for (namespace, admitted) in &mut admitted {
                *admitted = selection.admits_namespace(&namespace_labels(self.context, namespace).await?);
            }
            let is_admitted =
                |namespace: Option<&str>| namespace.and_then(|name| admitted.get(name)) == Some(&true);
            items.retain(|check| is_admitted(Some(&check.id.namespace)));
            undecodable.retain(|check| is_admitted(check.key().namespace()));
        }
        undecodable.into_iter().next().map_or(Ok(items), |check| Err(check.into()))
    }
}
