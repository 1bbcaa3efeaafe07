//! Works out the outcome of a Job. Only the exit codes of its first container and its own init containers are verdicts.
//! No I/O.

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ContainerStatus, Pod},
};
use kube::ResourceExt;

/// With these reasons the exit code is the kubelet's, and not the container's.
const NOT_RUN: [&str; 4] = ["ContainerCannotRun", "ContainerStatusUnknown", "StartError", "Unknown"];

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Passed,
    Failed {
        pod: String,
        exit_code: i32,
        /// The termination message, which holds the end of the log.
        message: Option<String>,
    },
    Running {
        pod: String,
    },
    /// The container has not started, with the cause if a Pod shows one.
    Waiting(Option<String>),
    /// The Job will give no verdict, with the cause if a Pod shows one.
    NotRun(Option<String>),
}

/// The name of the container that gives the verdict. A webhook may put others ahead of it in the Pod.
pub(super) fn main_container(job: &Job) -> &str {
    let pod = job.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    pod.and_then(|pod| pod.containers.first()).map_or("", |container| &container.name)
}

/// Whether the Job's own template has this init container, and not as a sidecar.
fn is_own_init(job: &Job, name: &str) -> bool {
    let pod = job.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    let mut inits = pod.into_iter().flat_map(|pod| pod.init_containers.iter().flatten());
    inits.any(|init| init.name == name && init.restart_policy.is_none())
}

pub(super) fn from_job(job: &Job, pods: &[Pod]) -> Outcome {
    let is_own =
        |pod: &&Pod| pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref());
    let latest = pods.iter().filter(is_own).max_by_key(|pod| pod.creation_timestamp());
    let status = job.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.iter().flatten().filter(|condition| condition.status == "True");
    let has_failed = conditions.any(|condition| ["Failed", "FailureTarget"].contains(&&*condition.type_));
    match latest.map(|pod| from_pod(pod, job)) {
        Some(Outcome::Waiting(cause)) if has_failed => Outcome::NotRun(cause),
        Some(outcome) => outcome,
        // A Pod that is gone may have succeeded only by exiting cleanly when it was told to stop.
        None if has_failed || status.succeeded > Some(0) => Outcome::NotRun(None),
        None => Outcome::Waiting(None),
    }
}

fn from_pod(pod: &Pod, job: &Job) -> Outcome {
    let name = pod.name_any();
    let status = pod.status.clone().unwrap_or_default();
    let condition = |kind: &str, value: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == kind && condition.status == value)
    };
    let describe = |reason: &Option<String>, message: &Option<String>| {
        let words: Vec<&str> = reason.iter().chain(message).map(String::as_str).collect();
        Some(format!("Pod {name}: {}", words.join(": ")))
    };
    if let Some(disruption) = condition("DisruptionTarget", "True") {
        return Outcome::NotRun(describe(&disruption.reason, &disruption.message));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Outcome::NotRun(Some(format!("Pod {name} was deleted")));
    }
    // The kubelet gives a Pod a reason when it refuses or evicts it.
    if status.reason.is_some() {
        return Outcome::NotRun(describe(&status.reason, &status.message));
    }

    let inits = status.init_container_statuses.iter().flatten().filter(|init| is_own_init(job, &init.name));
    let is_running_or_failed = |init: &&ContainerStatus| {
        let state = init.state.as_ref();
        state.is_some_and(|state| {
            state.running.is_some() || state.terminated.as_ref().is_some_and(|end| end.exit_code != 0)
        })
    };
    let main =
        status.container_statuses.iter().flatten().filter(|container| container.name == main_container(job));
    let container = inits.filter(is_running_or_failed).chain(main).next();
    let state = container.and_then(|container| container.state.clone()).unwrap_or_default();
    if let Some(end) = state.terminated {
        return match end.exit_code {
            _ if end.reason.as_deref().is_some_and(|reason| NOT_RUN.contains(&reason)) => {
                Outcome::NotRun(describe(&end.reason, &end.message))
            }
            0 => Outcome::Passed,
            exit_code => Outcome::Failed { pod: name, exit_code, message: end.message },
        };
    }
    // The node controller clears `Ready` alone. The container's state stays as the kubelet last reported it.
    let is_unready = condition("Ready", "False")
        .is_some_and(|ready| ready.reason.as_deref() != Some("ReadinessGatesNotReady"));
    if is_unready && condition("ContainersReady", "True").is_some() {
        return Outcome::NotRun(Some(format!("the node of Pod {name} is not ready")));
    }
    if state.running.is_some() {
        return Outcome::Running { pod: name };
    }
    if status.phase.as_deref() == Some("Failed") {
        return Outcome::NotRun(Some(format!("Pod {name} failed before the check's container started")));
    }
    let waiting = state.waiting.filter(|waiting| {
        waiting
            .reason
            .as_deref()
            .is_some_and(|reason| !["ContainerCreating", "PodInitializing"].contains(&reason))
    });
    let unscheduled =
        condition("PodScheduled", "False").and_then(|found| describe(&found.reason, &found.message));
    Outcome::Waiting(waiting.and_then(|waiting| describe(&waiting.reason, &waiting.message)).or(unscheduled))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const CONTAINER: &str = "check";

    fn outcome(job_status: Value, pod_status: Option<Value>) -> Outcome {
        let spec = json!({ "template": { "spec": { "containers": [{ "name": CONTAINER }], "initContainers": [{ "name": "migrate" }] } } });
        let job = json!({ "metadata": { "uid": "job" }, "spec": spec, "status": job_status });
        let job = serde_json::from_value(job).unwrap();
        let owner = json!({ "apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "job" });
        let pod =
            |status| json!({ "metadata": { "name": "p", "ownerReferences": [owner] }, "status": status });
        from_job(&job, &Vec::from_iter(pod_status.map(|status| serde_json::from_value(pod(status)).unwrap())))
    }

    fn ended(name: &str, code: i32, reason: &str) -> Value {
        json!({ "name": name, "state": { "terminated": { "exitCode": code, "reason": reason } } })
    }

    fn failed_job() -> Value {
        json!({ "conditions": [{ "type": "Failed", "status": "True" }] })
    }

    #[test]
    fn an_init_container_of_the_template_is_part_of_the_work() {
        let with = |init: Value| outcome(json!({}), Some(json!({ "initContainerStatuses": [init] })));
        assert!(matches!(
            with(json!({ "name": "migrate", "state": { "running": {} } })),
            Outcome::Running { .. }
        ));
        assert!(matches!(with(ended("migrate", 3, "Error")), Outcome::Failed { exit_code: 3, .. }));
        assert_eq!(with(ended("migrate", 0, "Completed")), Outcome::Waiting(None));
    }

    #[test]
    fn a_sidecar_decides_nothing() {
        let with = |check: i32, sidecar: Value| {
            let containers = [ended(CONTAINER, check, "Error"), sidecar];
            outcome(failed_job(), Some(json!({ "containerStatuses": containers })))
        };
        assert_eq!(with(0, ended("proxy", 1, "Error")), Outcome::Passed);
        assert_eq!(with(0, json!({ "name": "proxy", "state": { "running": {} } })), Outcome::Passed);
        assert!(matches!(with(3, ended("proxy", 0, "Completed")), Outcome::Failed { exit_code: 3, .. }));
    }

    #[test]
    fn a_pod_that_was_refused_stopped_or_lost_gives_no_verdict() {
        let drained =
            json!([{ "type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI" }]);
        let lost =
            json!([{ "type": "Ready", "status": "False" }, { "type": "ContainersReady", "status": "True" }]);
        for status in [
            Some(
                json!({ "conditions": lost, "containerStatuses": [{ "name": CONTAINER, "state": { "running": {} } }] }),
            ),
            Some(json!({ "phase": "Failed", "reason": "OutOfpods" })),
            Some(json!({ "phase": "Failed", "initContainerStatuses": [ended("proxy", 1, "Error")] })),
            Some(json!({ "containerStatuses": [ended(CONTAINER, 128, "StartError")] })),
            Some(json!({ "containerStatuses": [ended(CONTAINER, 137, "ContainerStatusUnknown")] })),
            Some(json!({ "conditions": drained, "containerStatuses": [ended(CONTAINER, 0, "Completed")] })),
            None,
        ] {
            assert!(matches!(outcome(failed_job(), status.clone()), Outcome::NotRun(_)), "{status:?}");
        }
    }
}
