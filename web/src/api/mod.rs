//! The dashboard's GraphQL operations, checked against `schema.graphql` at compile time.

pub mod access;
pub mod alerts;
pub mod approvals;
pub mod audit;
pub mod backtests;
pub mod budgets;
pub mod channels;
pub mod connect;
pub mod conversations;
pub mod digest;
pub mod events;
pub mod feed;
pub mod fleet;
pub mod halts;
pub mod interventions;
pub mod overview;
pub mod policies;
pub mod providers;
pub mod roadmaps;
pub mod run_setup;
pub mod runs;
pub mod search;
pub mod supervisors;
pub mod tasks;
pub mod teams;
pub mod track_record;
mod transport;
pub mod types;

pub use transport::{ApiError, fetch_all_pages, get, rest, run, run_confirmed};

#[cynic::schema("watchbill")]
mod schema {}

/// Declares GraphQL input objects that are built as raw JSON. The server supplies defaults for omitted fields.
macro_rules! json_inputs {
    ($($name:ident),+) => {$(
        #[derive(serde::Serialize)]
        pub struct $name(pub serde_json::Value);

        impl cynic::InputObject for $name {
            type SchemaType = schema::$name;
        }

        impl schema::variable::Variable for $name {
            const TYPE: cynic::variables::VariableType = cynic::variables::VariableType::Named(stringify!($name));
        }

        cynic::impl_coercions!($name, schema::$name);
    )+};
}

use json_inputs;
