//! The fleet as code: a file that `apply` makes true, and that `export` writes.

mod apply;
mod export;
mod extras;
pub mod graphql;
mod merge;
mod read;

use std::collections::BTreeMap;

pub use apply::{Options, apply};
pub use export::export;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use watchbill_entity::{
    agent::CostTier,
    assignment::AssignmentMode,
    budget::{BudgetMeasure, BudgetPeriod},
    cycle::CycleSettings,
    hosting::Hosting,
    run_setup::RunSettings,
    team::TeamRole,
    tool::ToolSettings,
};
use watchbill_policy::Masking;

use crate::{budgets::prices::PriceInput, encoding::null_as_default};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a part of the file. Unknown keys are refused, and empty values are not written.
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
        prices: Vec<PriceInput>,
        tools: BTreeMap<String, ToolSettings>,
        /// Those of the whole server. Each is a policy document, or `{source, active}`.
        policies: Vec<Value>,
        supervisors: Vec<Supervisor>,
    }
}

section! {
    Supervisor { name: String, } optional {
        description: Option<String>,
        config: Map<String, Value>,
        masking: Masking,
        runs: Option<RunSettings>,
        cycle: CycleSettings,
        tools: BTreeMap<String, ToolSettings>,
        budgets: Vec<Budget>,
        teams: Vec<Team>,
        agents: Vec<Agent>,
        /// Those that it owns.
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
        /// For a team further down: the names of the supervisors that lead there.
        team_under: Vec<String>,
        labels: BTreeMap<String, String>,
    }
}

section! {
    Budget { measure: BudgetMeasure, period: BudgetPeriod, limit: serde_json::Number, } optional {}
}
