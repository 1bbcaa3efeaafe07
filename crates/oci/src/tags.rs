//! Lists the tags of a FleetRollout's repository.

use std::time::Duration;

use fairlead_api::fleet::RegistrySource;
use fairlead_flux::ImageRepository;
use fairlead_runtime::Context;

use crate::{client::Registries, credentials::Access, error::RegistryError, image::Image};

const LISTING_DEADLINE: Duration = Duration::from_secs(30);

/// Why the tags of a FleetRollout's registry could not be listed. The message never quotes the registry's reply.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.explain("spec.release.registry.secretRef"))]
pub struct ListingError(RegistryError);

impl ListingError {
    /// Whether the fault is in the source or its Secret, so that the registry was not asked.
    pub fn is_misconfigured(&self) -> bool {
        matches!(self.0, RegistryError::Settings(_))
    }

    /// The registry's `Retry-After`, if it sent one.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after()
    }
}

/// Lists the tags of repositories, and reuses its connections.
#[derive(Default)]
pub struct TagLister(Registries);

impl TagLister {
    /// Lists the source's tags. Its Secret is read from the namespace of the object being reconciled.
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
