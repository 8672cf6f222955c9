//! The `graphql-transport-ws` protocol.
//!
//! The library's own loop authenticates once and keeps that answer. This one checks the credential
//! for each operation, and closes the socket when it expires or is revoked.

use std::{collections::HashMap, time::Duration};

use async_graphql::{Response, http::ClientMessage};
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Schema, server_error};
use crate::{
    app::App,
    auth::{Caller, Credential, authenticate},
    error::{Error, Kind},
};

pub const PROTOCOL: &str = "graphql-transport-ws";
const INIT_DEADLINE: Duration = Duration::from_secs(5);
/// Well inside the minute after which proxies commonly cut a quiet connection.
const PING_EVERY: Duration = Duration::from_secs(15);
/// A peer that takes nothing for this long is gone. It can resume from its cursor.
const SEND_DEADLINE: Duration = Duration::from_secs(30);
const MAX_OPERATIONS: usize = 100;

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
pub async fn serve(socket: WebSocket, app: App, schema: Schema, from_headers: Result<Credential, Error>) {
    let mut peer = Peer(socket);
    let stopping = app.stopping.clone();
    let Close(code, reason) = tokio::select! {
        Err(close) = converse(&mut peer, app, schema, from_headers) => close,
        () = stopping.cancelled() => Close::new(1001, "the server is stopping"),
    };
    // A close frame has room for 123 bytes, and these reasons are ASCII.
    let reason = watchbill_policy::clip(&reason, 120).into_owned().into();
    drop(peer.send(Message::Close(Some(CloseFrame { code, reason }))).await);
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
    let mut next_ping = app.clock.now() + PING_EVERY;
    peer.send_json(json!({"type": "connection_ack"})).await?;

    let (outbox, mut outgoing) = mpsc::channel::<(u64, Value)>(16);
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
                    let task = tokio::spawn(relay(started, id.clone(), schema.execute_stream(caller.clone(), payload), outbox.clone()));
                    operations.insert(id, (started, AbortOnDropHandle::new(task)));
                }
                ClientMessage::Stop { id } => drop(operations.remove(&id)),
                ClientMessage::Ping { .. } => peer.send_json(json!({"type": "pong"})).await?,
                ClientMessage::Pong { .. } => {}
                ClientMessage::ConnectionInit { .. } => return Err(Close::new(4429, "connection_init came twice")),
                ClientMessage::ConnectionTerminate => return Err(Close::new(1000, "")),
            },
            Some((number, message)) = outgoing.recv() => {
                let id = message["id"].as_str().unwrap_or_default();
                if operations.get(id).is_some_and(|(current, _)| *current == number) {
                    if message["type"] != "next" {
                        operations.remove(id);
                    }
                    peer.send_json(message).await?;
                }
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
    id: String,
    mut responses: BoxStream<'static, Response>,
    outbox: mpsc::Sender<(u64, Value)>,
) {
    let last = loop {
        match responses.next().await {
            None => break json!({"type": "complete", "id": id}),
            Some(failed) if failed.is_err() && failed.data == async_graphql::Value::Null => {
                break json!({"type": "error", "id": id, "payload": failed.errors});
            }
            Some(response) => {
                if outbox
                    .send((number, json!({"type": "next", "id": id, "payload": response})))
                    .await
                    .is_err()
                {
                    return;
                }
            }
        }
    };
    drop(outbox.send((number, last)).await);
}

struct Peer(WebSocket);

impl Peer {
    async fn receive(&mut self) -> Result<ClientMessage, Close> {
        loop {
            let bytes = match self.0.recv().await {
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Close::new(1000, "")),
                Some(Ok(message)) => message.into_data(),
            };
            return ClientMessage::from_bytes(bytes)
                .map_err(|_| Close::new(4400, "that is not a graphql-transport-ws message"));
        }
    }

    async fn send_json(&mut self, message: Value) -> Result<(), Close> {
        self.send(Message::text(message.to_string())).await
    }

    async fn send(&mut self, message: Message) -> Result<(), Close> {
        match tokio::time::timeout(SEND_DEADLINE, self.0.send(message)).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Close::new(1001, "the client is not reading")),
        }
    }
}
