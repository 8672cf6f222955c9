//! Limits on what may be spent in a period, each with what has been.

use crate::prelude::*;

stored_enum! {
/// What a budget is set on. A supervisor's covers its whole subtree.
BudgetTarget { Agent, Team, Supervisor }
}

stored_enum! {
/// What a budget limits.
BudgetMeasure {
/// Input and output tokens.
Tokens,
/// What events say they cost, or else what the price table makes of their tokens.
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
    pub id: Id,
    /// Where its target stands.
    pub supervisor_id: Id,
    pub target_type: BudgetTarget,
    pub target_id: Id,
    pub measure: BudgetMeasure,
    pub period: BudgetPeriod,
    pub limit_units: i64,
    /// The period that `spent_units` and `unpriced` belong to. It may be over.
    pub period_start: Timestamp,
    pub spent_units: i64,
    /// Tokens whose cost is not known, by model.
    pub unpriced: JsonText<std::collections::BTreeMap<String, u64>>,
    /// The subtree of whoever set it; `None` is the whole server.
    #[serde(skip)]
    pub authority: Option<Id>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
