//! Reads the FleetRollout that `release.after` names.

use std::time::Duration;

use fairlead_api::fleet::{After, FleetRollout, Span, VerifiedRelease};
use fairlead_health::between;
use fairlead_runtime::{Context, Key, View};
use jiff::Timestamp;

use crate::{Role, step::Upstream};

/// How soon to look again at a FleetRollout whose clusters this process has yet to read.
const RETRY: Duration = Duration::from_secs(1);

/// The parts of an upstream that a promotion needs. Its other changes must not wake the downstream rollout.
#[derive(Clone, PartialEq)]
struct Promotable {
    promotes_to: Vec<String>,
    releases: Vec<VerifiedRelease>,
    rejected: Vec<String>,
}

fn promotable(rollout: FleetRollout) -> Promotable {
    let status = rollout.status.unwrap_or_default();
    Promotable { promotes_to: rollout.spec.promotes_to, releases: status.releases, rejected: status.rejected }
}

/// Returns the upstream, and whether this process has yet to read the upstream's clusters.
pub(super) async fn read(after: &After, role: &Role, context: &Context) -> (Upstream, bool) {
    let own = context.key().namespace().unwrap_or_default();
    let namespace = after.namespace.as_deref().unwrap_or(own);
    let name = if namespace == own { after.name.clone() } else { format!("{namespace}/{}", after.name) };
    let soak = after.soak.as_ref().and_then(Span::duration).unwrap_or_default();
    let unknown =
        |problem: String| Upstream { name: name.clone(), problem: Some(problem), ..Upstream::default() };
    let key = Key::new("", Some(namespace), &after.name);
    if key == *context.key() {
        return (unknown("spec.release.after names this FleetRollout itself".into()), false);
    }
    // This is checked before the status is read, so that the status is at least as new.
    let is_observed = role.observed_rollouts.lock().contains(&key);
    let found = match context
        .follow(&View::<FleetRollout>::all().project(promotable), Some(namespace), &after.name)
        .await
    {
        Ok(found) => {
            found.filter(|found| namespace == own || found.promotes_to.iter().any(|allowed| allowed == own))
        }
        Err(error) => return (unknown(format!("the FleetRollout {name} cannot be read: {error}")), false),
    };
    // A missing and a forbidden upstream get the same message, which reveals nothing about another namespace.
    let Some(Promotable { releases, rejected, .. }) = found else {
        let condition =
            if namespace == own { String::new() } else { format!(" that lists {own} in spec.promotesTo") };
        return (unknown(format!("there is no FleetRollout {name}{condition}")), false);
    };
    if !is_observed {
        context.wake_after(RETRY);
        let unread = unknown(format!("the clusters of the FleetRollout {name} have not been read yet"));
        return (Upstream { releases, rejected, ..unread }, true);
    }
    let upstream = Upstream { name, soak, releases, rejected, problem: None };
    let now = Timestamp::now();
    for ready_at in
        upstream.releases.iter().filter_map(|release| upstream.ready_at(release)).filter(|at| *at > now)
    {
        context.wake_after(between(now, ready_at));
    }
    (upstream, false)
}
