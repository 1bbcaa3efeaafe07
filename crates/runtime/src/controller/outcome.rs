use std::{error::Error as StdError, fmt, time::Duration};

use jiff::Timestamp;

use crate::Error;

/// When a reconciler that succeeded wants to run again. A change wakes it sooner in any case, and the
/// answer of that later pass replaces this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Next(pub(super) Option<Duration>);

impl Next {
    /// Only when something changes.
    pub fn on_change() -> Self {
        Self(None)
    }

    /// After this long.
    pub fn after(delay: Duration) -> Self {
        Self(Some(delay))
    }

    /// At this time, or at once if it has passed.
    pub fn at(time: Timestamp) -> Self {
        Self::after(Timestamp::now().duration_until(time).try_into().unwrap_or_default())
    }
}

/// A failed reconcile. `?` turns any error into one that is retried, after 5 ms doubling up to 1000 s.
///
/// The error's text is logged, so it must not hold secrets. A conflict is retried without a log line.
pub struct Failure {
    cause: Box<dyn StdError + Send + Sync>,
    pub(super) terminal: bool,
}

impl Failure {
    /// A failure that retrying cannot mend. It is logged and counted, and the object waits for its next change.
    pub fn terminal(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { cause: cause.into(), terminal: true }
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        crate::error::chain(&*self.cause)
    }

    /// The cluster's part in this failure, if it had one.
    pub(super) fn cluster_error(&self) -> Option<Error> {
        self.chain()
            .find_map(|error| error.downcast_ref().cloned().or(error.downcast_ref().map(Error::from_kube)))
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), terminal: false }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for error in self.chain() {
            let kube = error.downcast_ref().map(Error::from_kube);
            let part = kube.as_ref().map_or_else(|| error.to_string(), Error::to_string);
            // Many errors repeat their source.
            if !text.contains(&part) {
                text = if text.is_empty() { part } else { format!("{text}: {part}") };
            }
            if kube.is_some() {
                break;
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
