//! The releases that have succeeded, and where a rollback can go.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::is_default;

crate::schema_structs! {
    /// A release whose run ended Succeeded or Partial.
    pub struct VerifiedRelease {
        /// The release's version.
        pub version: String,
        /// When the release's run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verified_at: Option<Time>,
        /// Whether this is the first release, with none before it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub first: bool,
        /// Whether a rollback has left or skipped this release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub rolled_back: bool,
        /// Since when the release has been the fleet's version, healthy in at least one cluster and failing in none.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub kept_since: Option<Time>,
        /// How long the release was kept healthy in earlier periods. A failure resets this to 0.
        #[serde(default, skip_serializing_if = "is_default")]
        pub kept_seconds: u32,
        /// The images that Pods ran under the release's tag when it was verified, as NAME@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub digests: Vec<String>,
        /// The digests that were written with the release's tag, as REPOSITORY@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub pinned: Vec<String>,
    }
}

/// Where a rollback takes every cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// To a release that was verified before.
    Release(String),
    /// To what each had before Fairlead's first write.
    Original,
}

impl Destination {
    /// The destination that is one release before `version`. `None` if nothing earlier is on record.
    pub fn before(version: &str, releases: &[VerifiedRelease]) -> Option<Self> {
        let position = releases.iter().rposition(|release| release.version == version)?;
        match releases[..position].iter().rfind(|release| !release.rolled_back) {
            Some(earlier) => Some(Self::Release(earlier.version.clone())),
            None => releases.first()?.first.then_some(Self::Original),
        }
    }
}
