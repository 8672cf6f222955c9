//! The `graphql-transport-ws` protocol.
//!
//! The library's own loop authenticates once and keeps that answer. This one checks the credential
//! for each operation, and closes the socket when it expires or is revoked.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_graphql::{Response, http::ClientMessage};

use futures_util::{SinkExt, StreamExt, stream::BoxStream};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, Join, ReadHalf, Take, WriteHalf},
    sync::mpsc,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{CloseFrame, Role, WebSocketConfig},
    },
};
use tokio_util::task::AbortOnDropHandle;

use super::{Schema, server_error};
use crate::{
    app::App,
    auth::{Caller, Credential, authenticate},
    encoding::parsed_size,
    error::{Error, Kind},
};

pub const PROTOCOL: &str = "graphql-transport-ws";
/// All that is read of a client until its credential has been accepted.
const BYTES_BEFORE_INIT: u64 = 8 * 1024;
const INIT_DEADLINE: Duration = Duration::from_secs(5);
/// Well inside the minute after which proxies commonly cut a quiet connection.
const PING_EVERY: Duration = Duration::from_secs(15);
/// A peer that takes nothing for this long is gone. It can resume from its cursor.
const SEND_DEADLINE: Duration = Duration::from_secs(30);
const MAX_OPERATIONS: usize = 100;
const OUTBOX: usize = 16;
/// Never sent, since the peer would not take that either.
const NOT_READING: u16 = 1006;

/// A message of the operation with this number and id.
struct Outgoing {
    number: u64,
    id: Arc<str>,
    is_last: bool,
    text: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "next")]
struct Next<'a> {
    id: &'a str,
    payload: Response,
}

/// Why a socket closes: the protocol's code, and a reason.
struct Close(u16, String);

impl Close {
    fn new(code: u16, reason: &str) -> Self {
        Self(code, reason.to_owned())
    }
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        let code = if matches!(error.kind, Kind::Unauthenticated | Kind::Forbidden) { 4403 } else { 1013 };
        Self(code, error.message)
    }
}

/// `from_headers` is the credential that came with the upgrade. One in the init payload comes first.
pub async fn serve(connection: Upgraded, app: App, schema: Schema, from_headers: Result<Credential, Error>) {
    let (reader, writer) = tokio::io::split(TokioIo::new(connection));
    let connection = tokio::io::join(reader.take(BYTES_BEFORE_INIT), writer);
    // The usual buffer is 128 KiB for each socket, and clients send little.
    let most = Some(app.config.limits.body_bytes);
    let settings =
        WebSocketConfig::default().max_message_size(most).max_frame_size(most).read_buffer_size(2048);
    let mut peer =
        Peer(WebSocketStream::from_raw_socket(connection, Role::Server, Some(settings)).await, app.clone());
    let stopping = app.stopping.clone();
    let Close(code, reason) = tokio::select! {
        Err(close) = converse(&mut peer, app, schema, from_headers) => close,
        () = stopping.cancelled() => Close::new(1001, "the server is stopping"),
    };
    if code == NOT_READING {
        return;
    }
    // A close frame has room for 123 bytes, and these reasons are ASCII.
    let reason = watchbill_policy::clip(&reason, 120).into_owned().into();
    drop(peer.send(vec![Message::Close(Some(CloseFrame { code: code.into(), reason }))]).await);
}

async fn converse(
    peer: &mut Peer,
    app: App,
    schema: Schema,
    from_headers: Result<Credential, Error>,
) -> Result<(), Close> {
    let mut credentials_changed = app.db.wakers.credentials.subscribe();
    let mut caller = tokio::select! {
        caller = initialise(peer, &app, from_headers) => caller?,
        () = app.clock.sleep_until(app.clock.now() + INIT_DEADLINE) => return Err(Close::new(4408, "connection_init did not come in time")),
    };
    peer.unread().set_limit(u64::MAX);
    let mut next_ping = app.clock.now() + PING_EVERY;
    peer.send_json(json!({"type": "connection_ack"})).await?;

    let (outbox, mut outgoing) = mpsc::channel::<Outgoing>(OUTBOX);
    // Numbered, so that what a cancelled operation left in the outbox is not taken for a new one of the same id.
    let mut operations: HashMap<String, (u64, AbortOnDropHandle<()>)> = HashMap::new();
    let mut started = 0;
    loop {
        tokio::select! {
            biased;
            _ = credentials_changed.changed() => caller = caller.refresh().await?,
            () = app.clock.sleep_until(caller.expires_at.map_or(next_ping, |end| end.min(next_ping))) => {
                caller = caller.refresh().await?;
                next_ping = app.clock.now() + PING_EVERY;
                peer.send_json(json!({"type": "ping"})).await?;
            }
            message = peer.receive() => match message? {
                ClientMessage::Start { id, .. } if operations.contains_key(&id) => {
                    return Err(Close::new(4409, "an operation with this id is already running"));
                }
                ClientMessage::Start { id, .. } if operations.len() >= MAX_OPERATIONS => {
                    let refusal = Error::new(Kind::RateLimited, format!("a socket may run {MAX_OPERATIONS} operations at once"));
                    peer.send_json(json!({"type": "error", "id": id, "payload": [server_error(refusal)]})).await?;
                }
                ClientMessage::Start { id, payload } => {
                    caller = caller.refresh().await?;
                    started += 1;
                    let task = tokio::spawn(relay(started, id.as_str().into(), schema.execute_stream(caller.clone(), payload), outbox.clone()));
                    operations.insert(id, (started, AbortOnDropHandle::new(task)));
                }
                ClientMessage::Stop { id } => drop(operations.remove(&id)),
                ClientMessage::Ping { .. } => peer.send_json(json!({"type": "pong"})).await?,
                ClientMessage::Pong { .. } => {}
                ClientMessage::ConnectionInit { .. } => return Err(Close::new(4429, "connection_init came twice")),
                ClientMessage::ConnectionTerminate => return Err(Close::new(1000, "")),
            },
            Some(first) = outgoing.recv() => {
                // What has gathered goes out in one write.
                let mut due = Vec::new();
                for message in [first].into_iter().chain(std::iter::from_fn(|| outgoing.try_recv().ok())).take(OUTBOX) {
                    if operations.get(&*message.id).is_some_and(|(current, _)| *current == message.number) {
                        if message.is_last {
                            operations.remove(&*message.id);
                        }
                        due.push(Message::text(caller.reader().json(&message.text).into_owned()));
                    }
                }
                peer.send(due).await?;
            }
        }
    }
}

async fn initialise(
    peer: &mut Peer,
    app: &App,
    from_headers: Result<Credential, Error>,
) -> Result<Caller, Close> {
    let payload = loop {
        match peer.receive().await? {
            ClientMessage::ConnectionInit { payload } => break payload.unwrap_or_default(),
            ClientMessage::Ping { .. } => peer.send_json(json!({"type": "pong"})).await?,
            ClientMessage::Pong { .. } => {}
            _ => return Err(Close::new(4401, "send connection_init first")),
        }
    };
    let token =
        payload.as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case("authorization"));
    let credential =
        token.and_then(|(_, token)| token.as_str()).map(Credential::bearer).map_or(from_headers, Ok)?;
    Ok(authenticate(app, &credential).await?)
}

async fn relay(
    number: u64,
    id: Arc<str>,
    mut responses: BoxStream<'static, Response>,
    outbox: mpsc::Sender<Outgoing>,
) {
    let last = loop {
        match responses.next().await {
            None => break json!({"type": "complete", "id": *id}),
            Some(failed) if failed.is_err() && failed.data == async_graphql::Value::Null => {
                break json!({"type": "error", "id": *id, "payload": failed.errors});
            }
            Some(payload) => {
                let text = serde_json::to_string(&Next { id: &id, payload }).unwrap_or_default();
                if outbox.send(Outgoing { number, id: id.clone(), is_last: false, text }).await.is_err() {
                    return;
                }
            }
        }
    };
    drop(outbox.send(Outgoing { number, id, is_last: true, text: last.to_string() }).await);
}

type Reader = Take<ReadHalf<TokioIo<Upgraded>>>;

struct Peer(WebSocketStream<Join<Reader, WriteHalf<TokioIo<Upgraded>>>>, App);

impl Peer {
    fn unread(&mut self) -> &mut Reader {
        self.0.get_mut().reader_mut()
    }
    async fn receive(&mut self) -> Result<ClientMessage, Close> {
        loop {
            let bytes = match self.0.next().await {
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Close::new(1000, "")),
                Some(Ok(message)) => message.into_data(),
            };
            if parsed_size(&String::from_utf8_lossy(&bytes)) > self.1.config.limits.parsed_body_bytes() {
                return Err(Close::new(1009, "that message holds too many values (limits.body_bytes)"));
            }
            return ClientMessage::from_bytes(bytes)
                .map_err(|_| Close::new(4400, "that is not a graphql-transport-ws message"));
        }
    }

    async fn send_json(&mut self, message: Value) -> Result<(), Close> {
        self.send(vec![Message::text(message.to_string())]).await
    }

    async fn send(&mut self, messages: Vec<Message>) -> Result<(), Close> {
        let (deadline, mut messages) =
            (self.1.clock.now() + SEND_DEADLINE, futures_util::stream::iter(messages).map(Ok));
        let is_sent = tokio::select! {
            biased;
            sent = self.0.send_all(&mut messages) => sent.is_ok(),
            () = self.1.clock.sleep_until(deadline) => false,
        };
        if is_sent { Ok(()) } else { Err(Close::new(NOT_READING, "the client is not reading")) }
    }
}
