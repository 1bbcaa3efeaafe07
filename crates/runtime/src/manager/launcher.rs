use std::{collections::HashSet, sync::Arc};

use tokio::sync::watch;

use super::ManagerError;
use crate::Controller;

/// Adds controllers to a [`Manager`](crate::Manager) that may already be running.
#[derive(Clone)]
pub struct Launcher(watch::Sender<Option<Vec<Arc<Controller>>>>);

impl Launcher {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(Some(Vec::new())))
    }

    /// Starts the controller in all its clusters, as soon as the manager runs and leads. The controller shares any
    /// existing watches. To stop it, keep its [`Handle`](crate::Handle).
    ///
    /// # Errors
    ///
    /// If the controller is misconfigured, another controller of the same name is still running, or the manager has
    /// stopped.
    pub fn launch(&self, controller: Controller) -> Result<(), ManagerError> {
        let mut outcome = Err(ManagerError::Stopped);
        self.0.send_modify(|controllers| {
            if let Some(controllers) = controllers {
                // The gauges of stopped controllers would otherwise keep their last values.
                controllers
                    .extract_if(.., |old| old.control().has_ended())
                    .for_each(|old| old.publish_gauges());
                outcome = check(&controller, controllers).map(|()| controllers.push(Arc::new(controller)));
            }
        });
        outcome
    }

    pub(super) fn controllers(&self) -> Vec<Arc<Controller>> {
        self.0.borrow().clone().unwrap_or_default()
    }

    pub(super) fn launches(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.0.subscribe()
    }

    /// Drops the controllers, which stops them, and refuses further launches.
    pub(super) fn close(&self) {
        self.0.send_replace(None);
    }
}

fn check(controller: &Controller, others: &[Arc<Controller>]) -> Result<(), ManagerError> {
    if let Some((name, cause)) = controller.names().next().zip(controller.config_error()) {
        return Err(ManagerError::InvalidController { name: name.to_owned(), cause: cause.to_owned() });
    }
    let mut taken: HashSet<_> = others.iter().flat_map(|other| other.names()).collect();
    match controller.names().find(|name| !taken.insert(name)) {
        Some(name) => Err(ManagerError::DuplicateController(name.to_owned())),
        None => Ok(()),
    }
}
