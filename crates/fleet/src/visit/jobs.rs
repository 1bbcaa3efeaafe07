//! Check Jobs. Each is a remote child of its FleetRun, and is swept away after it.

use std::time::{Duration, Instant};

use fairlead_api::fleet::{FleetRun, JobCheck, Span};
use fairlead_runtime::{
    Clusters, Controller, Error, Next, View,
    names::fingerprint,
    remote::{Home, RemoteChildren},
};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams, PostParams},
    core::{ApiResource, ObjectMeta, PartialObjectMeta},
};
use serde_json::{Value, json};

use super::{
    Visit,
    checks::Memo,
    field::{items, text},
    user,
};
use crate::{COMPONENT, Settings, run::Verdict};

/// On a Job, with the account that created it.
const ACCOUNT: &str = "fairlead.dev/service-account";
const LOG_LINES: i64 = 10;
const LOG_BYTES: usize = 600;
const LOG_PATIENCE: Duration = Duration::from_secs(3);

fn children(settings: &Settings) -> RemoteChildren<PartialObjectMeta<Job>> {
    let children =
        RemoteChildren::new("checks", Home(&settings.hub_id), View::all()).in_clusters(Clusters::All);
    let creator =
        |job: &ObjectMeta| Some(user(job.namespace.as_deref()?, job.annotations.as_ref()?.get(ACCOUNT)?));
    if settings.impersonates { children.deleted_as(creator) } else { children }
}

pub(crate) fn sweeper(settings: &Settings) -> Controller {
    Controller::of("fleetrun", View::<PartialObjectMeta<FleetRun>>::of(ApiResource::erase::<FleetRun>(&())))
        .component(COMPONENT)
        .owns_remote(&children(settings))
        .reconcile(async |_, _| Ok(Next::on_change()))
}

impl Visit<'_> {
    /// Its name is the same at every visit, which is what makes it run once.
    pub(super) async fn job(
        &self,
        check: &str,
        spec: &JobCheck,
        memo: &mut Memo,
    ) -> Result<Option<Verdict>, Error> {
        let (run, resource) = (&self.errand.brief.run, ApiResource::erase::<Job>(&()));
        let stem: String = format!("{}-{check}", run.name.as_deref().unwrap_or_default())
            .replace('.', "-")
            .chars()
            .take(46)
            .collect();
        let name = format!(
            "{stem}-{}",
            fingerprint(&[run.uid.as_deref().unwrap_or_default(), &self.errand.uid, check])
        );
        let timeout = spec
            .timeout
            .as_ref()
            .and_then(Span::duration)
            .unwrap_or(Duration::from_secs(300))
            .max(Duration::from_secs(1));
        let job = match self.get(&resource, Some(self.namespace), &name).await? {
            Some(job) => job,
            None if memo.began.is_some() => {
                return Ok(Some(Verdict::NoData(format!(
                    "the Job {name} of the check {check} was deleted before it ended"
                ))));
            }
            None => {
                let job = serde_json::from_value(self.manifest(&name, spec, timeout)?)
                    .map_err(|error| Error::Invalid(error.to_string()))?;
                let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
                json!(self.api(&resource, self.namespace).create(&params, &job).await?)
            }
        };
        self.wake_on(&resource, &name);
        let status = &job["status"];
        let condition = |types: [&str; 2]| {
            items(&status["conditions"]).find(|c| types.contains(&text(&c["type"])) && c["status"] == "True")
        };
        if condition(["Complete", "SuccessCriteriaMet"]).is_some() || status["succeeded"].as_i64() > Some(0) {
            memo.is_final = true;
            return Ok(None);
        }
        let failure = condition(["Failed", "FailureTarget"]).map(|condition| text(&condition["reason"]));
        let is_late = memo.began.get_or_insert_with(Instant::now).elapsed() > timeout;
        memo.has_run |= status["ready"].as_i64() > Some(0);
        Ok(Some(match failure {
            Some("DeadlineExceeded") if !memo.has_run => {
                Verdict::NoData(format!("no Pod of the check {check} was seen to start within {timeout:?}"))
            }
            Some("DeadlineExceeded") => {
                Verdict::Failed(format!("the check {check} did not finish within {timeout:?}"))
            }
            _ if failure.is_some() || status["failed"].as_i64() > Some(0) => Verdict::Failed(format!(
                "the check {check} failed{}",
                self.last_words(&name).await.unwrap_or_default()
            )),
            // The Job's controller should have ended it, so this says nothing about the release.
            _ if is_late => Verdict::NoData(format!("the Job {name} of the check {check} has not been run")),
            _ => Verdict::Checking(format!("the check {check} is running")),
        }))
    }

    fn manifest(&self, name: &str, spec: &JobCheck, timeout: Duration) -> Result<Value, Error> {
        let (brief, version) = (&self.errand.brief, &self.errand.order.value);
        let fill = |text: &String| {
            text.replace("$(VERSION)", version).replace("$(CLUSTER)", &self.errand.member.name)
        };
        let mut marked = PartialObjectMeta::<Job>::default();
        marked.metadata.name = Some(name.to_owned());
        marked.annotations_mut().insert(ACCOUNT.into(), brief.account.clone());
        let run =
            PartialObjectMeta::<FleetRun> { metadata: brief.run.clone(), ..PartialObjectMeta::default() };
        children(&self.role.settings).mark(&run, &mut marked)?;
        let container = json!({
            "name": "check", "image": fill(&spec.image),
            "command": Vec::from_iter(spec.command.iter().map(fill)), "args": Vec::from_iter(spec.args.iter().map(fill)),
            "env": Vec::from_iter(spec.env.iter().map(|(name, value)| json!({ "name": name, "value": fill(value) }))),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
                "runAsUser": spec.run_as_user, "runAsNonRoot": spec.run_as_user.map(|_| true),
            },
        });
        let pod = json!({ "serviceAccountName": brief.account, "restartPolicy": "Never", "containers": [container] });
        // An eviction says nothing about the release.
        let policy = json!({ "rules": [{ "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] }] });
        let spec = json!({ "backoffLimit": 0, "podFailurePolicy": policy, "activeDeadlineSeconds": timeout.as_secs(), "template": { "spec": pod } });
        Ok(json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": marked.metadata, "spec": spec }))
    }

    /// The exit code and the end of the log, as far as they can be read.
    async fn last_words(&self, job: &str) -> Option<String> {
        let pods = Api::<Pod>::namespaced(self.context.cluster().client(), self.namespace);
        let listed = pods.list(&ListParams::default().labels(&format!("job-name={job}"))).await.ok()?;
        let ended =
            |pod: Pod| Some((pod.name_any(), pod.status?.container_statuses?.pop()?.state?.terminated?));
        let (pod, end) = listed.items.into_iter().find_map(ended)?;
        let params =
            LogParams { tail_lines: Some(LOG_LINES), limit_bytes: Some(64 << 10), ..LogParams::default() };
        let log = match end.message.filter(|message| !message.is_empty()) {
            Some(message) => message,
            None => tokio::time::timeout(LOG_PATIENCE, pods.logs(&pod, &params))
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default(),
        };
        let log = log.trim_end();
        let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..];
        Some(format!(
            " with exit code {}{}{tail}",
            end.exit_code,
            if tail.is_empty() { "" } else { ", and its log ends: " }
        ))
    }
}
