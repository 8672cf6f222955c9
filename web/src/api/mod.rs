//! The dashboard's GraphQL operations, checked against `schema.graphql` at compile time.

pub mod access;
pub mod alerts;
pub mod allowances;
pub mod approvals;
pub mod audit;
pub mod backtests;
pub mod budgets;
pub mod calls;
pub mod channels;
pub mod connect;
pub mod conversations;
pub mod costs;
pub mod digest;
mod error;
pub mod events;
pub mod feed;
pub mod fleet;
pub mod halts;
pub mod interventions;
pub mod overview;
pub mod policies;
pub mod providers;
pub mod roadmaps;
pub mod run_inputs;
pub mod run_setup;
pub mod runs;
pub mod search;
pub mod supervisors;
pub mod tasks;
pub mod teams;
mod topics;
pub mod track_record;
mod transport;
pub mod types;

pub use error::ApiError;
pub use topics::Live;
pub use transport::{fetch_all_pages, get, rest, run, run_confirmed};

#[cynic::schema("watchbill")]
mod schema {}
