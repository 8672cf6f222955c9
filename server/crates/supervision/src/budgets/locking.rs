//! Reads and writes the budgets of a batch. A root's budget is charged by every batch on every node, so while it is
//! far from a threshold it is locked only to add the charge, just before the commit.

use std::collections::HashMap;

use sea_orm::{EntityTrait, QueryOrder, QuerySelect, Select, sea_query::LockType};
use watchbill_base::{
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    AnyId, BudgetId,
    budget::{self, BudgetMeasure, Column},
};

use super::{period, state};

/// More calls than the batches of several nodes hold together.
const NEAR_CALLS: i64 = 2_000;
/// A budget is near a threshold within this fraction of its limit.
const NEAR_DIVISOR: i64 = 50;
const CHANGED: &str = "budget_changed";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BudgetLocking {
    /// Saving may fail in a way that [`is_budget_race`] knows. The work must then be repeated with `Early`.
    LateIfSafe,
    Early,
}

pub fn is_budget_race(error: &Error) -> bool {
    error.details.contains_key(CHANGED)
}

/// The budgets as they were read, if they were read without a lock.
pub(super) struct Unlocked(HashMap<BudgetId, budget::Model>);

fn locked() -> Select<budget::Entity> {
    budget::Entity::find().order_by_asc(Column::Id).lock(LockType::NoKeyUpdate)
}

fn is_far_from_threshold(tx: &Tx, budget: &budget::Model) -> bool {
    let least = if budget.measure == BudgetMeasure::Calls { NEAR_CALLS } else { 0 };
    let margin = least.max(budget.limit_units / NEAR_DIVISOR).saturating_add(budget.reserved_units);
    let spent_units = budget.spent_units.saturating_add(margin);
    tx.now < period::end(budget)
        && !budget.has_news
        && budget.unpriced.is_empty()
        && state(budget) == state(&budget::Model { spent_units, ..budget.clone() })
}

pub(super) async fn read(
    tx: &Tx,
    targets: &[AnyId],
    locking: BudgetLocking,
) -> Result<(Vec<budget::Model>, Option<Unlocked>)> {
    if locking == BudgetLocking::LateIfSafe && !tx.is_sqlite() {
        let budgets = db::find_in(tx, budget::Entity::find(), Column::TargetId, targets).await?;
        if budgets.iter().all(|budget| super::shares::is_cap(budget) || is_far_from_threshold(tx, budget)) {
            let read = budgets.iter().map(|budget| (budget.id, budget.clone())).collect();
            return Ok((budgets, Some(Unlocked(read))));
        }
    }
    Ok((db::find_in(tx, locked(), Column::TargetId, targets).await?, None))
}

pub(super) async fn write(
    tx: &Tx,
    mut changed: Vec<budget::Model>,
    unlocked: Option<Unlocked>,
) -> Result<()> {
    if let Some(Unlocked(read)) = unlocked {
        let ids = Vec::from_iter(changed.iter().map(|budget| budget.id));
        let stored = db::find_in(tx, locked(), Column::Id, &ids).await?;
        for ours in &mut changed {
            let both = read.get(&ours.id).zip(stored.iter().find(|stored| stored.id == ours.id));
            let merged = both.and_then(|(read, stored)| merge(read, ours, stored));
            *ours = merged
                .ok_or_else(|| Error::conflict("a budget has changed meanwhile").with(CHANGED, true))?;
        }
    }
    for budget in &changed {
        db::update(tx, budget).await?;
    }
    Ok(())
}

/// Adds our charges to those that others have stored since we read the budget. `None` if any decision of ours or
/// theirs could have been different with both known.
fn merge(read: &budget::Model, ours: &budget::Model, stored: &budget::Model) -> Option<budget::Model> {
    if stored == read {
        return Some(ours.clone());
    }
    let only_spent = |later: &budget::Model| {
        *read
            == budget::Model {
                spent_units: read.spent_units,
                reserved_units: read.reserved_units,
                ..later.clone()
            }
    };
    let add =
        |units: fn(&budget::Model) -> i64| Some(units(stored).checked_add(units(ours) - units(read))?.max(0));
    let (spent_units, reserved_units) = (add(|it| it.spent_units)?, add(|it| it.reserved_units)?);
    let sum = budget::Model { spent_units, reserved_units, ..stored.clone() };
    let is_same_state = [ours, stored, &sum].into_iter().all(|later| state(later) == state(read));
    let fits = spent_units.saturating_add(reserved_units) <= sum.limit_units;
    (only_spent(ours) && only_spent(stored) && is_same_state && fits).then_some(sum)
}
