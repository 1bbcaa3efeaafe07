//! The health class `kustomization`: a Flux Kustomization and everything that it applied.

mod evidence;
pub(crate) mod inventory;
mod report;

use std::sync::Arc;

use fairlead_api::kuberik::{Health, HealthCheck, keys};
use fairlead_runtime::{Context, Controller, Failure, Next, View, predicate::Change};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use self::{
    evidence::{Gatherer, KUSTOMIZATIONS, Origin, SOURCES},
    report::Report,
};
use super::freshness::Freshness;
use crate::{later, parse_duration};

const DEFAULT_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

pub(crate) fn controller(freshness: Arc<Freshness>) -> Controller {
    let forgetting = freshness.clone();
    let checks = View::<HealthCheck>::all().when(|change| match change {
        Change::Created(check) | Change::Deleted(check) => is_ours(check),
        Change::Updated { old, new } => is_ours(old) || is_ours(new),
    });
    crate::controller("kustomizationhealth", checks)
        .reads(KUSTOMIZATIONS.clone())
        .reads(SOURCES.clone())
        .on_deleted(move |context| {
            forgetting.forget(context.key());
            async { Ok(()) }
        })
        .reconcile(move |check, context| reconcile(check, context, freshness.clone()))
}

pub(super) fn is_ours(check: &HealthCheck) -> bool {
    check.spec.class.as_deref() == Some("kustomization")
}

async fn reconcile(check: HealthCheck, context: Context, freshness: Arc<Freshness>) -> Result<Next, Failure> {
    if !is_ours(&check) {
        freshness.forget(context.key());
        return Ok(Next::on_change());
    }
    let stored = check.status.clone().unwrap_or_default();
    let gather = async |origin| Gatherer { context: &context, origin }.gather(&check).await;
    let mut evidence = gather(Origin::Cache).await;
    // Each kind has its own watch, so a Kustomization can be seen to have finished before its Deployment is
    // seen to have begun. Turning healthy starts a bake, which is worth one round of direct reads.
    if stored.status != Some(Health::Healthy)
        && Report::of(&evidence, Timestamp::now()).health == Health::Healthy
    {
        evidence = gather(Origin::Server).await;
    }

    let now = Timestamp::now();
    let report = Report::of(&evidence, now);
    let again = later(now, if report.incomplete { SHORTEST_INTERVAL } else { interval(&check) });
    let verdicts = evidence.iter().flat_map(|evidence| evidence.verdicts());
    let again = verdicts
        .filter_map(|(_, verdict)| verdict.fails_at())
        .filter(|time| *time > now)
        .fold(again, Ord::min);
    context.write_status(&check, &report.into_status(&stored, now)).await?;
    freshness.judged(&context);
    Ok(Next::at(again))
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
