//! One HTTP/2 connection. hyper's client would add two tasks and a queue of 16 KiB to each of thousands of connections.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use h2::{Reason, RecvStream, client::SendRequest};
use http::{
    Request, Response, Version,
    header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING},
    request::Parts,
};
use http_body::Frame;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::AbortHandle,
};
use tower::BoxError;

/// The most requests on one connection. kube-apiserver allows 100 by default, and RFC 9113 recommends no fewer.
pub(super) const MAX_STREAMS: usize = 90;
/// How much of one reply a server may send ahead of its reader. Replies that are not read must not hold up the others.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * MAX_STREAMS as u32;
const MAX_HEADER_BYTES: u32 = 16 << 10;

/// The connection closes once this value and all its replies have been dropped.
pub(super) struct Http2 {
    sender: SendRequest<Bytes>,
    task: AbortHandle,
}

pub(super) enum SendError {
    /// The server has not acted on the request, so it may be sent on another connection.
    Unprocessed(BoxError),
    /// The server may have acted on the request.
    Lost(BoxError),
}

pub(super) struct ReplyBody(RecvStream);

impl Http2 {
    pub(super) async fn start(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, h2::Error> {
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES)
            // A header in the HPACK table would keep its whole read buffer alive.
            .header_table_size(0)
            .enable_push(false)
            .handshake(stream)
            .await?;
        Ok(Self { sender, task: tokio::spawn(connection).abort_handle() })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.task.is_finished()
    }

    pub(super) async fn send(&self, mut head: Parts, body: Bytes) -> Result<Response<ReplyBody>, SendError> {
        head.version = Version::HTTP_2;
        head.headers.remove(CONNECTION);
        head.headers.remove(TRANSFER_ENCODING);
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let unprocessed = |error: h2::Error| SendError::Unprocessed(error.into());
        let mut sender = self.sender.clone().ready().await.map_err(unprocessed)?;
        let request = Request::from_parts(head, ());
        let (reply, mut upload) = sender.send_request(request, body.is_empty()).map_err(unprocessed)?;
        if !body.is_empty() {
            // A server may answer before it has read the body. Any other failure shows in the reply.
            let _ = upload.send_data(body, true);
        }
        match reply.await {
            Ok(reply) => Ok(reply.map(ReplyBody)),
            Err(error) if is_unprocessed(&error) => Err(unprocessed(error)),
            Err(error) => Err(SendError::Lost(error.into())),
        }
    }
}

/// Whether the server guarantees that it has not processed the request (RFC 9113, section 8.7).
fn is_unprocessed(error: &h2::Error) -> bool {
    let expected = if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(expected)
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let data = ready!(self.0.poll_data(cx));
        if let Some(Ok(data)) = &data {
            // Releasing capacity fails only if the stream has ended.
            let _ = self.0.flow_control().release_capacity(data.len());
        }
        Poll::Ready(data.map(|data| data.map(Frame::data)))
    }
}
