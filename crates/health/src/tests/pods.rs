use super::*;

/// A Deployment that has rolled out, whose Pods a test edits.
struct Cluster {
    objects: Objects,
    template: Value,
    monitor: Monitor,
    policy: Policy,
    now: Timestamp,
}

impl Cluster {
    /// A Deployment with `replicas` Pods, which the monitor has found healthy.
    fn healthy(replicas: usize) -> Self {
        let (now, mut objects) = before_release("exits-at-once");
        let name = objects.keys().find(|name| name.starts_with("Pod/")).unwrap().clone();
        let template = objects.remove(&name).unwrap();
        let mut cluster = Self { objects, template, monitor: Monitor::default(), policy: policy(), now };
        cluster.scale(replicas);
        (0..replicas).for_each(|number| _ = cluster.add_pod(number));
        assert_eq!(
            [cluster.observe_after(0), cluster.observe_after(GRACE + 1)],
            [State::Stabilizing, State::Healthy]
        );
        cluster
    }

    fn scale(&mut self, replicas: usize) {
        self.objects.get_mut("Deployment/web").unwrap()["spec"]["replicas"] = replicas.into();
    }

    fn add_pod(&mut self, number: usize) -> &mut Self {
        let mut pod = self.template.clone();
        pod["metadata"]["name"] = format!("web-{number}").into();
        pod["metadata"]["uid"] = number.to_string().into();
        self.objects.insert(format!("Pod/{number}"), pod);
        self
    }

    fn status(&mut self, pod: usize) -> &mut Value {
        &mut self.objects.get_mut(&format!("Pod/{pod}")).unwrap()["status"]
    }

    fn set_ready(&mut self, pod: usize, is_ready: bool) {
        let status = if is_ready { "True" } else { "False" };
        let now = self.now;
        let conditions = ["Ready", "ContainersReady"]
            .map(|name| json!({ "type": name, "status": status, "lastTransitionTime": now }));
        self.status(pod)["conditions"] = json!(conditions);
        self.status(pod)["containerStatuses"][0]["ready"] = is_ready.into();
    }

    fn set_waiting(&mut self, pod: usize, reason: &str, message: &str) {
        self.set_ready(pod, false);
        self.status(pod)["containerStatuses"][0]["state"] =
            json!({ "waiting": { "reason": reason, "message": message } });
    }

    /// The container exits, and runs again at once.
    fn restart(&mut self, pod: usize, reason: &str, code: i32) {
        let now = self.now;
        let container = &mut self.status(pod)["containerStatuses"][0];
        let started = container["state"]["running"]["startedAt"].take();
        container["lastState"] = json!({ "terminated": { "exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now } });
        container["state"] = json!({ "running": { "startedAt": now } });
        container["restartCount"] = (container["restartCount"].as_i64().unwrap() + 1).into();
    }

    fn observe_after(&mut self, seconds: u64) -> State {
        self.now += Duration::from_secs(seconds);
        self.monitor.observe(&workload_snapshot(&self.objects), &self.policy, self.now).state
    }

    /// Records the current faults as known before a release, and starts a new monitor.
    fn take_baseline(&mut self) {
        self.policy.known_faults =
            known_faults(&workload_snapshot(&self.objects), self.policy.timeout, self.now).into();
        self.monitor = Monitor::default();
    }
}

#[test]
fn a_second_restart_fails_however_long_the_container_lived_and_a_first_only_restarts_the_grace_period() {
    let mut cluster = Cluster::healthy(2);
    cluster.observe_after(3600);
    cluster.restart(0, "Error", 1);
    assert_eq!(cluster.observe_after(1), State::Stabilizing);
    assert_eq!(cluster.monitor.last_failure_at(), Some(cluster.now));
    assert_eq!(cluster.observe_after(86400), State::Healthy);
    cluster.restart(0, "Completed", 0);
    assert_eq!(cluster.observe_after(1), State::Failed);
}

#[test]
fn reboots_of_the_node_are_not_the_releases_fault() {
    let mut cluster = Cluster::healthy(1);
    for _ in 0..3 {
        cluster.restart(0, "Unknown", 255);
        assert_eq!(cluster.observe_after(1), State::Stabilizing);
        // The container's dependencies are not up yet.
        cluster.restart(0, "Error", 1);
        assert_eq!(
            [cluster.observe_after(1), cluster.observe_after(3600)],
            [State::Stabilizing, State::Healthy]
        );
    }
}

#[test]
fn a_node_that_is_lost_gives_no_verdict() {
    let mut cluster = Cluster::healthy(1);
    let conditions = cluster.status(0)["conditions"].as_array_mut().unwrap();
    conditions.iter_mut().find(|condition| condition["type"] == "Ready").unwrap()["status"] = "False".into();
    assert_eq!([cluster.observe_after(1), cluster.observe_after(3600)], [State::Unknown; 2]);
}

#[test]
fn a_loss_of_readiness_counts_even_if_it_falls_between_two_observations() {
    let mut cluster = Cluster::healthy(1);
    let flap = |_| {
        cluster.set_ready(0, true);
        let state = cluster.observe_after(1);
        cluster.observe_after(GRACE + 1);
        state
    };
    assert_eq!([1, 2, 3].map(flap), [State::Stabilizing, State::Stabilizing, State::Failed]);
}

#[test]
fn pods_that_scaling_adds_are_not_waited_for_but_one_that_never_gets_ready_fails() {
    let mut cluster = Cluster::healthy(1);
    cluster.scale(2);
    cluster.add_pod(1).set_ready(1, false);
    assert_eq!([cluster.observe_after(1), cluster.observe_after(590)], [State::Healthy; 2]);
    assert_eq!(cluster.observe_after(20), State::Failed);
}

#[test]
fn a_pull_error_fails_only_for_an_image_that_no_pod_has_and_the_registry_does_not_know() {
    for (pods, message, expected) in [
        (1, "manifest unknown", State::Failed),
        (1, "503 Service Unavailable", State::Unknown),
        (2, "manifest unknown", State::Unknown),
    ] {
        let mut cluster = Cluster::healthy(pods);
        cluster.objects.remove("Pod/0");
        cluster.add_pod(9).set_waiting(9, "ErrImagePull", message);
        cluster.observe_after(1);
        cluster.set_waiting(9, "ImagePullBackOff", "Back-off pulling image");
        assert_eq!(cluster.observe_after(GRACE), expected, "{pods} {message}");
    }
}

#[test]
fn a_missing_secret_fails_after_the_grace_period() {
    let mut cluster = Cluster::healthy(1);
    cluster.objects.remove("Pod/0");
    cluster.add_pod(1).set_waiting(1, "CreateContainerConfigError", "secret \"key\" not found");
    assert_eq!([cluster.observe_after(1), cluster.observe_after(GRACE)], [State::Degraded, State::Failed]);
}

#[test]
fn an_earlier_fault_excuses_only_the_same_fault_in_the_same_pods() {
    for (pod, code, lifetime, expected) in [
        (0, 3, 100, State::FailingAsBefore),
        (0, 3, 1000, State::FailingAsBefore),
        (0, 3, 10, State::Failed),
        (0, 1, 100, State::Failed),
        (1, 3, 100, State::Failed),
    ] {
        let mut cluster = Cluster::healthy(2);
        for _ in 0..2 {
            cluster.observe_after(100);
            cluster.restart(0, "Error", 3);
        }
        cluster.take_baseline();
        let mut state = cluster.observe_after(0);
        for _ in 0..2 {
            cluster.observe_after(lifetime);
            cluster.restart(pod, "Error", code);
            state = cluster.observe_after(0);
        }
        assert_eq!(state, expected, "{pod} {code} {lifetime}");
    }
}

#[test]
fn a_container_that_has_recovered_or_is_starting_has_no_known_fault() {
    let mut cluster = Cluster::healthy(2);
    cluster.restart(0, "Error", 1);
    cluster.restart(0, "Error", 1);
    cluster.set_ready(1, false);
    cluster.observe_after(60);
    cluster.take_baseline();
    assert_eq!(*cluster.policy.known_faults, []);
}

#[test]
fn a_pod_of_another_workload_with_the_same_labels_plays_no_part() {
    let mut cluster = Cluster::healthy(1);
    cluster.add_pod(1).set_waiting(1, "CrashLoopBackOff", "");
    cluster.objects.get_mut("Pod/1").unwrap()["metadata"]["ownerReferences"][0]["uid"] = "other".into();
    assert_eq!([cluster.observe_after(1), cluster.observe_after(GRACE)], [State::Healthy; 2]);
}

#[test]
fn an_image_that_could_not_be_pulled_before_excuses_only_the_same_tag() {
    for (tag, expected) in [("1", State::FailingAsBefore), ("2", State::Failed)] {
        let mut cluster = Cluster::healthy(1);
        cluster.set_waiting(0, "ErrImagePull", "not found");
        cluster.take_baseline();
        cluster.objects.get_mut("Pod/0").unwrap()["spec"]["containers"][0]["image"] =
            format!("web:{tag}").into();
        cluster.observe_after(0);
        assert_eq!(cluster.observe_after(GRACE), expected);
    }
}

#[test]
fn a_rollout_that_waits_for_a_pod_on_a_lost_node_gives_no_verdict() {
    let mut cluster = Cluster::healthy(2);
    cluster.monitor = Monitor::default();
    cluster.objects.get_mut("Pod/0").unwrap()["metadata"]["deletionTimestamp"] = json!(cluster.now);
    assert_eq!(
        [cluster.observe_after(1), cluster.observe_after(GRACE)],
        [State::Progressing, State::Unknown]
    );
}

#[test]
fn an_eviction_counts_once_although_the_workload_scales_while_its_pod_stays_listed() {
    let mut cluster = Cluster::healthy(1);
    let evict = |cluster: &mut Cluster, pod| {
        *cluster.add_pod(pod).status(pod) = json!({ "phase": "Failed", "reason": "Evicted" });
        cluster.observe_after(1)
    };
    assert_eq!(evict(&mut cluster, 1), State::Healthy);
    let set_to_2 = |cluster: &mut Cluster, part: &str, field: &str| {
        cluster.objects.get_mut("Deployment/web").unwrap()[part][field] = 2.into();
        cluster.observe_after(1)
    };
    assert_eq!(set_to_2(&mut cluster, "metadata", "generation"), State::Progressing);
    assert_eq!(set_to_2(&mut cluster, "status", "observedGeneration"), State::Healthy);
    assert_eq!(evict(&mut cluster, 2), State::Failed);
}
