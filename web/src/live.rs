//! Holds one subscription to the server's change feed, which makes the queries that a change touches refetch.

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
    query::spawn_while_mounted,
    store::{Connection, Store},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// A connection that ends sooner than this counts as a failure, so that a server that drops each one is spared too.
const STEADY_MS: f64 = 5000.0;
/// The interval between pings. Without them, a connection that dropped silently would look live forever.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Stays subscribed while the tab is visible. A hidden tab holds no connection, and catches up when it is shown.
pub fn follow_changes(store: Store) {
    Effect::new(move || {
        if store.is_visible.get() {
            spawn_while_mounted(stay_connected(store));
        }
    });
}

async fn stay_connected(store: Store) {
    store.connection.set(Connection::Connecting);
    let mut failures = 0;
    loop {
        let began = js_sys::Date::now();
        watch_changes(store).await;
        if store.connection.get_untracked() == Connection::Live && js_sys::Date::now() - began > STEADY_MS {
            failures = 0;
        }
        store.connection.set(Connection::Lost);
        sleep(retry_delay(failures, js_sys::Math::random())).await;
        failures += 1;
    }
}

/// Doubles with each failure. `chance`, from 0 to 1, spreads out the tabs that lost a server at the same moment.
fn retry_delay(failures: u32, chance: f64) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(SLOWEST_RETRY).mul_f64(1.0 - chance / 2.0)
}

/// Opens a new WebSocket to carry one subscription.
pub async fn connect() -> Option<ClientBuilder> {
    let url = window().location().origin().ok()?.replacen("http", "ws", 1) + "/graphql/ws";
    let socket = ::ws_stream_wasm::WsMeta::connect(url, vec!["graphql-transport-ws"]).await.ok()?;
    let client = Client::build(ws_stream_wasm::Connection::new(socket).await);
    Some(client.keep_alive_interval(KEEP_ALIVE).keep_alive_retries(1))
}

/// Announces the topic of each feed entry, until the connection ends.
async fn watch_changes(store: Store) -> Option<()> {
    let after = api::run(store, FeedCursor::build(())).await.ok()?.feed_cursor;
    let mut changes = connect().await?.subscribe(Changes::build(After { after })).await.ok()?;
    store.connection.set(Connection::Live);
    // Queries must pick up what changed before the cursor was read.
    store.everything_changed.notify();
    loop {
        store.announce_change(changes.next().await?.ok()?.data?.changes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_to_one_in_half_a_minute() {
        let seconds = [0, 1, 2, 5, 6, 1000].map(|failures| retry_delay(failures, 0.0).as_secs_f64());
        assert_eq!(seconds, [0.5, 1.0, 2.0, 16.0, 30.0, 30.0]);
        assert_eq!(retry_delay(1000, 1.0), Duration::from_secs(15));
    }
}
