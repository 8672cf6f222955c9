//! Budgets of tokens, money and calls, and the prices that turn tokens into money.

mod alerting;
mod charge;
pub mod graphql;
mod ledger;
mod locking;
mod period;
mod price_book;
pub mod prices;
mod reprice;
mod reserve;
mod spending;

pub use alerting::end_alerts;
use async_graphql::InputObject;
pub use ledger::{Ledger, Spender};
pub use locking::{BudgetLocking, is_budget_race};
pub use price_book::PriceBook;
pub use reserve::{Reserved, Wanted};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    config::Config,
    db::{self, Lock, Tx},
    error::{Error, Result},
    jobs::BudgetDeleted,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AnyId, BudgetId, Id, SupervisorId, agent,
    budget::{self, BudgetMeasure, BudgetPeriod, BudgetTarget, Column},
    team,
};

/// The largest limit, in stored units. It is well below `i64::MAX`.
const MAX_UNITS: f64 = 1e18;
const WARNING_PERCENT: i128 = 80;

/// A budget. There is one for each target, measure and period.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct BudgetInput {
    /// What kind of thing `target_id` names.
    pub target_type: BudgetTarget,
    /// The agent, team or supervisor.
    pub target_id: AnyId,
    /// What it limits.
    pub measure: BudgetMeasure,
    /// When it starts afresh.
    pub period: BudgetPeriod,
    /// Money is in the server's currency.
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

/// Describes a budget for messages, such as "team's budget of 100 calls per hour".
fn describe(budget: &budget::Model, config: &Config) -> String {
    let [target, measure, period] =
        [budget.target_type.to_string(), budget.measure.to_string(), budget.period.to_string()]
            .map(|word| word.to_lowercase());
    let unit = if budget.measure == BudgetMeasure::Money { &config.prices.currency } else { &measure };
    format!("{target}'s budget of {} {unit} per {period}", budget.amount(budget.limit_units))
}

/// The budgets set inside the caller's subtree, or under `under`, oldest first.
pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    page: PageRequest,
) -> Result<Page<budget::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let budgets = budget::Entity::find().filter(subtree.holds(Column::SupervisorId));
    let page = page.fetch(&caller.app, budgets, Column::Id, Order::Ascending, |budget| budget.id).await?;
    Ok(page.map(|budget| period::current(budget, caller.app.clock.now())))
}

/// Creates a budget, or changes its limit. The amount already spent in the period is kept.
pub async fn set(caller: &Caller, input: BudgetInput) -> Result<budget::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let budget = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| budget)
}

/// Like [`set`], but returns a conflict if the budget already exists.
pub async fn create(caller: &Caller, input: BudgetInput) -> Result<budget::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    target_supervisor_id(caller, &tx, &input).await?;
    if let Some(budget) = find_same(&tx, &input).await? {
        let message = format!("the {} exists already; change that one", describe(&budget, &tx.config));
        return Err(Error::conflict(message).with("budget_id", budget.id));
    }
    let budget = set_in(caller, &tx, input).await?;
    tx.commit().await.map(|()| budget)
}

/// The supervisor that the budget's target belongs to. Fails if the target is outside the caller's scope.
async fn target_supervisor_id(caller: &Caller, tx: &Tx, input: &BudgetInput) -> Result<SupervisorId> {
    Ok(match input.target_type {
        BudgetTarget::Agent => caller.fetch::<agent::Model>(tx, input.target_id.typed()).await?.supervisor_id,
        BudgetTarget::Team => caller.fetch::<team::Model>(tx, input.target_id.typed()).await?.supervisor_id,
        BudgetTarget::Supervisor => caller.supervisor(tx, input.target_id.typed()).await?.id,
    })
}

async fn find_same(tx: &Tx, input: &BudgetInput) -> Result<Option<budget::Model>> {
    let same = budget::Entity::find()
        .filter(Column::TargetId.eq(input.target_id))
        .filter(Column::Measure.eq(input.measure))
        .filter(Column::Period.eq(input.period));
    Ok(same.one(tx).await?.map(|budget| period::current(budget, tx.now)))
}

pub async fn set_in(caller: &Caller, tx: &Tx, input: BudgetInput) -> Result<budget::Model> {
    let supervisor_id = target_supervisor_id(caller, tx, &input).await?;
    let limit_units = units(input.measure, input.limit)?;
    let authority = caller.scope;
    let created_by = tx.actor.label.clone();
    let known = find_same(tx, &input).await?;
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (known.id, known))).await?;
    if let Some(budget) = known {
        if budget.limit_units == limit_units {
            return Ok(budget);
        }
        require_authority(caller, tx, &budget).await?;
        let before = state(&budget);
        let mut budget = budget::Model { limit_units, authority, created_by, updated_at: tx.now, ..budget };
        tx.record("updated", &budget);
        alerting::sync_alerts(tx, &mut budget, before, None).await?;
        db::update(tx, &budget).await?;
        return Ok(budget);
    }
    let mut budget = budget::Model {
        id: Id::generate(),
        supervisor_id,
        target_type: input.target_type,
        target_id: input.target_id,
        measure: input.measure,
        period: input.period,
        limit_units,
        period_start: period::start(input.period, tx.now),
        spent_units: 0,
        reserved_units: 0,
        unpriced: Default::default(),
        estimates: Default::default(),
        has_news: false,
        authority,
        created_by,
        created_at: tx.now,
        updated_at: tx.now,
    };
    tx.record("created", &budget);
    alerting::sync_alerts(tx, &mut budget, BudgetState::Within, None).await?;
    db::insert(tx, &budget).await?;
    Ok(budget)
}

pub async fn delete(caller: &Caller, id: BudgetId) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    delete_in(caller, &tx, id).await?;
    tx.commit().await
}

pub async fn delete_in(caller: &Caller, tx: &Tx, id: BudgetId) -> Result<()> {
    let budget: budget::Model = caller.fetch(tx, id).await?;
    require_authority(caller, tx, &budget).await?;
    budget::Entity::delete_by_id(id).exec(tx).await?;
    tx.record("deleted", &budget);
    end_alerts(tx, BudgetDeleted { id }).await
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
