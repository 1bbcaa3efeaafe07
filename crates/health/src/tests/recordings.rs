use super::*;

/// The health at each observation, with the seconds since the release.
type Timeline = Vec<(u64, Health)>;

/// Observes a recording every `every` seconds, from second `first` until `extra` seconds after its last change.
fn replay(
    name: &str,
    snapshot: fn(&Objects) -> Snapshot,
    (first, every): (u64, u64),
    extra: u64,
) -> Timeline {
    // The first frame is from before the release.
    let frames = Recording::named(name).unwrap().replay().split_off(1);
    let began = frames[0].0;
    let length = between(began, frames.last().unwrap().0).as_secs() + extra;
    let mut monitor = Monitor::default();
    let observe = |second| {
        let now = began + Duration::from_secs(second);
        let (_, objects) = frames.iter().rfind(|(at, _)| *at <= now).unwrap();
        (second, monitor.observe(&snapshot(objects), &policy(), now))
    };
    (first..=length).step_by(every as usize).map(observe).collect()
}

fn first_in_state(timeline: &Timeline, state: State) -> Option<&(u64, Health)> {
    timeline.iter().find(|(_, health)| health.state == state)
}

/// Each offset and interval at which a monitor may observe, in seconds.
fn cadences() -> impl Iterator<Item = (u64, u64)> {
    [1, 2, 5, 10].into_iter().flat_map(|every| (0..every).map(move |first| (first, every)))
}

#[test]
fn a_crash_loop_is_never_healthy_and_fails_at_any_cadence() {
    for name in ["exits-at-once", "exits-after-5s"] {
        for cadence in cadences() {
            let timeline = replay(name, workload_snapshot, cadence, 10);
            assert_eq!(first_in_state(&timeline, State::Healthy), None, "{name} {cadence:?}");
            let (second, failure) = first_in_state(&timeline, State::Failed).unwrap();
            assert!(
                *second > GRACE && failure.message.contains("with code 1 (Error)"),
                "{second} {failure:?}"
            );
        }
    }
}

#[test]
fn a_monitor_that_starts_at_any_point_of_a_crash_loop_never_calls_it_healthy() {
    for name in ["exits-at-once", "exits-after-5s"] {
        for start in 0..60 {
            let timeline = replay(name, workload_snapshot, (start, 2), 5);
            assert!(
                first_in_state(&timeline, State::Healthy).is_none()
                    && first_in_state(&timeline, State::Failed).is_some(),
                "{name} {start}"
            );
        }
    }
}

#[test]
fn liveness_kills_fail_although_the_pod_never_shows_as_unready() {
    for cadence in cadences() {
        let timeline = replay("liveness-kills", workload_snapshot, cadence, 10);
        assert!(
            first_in_state(&timeline, State::Failed).unwrap().1.message.contains("has exited 2 times"),
            "{cadence:?}"
        );
    }
}

#[test]
fn early_exits_and_a_slow_start_end_healthy_a_grace_period_after_readiness() {
    let frames = Recording::named("recovers").unwrap().replay();
    let ready_at = between(frames[1].0, frames.last().unwrap().0).as_secs();
    // The recording ends before the old Pod is gone.
    let without_old_pod = |objects: &Objects| {
        let mut objects = objects.clone();
        if of_kind(&objects, "Pod")
            .filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true)
            .count()
            == 2
        {
            objects.retain(|_, pod| !pod["spec"]["containers"][0]["image"].to_string().ends_with(":1\""));
            objects.get_mut("Deployment/web").unwrap()["status"]["replicas"] = 1.into();
        }
        workload_snapshot(&objects)
    };
    for cadence in cadences() {
        let timeline = replay("recovers", without_old_pod, cadence, 2 * GRACE);
        assert_eq!(first_in_state(&timeline, State::Failed), None, "{cadence:?}");
        assert!(first_in_state(&timeline, State::Healthy).unwrap().0 >= ready_at + GRACE, "{cadence:?}");
    }
}

#[track_caller]
fn fails_after_the_grace_period(name: &str, snapshot: fn(&Objects) -> Snapshot, cause: &str) {
    let timeline = replay(name, snapshot, (0, 1), 2 * GRACE);
    let (degraded_at, _) = first_in_state(&timeline, State::Degraded).unwrap();
    let (failed_at, failure) = first_in_state(&timeline, State::Failed).unwrap();
    assert!(*failed_at == degraded_at + GRACE && failure.message.contains(cause), "{timeline:?}");
    assert_eq!(first_in_state(&timeline, State::Healthy), None);
}

#[test]
fn what_does_not_exist_or_is_refused_fails_after_the_grace_period_with_its_cause() {
    fails_after_the_grace_period("missing-image", workload_snapshot, "not found");
    fails_after_the_grace_period("flux-missing-tag", repository_snapshot, "MANIFEST_UNKNOWN");
    fails_after_the_grace_period("flux-refused", repository_snapshot, "spec.replicas: Invalid value: -1");
}

#[test]
fn a_good_release_through_flux_is_healthy_once_its_own_pods_have_stayed_ready() {
    for (name, snapshot) in [
        ("flux-variable", kustomization_snapshot as fn(&Objects) -> _),
        ("flux-artifact", repository_snapshot),
    ] {
        let timeline = replay(name, snapshot, (0, 1), 2 * GRACE);
        assert!(timeline.iter().all(|(_, health)| health.state < State::Degraded), "{timeline:?}");
        assert!(first_in_state(&timeline, State::Healthy).unwrap().0 > GRACE, "{timeline:?}");
    }
}

#[test]
fn a_crash_fails_while_flux_still_waits_for_it() {
    let timeline = replay("flux-crash", kustomization_snapshot, (0, 2), 2);
    assert!(
        first_in_state(&timeline, State::Failed)
            .unwrap()
            .1
            .message
            .starts_with("Deployment web: container app")
    );

    let (_, mut objects) = Recording::named("flux-crash").unwrap().replay().pop().unwrap();
    let kustomization = objects.get_mut("Kustomization/web").unwrap();
    assert!(!Kustomization::new(kustomization).awaits_earlier_release(None));
    assert!(Kustomization::new(kustomization).awaits_earlier_release(Some("0")));
    kustomization["metadata"]["generation"] = 3.into();
    assert!(Kustomization::new(kustomization).awaits_earlier_release(None));
}

#[test]
fn only_a_variable_that_is_used_changes_the_build_digest() {
    let digests = |name| {
        let frames = Recording::named(name).unwrap().replay();
        [&frames[0], frames.last().unwrap()]
            .map(|(_, objects)| inventory(objects).kustomization.build_digest.unwrap())
    };
    let [used, unused] = ["flux-variable", "flux-unused-variable"].map(digests);
    assert!(used[0] != used[1] && unused[0] == unused[1]);
}
