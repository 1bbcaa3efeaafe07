//! The error of an action on a rollout.

use crate::{advice::explain, reader::ReadError, rollouts::NameError};

/// Why an action was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum ActError {
    /// The rollouts cannot be read.
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// The name does not identify exactly one rollout.
    #[error(transparent)]
    Name(#[from] NameError),
    /// The API server refused a request.
    #[error("{}", explain(.0))]
    Api(fairlead_runtime::Error),
    /// The action does not apply in the rollout's current state, or the operator has refused it.
    #[error("{0}")]
    Refused(String),
    /// The rollout has moved to another release since the user looked at it.
    #[error("{0} has just moved on to another release, so nothing was done. Look at it again.")]
    MovedOn(String),
    /// The action would now do something other than what the person confirmed.
    #[error("{0} has changed since you were asked, so nothing was done. Look at it again.")]
    Changed(String),
    /// Every attempt ended in a write conflict.
    #[error("{0} keeps changing, so nothing was done. Try again.")]
    Contended(String),
}

impl From<kube::Error> for ActError {
    fn from(error: kube::Error) -> Self {
        Self::Api(error.into())
    }
}
