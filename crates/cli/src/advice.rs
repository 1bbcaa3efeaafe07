//! What to tell a person whose command did not work.

pub use fairlead_oncall::advice::{NO_DEFINITIONS, explain};

/// Converts a request's error. For a refusal by RBAC, the message names the missing rule.
pub fn explain_error(error: kube::Error) -> anyhow::Error {
    anyhow::anyhow!(explain(&error.into()))
}
