//! What a step knows besides the record.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use fairlead_api::fleet::{ClusterRecord, FleetRunSpec, Hold, Reason, RecordedRequest, Run, Wait};
use jiff::Timestamp;

use super::{
    ClusterTask, Member, Observation, Outcome, Reach, Removal, Rules, Upstream,
    intent::Intent,
    observation::{Observed, SILENCE_LIMIT},
};

/// About how many requests a task makes in a row, before its first observation.
const REQUESTS_PER_PASS: u32 = 10;

pub(crate) struct Inputs {
    pub(crate) now: Timestamp,
    pub(crate) rules: Rules,
    /// The hub and every member that the rollout may use, selected or not, by UID.
    pub(crate) members: HashMap<String, Member>,
    /// False while a kind of member cannot be listed. A member that is missing then has not left.
    pub(crate) are_members_known: bool,
    /// Whether this process has members that wait to be connected, or tasks that wait to be begun.
    pub(crate) is_backlogged: bool,
    /// The members whose labels are awaited before the plan is made.
    pub(crate) unclassified: Vec<String>,
    /// The release that the spec asks for.
    pub(crate) release: Option<String>,
    /// The source or the person that the release comes from.
    pub(crate) origin: String,
    /// The FleetRollout that must have kept a release first. `None` while a version is pinned.
    pub(crate) upstream: Option<Upstream>,
    pub(crate) gates: Vec<Gate>,
    pub(crate) edits: Edits,
    /// What stops forward writes from outside the spec.
    pub(crate) holds: Vec<Hold>,
    /// By the ID of the cluster's entry.
    pub(crate) observations: HashMap<String, Arc<Observation>>,
    /// The specs of the latest FleetRuns, by number.
    pub(crate) requests: BTreeMap<u32, FleetRunSpec>,
    /// The highest number that a FleetRun is known to have had.
    pub(crate) last_run_number: u32,
}

/// A RolloutGate that names the FleetRollout.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gate {
    pub(crate) name: String,
    pub(crate) is_passing: bool,
    /// `None` allows every release.
    pub(crate) allowed: Option<Vec<String>>,
}

/// What the FleetRollout's metadata says of its edits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    /// The command that last edited the FleetRollout, with a fingerprint of its annotation.
    pub(crate) last_action: Option<(String, RecordedRequest)>,
    /// The annotations that let a release past freezes and gates. Each has its key as the reason.
    pub(crate) bypasses: Vec<RecordedRequest>,
    /// The field manager that last changed the waves.
    pub(crate) waves_manager: String,
}

impl Gate {
    pub(crate) fn lists(&self, version: &String) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(version))
    }

    /// `allowed` applies only to a new release. It keeps no cluster from the fleet's present version.
    pub(crate) fn hold(&self, version: &String, is_new: bool) -> Option<Hold> {
        let why = match self.is_passing {
            false => "is closed".to_owned(),
            true if is_new && !self.lists(version) => format!("does not list {version}"),
            true => return None,
        };
        Some(Hold::new(Reason::Gate, format!("the RolloutGate {} {why}", self.name)).about(&self.name))
    }
}

impl Inputs {
    /// Inputs with the hub as the only member, and without observations or requests.
    pub(crate) fn new(rules: Rules, now: Timestamp) -> Self {
        let mut inputs = Self {
            now,
            rules,
            members: HashMap::new(),
            are_members_known: true,
            is_backlogged: false,
            unclassified: Vec::new(),
            release: None,
            origin: String::new(),
            upstream: None,
            gates: Vec::new(),
            edits: Edits::default(),
            holds: Vec::new(),
            observations: HashMap::new(),
            requests: BTreeMap::new(),
            last_run_number: 0,
        };
        inputs.add_member(Member::hub());
        inputs
    }

    pub(crate) fn add_member(&mut self, member: Member) {
        self.members.insert(member.object.uid.clone(), member);
    }

    pub(super) fn member(&self, cluster: &ClusterRecord) -> Option<&Member> {
        self.members.get(&cluster.member.uid).filter(|_| !cluster.has_left())
    }

    /// Whether the cluster is down, paused or without a member.
    pub(super) fn is_out_of_reach(&self, cluster: &ClusterRecord) -> bool {
        self.member(cluster).is_none_or(|member| matches!(member.reach, Reach::Down(_) | Reach::Paused(_)))
    }

    pub(super) fn is_paused(&self, cluster: &ClusterRecord) -> bool {
        self.member(cluster).is_some_and(|member| matches!(member.reach, Reach::Paused(_)))
    }

    /// Whether the operator's own backlog may be why the cluster has no observation.
    pub(super) fn awaits_operator(&self, cluster: &ClusterRecord) -> bool {
        self.is_backlogged || self.member(cluster).is_some_and(|member| member.is_backlogged)
    }

    /// After this long without an observation, a cluster counts as unreachable and holds up no rollback.
    pub(super) fn silence_limit(&self, cluster: &ClusterRecord) -> Duration {
        SILENCE_LIMIT
            + self.member(cluster).map_or(Duration::ZERO, |member| member.latency * REQUESTS_PER_PASS)
    }

    /// Whether clusters can be selected and put into waves.
    pub(super) fn can_plan(&self) -> bool {
        self.are_members_known && self.rules.problem.is_none()
    }

    /// What stops forward writes in every cluster.
    pub(super) fn hold(&self) -> Option<Hold> {
        self.all_holds().next()
    }

    pub(super) fn all_holds(&self) -> impl Iterator<Item = Hold> {
        let problem = self.rules.problem.iter().map(|problem| Hold::new(Reason::InvalidSpec, problem));
        let pause = self.rules.spec.paused.then(|| Hold::new(Reason::Paused, "spec.paused is set"));
        problem.chain(pause).chain(self.holds.iter().cloned())
    }

    /// Adds the holds that depend on the run's release, and takes away those that it has been told not to wait for.
    pub(crate) fn adjust_holds(&mut self, latest: Option<&Run>) {
        let Some(run) = latest.filter(|run| run.is_going_forward()) else { return };
        let is_new = run.base.as_ref() != Some(&run.version);
        self.holds.extend(self.gates.iter().filter_map(|gate| gate.hold(&run.version, is_new)));
        let upstream =
            self.upstream.as_ref().filter(|upstream| is_new || upstream.has_rolled_back(&run.version));
        self.holds.extend(upstream.and_then(|upstream| upstream.hold(&run.version, self.now)));
        self.holds.retain(|hold| {
            let wait = match hold.reason {
                Reason::Frozen => Wait::Freezes,
                Reason::Gate => Wait::Gates,
                _ => return true,
            };
            !run.expedited.contains(&wait)
        });
    }

    /// The cluster's observation, if it is still valid and was made for the present intent. One for another intent does
    /// not count, since the present intent's write may be on its way.
    fn current_observation(&self, run: &Run, cluster: &ClusterRecord) -> Option<&Observation> {
        let observation = self.observations.get(&cluster.id)?;
        let is_current = self.now <= observation.valid_until
            && observation.task.member.uid == cluster.member.uid
            && Intent::for_cluster(run, cluster) == Some(observation.task.intent());
        is_current.then_some(observation)
    }

    /// The task for which the cluster's observation was made.
    pub(super) fn task_of(&self, run: &Run, cluster: &ClusterRecord) -> Option<&ClusterTask> {
        Some(&self.current_observation(run, cluster)?.task)
    }

    /// How far the canary that is on record has been removed.
    pub(super) fn removal(&self, run: &Run, cluster: &ClusterRecord) -> Option<&Removal> {
        let observation = self.current_observation(run, cluster)?;
        let asked = observation.task.canary.as_ref().map(|task| &task.canary);
        observation.removal.as_ref().filter(|_| asked == cluster.canary.as_ref())
    }

    pub(super) fn observed(&self, run: &Run, cluster: &ClusterRecord) -> Observed<'_> {
        match self.member(cluster).map(|member| &member.reach) {
            Some(Reach::Down(why) | Reach::Paused(why)) => return Observed::Unknown(why),
            None if cluster.has_left() => return Observed::Unknown("it is no longer a member"),
            None => return Observed::Unknown("its member cannot be read"),
            Some(Reach::Up | Reach::Connecting) => {}
        }
        let Some(observation) = self.current_observation(run, cluster) else { return Observed::Silent };
        match &observation.outcome {
            Outcome::Unknown(why) => Observed::Unknown(why),
            Outcome::Missing(why) => Observed::Missing(why),
            Outcome::Blocked(hold) => Observed::Blocked(hold),
            Outcome::Seen(target) => Observed::Seen(target, observation.at),
        }
    }
}
