//! The dashboard: a page that shows every rollout, and acts on one through the same code as the commands.
//!
//! One feed reads the hub's objects for all tabs. A tab asks for the parts of its view once a second, and gets those
//! that have changed. With a login, Kubernetes is asked what that user may list, and every action is made as them.
//!
//! This crate is a part of the `fairlead` binary, and has no stable API.

mod actions;
mod error;
mod feed;
mod login;
mod parts;
mod rights;
mod routes;
mod views;

use std::sync::Arc;

use fairlead_oncall::{reader::ReadError, report::Invocation};
use fairlead_runtime::Cluster;

use self::feed::Feed;
pub use self::login::{ClaimMapping, LinkSecret, Login, LoginError, Oidc, OidcSettings};

/// Reads the rollouts once, and returns the dashboard's routes. `None` is every namespace.
///
/// # Errors
///
/// If neither kind of rollout can be read.
pub async fn router(
    hub: &Cluster,
    namespace: Option<&str>,
    invocation: Invocation,
    login: Login,
) -> Result<axum::Router, ReadError> {
    let feed = Feed::start(hub, namespace, invocation).await?;
    Ok(routes::router(Arc::new(routes::Dashboard { hub: hub.clone(), feed, login })))
}
