//! What each page shows. `web/types.d.ts` describes the same shapes. No I/O.

mod cluster;
mod offers;
mod rollout;
mod services;
mod timeline;

use std::sync::Arc;

use fairlead_oncall::{
    members::Member,
    report::{Kind, Severity},
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{rollout::RolloutView, services::ServiceTables};
use crate::parts::Part;

/// What one viewer may see at one moment.
pub(crate) struct Visible {
    pub(crate) rollouts: Vec<Arc<RolloutView>>,
    pub(crate) members: Vec<Arc<Member>>,
    pub(crate) problems: Vec<String>,
    /// Whether the hub cannot be read now, so that this is the last known state.
    pub(crate) is_stale: bool,
}

#[derive(Deserialize)]
#[serde(tag = "page", rename_all = "kebab-case")]
pub(crate) enum Page {
    Front,
    Rollouts,
    Rollout { kind: Kind, namespace: String, name: String, run: Option<String> },
    Services,
    Clusters,
    Cluster { namespace: String, name: String },
}

impl Page {
    /// Whether the page needs this member. Every page shows the members that are down.
    pub(crate) fn shows(&self, member: &Member) -> bool {
        member.severity == Severity::Bad
            || match self {
                Self::Clusters => true,
                Self::Cluster { namespace, name } => member.namespace == *namespace && member.name == *name,
                _ => false,
            }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Session<'a> {
    /// `None` without a login.
    user: Option<&'a str>,
    problems: &'a [String],
    is_stale: bool,
}

pub(crate) fn parts(
    page: &Page,
    visible: &Visible,
    user: Option<&str>,
    services: &ServiceTables,
) -> Vec<Arc<Part>> {
    let members = Vec::from_iter(visible.members.iter().map(|member| &**member));
    let down = Vec::from_iter(members.iter().filter(|member| member.severity == Severity::Bad));
    let session = Session { user, problems: &visible.problems, is_stale: visible.is_stale };
    let mut parts = vec![Part::new("session", &session)];
    parts.extend(Part::chunks("down", &down));
    parts.extend(visible.rollouts.iter().map(|view| view.summary.clone()));
    match page {
        Page::Front | Page::Rollouts => {}
        Page::Rollout { kind, namespace, name, run } => {
            let is_requested = |view: &&Arc<RolloutView>| {
                view.report.kind == *kind && view.report.namespace == *namespace && view.report.name == *name
            };
            if let Some(view) = visible.rollouts.iter().find(is_requested) {
                parts.extend(view.parts(run.as_deref()));
            }
        }
        Page::Services => parts.extend(services.parts(&visible.rollouts)),
        Page::Clusters => parts.extend(Part::chunks("members", &members)),
        Page::Cluster { namespace, name } => parts.extend(cluster::parts(visible, namespace, name)),
    }
    parts
}
