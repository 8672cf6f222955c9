//! The fleet as code: the format of the file that `export` writes, and that `apply` makes the server match.

mod applier;
mod apply;
mod export;
mod extras;
pub mod graphql;
mod merge;
mod read;
mod renames;
mod upsert;

use std::collections::BTreeMap;

pub use apply::{Options, apply};
pub use export::export;
pub use read::check_shape;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use watchbill_base::encoding::null_as_default;
use watchbill_entity::{
    agent::CostTier,
    assignment::AssignmentMode,
    budget,
    budget::{BudgetMeasure, BudgetPeriod},
    cycle::CycleSettings,
    hosting::Hosting,
    run_setup::RunSettings,
    supervisor::Capture,
    team::TeamRole,
    tool::ToolSettings,
};
use watchbill_policy::Masking;
use watchbill_supervision::budgets::prices::PriceInput;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct for one section of the file. Unknown keys are refused, and default values are not written.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($key:ident: $key_type:ty,)* } optional { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($key: $key_type,)*
            $(
                $(#[$field_doc])*
                #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
                $field: $type,
            )*
        }
    };
}

section! {
    Manifest {} optional {
        renames: renames::Renames,
        prices: Vec<PriceInput>,
        tools: BTreeMap<String, ToolSettings>,
        /// The server-wide policies. Each is a policy document, or `{source, active}`.
        policies: Vec<Value>,
        supervisors: Vec<Supervisor>,
    }
}

section! {
    Supervisor { name: String, } optional {
        description: Option<String>,
        config: Map<String, Value>,
        masking: Masking,
        capture: Option<Capture>,
        runs: Option<RunSettings>,
        cycle: CycleSettings,
        tools: BTreeMap<String, ToolSettings>,
        budgets: Vec<Budget>,
        teams: Vec<Team>,
        agents: Vec<Agent>,
        /// The policies that this supervisor owns.
        policies: Vec<Value>,
        assignments: Vec<Assignment>,
        supervisors: Vec<Supervisor>,
    }
}

section! {
    Team { name: String, } optional {
        description: Option<String>,
        objective: Option<String>,
        config: Map<String, Value>,
        budgets: Vec<Budget>,
    }
}

section! {
    Agent { name: String, } optional {
        description: Option<String>,
        team: Option<String>,
        role: Option<TeamRole>,
        labels: BTreeMap<String, String>,
        capabilities: Vec<String>,
        capacity: Option<i32>,
        cost_tier: CostTier,
        hosted: Option<Hosting>,
        /// The first fleet token to report for it may act for it from then on.
        registers_itself: bool,
        budgets: Vec<Budget>,
    }
}

section! {
    /// A policy as it was saved, comments included.
    PolicyText { source: String, } optional {
        active: Option<bool>,
    }
}

section! {
    Assignment { policy: String, } optional {
        mode: Option<AssignmentMode>,
        priority: i32,
        team: Option<String>,
        /// For a team of a descendant: the names of the supervisors on the path down to it.
        team_under: Vec<String>,
        labels: BTreeMap<String, String>,
    }
}

section! {
    Budget { measure: BudgetMeasure, period: BudgetPeriod, limit: serde_json::Number, } optional {
        each: Option<budget::BudgetEach>,
        warn_at_percent: Option<i32>,
    }
}
