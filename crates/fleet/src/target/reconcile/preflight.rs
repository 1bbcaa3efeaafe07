//! Finds what would keep a cluster from the release, before anything is written.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{Baseline, Canary, Check, EarlierRate};
use fairlead_health::{Snapshot, between, known_faults};
use fairlead_runtime::Error;
use jiff::Timestamp;

use super::Reconciler;
use crate::{
    step::{MAX_PINS, Mark, Outcome},
    tags::split_digest,
    target::{
        field::{Field, Object},
        member_api::MemberApi,
        refusals,
        snapshot::{Read, pod_names},
        unblock,
        unused::Build,
    },
};

/// How many faults are stored for a cluster. A release is blamed for any others.
const KNOWN_FAULTS: usize = 4;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A cluster that waits for its turn has its earlier events counted again after this.
const RATES_AGE: Duration = Duration::from_secs(300);

/// What the registry has said of the release's tag.
#[derive(Default)]
pub(super) struct Resolution {
    /// As `REPOSITORY@DIGEST`.
    pub(super) pins: Vec<String>,
    /// The objects whose digests an admission webhook fills in.
    by_webhook: Vec<String>,
    failures: u32,
    /// Why it last failed, and when to ask again.
    failure: Option<(String, Timestamp)>,
}

/// What the cluster would begin with.
#[derive(Default)]
pub(super) struct Prepared {
    pub(super) canary: Option<Box<Canary>>,
    /// The checks that were found able to run, and when.
    checks: Option<(Arc<[Check]>, Timestamp)>,
    rates: Vec<EarlierRate>,
}

impl<A: MemberApi> Reconciler<'_, A> {
    pub(super) async fn preflight(
        &mut self,
        objects: &[Object],
        reads: &[Read],
    ) -> Result<Option<Outcome>, Error> {
        if let Some(message) = self.api.missing_rights(reads, &mut self.state.granted).await? {
            return Ok(Some(Outcome::refused(message)));
        }
        let first = objects
            .iter()
            .zip(reads)
            .find_map(|(object, read)| obstacle(object, read, self.task.previous.is_some()));
        let first = first.or_else(|| refusals::for_size(objects));
        let first =
            first.or_else(|| refusals::for_digest(&self.task.value, self.task.pins.pins_all, objects));
        if let Some(why) = first {
            return Ok(Some(Outcome::refused(why)));
        }
        if let Some(why) = self.resolve_digests(objects).await? {
            return Ok(Some(Outcome::refused(why)));
        }
        let desired = self.desired(objects);
        for object in objects {
            let mut holds = object
                .fields
                .iter()
                .filter_map(|field| refusals::for_write(self.task, &desired, object, field));
            if let Some(hold) = holds.next() {
                return Ok(Some(Outcome::Blocked(hold)));
            }
        }
        let needs_dry_run = !self.state.is_writable || self.task.repeats_dry_run;
        if needs_dry_run {
            for object in objects {
                let result = self.dry_run(object, |field| desired.change(field)).await?;
                if let Some(why) = refusals::for_dry_run(&desired, &result) {
                    return Ok(Some(Outcome::refused(why)));
                }
            }
        }
        match self.plan_canary(objects, reads, needs_dry_run).await? {
            Ok(canary) => self.state.prepared.canary = canary.map(Box::new),
            Err(why) => return Ok(Some(Outcome::refused(why))),
        }
        self.state.is_writable = true;
        self.prepare_checks(reads).await
    }

    async fn prepare_checks(&mut self, reads: &[Read]) -> Result<Option<Outcome>, Error> {
        let now = self.api.now();
        let Prepared { checks, rates, .. } = &mut self.state.prepared;
        if checks
            .as_ref()
            .is_some_and(|(checks, at)| *checks == self.task.checks && between(*at, now) < RATES_AGE)
        {
            return Ok(None);
        }
        match self.api.prepare_checks(&pod_names(reads.iter().map(|read| &read.snapshot))).await? {
            Ok(counted) => *rates = counted,
            Err(obstacle) => return Ok(Some(obstacle)),
        }
        *checks = Some((self.task.checks.clone(), now));
        Ok(None)
    }

    async fn dry_run(
        &self,
        object: &Object,
        content: impl Fn(&Field) -> Option<String>,
    ) -> Result<Object, Error> {
        let mark = Mark { value: self.task.value.clone(), ..Mark::default() };
        let changes = Vec::from_iter(object.fields.iter().map(|field| (field, content(field), mark.clone())));
        let result = self.api.patch(&object.target, &object.patch(&changes), true).await?;
        object.with_json(result).map_err(Error::Invalid)
    }

    /// Asks for each digest that the write needs and the run does not have. Returns why one cannot be had.
    async fn resolve_digests(&mut self, objects: &[Object]) -> Result<Option<String>, Error> {
        let task = self.task;
        let (tag, _) = split_digest(&task.value);
        let all = Vec::from_iter(
            objects.iter().flat_map(|object| object.fields.iter().map(move |field| (object, field))),
        );
        for (object, field) in all {
            let desired = self.desired(objects);
            let is_known = desired.digest(field, &task.value).is_some();
            if !desired.needs_pin(field)
                || is_known
                || self.state.resolution.by_webhook.contains(&object.description)
            {
                continue;
            }
            let repository = desired.repository(field).map(str::to_owned);
            let now = self.api.now();
            if let Some((why, _)) =
                self.state.resolution.failure.as_ref().filter(|(_, retry_at)| now < *retry_at)
            {
                return Ok(Some(why.clone()));
            }
            if !task.pins.pins_all {
                let result = self.dry_run(object, |field| Some(field.render(tag))).await?;
                let keeps_digest = |(old, new): (&Field, &Field)| !old.has_digest() || new.has_digest();
                if object.fields.iter().zip(&result.fields).all(keeps_digest) {
                    self.state.resolution.by_webhook.push(object.description.clone());
                    continue;
                }
            }
            let Some(repository) = repository else {
                let what = &object.description;
                return Ok(Some(format!(
                    "{what} is to get a digest, and does not say of which repository; set the target's image"
                )));
            };
            if task.pins.for_release(&task.value).len() + self.state.resolution.pins.len() >= MAX_PINS {
                return Ok(Some(format!(
                    "a run pins at most {MAX_PINS} repositories; split the FleetRollout"
                )));
            }
            let resolution = &mut self.state.resolution;
            match self.api.resolve_digest(object, field, &repository).await {
                Ok(digest) => resolution.pins.push(format!("{repository}@{digest}")),
                Err(unresolved) => {
                    let delay = FIRST_RETRY
                        .saturating_mul(2_u32.saturating_pow(resolution.failures))
                        .min(LONGEST_RETRY);
                    let retry_at = now.checked_add(delay.max(unresolved.retry_after)).unwrap_or(now);
                    let why = format!("the digest of {repository}:{tag} cannot be found: {}", unresolved.why);
                    resolution.failures = resolution.failures.saturating_add(1);
                    resolution.failure = Some((why.clone(), retry_at));
                    return Ok(Some(why));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn baseline(&self, reads: &[Read]) -> Baseline {
        let snapshots = reads.iter().map(|read| &read.snapshot);
        let faults = |snapshot: &Snapshot| known_faults(snapshot, self.task.policy.timeout, self.api.now());
        let build = Build::from_reads(reads);
        Baseline {
            faults: snapshots
                .clone()
                .flat_map(|snapshot| faults(snapshot).into_iter().take(KNOWN_FAULTS))
                .collect(),
            build: build.manifests,
            source: build.source,
            revisions: snapshots.flat_map(unblock::revisions).collect(),
            rates: self.state.prepared.rates.clone(),
        }
    }
}

/// Why the object would not act on a new value. With `has_pending`, an earlier run's write may be what looks unsafe.
fn obstacle(object: &Object, read: &Read, has_pending: bool) -> Option<String> {
    let own = object.kind().paused_reason(&object.json).map(str::to_owned);
    let own = own
        .or_else(|| object.kind().unsafe_write_reason(&object.json).filter(|_| !has_pending))
        .or(read.misplaced.clone());
    let mut users = read.snapshot.inventories().iter().map(|inventory| &inventory.kustomization);
    let suspended = users.find(|user| user.is_suspended);
    (own.map(|why| format!("{} {why}", object.description)))
        .or(suspended.map(|user| format!("Kustomization {} is suspended; resume it", user.name)))
}
