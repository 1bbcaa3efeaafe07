//! Writes what is known of a member to the hub: its status, its labels and its ClassifierReports.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_api::{fleet::ClusterKind, sveltos::keys::K8S_VERSION};
use fairlead_evaluate::version::ClusterVersion;
use fairlead_runtime::{
    Backoff, Context, Controller, ControllerBuilder, Error, Event, Failure, Health, Keys, Member, Next, View,
    merge_patch,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    core::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Classifier, Id, follow,
    gaps::{Cause, Gap},
    labels::{self, Claim, OWNED_LABELS, Owned},
    matches_or_follow,
    probe::{Labelled, Labelling, Probe, classifiers, revision, revisions},
    reports::{self, MEMBER, Report},
    status, sveltos_clusters,
};
use crate::{COMPONENT, Role};

struct MemberReconciler {
    role: Arc<Role>,
    states: Mutex<HashMap<Id, ReconcileState>>,
}

#[derive(Default)]
struct ReconcileState {
    last_failure: Option<Instant>,
    /// The error that an Event has already reported, by Classifier.
    reported_errors: BTreeMap<String, String>,
}

pub(crate) fn controller(builder: ControllerBuilder<Keys, Id>, role: &Arc<Role>) -> Controller {
    let reconciler = Arc::new(MemberReconciler { role: role.clone(), states: Mutex::default() });
    builder
        .watches(View::<Report>::all(), |report, _| Id::parse(report.annotations().get(MEMBER)?))
        .on_every_replica()
        .reads(sveltos_clusters())
        .reads(status::view())
        .component(COMPONENT)
        .workers(16)
        .backoff(Backoff::doubling(Duration::from_millis(20), Duration::from_secs(30)))
        .reconcile(move |id, context| reconciler.clone().reconcile(id, context))
}

impl MemberReconciler {
    async fn reconcile(self: Arc<Self>, id: Id, context: Context<Id>) -> Result<Next, Failure> {
        let role = &self.role;
        let member = id.fleet_name();
        let mut state = self.states.lock().remove(&id).unwrap_or_default();
        context.wake_on_member(&member);
        if !role.fleet.replicas().works_in(&member) {
            role.probes.forget(&member);
            role.identities.forget(&member);
            let exists = matches_or_follow(&id, |_| true, &context).await?;
            // A deleted member may move to this replica before its earlier owner has deleted its reports.
            if !exists && reports::list(&member, &context).await?.is_none_or(|reports| reports.is_empty()) {
                context.follow_nothing();
            }
            return Ok(Next::on_change());
        }
        let Some((object, resource)) = follow(&id, &context).await? else {
            role.probes.forget(&member);
            role.identities.forget(&member);
            for report in reports::list(&member, &context).await?.into_iter().flatten() {
                context.delete(&report).await?;
            }
            context.follow_nothing();
            return Ok(Next::on_change());
        };
        if fairlead_api::describe_pause(&object).is_some() {
            role.probes.forget(&member);
            return Ok(Next::on_change());
        }
        let outcome = self.update(&id, (object, resource), &mut state, &context).await;
        self.states.lock().insert(id, state);
        Ok(outcome?)
    }

    async fn update(
        &self,
        id: &Id,
        (object, resource): (DynamicObject, ApiResource),
        state: &mut ReconcileState,
        context: &Context<Id>,
    ) -> Result<Next, Error> {
        let role = &self.role;
        let member = id.fleet_name();
        let Some(connected) = role.fleet.member(&member).filter(Member::was_tried) else {
            return Ok(Next::on_change());
        };
        let probe = connected
            .cluster()
            .ok()
            .and_then(|cluster| role.probes.get_or_start(&member, cluster.incarnation()));
        let version = match (connected.health(), &probe) {
            (Health::Unhealthy(error), _) => Some(Err(error.to_string())),
            (_, probe) => probe.as_ref().map(|probe| probe.version.clone()),
        };
        let classifiers = classifiers(context).await?;
        let labelled =
            self.classify(id, (&object, &resource), &classifiers, probe.as_deref(), state, context).await;
        let has_changed = labelled.map(|labelled| role.probes.note_labelled(&member, labelled));
        if matches!(has_changed, Ok(true)) {
            role.wake_for_members();
        }
        if id.kind == ClusterKind::SveltosCluster
            && let Some(version) = version
        {
            let token = role.tokens.status(id);
            status::write(id, version, connected.problem(), &token, &mut state.last_failure, context).await?;
        }
        has_changed?;
        Ok(Next::on_change())
    }

    /// Sets the labels. A Classifier that has not been tried, or that failed, keeps those of its last verdict.
    async fn classify(
        &self,
        id: &Id,
        (object, resource): (&DynamicObject, &ApiResource),
        classifiers: &[Classifier],
        probe: Option<&Probe>,
        state: &mut ReconcileState,
        context: &Context<Id>,
    ) -> Result<Labelled, Error> {
        let stored = reports::list(&id.fleet_name(), context).await?;
        let owned = labels::owned_on(object);
        let mut undecided = Vec::new();
        let fresh = |classifier| probe.and_then(|probe| probe.verdicts.get(&revision(classifier)));
        let mut verdicts = BTreeMap::new();
        let mut claims = Vec::new();
        let mut errors = BTreeMap::new();
        let version = probe.and_then(|probe| probe.version.as_ref().ok()?.parse::<ClusterVersion>().ok());
        let version = version
            .map(|version| version.to_string())
            .or(owned.get(K8S_VERSION).map(|claim| claim.value.clone()));
        let version = version.filter(|_| id.kind == ClusterKind::SveltosCluster);
        claims.extend(
            version.map(|value| (K8S_VERSION.to_owned(), Claim { classifier: String::new(), value })),
        );
        for classifier in classifiers {
            let name = classifier.name_any();
            if let Some(Err(error)) = fresh(classifier) {
                if state.reported_errors.get(&name) != Some(error) {
                    let message = format!("In cluster {}/{}: {error}", id.namespace, id.name);
                    context.record(classifier, &Event::warning("EvaluationFailed", message)).await;
                }
                errors.insert(name.clone(), error.clone());
            }
            let last = last_verdict(&name, stored.as_deref().unwrap_or_default(), &owned);
            match fresh(classifier) {
                Some(Err(error)) => undecided.push((classifier, Cause::Failed(error.clone()))),
                None if last.is_none() => undecided.push((classifier, Cause::NeverEvaluated)),
                _ => {}
            }
            let Some(matches) = fresh(classifier).and_then(|verdict| verdict.clone().ok()).or(last) else {
                continue;
            };
            let labels = classifier.spec.classifier_labels.iter().filter(|_| matches);
            claims.extend(labels.map(|label| {
                (label.key.clone(), Claim { classifier: name.clone(), value: label.value.clone() })
            }));
            verdicts.insert(name, matches);
        }
        state.reported_errors = errors;

        let outcome = labels::decide(object.labels(), &owned, &claims);
        if outcome.owned != owned || outcome.labels != *object.labels() {
            let label_patch =
                merge_patch(&json!(object.labels()), &json!(outcome.labels)).unwrap_or(json!({}));
            let mut metadata = json!({ "resourceVersion": object.resource_version(), "labels": label_patch });
            metadata["annotations"][OWNED_LABELS] =
                json!((!outcome.owned.is_empty()).then(|| json!(outcome.owned).to_string()));
            let objects =
                Api::<DynamicObject>::namespaced_with(context.cluster().client(), &id.namespace, resource);
            let params = PatchParams { field_manager: Some(COMPONENT.into()), ..PatchParams::default() };
            objects.patch(&id.name, &params, &Patch::Merge(json!({ "metadata": metadata }))).await?;
        }
        if let Some(stored) = stored
            && let Err(error) = reports::write(id, stored, verdicts, &outcome, context).await
        {
            // Rollouts wait only for the labels, which have been written.
            tracing::warn!(%error, "a ClassifierReport cannot be written");
            context.wake_after(Duration::from_secs(if error.is_conflict() { 1 } else { 30 }));
        }
        let is_current = probe.is_some_and(|probe| probe.version.is_ok())
            && classifiers.iter().all(|classifier| fresh(classifier).is_some());
        let gaps = undecided
            .iter()
            .flat_map(|(classifier, cause)| {
                Gap::for_classifier(classifier, cause, &outcome.labels, &outcome.owned)
            })
            .collect();
        Ok(Labelled {
            uid: object.uid().unwrap_or_default(),
            revisions: revisions(classifiers),
            owned_labels: labels::fingerprint(&outcome.owned),
            labelling: Labelling { is_current, gaps },
        })
    }
}

/// Whether the Classifier matched when it last had a verdict, by its report or else by the labels that it owns.
fn last_verdict(classifier: &str, reports: &[Report], owned: &Owned) -> Option<bool> {
    let report = reports.iter().find(|report| report.spec.classifier_name == classifier);
    let owns_a_label = owned.values().any(|claim| claim.classifier == classifier);
    report.map(|report| report.spec.matches).or(owns_a_label.then_some(true))
}
