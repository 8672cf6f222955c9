//! What the tests share: real databases, servers, clients and processes.

mod api;
mod cluster;
mod cycle;
mod database;
mod fleet;
mod gate;
mod model;
mod process;
mod receiver;
mod runs;
mod server;
mod socket;
mod spans;

use std::time::Duration;

pub use api::{Api, Reply};
pub use cluster::{Cluster, postgres_programs};
pub use cycle::*;
pub use database::{Database, Engine};
pub use fleet::{alert, heartbeat, model_call, policy};
pub use gate::{call, guard, held_refunds, one_refund_per_conversation};
pub use model::*;
pub use process::{
    Program, ServerProcess, Wrap, cached, free_port, in_checkout, is_running, process_state, watchbill,
};
pub use receiver::{Received, Receiver, Script};
pub use runs::*;
use serde_json::{Value, json};
pub use server::TestServer;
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

pub async fn prepare<T: FromEngine>(engine: Engine) -> T {
    T::from_engine(engine).await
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

/// Asserts that `actual` has each field of `expected`, at every depth. Lists must match in length.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => expected
                .iter()
                .all(|(key, expected)| actual.get(key).is_some_and(|actual| has(actual, expected))),
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(actual, expected)| has(actual, expected))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected\n  {expected}\nin\n  {actual}");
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
