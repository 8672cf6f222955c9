//! GraphQL over a WebSocket, by the `graphql-transport-ws` protocol.
//!
//! async-graphql-axum runs the operations. It would authenticate only once, so this module checks the credential for
//! each operation, and closes the socket when the credential expires or is revoked.

mod connection;
mod executor;
mod operations;

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_graphql::http::ClientMessage;
use async_graphql_axum::{GraphQLProtocol, GraphQLWebSocket};
use axum::extract::ws;
use connection::{Close, Socket};
pub(crate) use executor::Turns;
use executor::{AuthenticatingExecutor, MAX_UNSENT};
use futures_util::{
    SinkExt, Stream, StreamExt,
    stream::{self, SplitStream},
};
use hyper::upgrade::Upgraded;
use operations::Operations;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_tungstenite::tungstenite::Message;
use watchbill_base::{
    app::App,
    auth::{Caller, Credential, authenticate},
    error::Error,
};

use super::Schema;

pub const PROTOCOL: &str = "graphql-transport-ws";
const INIT_DEADLINE: Duration = Duration::from_secs(5);
/// Well inside the minute after which proxies commonly cut a quiet connection.
const PING_EVERY: Duration = Duration::from_secs(15);
const OUTBOX_CAPACITY: usize = 16;

type Outbox = futures_channel::mpsc::Sender<String>;

/// Serves one WebSocket until it closes. `from_headers` is the upgrade request's credential; a token in the
/// `connection_init` payload takes precedence.
pub async fn serve(
    connection: Upgraded,
    protocol: GraphQLProtocol,
    app: App,
    schema: Schema,
    turns: Turns,
    from_headers: Result<Credential, Error>,
) {
    let mut socket = connection::open(connection, &app).await;
    let serving = async {
        let credentials_changed = app.db.wakers.credentials.subscribe();
        let caller = tokio::select! {
            caller = initialise(&mut socket, &app, from_headers) => caller?,
            () = app.clock.sleep_until(app.clock.now() + INIT_DEADLINE) => {
                return Err(Close::new(4408, "connection_init did not come in time"));
            }
        };
        connection::lift_read_limit(&mut socket);
        run_operations(&mut socket, protocol, schema, turns, caller, credentials_changed).await
    };
    let close = tokio::select! {
        Err(close) = serving => close,
        () = app.stopping.cancelled() => Close::new(1001, "the server is stopping"),
    };
    connection::close(socket, &app, close).await;
}

/// Waits for `connection_init`, and authenticates. The library would refuse with 1002, which tells a client not
/// to try again, where the protocol has codes of its own.
async fn initialise(
    socket: &mut Socket,
    app: &App,
    from_headers: Result<Credential, Error>,
) -> Result<Caller, Close> {
    let payload = loop {
        match connection::receive(socket, app).await?.0 {
            ClientMessage::ConnectionInit { payload } => break payload.unwrap_or_default(),
            ClientMessage::Ping { .. } => {
                connection::send(socket, app, vec![r#"{"type":"pong"}"#.into()]).await?
            }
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

async fn run_operations(
    socket: &mut Socket,
    protocol: GraphQLProtocol,
    schema: Schema,
    turns: Turns,
    caller: Caller,
    credentials_changed: watch::Receiver<()>,
) -> Result<Infallible, Close> {
    let app = caller.app.clone();
    let (mut writer, reader) = socket.split();
    let (close, mut closes) = mpsc::unbounded_channel();
    let (outbox, outgoing) = futures_channel::mpsc::channel(OUTBOX_CAPACITY);
    let unsent = Arc::new(Semaphore::new(MAX_UNSENT));
    let executor =
        AuthenticatingExecutor { schema, turns, unsent, caller: watch::Sender::new(caller), close };
    let operations = Mutex::new(Operations::default());

    let from_client = client_messages(reader, &app, &operations, outbox.clone(), &executor.close);
    let to_client = outbox.clone().with_flat_map(|message: ws::Message| {
        stream::iter(message.to_text().ok().and_then(|text| operations.lock().send(text)).map(Ok))
    });
    let library = GraphQLWebSocket::new_with_pair(to_client, from_client, executor.clone(), protocol).serve();
    let writing = async {
        let mut outgoing = outgoing.ready_chunks(OUTBOX_CAPACITY);
        while let Some(texts) = outgoing.next().await {
            let access = executor.caller.borrow().reader();
            let messages = texts.iter().map(|text| Message::text(access.json(text).into_owned())).collect();
            connection::send(&mut writer, &app, messages).await?;
        }
        Ok(())
    };
    tokio::select! {
        biased;
        Some(close) = closes.recv() => Err(close),
        Err(error) = keep_alive(&app, &executor, credentials_changed, outbox.clone()) => Err(Close::from(error)),
        Err(close) = writing => Err(close),
        () = library => Err(closes.try_recv().unwrap_or(Close::new(1000, ""))),
    }
}

/// The messages that the library is to act on. The first stands for the handshake, which has been made already.
fn client_messages(
    mut reader: SplitStream<&mut Socket>,
    app: &App,
    operations: &Mutex<Operations>,
    mut outbox: Outbox,
    close: &mpsc::UnboundedSender<Close>,
) -> impl Stream<Item = Result<ws::Message, axum::Error>> {
    async_stream::stream! {
        yield Ok(ws::Message::text(r#"{"type":"connection_init"}"#));
        loop {
            let received = connection::receive(&mut reader, app).await;
            match received.and_then(|(message, bytes)| Ok((operations.lock().receive(message)?, bytes))) {
                Ok((None, bytes)) => yield Ok(ws::Message::Binary(bytes)),
                Ok((Some(refusal), _)) => drop(outbox.send(refusal).await),
                Err(why) => break drop(close.send(why)),
            }
        }
    }
}

/// Pings the client, and checks its credential again whenever that may have expired or been revoked.
async fn keep_alive(
    app: &App,
    executor: &AuthenticatingExecutor,
    mut credentials_changed: watch::Receiver<()>,
    mut outbox: Outbox,
) -> Result<Infallible, Error> {
    let mut next_ping = app.clock.now() + PING_EVERY;
    loop {
        let due = executor.caller.borrow().expires_at.map_or(next_ping, |end| end.min(next_ping));
        let is_due = tokio::select! {
            _ = credentials_changed.changed() => false,
            () = app.clock.sleep_until(due) => true,
        };
        executor.authenticate().await?;
        if is_due {
            next_ping = app.clock.now() + PING_EVERY;
            // A full outbox shows the client as much life as a ping would.
            drop(outbox.try_send(r#"{"type":"ping"}"#.to_owned()));
        }
    }
}
