//! Why a registry gave no answer. No error quotes a reply or a Secret.

use std::{fmt, time::Duration};

use reqwest::StatusCode;

/// The server that a request went to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Server {
    Registry,
    TokenService,
    Redirect,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registry => "the registry",
            Self::TokenService => "the registry's token service",
            Self::Redirect => "the server that the registry redirects to",
        })
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum RegistryError {
    /// The image's name, a Secret or a certificate cannot be used, so no request was sent.
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    Transport(String),
    #[error("{0} cannot be used: {1}")]
    RefusedHost(Server, fairlead_runtime::net::RefusedHost),
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    #[error("{server} answered {status}")]
    Status { server: Server, status: StatusCode, retry_after: Option<Duration> },
    #[error("{0} sent more than 4 MiB")]
    TooLarge(Server),
    #[error("it has more than {0} tags")]
    TooManyTags(usize),
    #[error("the registry's reply is no list of tags")]
    InvalidTagList,
    #[error("{0}")]
    InvalidManifest(String),
    #[error("the registry names a token service that is not an https URL")]
    InsecureTokenService,
    #[error("the registry's token service gave no token")]
    NoToken,
}

impl RegistryError {
    /// The server's `Retry-After`, if it sent one.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// The error with its remedy. `secret_ref` is the field in which the user names the credentials.
    pub(crate) fn explain(&self, secret_ref: &str) -> String {
        match self {
            Self::Status { status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, .. } => {
                format!("{self}; check that {secret_ref} names a Secret whose login may read the repository")
            }
            Self::Status { retry_after: Some(_), .. } => {
                format!("{self}; it is asked again once its Retry-After has passed")
            }
            _ => self.to_string(),
        }
    }
}

impl From<reqwest::Error> for RegistryError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(crate::reply::describe(error))
    }
}
