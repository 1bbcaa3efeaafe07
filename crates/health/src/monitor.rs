//! Judges a target from a series of snapshots.

use std::collections::HashMap;

use fairlead_api::text::format_duration;
use jiff::Timestamp;

use crate::{
    Deployed, Health, Inventory, Item, Observed, Policy, Progress, Repository, Snapshot, State,
    baseline::Baseline, between, workload_history::WorkloadHistory,
};

/// The health of a Kustomization, part by part.
#[derive(Debug)]
pub struct KustomizationHealth {
    /// What Flux reports of the Kustomization and its source.
    pub own: Health,
    /// The health of each object, in the order of the inventory. It is empty until Flux has applied the release.
    pub objects: Vec<Health>,
}

/// Remembers how one target has behaved. Call [`observe`](Self::observe) with a new snapshot every few seconds.
#[derive(Debug, Default)]
pub struct Monitor {
    /// By UID. Boxing saves memory, because a map allocates at least four slots and most targets have one workload.
    workloads: HashMap<String, Box<WorkloadHistory>>,
    /// By the deployer's ID.
    deployers: HashMap<String, DeployerHistory>,
    is_rolled_out: bool,
    are_workloads_healthy: bool,
}

#[derive(Debug, Default)]
struct DeployerHistory {
    /// The generation and the revision that the other fields describe.
    attempt: (Option<i64>, String),
    was_done: bool,
    /// Since when every observation has found the deployer done.
    done_since: Option<Timestamp>,
    /// When the deployer was first seen to fail, and its latest message.
    failure: Option<(Timestamp, String)>,
}

impl Monitor {
    /// Adds a snapshot to the history, and returns the worst health among the target's objects.
    pub fn observe(&mut self, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Health {
        self.is_rolled_out = true;
        self.are_workloads_healthy = true;
        let health = match snapshot {
            Snapshot::Workload(observed @ Observed::Workload(workload, _)) => self
                .object_health(observed, policy, now)
                .prefixed(&format!("{:?} {}", workload.kind, workload.name)),
            Snapshot::Workload(observed) => self.object_health(observed, policy, now),
            Snapshot::Kustomization(inventory) => {
                self.worst_kustomization_health(inventory, None, policy, now)
            }
            Snapshot::Repository(repository, kustomizations, releases) => {
                let mut healths = Vec::new();
                for inventory in kustomizations {
                    healths.push(self.worst_kustomization_health(inventory, Some(repository), policy, now));
                }
                for release in releases {
                    let unfetched = self.unfetched_source_health(repository, policy, now);
                    healths.push(unfetched.unwrap_or_else(|| self.deployer_health(release, policy, now)));
                }
                healths.into_iter().max().unwrap_or_else(|| {
                    let name = &repository.name;
                    let message =
                        format!("no Kustomization or HelmRelease of its namespace uses OCIRepository {name}");
                    Health::new(State::Blocked, message)
                })
            }
            Snapshot::Deployer(deployed) => self.deployer_health(deployed, policy, now),
            Snapshot::NoStatus => Health::HEALTHY,
        };
        self.prune_histories(snapshot.objects());
        health
    }

    /// Like [`observe`](Self::observe), but returns the health of each object.
    /// Pass `source` if the release is the source's tag.
    pub fn observe_kustomization(
        &mut self,
        inventory: &Inventory,
        source: Option<&Repository>,
        policy: &Policy,
        now: Timestamp,
    ) -> KustomizationHealth {
        let health = self.kustomization_health(inventory, source, policy, now);
        self.prune_histories(inventory.objects.iter().map(|(_, observed)| observed));
        health
    }

    /// When a Pod of the release last exited or lost readiness.
    pub fn last_failure_at(&self) -> Option<Timestamp> {
        self.workloads.values().filter_map(|history| history.last_failure_at).max()
    }

    /// Whether the latest snapshot showed everything applied and no Pod of an earlier template, healthy or not.
    pub fn is_rolled_out(&self) -> bool {
        self.is_rolled_out
    }

    /// Whether the latest snapshot showed the target rolled out and every workload healthy. Other objects are ignored.
    pub fn are_workloads_healthy(&self) -> bool {
        self.is_rolled_out && self.are_workloads_healthy
    }

    /// Drops the histories of workloads that are not among `objects`. After a failed read it drops none.
    fn prune_histories<'a>(&mut self, objects: impl Iterator<Item = &'a Observed>) {
        let mut present = std::collections::HashSet::new();
        for observed in objects {
            match observed {
                Observed::Workload(workload, _) => _ = present.insert(&workload.uid),
                Observed::Unreadable(_) => return,
                Observed::Object(_) | Observed::Missing => {}
            }
        }
        self.workloads.retain(|uid, _| present.contains(uid));
    }

    fn object_health(&mut self, observed: &Observed, policy: &Policy, now: Timestamp) -> Health {
        match observed {
            Observed::Workload(workload, pods) => {
                let history = self
                    .workloads
                    .entry(workload.uid.clone())
                    .or_insert_with(|| Box::new(WorkloadHistory::new(policy)));
                let health = history.observe(workload, pods, policy, now);
                self.is_rolled_out &= history.is_rolled_out;
                self.are_workloads_healthy &= health.state == State::Healthy;
                health
            }
            Observed::Object(object) => object.health(policy, now),
            Observed::Missing => Health::new(State::Unknown, "it does not exist"),
            Observed::Unreadable(health) => health.clone(),
        }
    }

    fn worst_kustomization_health(
        &mut self,
        inventory: &Inventory,
        source: Option<&Repository>,
        policy: &Policy,
        now: Timestamp,
    ) -> Health {
        let KustomizationHealth { own, objects } = self.kustomization_health(inventory, source, policy, now);
        let own = match source {
            Some(source) if source.revision.is_none() => own,
            _ => own.prefixed(&format!("Kustomization {}", inventory.kustomization.name)),
        };
        worst_health(own, &inventory.objects, objects)
    }

    /// The health of a source that has not fetched its present tag, or `None` if it has.
    fn unfetched_source_health(
        &mut self,
        source: &Repository,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<Health> {
        if source.revision.is_some() {
            return None;
        }
        self.is_rolled_out = false;
        let id = format!("OCIRepository {}", source.name);
        let history = self.deployer_history(&id, (source.generation(), String::new()), policy);
        Some(match source.progress() {
            _ if source.is_suspended => suspended().prefixed(&id),
            Some(progress) => history.observe(&progress, policy, now).prefixed(&id),
            None => Health::new(State::Progressing, format!("{id} has not fetched its present tag")),
        })
    }

    fn deployer_health(
        &mut self,
        Deployed { deployer, objects }: &Deployed,
        policy: &Policy,
        now: Timestamp,
    ) -> Health {
        let id = deployer.id();
        let attempt = (None, deployer.attempt.clone());
        if self.deployers.get(&id).is_some_and(|history| history.attempt != attempt) {
            self.workloads.values_mut().for_each(|history| history.begin_release());
        }
        let progress = &deployer.progress;
        let history = self.deployer_history(&id, attempt, policy);
        let mut own = history.observe(progress, policy, now);
        // Without Pods to watch, the deployer's own status must stay healthy for the grace period.
        let is_new = history.done_since.is_some_and(|since| between(since, now) < policy.grace);
        if objects.is_empty() && is_new && !policy.was_healthy {
            own = Health::new(
                State::Stabilizing,
                format!("it must stay ready for {}", format_duration(policy.grace)),
            );
        }
        let is_known_fault =
            deployer.fault().is_some_and(|fault| Baseline::new(policy, &id).includes(&fault));
        if own.state == State::Failed && is_known_fault {
            own.state = State::FailingAsBefore;
        }

        self.is_rolled_out &= *progress == Progress::Done || is_known_fault;
        // Until the release is being applied, the workloads still run the previous release.
        let is_pending = matches!(progress, Progress::Pending(_) | Progress::AwaitingDependency(_));
        let mut healths = Vec::new();
        for (_, observed) in objects.iter().filter(|_| !is_pending) {
            self.is_rolled_out &= matches!(observed, Observed::Workload(..));
            healths.push(self.object_health(observed, policy, now));
        }
        let state = healths.iter().map(|health| health.state).max().unwrap_or(State::Healthy);
        if matches!(progress, Progress::CheckingHealth(_))
            && (State::Scaling..=State::Blocked).contains(&state)
        {
            // The deployer waits for something that the release is not to blame for.
            own.state = state;
        }
        worst_health(own.prefixed(&format!("{} {}", deployer.kind, deployer.name)), objects, healths)
    }

    fn kustomization_health(
        &mut self,
        inventory: &Inventory,
        source: Option<&Repository>,
        policy: &Policy,
        now: Timestamp,
    ) -> KustomizationHealth {
        let kustomization = &inventory.kustomization;
        if let Some(own) = source.and_then(|source| self.unfetched_source_health(source, policy, now)) {
            return KustomizationHealth { own, objects: Vec::new() };
        }

        let id = kustomization.id();
        if self.deployers.get(&id).is_some_and(|history| history.attempt != kustomization.attempt()) {
            self.workloads.values_mut().for_each(|history| history.begin_release());
        }
        let history = self.deployer_history(&id, kustomization.attempt(), policy);
        let progress =
            kustomization.progress(source.and_then(|source| source.revision.as_deref()), history.was_done);
        let mut own = history.observe(&progress, policy, now);
        let is_known_fault =
            kustomization.fault().is_some_and(|fault| Baseline::new(policy, &id).includes(&fault));
        if own.state == State::Failed && is_known_fault {
            own.state = State::FailingAsBefore;
        }

        // Until Flux has applied the release, the objects still belong to the previous release.
        let is_pending = matches!(progress, Progress::Pending(_) | Progress::AwaitingDependency(_));
        self.is_rolled_out &= progress == Progress::Done || (!is_pending && kustomization.waits_for_health());
        let mut objects = Vec::new();
        for (item, observed) in inventory.objects.iter().filter(|_| !is_pending) {
            self.is_rolled_out &=
                item.workload_kind().is_none() || matches!(observed, Observed::Workload(..));
            objects.push(match observed {
                Observed::Missing if item.may_be_missing() => Health::HEALTHY,
                observed => self.object_health(observed, policy, now),
            });
        }
        let worst = objects.iter().map(|health| health.state).max().unwrap_or(State::Healthy);
        let is_checking = matches!(progress, Progress::CheckingHealth(_));
        if kustomization.is_suspended && (is_pending || source.is_some()) {
            own = suspended();
        } else if is_checking && (State::Scaling..=State::Blocked).contains(&worst) {
            // Flux waits for something that the release is not to blame for.
            own.state = own.state.min(worst);
        } else if is_checking && worst < State::Scaling && inventory.has_incomplete_workload() {
            // Flux also waits for the Pods that an autoscaler has added.
            own.state = State::Unknown;
        } else if let Some(Err(invalid)) = kustomization.inventory.iter().find(|entry| entry.is_err()) {
            own = own
                .max(Health::new(State::Unknown, format!("its inventory has {:?}: {invalid}", invalid.id)));
        } else if kustomization.inventory.is_empty() && own.state == State::Healthy {
            own = Health::new(State::Unknown, "it has no managed resources");
        }
        KustomizationHealth { own, objects }
    }

    fn deployer_history(
        &mut self,
        id: &str,
        attempt: (Option<i64>, String),
        policy: &Policy,
    ) -> &mut DeployerHistory {
        let first = || DeployerHistory {
            attempt: attempt.clone(),
            was_done: policy.was_healthy,
            ..DeployerHistory::default()
        };
        let history = self.deployers.entry(id.to_owned()).or_insert_with(first);
        if history.attempt != attempt {
            *history = DeployerHistory { attempt, ..DeployerHistory::default() };
        }
        history
    }
}

/// The worst health of a deployer and its objects. An object wins a tie, because its message is more specific.
fn worst_health(own: Health, objects: &[(Item, Observed)], healths: Vec<Health>) -> Health {
    let named = |((item, _), health): (&(Item, Observed), Health)| {
        health.prefixed(&format!("{} {}", item.kind.kind, item.name))
    };
    match objects.iter().zip(healths).map(named).max() {
        Some(worst) if worst.state >= own.state => worst,
        _ => own,
    }
}

fn suspended() -> Health {
    Health::new(State::Blocked, "it is suspended; resume it")
}

impl DeployerHistory {
    fn observe(&mut self, progress: &Progress, policy: &Policy, now: Timestamp) -> Health {
        self.done_since = (*progress == Progress::Done).then(|| self.done_since.unwrap_or(now));
        match (progress, &self.failure) {
            (Progress::Done, _) => {
                self.was_done = true;
                self.failure = None;
                Health::HEALTHY
            }
            (Progress::Stalled(why), _) => Health::new(State::Failed, why),
            (Progress::Blocked(why), _) => Health::new(State::Blocked, why),
            (Progress::AwaitingRetry(why) | Progress::AwaitingDependency(why), _) => {
                Health::new(State::Unknown, why)
            }
            (Progress::Failing(why), earlier) => {
                let since = earlier.as_ref().map_or(now, |(since, _)| *since);
                self.failure = Some((since, why.clone()));
                Health::new(
                    if between(since, now) >= policy.grace { State::Failed } else { State::Degraded },
                    why,
                )
            }
            // Each retry clears the `Ready` condition for a while.
            (Progress::Pending(_), Some((_, why))) => Health::new(State::Degraded, why),
            (Progress::Pending(why) | Progress::CheckingHealth(why), _) => {
                Health::new(State::Progressing, why)
            }
        }
    }
}
