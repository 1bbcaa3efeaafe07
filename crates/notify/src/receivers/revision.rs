//! Finds the commit that a release was built from.

use fairlead_api::{
    fleet::{FleetRecord, FleetRollout, Notification, SubjectKind},
    kuberik::Rollout,
};
use fairlead_oci::DigestResolver;
use fairlead_runtime::{Context, Error, View};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;

use crate::delivery::SendError;

/// How long a lookup is retried. A run's image and a Rollout's release annotations become known just after the start.
const LOOKUP_TIME: SignedDuration = SignedDuration::from_secs(60);
/// After this long, a message that needs an unreachable registry is rejected, so that it stops blocking the queue.
const REGISTRY_OUTAGE: SignedDuration = SignedDuration::from_hours(2);

/// The commit of the notification's release. `image` overrides the image that a FleetRollout names.
pub(super) async fn find_commit(
    notification: &Notification,
    image: Option<&str>,
    registries: &DigestResolver,
    context: &Context,
) -> Result<String, SendError> {
    let Notification { kind, version, .. } = notification;
    let revision = match kind {
        SubjectKind::Rollout => rollout_revision(notification, context).await.map_err(unreadable)?,
        SubjectKind::FleetRollout => fleet_rollout_revision(notification, image, registries, context).await?,
        SubjectKind::Workload => Revision::Absent,
    };
    let why = match revision {
        Revision::Found(text) => {
            let no_commit =
                || SendError::Rejected(format!("the revision annotation of {version} names no commit"));
            return parse_commit(&text).map(str::to_owned).ok_or_else(no_commit);
        }
        Revision::Absent => {
            return Err(SendError::Rejected(no_annotation(version)));
        }
        Revision::NotYetKnown(why) => why,
    };
    Err(if age(notification) < LOOKUP_TIME { SendError::unavailable(why) } else { SendError::Rejected(why) })
}

fn age(notification: &Notification) -> SignedDuration {
    notification.at.as_ref().map_or(SignedDuration::MAX, |at| Timestamp::now().duration_since(at.0))
}

enum Revision {
    Found(String),
    Absent,
    /// A later lookup may still find the revision.
    NotYetKnown(String),
}

fn no_annotation(version: &str) -> String {
    format!(
        "the manifest of {version} has no annotation org.opencontainers.image.revision; add it in the build"
    )
}

fn unreadable(error: Error) -> SendError {
    SendError::unavailable(format!("the rollout cannot be read: {error}"))
}

async fn rollout_revision(notification: &Notification, context: &Context) -> Result<Revision, Error> {
    let rollout = context
        .cluster()
        .fetch(&View::<Rollout>::all(), context.key().namespace(), &notification.name)
        .await?;
    let status = rollout.and_then(|rollout| rollout.status).unwrap_or_default();
    let releases = status.history.into_iter().map(|entry| entry.version).chain(status.available_releases);
    let revision =
        releases.filter(|release| release.tag == notification.version).find_map(|release| release.revision);
    Ok(revision.map_or_else(|| Revision::NotYetKnown(no_annotation(&notification.version)), Revision::Found))
}

async fn fleet_rollout_revision(
    notification: &Notification,
    image: Option<&str>,
    registries: &DigestResolver,
    context: &Context,
) -> Result<Revision, SendError> {
    let Notification { name, version, .. } = notification;
    let cluster = context.cluster();
    let namespace = context.key().namespace();
    let rollout = cluster.fetch(&View::<FleetRollout>::all(), namespace, name).await.map_err(unreadable)?;
    let record = cluster.fetch(&View::<FleetRecord>::all(), namespace, name).await.map_err(unreadable)?;
    let release = rollout.map(|rollout| rollout.spec.release).unwrap_or_default();
    let source = release.registry.unwrap_or_default();
    let recorded = record.and_then(|record| record.spec.image);
    let Some(image) =
        image.or(Some(&*source.image).filter(|image| !image.is_empty())).or(recorded.as_deref())
    else {
        return Ok(Revision::NotYetKnown(format!("the image of {name} is not known; set spec.github.image")));
    };
    let mut logins = Vec::new();
    for reference in source.secret_ref.iter().chain(&release.pull_secrets) {
        let secret =
            cluster.fetch(&View::<Secret>::all(), namespace, &reference.name).await.map_err(unreadable)?;
        logins.extend(
            secret.and_then(|secret| secret.data?.remove(".dockerconfigjson")).map(|config| config.0),
        );
    }
    let tag = version.split('@').next().unwrap_or_default();
    match registries.manifest(image, tag, &logins, release.insecure || source.insecure).await {
        Ok(manifest) => Ok(manifest.revision.map_or(Revision::Absent, Revision::Found)),
        Err(error) => {
            let why = format!("the manifest of {tag} cannot be read: {error}");
            Err(match error.is_transient() && age(notification) < REGISTRY_OUTAGE {
                true => SendError::Unavailable { why, retry_after: error.retry_after().unwrap_or_default() },
                false => SendError::Rejected(why),
            })
        }
    }
}

/// The commit in a revision annotation.
/// Builds write the commit alone, and Flux writes `main@sha1:COMMIT` or `main/COMMIT`.
fn parse_commit(revision: &str) -> Option<&str> {
    let commit = revision.trim().rsplit([':', '/']).next()?;
    ((7..=64).contains(&commit.len()) && commit.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .then_some(commit)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_commit_is_found_in_each_usual_form_and_a_branch_is_none() {
        for revision in ["0a1b2c3", "main@sha1:0a1b2c3", "sha1:0a1b2c3", "release/1.x/0a1b2c3"] {
            assert_eq!(super::parse_commit(revision), Some("0a1b2c3"));
        }
        assert_eq!(["main", "", "v1.2.3", "abc"].map(super::parse_commit), [None; 4]);
    }
}
