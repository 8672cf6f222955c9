//! The WebSocket under the GraphQL protocol, with its limits on what a client may send and how slowly it may read.

use std::time::Duration;

use async_graphql::http::ClientMessage;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, Join, ReadHalf, Take, WriteHalf};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        protocol::{CloseFrame, Role, WebSocketConfig},
    },
};
use watchbill_base::{
    app::App,
    encoding::parsed_size,
    error::{Error, Kind},
};

/// The most that is read from a client before its credential has been accepted.
const BYTES_BEFORE_INIT: u64 = 8 * 1024;
/// A client that reads nothing for this long is disconnected. It can reconnect and resume from its cursor.
const SEND_DEADLINE: Duration = Duration::from_secs(30);
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);
/// The close code for a client that has stopped reading. It is never sent, since that client would not read the
/// close frame either.
const NOT_READING: u16 = 1006;

/// Why a socket closes: the protocol's code, and a reason.
#[derive(Debug, PartialEq)]
pub(super) struct Close(pub u16, String);

impl Close {
    pub fn new(code: u16, reason: &str) -> Self {
        Self(code, reason.to_owned())
    }
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        let code = if matches!(error.kind, Kind::Unauthenticated | Kind::Forbidden) { 4403 } else { 1013 };
        Self(code, error.message)
    }
}

pub(super) type Socket =
    WebSocketStream<Join<Take<ReadHalf<TokioIo<Upgraded>>>, WriteHalf<TokioIo<Upgraded>>>>;

/// Opens the socket directly on the connection, because axum's own cannot raise its size limit after the handshake.
pub(super) async fn open(connection: Upgraded, app: &App) -> Socket {
    let (reader, writer) = tokio::io::split(TokioIo::new(connection));
    let connection = tokio::io::join(reader.take(BYTES_BEFORE_INIT), writer);
    let most = Some(app.config.limits.body_bytes);
    // The default read buffer is 128 KiB for each socket, and clients send little.
    let settings =
        WebSocketConfig::default().max_message_size(most).max_frame_size(most).read_buffer_size(2048);
    WebSocketStream::from_raw_socket(connection, Role::Server, Some(settings)).await
}

pub(super) fn lift_read_limit(socket: &mut Socket) {
    socket.get_mut().reader_mut().set_limit(u64::MAX);
}

/// The client's next message, both parsed and as it was sent.
pub(super) async fn receive(
    socket: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    app: &App,
) -> Result<(ClientMessage, tungstenite::Bytes), Close> {
    let bytes = loop {
        match socket.next().await {
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
            Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Close::new(1000, "")),
            Some(Ok(message)) => break message.into_data(),
        }
    };
    if parsed_size(&String::from_utf8_lossy(&bytes)) > app.config.limits.parsed_body_bytes() {
        return Err(Close::new(1009, "that message holds too many values (limits.body_bytes)"));
    }
    let message = ClientMessage::from_bytes(&bytes)
        .map_err(|_| Close::new(4400, "that is not a graphql-transport-ws message"))?;
    Ok((message, bytes))
}

/// Sends the messages in one write.
pub(super) async fn send(
    socket: &mut (impl Sink<Message> + Unpin),
    app: &App,
    messages: Vec<Message>,
) -> Result<(), Close> {
    let deadline = app.clock.now() + SEND_DEADLINE;
    let sending = async {
        for message in messages {
            socket.feed(message).await.ok()?;
        }
        socket.flush().await.ok()
    };
    let sent = tokio::select! {
        biased;
        sent = sending => sent,
        () = app.clock.sleep_until(deadline) => None,
    };
    sent.ok_or_else(|| Close::new(NOT_READING, "the client is not reading"))
}

pub(super) async fn close(mut socket: Socket, app: &App, Close(code, reason): Close) {
    if code == NOT_READING {
        return;
    }
    // A close frame has room for 123 bytes, and these reasons are ASCII.
    let reason = watchbill_policy::clip(&reason, 120).into_owned().into();
    // This is refused if the client closed first. Reading on then sends the answer to its close frame, and otherwise
    // waits for its answer to ours. A client reports a close without that exchange as abnormal.
    drop(send(&mut socket, app, vec![Message::Close(Some(CloseFrame { code: code.into(), reason }))]).await);
    drop(
        tokio::time::timeout(CLOSE_DEADLINE, async { while let Some(Ok(_)) = socket.next().await {} }).await,
    );
}
