//! Keeps a part of each budget for a model call that is under way, so that calls made at once cannot overspend it.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter,
    sea_query::{self, Expr},
};
use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{
    BudgetId,
    budget::{self, BudgetMeasure, Column},
};

use super::{Ledger, Spender, describe, period};

/// The most that a model whose own limit is not known is taken to write.
const UNKNOWN_OUTPUT_LIMIT: u64 = 128_000;
/// OpenAI refuses a lower limit.
const LEAST_OUTPUT_LIMIT: u64 = 16;

/// The most that a model call may use.
pub struct Wanted<'a> {
    pub model: &'a str,
    pub input_tokens: u64,
    /// For each reply. `None` leaves it to the model, and lets it be lowered.
    pub output_limit: Option<u64>,
    pub replies: u64,
}

pub struct Reserved {
    /// Of all the replies together.
    pub output_tokens: u64,
    /// The limit for each reply that the request must be given, to fit its budgets.
    pub lowered_limit: Option<u64>,
    pub shares: Vec<(BudgetId, i64)>,
}

/// Why a call does not fit a budget.
pub struct Shortfall {
    pub reason: String,
    /// It would fit but for the calls that are under way, which seldom use all that they reserve.
    pub is_temporary: bool,
}

impl Ledger {
    pub async fn reserve(
        &mut self,
        tx: &Tx,
        spender: Spender<'_>,
        wanted: Wanted<'_>,
    ) -> Result<Result<Reserved, Shortfall>> {
        let price = self.prices(tx).await?.find(wanted.model, wanted.input_tokens);
        let own_limit =
            price.as_ref().and_then(|price| price.listed?.output_limit).unwrap_or(UNKNOWN_OUTPUT_LIMIT);
        let rates = price.map_or_else(|| tx.config.prices.fallback_rates(), |price| price.rates);
        // In a budget's units: the input, and a token of each reply.
        let costs = |budget: &budget::Model| {
            let (input, output) = match budget.measure {
                BudgetMeasure::Calls => return None,
                BudgetMeasure::Tokens => (1.0, 1.0),
                BudgetMeasure::Money => {
                    let units = budget.measure.units_per_one() / 1e6;
                    let dearest =
                        rates.input_per_million.max(rates.cache_write_per_million.unwrap_or_default());
                    (dearest * units, rates.output_per_million * units)
                }
            };
            Some((input * wanted.input_tokens as f64, output * wanted.replies as f64))
        };
        let needed = |(input, output): (f64, f64), limit: u64| (input + output * limit as f64).ceil() as i64;

        let asked = wanted.output_limit.unwrap_or(own_limit);
        let least = wanted.output_limit.unwrap_or(LEAST_OUTPUT_LIMIT);
        let (mut limit, mut temporary) = (asked, None);
        self.read_shares(tx, &[spender]).await?;
        for budget in self.keys(&spender).filter_map(|target| self.by_target.get(&target)).flatten() {
            let Some(costs) = costs(budget) else { continue };
            let left = budget
                .limit_units
                .saturating_sub(budget.spent_units)
                .saturating_sub(budget.reserved_units)
                .max(0);
            if needed(costs, least) > left {
                let is_too_large =
                    needed(costs, least) > budget.limit_units.saturating_sub(budget.spent_units);
                if is_too_large && super::state(budget) == super::BudgetState::Within {
                    spender.alert(tx, super::alerting::refusal_alert(tx, budget)).await?;
                }
                let reason = refusal(tx, budget, needed(costs, least), left);
                if is_too_large {
                    return Ok(Err(Shortfall { reason, is_temporary: false }));
                }
                // A later budget may still refuse it for good.
                temporary.get_or_insert(reason);
            } else if needed(costs, limit) > left {
                limit = (((left as f64 - costs.0) / costs.1) as u64).max(least);
            }
        }
        if let Some(reason) = temporary {
            return Ok(Err(Shortfall { reason, is_temporary: true }));
        }

        let mut shares = Vec::new();
        for target in self.keys(&spender) {
            for budget in self.by_target.get_mut(&target).into_iter().flatten() {
                let units = costs(budget).map_or(0, |costs| needed(costs, limit));
                budget.reserved_units += units;
                shares.extend((units > 0).then_some((budget.id, units)));
            }
        }
        self.changed.extend(shares.iter().map(|(id, _)| *id));
        let output_tokens = limit.saturating_mul(wanted.replies);
        Ok(Ok(Reserved { output_tokens, lowered_limit: (limit < asked).then_some(limit), shares }))
    }

    pub async fn release(&mut self, tx: &Tx, shares: &[(BudgetId, i64)]) -> Result<()> {
        for &(id, units) in shares {
            if let Some(budget) = self.by_target.values_mut().flatten().find(|budget| budget.id == id) {
                budget.reserved_units = (budget.reserved_units - units).max(0);
                self.changed.insert(id);
            } else {
                // The agent has moved since, or the budget has been deleted.
                let less = budget::Entity::update_many().col_expr(
                    Column::ReservedUnits,
                    sea_query::ExprTrait::sub(Expr::col(Column::ReservedUnits), units),
                );
                less.filter(Column::Id.eq(id)).exec(tx).await?;
            }
        }
        Ok(())
    }
}

fn refusal(tx: &Tx, budget: &budget::Model, needed: i64, left: i64) -> String {
    let advice = match budget.reserved_units {
        _ if needed > budget.limit_units => {
            "Lower its limit on output tokens, or raise the budget.".to_owned()
        }
        0 if budget.period == budget::BudgetPeriod::Total => "Lower its limit on output tokens.".to_owned(),
        0 => format!("Lower its limit on output tokens, or wait{}.", period::until(budget)),
        reserved => format!(
            "Calls that are under way have reserved {}. One that sets no limit on output tokens may reserve all that is left.",
            budget.amount(reserved)
        ),
    };
    format!(
        "The {} has {} left, and this call may use {}. {advice}",
        describe(budget, &tx.config),
        budget.amount(left),
        budget.amount(needed)
    )
}
