//! Budgets of tokens, money and calls, and the prices that turn tokens into money.

pub mod graphql;
mod ledger;
mod period;
pub mod prices;
mod spending;

use async_graphql::InputObject;
pub use ledger::{Ledger, Spender, refusal};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use watchbill_entity::{
    Id, agent,
    budget::{self, BudgetMeasure, BudgetPeriod, BudgetTarget, Column},
    team,
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};

/// Well inside what a row can hold.
const MAX_UNITS: f64 = 1e18;
const WARNING_PERCENT: i128 = 80;

/// A budget. There is one for each target, measure and period.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct BudgetInput {
    /// What kind of thing `target_id` names.
    pub target_type: BudgetTarget,
    /// The agent, team or supervisor.
    pub target_id: Id,
    /// What it limits.
    pub measure: BudgetMeasure,
    /// When it starts afresh.
    pub period: BudgetPeriod,
    /// Money is in the currency of the price table.
    pub limit: f64,
}

/// How much of a budget has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, serde::Serialize, async_graphql::Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BudgetState {
    /// Less than 80%.
    Within,
    /// 80% or more.
    Warning,
    /// All of it. Checks are denied.
    Exhausted,
}

fn state(budget: &budget::Model) -> BudgetState {
    if budget.spent_units >= budget.limit_units {
        BudgetState::Exhausted
    } else if i128::from(budget.spent_units) * 100 >= i128::from(budget.limit_units) * WARNING_PERCENT {
        BudgetState::Warning
    } else {
        BudgetState::Within
    }
}

pub fn amount(budget: &budget::Model, units: i64) -> f64 {
    units as f64 / budget.measure.units_per_one()
}

/// Such as "the team's budget of 100 calls per hour".
fn describe(budget: &budget::Model) -> String {
    let measure = if budget.measure == BudgetMeasure::Money {
        "in money".to_owned()
    } else {
        budget.measure.to_string()
    };
    let limit = amount(budget, budget.limit_units);
    format!("{}'s budget of {limit} {measure} per {}", budget.target_type, budget.period).to_lowercase()
}

/// The budgets set inside the caller's subtree, or under `under`, oldest first.
pub async fn list(caller: &Caller, under: Option<Id>, page: PageRequest) -> Result<Page<budget::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let budgets = budget::Entity::find().filter(subtree.holds(Column::SupervisorId));
    let page = page.fetch(caller, budgets, Column::Id, Order::Ascending, |budget| budget.id).await?;
    Ok(page.map(|budget| period::current(budget, caller.clock.now())))
}

/// Sets a budget, or changes its limit. What has been spent in the period stands.
pub async fn set(caller: &Caller, input: BudgetInput) -> Result<budget::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let budget = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| budget)
}

pub async fn set_in(caller: &Caller, tx: &Tx, input: BudgetInput) -> Result<budget::Model> {
    let supervisor_id = match input.target_type {
        BudgetTarget::Agent => caller.fetch::<agent::Model>(tx, input.target_id).await?.supervisor_id,
        BudgetTarget::Team => caller.fetch::<team::Model>(tx, input.target_id).await?.supervisor_id,
        BudgetTarget::Supervisor => caller.supervisor(tx, input.target_id).await?.id,
    };
    let limit_units = units(input.measure, input.limit)?;
    let same = budget::Entity::find()
        .filter(Column::TargetId.eq(input.target_id))
        .filter(Column::Measure.eq(input.measure))
        .filter(Column::Period.eq(input.period));
    let (authority, created_by) = (caller.scope, tx.actor.label.clone());
    if let Some(budget) = same.one(tx).await? {
        if budget.limit_units == limit_units {
            return Ok(period::current(budget, tx.now));
        }
        require_authority(caller, tx, &budget).await?;
        let budget = budget::Model {
            limit_units,
            authority,
            created_by,
            updated_at: tx.now,
            ..period::current(budget, tx.now)
        };
        db::update(tx, &budget).await?;
        tx.record("updated", &budget);
        return Ok(budget);
    }
    let budget = budget::Model {
        id: Id::generate(),
        supervisor_id,
        target_type: input.target_type,
        target_id: input.target_id,
        measure: input.measure,
        period: input.period,
        limit_units,
        period_start: period::start(input.period, tx.now),
        spent_units: 0,
        unpriced: Default::default(),
        authority,
        created_by,
        created_at: tx.now,
        updated_at: tx.now,
    };
    db::insert(tx, &budget).await?;
    tx.record("created", &budget);
    Ok(budget)
}

pub async fn delete(caller: &Caller, id: Id) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let budget: budget::Model = caller.fetch(&tx, id).await?;
    require_authority(caller, &tx, &budget).await?;
    budget::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &budget);
    tx.commit().await
}

async fn require_authority(caller: &Caller, tx: &Tx, budget: &budget::Model) -> Result<()> {
    caller.require_authority(tx, budget.authority, &budget.created_by, "set this budget").await
}

fn units(measure: BudgetMeasure, limit: f64) -> Result<i64> {
    let most = MAX_UNITS / measure.units_per_one();
    if !(0.0..=most).contains(&limit) {
        return Err(Error::invalid("limit", format!("must be between 0 and {most}")));
    }
    if measure != BudgetMeasure::Money && limit.fract() != 0.0 {
        return Err(Error::invalid("limit", "must be a whole number"));
    }
    Ok((limit * measure.units_per_one()).round() as i64)
}
