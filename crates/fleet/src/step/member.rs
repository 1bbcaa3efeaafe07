//! A member, as a step sees it.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{ClusterIdentity, ClusterKind, MemberRef, RecordedRequest};
use fairlead_evaluate::labels::Labels;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) object: MemberRef,
    pub(crate) created_at: Option<Timestamp>,
    pub(crate) labels: Arc<Labels>,
    pub(crate) reach: Reach,
    /// `None` until the cluster has answered this process.
    pub(crate) identity: Option<Arc<Identity>>,
    /// How long the cluster takes to answer a request.
    pub(crate) latency: Duration,
    /// Whether the member belongs to another replica that is busy, late or has yet to take it over.
    pub(crate) is_backlogged: bool,
    /// The command that last paused or resumed the member.
    pub(crate) last_command: Option<Arc<RecordedRequest>>,
}

/// What identifies a cluster, as read from its API server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) stored: ClusterIdentity,
    /// A fingerprint of its running API server processes, if the hub may read their Leases. It tells clones apart, and
    /// changes at each restart.
    pub(crate) instance: Option<String>,
    /// When this identity was first read.
    pub(crate) since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reach {
    Up,
    Connecting,
    Down(String),
    /// Holds a clause that says who has paused the member.
    Paused(String),
}

impl Member {
    /// The hub as a fleet of one.
    pub(crate) fn hub() -> Self {
        let object = MemberRef {
            kind: ClusterKind::Hub,
            namespace: String::new(),
            name: "hub".into(),
            uid: "hub".into(),
        };
        Self {
            object,
            created_at: None,
            labels: Arc::default(),
            reach: Reach::Up,
            identity: None,
            latency: Duration::ZERO,
            is_backlogged: false,
            last_command: None,
        }
    }
}
