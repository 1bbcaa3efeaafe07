//! What a task needs of its cluster, and how a [`Connection`] provides that.

use std::{collections::HashSet, time::Duration};

use fairlead_api::fleet::{Before, EarlierRate, Target};
use fairlead_runtime::{Error, View};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::PartialObjectMeta,
};
use serde_json::Value;

use super::{
    checks::{CheckResults, CheckStates, Subject},
    connection::{Connection, resource},
    digests::Unresolved,
    field::{Field, Object},
    jobs::BeforeOutcome,
    parts::{Change, Part},
    review,
    rights::Right,
    snapshot::Read,
};
use crate::{
    COMPONENT,
    lists::collection,
    step::{BeforeTask, Goal, Outcome},
};

/// One cluster, as one task sees it. The simulation in `step/tests` has its own implementation.
pub(crate) trait MemberApi {
    fn now(&self) -> Timestamp;

    fn namespace(&self) -> &str;

    /// The FleetRollout's name.
    fn rollout(&self) -> &str;

    async fn get(&self, target: &Target) -> Result<Option<Value>, Error>;

    /// A sentence that suggests another name for a target that does not exist. It may be empty.
    async fn similar_names(&self, target: &Target) -> String;

    /// Applies a merge patch, and returns the object as it is then.
    async fn patch(&self, target: &Target, patch: &Value, dry_run: bool) -> Result<Value, Error>;

    /// Reads all that the object's health depends on.
    async fn read(&self, object: &Object) -> Result<Read, Error>;

    /// When to read again although no watch has fired. `None` unless a change of anything that was read will run the task.
    fn resync_interval(&self) -> Option<Duration>;

    /// Asks for every right that the run or its rollback may need, and explains all that are missing at once.
    async fn missing_rights(
        &self,
        reads: &[Read],
        granted: &mut HashSet<Right>,
    ) -> Result<Option<String>, Error>;

    /// The digest of the task's tag.
    async fn resolve_digest(
        &self,
        object: &Object,
        field: &Field,
        repository: &str,
    ) -> Result<String, Unresolved>;

    /// The outcome of a Job of `spec.before`. With `may_create`, a Job that does not exist is created first.
    async fn run_before(
        &self,
        task: &BeforeTask,
        job: &Before,
        may_create: bool,
    ) -> Result<BeforeOutcome, Error>;

    /// Keeps a Job of `spec.before` from starting, unless it has started already.
    async fn cancel_before(&self, task: &BeforeTask, job: &Before) -> Result<(), Error>;

    /// A message, if a deployer has applied the release and a field of free text has had no effect.
    async fn unused_value(&self, objects: &[Object], reads: &[Read]) -> Option<String>;

    /// Tries what the checks and the Jobs will need, and counts the earlier events of these Pods. The inner error is
    /// what keeps the cluster from beginning.
    async fn prepare_checks(&self, pods: &[String]) -> Result<Result<Vec<EarlierRate>, Outcome>, Error>;

    async fn check(&self, states: &mut CheckStates, subject: &Subject) -> Result<CheckResults, Error>;

    /// Reads one of the objects that a canary is made of, or that it depends on.
    async fn get_part(&self, part: Part, namespace: &str, name: &str) -> Result<Option<Value>, Error>;

    /// Whether the namespace is known to be deleted or terminating. It is read as the hub's own account.
    async fn is_namespace_gone(&self, namespace: &str) -> bool;

    /// A kind that the cluster does not have has no objects.
    async fn list_parts(&self, part: Part, namespace: &str, labels: &str) -> Result<Vec<Value>, Error>;

    async fn change_part(&self, change: &Change, namespace: &str, dry_run: bool) -> Result<(), Error>;

    /// Asks the object's controller to act, where it would not by itself.
    async fn trigger(&self, object: &Object, read: &Read) -> Result<(), Error>;

    /// Clears what would keep a value that was put back from taking effect.
    async fn unblock(&self, object: &Object, read: &Read) -> Result<(), Error>;
}

impl MemberApi for Connection<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn namespace(&self) -> &str {
        self.namespace
    }

    fn rollout(&self) -> &str {
        self.context.key().name()
    }

    async fn get(&self, target: &Target) -> Result<Option<Value>, Error> {
        let context = self.context_of(target);
        let Some(resource) = resource(context.cluster(), target).await? else { return Ok(None) };
        let namespace = self.namespace_of(target);
        let name = target.name_in(&self.task.member.name);
        self.watch_in(context, &resource, &namespace, &name).await;
        context.cluster().fetch(&View::of(resource), Some(&namespace), &name).await
    }

    async fn similar_names(&self, target: &Target) -> String {
        let name = target.name_in(&self.task.member.name);
        review::similar_names(self.context_of(target).cluster(), target, &self.namespace_of(target), &name)
            .await
    }

    async fn patch(&self, target: &Target, patch: &Value, dry_run: bool) -> Result<Value, Error> {
        let cluster = self.context_of(target).cluster();
        let resource =
            resource(cluster, target).await?.ok_or_else(|| Error::NotServed(target.kind.clone()))?;
        let params = PatchParams { field_manager: Some(COMPONENT.into()), dry_run, ..PatchParams::default() };
        let name = target.name_in(&self.task.member.name);
        let request =
            collection(&resource, &self.namespace_of(target)).patch(&name, &params, &Patch::Merge(patch))?;
        Ok(serde_json::from_slice(&cluster.request(request).await?).map_err(kube::Error::SerdeError)?)
    }

    async fn read(&self, object: &Object) -> Result<Read, Error> {
        self.snapshot(object).await
    }

    fn resync_interval(&self) -> Option<Duration> {
        self.time_to_resync()
    }

    async fn missing_rights(
        &self,
        reads: &[Read],
        granted: &mut HashSet<Right>,
    ) -> Result<Option<String>, Error> {
        self.review_rights(reads, granted).await
    }

    async fn resolve_digest(
        &self,
        object: &Object,
        field: &Field,
        repository: &str,
    ) -> Result<String, Unresolved> {
        self.resolve_in_registry(object, field, repository).await
    }

    async fn run_before(
        &self,
        task: &BeforeTask,
        job: &Before,
        may_create: bool,
    ) -> Result<BeforeOutcome, Error> {
        self.before_job(task, job, may_create).await
    }

    async fn cancel_before(&self, task: &BeforeTask, job: &Before) -> Result<(), Error> {
        self.delete_unstarted(task, job).await
    }

    async fn unused_value(&self, objects: &[Object], reads: &[Read]) -> Option<String> {
        self.explain_unused_value(objects, reads).await
    }

    async fn prepare_checks(&self, pods: &[String]) -> Result<Result<Vec<EarlierRate>, Outcome>, Error> {
        self.preflight_checks(pods).await
    }

    async fn check(&self, states: &mut CheckStates, subject: &Subject) -> Result<CheckResults, Error> {
        let checked = self.is_replaced.run_until_cancelled(self.run_checks(states, subject)).await;
        checked.unwrap_or_else(|| Err(Error::Behind("the cluster's task".into())))
    }

    async fn get_part(&self, part: Part, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        if part != Part::Service {
            self.watch(&part.resource(), namespace, name).await;
        }
        match self.context.cluster().fetch(&View::of(part.resource()), Some(namespace), name).await {
            Err(Error::NotServed(_)) => Ok(None),
            fetched => fetched,
        }
    }

    async fn is_namespace_gone(&self, namespace: &str) -> bool {
        let found = self
            .as_operator
            .cluster()
            .fetch_by_list(&View::<PartialObjectMeta<Namespace>>::all(), None, namespace)
            .await;
        found.is_ok_and(|found| found.is_none_or(|found| found.metadata.deletion_timestamp.is_some()))
    }

    async fn list_parts(&self, part: Part, namespace: &str, labels: &str) -> Result<Vec<Value>, Error> {
        let params = ListParams::default().labels(labels);
        match self.list(&part.resource(), namespace, params, |object: Value| object).await {
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn change_part(&self, change: &Change, namespace: &str, dry_run: bool) -> Result<(), Error> {
        let api = |part: &Part| self.api(&part.resource(), namespace);
        let field_manager = Some(COMPONENT.to_owned());
        match change {
            Change::Create(part, manifest) => {
                let object = serde_json::from_value(manifest.clone())
                    .map_err(|error| Error::Invalid(error.to_string()))?;
                api(part).create(&PostParams { field_manager, dry_run }, &object).await?;
            }
            Change::Patch { part, name, patch } => {
                let params = PatchParams { field_manager, dry_run, ..PatchParams::default() };
                api(part).patch(name, &params, &Patch::Merge(patch)).await?;
            }
            Change::Delete { part, name, uid } => {
                let preconditions = Some(Preconditions { uid: Some(uid.clone()), resource_version: None });
                let params = DeleteParams { preconditions, dry_run, ..DeleteParams::background() };
                api(part).delete(name, &params).await?;
            }
        }
        Ok(())
    }

    async fn trigger(&self, object: &Object, read: &Read) -> Result<(), Error> {
        self.annotate_kustomizations(&read.snapshot).await;
        let Some(mut patch) = object.kind().sync_patch(&object.json, self.task.goal != Goal::Release) else {
            return Ok(());
        };
        patch["metadata"]["resourceVersion"] = object.json["metadata"]["resourceVersion"].clone();
        match self.patch(&object.target, &patch, false).await {
            // The conflicting change runs the task again.
            Err(error) if error.is_conflict() => Ok(()),
            patched => patched.map(drop),
        }
    }

    async fn unblock(&self, object: &Object, read: &Read) -> Result<(), Error> {
        self.clear_obstacles(object, read).await
    }
}
