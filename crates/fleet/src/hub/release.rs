//! Finds the release that a FleetRollout asks for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::fleet::{FleetRollout, RegistrySource, Span};
use fairlead_rollout::TagLister;
use fairlead_runtime::{Context, Controller, Failure, Handle, Key, Next, View, text::truncate};
use parking_lot::Mutex;

use crate::{
    run::is_valid_tag,
    tags::{self, Range},
};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// A failed listing is tried again at least this often.
const RETRY: Duration = Duration::from_secs(15);

pub(super) struct Release {
    pub(super) version: Option<String>,
    /// How it was found, or what is wrong with its source.
    pub(super) note: Result<String, String>,
    /// Whether its registry has yet to be listed.
    pub(super) is_pending: bool,
}

/// `in_use` are releases that clusters may be running, below which a registry never takes them.
pub(super) async fn find<'a>(
    rollout: &FleetRollout,
    in_use: impl Iterator<Item = &'a String>,
    registries: &Registries,
    context: &Context,
) -> Release {
    let (wanted, mut is_pending) = (&rollout.spec.release, false);
    let (version, note) = match (&wanted.version, &wanted.image_policy, &wanted.registry) {
        (Some(version), ..) => (Some(version.clone()), Ok("spec.release.version names it".into())),
        (_, Some(policy), _) => match fairlead_rollout::latest_tag(policy, context).await {
            Ok(tag) => (Some(tag), Ok(format!("It is the latest tag of the ImagePolicy {policy}"))),
            Err(why) => (None, Err(why)),
        },
        (.., Some(source)) => {
            let listed = registries
                .listings
                .lock()
                .get(context.key())
                .filter(|(asked, _)| asked == source)
                .map(|(_, listing)| listing.clone());
            is_pending = listed.is_none();
            let listed =
                listed.unwrap_or_else(|| Err(format!("the tags of {} are being listed", source.image)));
            let highest = listed.as_ref().ok().map(|listing| listing.highest.clone());
            let last_listed =
                rollout.status.as_ref().and_then(|status| status.release.clone()).filter(|_| listed.is_err());
            let known: Vec<_> = in_use.cloned().chain(last_listed).collect();
            let range = Range::parse(&source.semver).ok();
            // Of two spellings of one version the known one stays.
            let floor = range.and_then(|range| range.highest(&known).cloned());
            let version = highest.into_iter().chain(floor).max_by_key(|tag| tags::version(tag));
            (version, listed.map(|listing| listing.note))
        }
        _ => (None, Err("set spec.release.version, imagePolicy or registry".into())),
    };
    match version {
        Some(tag) if !is_valid_tag(&tag) => Release {
            version: None,
            note: Err(format!("{:?} is not a valid tag", truncate(&tag, 128))),
            is_pending,
        },
        version => Release { version, note, is_pending },
    }
}

#[derive(Clone, PartialEq)]
struct Listing {
    highest: String,
    note: String,
}

/// What was asked, and the answer.
type Listed = (RegistrySource, Result<Listing, String>);

/// Lists tags in a controller of its own, so that a slow registry delays no run.
pub(super) struct Registries {
    hub: Handle,
    lister: TagLister,
    listings: Mutex<HashMap<Key, Listed>>,
}

impl Registries {
    pub(super) fn new(hub: Handle) -> Self {
        Self { hub, lister: TagLister::default(), listings: Mutex::default() }
    }

    pub(super) fn controller(self: Arc<Self>) -> Controller {
        let gone = self.clone();
        Controller::of(
            "fleet-registry",
            View::<FleetRollout>::all().project(|rollout| rollout.spec.release.registry),
        )
        .workers(32)
        .on_deleted(move |context| {
            gone.listings.lock().remove(context.key());
            async { Ok(()) }
        })
        .reconcile(move |source, context| self.clone().poll(source, context))
    }

    async fn poll(
        self: Arc<Self>,
        source: Option<RegistrySource>,
        context: Context,
    ) -> Result<Next, Failure> {
        let Some(source) = source else {
            self.listings.lock().remove(context.key());
            return Ok(Next::on_change());
        };
        let interval = source
            .interval
            .as_ref()
            .and_then(Span::duration)
            .unwrap_or(Duration::from_secs(60))
            .max(SHORTEST_INTERVAL);
        let listed = (source.clone(), self.list(&source, &context).await);
        let next = if listed.1.is_ok() { interval } else { interval.min(RETRY) };
        if self.listings.lock().insert(context.key().clone(), listed.clone()) != Some(listed) {
            self.hub.enqueue(context.key().clone());
        }
        Ok(Next::after(next))
    }

    async fn list(&self, source: &RegistrySource, context: &Context) -> Result<Listing, String> {
        let (range, image) = (Range::parse(&source.semver)?, &source.image);
        let listed = self.lister.list(source, context).await;
        let all = listed.map_err(|why| format!("the tags of {image} cannot be listed: {why}"))?;
        let skipped: Vec<_> =
            all.iter().filter(|tag| tags::version(tag).is_none()).map(|tag| truncate(tag, 40)).collect();
        let aside = match skipped.len() {
            0 => String::new(),
            count => format!(
                "; {count} that are not major.minor.patch were skipped, such as {}",
                skipped[..count.min(5)].join(", ")
            ),
        };
        match range.highest(&all) {
            Some(highest) => Ok(Listing {
                highest: highest.clone(),
                note: format!("{highest} is the highest in range of {} tags{aside}", all.len()),
            }),
            None => Err(format!("none of the {} tags of {image} is in range{aside}", all.len())),
        }
    }
}
