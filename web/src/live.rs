//! Holds one subscription to the server's change feed, which makes the page's queries refetch.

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

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// The interval between pings. Without them, a connection that dropped silently would look live forever.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub async fn stay_connected(store: Store) {
    store.connection.set(Connection::Connecting);
    loop {
        watch_changes(store).await;
        store.connection.set(Connection::Lost);
        sleep(RECONNECT_DELAY).await;
    }
}

/// Opens a new WebSocket to carry one subscription.
pub async fn connect() -> Option<ClientBuilder> {
    let url = window().location().origin().ok()?.replacen("http", "ws", 1) + "/graphql/ws";
    let socket = ::ws_stream_wasm::WsMeta::connect(url, vec!["graphql-transport-ws"]).await.ok()?;
    let client = Client::build(ws_stream_wasm::Connection::new(socket).await);
    Some(client.keep_alive_interval(KEEP_ALIVE).keep_alive_retries(1))
}

/// Fires `store.changed` for each feed entry, until the connection ends.
async fn watch_changes(store: Store) -> Option<()> {
    let after = api::run(store, FeedCursor::build(())).await.ok()?.feed_cursor;
    let mut changes = connect().await?.subscribe(Changes::build(After { after })).await.ok()?;
    store.connection.set(Connection::Live);
    loop {
        // Notify before the first wait too, so that queries pick up what changed before the cursor was read.
        store.changed.notify();
        changes.next().await?.ok()?.data?;
    }
}
