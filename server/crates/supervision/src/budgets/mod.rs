//! Budgets of tokens, money and calls, and the prices that turn tokens into money.

mod alerting;
pub mod binding;
mod charge;
pub mod costs;
pub mod graphql;
mod ledger;
mod locking;
mod period;
mod price_book;
pub mod prices;
mod reprice;
mod reserve;
mod shares;
mod spending;

pub use alerting::end_alerts;
use async_graphql::InputObject;
pub use ledger::{Ledger, Spender};
pub use locking::{BudgetLocking, is_budget_race};
pub use price_book::PriceBook;
pub use reserve::{Reserved, Shortfall, Wanted};
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    config::Config,
    db::{self, Lock, Tx},
    error::{Error, Result},
    jobs::BudgetDeleted,
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    AnyId, BudgetId, Id, SupervisorId, agent,
    budget::{self, BudgetMeasure, BudgetPeriod, BudgetTarget, Column},
    supervisor, team,
};

/// The largest limit, in stored units. It is well below `i64::MAX`.
const MAX_UNITS: f64 = 1e18;
pub const USUAL_WARNING_PERCENT: i32 = 80;

/// A budget. There is one for each target, measure, period and `each`.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct BudgetInput {
    /// What kind of thing `target_id` names.
    pub target_type: BudgetTarget,
    /// The agent, team or supervisor.
    pub target_id: AnyId,
    /// What it limits.
    pub measure: BudgetMeasure,
    /// When it starts afresh. TOTAL is only for each conversation.
    pub period: BudgetPeriod,
    /// Money is in the server's currency.
    pub limit: f64,
    /// Makes a supervisor's budget a cap: every agent or conversation under it, now or later, gets this limit for itself.
    pub each: Option<budget::BudgetEach>,
    /// How much of it may go before an alert warns: 1 to 99. The default is 80, or what it was.
    pub warn_at_percent: Option<i32>,
}

/// How much of a budget has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, serde::Serialize, async_graphql::Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum BudgetState {
    /// Less than its `warnAtPercent`.
    Within,
    /// That much or more.
    Warning,
    /// All of it. Checks are denied.
    Exhausted,
}

fn state(budget: &budget::Model) -> BudgetState {
    if shares::is_cap(budget) {
        BudgetState::Within
    } else if budget.spent_units >= budget.limit_units {
        BudgetState::Exhausted
    } else if i128::from(budget.spent_units) * 100
        >= i128::from(budget.limit_units) * i128::from(budget.warn_at_percent)
    {
        BudgetState::Warning
    } else {
        BudgetState::Within
    }
}

/// Describes a budget for messages, such as "team's budget of 100 calls per hour".
fn describe(budget: &budget::Model, config: &Config) -> String {
    let terms = budget.terms(&config.prices.currency);
    match budget.each {
        Some(_) => format!("cap of {terms}"),
        None => format!("{}'s budget of {terms}", budget.target_type.to_string().to_lowercase()),
    }
}

/// The budgets set under `under`, oldest first. Without it, those inside the caller's subtree and those above that bind it.
pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    page: PageRequest,
) -> Result<Page<budget::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let mut is_shown = subtree.holds(Column::SupervisorId);
    if let Some(scope) = caller.scope.filter(|_| under.is_none()) {
        let above = db::get::<supervisor::Model>(&caller.app.db, scope).await?;
        is_shown = Condition::any().add(is_shown).add(Column::TargetId.is_in(above.lineage()));
    }
    let budgets = budget::Entity::find_set().filter(is_shown);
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
    let same = budget::Entity::find_set()
        .filter(input.each.map_or(Column::Each.is_null(), |each| Column::Each.eq(each)))
        .filter(Column::TargetId.eq(input.target_id))
        .filter(Column::Measure.eq(input.measure))
        .filter(Column::Period.eq(input.period));
    Ok(same.one(tx).await?.map(|budget| period::current(budget, tx.now)))
}

pub async fn set_in(caller: &Caller, tx: &Tx, input: BudgetInput) -> Result<budget::Model> {
    let supervisor_id = target_supervisor_id(caller, tx, &input).await?;
    let limit_units = units(input.measure, input.limit)?;
    if input.each.is_some() && input.target_type != BudgetTarget::Supervisor {
        return Err(Error::invalid("each", "is only for a supervisor's budget"));
    }
    if input.period == BudgetPeriod::Total && input.each != Some(budget::BudgetEach::Conversation) {
        return Err(Error::invalid("period", "can be TOTAL only for each conversation"));
    }
    let warn_at_percent = input
        .warn_at_percent
        .map(|percent| validate::within("warn_at_percent", percent, 1..=99))
        .transpose()?;
    let authority = caller.scope;
    let created_by = tx.actor.label.clone();
    let known = find_same(tx, &input).await?;
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (known.id, known))).await?;
    if let Some(budget) = known {
        let warn_at_percent = warn_at_percent.unwrap_or(budget.warn_at_percent);
        if (budget.limit_units, budget.warn_at_percent) == (limit_units, warn_at_percent) {
            return Ok(budget);
        }
        require_authority(caller, tx, &budget).await?;
        let before = state(&budget);
        let mut budget = budget::Model {
            limit_units,
            warn_at_percent,
            authority,
            created_by,
            updated_at: tx.now,
            ..budget
        };
        tx.record("updated", &budget);
        alerting::sync_alerts(tx, &mut budget, before, None).await?;
        db::update(tx, &budget).await?;
        shares::follow_cap(tx, &budget).await?;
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
        warn_at_percent: warn_at_percent.unwrap_or(USUAL_WARNING_PERCENT),
        each: input.each,
        cap_id: None,
        agent_id: None,
        conversation: None,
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
    if let Some(cap_id) = budget.cap_id {
        return Err(
            Error::conflict("this is one share of a cap; change or delete the cap").with("budget_id", cap_id)
        );
    }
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
