//! Reads the rollouts that a user may see, once or from watches, and finds a rollout by name.

use std::{collections::HashMap, sync::Arc};

use fairlead_api::{
    fleet::{FleetRollout, FleetRun, Reason},
    kuberik::{ClusterRolloutSchedule, HealthCheck, Rollout, RolloutGate, RolloutSchedule},
};
use fairlead_evaluate::labels::Selector;
use fairlead_runtime::Cluster;
use fairlead_schedule::Schedule;
use kube::ResourceExt;

use crate::{
    advice::NO_DEFINITIONS,
    reader::{KindReader, ReadError, ReadMode},
    records::{Records, RolloutName},
    report::{Fleet, Kind, SingleRollout, Subject, rollout::schedule_of},
};

/// Reads rollouts with the objects that belong to them.
pub struct RolloutReader {
    rollouts: KindReader<Rollout>,
    gates: KindReader<RolloutGate>,
    checks: KindReader<HealthCheck>,
    schedules: KindReader<RolloutSchedule>,
    cluster_schedules: KindReader<ClusterRolloutSchedule>,
    fleets: KindReader<FleetRollout>,
    runs: KindReader<FleetRun>,
    records: Option<Records>,
    includes_deleted: bool,
}

/// The rollouts at one moment.
pub struct RolloutList {
    /// Sorted by namespace and name.
    pub subjects: Vec<Subject>,
    /// What could not be read, and so is missing from the subjects.
    pub errors: Vec<ReadError>,
    /// The kinds of rollout that the user may not list. These errors are shown only if a name is not found.
    hidden: Vec<ReadError>,
}

impl RolloutReader {
    /// Reads from one namespace, or from all if `namespace` is `None`.
    pub fn new(cluster: &Cluster, namespace: Option<&str>, mode: ReadMode) -> Self {
        Self {
            rollouts: KindReader::new(cluster, namespace, mode),
            gates: KindReader::new(cluster, namespace, mode),
            checks: KindReader::new(cluster, namespace, mode),
            schedules: KindReader::new(cluster, namespace, mode),
            cluster_schedules: KindReader::new(cluster, None, mode),
            fleets: KindReader::new(cluster, namespace, mode),
            runs: KindReader::new(cluster, namespace, mode),
            records: None,
            includes_deleted: false,
        }
    }

    /// Also reads FleetRecords, which have each cluster's state. Most actions need no record, and so do not wait for
    /// one.
    pub fn with_records(self, records: Records) -> Self {
        Self { records: Some(records), ..self }
    }

    /// Also returns a subject for each record whose FleetRollout has been deleted.
    pub fn with_deleted(self) -> Self {
        Self { includes_deleted: true, ..self }
    }

    /// The schedules that can be read. Errors are ignored, because a schedule only adds detail to a message.
    async fn schedules(&self) -> Vec<Arc<Schedule>> {
        let namespaced = self.schedules.read(&mut Vec::new()).await.unwrap_or_default();
        let cluster_wide = self.cluster_schedules.read(&mut Vec::new()).await.unwrap_or_default();
        namespaced
            .iter()
            .map(|one| Schedule::parse(&**one))
            .chain(cluster_wide.iter().map(|one| Schedule::parse(&**one)))
            .collect()
    }

    /// Fails only if neither kind of rollout can be read.
    pub async fn read(&self) -> Result<RolloutList, ReadError> {
        let mut errors = Vec::new();
        let rollouts = self.rollouts.read(&mut errors).await;
        let fleets = self.fleets.read(&mut errors).await;
        if rollouts.is_none() && fleets.is_none() {
            return Err(errors
                .pop()
                .unwrap_or(ReadError { text: NO_DEFINITIONS.into(), ..ReadError::default() }));
        }
        // An account with rights on one kind of rollout is not meant to see the other.
        let hidden = errors.extract_if(.., |error| error.is_forbidden).collect();
        let mut subjects = Vec::new();
        if let Some(rollouts) = rollouts.filter(|rollouts| !rollouts.is_empty()) {
            subjects.extend(self.rollout_subjects(rollouts, &mut errors).await);
        }
        if let Some(fleets) = fleets.filter(|fleets| !fleets.is_empty() || self.includes_deleted) {
            subjects.extend(self.fleet_subjects(fleets, &mut errors).await);
        }
        subjects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        Ok(RolloutList { subjects, errors, hidden })
    }

    /// Gives each Rollout its gates, health checks and schedules.
    async fn rollout_subjects(
        &self,
        rollouts: Vec<Arc<Rollout>>,
        errors: &mut Vec<ReadError>,
    ) -> Vec<Subject> {
        let mut gates = group_by(self.gates.read(errors).await, rollout_of_gate);
        let is_frozen =
            gates.values().flatten().any(|gate| !gate.spec.passing && schedule_of(gate).is_some());
        let schedules: Arc<[_]> = if is_frozen { self.schedules().await } else { Vec::new() }.into();
        let all_checks = group_by(self.checks.read(errors).await, ResourceExt::namespace);
        let mut subjects = Vec::new();
        for rollout in rollouts {
            let checks = selected_checks(&rollout, all_checks.get(&rollout.namespace()));
            let gates = gates.remove(&(rollout.namespace(), rollout.name_any())).unwrap_or_default();
            subjects.push(Subject::Rollout(SingleRollout {
                rollout,
                gates,
                checks,
                schedules: schedules.clone(),
            }));
        }
        subjects
    }

    /// Gives each FleetRollout its runs, record and gates.
    async fn fleet_subjects(
        &self,
        fleets: Vec<Arc<FleetRollout>>,
        errors: &mut Vec<ReadError>,
    ) -> Vec<Subject> {
        let owner_uid = |run: &FleetRun| run.owner_references().first().map(|owner| owner.uid.clone());
        let mut runs = group_by(self.runs.read(errors).await, owner_uid);
        let mut record_errors = Vec::new();
        let mut records = match &self.records {
            Some(records) => records.read(&mut record_errors).await,
            None => HashMap::new(),
        };
        // Without its record, a FleetRollout is reported from its FleetRuns, and the report says what is missing.
        errors.extend(record_errors.into_iter().filter(|error| !error.is_forbidden));
        let mut holds = fleets.iter().flat_map(|fleet| &fleet.status).flat_map(|status| &status.holds);
        let gates = match holds.any(|hold| hold.reason == Reason::Gate) {
            true => self.gates.read(&mut Vec::new()).await,
            false => None,
        };
        let mut gates = group_by(gates, rollout_of_gate);
        let mut subjects = Vec::new();
        for rollout in fleets {
            let name = (rollout.namespace(), rollout.name_any());
            let mut runs = runs.remove(&rollout.uid()).unwrap_or_default();
            // A run's name ends in its number, so a longer name is a later run.
            runs.sort_by_key(|run| std::cmp::Reverse((run.name_any().len(), run.name_any())));
            let record = records.remove(&name);
            let gates = gates.remove(&name).unwrap_or_default();
            subjects.push(Subject::Fleet(Fleet { rollout, runs, record, gates }));
        }
        for record in records.into_values().filter(|_| self.includes_deleted) {
            let rollout = Arc::new(record.deleted_rollout());
            subjects.push(Subject::Fleet(Fleet { rollout, record: Some(record), ..Fleet::default() }));
        }
        subjects
    }
}

fn rollout_of_gate(gate: &RolloutGate) -> RolloutName {
    (gate.namespace(), gate.spec.rollout_ref.name.clone())
}

fn selected_checks(rollout: &Rollout, in_namespace: Option<&Vec<Arc<HealthCheck>>>) -> Vec<Arc<HealthCheck>> {
    let labels = rollout.spec.health_check_selector.as_ref().and_then(|checks| checks.selector.as_ref());
    let Some(Ok(selector)) = labels.map(Selector::new) else { return Vec::new() };
    in_namespace.into_iter().flatten().filter(|check| selector.matches(check.labels())).cloned().collect()
}

fn group_by<K, G: Eq + std::hash::Hash>(
    items: Option<Vec<Arc<K>>>,
    group: impl Fn(&K) -> G,
) -> HashMap<G, Vec<Arc<K>>> {
    let mut groups = HashMap::<G, Vec<_>>::new();
    items.into_iter().flatten().for_each(|item| groups.entry(group(&item)).or_default().push(item));
    groups
}

/// `NAME`, `rollout/NAME` or `fleetrollout/NAME`.
#[derive(Clone, Debug)]
pub struct Name {
    kind: Option<Kind>,
    /// The name without the kind.
    pub name: String,
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.to_owned() });
        };
        let kind = match kind.to_lowercase().split('.').next().unwrap_or_default().trim_end_matches('s') {
            "rollout" => Kind::Rollout,
            "fleetrollout" => Kind::FleetRollout,
            _ => return Err("write NAME, rollout/NAME or fleetrollout/NAME, and give the namespace with -n"),
        };
        Ok(Self { kind: Some(kind), name: name.to_owned() })
    }
}

/// Why a name does not identify exactly one rollout.
#[derive(Debug, thiserror::Error)]
pub enum NameError {
    /// Several rollouts have the name.
    #[error("{name} could be {}", choices.join(", or "))]
    Ambiguous {
        /// The name.
        name: String,
        /// The arguments that would select each of them.
        choices: Vec<String>,
    },
    /// No rollout has the name. The text suggests what the user may have meant.
    #[error("{0}")]
    NotFound(String),
}

impl Name {
    /// The name of a rollout of this kind.
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind: Some(kind), name: name.to_owned() }
    }

    /// Whether the rollout has this name and kind, in any namespace.
    pub fn matches(&self, subject: &Subject) -> bool {
        subject.name() == self.name && self.kind.is_none_or(|kind| kind == subject.kind())
    }
}

impl RolloutList {
    /// Finds the rollout with this name. Returns `Ok(None)` if there is none.
    pub fn find(&self, name: &Name) -> Result<Option<&Subject>, NameError> {
        match Vec::from_iter(self.subjects.iter().filter(|subject| name.matches(subject)))[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            ref several => {
                let choices = several.iter().map(|one| {
                    format!("{}/{} -n {}", one.kind().to_string().to_lowercase(), one.name(), one.namespace())
                });
                Err(NameError::Ambiguous { name: name.name.clone(), choices: choices.collect() })
            }
        }
    }

    /// The error for a name that `find` did not find, with what the user may have meant.
    pub async fn not_found(&self, name: &Name, cluster: &Cluster, namespace: Option<&str>) -> NameError {
        let place =
            namespace.map_or("any namespace".into(), |namespace| format!("the namespace {namespace}"));
        let kind = name.kind.map_or("Rollout or FleetRollout".into(), |kind| kind.to_string());
        let everywhere = RolloutReader::new(cluster, None, ReadMode::List)
            .read()
            .await
            .map(|all| all.subjects)
            .unwrap_or_default();
        let elsewhere: Vec<_> = everywhere
            .iter()
            .filter(|subject| name.matches(subject))
            .map(|subject| format!("-n {}", subject.namespace()))
            .take(5)
            .collect();
        let hint = match &elsewhere[..] {
            [] => fairlead_api::text::suggest(&name.name, self.subjects.iter().map(Subject::name)),
            _ => format!(" Try {}.", elsewhere.join(" or ")),
        };
        let errors: String = self
            .errors
            .iter()
            .chain(&self.hidden)
            .map(|error| format!("\nNote that {}", error.text))
            .collect();
        NameError::NotFound(format!("there is no {kind} {} in {place}.{hint}{errors}", name.name))
    }
}
