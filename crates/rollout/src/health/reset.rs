//! Sets a check back to `Pending` after a deployment, so that its next report is about the new release.

use std::sync::Arc;

use fairlead_api::kuberik::{Health, HealthCheck, HealthCheckStatus};
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Context, Controller, Failure, Next, View, conditions::whole_seconds};
use fairlead_schedule::{NAMESPACES, namespace_labels};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::selection::{CHECKS, CHECKS_BY_BUCKET, COVERAGE, Check, Coverage, Selection, candidate_rollouts};

pub(crate) fn controller() -> Controller {
    crate::controller_builder("healthcheck", View::<HealthCheck>::all())
        .reads(CHECKS.clone())
        .watches(COVERAGE.clone(), |coverage, cluster| {
            let checks = cluster.store(&CHECKS).peek();
            let covered = |selection: &Selection| checks.lookup_keys(&CHECKS_BY_BUCKET, &selection.bucket());
            coverage.selection.as_ref().map(covered).unwrap_or_default()
        })
        .watches(NAMESPACES.clone(), |namespace, cluster| {
            cluster.store(&CHECKS).peek().keys(Some(&namespace.name))
        })
        .reconcile(reconcile)
}

async fn reconcile(object: HealthCheck, context: Context) -> Result<Next, Failure> {
    let check = Check::new(&object);
    let Some(rollouts) = crate::read_if_served(&context, &COVERAGE).await? else {
        return Ok(Next::on_change());
    };
    let rollouts = candidate_rollouts(&check.id, &rollouts);
    let needs_labels =
        rollouts.iter().flat_map(|rollout| &rollout.selection).any(Selection::needs_namespace_labels);
    let namespace =
        if needs_labels { namespace_labels(&context, &check.id.namespace).await? } else { Labels::new() };
    match decide(&check, &rollouts, &namespace, Timestamp::now()) {
        Decision::Leave => Ok(Next::on_change()),
        Decision::WaitUntil(cutoff) => Ok(Next::at(cutoff)),
        Decision::Reset(status) => {
            context.write_status(&object, &status).await?;
            Ok(Next::on_change())
        }
    }
}

#[derive(Debug, PartialEq)]
enum Decision {
    Leave,
    /// The deployment's timestamp is in the future, because of clock skew. A reset now would look older than the
    /// deployment.
    WaitUntil(Timestamp),
    Reset(HealthCheckStatus),
}

fn decide(check: &Check, rollouts: &[Arc<Coverage>], namespace: &Labels, now: Timestamp) -> Decision {
    let rollouts_where = |concerns: &dyn Fn(&Selection) -> bool| -> Vec<&Arc<Coverage>> {
        let concerned = |selection: &Selection| concerns(selection) && selection.admits_namespace(namespace);
        rollouts.iter().filter(|rollout| rollout.selection.as_ref().is_some_and(concerned)).collect()
    };
    let selecting = rollouts_where(&|selection| selection.may_select(&check.id.namespace, &check.id.labels));
    let covering = if selecting.is_empty() {
        rollouts_where(&|selection| selection.covers_by_default(&check.id.namespace))
    } else {
        selecting.clone()
    };
    let Some(cutoff) = covering.iter().filter_map(|rollout| rollout.cutoff).max() else {
        return Decision::Leave;
    };
    if check.changed_at() >= Some(cutoff) {
        return Decision::Leave;
    }
    // `Unhealthy` blocks every Rollout that selects the check, and `Pending` does not. So reset an unhealthy check
    // only if each of those Rollouts is baking, and stays blocked until a newer report.
    let is_blocked_by_check = |rollout: &&Arc<Coverage>| {
        rollout.cutoff.is_some() && !(rollout.baking && check.changed_at() < rollout.cutoff)
    };
    if check.is(&Health::Unhealthy) && selecting.iter().any(is_blocked_by_check) {
        return Decision::Leave;
    }
    if now < cutoff {
        return Decision::WaitUntil(cutoff);
    }
    let is_needed_by_a_bake =
        |error: &Time| selecting.iter().any(|r| r.baking && r.cutoff.is_some_and(|c| error.0 >= c));
    Decision::Reset(HealthCheckStatus {
        status: Some(Health::Pending),
        message: Some("Health check reset due to new deployment".to_owned()),
        last_change_time: Some(Time(whole_seconds(now))),
        last_error_time: check.status.last_error_time.clone().filter(is_needed_by_a_bake),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn rollout(namespace: &str, selector: Value, deployed: i64, bake: &str) -> Arc<Coverage> {
        let entry = json!({ "version": { "tag": "1" }, "timestamp": at(deployed), "bakeStatus": bake });
        let rollout = json!({
            "metadata": { "name": "web", "namespace": namespace },
            "spec": { "releasesImagePolicy": {}, "healthCheckSelector": selector },
            "status": { "history": [entry] },
        });
        Arc::new(Coverage::new(&serde_json::from_value(rollout).unwrap()))
    }

    /// Decides at second 200 on a check labelled `app=web`, in the namespace `shop` labelled `tier=prod`.
    fn decision(changed: Option<i64>, errored: Option<i64>, rollouts: &[Arc<Coverage>]) -> Decision {
        decision_with_health("Healthy", changed, errored, rollouts)
    }

    fn decision_with_health(
        health: &str,
        changed: Option<i64>,
        errored: Option<i64>,
        rollouts: &[Arc<Coverage>],
    ) -> Decision {
        let check = json!({
            "metadata": { "name": "check", "namespace": "shop", "labels": { "app": "web" } },
            "spec": {},
            "status": { "status": health, "lastChangeTime": changed.map(at), "lastErrorTime": errored.map(at) },
        });
        let namespace = Labels::from([("tier".into(), "prod".into())]);
        decide(&Check::new(&serde_json::from_value(check).unwrap()), rollouts, &namespace, at(200))
    }

    fn reset(errored: Option<i64>) -> Decision {
        Decision::Reset(HealthCheckStatus {
            status: Some(Health::Pending),
            message: Some("Health check reset due to new deployment".into()),
            last_change_time: Some(Time(at(200))),
            last_error_time: errored.map(|second| Time(at(second))),
        })
    }

    fn web() -> Value {
        json!({ "selector": { "matchLabels": { "app": "web" } } })
    }

    #[test]
    fn only_a_report_from_before_the_cutoff_is_reset_whatever_the_bake_state() {
        let rollouts = [rollout("shop", web(), 100, "Succeeded")];
        assert_eq!(decision(Some(99), Some(50), &rollouts), reset(None));
        assert_eq!(decision(None, None, &rollouts), reset(None));
        assert_eq!(decision(Some(100), Some(50), &rollouts), Decision::Leave);
        assert_eq!(
            decision(Some(99), None, &[rollout("shop", web(), 205, "Deploying")]),
            Decision::WaitUntil(at(205))
        );
    }

    #[test]
    fn a_namespace_selector_decides_how_far_a_reset_reaches() {
        let reaching =
            |tier| json!({ "selector": {}, "namespaceSelector": { "matchLabels": { "tier": tier } } });
        let decision = |rollout| decision(Some(1), None, &[rollout]);
        assert_eq!(decision(rollout("other", reaching("prod"), 100, "Deploying")), reset(None));
        assert_eq!(decision(rollout("shop", reaching("test"), 100, "Deploying")), Decision::Leave);
        assert_eq!(decision(rollout("other", web(), 100, "Deploying")), Decision::Leave);
    }

    #[test]
    fn a_rollout_with_no_selector_resets_only_checks_that_nobody_selects() {
        let bare = rollout("shop", Value::Null, 100, "Succeeded");
        assert_eq!(decision(Some(50), None, std::slice::from_ref(&bare)), reset(None));
        assert_eq!(
            decision(Some(50), None, &[bare, rollout("shop", web(), 10, "Succeeded")]),
            Decision::Leave
        );
        let excluded = json!({ "namespaceSelector": { "matchLabels": { "tier": "test" } } });
        assert_eq!(decision(Some(50), None, &[rollout("shop", excluded, 100, "Succeeded")]), Decision::Leave);
    }

    #[test]
    fn an_unhealthy_check_is_not_reset_while_it_holds_a_rollout() {
        let deploying = rollout("shop", web(), 100, "Deploying");
        let beside = |other| decision_with_health("Unhealthy", Some(50), None, &[deploying.clone(), other]);
        for bake in ["Succeeded", "Failed", "InProgress", "Deploying"] {
            assert_eq!(beside(rollout("shop", web(), 10, bake)), Decision::Leave, "{bake}");
        }
        assert_eq!(beside(rollout("shop", web(), 90, "Succeeded")), Decision::Leave);
        assert_eq!(
            beside(rollout("shop", web(), 90, "Deploying")),
            reset(None),
            "both wait for a new report"
        );
        assert_eq!(
            beside(rollout("other", web(), 10, "Succeeded")),
            reset(None),
            "it does not select the check"
        );
    }

    #[test]
    fn a_reset_keeps_an_error_that_a_running_bake_has_yet_to_see() {
        let with = |bake| [rollout("shop", web(), 100, "Deploying"), rollout("shop", web(), 10, bake)];
        assert_eq!(decision(Some(50), Some(50), &with("InProgress")), reset(Some(50)));
        assert_eq!(decision(Some(50), Some(50), &with("Succeeded")), reset(None));
    }
}
