use std::sync::Arc;

/// Queues one key again. See [`Context::waker`](crate::Context::waker).
#[derive(Clone)]
pub struct Waker(Arc<dyn Fn() + Send + Sync>);

impl Waker {
    pub(crate) fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(wake))
    }

    /// Queues the key, unless its controller has stopped or its cluster has left.
    pub fn wake(&self) {
        self.0();
    }
}
