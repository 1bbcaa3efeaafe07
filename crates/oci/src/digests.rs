//! Finds the digest that a tag stands for.

use std::time::Duration;

use reqwest::StatusCode;

use crate::{
    Manifest,
    client::Registries,
    credentials::{Access, login_for},
    error::RegistryError,
    image::Image,
};

const DEADLINE: Duration = Duration::from_secs(15);

/// Why a tag could not be resolved. The message never quotes the registry's reply.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.explain("spec.release.pullSecrets"))]
pub struct DigestError(RegistryError);

impl DigestError {
    /// Whether the registry answered 401 or 403, so that another login might work.
    pub fn is_access_denied(&self) -> bool {
        matches!(
            self.0,
            RegistryError::Status { status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, .. }
        )
    }

    /// Whether the same request may succeed later, without any change to the settings.
    pub fn is_transient(&self) -> bool {
        match &self.0 {
            RegistryError::Status { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            error => matches!(error, RegistryError::Transport(_) | RegistryError::TimedOut(_)),
        }
    }

    /// The registry's `Retry-After`, if it sent one.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after()
    }
}

/// Looks up digests and manifests in registries, and reuses its connections.
#[derive(Default)]
pub struct DigestResolver(Registries);

impl DigestResolver {
    /// Resolves a tag to its digest. Like a kubelet, it tries the login of each Docker configuration that has one
    /// for the repository.
    ///
    /// # Errors
    ///
    /// If the image name is invalid, or the registry returns no manifest in time.
    pub async fn resolve(
        &self,
        repository: &str,
        tag: &str,
        docker_configs: &[Vec<u8>],
        is_insecure: bool,
    ) -> Result<String, DigestError> {
        let read = |image: Image, access: Access| async move { self.0.digest(&image, &access).await };
        with_logins(repository, tag, docker_configs, is_insecure, read).await
    }

    /// Reads the release's metadata from its manifest. It logs in as [`resolve`](Self::resolve) does.
    ///
    /// # Errors
    ///
    /// As for [`resolve`](Self::resolve).
    pub async fn manifest(
        &self,
        repository: &str,
        tag: &str,
        docker_configs: &[Vec<u8>],
        is_insecure: bool,
    ) -> Result<Manifest, DigestError> {
        let read = |image: Image, access: Access| async move { self.0.manifest(&image, &access).await };
        with_logins(repository, tag, docker_configs, is_insecure, read).await
    }
}

async fn with_logins<T, Read: Future<Output = Result<T, RegistryError>>>(
    repository: &str,
    tag: &str,
    docker_configs: &[Vec<u8>],
    is_insecure: bool,
    read: impl Fn(Image, Access) -> Read,
) -> Result<T, DigestError> {
    let image = Image::new(repository, tag).map_err(|why| DigestError(RegistryError::Settings(why)))?;
    let logins = docker_configs.iter().filter_map(|config| login_for(config, &image).ok()?);
    let mut logins = Vec::from_iter(logins).into_iter().peekable();
    let plain_http = is_insecure || image.is_on_loopback();
    let attempts = async {
        loop {
            let access = Access { login: logins.next(), plain_http, ..Access::default() };
            match read(image.clone(), access).await.map_err(DigestError) {
                Err(error) if error.is_access_denied() && logins.peek().is_some() => {}
                outcome => return outcome,
            }
        }
    };
    tokio::time::timeout(DEADLINE, attempts)
        .await
        .unwrap_or(Err(DigestError(RegistryError::TimedOut(DEADLINE))))
}
