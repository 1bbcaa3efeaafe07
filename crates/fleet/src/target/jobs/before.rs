//! The Jobs that run ahead of the write.
//!
//! Unlike a check's Job, such a Job is never started again and has no owner, since it may be in the middle of a
//! migration.

use std::time::Duration;

use fairlead_api::fleet::{Before, ROLLOUT_LABEL, Span};
use fairlead_runtime::{
    Error,
    names::{fingerprint, label_value},
};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
    core::ApiResource,
};
use serde_json::json;

use super::{
    log_tail, no_cron_job,
    outcome::{self, Outcome},
};
use crate::{step::BeforeTask, target::Connection};

/// A label on a Job, with its name in `spec.before`.
const BEFORE_LABEL: &str = "fairlead.dev/before";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long a Job stays after its end. An operator that was down must still find it.
const KEPT_SECONDS: u32 = 7 * 24 * 3600;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BeforeOutcome {
    /// The Job does not exist. The clause says what it waits for.
    Absent(String),
    /// Its container has not started, for this cause.
    Waiting(String),
    Running,
    Passed,
    /// Holds a clause that says how the Job failed.
    Failed(String),
}

fn has_condition(job: &Job, names: &[&str]) -> Option<String> {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let found =
        conditions.find(|condition| condition.status == "True" && names.contains(&&*condition.type_))?;
    Some(found.message.clone().unwrap_or_default())
}

impl Connection<'_> {
    fn before_name(&self, task: &BeforeTask, before: &Before) -> String {
        let rollout = self.context.key().name();
        let stem: String = format!("{rollout}-{}", before.name).replace('.', "-").chars().take(46).collect();
        format!("{stem}-{}", fingerprint(&[rollout, &task.run_id, &before.name]))
    }

    /// The name of a Job of the rollout whose container is running. One that has yet to start is deleted.
    async fn running_job(&self, jobs: &Api<Job>, rollout: &str) -> Result<Option<String>, Error> {
        let selector = ListParams::default().labels(&format!("{ROLLOUT_LABEL}={rollout},{BEFORE_LABEL}"));
        let mut unfinished =
            self.list(&ApiResource::erase::<Job>(&()), self.namespace, selector, |job: Job| job).await?;
        unfinished.retain(|job| has_condition(job, &["Complete", "Failed"]).is_none());
        for job in unfinished {
            let name = job.name_any();
            match outcome::from_job(&job, &self.pods_of_job(&name).await?) {
                Outcome::Running { .. } => return Ok(Some(name)),
                Outcome::Waiting(_) => drop(jobs.delete(&name, &DeleteParams::background()).await?),
                Outcome::Passed | Outcome::Failed { .. } | Outcome::NotRun(_) => {}
            }
        }
        Ok(None)
    }

    pub(in crate::target) async fn before_job(
        &self,
        task: &BeforeTask,
        before: &Before,
        may_create: bool,
    ) -> Result<BeforeOutcome, Error> {
        let name = self.before_name(task, before);
        let jobs = Api::<Job>::namespaced(self.context.cluster().client(), self.namespace);
        self.watch(&ApiResource::erase::<Job>(&()), self.namespace, &name).await;
        let job = match jobs.get_opt(&name).await? {
            Some(job) => job,
            None if !may_create => return Ok(BeforeOutcome::Absent("waits until the run may go on".into())),
            None => {
                let rollout = label_value(self.context.key().name());
                if let Some(earlier) = self.running_job(&jobs, &rollout).await? {
                    return Ok(BeforeOutcome::Absent(format!("waits for {earlier}, of an earlier run")));
                }
                let Some(template) = self.pod_template(&before.job).await? else {
                    return Ok(BeforeOutcome::Absent(format!(
                        "cannot start, since {}",
                        no_cron_job(&before.job)
                    )));
                };
                let timeout = before.job.timeout.as_ref().and_then(Span::duration).unwrap_or(DEFAULT_TIMEOUT);
                let manifest = json!({
                    "metadata": { "name": name, "labels": { ROLLOUT_LABEL: rollout, BEFORE_LABEL: before.name } },
                    "spec": {
                        "backoffLimit": 0,
                        "activeDeadlineSeconds": timeout.as_secs().max(1),
                        "ttlSecondsAfterFinished": KEPT_SECONDS,
                        "template": template,
                    },
                });
                self.create_job(manifest, false).await?
            }
        };
        let listed = self.pods_of_job(&name).await?;
        let pods = Api::<Pod>::namespaced(self.context.cluster().client(), self.namespace);
        let failure = has_condition(&job, &["Failed", "FailureTarget"]);
        Ok(match (outcome::from_job(&job, &listed), failure) {
            (Outcome::Passed, _) => BeforeOutcome::Passed,
            // Its Pod may have been collected while the operator was down.
            _ if listed.is_empty() && has_condition(&job, &["Complete"]).is_some() => BeforeOutcome::Passed,
            (Outcome::Failed { pod, exit_code, message }, _) => BeforeOutcome::Failed(format!(
                "failed with exit code {exit_code}{}",
                log_tail(&pods, &job, &pod, message).await
            )),
            (Outcome::NotRun(cause), failure) => BeforeOutcome::Failed(format!(
                "did not finish: {}",
                failure.or(cause).unwrap_or("its Pod is gone".into())
            )),
            (_, Some(why)) => BeforeOutcome::Failed(format!("did not finish: {why}")),
            (Outcome::Running { .. }, None) => BeforeOutcome::Running,
            (Outcome::Waiting(cause), None) => {
                BeforeOutcome::Waiting(self.cause(cause, &job).await.unwrap_or("its Pod is starting".into()))
            }
        })
    }

    /// Deletes the Job unless its container has started, so that it cannot start after a rollback.
    pub(in crate::target) async fn delete_unstarted(
        &self,
        task: &BeforeTask,
        before: &Before,
    ) -> Result<(), Error> {
        let name = self.before_name(task, before);
        let jobs = Api::<Job>::namespaced(self.context.cluster().client(), self.namespace);
        let Some(job) = jobs.get_opt(&name).await? else { return Ok(()) };
        if matches!(outcome::from_job(&job, &self.pods_of_job(&name).await?), Outcome::Waiting(_)) {
            jobs.delete(&name, &DeleteParams::background()).await?;
        }
        Ok(())
    }
}
