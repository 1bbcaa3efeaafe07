//! Ties the tasks that hyper starts to one connection.

use tokio_util::sync::CancellationToken;

/// Cancels hyper's tasks when the token is cancelled. Otherwise an open stream would keep its connection open.
#[derive(Clone)]
pub(crate) struct Executor(pub(crate) CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
