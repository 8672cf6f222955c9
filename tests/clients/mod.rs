//! Other people's software, as it is published, talking to the server.

mod assistant;
mod claude_code;
mod graphql;
mod instrumentations;
mod kubernetes;
mod mcp;
mod mcp_servers;
pub mod oidc;
mod oidc_dialects;
mod opentelemetry;
mod pgbouncer;
mod prometheus;
mod proxy;

use std::process::Command;

use crate::support::{Api, cached, in_checkout};

/// A script that is told of `api` as the examples expect, with a folder of packages.
fn script(interpreter: &str, path: &str, packages: &str, api: &Api) -> Command {
    let mut command = Command::new(interpreter);
    command
        .arg(in_checkout(path))
        .env("PYTHONPATH", cached(packages))
        .env("NODE_PATH", cached(packages).join("node_modules"));
    command
        .env("WATCHBILL_URL", &api.url)
        .env("WATCHBILL_TOKEN", api.token.as_ref().unwrap())
        .env("no_proxy", "127.0.0.1");
    command
}
