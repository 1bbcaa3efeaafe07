//! Who asks for an action, when and why.

use fairlead_api::LastAction;
use fairlead_runtime::{Cluster, conditions::whole_seconds, text::truncate};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, api::PostParams};

use crate::error::ActError;

/// The longest name or reason that a request can hold.
const MAX_BYTES: usize = 256;

/// Why a text cannot be an action's reason.
#[derive(Debug, thiserror::Error)]
pub enum InvalidReason {
    /// The text is empty or has only whitespace.
    #[error("say why, in a few words")]
    Empty,
    /// The text is too long to store in a request.
    #[error("it has over {MAX_BYTES} bytes; shorten it, or name a ticket")]
    TooLong,
}

/// Trims and validates the reason for an action.
pub fn reason(text: &str) -> Result<String, InvalidReason> {
    match text.trim() {
        "" => Err(InvalidReason::Empty),
        text if text.len() > MAX_BYTES => Err(InvalidReason::TooLong),
        text => Ok(text.to_owned()),
    }
}

/// The person behind an action.
#[derive(Clone, Default)]
pub struct Caller {
    /// Their user name, as the API server knows it.
    pub name: String,
    /// Their groups, as the API server knows them.
    pub groups: Vec<String>,
    /// When they asked.
    pub at: Timestamp,
    /// Their reason, which may be empty.
    pub reason: String,
}

impl Caller {
    /// Asks the API server which user the connection's credentials belong to.
    pub async fn identify(cluster: &Cluster, reason: Option<String>) -> Result<Self, ActError> {
        let review =
            Api::all(cluster.client()).create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let user = match review {
            Ok(review) => review.status.and_then(|status| status.user_info).unwrap_or_default(),
            // A rollback must still work when the user cannot be identified.
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Default::default(),
            Err(error) => return Err(error.into()),
        };
        Ok(Self {
            name: truncate(user.username.as_deref().unwrap_or("unknown"), MAX_BYTES).into_owned(),
            groups: user.groups.unwrap_or_default(),
            at: whole_seconds(Timestamp::now()),
            reason: reason.unwrap_or_default(),
        })
    }

    /// The value of an annotation that records this action.
    pub fn annotation(&self, action: &str) -> String {
        let action = LastAction {
            action: action.into(),
            by: self.name.clone(),
            at: self.at,
            reason: self.reason.clone(),
        };
        serde_json::json!(action).to_string()
    }
}
