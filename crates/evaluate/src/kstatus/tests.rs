use fairlead_strategies::{check_parser, edited_json};
use serde_json::json;

use super::{State::*, *};

const CREATED: &str = "2030-01-01T00:00:00Z";

fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({ "generation": 1, "creationTimestamp": CREATED });
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status })
}

fn widget(status: Value) -> Value {
    object("example.test/v1", "Widget", json!({}), status)
}

fn condition(type_: &str, status: &str, reason: &str) -> Value {
    json!({ "type": type_, "status": status, "reason": reason, "message": format!("about {type_}") })
}

fn state(object: &Value) -> State {
    judge(object).unwrap().state(CREATED.parse().unwrap())
}

/// Asserts that `current` is `Current`, and that each edit on its own leads to its expected state.
#[track_caller]
fn assert_states(current: &Value, edits: &[(&str, Value, State)]) {
    assert_eq!(state(current), Current);
    for (path, value, expected) in edits {
        let mut edited = current.clone();
        *edited.pointer_mut(path).unwrap() = value.clone();
        assert_eq!(state(&edited), *expected, "with {path} = {value}");
    }
}

#[test]
fn any_kind_is_judged_by_deletion_generation_and_conditions_in_that_order() {
    let verdict = |object: &Value| (state(object), judge(object).unwrap().message);
    let [ready, stalled, reconciling] =
        ["Ready", "Stalled", "Reconciling"].map(|type_| condition(type_, "True", ""));
    let mut object = widget(json!({ "observedGeneration": 0, "conditions": [ready, stalled, reconciling] }));
    object["metadata"]["deletionTimestamp"] = CREATED.into();
    assert_eq!(verdict(&object), (Terminating, "Resource scheduled for deletion".into()));
    object["metadata"]["deletionTimestamp"] = Value::Null;
    assert_eq!(
        verdict(&object),
        (InProgress, "Widget generation is 1, but latest observed generation is 0".into())
    );
    object["status"]["observedGeneration"] = 1.into();
    assert_eq!(verdict(&object), (Failed, "about Stalled".into()));
    object["status"]["conditions"][1]["status"] = "False".into();
    assert_eq!(verdict(&object), (InProgress, "about Reconciling".into()));
    object["status"]["conditions"][2]["status"] = "False".into();
    assert_eq!(verdict(&object), (Current, "Resource is Ready".into()));
    object["status"]["conditions"][0]["status"] = "False".into();
    assert_eq!(verdict(&object), (InProgress, "about Ready".into()));
    assert_eq!(verdict(&widget(Value::Null)), (Current, "Resource is current".into()));
}

#[test]
fn a_failure_dates_from_the_stall_or_else_the_newest_condition() {
    let at = |type_, reason, time: &str| json!({ "type": type_, "status": "True", "reason": reason, "lastTransitionTime": time });
    let early = "2030-01-01T01:00:00Z";
    let late = "2030-01-01T02:00:00Z";
    let since = |object| judge(&object).unwrap().failing_since().map(|time| time.to_string());
    assert_eq!(
        since(widget(json!({ "conditions": [at("Other", "", late), at("Stalled", "", early)] }))).unwrap(),
        early
    );
    let conditions = json!({ "conditions": [at("Progressing", "ProgressDeadlineExceeded", early), at("Other", "", late)] });
    assert_eq!(since(object("apps/v1", "Deployment", json!({}), conditions)).unwrap(), late);
    assert_eq!(since(widget(json!({ "conditions": [condition("Stalled", "True", "")] }))), None);
}

#[test]
fn an_observed_generation_may_be_a_number_in_a_string() {
    assert_eq!(state(&widget(json!({ "observedGeneration": "1" }))), Current);
    let behind = judge(&widget(json!({ "observedGeneration": "0" }))).unwrap();
    assert_eq!(behind.state, InProgress);
    assert_eq!(behind.message, "Widget generation is 1, but latest observed generation is 0");
    for text in ["", "1.0", "5c7d9f", "99999999999999999999"] {
        assert!(judge(&widget(json!({ "observedGeneration": text }))).is_err(), "{text:?}");
    }
}

#[test]
fn a_misshapen_status_is_an_error_not_a_pass() {
    assert!(judge(&widget(json!({ "conditions": "fine" }))).is_err());
    assert!(judge(&widget(json!({ "observedGeneration": "abc" }))).is_err());
    assert!(judge(&object("v1", "Pod", json!({}), json!({ "phase": "Unknown" }))).is_err());
}

#[test]
fn a_deployment_needs_every_replica_new_and_available() {
    let conditions =
        [condition("Progressing", "True", "NewReplicaSetAvailable"), condition("Available", "True", "")];
    let status = json!({
        "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2, "readyReplicas": 2, "conditions": conditions,
    });
    let mut deployment =
        object("apps/v1", "Deployment", json!({ "replicas": 2, "progressDeadlineSeconds": 600 }), status);
    assert_states(
        &deployment,
        &[
            ("/status/replicas", json!(1), InProgress),
            ("/status/replicas", json!(3), InProgress),
            ("/status/updatedReplicas", json!(1), InProgress),
            ("/status/availableReplicas", json!(1), InProgress),
            ("/status/readyReplicas", Value::Null, InProgress),
            ("/status/conditions/1/status", json!("False"), InProgress),
            ("/status/conditions/0/reason", json!("ReplicaSetUpdated"), InProgress),
            ("/status/conditions/0/reason", json!("ProgressDeadlineExceeded"), Failed),
        ],
    );
    deployment["spec"]["progressDeadlineSeconds"] = i32::MAX.into();
    assert_states(&deployment, &[("/status/conditions/0/reason", json!("ReplicaSetUpdated"), Current)]);
}

#[test]
fn a_stateful_set_follows_its_strategy() {
    let status = json!({
        "replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "updatedReplicas": 1,
        "currentRevision": "a", "updateRevision": "a",
    });
    let mut set = object("apps/v1", "StatefulSet", json!({ "replicas": 3, "updateStrategy": {} }), status);
    assert_states(
        &set,
        &[
            ("/status/replicas", json!(4), InProgress),
            ("/status/readyReplicas", json!(2), InProgress),
            ("/status/currentReplicas", json!(2), InProgress),
            ("/status/updateRevision", json!("b"), InProgress),
            ("/spec/updateStrategy", json!({ "rollingUpdate": { "partition": 2 } }), Current),
            ("/spec/updateStrategy", json!({ "rollingUpdate": { "partition": 1 } }), InProgress),
        ],
    );
    set["spec"]["updateStrategy"]["type"] = "OnDelete".into();
    assert_states(&set, &[("/status/readyReplicas", json!(0), Current)]);
}

#[test]
fn daemon_sets_and_replica_sets_need_every_counter_full() {
    let status = json!({
        "observedGeneration": 1, "desiredNumberScheduled": 2,
        "currentNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2,
    });
    assert_states(
        &object("apps/v1", "DaemonSet", json!({}), status),
        &[
            ("/status/observedGeneration", Value::Null, InProgress),
            ("/status/desiredNumberScheduled", Value::Null, InProgress),
            ("/status/currentNumberScheduled", json!(1), InProgress),
            ("/status/updatedNumberScheduled", json!(1), InProgress),
            ("/status/numberAvailable", json!(1), InProgress),
            ("/status/numberReady", json!(1), InProgress),
        ],
    );
    let status = json!({
        "replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1, "conditions": [],
    });
    assert_states(
        &object("apps/v1", "ReplicaSet", json!({}), status),
        &[
            ("/status/conditions", json!([condition("ReplicaFailure", "True", "")]), InProgress),
            ("/status/fullyLabeledReplicas", json!(0), InProgress),
            ("/status/availableReplicas", json!(0), InProgress),
            ("/status/readyReplicas", json!(0), InProgress),
            ("/status/replicas", json!(2), InProgress),
        ],
    );
}

#[test]
fn a_pod_fails_when_it_crash_loops_or_stays_unschedulable() {
    let looping = json!([{ "name": "app", "state": { "waiting": { "reason": "CrashLoopBackOff" } } }]);
    let status = json!({ "phase": "Running", "conditions": [condition("Ready", "True", "")] });
    assert_states(
        &object("v1", "Pod", json!({}), status),
        &[
            ("/status/conditions", json!([]), InProgress),
            ("/status", json!({ "phase": "Running", "containerStatuses": looping }), Failed),
            ("/status", json!({ "phase": "Failed" }), Current),
            ("/status", json!({ "phase": "Pending" }), InProgress),
            ("/status", json!({}), InProgress),
        ],
    );
    let status =
        json!({ "phase": "Pending", "conditions": [condition("PodScheduled", "False", "Unschedulable")] });
    let verdict = judge(&object("v1", "Pod", json!({}), status)).unwrap();
    assert_eq!(verdict.state("2030-01-01T00:00:14Z".parse().unwrap()), InProgress);
    assert_eq!(verdict.state("2030-01-01T00:00:15Z".parse().unwrap()), Failed);
}

#[test]
fn the_remaining_built_in_kinds_have_their_own_rules() {
    assert_states(
        &object("batch/v1", "Job", json!({}), json!({ "startTime": CREATED })),
        &[
            ("/status", json!({}), InProgress),
            ("/status", json!({ "conditions": [condition("Complete", "True", "")] }), Current),
            ("/status", json!({ "conditions": [condition("Failed", "True", "")] }), Failed),
        ],
    );
    let claim = object("v1", "PersistentVolumeClaim", json!({}), json!({ "phase": "Bound" }));
    assert_states(&claim, &[("/status/phase", json!("Pending"), InProgress)]);
    let service = object("v1", "Service", json!({ "type": "ClusterIP" }), json!({}));
    assert_states(&service, &[("/spec/type", json!("LoadBalancer"), InProgress)]);
    let established = json!({ "conditions": [condition("Established", "True", "")] });
    assert_states(
        &object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}), established),
        &[
            ("/status/conditions/0", condition("Established", "False", "Installing"), InProgress),
            ("/status/conditions/0", condition("Established", "False", "NotAccepted"), Failed),
            ("/status/conditions/0", condition("NamesAccepted", "False", ""), Failed),
        ],
    );
    let unready = json!({ "conditions": [condition("Ready", "False", "")] });
    assert_states(
        &object("policy/v1", "PodDisruptionBudget", json!({}), unready),
        &[("/apiVersion", json!("x.test/v1"), InProgress)],
    );
}

#[test]
fn a_workload_with_fields_of_any_type_or_size_is_judged_or_refused() {
    let counts = [
        "replicas",
        "readyReplicas",
        "updatedReplicas",
        "availableReplicas",
        "currentReplicas",
        "observedGeneration",
    ];
    let mut status = serde_json::Value::from_iter(counts.map(|field| (field, 1)));
    status["conditions"] = json!([{ "type": "Available", "status": "True" }, { "type": "PodScheduled", "status": "False", "reason": "Unschedulable" }]);
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
        ("v1", "Pod"),
    ];
    let samples = kinds.map(|(version, kind)| {
        let spec = json!({ "replicas": 1, "updateStrategy": { "rollingUpdate": { "partition": 1 } } });
        json!({ "apiVersion": version, "kind": kind, "metadata": { "generation": 1, "creationTimestamp": "9999-12-30T00:00:00Z" }, "spec": spec, "status": status })
    });
    check_parser(edited_json(&samples), |object| {
        let is_behind = object["metadata"]["generation"]
            .as_i64()
            .zip(object["status"]["observedGeneration"].as_i64())
            .is_some_and(|(a, b)| a != b);
        judge(object)
            .map(|verdict| assert!(!is_behind || verdict.state(Timestamp::UNIX_EPOCH) != State::Current))
            .is_ok()
    });
}
