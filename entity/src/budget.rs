//! Limits on what may be spent in a period, each with what has been.

use std::collections::BTreeMap;

use watchbill_policy::words;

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
BudgetPeriod {
/// An hour.
Hour,
/// A day.
Day,
/// A month.
Month,
/// A conversation's whole life.
Total,
}
}

stored_enum! {
/// What a cap gives a limit of its own.
BudgetEach { Agent, Conversation }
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
    pub warn_at_percent: i32,
    /// Set on a cap, and on its shares. A cap spends nothing itself.
    #[sea_orm(column_name = "for_each")]
    pub each: Option<BudgetEach>,
    /// Set on a share, which counts what one agent or conversation has spent under that cap. A share's `target_id` is
    /// its own id, and its agent's lock covers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cap_id: Option<BudgetId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
}

impl Entity {
    /// The budgets and caps that people have set, without the caps' shares.
    pub fn find_set() -> Select<Self> {
        Self::find().filter(Column::CapId.is_null())
    }
}

impl Model {
    /// Such as "10 USD per day for each agent".
    pub fn terms(&self, currency: &str) -> String {
        let limit = self.amount(self.limit_units);
        let amount = match self.measure {
            BudgetMeasure::Money => format!("{limit} {currency}"),
            BudgetMeasure::Tokens => words::count(limit as u64, "token"),
            BudgetMeasure::Calls => words::count(limit as u64, "call"),
        };
        let period = (self.period != BudgetPeriod::Total).then(|| format!(" per {}", self.period));
        let each = self.each.map(|each| format!(" for each {each}"));
        amount + &(period.unwrap_or_default() + &each.unwrap_or_default()).to_lowercase()
    }
    pub fn amount(&self, units: i64) -> f64 {
        units as f64 / self.measure.units_per_one()
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
