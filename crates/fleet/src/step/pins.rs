//! The digests that a run writes with its tag. The first cluster that needs one asks the registry, and the run keeps the
//! answer for all others. A pin is `REPOSITORY@DIGEST`.

use fairlead_api::fleet::{FleetRecordSpec, PlanState, Run};

use super::{Inputs, Pins, TargetState};
use crate::record::Record;

pub(crate) const MAX_PINS: usize = 40;

impl Pins {
    pub(super) fn new(head: &FleetRecordSpec, inputs: &Inputs) -> Self {
        let run = head.run.iter().map(|run| (&run.version, &run.pinned));
        let all = run.chain(head.releases.iter().rev().map(|release| (&release.version, &release.pinned)));
        let pinned = all.filter(|(version, pinned)| version.contains('@') || !pinned.is_empty());
        let release = &inputs.rules.spec.release;
        let registry = release.registry.as_ref();
        let secrets =
            release.pull_secrets.iter().chain(registry.and_then(|source| source.secret_ref.as_ref()));
        Self {
            releases: pinned.map(|(version, pinned)| (version.clone(), pinned.clone())).collect(),
            pins_all: release.pin_digest,
            pull_secrets: secrets.map(|secret| secret.name.clone()).collect(),
            is_insecure: release.insecure || registry.is_some_and(|source| source.insecure),
            default_repository: registry.map(|source| source.image.clone()),
        }
    }

    pub(crate) fn for_release(&self, release: &str) -> &[String] {
        self.releases.iter().find(|(version, _)| version == release).map_or(&[], |(_, pinned)| pinned)
    }
}

/// The pinned digest of a repository. A mirror gets the digest of the one pin whose path ends most like its own, unless
/// that pin is for another of the cluster's `own` repositories.
pub(crate) fn digest_for<'a>(pinned: &'a [String], repository: &str, own: &[&str]) -> Option<&'a str> {
    let pins = pinned.iter().filter_map(|pin| pin.split_once('@'));
    if let Some((_, digest)) = pins.clone().find(|(pinned, _)| *pinned == repository) {
        return Some(digest);
    }
    let likeness =
        |pinned: &str| pinned.rsplit('/').zip(repository.rsplit('/')).take_while(|(a, b)| a == b).count();
    let others = pins.filter(|(pinned, _)| !own.contains(pinned));
    let best = others.clone().map(|(pinned, _)| likeness(pinned)).max().filter(|best| *best > 0)?;
    let mut digests = others.filter(|(pinned, _)| likeness(pinned) == best).map(|(_, digest)| digest);
    digests.next().filter(|first| digests.all(|other| other == *first))
}

/// The pins with which this release was verified, here or in the FleetRollout that it comes from.
pub(super) fn verified(head: &FleetRecordSpec, version: &str, inputs: &Inputs) -> Vec<String> {
    let upstream = inputs.upstream.iter().flat_map(|upstream| &upstream.releases);
    let mut verified = head.releases.iter().chain(upstream);
    verified
        .find(|release| release.version == version)
        .map(|release| release.pinned.clone())
        .unwrap_or_default()
}

/// Each of the cluster's pins, with its digest and the run's digest for that repository.
fn compare<'a>(run: &'a Run, target: &'a TargetState) -> Vec<(&'a String, &'a str, Option<&'a str>)> {
    let pins = target.pinned.iter().filter_map(|pin| Some((pin, pin.split_once('@')?)));
    let own: Vec<&str> = pins.clone().map(|(_, (repository, _))| repository).collect();
    pins.map(|(pin, (repository, digest))| (pin, digest, digest_for(&run.pinned, repository, &own))).collect()
}

/// Adds to the run each pin that one of its clusters has been the first to resolve.
pub(super) fn note_resolved(record: &mut Record, inputs: &Inputs) {
    let Some(run) = record.head.run.as_mut().filter(|run| run.is_going_forward()) else { return };
    // The upstream may not have been read when the run began.
    if run.pinned.is_empty() && run.plan == PlanState::Open {
        run.pinned = verified(&FleetRecordSpec::default(), &run.version, inputs);
    }
    for cluster in record.clusters.iter() {
        let Some(target) = inputs.observed(run, cluster).target() else { continue };
        let new = compare(run, target).into_iter().filter(|(.., known)| known.is_none());
        let new: Vec<String> = new.map(|(pin, ..)| pin.clone()).collect();
        run.pinned.extend(new);
        run.pinned.truncate(MAX_PINS);
    }
}

/// Whether the cluster's preflight used the digests that the run will write.
pub(super) fn match_run(run: &Run, target: &TargetState) -> bool {
    compare(run, target).into_iter().all(|(_, digest, known)| known == Some(digest))
}

/// Notes which image the targets set, so that a Notifier can find a release's commit.
pub(super) fn note_image(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.plan == PlanState::Open) else { return };
    let mut targets = clusters.iter().filter_map(|cluster| inputs.observed(run, cluster).target());
    if let Some(target) = targets.next() {
        head.image.clone_from(&target.image);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_has_the_digest_of_its_original_and_another_image_of_the_same_name_does_not() {
        let pinned = ["eu.example/a/api@1", "eu.example/b/api@2", "eu.example/web@3"].map(str::to_owned);
        let digest = |repository, own: &[&str]| digest_for(&pinned, repository, own);
        assert_eq!(digest("us.example/b/api", &[]), Some("2"));
        assert_eq!(digest("us.example/mirror/web", &[]), Some("3"));
        assert_eq!(digest("us.example/api", &[]), None);
        assert_eq!(digest("eu.example/worker", &[]), None);
        assert_eq!(digest("eu.example/admin/web", &["eu.example/web"]), None);
    }
}
