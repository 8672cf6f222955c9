//! The dashboard's operations, checked against `schema.graphql` as it compiles.

pub mod access;
pub mod approvals;
pub mod backtests;
pub mod budgets;
pub mod feed;
pub mod fleet;
pub mod halts;
pub mod interventions;
pub mod policies;
pub mod track_record;
mod transport;
pub mod types;

pub use transport::{ApiError, rest, run};

#[cynic::schema("watchbill")]
mod schema {}
