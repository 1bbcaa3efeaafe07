//! The status that a kubelet would report for a Pod of a given age. It is modelled on the files in `recordings/`.

use std::time::Duration;

use fairlead_runtime::conditions::whole_seconds;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::PodBehaviour;

/// The kubelet makes the first restart at its next sync, without back-off.
const FIRST_RESTART: Duration = Duration::from_secs(1);
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// A Pod's status, and the time at which the status next changes by itself.
pub(super) struct Status {
    pub(super) json: Value,
    pub(super) changes_at: Option<Timestamp>,
}

/// What every container of the Pod reports.
#[derive(Default)]
struct Containers {
    phase: &'static str,
    state: Value,
    last_state: Option<Value>,
    restarts: u32,
    changes_at: Option<Timestamp>,
}

pub(super) fn pod_status(pod: &Pod, behaviour: PodBehaviour, now: Timestamp) -> Status {
    let stored = pod.status.clone().unwrap_or_default();
    let started = stored.start_time.map_or(whole_seconds(now), |time| time.0);
    let reported = containers(behaviour, started, now);
    let is_ready = reported.state["running"].is_object();
    let conditions =
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)];
    let conditions = conditions.map(|(type_, holds)| {
        let status = if holds { "True" } else { "False" };
        let same = stored.conditions.iter().flatten().find(|c| c.type_ == type_ && c.status == status);
        let since = same.and_then(|condition| condition.last_transition_time.as_ref());
        json!({ "type": type_, "status": status, "lastTransitionTime": since.map_or(whole_seconds(now), |time| time.0) })
    });
    let statuses = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": is_ready,
            "state": reported.state,
            "lastState": reported.last_state.clone().unwrap_or(json!({})),
            "restartCount": reported.restarts,
        })
    });
    let done = json!({ "exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": started });
    let init_statuses = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()).map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        let state = if is_sidecar { running(started) } else { json!({ "terminated": done }) };
        json!({ "name": container.name, "image": container.image, "imageID": "", "ready": true, "state": state, "restartCount": 0 })
    });
    let mut json = json!({
        "phase": reported.phase,
        "startTime": started,
        "qosClass": stored.qos_class,
        "conditions": conditions,
        "containerStatuses": Vec::from_iter(statuses),
    });
    // Without an address a Pod is in no Service. This range is kept for documentation, and nothing answers there.
    let host = pod.metadata.uid.iter().flat_map(|uid| uid.bytes()).fold(0, u8::wrapping_add).clamp(1, 254);
    json["podIP"] = format!("192.0.2.{host}").into();
    json["podIPs"] = json!([{ "ip": json["podIP"] }]);
    if init_statuses.clone().next().is_some() {
        json["initContainerStatuses"] = init_statuses.collect();
    }
    Status { json, changes_at: reported.changes_at }
}

fn containers(behaviour: PodBehaviour, started: Timestamp, now: Timestamp) -> Containers {
    let steady = |phase, state| Containers { phase, state, ..Containers::default() };
    match behaviour {
        PodBehaviour::Run => steady("Running", running(started)),
        PodBehaviour::Exit(code) => steady(
            if code == 0 { "Succeeded" } else { "Failed" },
            terminated(code, started, whole_seconds(now)),
        ),
        PodBehaviour::CrashLoop => crash_loop(Duration::ZERO, started, now),
        PodBehaviour::CrashAfter { seconds } => crash_loop(Duration::from_secs(seconds.into()), started, now),
        PodBehaviour::ImagePullError => {
            let backs_off_at = started + FIRST_BACK_OFF;
            let reason = if now < backs_off_at { "ErrImagePull" } else { "ImagePullBackOff" };
            let state =
                json!({ "waiting": { "reason": reason, "message": "failed to pull the image: not found" } });
            Containers {
                changes_at: Some(backs_off_at).filter(|time| now < *time),
                ..steady("Pending", state)
            }
        }
        PodBehaviour::Pend => steady("Pending", json!({ "waiting": { "reason": "ContainerCreating" } })),
    }
}

/// A container runs for `lifetime`, shows as terminated for the first half of its back-off, and then as waiting.
fn crash_loop(lifetime: Duration, mut start: Timestamp, now: Timestamp) -> Containers {
    let mut back_off = FIRST_RESTART;
    let mut last_state = None;
    let mut restarts = 0;
    loop {
        let end = start + lifetime;
        let exit = terminated(1, start, end);
        let restart = end + back_off;
        let waits_from = if restarts == 0 { restart } else { end + back_off / 2 };
        let (state, until) = if now < end {
            (running(start), end)
        } else if now < waits_from {
            (exit, waits_from)
        } else if now < restart {
            last_state = Some(exit);
            let message = format!("back-off {back_off:?} restarting failed container");
            (json!({ "waiting": { "reason": "CrashLoopBackOff", "message": message } }), restart)
        } else {
            last_state = Some(exit);
            start = restart;
            restarts += 1;
            back_off = (back_off * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
            continue;
        };
        return Containers { phase: "Running", state, last_state, restarts, changes_at: Some(until) };
    }
}

fn running(since: Timestamp) -> Value {
    json!({ "running": { "startedAt": since } })
}

fn terminated(code: i32, start: Timestamp, end: Timestamp) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({ "terminated": { "exitCode": code, "reason": reason, "startedAt": start, "finishedAt": end } })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Recording;

    /// A container's status without its times.
    fn summary(container: &Value) -> String {
        let (state, details) = container["state"].as_object().unwrap().iter().next().unwrap();
        let exit = &container["lastState"]["terminated"]["exitCode"];
        format!("{} {} {state} {} {exit}", container["restartCount"], container["ready"], details["reason"])
    }

    #[test]
    fn the_simulated_node_reports_every_recorded_state_in_order_and_no_later() {
        for (name, behaviour) in [
            ("exits-at-once", PodBehaviour::CrashLoop),
            ("exits-after-5s", PodBehaviour::CrashAfter { seconds: 5 }),
            ("missing-image", PodBehaviour::ImagePullError),
        ] {
            let frames = Recording::named(name).unwrap().replay();
            let new_pods =
                frames.iter().flat_map(|(at, objects)| objects.values().map(move |object| (*at, object)));
            let recorded: Vec<_> = new_pods
                .filter(|(_, pod)| {
                    pod["spec"]["containers"][0]["image"].as_str().is_some_and(|image| image.ends_with(":2"))
                })
                .filter_map(|(at, pod)| Some((at, pod, summary(pod["status"]["containerStatuses"].get(0)?))))
                .filter(|(_, _, summary)| !summary.contains("ContainerCreating"))
                .collect();
            assert!(recorded.len() > 1, "{name}");

            let pod: Pod = serde_json::from_value(recorded[0].1.clone()).unwrap();
            let mut now = pod.status.as_ref().unwrap().start_time.as_ref().unwrap().0;
            for (at, _, expected) in recorded {
                loop {
                    let status = pod_status(&pod, behaviour, now);
                    if summary(&status.json["containerStatuses"][0]) == expected {
                        break;
                    }
                    now = status.changes_at.unwrap();
                    assert!(now <= at + Duration::from_secs(5), "{name}: {expected} is missing");
                }
            }
        }
    }
}
