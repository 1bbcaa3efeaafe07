//! The built-in kinds, which predate the `Ready` convention.

use jiff::{SignedDuration, Timestamp};

use super::{InvalidStatus, Object, State, Verdict};

/// A new Pod may be unschedulable for this long while an autoscaler makes room.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// `None` if the kind has no rules of its own.
pub(super) fn judge(object: &Object<'_>) -> Result<Option<Verdict>, InvalidStatus> {
    let group = object.text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
    let unmet = match (group, object.text("/kind")) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") => replica_set(object),
        ("", "Pod") => pod(object)?,
        ("batch", "Job") => job(object),
        ("", "PersistentVolumeClaim") => {
            in_progress_if(object.text("/status/phase") != "Bound", "The claim is not bound")
        }
        ("", "Service") => in_progress_if(
            object.text("/spec/type") == "LoadBalancer" && object.text("/spec/clusterIP").is_empty(),
            "No cluster IP is assigned",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => crd(object),
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => None,
        _ => return Ok(None),
    };
    Ok(Some(unmet.unwrap_or_else(|| Verdict::new(State::Current, "Resource is current"))))
}

/// Why an object is not current, or `None` if it is.
type Unmet = Option<Verdict>;

fn in_progress(message: &str) -> Unmet {
    Some(Verdict::new(State::InProgress, message))
}

fn in_progress_if(condition: bool, message: &str) -> Unmet {
    if condition { in_progress(message) } else { None }
}

fn failed(message: impl Into<String>) -> Unmet {
    Some(Verdict::new(State::Failed, message))
}

impl Object<'_> {
    fn desired_replicas(&self) -> i64 {
        self.number("/spec/replicas").unwrap_or(1)
    }

    fn status_count(&self, field: &str) -> i64 {
        self.0["status"][field].as_i64().unwrap_or(0)
    }

    /// Reports the first of the status `fields` that is below `wanted`.
    fn short_of(&self, wanted: i64, fields: &[&str]) -> Unmet {
        let field = fields.iter().find(|field| self.status_count(field) < wanted)?;
        in_progress(&format!("{field} is {} of {wanted}", self.status_count(field)))
    }

    fn surplus(&self) -> Unmet {
        let surplus = self.status_count("replicas").saturating_sub(self.desired_replicas());
        in_progress_if(surplus > 0, &format!("Old or surplus replicas left: {surplus}"))
    }
}

fn deployment(object: &Object<'_>) -> Unmet {
    let progressing = object.condition("Progressing");
    let reason = progressing.as_ref().map(|condition| condition.field("reason"));
    if reason == Some("ProgressDeadlineExceeded") {
        return failed("Progress deadline exceeded");
    }
    // Without a deadline the controller does not keep the condition.
    let has_deadline =
        object.number("/spec/progressDeadlineSeconds").is_some_and(|s| s != i64::from(i32::MAX));
    let finished = object.is_condition_true("Progressing") && reason == Some("NewReplicaSetAvailable");
    (object.short_of(object.desired_replicas(), &["replicas", "updatedReplicas"]))
        .or_else(|| object.surplus())
        .or_else(|| object.short_of(object.status_count("updatedReplicas"), &["availableReplicas"]))
        .or_else(|| object.short_of(object.desired_replicas(), &["readyReplicas"]))
        .or_else(|| in_progress_if(!object.is_condition_true("Available"), "The Deployment is not available"))
        .or_else(|| in_progress_if(has_deadline && !finished, "The new ReplicaSet is not available"))
}

fn stateful_set(object: &Object<'_>) -> Unmet {
    if object.text("/spec/updateStrategy/type") == "OnDelete" {
        return None;
    }
    let wanted = object.desired_replicas();
    let updated = || match object.number("/spec/updateStrategy/rollingUpdate/partition") {
        Some(partition) => object.short_of(wanted.saturating_sub(partition), &["updatedReplicas"]),
        None => object.short_of(wanted, &["currentReplicas"]).or_else(|| {
            let behind = object.text("/status/currentRevision") != object.text("/status/updateRevision");
            in_progress_if(behind, "The new revision is not yet the current one")
        }),
    };
    object.short_of(wanted, &["replicas", "readyReplicas"]).or_else(|| object.surplus()).or_else(updated)
}

fn daemon_set(object: &Object<'_>) -> Unmet {
    let needed = ["/metadata/generation", "/status/observedGeneration", "/status/desiredNumberScheduled"];
    let counters = ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
    in_progress_if(
        needed.iter().any(|path| object.number(path).is_none()),
        "The DaemonSet has not been observed",
    )
    .or_else(|| object.short_of(object.status_count("desiredNumberScheduled"), &counters))
}

fn replica_set(object: &Object<'_>) -> Unmet {
    in_progress_if(object.is_condition_true("ReplicaFailure"), "Replicas cannot be created")
        .or_else(|| {
            object.short_of(
                object.desired_replicas(),
                &["fullyLabeledReplicas", "availableReplicas", "readyReplicas"],
            )
        })
        .or_else(|| object.surplus())
}

fn pod(object: &Object<'_>) -> Result<Unmet, InvalidStatus> {
    Ok(match object.text("/status/phase") {
        "Succeeded" | "Failed" => None,
        "Running" if object.is_condition_true("Ready") => None,
        "Running" => {
            let looping: Vec<_> = (object.list("/status/containerStatuses"))
                .filter(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
                .map(|container| container["name"].as_str().unwrap_or_default())
                .collect();
            in_progress_if(looping.is_empty(), "The Pod is not ready")
                .or_else(|| failed(format!("In CrashLoopBackOff: {}", looping.join(", "))))
        }
        "Pending" => {
            let unscheduled =
                object.condition("PodScheduled").filter(|scheduled| scheduled.field("status") == "False");
            if unscheduled.is_some_and(|scheduled| scheduled.field("reason") == "Unschedulable") {
                let created =
                    object.text("/metadata/creationTimestamp").parse().unwrap_or(Timestamp::UNIX_EPOCH);
                let fails_at = created.checked_add(SCHEDULING_GRACE).ok();
                Some(Verdict { fails_at, ..Verdict::new(State::InProgress, "The Pod cannot be scheduled") })
            } else {
                in_progress("The Pod is pending")
            }
        }
        "" => in_progress("The Pod has no phase"),
        other => return Err(InvalidStatus(format!("the Pod's phase is {other}"))),
    })
}

fn job(object: &Object<'_>) -> Unmet {
    if object.is_condition_true("Complete") {
        None
    } else if object.is_condition_true("Failed") {
        failed("The Job has failed")
    } else {
        in_progress_if(object.text("/status/startTime").is_empty(), "The Job has not started")
    }
}

fn crd(object: &Object<'_>) -> Unmet {
    for condition in object.conditions() {
        match (condition.field("type"), condition.field("status"), condition.field("reason")) {
            ("Established", "True", _) => return None,
            ("Established", "False", "Installing") => {}
            ("NamesAccepted" | "Established", "False", _) => return failed(condition.field("message")),
            _ => {}
        }
    }
    in_progress("The definition is not established")
}
