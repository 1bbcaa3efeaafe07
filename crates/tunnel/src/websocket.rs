//! A WebSocket as a stream of bytes.

use std::{future::ready, io};

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::WebSocketConfig},
};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::Stream;

/// A message holds one TLS record, of about 16 KiB at most.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// Small, because the hub has one read buffer for each member.
const READ_BUFFER_BYTES: usize = 4 << 10;

pub(crate) fn config() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES).write_buffer_size(0);
    Some(config.max_message_size(Some(MAX_MESSAGE_BYTES)).max_frame_size(Some(MAX_MESSAGE_BYTES)))
}

pub(crate) fn into_byte_stream(socket: WebSocketStream<impl Stream + 'static>) -> Box<dyn Stream> {
    let (sink, messages) = socket.split();
    let data = |message: Message| ready(Ok(message.is_binary().then(|| message.into_data())));
    let reader = StreamReader::new(messages.map_err(io::Error::other).try_filter_map(data));
    let message = |data: Bytes| ready(io::Result::Ok(Message::Binary(data)));
    let writer = SinkWriter::new(CopyToBytes::new(sink.sink_map_err(io::Error::other).with(message)));
    Box::new(tokio::io::join(reader, writer))
}
