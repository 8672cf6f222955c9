//! The dashboard's operations, checked against `schema.graphql` as it compiles.

pub mod access;
pub mod alerts;
pub mod approvals;
pub mod backtests;
pub mod budgets;
pub mod channels;
pub mod connect;
pub mod digest;
pub mod feed;
pub mod fleet;
pub mod halts;
pub mod interventions;
pub mod policies;
pub mod roadmaps;
pub mod run_setup;
pub mod runs;
pub mod supervisors;
pub mod tasks;
pub mod teams;
pub mod track_record;
mod transport;
pub mod types;

pub use transport::{ApiError, rest, run};

#[cynic::schema("watchbill")]
mod schema {}
