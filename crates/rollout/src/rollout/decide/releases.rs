//! The list of releases: how it grows, and how it is kept short.

use fairlead_api::kuberik::{Release, RolloutStatus};
use jiff::SignedDuration;

use super::Pass;

/// Keeps the status well inside the API server's size limit when nothing else prunes the list.
const MAX_RELEASES: usize = 1000;

impl Pass<'_> {
    pub(super) fn update_releases(&mut self) {
        if let Ok(latest) = &self.observed.latest {
            if let Some(latest) = latest.as_ref().filter(|latest| !self.is_listed(&latest.tag)) {
                let digest = latest.digest.clone().filter(|digest| !digest.is_empty());
                self.decision.status.available_releases.push(Release {
                    tag: latest.tag.clone(),
                    digest,
                    ..Release::default()
                });
            }
            let message = "Available releases were updated successfully from ImagePolicy";
            self.set_condition("ReleasesUpdated", true, "ReleasesUpdated", message);
        }
        self.cap_releases();

        let metadata = &self.observed.metadata;
        let status = &mut self.decision.status;
        let deployed = status.history.iter_mut().map(|entry| &mut entry.version);
        status.available_releases.iter_mut().chain(deployed).for_each(|release| metadata.fill_in(release));
        if let Some(manifest) = &metadata.latest {
            status.artifact_type.clone_from(&manifest.artifact_type);
            status.source.clone_from(&manifest.source);
            status.title.clone_from(&manifest.title);
            status.description.clone_from(&manifest.description);
        }
    }

    fn min_count(&self) -> usize {
        self.observed.rollout.spec.available_releases_min_count.try_into().unwrap_or(0)
    }

    fn cap_releases(&mut self) {
        let cap = MAX_RELEASES.max(self.min_count());
        let RolloutStatus { available_releases, history, .. } = &mut self.decision.status;
        let mut excess = available_releases.len().saturating_sub(cap);
        available_releases.retain(|release| {
            let dropped = excess > 0 && !history.iter().any(|entry| entry.version.tag == release.tag);
            excess -= usize::from(dropped);
            !dropped
        });
    }

    /// Drops the oldest releases, up to the first that is in the history, recent, or among the newest few.
    pub(super) fn prune_releases(&mut self) {
        let days = self.observed.rollout.spec.available_releases_retention_days;
        let retention = SignedDuration::from_hours(i64::from(days) * 24);
        let is_old = |release: &Release| {
            release.created.as_ref().is_some_and(|c| self.now.duration_since(c.0) > retention)
        };
        let RolloutStatus { available_releases: releases, history, .. } = &self.decision.status;

        let deployed =
            releases.iter().position(|release| history.iter().any(|entry| entry.version.tag == release.tag));
        let recent = releases.iter().rposition(is_old).map_or(0, |last_old| last_old + 1);
        let newest = releases.len().saturating_sub(self.min_count());
        let first_kept = deployed.unwrap_or(usize::MAX).min(recent).min(newest);
        self.decision.status.available_releases.drain(..first_kept);
    }

    /// The releases after the current one, newest first. There are none if the current one is not listed.
    pub(super) fn candidates(&self) -> Vec<Release> {
        let releases = &self.decision.status.available_releases;
        let start = match self.current() {
            Some(entry) => {
                releases.iter().position(|r| r.tag == entry.version.tag).map_or(releases.len(), |at| at + 1)
            }
            None => 0,
        };
        releases[start..].iter().rev().cloned().collect()
    }
}
