//! Carries out an action under the caller's Kubernetes user name, and waits for an operator to answer it.

use std::time::Duration;

use fairlead_api::{COMMAND_MANAGER, fleet::RecordedRequest};
use fairlead_runtime::Cluster;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
    core::DynamicObject,
};
use tokio::time::error::Elapsed;

use crate::{
    caller::Caller,
    error::ActError,
    reader::ReadMode,
    records::Records,
    report::Subject,
    request::{self, Action, Change, Precondition, Request, Write},
    rollouts::{Name, RolloutReader},
};

/// After a write conflict, the rollout is read again and the action is decided again, up to this many times.
const ATTEMPTS: usize = 8;
/// How long to wait for an operator to answer a request.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_INTERVAL: Duration = Duration::from_millis(200);

/// A reader for what the action needs. Only `Approve` and `Skip` read the record, so a large record cannot delay a
/// rollback.
pub fn reader(cluster: &Cluster, namespace: Option<&str>, name: &Name, action: &Action) -> RolloutReader {
    let reader = RolloutReader::new(cluster, namespace, ReadMode::List);
    match action {
        Action::Approve { .. } | Action::Skip { .. } => {
            reader.with_records(Records::new(cluster, namespace, Some(&name.name), ReadMode::List))
        }
        _ => reader,
    }
}

/// Reads a rollout from the API server, with the objects that the action needs.
pub async fn read(
    cluster: &Cluster,
    namespace: &str,
    name: &Name,
    action: &Action,
) -> Result<Subject, ActError> {
    let listed = reader(cluster, Some(namespace), name, action).read().await?;
    if let Some(error) = listed.errors.iter().find(|error| error.is_transient) {
        return Err(error.clone().into());
    }
    match listed.find(name)? {
        Some(subject) => Ok(subject.clone()),
        None => Err(listed.not_found(name, cluster, Some(namespace)).await.into()),
    }
}

/// One action of one person.
pub struct Attempt<'a> {
    /// The hub, with that person's rights.
    pub cluster: &'a Cluster,
    /// The person, and their reason.
    pub caller: &'a Caller,
    /// What the person asks for.
    pub action: &'a Action,
    /// The run or release that the person saw. An action about a release is refused if that has changed.
    pub precondition: Precondition,
    /// The [preview](Self::preview) that the person agreed to, if one was shown.
    pub confirmed: Option<&'a str>,
}

impl Attempt<'_> {
    /// Describes what the action would change, using dry runs. A missing permission fails here as it would in the
    /// action.
    pub async fn preview(&self, subject: &Subject) -> Result<String, ActError> {
        let request = self.decide(subject)?;
        match write(self.cluster, subject.namespace(), &request.writes, Mode::DryRun).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            written => written?,
        }
        Ok(request.outcome)
    }

    /// Makes the writes, and describes what has changed.
    pub async fn carry_out(&self, mut subject: Subject) -> Result<String, ActError> {
        let name = Name::new(subject.kind(), subject.name());
        let mut invalid: Option<(Vec<Write>, kube::Error)> = None;
        for _ in 0..ATTEMPTS {
            let request = self.decide(&subject)?;
            if let Some((_, error)) = invalid.take().filter(|(writes, _)| *writes == request.writes) {
                return Err(error.into());
            }
            match write_all(self.cluster, subject.namespace(), &request.writes).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                // The list of requests is append-only, so a write that lacks someone else's new request is refused as
                // invalid.
                Err(kube::Error::Api(status)) if status.is_invalid() => {
                    invalid = Some((request.writes, kube::Error::Api(status)));
                }
                Err(error) => return Err(error.into()),
                Ok(()) => return self.await_answer(&subject, &name, request.outcome).await,
            }
            subject = read(self.cluster, subject.namespace(), &name, self.action).await?;
        }
        Err(ActError::Contended(name.name))
    }

    fn decide(&self, subject: &Subject) -> Result<Request, ActError> {
        let name = subject.name();
        if self.action.is_about_release() && request::precondition_of(subject) != self.precondition {
            return Err(ActError::MovedOn(name.to_owned()));
        }
        let request = request::decide(subject, self.action, self.caller)
            .map_err(|why| ActError::Refused(format!("{name} {why}")))?;
        if self.confirmed.is_some_and(|confirmed| confirmed != request.outcome) {
            return Err(ActError::Changed(name.to_owned()));
        }
        Ok(request)
    }

    async fn await_answer(&self, before: &Subject, name: &Name, outcome: String) -> Result<String, ActError> {
        match wait_for_status(self.cluster, before.namespace(), name).await {
            Ok(Some(after)) => ensure_not_refused(before, &after, self.action, self.caller).map(|()| outcome),
            Ok(None) => Ok(outcome),
            Err(_) => Ok(format!(
                "the request is stored, but no operator has taken it within {ANSWER_TIMEOUT:?}, so nothing has \
                 happened yet. Check that Fairlead is running. It will then act on the request, which need not \
                 be repeated."
            )),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    DryRun,
    Real,
}

/// Several writes are tried as dry runs first, so that a missing permission cannot leave the action half done.
async fn write_all(cluster: &Cluster, namespace: &str, writes: &[Write]) -> kube::Result<()> {
    if writes.len() > 1 {
        write(cluster, namespace, writes, Mode::DryRun).await?;
    }
    write(cluster, namespace, writes, Mode::Real).await
}

async fn write(cluster: &Cluster, namespace: &str, writes: &[Write], mode: Mode) -> kube::Result<()> {
    let dry_run = mode == Mode::DryRun;
    for Write { resource, name, change } in writes {
        let api = Api::<DynamicObject>::namespaced_with(cluster.client(), namespace, resource);
        let field_manager = Some(COMMAND_MANAGER.to_owned());
        let params = PatchParams { field_manager: field_manager.clone(), dry_run, ..PatchParams::default() };
        match change {
            Change::Merge(patch) => api.patch(name, &params, &Patch::Merge(patch)).await?,
            Change::Json(patch) => {
                let patch = serde_json::from_value(patch.clone()).map_err(kube::Error::SerdeError)?;
                api.patch(name, &params, &Patch::<()>::Json(patch)).await?
            }
            Change::Create(object) => {
                let object = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
                api.create(&PostParams { field_manager, dry_run }, &object).await?
            }
        };
    }
    Ok(())
}

fn ensure_not_refused(
    before: &Subject,
    after: &Subject,
    action: &Action,
    caller: &Caller,
) -> Result<(), ActError> {
    if let Some(why) = after.refused_rollback().filter(|_| matches!(action, Action::Rollback { .. })) {
        return Err(ActError::Refused(format!("{}: {why}", after.name())));
    }
    let is_new = |request: &RecordedRequest| request.by == caller.name && !before.refused().contains(request);
    if after.refused().iter().any(is_new) {
        return Err(ActError::Refused(format!(
            "{} has moved on, so the request no longer applied and was refused. Look at it again.",
            after.name()
        )));
    }
    Ok(())
}

/// The rollout, once its status has answered every request. `None` if it is gone.
async fn wait_for_status(
    cluster: &Cluster,
    namespace: &str,
    name: &Name,
) -> Result<Option<Subject>, Elapsed> {
    let reader = RolloutReader::new(cluster, Some(namespace), ReadMode::List);
    let poll = async {
        loop {
            if let Ok(listed) = reader.read().await {
                let subject = listed.find(name).ok()??;
                if subject.unanswered().is_none() {
                    return Some(subject.clone());
                }
            }
            tokio::time::sleep(ANSWER_INTERVAL).await;
        }
    };
    tokio::time::timeout(ANSWER_TIMEOUT, poll).await
}
