//! What a sandbox and its workers send each other: frames of a length and that many bytes.

use serde::{Deserialize, Serialize};

use super::Limits;
use crate::script::{Aggregate, Call, Filter, ScriptError};

/// One frame of JSON, followed by one for each object.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) limits: Limits,
    pub(super) task: Task,
    pub(super) objects: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Check(Filter),
    Filter(Filter),
    Aggregate(Aggregate),
}

/// A reply is one frame of JSON. A request's replies run up to its `End`, unless the worker dies.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Checked(Vec<Option<ScriptError>>),
    Called(Call),
    End { is_reusable: bool },
}

pub(super) fn length_prefix(frame: &[u8]) -> [u8; 8] {
    (frame.len() as u64).to_be_bytes()
}
