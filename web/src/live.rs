//! One subscription to the server's changes, which keeps every page current.

use std::time::Duration;

use cynic::{QueryBuilder, SubscriptionBuilder};
use futures_util::StreamExt;
use gloo_timers::future::sleep;
use graphql_ws_client::{Client, ClientBuilder, ws_stream_wasm};
use leptos::prelude::*;

use crate::{
    api::{
        self,
        feed::{After, Changes, FeedCursor},
    },
    store::{Connection, Store},
};

const RETRY: Duration = Duration::from_secs(1);
/// Without pings, a connection that died quietly would look live for ever.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub async fn stay_connected(store: Store) {
    store.connection.set(Connection::Connecting);
    loop {
        follow(store).await;
        store.connection.set(Connection::Lost);
        sleep(RETRY).await;
    }
}

/// A new socket, for one subscription.
pub async fn connect() -> Option<ClientBuilder> {
    let url = window().location().origin().ok()?.replacen("http", "ws", 1) + "/graphql/ws";
    let socket = ::ws_stream_wasm::WsMeta::connect(url, vec!["graphql-transport-ws"]).await.ok()?;
    let client = Client::build(ws_stream_wasm::Connection::new(socket).await);
    Some(client.keep_alive_interval(KEEP_ALIVE).keep_alive_retries(1))
}

/// Runs until the connection ends.
async fn follow(store: Store) -> Option<()> {
    let after = api::run(store, FeedCursor::build(())).await.ok()?.feed_cursor;
    let mut changes = connect().await?.subscribe(Changes::build(After { after })).await.ok()?;
    store.connection.set(Connection::Live);
    loop {
        // The first time round, this fetches whatever changed before the cursor was read.
        store.changed.notify();
        changes.next().await?.ok()?.data?;
    }
}
