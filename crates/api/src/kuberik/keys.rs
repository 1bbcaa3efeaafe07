//! Annotation and label keys.

/// On a Rollout: a listed tag to deploy once, whatever the gates and checks say.
pub const FORCE_DEPLOY: &str = "rollout.kuberik.com/force-deploy";
/// On a Rollout: a candidate that may skip the gates.
pub const BYPASS_GATES: &str = "rollout.kuberik.com/bypass-gates";
/// On a Rollout: `true` lets the next release follow a failed bake.
pub const UNBLOCK_FAILED: &str = "rollout.kuberik.com/unblock-failed";
/// On a Rollout: any value bakes the failed release again.
pub const RETRY: &str = "rollout.kuberik.com/retry";
/// On a Rollout: the history message of the next manual deployment.
pub const DEPLOY_MESSAGE: &str = "rollout.kuberik.com/deploy-message";
/// On a Rollout: who asked for the next manual deployment.
pub const DEPLOY_USER: &str = "rollout.kuberik.com/deploy-user";
/// On a Rollout, written by Fairlead: the deployment that has been decided and is not yet complete.
pub const DEPLOYMENT: &str = "fairlead.dev/deployment";
/// On a Rollout, written by Fairlead: the fields that have received the current release.
pub const TARGETS: &str = "fairlead.dev/targets";

/// On an OCIRepository: the Rollout that sets its tag.
pub const ROLLOUT: &str = "rollout.kuberik.com/rollout";

/// The variable that a Kustomization's annotation `rollout.kuberik.com/substitute.<VAR>.from` names.
pub fn substituted_variable(key: &str) -> Option<&str> {
    let variable = key.strip_prefix("rollout.kuberik.com/substitute.")?.strip_suffix(".from")?;
    (!variable.is_empty() && !variable.contains('.')).then_some(variable)
}

/// On a HealthCheck of class `kustomization`: `<name>` or `<namespace>/<name>`.
pub const KUSTOMIZATION: &str = "healthcheck.kuberik.com/kustomization";
/// On a HealthCheck of class `kustomization`: how often it is judged when nothing changes.
pub const REQUEUE_INTERVAL: &str = "healthcheck.kuberik.com/requeue-interval";
/// On a HealthCheck of class `kustomization`: how long Pods must stay ready, and how long they may fail at first.
pub const GRACE_PERIOD: &str = "fairlead.dev/grace-period";

/// On a schedule, copied to its gates: a name for people.
pub const PRETTY_NAME: &str = "gate.kuberik.com/pretty-name";
/// On a schedule, copied to its gates: what it is for.
pub const DESCRIPTION: &str = "gate.kuberik.com/description";
/// Label on a schedule's gate: the schedule's name.
pub const SCHEDULE_NAME: &str = "gate.kuberik.com/schedule-name";
/// Label on a schedule's gate: the schedule's kind.
pub const SCHEDULE_KIND: &str = "gate.kuberik.com/schedule-kind";
/// Label on a schedule's gate: the schedule's namespace, if it has one.
pub const SCHEDULE_NAMESPACE: &str = "gate.kuberik.com/schedule-namespace";
/// Label on a schedule's gate: the Rollout's name.
pub const ROLLOUT_NAME: &str = "gate.kuberik.com/rollout-name";
/// Label on the gate that `fairlead pause` keeps.
pub const PAUSE: &str = "fairlead.dev/pause";
