use fairlead_runtime::{Manager, ManagerError};
use tokio::{sync::oneshot, task::JoinHandle};

/// A [`Manager`] that runs in the background of a test. Dropping it ends the manager at once, as a crash would.
#[derive(Debug)]
#[must_use = "the manager ends when this is dropped"]
pub struct Operator {
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<Result<(), ManagerError>>,
}

impl Operator {
    /// Runs `manager` on the current async runtime. If it fails, the reason is printed with the test's output.
    pub fn start(manager: Manager) -> Self {
        let (stop, stopped) = oneshot::channel();
        let run = manager.run_until(async { drop(stopped.await) });
        let task =
            tokio::spawn(async { run.await.inspect_err(|error| eprintln!("the manager failed: {error}")) });
        Self { stop: Some(stop), task }
    }

    /// Begins a graceful shutdown, as SIGTERM would.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    /// Waits for the manager to end, without asking it to.
    ///
    /// # Errors
    ///
    /// The error that the manager ended with.
    ///
    /// # Panics
    ///
    /// If the manager panicked.
    pub async fn ended(mut self) -> Result<(), ManagerError> {
        (&mut self.task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// [Stops](Self::stop) the manager and waits until it has [ended](Self::ended).
    ///
    /// # Errors
    ///
    /// As for [`ended`](Self::ended).
    pub async fn shut_down(mut self) -> Result<(), ManagerError> {
        self.stop();
        self.ended().await
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.task.abort();
    }
}
