//! What the replica that works in a member knows of it.

use std::{sync::Arc, time::Duration};

use fairlead_runtime::{Cluster, Health, Member};
use serde::{Deserialize, Serialize};

use super::{Id, MemberInfo, probe::Labelled};
use crate::{
    Role,
    step::{Identity, Reach},
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberState {
    pub(crate) reach: Reach,
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) latency: Duration,
    pub(crate) labelled: Option<Arc<Labelled>>,
}

impl MemberState {
    /// The state of a member of which only the reach is known.
    pub(crate) fn from_reach(reach: Reach) -> Self {
        Self { reach, identity: None, latency: Duration::ZERO, labelled: None }
    }

    /// The member's state as this replica sees it. A pause is left out, since the member's object shows that.
    pub(crate) fn observe(info: &MemberInfo, connected: Option<&Member>, role: &Role) -> Self {
        // Until the member is ready, the connection may be that of an earlier object of this name.
        let cluster = connected.filter(|_| info.is_ready).and_then(|member| member.cluster().ok());
        let latency = cluster.as_ref().map(Cluster::latency).unwrap_or_default();
        let identity =
            cluster.and_then(|cluster| role.identities.get(&info.fleet_name, cluster.incarnation()));
        let reach = match connected.map(|member| (member.health(), member.problem())) {
            Some((Health::Unhealthy(error), _)) => {
                let id = Id::from(&info.object);
                Reach::Down(role.tokens.status(&id).expired_message(&id).unwrap_or_else(|| error.to_string()))
            }
            Some((_, Some(problem))) if !info.is_ready => Reach::Down(problem.to_string()),
            Some((Health::Healthy, _)) if identity.is_some() => Reach::Up,
            _ => Reach::Connecting,
        };
        Self { reach, identity, latency, labelled: role.probes.labelled(&info.fleet_name) }
    }
}
