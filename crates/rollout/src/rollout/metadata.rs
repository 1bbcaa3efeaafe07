//! Looks up the OCI manifests that hold the metadata of a Rollout's releases.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fairlead_api::kuberik::{Release, Rollout};
use fairlead_flux::{IMAGE_REPOSITORIES, ImagePolicy, ImageRepository, Latest};
use fairlead_oci::{LookupState, Lookups, Manifest, ManifestRequest};
use fairlead_runtime::{Context, Event};
use tokio::time::Instant;

/// How long a new release waits for its manifest, so that it is usually recorded complete.
const MANIFEST_WAIT: Duration = Duration::from_secs(1);

/// How many of the newest releases are looked up again if they lack metadata. A manifest with no
/// annotations looks the same as a failed lookup, so after each restart this many may be fetched.
const MAX_BACKFILLED: usize = 30;

#[derive(Debug, Default)]
pub(super) struct Metadata {
    pub(super) by_tag: BTreeMap<String, Arc<Manifest>>,
    /// The manifest of the policy's latest image.
    pub(super) latest: Option<Arc<Manifest>>,
}

impl Metadata {
    /// Fills in a release that has no metadata yet. Recorded metadata is never replaced.
    pub(super) fn fill_in(&self, release: &mut Release) {
        if let Some(manifest) = self.by_tag.get(&release.tag).filter(|_| lacks_metadata(release)) {
            release.version.clone_from(&manifest.version);
            release.revision.clone_from(&manifest.revision);
            release.created.clone_from(&manifest.created);
        }
    }
}

fn lacks_metadata(release: &Release) -> bool {
    release.version.is_none() && release.revision.is_none() && release.created.is_none()
}

pub(super) enum Gathered {
    Ready(Metadata),
    /// A new release's manifest is expected shortly. The lookup wakes the Rollout sooner if it can.
    Wait(Duration),
}

pub(super) async fn gather(
    rollout: &Rollout,
    policy: Option<&ImagePolicy>,
    lookups: &Lookups,
    context: &Context,
) -> Gathered {
    let mut requests = Vec::new();
    // A policy with no result may have been denied access to its repository, whose Secret is then not ours to use.
    if let Some(ImagePolicy { repository, latest: Some(latest) }) = policy {
        let namespace = repository.namespace(context.key().namespace().unwrap_or_default());
        if let Ok(Some(repository)) =
            context.follow(&IMAGE_REPOSITORIES, Some(namespace), &repository.name).await
        {
            requests = manifest_requests(rollout, latest, &repository);
        }
    }
    let states = lookups.request_all(context, &requests);

    let status = rollout.status.as_ref();
    let is_recorded = |tag: &str| {
        let listed = status.into_iter().flat_map(|status| &status.available_releases);
        listed
            .chain(status.and_then(|status| status.history.first()).map(|entry| &entry.version))
            .any(|r| r.tag == tag)
    };
    let mut metadata = Metadata::default();
    let mut wait = Duration::ZERO;
    for (position, (request, state)) in requests.iter().zip(states).enumerate() {
        match state {
            LookupState::Found(manifest) if position == 0 => metadata.latest = Some(manifest),
            LookupState::Found(manifest) => drop(metadata.by_tag.insert(request.tag.clone(), manifest)),
            LookupState::Pending(since) if !is_recorded(&request.tag) => {
                wait = wait.max((since + MANIFEST_WAIT).saturating_duration_since(Instant::now()));
            }
            // Only the latest is worth a warning: old tags are often deleted from a registry.
            LookupState::Failed { cause, is_new: true } if position == 0 => {
                let message =
                    format!("The manifest of {}:{} cannot be read: {cause}", request.image, request.tag);
                context.record(rollout, &Event::warning("ReleaseMetadataUnavailable", message)).await;
            }
            LookupState::Pending(_) | LookupState::Failed { .. } => {}
        }
    }
    if wait.is_zero() { Gathered::Ready(metadata) } else { Gathered::Wait(wait) }
}

/// The manifests to look up: the policy's latest image first, then the releases that lack metadata. Equal requests
/// share a lookup.
fn manifest_requests(
    rollout: &Rollout,
    latest: &Latest,
    repository: &ImageRepository,
) -> Vec<ManifestRequest> {
    let request = |image: &str, tag: &str, digest: &Option<String>| ManifestRequest {
        repository: repository.clone(),
        image: image.to_owned(),
        tag: tag.to_owned(),
        digest: digest.clone().filter(|digest| !digest.is_empty()),
    };
    let image = if latest.image.is_empty() { &repository.image } else { &latest.image };
    let mut requests = vec![
        request(image, &latest.tag, &latest.digest),
        request(&repository.image, &latest.tag, &latest.digest),
    ];

    let (listed, history) =
        rollout.status.as_ref().map(|s| (&*s.available_releases, &*s.history)).unwrap_or_default();
    let current = history.first().map(|entry| &entry.version);
    let incomplete =
        listed.iter().rev().take(MAX_BACKFILLED).chain(current).filter(|release| lacks_metadata(release));
    requests.extend(incomplete.map(|release| request(&repository.image, &release.tag, &release.digest)));

    let is_known = |tag: &String| listed.iter().chain(current).any(|release| release.tag == *tag);
    let unlisted_pin = rollout.spec.wanted_version.as_ref().filter(|pin| !pin.is_empty() && !is_known(pin));
    requests.extend(unlisted_pin.map(|pin| request(&repository.image, pin, &None)));
    requests
}
