//! One pass of a lifecycle.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;
use tracing::Instrument;

use super::{
    Lifecycle, Pass,
    conditions::{self, StepResult},
    subroutine::{Step, status},
};
use crate::{
    Backoff, Cached, Context, Error, Failure, Next, View,
    conditions::Stamp,
    controller::finalizer::{self, is_deleting},
    merge_patch,
};

/// A failed status write is retried within the pass, since the subroutines' status edits may be lost otherwise.
const STATUS_WRITE_BACKOFF: Backoff =
    Backoff::doubling(Duration::from_millis(50), Duration::from_secs(1)).attempts(3);

pub(super) struct Runner<K, S> {
    pub(super) controller: String,
    pub(super) view: View<K>,
    pub(super) lifecycle: Lifecycle<K, S>,
}

/// How far the subroutines got.
struct Outcome<'a> {
    results: Vec<(&'a str, StepResult)>,
    next: Result<Next, Failure>,
}

impl<K: Cached + Resource + Serialize, S: Send + 'static> Runner<K, S> {
    pub(super) async fn run(self: Arc<Self>, object: K, context: Context) -> Result<Next, Failure> {
        let Lifecycle { spread, refresh_label, .. } = &self.lifecycle;
        let due = spread
            .as_ref()
            .and_then(|spread| spread.scheduled_time(&object))
            .filter(|_| !is_deleting(&object));
        if let Some(due) =
            due.filter(|due| *due > Timestamp::now() && !object.labels().contains_key(refresh_label))
        {
            return Ok(Next::at(due));
        }
        let name = format!("{}.Reconcile", self.controller);
        let span = tracing::info_span!("lifecycle", operator = context.component(), otel.name = name);
        self.pass(object, &context).instrument(span).await.map_err(|mut failure| {
            failure.reported &= due.is_none();
            failure
        })
    }

    async fn pass(&self, object: K, context: &Context) -> Result<Next, Failure> {
        let lifecycle = &self.lifecycle;
        let deleting = is_deleting(&object);
        let stored = match self.initialize(object, context).await {
            Err(error) if error.is_not_found() => return Ok(Next::with_backoff()),
            stored => stored.map_err(|error| status_write_failure(error, None))?,
        };
        if let Some(children) = context.pending_children().get() {
            let Some(list) = lifecycle.conditions else { return Ok(Next::on_change()) };
            let mut object = stored.clone();
            let stamp = Stamp::new(stored.meta().generation, Timestamp::now());
            conditions::wait_for_children(list(&mut object), stamp, children);
            return Ok(self
                .write_status(&stored, &object, false, context)
                .await
                .map(|()| Next::on_change())?);
        }
        let steps = steps_to_run(&lifecycle.steps, deleting, stored.finalizers());
        if deleting && steps.is_empty() {
            return Ok(Next::on_change());
        }
        let mut outcome = Outcome {
            results: steps.iter().map(|step| (step.name.as_str(), StepResult::NotReached)).collect(),
            next: Ok(Next::on_change()),
        };
        let mut object = match (lifecycle.prepare)(&stored, context).await {
            Ok(prepared) => {
                let mut pass = Pass {
                    object: stored.clone(),
                    context: context.clone(),
                    prepared,
                    seen_status: status(&stored)?,
                };
                outcome.next = self.run_steps(&steps, &mut pass, deleting, &mut outcome.results).await;
                pass.object
            }
            Err(failure) => {
                outcome.next = Err(failure);
                stored.clone()
            }
        };
        if deleting && outcome.next.is_err() {
            finalizer::schedule_clean_up_retry(context);
        }
        if lifecycle.read_only || (deleting && object.finalizers().is_empty()) {
            return outcome.next;
        }

        let due = self.record_outcome(&stored, &mut object, &outcome, Timestamp::now());
        match self.write_status(&stored, &object, due.is_some(), context).await {
            Err(error) if error.is_not_found() => return outcome.next,
            Err(error) => return Err(status_write_failure(error, outcome.next.err())),
            Ok(()) => {}
        }
        match (due, outcome.next) {
            (Some(due), Ok(_)) => Ok(Next::at(due)),
            (due, next) => {
                if let Some(delay) = due.and_then(|due| Next::at(due).delay) {
                    context.wake_after(delay);
                }
                next
            }
        }
    }

    /// Adds the finalizers to a live object, and the first conditions to a new one.
    async fn initialize(&self, object: K, context: &Context) -> Result<K, Error> {
        let lifecycle = &self.lifecycle;
        if lifecycle.read_only || is_deleting(&object) {
            return Ok(object);
        }
        let stored = finalizer::add(context, &self.view, &object, &lifecycle.finalizers()).await?;
        let Some(list) = lifecycle.conditions else { return Ok(stored) };
        let mut object = stored.clone();
        let stamp = Stamp::new(stored.meta().generation, Timestamp::now());
        let steps = lifecycle.steps.iter().map(|step| step.name.clone());
        match conditions::initialize(list(&mut object), stamp, steps) {
            true => {
                let patch = json!({ "status": merge_patch(&status(&stored)?, &status(&object)?) });
                context.send_patch(&self.view, &stored, Some("status"), patch).await
            }
            false => Ok(stored),
        }
    }

    async fn run_steps(
        &self,
        steps: &[&Step<K, S>],
        pass: &mut Pass<K, S>,
        deleting: bool,
        results: &mut [(&str, StepResult)],
    ) -> Result<Next, Failure> {
        let mut next = Next::on_change();
        for (position, (step, (_, result))) in steps.iter().zip(results).enumerate() {
            let name = format!("{}.reconcileSubroutine.{}", self.controller, step.name);
            let span = tracing::info_span!("subroutine", subroutine = step.name, otel.name = name);
            let outcome = step.subroutine.run(pass, deleting).instrument(span).await;
            let progress =
                outcome.inspect_err(|failure| *result = StepResult::Failed(failure.to_string()))?;
            *result = progress.waiting_for.clone().map_or(StepResult::Done, StepResult::Waiting);
            next = next.or_sooner(progress.next);
            if deleting && !progress.is_done() {
                break;
            }
            if deleting && !self.lifecycle.read_only {
                let released = releasable_finalizers(step, &steps[position + 1..]);
                let updated = finalizer::remove(&pass.context, &self.view, &pass.object, &released).await?;
                let Some(updated) = updated else { break };
                *pass.object.meta_mut() = pass.metadata_after(&updated)?;
            }
        }
        Ok(next)
    }

    /// Puts the outcome in the object's status. Returns the next reconcile time, if the pass settled the object.
    fn record_outcome(
        &self,
        stored: &K,
        object: &mut K,
        outcome: &Outcome<'_>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let generation = stored.meta().generation;
        let deleting = is_deleting(stored);
        let failure = outcome.next.as_ref().err();
        let is_conflict = failure.and_then(Failure::cluster_error).is_some_and(|error| error.is_conflict());
        if let Some(list) = self.lifecycle.conditions.filter(|_| !is_conflict) {
            let failure = failure.map(Failure::to_string);
            conditions::record(
                list(object),
                Stamp::new(generation, now),
                deleting,
                &outcome.results,
                failure.as_deref(),
            );
        }
        let spread = self.lifecycle.spread.as_ref().filter(|_| !deleting)?;
        let settled = match &outcome.next {
            Ok(next) => {
                !next.backs_off && outcome.results.iter().all(|(_, result)| *result == StepResult::Done)
            }
            Err(failure) => failure.is_terminal(),
        };
        let asked = outcome.next.as_ref().ok().and_then(|next| next.delay);
        settled.then(|| spread.schedule_next(object, generation, asked, now, fastrand::f64()))
    }

    /// Writes the status, and then removes the refresh label if the pass has settled the object.
    async fn write_status(
        &self,
        stored: &K,
        object: &K,
        settled: bool,
        context: &Context,
    ) -> Result<(), Error> {
        let before = status(stored)?;
        let after = status(object)?;
        // A subroutine may have written to the object, and so know a newer version.
        let mut base = stored.clone();
        base.meta_mut().resource_version = object.resource_version();
        let patch_for = |current: &K| match (status(current)?, merge_patch(&before, &after)) {
            (current, Some(patch)) if current == before => Ok(Some(json!({ "status": patch }))),
            (current, Some(_)) if current != after => {
                Err(Error::local_refusal(409, "Conflict", "the status changed during the pass"))
            }
            _ => Ok(None),
        };
        let mut failures = 0;
        let written = loop {
            match context.patch_with_retry(&self.view, &base, Some("status"), patch_for).await {
                Err(error) if error.code() >= Some(500) && !STATUS_WRITE_BACKOFF.gives_up(failures) => {}
                outcome => break outcome?,
            }
            tokio::time::sleep(STATUS_WRITE_BACKOFF.delay(failures)).await;
            failures += 1;
        };

        // Keep a refresh label that was added or changed during the pass, since it asks for another pass.
        let label = &self.lifecycle.refresh_label;
        let Some(refresh_value) = stored.labels().get(label).filter(|_| settled) else { return Ok(()) };
        let unlabel = |current: &K| {
            Ok((current.labels().get(label) == Some(refresh_value))
                .then(|| json!({ "metadata": { "labels": { label: null } } })))
        };
        context.patch_with_retry(&self.view, &written, None, unlabel).await.map(drop)
    }
}

/// The subroutines that a pass runs, in its order.
fn steps_to_run<'a, K, S>(
    steps: &'a [Step<K, S>],
    deleting: bool,
    finalizers: &[String],
) -> Vec<&'a Step<K, S>> {
    let has_finalizer = |step: &&Step<K, S>| step.finalizers.iter().any(|name| finalizers.contains(name));
    if deleting { steps.iter().rev().filter(has_finalizer).collect() } else { steps.iter().collect() }
}

/// The finalizers of a finished step that none of the remaining ones needs.
fn releasable_finalizers<K, S>(step: &Step<K, S>, remaining: &[&Step<K, S>]) -> Vec<String> {
    let is_needed = |name: &&String| remaining.iter().any(|other| other.finalizers.contains(name));
    step.finalizers.iter().filter(|name| !is_needed(name)).cloned().collect()
}

/// The failure of a pass whose status write failed. It is never terminal, so that even a terminal `earlier` is retried
/// until it has been recorded.
fn status_write_failure(error: Error, earlier: Option<Failure>) -> Failure {
    let reported = !error.is_conflict() || earlier.as_ref().is_some_and(|failure| failure.reported);
    let mut failure = match earlier {
        Some(earlier) => Failure::from(format!("{earlier}; and the status cannot be written: {error}")),
        None => Failure::from(error),
    };
    failure.reported = reported;
    failure
}
