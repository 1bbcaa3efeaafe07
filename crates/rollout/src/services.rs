//! What the role knows of Flux, registries and schedules, for roles that release in other ways.

use std::time::Duration;

use fairlead_api::fleet::RegistrySource;
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Context, Error};
use jiff::Timestamp;

use crate::{
    flux::{IMAGE_POLICIES, ImageRepository},
    labelled::NAMESPACES,
    registry::{Access, Image, Registries, RegistryError},
    schedule::SCHEDULES,
};

const LISTING_DEADLINE: Duration = Duration::from_secs(30);

/// The latest tag of an ImagePolicy in the pass's namespace. The pass is run again when that changes.
///
/// # Errors
///
/// Why there is none, in words for its user.
pub async fn latest_tag(policy: &str, context: &Context) -> Result<String, String> {
    let found = context.follow(&IMAGE_POLICIES, context.key().namespace(), policy).await;
    let found = found.map_err(|error| format!("the ImagePolicy {policy} cannot be read: {error}"))?;
    let latest = found.ok_or_else(|| format!("the ImagePolicy {policy} does not exist"))?.latest;
    latest.map(|latest| latest.tag).ok_or_else(|| format!("the ImagePolicy {policy} has no tag yet"))
}

/// Each schedule that selects such an object and is shut now, as `KIND/NAME` and in words. The pass is run again
/// when that may change.
///
/// # Errors
///
/// If the schedules cannot be read.
pub async fn freezes(
    namespace: &str,
    labels: &Labels,
    context: &Context,
) -> Result<Vec<(String, String)>, Error> {
    let (now, mut shut) = (Timestamp::now(), Vec::new());
    let object = crate::labelled::Labelled {
        namespace: namespace.to_owned(),
        name: String::new(),
        labels: labels.clone(),
    };
    for (view, scope) in SCHEDULES.iter().zip([Some(namespace), None]) {
        let schedules = match context.follow_all(view).await {
            Err(Error::NotServed(_)) => continue,
            reader => reader?.list(scope).items,
        };
        for schedule in schedules.into_iter().flatten().filter(|schedule| schedule.may_select(&object)) {
            if schedule.needs_namespace_labels() {
                context.wake_on(&NAMESPACES, None, namespace);
                if !schedule.admits_namespace(&crate::labelled::namespace_labels(context, namespace).await?) {
                    continue;
                }
            }
            if let Some(boundary) = schedule.next_boundary(now) {
                context.wake_after(now.duration_until(boundary).unsigned_abs());
            }
            if !schedule.passes(now) {
                let (kind, name) = (&schedule.owner.kind, &schedule.owner.name);
                shut.push((format!("{kind}/{name}"), format!("the {kind} {name} is shut")));
            }
        }
    }
    Ok(shut)
}

/// Why the tags of a FleetRollout's registry could not be listed, in words that quote no reply.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.explain("spec.release.registry.secretRef"))]
pub struct ListingError(RegistryError);

impl ListingError {
    /// Whether the fault is in the source or its Secret, so that the registry was not asked.
    pub fn is_local(&self) -> bool {
        matches!(self.0, RegistryError::Settings(_))
    }

    /// How long the registry asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after()
    }
}

/// Lists the tags of repositories, and keeps its connections.
#[derive(Default)]
pub struct TagLister(Registries);

impl TagLister {
    /// The source's Secret is read from the pass's namespace.
    ///
    /// # Errors
    ///
    /// If the source or its Secret cannot be used, or the registry gives no complete list in time.
    pub async fn list(
        &self,
        source: &RegistrySource,
        context: &Context,
    ) -> Result<Vec<String>, ListingError> {
        let repository = ImageRepository {
            namespace: context.key().namespace().unwrap_or_default().to_owned(),
            insecure: source.insecure,
            secret_ref: source.secret_ref.clone(),
            ..ImageRepository::default()
        };
        let list = async {
            let image = Image::new(&source.image, "latest").map_err(RegistryError::Settings)?;
            let access = Access::read(context.cluster(), &repository, &image).await;
            self.0.tags(&image, &access.map_err(RegistryError::Settings)?).await
        };
        let listed = tokio::time::timeout(LISTING_DEADLINE, list).await;
        listed.unwrap_or(Err(RegistryError::TimedOut(LISTING_DEADLINE))).map_err(ListingError)
    }
}
