//! Runs the Jobs ahead of the write, and writes the fields.

use fairlead_api::fleet::BeforeProgress;
use fairlead_runtime::Error;

use super::Reconciler;
use crate::{
    step::{Goal, Verdict},
    target::{
        desired::fields,
        field::{Field, Object},
        jobs::BeforeOutcome,
        member_api::MemberApi,
        rights,
    },
};

impl<A: MemberApi> Reconciler<'_, A> {
    /// Runs the next Job of `spec.before`. The verdict is `None` once the record shows that all have succeeded.
    pub(super) async fn run_before(
        &mut self,
        may_start: bool,
    ) -> Result<(BeforeProgress, Option<Verdict>), Error> {
        let before = self.task.before.as_ref();
        let Some((before, job)) = before.and_then(|before| Some((before, before.next.as_ref()?))) else {
            return Ok((BeforeProgress::default(), None));
        };
        if self.task.goal == Goal::Revert {
            self.api.cancel_before(before, job).await?;
        }
        if self.task.goal != Goal::Release {
            return Ok((BeforeProgress::default(), None));
        }
        let mut progress = before.progress;
        let number = progress.passed.saturating_add(1);
        let was_created = progress.created.max(self.state.created_jobs) >= number;
        let outcome =
            self.api.run_before(before, job, may_start && !self.task.is_held && !was_created).await?;
        if !matches!(outcome, BeforeOutcome::Absent(_)) {
            self.state.created_jobs = number;
        }
        progress.created = progress.created.max(self.state.created_jobs);
        let name = format!("the Job {}", job.name);
        let verdict = match outcome {
            BeforeOutcome::Absent(_) if was_created => Verdict::WriteFailed(format!(
                "{name} was deleted before it was seen to end, and is not run twice"
            )),
            BeforeOutcome::Absent(why) => Verdict::Checking(format!("{name} {why}")),
            BeforeOutcome::Waiting(why) => Verdict::Progressing(format!("{name} has not started: {why}")),
            BeforeOutcome::Running => Verdict::Checking(format!("{name} is running")),
            BeforeOutcome::Failed(why) => Verdict::WriteFailed(format!("{name} {why}")),
            BeforeOutcome::Passed => {
                progress.passed = number;
                Verdict::Checking(format!("{name} has succeeded"))
            }
        };
        Ok((progress, Some(verdict)))
    }

    /// Writes each object in turn, and replaces it with the API server's reply. A verdict means that only some have the
    /// release.
    pub(super) async fn write(&mut self, objects: &mut [Object]) -> Result<Option<Verdict>, Error> {
        if self.task.is_held && !self.has_begun(objects) {
            return Ok(None);
        }
        let mut first_error = None;
        for position in 0..objects.len() {
            match self.write_one(objects, position).await {
                Ok(Some(written)) => objects[position] = written,
                Ok(None) => {}
                Err(error) if self.task.goal != Goal::Release => _ = first_error.get_or_insert(error),
                Err(error) if !error.is_conflict() && self.has_begun(objects) => {
                    let why = rights::explain_refusal(&error, &self.task.account);
                    let why =
                        format!("{} refused it after others had it: {why}", objects[position].description);
                    let is_final = matches!(error.code(), Some(400 | 403 | 422));
                    return Ok(Some(if is_final {
                        Verdict::WriteFailed(why)
                    } else {
                        Verdict::PartlyWritten(why)
                    }));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = first_error {
            return Err(error);
        }
        self.state.has_arrived = true;
        Ok(None)
    }

    /// Whether a field has been given the release by this run.
    pub(super) fn has_begun(&self, objects: &[Object]) -> bool {
        let desired = self.desired(objects);
        let was_other = |field: &Field| {
            let mut previous = self.task.previous_contents.iter();
            previous.any(|old| {
                old.field.is_same_field(&field.target) && old.content.as_ref() != Some(&field.content)
            })
        };
        fields(objects)
            .any(|field| desired.change(field).is_none() && field.is_as_marked() && was_other(field))
    }

    /// `None` if nothing was written.
    async fn write_one(&self, objects: &[Object], position: usize) -> Result<Option<Object>, Error> {
        let Some(object) = objects.get(position) else { return Ok(None) };
        let desired = self.desired(objects);
        // The release's own write may still be in flight. Writing a new mark changes the resourceVersion, which makes
        // that write fail.
        let needs_fence =
            self.task.goal == Goal::Revert && self.task.before.iter().all(|before| before.next.is_none());
        let mut changes = Vec::new();
        for field in &object.fields {
            let content = desired.change(field);
            let mark = desired.mark(field, content.as_ref().unwrap_or(&field.content));
            if content.is_some() || (needs_fence && field.mark.as_ref() != Some(&mark)) {
                changes.push((field, content, mark));
            }
        }
        let is_change = changes.iter().any(|(_, content, _)| content.is_some());
        if changes.is_empty() {
            return Ok(None);
        }
        let written = match self.api.patch(&object.target, &object.patch(&changes), false).await {
            Err(error) if !is_change && !error.is_conflict() => return Ok(None),
            written => written?,
        };
        for (field, content, _) in changes.iter().filter(|(_, content, _)| content.is_some()) {
            tracing::info!(
                target = object.description,
                from = field.content,
                to = content,
                "wrote the field"
            );
        }
        object.with_json(written).map(Some).map_err(Error::Invalid)
    }
}
