//! Finds the release that a FleetRollout asks for.

use std::collections::BTreeSet;

use fairlead_api::fleet::{
    After, FleetRecordSpec, FleetRollout, Hold, Phase, PlanState, Reason, RegistrySource,
};
use fairlead_runtime::{Context, text::truncate};
use jiff::Timestamp;

use super::{registries::Registries, upstream};
use crate::{
    Role,
    step::{Inputs, Upstream},
    tags::{self, Range},
};

pub(super) struct Release {
    pub(super) version: Option<String>,
    /// How the release was found, or what is wrong with its source.
    pub(super) note: Result<String, String>,
    /// The release's source, for the history. `None` if the spec names the version.
    pub(super) origin: Option<String>,
    pub(super) upstream: Option<Upstream>,
    /// Whether the source has yet to answer.
    pub(super) is_pending: bool,
}

impl Release {
    fn new(version: Option<String>, note: Result<String, String>, origin: impl Into<Option<String>>) -> Self {
        Self { version, note, origin: origin.into(), upstream: None, is_pending: false }
    }

    /// Why the upstream's latest release is not promoted yet, and whether the upstream has rolled back this fleet's
    /// version.
    pub(super) fn holds(&self, head: &FleetRecordSpec, now: Timestamp) -> Vec<Hold> {
        let Some(upstream) = &self.upstream else { return Vec::new() };
        let newest = upstream.releases.last().map(|release| &release.version);
        let coming = newest.filter(|newest| Some(*newest) != self.version.as_ref());
        let running = head.version.as_ref().filter(|version| upstream.has_rolled_back(version));
        let mut holds: Vec<Hold> =
            coming.into_iter().chain(running).filter_map(|version| upstream.hold(version, now)).collect();
        holds.dedup();
        holds.retain(|hold| hold.reason != Reason::NoRelease);
        holds
    }

    /// The releases that the upstream replaced or rejected before they were promoted to this rollout.
    pub(super) fn not_promoted(&self, head: &FleetRecordSpec) -> Vec<String> {
        let Some(upstream) = &self.upstream else { return Vec::new() };
        let is_here = |version: &String| {
            self.version.as_ref() == Some(version)
                || head.releases.iter().any(|release| release.version == *version)
        };
        let current = upstream.releases.iter().rfind(|release| !release.rolled_back);
        let replaced = upstream.releases.iter().filter(|release| Some(*release) != current);
        let left = replaced.map(|release| &release.version).chain(&upstream.rejected);
        let left: BTreeSet<&String> = left.filter(|version| !is_here(version)).collect();
        left.into_iter().cloned().collect()
    }
}

/// `inputs` has the gates, and the annotations that let a release past them.
pub(super) async fn find(
    rollout: &FleetRollout,
    head: &FleetRecordSpec,
    inputs: &Inputs,
    (role, registries): (&Role, &Registries),
    context: &Context,
) -> Release {
    // Clusters may be running the releases in `in_use`, so a source never picks a lower one.
    let unfinished =
        head.run.as_ref().filter(|run| run.phase != Phase::RolledBack && run.plan != PlanState::Open);
    let unfinished = unfinished
        .filter(|run| run.rollback.as_ref().is_none_or(|rollback| rollback.destination().is_none()));
    let in_use: Vec<String> =
        head.version.iter().chain(unfinished.map(|run| &run.version)).cloned().collect();
    // A source that does not answer must not supersede a run that waits for its first write.
    let waiting = head.run.as_ref().filter(|run| run.is_going_forward() && !run.catch_up);
    let last_found = waiting
        .map(|run| &run.version)
        .or(rollout.status.as_ref().and_then(|status| status.release.as_ref()));
    let wanted = &rollout.spec.release;
    let mut release = if let Some(version) = &wanted.version {
        Release::new(Some(version.clone()), Ok("spec.release.version names it".into()), None)
    } else if let Some(policy) = &wanted.image_policy {
        let tag = fairlead_flux::latest_tag(policy, context).await;
        let note = tag.clone().map(|_| format!("It is the latest tag of the ImagePolicy {policy}"));
        Release::new(tag.ok(), note, format!("ImagePolicy {policy}"))
    } else if let Some(source) = &wanted.registry {
        from_registry(source, last_found, in_use, head, inputs, registries, context)
    } else if let Some(after) = &wanted.after {
        from_upstream(after, last_found, in_use.last(), role, context).await
    } else {
        Release::new(None, Err("set spec.release.version, imagePolicy, registry or after".into()), None)
    };
    if let Some(tag) = release.version.take_if(|tag| !tags::is_valid_release(tag)) {
        release.note = Err(format!("{:?} is not a valid tag", truncate(&tag, 128)));
    }
    release
}

fn from_registry(
    source: &RegistrySource,
    last_found: Option<&String>,
    mut known: Vec<String>,
    head: &FleetRecordSpec,
    inputs: &Inputs,
    registries: &Registries,
    context: &Context,
) -> Release {
    let listed = registries.listing(context.key(), source);
    let is_pending = listed.is_none();
    let listed = listed.unwrap_or_else(|| Err(format!("the tags of {} are being listed", source.image)));
    known.extend(last_found.filter(|_| listed.is_err()).cloned());
    let floor = Range::parse(&source.semver).ok().and_then(|range| range.highest(&known).cloned());
    let candidates = listed.as_ref().map_or(&[][..], |listing| &listing.highest);
    // As for a Rollout, the newest tag that every gate lists goes ahead of a newer one that would wait.
    let passes_gates = |tag: &&String| {
        let is_bypassed = inputs.edits.bypasses.iter().any(|bypass| bypass.version == **tag);
        (is_bypassed || inputs.gates.iter().all(|gate| gate.lists(tag)))
            && Some(*tag) != head.version.as_ref()
            && tags::version(tag) >= floor.as_deref().and_then(tags::version)
    };
    let chosen = candidates.iter().find(passes_gates).or(candidates.first()).cloned();
    // Of two tags for the same version, such as `1.2.0` and `v1.2.0`, the one in use wins.
    let version = chosen.into_iter().chain(floor).max_by_key(|tag| tags::version(tag));
    let note = listed.map(|listing| listing.note);
    Release { is_pending, ..Release::new(version, note, format!("registry {}", source.image)) }
}

async fn from_upstream(
    after: &After,
    last_found: Option<&String>,
    in_use: Option<&String>,
    role: &Role,
    context: &Context,
) -> Release {
    let (upstream, is_pending) = upstream::read(after, role, context).await;
    let name = &upstream.name;
    let version = match upstream.problem {
        Some(_) => last_found.or(in_use).cloned(),
        None => upstream.offer(in_use, Timestamp::now()).cloned(),
    };
    let note = match (&upstream.problem, &version) {
        (Some(problem), _) => Err(problem.clone()),
        (None, None) => Err(format!("the FleetRollout {name} has verified and kept no release yet")),
        (None, Some(_)) => Ok(format!("The FleetRollout {name} has verified and kept no later release")),
    };
    let release = Release::new(version, note, format!("FleetRollout {name}"));
    Release { upstream: Some(upstream), is_pending, ..release }
}
