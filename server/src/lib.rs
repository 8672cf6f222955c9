//! The Watchbill server and command line.
//!
//! Imports point down the list of modules in docs/architecture.md, and a test holds them to it. What must travel up
//! goes as a job, whose handlers [`server`] registers.

// Edges: they translate, and hold no rules.
pub mod cli;
mod client;
mod demo;
mod gateway;
pub mod graphql;
pub mod http;
mod mcp;
mod otlp;
pub mod server;
mod wrap;

// Drivers.
mod cycle;
mod exports;
mod learning;
mod manifest;
mod monitor;
mod replay;
mod retention;
mod runs;
mod search;
mod traces;

// Pipeline: events and checks in, decisions and their effects out.
mod inbox;
mod pipeline;

// Features.
mod alerts;
mod audit;
mod budgets;
mod halts;
mod hosted;
mod interventions;
mod journal;
mod policies;
mod roadmaps;
mod tasks;
mod toolbox;

// Core.
mod accounts;
mod approvals;
mod escalation;
mod fleet;
mod models;
mod notify;

// Base.
mod api;
mod app;
mod auth;
mod bulk;
pub mod clock;
pub mod config;
mod db;
mod digest_key;
mod edits;
mod encoding;
mod encryption;
mod error;
mod feed;
mod jobs;
mod logging;
mod meters;
pub mod outbound;
mod paging;
mod rate;
pub mod tool;
mod validate;
