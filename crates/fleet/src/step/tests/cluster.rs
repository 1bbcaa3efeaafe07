//! A member cluster in memory, behind the API that the real per-cluster code uses. Its Deployments have one Pod each.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use fairlead_api::fleet::{Before, EarlierRate, Target};
use fairlead_health::{Observed, Pod, Pods, Revision, Snapshot, Workload};
use fairlead_runtime::Error;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::core::Status;
use serde_json::{Value, json};

use super::gateway::{CANARY, Gateway};
use crate::{
    step::{BeforeTask, ClusterTask, Goal, Outcome, Verdict},
    tags::split_digest,
    target::{
        BeforeOutcome, Change, CheckResults, CheckStates, Field, MemberApi, Object, Part, Read, Right,
        Subject, Unresolved,
    },
};

/// Each Deployment's version, its readiness and its restarts.
pub(super) type WatchedState = Vec<(u32, bool, usize)>;

/// What a Deployment runs at first.
pub(super) const FIRST: &str = "0";
/// How long a healthy Pod takes to be ready, in seconds.
pub(super) const ROLLING: i64 = 2;

/// How long a Job ahead of a write runs.
pub(super) const JOB_SECONDS: i64 = 3;

/// A value such as `2-bad-prod` crash-loops in that ring, or with `all` everywhere.
pub(super) fn is_bad(value: &str, ring: &str) -> bool {
    split_digest(value).0.split_once("-bad-").is_some_and(|(_, place)| place == ring || place == "all")
}

#[derive(Clone, Debug)]
pub(super) struct Deployment {
    pub(super) value: String,
    /// When the value was set.
    pub(super) since: Timestamp,
    pub(super) has_sidecar: bool,
    /// A value with which this Deployment alone crash-loops.
    pub(super) crashes_with: Option<String>,
    /// Tells apart the images that have had one tag.
    pub(super) build: &'static str,
    /// When its container last exited once and came back.
    pub(super) restarts: Vec<Timestamp>,
    manager: String,
    annotations: BTreeMap<String, Value>,
    pub(super) revision: u32,
    version: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Cluster {
    /// The name of its first member, `RING-NUMBER`.
    pub(super) name: String,
    pub(super) ring: String,
    /// The UID of its `kube-system`.
    pub(super) system: String,
    /// `web`, and `api` for a rollout whose target is edited.
    pub(super) deployments: BTreeMap<String, Deployment>,
    pub(super) gateway: Gateway,
    /// How often its API server has restarted.
    pub(super) restarts: u32,
    pub(super) is_hung: bool,
    pub(super) is_read_only: bool,
    /// Replaces the outcome of each observation.
    pub(super) forced: Option<Outcome>,
    /// The verdict of the checks, if not a pass.
    pub(super) checks: Option<Verdict>,
    /// The status code with which a write to `api` fails.
    pub(super) refuses_api: Option<u16>,
    /// The digest that the cluster's registry gives for any tag.
    pub(super) registry_digest: Option<&'static str>,
    /// Every Job that was ever created ahead of a write.
    pub(super) jobs: Vec<JobRun>,
}

#[derive(Clone, Debug)]
pub(super) struct JobRun {
    pub(super) name: String,
    pub(super) run_id: String,
    pub(super) since: Timestamp,
    pub(super) is_deleted: bool,
}

impl Deployment {
    pub(super) fn new() -> Self {
        Self {
            value: FIRST.into(),
            since: Timestamp::from_second(1).unwrap(),
            has_sidecar: false,
            crashes_with: None,
            build: "first",
            restarts: Vec::new(),
            manager: "kubectl".into(),
            annotations: BTreeMap::new(),
            revision: 1,
            version: 1,
        }
    }

    pub(super) fn set(&mut self, value: &str, manager: &str, now: Timestamp) {
        if self.value != value {
            self.value = value.to_owned();
            self.since = now;
            self.restarts.clear();
            self.manager = manager.to_owned();
            self.revision += 1;
        }
        self.version += 1;
    }

    fn is_bad(&self, ring: &str) -> bool {
        is_bad(&self.value, ring) || self.crashes_with.as_ref() == Some(&self.value)
    }

    pub(super) fn is_ready(&self, ring: &str, now: Timestamp) -> bool {
        !self.is_bad(ring) && now.as_second() - self.since.as_second() >= ROLLING
    }

    fn image(&self) -> String {
        if self.value.is_empty() { "web".into() } else { format!("web:{}", self.value) }
    }

    pub(super) fn manifest(&self, name: &str, ring: &str, now: Timestamp) -> Value {
        let mut containers = vec![json!({ "name": "app", "image": self.image() })];
        containers.extend(self.has_sidecar.then(|| json!({ "name": "proxy", "image": "proxy:1" })));
        let template =
            json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": containers } });
        let owned = json!({ "f:spec": { "f:template": { "f:spec": { "f:containers": { r#"k:{"name":"app"}"#: { "f:image": {} } } } } } });
        let ready = u8::from(self.is_ready(ring, now));
        let conditions = json!([
            { "type": "Available", "status": if ready == 1 { "True" } else { "False" } },
            { "type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable" },
        ]);
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {
                "name": name, "namespace": "shop", "uid": name, "generation": self.revision,
                "resourceVersion": self.version.to_string(), "annotations": self.annotations,
                "managedFields": [{ "manager": self.manager, "fieldsV1": owned }],
            },
            "spec": { "replicas": 1, "selector": {}, "template": template },
            "status": {
                "observedGeneration": self.revision, "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready,
                "availableReplicas": ready, "conditions": conditions,
            },
        })
    }

    fn pods(&self, name: &str, uid: &str, ring: &str, now: Timestamp) -> Pods {
        let id = format!("{name}-{}", self.revision);
        let owned_by =
            |uid: &str| json!([{ "apiVersion": "", "kind": "", "name": "", "uid": uid, "controller": true }]);
        let labels = json!({ "pod-template-hash": self.revision.to_string() });
        let metadata = json!({ "name": id, "uid": id, "labels": labels, "ownerReferences": owned_by(uid) });
        let set = json!({ "revision": self.revision, "metadata": metadata });
        let is_ready = self.is_ready(ring, now);
        let exit =
            |at: Timestamp| json!({ "terminated": { "exitCode": 1, "startedAt": at, "finishedAt": at } });
        let started = self.restarts.last().copied().unwrap_or(self.since);
        let pulled = format!("web@sha256:{}-{}", self.value, self.build);
        let mut container = json!({ "name": "app", "image": "", "imageID": pulled, "ready": is_ready, "restartCount": self.restarts.len() });
        container["state"] = json!({ "running": { "startedAt": started } });
        container["lastState"] = self.restarts.last().map_or(json!({}), |at| exit(*at));
        if self.is_bad(ring) {
            container["state"] = json!({ "waiting": { "reason": "CrashLoopBackOff" } });
            container["lastState"] = exit(self.since);
            // Releases with the same flaw exit alike.
            container["lastState"]["terminated"]["exitCode"] =
                json!(if self.value.contains("alike") { 1 } else { 2 + self.revision });
        }
        let pod = json!({
            "metadata": { "name": id, "uid": id, "ownerReferences": owned_by(&id) },
            "spec": { "containers": [{ "name": "app", "image": self.image() }] },
            "status": {
                "phase": "Running", "startTime": self.since, "containerStatuses": [container],
                "conditions": [{ "type": "Ready", "status": if is_ready { "True" } else { "False" } }],
            },
        });
        let pod: core::Pod = serde_json::from_value(pod).unwrap();
        Pods {
            revisions: Vec::from_iter(Revision::new(serde_json::from_value(set).unwrap())),
            pods: vec![Pod::from(pod)],
        }
    }
}

impl Cluster {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ring: name.split('-').next().unwrap().into(),
            system: name.into(),
            deployments: ["web", "api"].map(|name| (name.to_owned(), Deployment::new())).into(),
            gateway: Gateway::new(),
            restarts: 0,
            is_hung: false,
            is_read_only: false,
            forced: None,
            checks: None,
            refuses_api: None,
            registry_digest: Some("a"),
            jobs: Vec::new(),
        }
    }

    pub(super) fn web(&mut self) -> &mut Deployment {
        self.deployments.get_mut("web").unwrap()
    }

    pub(super) fn api(&mut self) -> &mut Deployment {
        self.deployments.get_mut("api").unwrap()
    }

    pub(super) fn value(&self) -> &str {
        &self.deployments["web"].value
    }

    /// A value that changes whenever a watch on a Deployment would send an event.
    pub(super) fn watched_state(&self, now: Timestamp) -> WatchedState {
        let state = |one: &Deployment| (one.version, one.is_ready(&self.ring, now), one.restarts.len());
        let others = (self.gateway.version, false, 0);
        self.deployments.values().chain(&self.gateway.canary).map(state).chain([others]).collect()
    }
}

/// One task's view of a cluster.
pub(super) struct Api<'a> {
    pub(super) cluster: RefCell<&'a mut Cluster>,
    pub(super) task: &'a ClusterTask,
    pub(super) now: Timestamp,
}

fn refusal(code: u16, reason: &str, message: &str) -> Error {
    kube::Error::Api(Status::failure(message, reason).with_code(code).boxed()).into()
}

impl MemberApi for Api<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn namespace(&self) -> &str {
        "shop"
    }

    fn rollout(&self) -> &str {
        "web"
    }

    async fn get(&self, target: &Target) -> Result<Option<Value>, Error> {
        let cluster = self.cluster.borrow();
        let name = &target.name;
        Ok(cluster.deployments.get(name).map(|deployment| deployment.manifest(name, &cluster.ring, self.now)))
    }

    async fn similar_names(&self, target: &Target) -> String {
        fairlead_api::text::suggest(
            &target.name,
            self.cluster.borrow().deployments.keys().map(String::as_str),
        )
    }

    async fn patch(&self, target: &Target, patch: &Value, dry_run: bool) -> Result<Value, Error> {
        let mut cluster = self.cluster.borrow_mut();
        let name = &target.name;
        if cluster.is_read_only {
            return Err(refusal(500, "InternalError", "a webhook is down"));
        }
        if let Some(code) = cluster.refuses_api.filter(|_| name == "api" && !dry_run) {
            return Err(refusal(code, "Refused", "a webhook has refused it"));
        }
        let mut deployment = cluster.deployments[name].clone();
        assert_eq!(patch["metadata"]["resourceVersion"], deployment.version.to_string());
        deployment
            .annotations
            .extend(patch["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
        let image = patch.pointer("/spec/template/spec/containers/0/image").and_then(Value::as_str);
        let value =
            image.map_or(&*deployment.value, |image| image["web".len()..].trim_start_matches(':')).to_owned();
        deployment.set(&value, crate::COMPONENT, self.now);
        let manifest = deployment.manifest(name, &cluster.ring, self.now);
        if !dry_run {
            cluster.deployments.insert(name.clone(), deployment);
        }
        Ok(manifest)
    }

    async fn read(&self, object: &Object) -> Result<Read, Error> {
        let cluster = self.cluster.borrow();
        let name = &object.target.name;
        let pods_of =
            |deployment: &Deployment, name, uid| deployment.pods(name, uid, &cluster.ring, self.now);
        let own = cluster.deployments.get(name).or(cluster.gateway.canary.as_ref());
        let uid = object.json["metadata"]["uid"].as_str().unwrap();
        let mut pods = own.map(|own| pods_of(own, name, uid)).unwrap_or_default();
        if name == "web" && cluster.gateway.has_canary() {
            pods.revisions.extend(pods_of(&Deployment::new(), CANARY, CANARY).revisions);
        }
        let observed = Observed::Workload(Box::new(Workload::new(&object.json).unwrap()), Ok(pods));
        Ok(Read::new(Snapshot::Workload(observed)))
    }

    fn resync_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(600))
    }

    async fn missing_rights(&self, _: &[Read], _: &mut HashSet<Right>) -> Result<Option<String>, Error> {
        Ok(None)
    }

    async fn resolve_digest(&self, _: &Object, _: &Field, _: &str) -> Result<String, Unresolved> {
        let digest = self.cluster.borrow().registry_digest.map(|name| format!("sha256:{name}"));
        digest.ok_or(Unresolved { why: "the registry answered 404".into(), retry_after: Duration::ZERO })
    }

    async fn run_before(
        &self,
        task: &BeforeTask,
        job: &Before,
        may_create: bool,
    ) -> Result<BeforeOutcome, Error> {
        let mut cluster = self.cluster.borrow_mut();
        let is_own = |run: &&mut JobRun| run.name == job.name && run.run_id == task.run_id && !run.is_deleted;
        let ring = cluster.ring.clone();
        Ok(match cluster.jobs.iter_mut().find(is_own) {
            Some(run) if self.now.as_second() - run.since.as_second() < JOB_SECONDS => BeforeOutcome::Running,
            Some(_) if is_bad(job.job.image.as_ref().unwrap(), &ring) => {
                BeforeOutcome::Failed("failed with exit code 1".into())
            }
            Some(_) => BeforeOutcome::Passed,
            None if may_create => {
                let run = JobRun {
                    name: job.name.clone(),
                    run_id: task.run_id.clone(),
                    since: self.now,
                    is_deleted: false,
                };
                cluster.jobs.push(run);
                BeforeOutcome::Running
            }
            None => BeforeOutcome::Absent("waits".into()),
        })
    }

    async fn cancel_before(&self, _: &BeforeTask, _: &Before) -> Result<(), Error> {
        Ok(())
    }

    async fn unused_value(&self, _: &[Object], _: &[Read]) -> Option<String> {
        None
    }

    async fn get_part(&self, part: Part, _: &str, name: &str) -> Result<Option<Value>, Error> {
        Ok(self.cluster.borrow().part(part, name, self.now))
    }

    async fn is_namespace_gone(&self, _: &str) -> bool {
        false
    }

    async fn list_parts(&self, part: Part, _: &str, labels: &str) -> Result<Vec<Value>, Error> {
        let Some((_, service)) = labels.split_once('=').filter(|_| part == Part::EndpointSlice) else {
            return Ok(Vec::new());
        };
        let pods = self.cluster.borrow().endpoints(service, self.now).into_iter();
        let endpoints = Vec::from_iter(pods.map(|pod| json!({ "targetRef": { "name": pod } })));
        Ok(vec![json!({ "ports": [{}], "endpoints": endpoints })])
    }

    async fn change_part(&self, change: &Change, _: &str, dry_run: bool) -> Result<(), Error> {
        let mut cluster = self.cluster.borrow_mut();
        // As if the operator had died between two changes of one pass.
        if cluster.refuses_api.is_some()
            && matches!(
                change,
                Change::Create(Part::Service, _) | Change::Delete { part: Part::Deployment, .. }
            )
        {
            return Err(refusal(500, "InternalError", "the request was lost"));
        }
        if !dry_run {
            cluster.gateway.change(change, self.now);
        }
        Ok(())
    }

    async fn prepare_checks(&self, _: &[String]) -> Result<Result<Vec<EarlierRate>, Outcome>, Error> {
        Ok(Ok(Vec::new()))
    }

    async fn check(&self, _: &mut CheckStates, _: &Subject) -> Result<CheckResults, Error> {
        assert_eq!(self.task.goal, Goal::Release);
        Ok(CheckResults { worst: self.cluster.borrow().checks.clone(), jobs_passed: false })
    }

    async fn trigger(&self, _: &Object, _: &Read) -> Result<(), Error> {
        Ok(())
    }

    async fn unblock(&self, _: &Object, _: &Read) -> Result<(), Error> {
        Ok(())
    }
}
