//! The body of a reply, bounded in size and time.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::WaitForCancellationFutureOwned;
use tower::BoxError;

use super::limits::{Reservation, reply_dropped};

pub(super) type Reply = http::Response<UnsyncBoxBody<Bytes, BoxError>>;

/// The error as kube's client would give it.
pub(super) fn kube_error(error: BoxError) -> kube::Error {
    error.downcast().map_or_else(kube::Error::Service, |error| *error)
}

/// A request extension for a reply that is read as a stream. The reader stores here how many bytes it has buffered.
#[derive(Clone, Default)]
pub(crate) struct Buffered(Arc<AtomicUsize>);

impl Buffered {
    pub(crate) fn set(&self, bytes: usize) {
        self.0.store(bytes, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub(super) at: Instant,
    pub(super) timeout: Duration,
}

impl Deadline {
    pub(super) fn missed(self) -> BoxError {
        let message = format!("no answer within {}", seconds(self.timeout));
        std::io::Error::new(std::io::ErrorKind::TimedOut, message).into()
    }
}

/// Formats a timeout in half seconds, so that an error's text stays the same while the measured latency varies.
pub(super) fn seconds(timeout: Duration) -> String {
    let halves = (timeout.as_secs_f64() * 2.0).floor();
    format!("{:?}", if halves == 0.0 { timeout } else { Duration::from_secs_f64(halves / 2.0) })
}

pub(super) struct Bounded {
    body: UnsyncBoxBody<Bytes, BoxError>,
    /// A stream, such as a watch, has no deadline.
    deadline: Option<(Deadline, Pin<Box<Sleep>>)>,
    /// `None` if the reader keeps the whole reply.
    buffered: Option<Buffered>,
    received: usize,
    reservation: Reservation,
    revoked: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl Bounded {
    pub(super) fn new(
        body: UnsyncBoxBody<Bytes, BoxError>,
        deadline: Option<Deadline>,
        buffered: Option<Buffered>,
        reservation: Reservation,
    ) -> Self {
        let deadline = deadline.map(|deadline| (deadline, Box::pin(sleep_until(deadline.at))));
        Self { body, deadline, buffered, received: 0, reservation, revoked: None }
    }

    fn held(&self) -> usize {
        self.buffered.as_ref().map_or(self.received, |buffered| buffered.0.load(Ordering::Relaxed))
    }

    /// A reply that has stalled must still give up its memory.
    fn poll_revoked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.revoked = self.reservation.revoked().map(|revoked| Box::pin(revoked.clone().cancelled_owned()));
        self.revoked.as_mut().map_or(Poll::Pending, |revoked| revoked.poll_unpin(cx))
    }
}

impl http_body::Body for Bounded {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        // Check the deadline first, because polling an endless body never returns `Pending`.
        if let Some((deadline, expiry)) = &mut this.deadline
            && expiry.poll_unpin(cx).is_ready()
        {
            return Poll::Ready(Some(Err(deadline.missed())));
        }
        this.reservation.resize(this.held())?;
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) else {
            ready!(this.poll_revoked(cx));
            return Poll::Ready(Some(Err(reply_dropped().into())));
        };
        let frame = frame.transpose()?;
        let length = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        this.received = this.received.saturating_add(length);
        Poll::Ready(frame.map(Ok))
    }
}
