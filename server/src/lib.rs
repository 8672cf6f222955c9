//! The Watchbill server and command line.
//!
//! The features are the crates under `server/crates`. This crate joins them, and translates HTTP, GraphQL, MCP and
//! the command line into their operations.

pub mod cli;
mod demo;
mod exports;
mod gateway;
pub mod graphql;
pub mod http;
mod manifest;
mod mcp;
mod proxy;
mod search;
pub mod server;
mod slack;

pub use watchbill_base::{clock, config, tool};
