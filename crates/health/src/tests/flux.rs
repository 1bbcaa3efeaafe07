use kube::core::GroupVersionKind;

use super::*;

fn item(group: &str, kind: &str) -> Item {
    Item { kind: GroupVersionKind::gvk(group, "v1", kind), namespace: "shop".into(), name: "other".into() }
}

/// The state of a recording's last frame, with one more object in the inventory.
fn state_with(recording: &str, extra: (Item, Observed)) -> State {
    let (at, objects) = Recording::named(recording).unwrap().replay().pop().unwrap();
    let mut inventory = inventory(&objects);
    inventory.objects.push(extra);
    let snapshot = Snapshot::Kustomization(Box::new(inventory));
    Monitor::default().observe(&snapshot, &policy(), at + Duration::from_secs(2 * GRACE)).state
}

#[test]
fn an_object_without_evidence_keeps_a_good_release_from_passing_and_no_bad_one_from_failing() {
    let silent = Object::new(&json!({ "apiVersion": "example.com/v1", "kind": "Widget" })).needing_status();
    for (observed, expected) in [
        (Observed::Object(silent), State::Unknown),
        (Observed::Missing, State::Unknown),
        (Observed::Unreadable(Health::new(State::Blocked, "forbidden")), State::Blocked),
    ] {
        let extra = (item("example.com", "Widget"), observed);
        assert_eq!(state_with("flux-variable", extra.clone()), expected);
        assert_eq!(state_with("flux-crash", extra), State::Failed);
    }
}

#[test]
fn objects_that_are_silent_or_gone_by_design_are_healthy() {
    assert_eq!(state_with("flux-variable", (item("batch", "Job"), Observed::Missing)), State::Healthy);
    for status in [json!({}), json!({ "observedGeneration": -1 })] {
        let charts = json!({ "kind": "HelmRepository", "metadata": { "generation": 1 }, "spec": { "type": "oci" }, "status": status });
        let extra = (
            item("source.toolkit.fluxcd.io", "HelmRepository"),
            Observed::Object(Object::new(&charts).needing_status()),
        );
        assert_eq!(state_with("flux-variable", extra), State::Healthy);
    }
    assert!(!item("monitoring.coreos.com", "ServiceMonitor").has_health());
    assert!(item("monitoring.coreos.com", "Prometheus").has_health());
}

#[test]
fn what_flux_reports_after_it_has_succeeded_is_not_the_releases_fault() {
    let (at, objects) = before_release("flux-artifact");
    let mut monitor = Monitor::default();
    let mut now = at;
    let mut state_with_ready = |object: &str, status: &str, reason: &str| {
        let mut objects = objects.clone();
        objects.get_mut(object).unwrap()["status"]["conditions"] =
            json!([{ "type": "Ready", "status": status, "reason": reason, "observedGeneration": 1 }]);
        let states = [0; 2].map(|_| {
            now += Duration::from_secs(2 * GRACE);
            monitor.observe(&repository_snapshot(&objects), &policy(), now).state
        });
        states[1]
    };
    assert_eq!(state_with_ready("Kustomization/web", "True", "ReconciliationSucceeded"), State::Healthy);
    assert_eq!(state_with_ready("Kustomization/web", "Unknown", "Progressing"), State::Healthy);
    assert_eq!(state_with_ready("OCIRepository/web", "False", "OCIArtifactPullFailed"), State::Healthy);
    assert_eq!(state_with_ready("Kustomization/web", "False", "ReconciliationFailed"), State::Unknown);
    assert_eq!(state_with_ready("Kustomization/web", "False", "HealthCheckFailed"), State::Failed);
}

#[test]
fn a_dependency_or_a_busy_server_gives_no_verdict() {
    for (reason, message, expected) in [
        ("DependencyNotReady", "dependency 'shop/base' is not ready", State::Unknown),
        ("ArtifactFailed", "503 Service Unavailable", State::Unknown),
        ("BuildFailed", "no such file", State::Failed),
    ] {
        let (at, mut objects) = before_release("flux-variable");
        let kustomization = objects.get_mut("Kustomization/web").unwrap();
        kustomization["metadata"]["generation"] = 2.into();
        kustomization["status"]["conditions"] = json!([{ "type": "Ready", "status": "False", "reason": reason, "message": message, "observedGeneration": 2 }]);
        let mut monitor = Monitor::default();
        let [_, health] = [0, GRACE].map(|after| {
            monitor.observe(&kustomization_snapshot(&objects), &policy(), at + Duration::from_secs(after))
        });
        assert!(health.state == expected && health.message.contains(message), "{health:?}");
    }
}

#[test]
fn a_broken_commit_after_the_release_was_applied_is_not_its_fault() {
    let (at, mut objects) = before_release("flux-variable");
    let status = &mut objects.get_mut("Kustomization/web").unwrap()["status"];
    status["lastAttemptedRevision"] = "main@sha1:later".into();
    status["conditions"] =
        json!([{ "type": "Ready", "status": "False", "reason": "BuildFailed", "observedGeneration": 1 }]);
    let mut monitor = Monitor::default();
    for after in [GRACE, 10 * GRACE] {
        let health =
            monitor.observe(&kustomization_snapshot(&objects), &policy(), at + Duration::from_secs(after));
        assert_eq!(health.state, State::Unknown);
    }
}

#[test]
fn a_rollback_is_not_rolled_out_while_flux_waits_for_the_bad_revision_or_cannot_apply_the_good_one() {
    let (at, objects) = before_release("flux-artifact");
    let is_rolled_out = |attempted: Option<&str>, ready: &str, reason: &str| {
        let mut objects = objects.clone();
        let status = &mut objects.get_mut("Kustomization/web").unwrap()["status"];
        status["lastAttemptedRevision"] =
            attempted.map_or(status["lastAppliedRevision"].clone(), Value::from);
        let condition =
            |name| json!({ "type": name, "status": ready, "reason": reason, "observedGeneration": 1 });
        status["conditions"] = json!([condition("Ready"), condition("Healthy")]);
        let mut monitor = Monitor::default();
        monitor.observe(&repository_snapshot(&objects), &policy(), at);
        monitor.is_rolled_out()
    };
    assert!(!is_rolled_out(Some("2@sha256:bad"), "Unknown", "Progressing"));
    assert!(!is_rolled_out(None, "False", "ReconciliationFailed"));
    assert!(is_rolled_out(None, "Unknown", "Progressing"));
}

#[test]
fn a_revision_that_flux_announces_is_applied_although_last_applied_revision_lags() {
    let (at, mut objects) = before_release("flux-artifact");
    objects.get_mut("Kustomization/web").unwrap()["status"]["lastAppliedRevision"] = "2@sha256:bad".into();
    let now = at + Duration::from_secs(2 * GRACE);
    assert_eq!(Monitor::default().observe(&repository_snapshot(&objects), &policy(), now), Health::HEALTHY);
}
