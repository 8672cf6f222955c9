//! What the tests share: real databases, servers, clients and processes.

mod api;
mod cluster;
mod conversations;
mod cycle;
mod database;
mod fleet;
mod gate;
mod model;
mod process;
mod proxy;
mod receiver;
mod runs;
mod server;
mod snapshots;
mod socket;
mod spans;

use std::time::Duration;

pub use api::{Api, Reply};
pub use cluster::{Cluster, postgres_programs};
pub use conversations::*;
pub use cycle::*;
pub use database::{Database, Engine};
pub use fleet::{alert, heartbeat, model_call, policy};
use futures_util::future::LocalBoxFuture;
pub use gate::{call, guard, held_refunds, one_refund_per_conversation};
pub use model::*;
pub use process::{
    Program, ServerProcess, Wrap, cached, free_port, in_checkout, is_running, process_state, watchbill,
};
pub use proxy::*;
pub use receiver::{Received, Receiver, Script};
pub use runs::*;
use serde_json::{Value, json};
pub use server::TestServer;
pub use snapshots::{assert_has, assert_other_fields};
pub use socket::Socket;
pub use spans::*;

pub const ADMIN_TOKEN: &str = "test-admin-token";
/// Every test server has it as the secret `SIGNING`.
pub const SIGNING_SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3";
pub const PASSWORD: &str = "correct horse battery";
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What a test on both databases takes as its argument.
pub trait FromEngine {
    async fn from_engine(engine: Engine) -> Self;
}

impl FromEngine for Engine {
    async fn from_engine(engine: Engine) -> Self {
        engine
    }
}

pub fn prepare<T: FromEngine + 'static>(engine: Engine) -> LocalBoxFuture<'static, T> {
    Box::pin(T::from_engine(engine))
}

/// Takes a boxed future, so that the runtime is compiled once and not for each test.
pub fn block_on(test: LocalBoxFuture<'static, ()>) {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
        .block_on(test);
}

/// Waits for something that another process does.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = std::time::Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(std::time::Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// `SEED` tries other cases than the usual ones. A failed test shows the seed that it had.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or(7420, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected text, found {value}")).to_owned()
}

/// One field of each item of a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("expected a list, found {list}"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

/// A policy that takes `actions` when `metrics.load` is over 10.
pub fn overload_policy(name: &str, actions: Value) -> Value {
    json!({
        "name": name,
        "policy_type": "INTERVENTION",
        "definition": {
            "condition": {"type": "field_comparison", "field": "metrics.load", "operator": ">", "value": 10},
            "actions": actions,
        },
    })
}

/// An event that [`overload_policy`] matches.
pub fn overload(agent: &str) -> Value {
    json!({"agent": agent, "kind": "metric", "metrics": {"load": 99}})
}
