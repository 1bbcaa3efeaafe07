//! Check Jobs. Each is a remote child of its FleetRun, and is swept away after it.

mod before;
mod outcome;
mod template;

use std::time::{Duration, Instant};

use fairlead_api::{
    fleet::{FleetRun, JobCheck, Span},
    text::LOG_FOLLOWS,
};
use fairlead_runtime::{
    Clusters, Controller, Error, Next, View,
    names::fingerprint,
    remote::{Home, RemoteChildren},
};
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::{Event, Pod},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, LogParams, Preconditions},
    core::{ApiResource, ObjectMeta, PartialObjectMeta},
};
use serde_json::{Value, json};

pub(crate) use self::before::BeforeOutcome;
use self::outcome::Outcome;
use super::{Connection, user};
use crate::{COMPONENT, Settings, step::Verdict};

/// An annotation on a Job, with the account that created it.
const ACCOUNT: &str = "fairlead.dev/service-account";
const LOG_LINES: i64 = 10;
const LOG_BYTES: usize = 600;
const LOG_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What has become of one check's Jobs in one cluster.
#[derive(Clone, Default)]
pub(in crate::target) struct JobAttempts {
    first_seen: Option<Instant>,
    /// The Pod whose container is running, and when that was first seen.
    running: Option<(String, Instant)>,
    /// How many Jobs ended without a verdict.
    retries: u32,
    retry_at: Option<Instant>,
    /// Why the latest of those Jobs gave no verdict.
    obstacle: Option<String>,
}

fn children(settings: &Settings) -> RemoteChildren<PartialObjectMeta<Job>> {
    let children =
        RemoteChildren::new("checks", Home(&settings.hub_id), View::all()).in_clusters(Clusters::All);
    let creator =
        |job: &ObjectMeta| Some(user(job.namespace.as_deref()?, job.annotations.as_ref()?.get(ACCOUNT)?));
    if settings.impersonates { children.deleted_as(creator) } else { children }
}

pub(crate) fn sweeper(settings: &Settings) -> Controller {
    Controller::of("fleetrun", View::<PartialObjectMeta<FleetRun>>::of(ApiResource::erase::<FleetRun>(&())))
        .on_every_replica()
        .component(COMPONENT)
        .owns_remote(&children(settings))
        .reconcile(async |_, _| Ok(Next::on_change()))
}

impl Connection<'_> {
    /// Runs a check's Job, and returns `None` if it has passed. The Job has the same name at every pass, so it runs
    /// only once.
    pub(super) async fn run_job(
        &self,
        check: &str,
        spec: &JobCheck,
        attempts: &mut JobAttempts,
    ) -> Result<Option<Verdict>, Error> {
        let Some(run) = self.task.fleet_run.as_deref() else {
            return Ok(Some(Verdict::Checking(format!("the check {check} waits for its FleetRun"))));
        };
        let name = self.job_name(run, check);
        let timeout = spec.timeout.as_ref().and_then(Span::duration).unwrap_or(DEFAULT_TIMEOUT);
        let timeout = timeout.max(Duration::from_secs(1));
        let no_verdict =
            |why: &str| Ok(Some(Verdict::NoData(format!("the check {check} has not run: {why}"))));
        let now = Instant::now();

        let jobs = Api::<Job>::namespaced(self.context.cluster().client(), self.namespace);
        let job = match jobs.get_opt(&name).await? {
            Some(job) => job,
            None if attempts.retry_at.is_some_and(|time| now < time) => {
                return no_verdict(attempts.obstacle.as_deref().unwrap_or_default());
            }
            None => {
                let Some(template) = self.pod_template(spec).await? else {
                    return no_verdict(&no_cron_job(spec));
                };
                self.create_job(self.manifest(run, &name, template, timeout)?, false).await?
            }
        };
        self.watch(&ApiResource::erase::<Job>(&()), self.namespace, &name).await;
        let pods = Api::<Pod>::namespaced(self.context.cluster().client(), self.namespace);
        let listed = self.pods_of_job(&name).await?;
        let is_late = now - *attempts.first_seen.get_or_insert(now) > timeout;

        match outcome::from_job(&job, &listed) {
            Outcome::Passed => Ok(None),
            Outcome::Failed { pod, exit_code, message } => {
                let log = log_tail(&pods, &job, &pod, message).await;
                Ok(Some(Verdict::CheckFailed(format!(
                    "the check {check} failed with exit code {exit_code}{log}"
                ))))
            }
            Outcome::Running { pod } => {
                let earlier = attempts.running.take().filter(|(earlier, _)| *earlier == pod);
                let since = earlier.map_or(now, |(_, since)| since);
                attempts.running = Some((pod, since));
                Ok(Some(match now - since > timeout {
                    true => Verdict::CheckFailed(format!(
                        "the check {check} did not finish within {}",
                        fairlead_api::text::format_duration(timeout)
                    )),
                    false => Verdict::Checking(format!("the check {check} is running")),
                }))
            }
            Outcome::Waiting(cause) => match self.cause(cause, &job).await.or(attempts.obstacle.clone()) {
                Some(why) => no_verdict(&why),
                None if is_late => no_verdict(&format!("no Pod of the Job {name} has started")),
                None => Ok(Some(Verdict::Checking(format!("the check {check} is starting")))),
            },
            Outcome::NotRun(cause) => {
                let why = self.cause(cause, &job).await;
                let why = why.unwrap_or_else(|| format!("the Job {name} ended before its container did"));
                let preconditions = Some(Preconditions { uid: job.uid(), resource_version: None });
                jobs.delete(&name, &DeleteParams { preconditions, ..DeleteParams::background() }).await?;
                let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(attempts.retries));
                attempts.retry_at = Some(now + delay.min(LONGEST_RETRY));
                attempts.retries = attempts.retries.saturating_add(1);
                no_verdict(attempts.obstacle.insert(why))
            }
        }
    }

    fn job_name(&self, run: &ObjectMeta, check: &str) -> String {
        let stem = format!("{}-{check}", run.name.as_deref().unwrap_or_default()).replace('.', "-");
        let stem: String = stem.chars().take(46).collect();
        format!(
            "{stem}-{}",
            fingerprint(&[run.uid.as_deref().unwrap_or_default(), &self.task.member.uid, check])
        )
    }

    async fn pods_of_job(&self, name: &str) -> Result<Vec<Pod>, Error> {
        let params = ListParams::default().labels(&format!("job-name={name}"));
        self.list(&ApiResource::erase::<Pod>(&()), self.namespace, params, |pod| pod).await
    }

    /// The cause that a Pod shows, or else why no Pod could be created, which only an Event tells.
    async fn cause(&self, from_pod: Option<String>, job: &Job) -> Option<String> {
        if from_pod.is_some() {
            return from_pod;
        }
        let events = Api::<Event>::namespaced(self.context.cluster().client(), self.namespace);
        let selector = format!("involvedObject.uid={},reason=FailedCreate", job.uid()?);
        events.list(&ListParams::default().fields(&selector).limit(1)).await.ok()?.items.pop()?.message
    }

    fn manifest(
        &self,
        run: &ObjectMeta,
        name: &str,
        template: Value,
        timeout: Duration,
    ) -> Result<Value, Error> {
        let mut marked = PartialObjectMeta::<Job>::default();
        marked.metadata.name = Some(name.to_owned());
        marked.annotations_mut().insert(ACCOUNT.into(), self.task.account.clone());
        let run = PartialObjectMeta::<FleetRun> { metadata: run.clone(), ..PartialObjectMeta::default() };
        children(&self.role.settings).mark(&run, &mut marked)?;
        // The deadline covers the wait for a node and an image too. The task times the container itself.
        let deadline = timeout.as_secs().saturating_mul(2).saturating_add(LONGEST_RETRY.as_secs());
        let spec = json!({ "backoffLimit": 0, "activeDeadlineSeconds": deadline, "template": template });
        Ok(json!({ "metadata": marked.metadata, "spec": spec }))
    }

    /// `None` if the CronJob that it comes from does not exist.
    async fn pod_template(&self, spec: &JobCheck) -> Result<Option<Value>, Error> {
        let mut given = spec.template.clone();
        if let Some(name) = &spec.from {
            let cron_jobs = View::<Value>::of(ApiResource::erase::<CronJob>(&()));
            let Some(mut cron_job) =
                self.context.cluster().fetch(&cron_jobs, Some(self.namespace), name).await?
            else {
                return Ok(None);
            };
            given = cron_job.pointer_mut("/spec/jobTemplate/spec/template").map(Value::take);
        }
        Ok(Some(template::build(spec, given, self.task)))
    }

    /// Uses strict field validation, so that the API server refuses an unknown field in place of dropping it.
    async fn create_job(&self, mut manifest: Value, dry_run: bool) -> Result<Job, Error> {
        manifest["apiVersion"] = "batch/v1".into();
        manifest["kind"] = "Job".into();
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        let jobs = Job::url_path(&(), Some(self.namespace));
        let request =
            http::Request::post(format!("{jobs}?fieldManager={COMPONENT}&fieldValidation=Strict{dry_run}"))
                .header("content-type", "application/json")
                .body(manifest.to_string().into_bytes())
                .map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(self.context.cluster().client().request(request).await?)
    }

    /// Why the member would not take a Job with a Pod template of the user's.
    pub(super) async fn try_job(&self, spec: &JobCheck) -> Result<Option<String>, Error> {
        if spec.image.is_some() {
            return Ok(None);
        }
        let Some(template) = self.pod_template(spec).await? else { return Ok(Some(no_cron_job(spec))) };
        let manifest =
            json!({ "metadata": { "generateName": "fairlead-" }, "spec": { "template": template } });
        match self.create_job(manifest, true).await {
            Err(error) if matches!(error.code(), Some(400 | 422)) => {
                Ok(Some(format!("its Job is refused: {error}")))
            }
            created => created.map(|_| None),
        }
    }
}

fn no_cron_job(spec: &JobCheck) -> String {
    format!("the CronJob {} does not exist; create it, suspended", spec.from.as_deref().unwrap_or_default())
}

/// The end of the container's log as a clause, or nothing if it is empty or cannot be read.
async fn log_tail(pods: &Api<Pod>, job: &Job, pod: &str, termination_message: Option<String>) -> String {
    let params = LogParams {
        container: Some(outcome::main_container(job).to_owned()),
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(64 << 10),
        ..LogParams::default()
    };
    let log = match termination_message.filter(|message| !message.is_empty()) {
        Some(message) => message,
        None => {
            let read = tokio::time::timeout(LOG_TIMEOUT, pods.logs(pod, &params)).await;
            read.ok().and_then(Result::ok).unwrap_or_default()
        }
    };
    let log = log.trim_end();
    match &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..] {
        "" => String::new(),
        tail => format!("{LOG_FOLLOWS}{tail}"),
    }
}
