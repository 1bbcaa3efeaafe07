//! An action from the page: first a preview, and then the action that was confirmed.

use axum::http::StatusCode;
use fairlead_oncall::{
    act::{self, Attempt},
    caller::{self, Caller},
    error::ActError,
    report::Kind,
    request::{Action, Precondition},
    rollouts::Name,
};
use fairlead_runtime::Cluster;
use serde::Deserialize;

use crate::error::HttpError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    kind: Kind,
    namespace: String,
    name: String,
    action: Action,
    /// The run or release that the page showed.
    #[serde(rename = "stake")]
    precondition: Precondition,
    /// Without a confirmation, the request is for a preview.
    confirmation: Option<Confirmation>,
}

#[derive(Deserialize)]
struct Confirmation {
    /// The outcome that the preview showed.
    outcome: String,
    reason: String,
}

/// Previews or carries out the action, and describes the change. `hub` has the user's own permissions.
pub(crate) async fn run(hub: Cluster, request: Request) -> Result<String, HttpError> {
    let Request { kind, namespace, name, action, precondition, confirmation } = request;
    // The namespace becomes a part of a URL path.
    if namespace.is_empty() || !namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(HttpError::new(StatusCode::BAD_REQUEST, "That is no namespace's name."));
    }
    let reason = confirmation.as_ref().map(|confirmation| caller::reason(&confirmation.reason)).transpose();
    let reason = reason.map_err(|error| {
        HttpError::new(StatusCode::BAD_REQUEST, format!("The reason cannot be used: {error}."))
    })?;
    let caller = Caller::identify(&hub, reason).await?;
    let subject = act::read(&hub, &namespace, &Name::new(kind, &name), &action).await?;
    let confirmed = confirmation.as_ref().map(|confirmation| &*confirmation.outcome);
    let attempt = Attempt { cluster: &hub, caller: &caller, action: &action, precondition, confirmed };
    if confirmed.is_none() {
        return Ok(attempt.preview(&subject).await?);
    }
    let outcome = attempt.carry_out(subject).await?;
    tracing::info!(user = caller.name, namespace, name, ?action, "an action was taken");
    Ok(outcome)
}

impl From<ActError> for HttpError {
    fn from(error: ActError) -> Self {
        let status = match &error {
            ActError::Api(error) if error.is_forbidden() => StatusCode::FORBIDDEN,
            ActError::Unreadable(error) if error.is_forbidden => StatusCode::FORBIDDEN,
            ActError::Api(_) | ActError::Unreadable(_) => StatusCode::BAD_GATEWAY,
            ActError::Name(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error.to_string())
    }
}
