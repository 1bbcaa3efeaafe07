//! The FleetRollout that `release.after` names, and which of its releases may be promoted.

use std::time::Duration;

use fairlead_api::{
    fleet::{Hold, Reason, VerifiedRelease},
    text::format_duration,
};
use fairlead_health::between;
use jiff::Timestamp;

use crate::tags;

/// The FleetRollout that `release.after` names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Upstream {
    /// The upstream's name, with its namespace if that differs from the rollout's.
    pub(crate) name: String,
    pub(crate) soak: Duration,
    /// The oldest first.
    pub(crate) releases: Vec<VerifiedRelease>,
    pub(crate) rejected: Vec<String>,
    /// Why the upstream's present state is unknown.
    pub(crate) problem: Option<String>,
}

impl Upstream {
    fn release(&self, version: &str) -> Option<&VerifiedRelease> {
        self.releases.iter().rfind(|release| release.version == version)
    }

    pub(crate) fn has_rolled_back(&self, version: &str) -> bool {
        self.rejected.iter().any(|rejected| rejected == version)
            || self.release(version).is_some_and(|release| release.rolled_back)
    }

    /// Why this release may not go further now.
    pub(crate) fn hold(&self, version: &str, now: Timestamp) -> Option<Hold> {
        let name = &self.name;
        let (reason, message) = match (&self.problem, self.release(version)) {
            (Some(problem), _) => (Reason::NoRelease, problem.clone()),
            _ if self.has_rolled_back(version) => {
                (Reason::RolledBackUpstream, format!("the FleetRollout {name} has rolled back {version}"))
            }
            (_, None) => (Reason::Soaking, format!("the FleetRollout {name} has not verified {version}")),
            (_, Some(release)) => {
                let kept = kept_for(release, now);
                // Even without a soak time, the release must not be failing upstream.
                let is_failing = release.kept_since.is_none() && release.kept_seconds == 0;
                if kept >= self.soak && !is_failing {
                    return None;
                }
                let message = match self.ready_at(release) {
                    Some(at) => format!("{version} soaks in the FleetRollout {name} until {at:.0}"),
                    None => format!(
                        "{version} has soaked in the FleetRollout {name} for {} of {}, and goes on once it is seen healthy there",
                        format_duration(kept),
                        format_duration(self.soak)
                    ),
                };
                (Reason::Soaking, message)
            }
        };
        Some(Hold::new(reason, message).about(version))
    }

    /// When the release will have soaked, if it stays as it is.
    pub(crate) fn ready_at(&self, release: &VerifiedRelease) -> Option<Timestamp> {
        let left = self.soak.saturating_sub(Duration::from_secs(release.kept_seconds.into()));
        release.kept_since.as_ref()?.0.checked_add(left).ok()
    }

    /// The upstream's latest release that has soaked, or `in_use` if that is later.
    pub(crate) fn offer<'a>(&'a self, in_use: Option<&'a String>, now: Timestamp) -> Option<&'a String> {
        let position = |version: &str| self.releases.iter().rposition(|release| release.version == version);
        let mut versions = self.releases.iter().map(|release| &release.version);
        let soaked = versions.rfind(|version| self.hold(version, now).is_none());
        let is_later = |soaked: &&String| match in_use.map(|own| (own, position(own))) {
            None => true,
            Some((_, own @ Some(_))) => position(soaked) > own,
            Some((own, None)) => !tags::is_newer(own, soaked),
        };
        soaked.filter(is_later).or(in_use)
    }

    /// How the images that a cluster has pulled for this release differ from those that were verified.
    pub(super) fn other_digest(&self, version: &str, pulled: &[String]) -> Option<String> {
        let verified = &self.release(version)?.digests;
        pulled.iter().filter(|image| !verified.contains(image)).find_map(|image| {
            let (name, _) = image.split_once('@')?;
            let other = verified
                .iter()
                .find(|other| other.split_once('@').is_some_and(|(other, _)| other == name))?;
            Some(format!(
                "its Pods run {image}, and the FleetRollout {} verified {other} under that tag",
                self.name
            ))
        })
    }
}

pub(super) fn kept_for(release: &VerifiedRelease, now: Timestamp) -> Duration {
    let present = release.kept_since.as_ref().map_or(Duration::ZERO, |since| between(since.0, now));
    Duration::from_secs(release.kept_seconds.into()) + present
}
