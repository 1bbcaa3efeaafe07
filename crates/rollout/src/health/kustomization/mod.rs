//! The health class `kustomization`: a Flux Kustomization and everything that it applied.

mod observe;
mod reference;
mod report;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::kuberik::{Health, HealthCheck, keys};
use fairlead_health::{Monitor, Policy};
use fairlead_runtime::{Context, Controller, Failure, Key, Next, View, predicate::Change};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use parking_lot::Mutex;

use self::{
    observe::{KUSTOMIZATIONS, Observer, ReadFrom, SOURCES},
    report::Report,
};
use super::freshness::Freshness;
use crate::time::{later, parse_duration};

const DEFAULT_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(30);
/// How long a running container may take to become ready. To allow less, set the Rollout's `deployTimeout`.
const START_TIMEOUT: Duration = Duration::from_secs(3600);

/// For each check, the monitor that keeps the history of its objects.
type Monitors = Arc<Mutex<HashMap<Key, Monitor>>>;

pub(crate) fn controller(freshness: Arc<Freshness>) -> Controller {
    let monitors = Monitors::default();
    let for_cleanup = (freshness.clone(), monitors.clone());
    let checks = View::<HealthCheck>::all().when(|change| match change {
        Change::Created(check) | Change::Deleted(check) => is_ours(check),
        Change::Updated { old, new } => is_ours(old) || is_ours(new),
    });
    crate::controller_builder("kustomizationhealth", checks)
        .reads(KUSTOMIZATIONS.clone())
        .reads(SOURCES.clone())
        .on_deleted(move |context| {
            let (freshness, monitors) = &for_cleanup;
            freshness.forget(context.key());
            monitors.lock().remove(context.key());
            async { Ok(()) }
        })
        .reconcile(move |check, context| reconcile(check, context, freshness.clone(), monitors.clone()))
}

pub(super) fn is_ours(check: &HealthCheck) -> bool {
    check.spec.class.as_deref() == Some("kustomization")
}

async fn reconcile(
    check: HealthCheck,
    context: Context,
    freshness: Arc<Freshness>,
    monitors: Monitors,
) -> Result<Next, Failure> {
    if !is_ours(&check) {
        freshness.forget(context.key());
        monitors.lock().remove(context.key());
        return Ok(Next::on_change());
    }
    let stored = check.status.clone().unwrap_or_default();
    let judge = async |read_from| {
        let observation = Observer { context: &context, read_from }.observe(&check).await;
        let mut monitors = monitors.lock();
        let monitor = monitors.entry(context.key().clone()).or_default();
        Report::from_observation(&observation, monitor, policy(&check), Timestamp::now())
    };
    let mut report = judge(ReadFrom::Cache).await;
    // Each kind has its own watch, so a Kustomization can look finished while the cache still has its old
    // Deployment. Turning healthy starts a bake, which is worth one round of direct reads.
    if stored.status != Some(Health::Healthy) && report.health == Health::Healthy {
        report = judge(ReadFrom::Server).await;
    }

    let now = Timestamp::now();
    // Grace periods run out without any event.
    let delay = if report.health == Health::Healthy { interval(&check) } else { SHORTEST_INTERVAL };
    context.write_status(&check, &report.into_status(&stored, now)).await?;
    freshness.mark_judged(&context);
    Ok(Next::at(later(now, delay)))
}

fn policy(check: &HealthCheck) -> Result<Policy, String> {
    let grace = match check.annotations().get(keys::GRACE_PERIOD) {
        None => DEFAULT_GRACE_PERIOD,
        Some(text) => {
            parse_duration(text.trim()).ok().and_then(|length| length.try_into().ok()).ok_or_else(|| {
                format!("The annotation {} is {text:?}; make it a duration such as 30s", keys::GRACE_PERIOD)
            })?
        }
    };
    Ok(Policy { grace, timeout: START_TIMEOUT, ..Policy::default() })
}

fn interval(check: &HealthCheck) -> SignedDuration {
    let written = check.annotations().get(keys::REQUEUE_INTERVAL).filter(|text| !text.is_empty());
    written.and_then(|text| parse_duration(text).ok()).unwrap_or(DEFAULT_INTERVAL).max(SHORTEST_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_a_default_and_a_floor() {
        for (text, seconds) in [("1m30s", 90), ("1s", 5), ("-1h", 5), ("soon", 30), ("", 30), ("60", 30)] {
            let mut check = HealthCheck::default();
            check.annotations_mut().insert(keys::REQUEUE_INTERVAL.into(), text.into());
            assert_eq!(interval(&check).as_secs(), seconds, "{text:?}");
        }
    }
}
