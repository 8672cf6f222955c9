//! The dashboard's operations, checked against `schema.graphql` as it compiles.

pub mod access;
pub mod approvals;
pub mod feed;
pub mod fleet;
pub mod interventions;
pub mod policies;
mod transport;
pub mod types;

pub use transport::{ApiError, rest, run};

#[cynic::schema("watchbill")]
mod schema {}
