//! A hub and an operator in memory, around the real step function and the real per-cluster code.

mod cluster;
mod drift;
mod failures;
mod gateway;
mod identity;
mod overrides;
mod polling;
mod promotion;
mod replicas;
mod rollbacks;
mod service;
mod simulation;
mod size;
mod steps;
mod succession;
mod transitions;
mod waves;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_api::fleet::{
    Approval, ClusterIdentity, ClusterKind, ClusterState, ExpediteRequest, FleetRolloutSpec, FleetRunSpec,
    Hold, MemberRef, Phase, Reason, Request, RollbackRequest, RunRequest, SkipRequest, Wait,
};
use fairlead_runtime::Key;
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::cluster::{Api, Cluster, FIRST, ROLLING, WatchedState, is_bad};
use super::*;
use crate::{members::Id, record::stored_time, target, task_store::TaskStore};

/// A member's object on the hub.
#[derive(Clone, Debug)]
struct Registration {
    object: MemberRef,
    /// The index of its cluster.
    cluster: usize,
    address: String,
    ring: String,
    is_paused: bool,
    created_at: Timestamp,
}

/// What is lost in a crash.
#[derive(Default)]
struct Process {
    timers: Timers,
    tasks: TaskStore,
    /// When each member is read next. A change from this watched state makes it due at once.
    due: HashMap<String, (Timestamp, WatchedState)>,
    /// The members that have said which cluster they are, by UID.
    identities: HashMap<String, Arc<Identity>>,
    /// The members that have lost their replica and wait for the next, by UID.
    moving: HashSet<String>,
}

/// A change of a Deployment's value by Fairlead.
struct Change {
    cluster: usize,
    task: Arc<ClusterTask>,
}

struct Bench {
    spec: FleetRolloutSpec,
    /// What a source offers, if the spec names no version.
    offered: Option<String>,
    hold: Option<Hold>,
    gates: Vec<Gate>,
    upstream: Option<Upstream>,
    clusters: Vec<Cluster>,
    members: Vec<Registration>,
    /// Whether the hub may read the Leases of the members' API servers.
    reads_leases: bool,
    record: Record,
    /// The FleetRuns' specs, by number.
    requests: BTreeMap<u32, FleetRunSpec>,
    /// The latest run's message.
    message: String,
    /// The final status of each earlier run.
    ended: Vec<FleetRunStatus>,
    process: Process,
    writes: Vec<Change>,
    now: Timestamp,
    uids: usize,
    /// How long each poll waits for its turn.
    queue_wait: Duration,
    /// Whether each observation, with its task, must come through a link between replicas unchanged.
    checks_encoding: bool,
}

impl Bench {
    /// Clusters are named `RING-NUMBER`.
    fn new(names: &[&str], mut spec: Value) -> Self {
        let defaults = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "timeout": "60s", "gracePeriod": "2s" });
        for (field, value) in defaults.as_object().unwrap() {
            spec.as_object_mut().unwrap().entry(field).or_insert(value.clone());
        }
        if spec["targets"].is_array() {
            spec["target"] = Value::Null;
        }
        let mut bench = Self {
            spec: serde_json::from_value(spec).unwrap(),
            offered: None,
            hold: None,
            gates: Vec::new(),
            upstream: None,
            clusters: Vec::new(),
            members: Vec::new(),
            reads_leases: true,
            record: Record::default(),
            requests: BTreeMap::new(),
            message: String::new(),
            ended: Vec::new(),
            process: Process::default(),
            writes: Vec::new(),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            uids: 0,
            queue_wait: Duration::ZERO,
            checks_encoding: true,
        };
        names.iter().for_each(|name| bench.join(name));
        bench
    }

    /// Adds a new cluster, and registers it.
    fn join(&mut self, name: &str) {
        self.clusters.push(Cluster::new(name));
        self.register(name, name, name);
    }

    /// Registers an existing cluster under a name, whose ring is its label.
    fn register(&mut self, name: &str, cluster: &str, address: &str) {
        let object = MemberRef {
            kind: ClusterKind::SveltosCluster,
            namespace: "shop".into(),
            name: name.into(),
            uid: self.uid(),
        };
        self.members.push(Registration {
            object,
            cluster: self.clusters.iter().rposition(|other| other.name == cluster).unwrap(),
            address: address.into(),
            ring: name.split('-').next().unwrap().into(),
            is_paused: false,
            created_at: self.now,
        });
    }

    fn uid(&mut self) -> String {
        self.uids += 1;
        format!("{:036}", self.uids)
    }

    fn unregister(&mut self, name: &str) {
        self.members.retain(|member| member.object.name != name);
    }

    /// As onto a new hub: every object has a new UID, and none has a status.
    fn restore(&mut self, record: Record, requests: BTreeMap<u32, FleetRunSpec>) {
        for index in 0..self.members.len() {
            self.members[index].object.uid = self.uid();
        }
        self.record = record;
        self.requests = requests;
        self.process = Process::default();
    }

    fn cluster(&mut self, name: &str) -> &mut Cluster {
        self.clusters.iter_mut().find(|cluster| cluster.name == name).unwrap()
    }

    /// The spec's first target.
    fn target(&mut self) -> &mut fairlead_api::fleet::Target {
        self.spec.target.iter_mut().chain(&mut self.spec.targets).next().unwrap()
    }

    fn label(&mut self, name: &str, ring: &str) {
        self.members.iter_mut().find(|member| member.object.name == name).unwrap().ring = ring.into();
    }

    /// Sets a cluster's value by hand.
    fn edit(&mut self, name: &str, value: &str) {
        let now = self.now;
        self.cluster(name).web().set(value, "kubectl", now);
    }

    fn release(&mut self, version: &str) {
        self.spec.release.version = Some(version.into());
    }

    /// Releases each in turn, and lets its run end.
    fn release_all(&mut self, versions: &[&str]) {
        for version in versions {
            self.release(version);
            self.run_until(|bench| {
                bench
                    .record
                    .head
                    .run
                    .as_ref()
                    .is_some_and(|run| run.version == *version && run.phase.is_over())
            });
            self.run_for(2);
        }
    }

    fn run(&self) -> &Run {
        self.record.head.run.as_ref().unwrap()
    }

    fn requests(&mut self) -> &mut FleetRunSpec {
        self.requests.entry(self.run().number).or_default()
    }

    fn approve(&mut self, wave: &str) {
        self.requests().approvals.push(Approval { wave: wave.into(), ..Approval::default() });
    }

    fn request(&self) -> Request {
        Request { by: "kim".into(), at: Some(stored_time(self.now)), reason: String::new() }
    }

    fn retry(&mut self) {
        self.requests().retry = Some(self.request());
    }

    fn roll_back(&mut self, to: Option<&str>) {
        let request = RollbackRequest { request: self.request(), to: to.map(Into::into), to_original: false };
        self.requests().rollback = Some(request);
    }

    fn expedite(&mut self, version: &str, skip: &[Wait]) {
        let expedite =
            ExpediteRequest { request: self.request(), version: version.into(), skip: skip.to_vec() };
        self.requests().requests.push(RunRequest { expedite: Some(expedite), ..RunRequest::default() });
    }

    fn skip(&mut self, cluster: &str) {
        let skip = SkipRequest { request: self.request(), cluster: cluster.into() };
        self.requests().requests.push(RunRequest { skip: Some(skip), ..RunRequest::default() });
    }

    fn pause(&mut self, name: &str, is_paused: bool) {
        self.members.iter_mut().find(|member| member.object.name == name).unwrap().is_paused = is_paused;
    }

    /// The member's replica is lost, with all that it knew. The member is silent until it is taken out of `moving`.
    fn lose_replica(&mut self, member: usize) {
        let object = &self.members[member].object;
        let name = Id::from(object).fleet_name();
        self.process.tasks.restart(&name);
        self.process.due.remove(&name);
        self.process.identities.remove(&object.uid);
        self.process.moving.insert(object.uid.clone());
    }

    fn entry(&self, name: &str) -> &ClusterRecord {
        self.record.clusters.iter().filter(|cluster| cluster.name() == name).last().unwrap()
    }

    fn state(&self, name: &str) -> ClusterState {
        self.entry(name).progress.state
    }

    /// Each cluster's value, in the order in which they joined.
    fn values(&self) -> String {
        Vec::from_iter(self.clusters.iter().map(Cluster::value)).join(" ")
    }

    /// The names of the clusters that were written, from this write on.
    fn written(&self, from: usize) -> String {
        Vec::from_iter(self.writes[from..].iter().map(|write| &*self.clusters[write.cluster].name)).join(" ")
    }

    fn inputs(&mut self) -> Inputs {
        let mut inputs =
            Inputs::new(Rules::new(&Key::new("", Some("shop"), "web"), self.spec.clone()), self.now);
        for Registration { object, cluster: index, address, ring, is_paused, created_at } in &self.members {
            let cluster = &self.clusters[*index];
            let is_moving = self.process.moving.contains(&object.uid);
            if !cluster.is_hung && !is_moving {
                self.process.identities.entry(object.uid.clone()).or_insert_with(|| {
                    let stored =
                        ClusterIdentity { system: Some(cluster.system.clone()), address: address.clone() };
                    let instance = self.reads_leases.then(|| format!("{index}-{}", cluster.restarts));
                    Arc::new(Identity { stored, instance, since: self.now })
                });
            }
            let identity = self.process.identities.get(&object.uid).cloned();
            inputs.add_member(Member {
                object: object.clone(),
                created_at: Some(*created_at),
                labels: Arc::new([("ring".to_owned(), ring.clone())].into()),
                reach: match identity {
                    _ if *is_paused => Reach::Paused("it is paused".into()),
                    Some(_) => Reach::Up,
                    None => Reach::Connecting,
                },
                identity,
                latency: Duration::ZERO,
                is_backlogged: is_moving,
                last_command: None,
            });
        }
        inputs.release = self.spec.release.version.clone().or(self.offered.clone());
        inputs.holds.extend(self.hold.clone());
        inputs.observations = self.process.tasks.observations();
        inputs.last_run_number = self.requests.keys().copied().max().unwrap_or(0);
        let latest = self.record.head.run.as_ref().map_or(0, |run| run.number);
        let requests = self.requests.range(latest.saturating_sub(1)..=latest);
        inputs.requests = requests.map(|(number, spec)| (*number, spec.clone())).collect();
        inputs.gates.clone_from(&self.gates);
        inputs.upstream.clone_from(&self.upstream);
        inputs.adjust_holds(self.record.head.run.as_ref());
        inputs
    }

    fn dispatch_tasks(&mut self, record: &Record, inputs: &Inputs) {
        for (member, change) in self.process.tasks.replace(tasks(record, inputs, None), inputs.now) {
            if change == crate::task_store::Change::NeedsPass {
                self.process.due.remove(&member);
            }
        }
    }

    /// One pass of the hub. Returns its writes.
    fn pass(&mut self) -> Vec<Write> {
        let inputs = self.inputs();
        let step = step(&self.record, &inputs, &mut self.process.timers);
        let mut record = std::mem::take(&mut self.record);
        step.writes.iter().for_each(|write| record.apply(write.clone()));
        self.dispatch_tasks(&record, &inputs);
        self.record = record;
        self.message = step.message;
        self.ended.extend(step.ended.map(|(_, report)| report));
        step.writes
    }

    /// Carries out one member's task, if that is due. Returns whether the hub would be woken.
    fn read(&mut self, member: usize) -> bool {
        let Registration { object, cluster: index, is_paused, .. } = &self.members[member];
        let name = Id::from(object).fleet_name();
        let cluster = &mut self.clusters[*index];
        let Some((task, state)) = self.process.tasks.task(&name) else { return false };
        let is_early = self
            .process
            .due
            .get(&name)
            .is_some_and(|(due, watched)| self.now < *due && *watched == cluster.watched_state(self.now));
        let is_identified = self.process.identities.contains_key(&object.uid)
            && task.system.as_ref() == Some(&cluster.system);
        if cluster.is_hung || *is_paused || is_early || !is_identified || task.member.uid != object.uid {
            return false;
        }
        let before =
            cluster.deployments.get(&task.targets[0].name).map(|deployment| deployment.value.clone());
        let api = Api { cluster: RefCell::new(cluster), task: &task, now: self.now };
        let observed = target::observe(&api, &task, &mut state.state.try_lock().unwrap(), self.queue_wait)
            .now_or_never();
        let (mut observation, interval) = observed.unwrap().unwrap();
        match (&cluster.forced, &mut observation.outcome, &cluster.checks) {
            (Some(forced), outcome, _) => *outcome = forced.clone(),
            // No check gives these verdicts, so they stand for what the Pods do.
            (_, Outcome::Seen(target), Some(verdict @ (Verdict::Progressing(_) | Verdict::Scaling(_))))
                if task.goal == Goal::Release =>
            {
                target.verdict = verdict.clone();
            }
            _ => {}
        }
        if before.as_ref()
            != cluster.deployments.get(&task.targets[0].name).map(|deployment| &deployment.value)
        {
            self.writes.push(Change { cluster: *index, task: task.clone() });
        }
        self.process
            .due
            .insert(name.clone(), (self.now + interval + self.queue_wait, cluster.watched_state(self.now)));
        if self.checks_encoding {
            let decoded: Observation =
                serde_json::from_str(&serde_json::to_string(&observation).unwrap()).unwrap();
            assert_eq!(decoded, observation);
        }
        self.process.tasks.set_observation(&name, observation)
    }

    /// Advances the clock by `seconds`, and returns the phase. The hub takes a step only when the real one would.
    fn run_for(&mut self, seconds: u64) -> Phase {
        let mut is_due = true;
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.clusters.iter_mut().for_each(Cluster::count_served);
            if is_due {
                self.settle();
            }
            let mut has_changed = false;
            for member in 0..self.members.len() {
                has_changed |= self.read(member);
            }
            if has_changed {
                self.settle();
            }
            if is_due || has_changed {
                let inputs = self.inputs();
                is_due = has_running_timer(&self.record, &inputs);
            }
        }
        self.run().phase
    }

    /// Takes steps until one writes nothing.
    fn settle(&mut self) {
        assert!((0..500).any(|_| self.pass().is_empty()), "the steps never end: {:#?}", self.pass());
    }

    /// Runs until `predicate` is true, and returns how many seconds that took.
    fn run_until(&mut self, predicate: impl Fn(&Self) -> bool) -> u64 {
        for seconds in 1..1000 {
            self.run_for(1);
            if predicate(self) {
                return seconds;
            }
        }
        panic!("{}", json!(self.record.report()))
    }

    #[track_caller]
    fn assert_message(&self, reason: Reason, text: &str) {
        assert!(
            self.run().reason == reason && self.message.contains(text),
            "{}: {}",
            self.run().reason,
            self.message
        );
    }
}

/// The waves `canary` and `prod`, each with more fields.
fn two_waves(mut canary: Value, mut prod: Value) -> Value {
    canary["name"] = "canary".into();
    canary["selector"] = json!({ "matchLabels": { "ring": "canary" } });
    prod["name"] = "prod".into();
    json!({ "waves": [canary, prod] })
}

fn three_clusters(canary: Value, prod: Value) -> Bench {
    Bench::new(&["canary-1", "prod-1", "prod-2"], two_waves(canary, prod))
}

/// The fleet has 1, the canary has verified 2, and production waits for its approval.
fn awaiting_approval() -> Bench {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.spec.waves[1].approval = true;
    bench.release("2");
    bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
    assert_eq!(bench.values(), "2 1 1");
    bench
}
