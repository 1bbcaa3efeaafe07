//! What one workload and its Pods have done so far, and what that says about its release.

use std::collections::{HashMap, HashSet};

use fairlead_evaluate::kstatus;
use jiff::Timestamp;

use crate::{
    Health, Policy, State,
    baseline::Baseline,
    between,
    pod::Pod,
    pod_history::{PodContext, PodHistory},
    workload::{GroupedPods, ListedPods, Workload},
};

/// A workload fails when this many of its Pods have been evicted for exceeding their own limits.
const EVICTIONS_TO_FAIL: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct WorkloadHistory {
    /// By UID.
    pods: HashMap<String, Box<PodHistory>>,
    has_listed_pods: bool,
    /// The UIDs of the evicted Pods that have been counted, or that were already evicted at the first observation.
    evicted: HashSet<String>,
    revision: Option<String>,
    rollout: Rollout,
    /// When a current Pod last exited or lost readiness.
    pub(crate) last_failure_at: Option<Timestamp>,
    /// Whether no Pod of an earlier template was left at the latest observation.
    pub(crate) is_rolled_out: bool,
}

/// The state that is reset when the Pod template changes.
#[derive(Debug, Default)]
struct Rollout {
    has_been_healthy: bool,
    /// The fewest and the most Pods that the workload has wanted.
    desired: Option<(usize, usize)>,
    scaled_up_at: Option<Timestamp>,
    deadline_exceeded_since: Option<Timestamp>,
    /// How many evictions were seen to happen.
    evictions: usize,
    last_eviction: Option<(Timestamp, String)>,
}

impl WorkloadHistory {
    pub(crate) fn new(policy: &Policy) -> Self {
        Self {
            rollout: Rollout { has_been_healthy: policy.was_healthy, ..Rollout::default() },
            ..Self::default()
        }
    }

    /// Forgets that the workload was healthy, since a new release may have changed more than its template.
    pub(crate) fn begin_release(&mut self) {
        self.rollout.has_been_healthy = false;
        self.rollout.desired = None;
    }

    pub(crate) fn observe(
        &mut self,
        workload: &Workload,
        listed: &ListedPods,
        policy: &Policy,
        now: Timestamp,
    ) -> Health {
        let listed = match listed {
            Ok(listed) => listed,
            Err(unreadable) => return self.health_without_pods(workload, unreadable, policy, now),
        };
        let pods = workload.group_pods(listed);
        if let Some(revision) = pods.revision {
            let earlier = self.revision.replace(revision.to_owned());
            if earlier.is_some_and(|earlier| earlier != revision) {
                self.rollout = Rollout::default();
            }
        }
        self.count_evictions(&listed.pods, &pods, now);
        let containers = pods.current.iter().flat_map(|pod| &pod.containers);
        let context = PodContext {
            policy,
            baseline: Baseline::new(policy, &workload.id()),
            has_run: containers
                .filter(|container| container.has_run())
                .map(|container| &*container.name)
                .collect(),
            min_ready: policy.grace.max(workload.min_ready),
            now,
        };
        self.update_histories(workload, &pods, &context);
        if !workload.is_observed {
            return Health::new(State::Progressing, workload.status.message());
        }
        let health = self.health(workload, &pods, &context);
        self.rollout.has_been_healthy |= health.state == State::Healthy && workload.desired > 0;
        health
    }

    /// The health when Pods cannot be listed.
    /// The workload's status can still show that it is stuck, but never that it is healthy.
    fn health_without_pods(
        &mut self,
        workload: &Workload,
        unreadable: &Health,
        policy: &Policy,
        now: Timestamp,
    ) -> Health {
        let is_current = workload.is_complete();
        self.is_rolled_out = is_current;
        if is_current {
            return unreadable.clone();
        }
        let state = match self.is_past_deadline(workload, policy, now) {
            true => State::Failed,
            // Scaling and drains make a healthy workload incomplete too.
            false if self.rollout.has_been_healthy => return unreadable.clone(),
            false => State::Progressing,
        };
        Health::new(state, format!("{}, and {}", workload.status.message(), unreadable.message))
    }

    fn is_past_deadline(&mut self, workload: &Workload, policy: &Policy, now: Timestamp) -> bool {
        let since = &mut self.rollout.deadline_exceeded_since;
        *since = (workload.status.state(now) == kstatus::State::Failed).then(|| since.unwrap_or(now));
        since.is_some_and(|since| between(since, now) >= policy.grace)
    }

    /// Counts each eviction once, by the Pod's UID, because an evicted Pod stays listed and the present revision is
    /// sometimes unknown.
    fn count_evictions(&mut self, listed: &[Pod], pods: &GroupedPods<'_>, now: Timestamp) {
        let evicted: HashSet<String> =
            listed.iter().filter(|pod| pod.eviction.is_some()).map(|pod| pod.uid.clone()).collect();
        if !self.has_listed_pods {
            self.evicted = evicted;
            return;
        }
        self.evicted.retain(|uid| evicted.contains(uid));
        for pod in &pods.evicted {
            if self.evicted.insert(pod.uid.clone()) {
                self.rollout.evictions += 1;
                self.rollout.last_eviction = Some((now, pod.eviction.clone().unwrap_or_default()));
                self.last_failure_at = Some(now);
            }
        }
    }

    fn update_histories(&mut self, workload: &Workload, pods: &GroupedPods<'_>, context: &PodContext<'_>) {
        let is_first = !self.has_listed_pods;
        self.has_listed_pods = true;
        let mut earlier = std::mem::take(&mut self.pods);
        for pod in pods.current.iter().chain(&pods.old) {
            let mut history = earlier.remove(&pod.uid).unwrap_or_else(|| match is_first {
                true => Box::new(PodHistory::already_running(pod, context)),
                false => Box::default(),
            });
            history.observe(pod, context);
            self.pods.insert(pod.uid.clone(), history);
        }
        let failures = pods.current.iter().filter_map(|pod| self.pods.get(&pod.uid)?.last_failure_at);
        self.last_failure_at = failures.chain(self.last_failure_at).max();
        self.is_rolled_out = workload.is_observed && pods.old.is_empty() && !workload.counts_old_pods;

        let rollout = &mut self.rollout;
        if workload.is_observed && workload.desired > 0 {
            let (fewest, most) = rollout.desired.unwrap_or((workload.desired, workload.desired));
            if workload.desired > most {
                rollout.scaled_up_at = Some(context.now);
            }
            rollout.desired = Some((fewest.min(workload.desired), most.max(workload.desired)));
        }
    }

    fn health(&mut self, workload: &Workload, pods: &GroupedPods<'_>, context: &PodContext<'_>) -> Health {
        let is_past_deadline = self.is_past_deadline(workload, context.policy, context.now);
        let summary = self.summarize(pods, context);
        if let Some((at, why)) = &self.rollout.last_eviction
            && self.rollout.evictions >= EVICTIONS_TO_FAIL
            && between(*at, context.now) <= context.policy.grace
        {
            return Health::new(
                State::Failed,
                format!("{} Pods were evicted: {why}", self.rollout.evictions),
            );
        }
        if summary.worst.state >= State::Degraded || summary.worst.state == State::FailingAsBefore {
            return summary.worst;
        }

        // Pods that an autoscaler has added since the rollout began need not be waited for.
        let required = self.rollout.desired.map_or(0, |(fewest, _)| fewest).min(workload.desired);
        if self.is_rolled_out && summary.ready >= required {
            // Once the release has been healthy, a Pod that replaces a drained one needs no grace period.
            let needed = if self.rollout.has_been_healthy { required.min(1) } else { required };
            return match summary.recovering {
                Some(recovering) => recovering,
                None if summary.stable >= needed => Health::HEALTHY,
                None => Health::new(
                    State::Stabilizing,
                    format!("its Pods must stay ready for {}s", context.min_ready.as_secs()),
                ),
            };
        }
        let incomplete = self.incomplete_health(workload, pods, &summary, context);
        match incomplete.state {
            State::Progressing if is_past_deadline => Health::new(State::Failed, incomplete.message),
            _ => incomplete,
        }
    }

    fn summarize(&self, pods: &GroupedPods<'_>, context: &PodContext<'_>) -> Summary {
        let mut summary = Summary { worst: Health::HEALTHY, recovering: None, ready: 0, stable: 0 };
        for pod in &pods.current {
            let Some(history) = self.pods.get(&pod.uid) else { continue };
            let health = history.health(pod, context);
            summary.ready += usize::from(history.is_ready());
            summary.stable += usize::from(health.state == State::Healthy);
            if health.state != State::Healthy && history.has_failed_since_ready() {
                summary.recovering = Some(health.clone());
            }
            summary.worst = summary.worst.max(health);
        }
        summary
    }

    /// Why Pods are missing or old ones are left, when no current Pod is failing.
    fn incomplete_health(
        &self,
        workload: &Workload,
        pods: &GroupedPods<'_>,
        summary: &Summary,
        context: &PodContext<'_>,
    ) -> Health {
        let is_starting = summary.worst.state == State::Progressing;
        let mut message = workload.status.message().to_owned();
        if workload.is_complete() {
            message = format!("{} of {} Pods are updated and ready", summary.ready, workload.desired);
        }
        let cause = Some(&summary.worst.message).filter(|_| summary.worst.state > State::Stabilizing);
        if let Some(cause) = cause.or(workload.replica_failure.as_ref()) {
            message = format!("{message}, and {cause}");
        }

        if let Some(why) = workload.paused_reason
            && !pods.old.is_empty()
            && pods.current.len() >= workload.updatable
            && !is_starting
        {
            return Health::new(State::Blocked, format!("it {why}"));
        }
        if let Some(pod) = workload
            .stuck_among(&pods.old, context.policy.grace, context.now)
            .first()
            .filter(|_| !is_starting)
        {
            let message = format!(
                "Pod {} of an earlier revision is failing, and a StatefulSet replaces no such Pod; delete it",
                pod.name
            );
            return Health::new(State::Blocked, message);
        }
        let is_overdue = |pod: &&&Pod| {
            pod.deletion_deadline.is_some_and(|time| between(time, context.now) > context.policy.grace)
        };
        if let Some(pod) = pods.terminating.iter().find(is_overdue).filter(|_| !is_starting) {
            let message = format!("{message}, and Pod {} does not terminate; its node may be lost", pod.name);
            return Health::new(State::Unknown, message);
        }
        let is_scaling = summary.ready > 0
            && self
                .rollout
                .scaled_up_at
                .is_some_and(|time| between(time, context.now) < context.policy.timeout);
        let is_being_replaced = self.rollout.has_been_healthy && self.is_rolled_out;
        let is_held_up_by_known_fault = !is_starting
            && (pods.current.iter().any(|pod| context.has_failing_sidecar(pod))
                || pods.old.iter().any(|pod| !pod.is_ready && context.baseline.had_fault_on_node(pod)));
        let state = if is_scaling {
            State::Scaling
        } else if is_being_replaced || is_held_up_by_known_fault || summary.worst.state == State::Unknown {
            State::Unknown
        } else {
            State::Progressing
        };
        Health::new(state, message)
    }
}

/// A summary of the Pods with the present template.
struct Summary {
    worst: Health,
    /// A Pod that has exited or lost readiness, and has not been ready for the grace period since.
    recovering: Option<Health>,
    ready: usize,
    stable: usize,
}
