//! Limits on what may be spent in a period, each with what has been.

use std::collections::BTreeMap;

use crate::{estimate::Estimate, prelude::*};

stored_enum! {
/// What a budget is set on. A supervisor's covers its whole subtree.
BudgetTarget { Agent, Team, Supervisor }
}

stored_enum! {
/// What a budget limits.
BudgetMeasure {
/// Input and output tokens.
Tokens,
/// What events say they cost, or else their tokens at their model's price or the fallback rate.
Money,
/// Allowed checks, and tool calls that were reported without one.
Calls,
}
}

impl BudgetMeasure {
    /// Amounts are stored as whole units, so that adding them up is exact.
    pub fn units_per_one(self) -> f64 {
        if self == Self::Money { 1e9 } else { 1.0 }
    }
}

stored_enum! {
/// A calendar period in UTC.
BudgetPeriod { Hour, Day, Month }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "budgets")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: BudgetId,
    /// Where its target stands.
    pub supervisor_id: SupervisorId,
    pub target_type: BudgetTarget,
    pub target_id: AnyId,
    pub measure: BudgetMeasure,
    pub period: BudgetPeriod,
    pub limit_units: i64,
    /// The period that `spent_units`, `unpriced` and `estimates` belong to. It may be over.
    pub period_start: Timestamp,
    pub spent_units: i64,
    /// Kept for the model calls that are under way at the proxy. A new period does not reset it.
    #[serde(skip)]
    pub reserved_units: i64,
    /// Tokens whose model has no price, by model.
    pub unpriced: JsonText<BTreeMap<String, u64>>,
    /// What those add to `spent_units`, by model.
    #[serde(skip)]
    pub estimates: JsonText<BTreeMap<String, Estimate>>,
    /// Whether it has raised an alert that no policy has been shown yet.
    #[serde(skip)]
    pub has_news: bool,
    /// The subtree of whoever set it; `None` is the whole server.
    #[serde(skip)]
    pub authority: Option<SupervisorId>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Model {
    pub fn amount(&self, units: i64) -> f64 {
        units as f64 / self.measure.units_per_one()
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
