//! What a pass returns.

use std::{error::Error as StdError, fmt, time::Duration};

use jiff::Timestamp;

use crate::Error;

/// When a reconciler that succeeded wants to run again. A change always wakes the reconciler sooner, and the result of
/// that later pass replaces this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Next {
    pub(crate) delay: Option<Duration>,
    pub(crate) backs_off: bool,
}

impl Next {
    /// Only when something changes.
    pub fn on_change() -> Self {
        Self { delay: None, backs_off: false }
    }

    /// After this long.
    pub fn after(delay: Duration) -> Self {
        Self { delay: Some(delay), backs_off: false }
    }

    /// With a growing delay, as if the pass had failed.
    pub fn with_backoff() -> Self {
        Self { delay: None, backs_off: true }
    }

    /// Whichever of the two comes first.
    pub(crate) fn or_sooner(self, other: Self) -> Self {
        let delay = self.delay.into_iter().chain(other.delay).min();
        Self { delay, backs_off: self.backs_off || other.backs_off }
    }

    /// At this time, or at once if it has passed.
    pub fn at(time: Timestamp) -> Self {
        Self::after(Timestamp::now().duration_until(time).try_into().unwrap_or_default())
    }
}

/// How far a finalizer or a [`Subroutine`](crate::lifecycle::Subroutine) has got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Progress {
    pub(crate) waiting_for: Option<String>,
    pub(crate) next: Next,
}

impl Progress {
    /// The work is complete.
    pub fn done() -> Self {
        Self { waiting_for: None, next: Next::on_change() }
    }

    /// The work is not complete, for this reason. The finalizer or subroutine runs again
    /// [with backoff](Next::with_backoff), and on any change.
    pub fn waiting(reason: impl Into<String>) -> Self {
        Self { waiting_for: Some(reason.into()), next: Next::with_backoff() }
    }

    /// Sets when to run again.
    pub fn again(self, next: Next) -> Self {
        Self { next, ..self }
    }

    /// Whether the work is complete.
    pub fn is_done(&self) -> bool {
        self.waiting_for.is_none()
    }
}

/// A failed pass. `?` turns any error into a failure that is retried with [backoff](crate::ControllerBuilder::backoff).
///
/// The error's text is logged, so it must not hold secrets. A conflict is retried without a warning.
pub struct Failure {
    cause: Box<dyn StdError + Send + Sync>,
    terminal: bool,
    pub(crate) reported: bool,
}

impl Failure {
    /// A failure that retrying cannot fix. It is logged and counted, and the object waits for its next change.
    pub fn terminal(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { cause: cause.into(), terminal: true, reported: false }
    }

    /// Marks the failure for the controller's [`on_report`](crate::ControllerBuilder::on_report) hook.
    #[must_use]
    pub fn reportable(self) -> Self {
        Self { reported: true, ..self }
    }

    /// Whether the failure is [terminal](Self::terminal).
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The underlying error.
    pub fn cause(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.cause
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        crate::error::chain(&*self.cause)
    }

    /// The cluster error among this failure's causes, if there is one.
    pub(crate) fn cluster_error(&self) -> Option<Error> {
        self.chain()
            .find_map(|error| error.downcast_ref().cloned().or(error.downcast_ref().map(Error::from_kube)))
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), terminal: false, reported: false }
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
