//! Polls the registries that FleetRollouts follow.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::fleet::{FleetRollout, RegistrySource, Span};
use fairlead_oci::TagLister;
use fairlead_runtime::{Context, Controller, Failure, Handle, Key, Next, View, text::truncate};
use parking_lot::Mutex;

use crate::tags::{self, Range};

/// How many of a registry's tags a gate can choose from.
const CANDIDATES: usize = 100;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// An error that sends the registry no request, such as a missing Secret, is retried at least this often.
const LOCAL_RETRY: Duration = Duration::from_secs(15);
/// Failures stretch the interval up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq)]
pub(super) struct Listing {
    /// The highest tags in range, the highest first. A gate may list one that is not the very highest.
    pub(super) highest: Vec<String>,
    pub(super) note: String,
}

/// A registry source, and the result of listing its tags.
type SourceListing = (RegistrySource, Result<Listing, String>);

/// Lists tags in a controller of its own, so that a slow registry delays no run.
pub(super) struct Registries {
    hub: Handle,
    lister: TagLister,
    listings: Mutex<HashMap<Key, SourceListing>>,
    /// How many requests in a row each rollout's registry has failed.
    failures: Mutex<HashMap<Key, u32>>,
}

impl Registries {
    pub(super) fn new(hub: Handle) -> Self {
        Self { hub, lister: TagLister::default(), listings: Mutex::default(), failures: Mutex::default() }
    }

    pub(super) fn controller(self: Arc<Self>) -> Controller {
        let gone = self.clone();
        Controller::of(
            "fleet-registry",
            View::<FleetRollout>::all().project(|rollout| rollout.spec.release.registry),
        )
        .workers(32)
        .on_deleted(move |context| {
            gone.forget(context.key());
            async { Ok(()) }
        })
        .reconcile(move |source, context| self.clone().poll(source, context))
    }

    /// The last answer for this rollout. `None` if its registry has not been asked about this source yet.
    pub(super) fn listing(&self, rollout: &Key, source: &RegistrySource) -> Option<Result<Listing, String>> {
        let listings = self.listings.lock();
        listings.get(rollout).filter(|(asked, _)| asked == source).map(|(_, listing)| listing.clone())
    }

    fn forget(&self, rollout: &Key) {
        self.listings.lock().remove(rollout);
        self.failures.lock().remove(rollout);
    }

    async fn poll(
        self: Arc<Self>,
        source: Option<RegistrySource>,
        context: Context,
    ) -> Result<Next, Failure> {
        let Some(source) = source else {
            self.forget(context.key());
            return Ok(Next::on_change());
        };
        let interval = source
            .interval
            .as_ref()
            .and_then(Span::duration)
            .unwrap_or(Duration::from_secs(60))
            .max(SHORTEST_INTERVAL);
        let earlier_failures = self.failures.lock().remove(context.key()).unwrap_or(0);
        let mut next = interval;
        let listing = match Range::parse(&source.semver) {
            Err(invalid) => Err(invalid),
            Ok(range) => match self.lister.list(&source, &context).await {
                Ok(all) => Listing::new(&all, &range, &source.image),
                Err(error) => {
                    if error.is_misconfigured() {
                        next = interval.min(LOCAL_RETRY);
                    } else {
                        next = delay_after_failure(interval, earlier_failures, error.retry_after());
                        self.failures
                            .lock()
                            .insert(context.key().clone(), earlier_failures.saturating_add(1));
                    }
                    Err(format!("the tags of {} cannot be listed: {error}", source.image))
                }
            },
        };
        let listed = (source, listing);
        if self.listings.lock().insert(context.key().clone(), listed.clone()) != Some(listed) {
            self.hub.enqueue(context.key().clone());
        }
        Ok(Next::after(next))
    }
}

/// A failing registry is never polled sooner than the usual interval, or than its `Retry-After`.
fn delay_after_failure(interval: Duration, earlier_failures: u32, retry_after: Option<Duration>) -> Duration {
    let backoff = interval.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST_BACKOFF);
    backoff.max(interval).max(retry_after.unwrap_or_default())
}

impl Listing {
    fn new(all: &[String], range: &Range, image: &str) -> Result<Self, String> {
        let skipped: Vec<_> =
            all.iter().filter(|tag| tags::version(tag).is_none()).map(|tag| truncate(tag, 40)).collect();
        let suffix = match skipped.len() {
            0 => String::new(),
            count => format!(
                "; {count} that are not major.minor.patch were skipped, such as {}",
                skipped[..count.min(5)].join(", ")
            ),
        };
        let mut in_range: Vec<&String> = all.iter().filter(|tag| range.highest([*tag]).is_some()).collect();
        in_range.sort_by_cached_key(|tag| std::cmp::Reverse(tags::version(tag)));
        match range.highest(all) {
            Some(highest) => Ok(Self {
                highest: [highest].into_iter().chain(in_range).take(CANDIDATES).cloned().collect(),
                note: format!("{highest} is the highest in range of {} tags{suffix}", all.len()),
            }),
            None => Err(format!("none of the {} tags of {image} is in range{suffix}", all.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_registry_is_asked_ever_less_often_and_never_before_its_retry_after() {
        let delay = |interval, failures, retry_after: Option<u64>| {
            delay_after_failure(Duration::from_secs(interval), failures, retry_after.map(Duration::from_secs))
                .as_secs()
        };
        assert_eq!(
            [0, 1, 2, 3, u32::MAX].map(|failures| delay(60, failures, None)),
            [60, 120, 240, 300, 300]
        );
        assert_eq!(delay(3600, 5, None), 3600);
        assert_eq!(delay(60, 0, Some(900)), 900);
        assert_eq!(delay(60, 0, Some(1)), 60);
    }
}
