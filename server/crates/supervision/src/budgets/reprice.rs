//! Recalculates costs that were estimated at the fallback rate, once their model has a price.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, sea_query::Expr};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    budget::{self, BudgetMeasure},
    estimate::Estimate,
    run, run_step,
};

use super::{
    PriceBook, alerting, charge::money_units, period, price_book::amount, spending::round_money, state,
};

const STEPS_PER_READ: u64 = 200;

/// Reprices estimates in budgets, runs and daily spending. `tx` must be exclusive, so that nothing is charged
/// meanwhile.
pub(super) async fn reprice(tx: &Tx) -> Result<()> {
    let prices = PriceBook::load(tx, &tx.config).await?;
    reprice_budgets(tx, &prices).await?;
    reprice_runs(tx, &prices).await?;
    reprice_spending(tx, &prices).await
}

async fn reprice_runs(tx: &Tx, prices: &PriceBook) -> Result<()> {
    let estimated = || run_step::Entity::find().filter(Expr::col(run_step::Column::IsEstimated));
    let models = estimated().select_only().column(run_step::Column::ModelName).distinct();
    for model in models.into_tuple::<String>().all(tx).await? {
        if prices.find(&model, 0).is_none() {
            continue;
        }
        loop {
            let steps = estimated().filter(run_step::Column::ModelName.eq(&model)).limit(STEPS_PER_READ);
            let steps = steps.all(tx).await?;
            if steps.is_empty() {
                break;
            }
            for mut step in steps {
                let estimate = step.cost.unwrap_or_default();
                prices.price_step(&mut step);
                db::update(tx, &step).await?;
                let mut run: run::Model = db::get(tx, step.run_id).await?;
                run.cost = run.cost.map(|cost| round_money(cost - estimate + step.cost.unwrap_or_default()));
                run.estimated_cost = round_money(run.estimated_cost - estimate);
                db::update(tx, &run).await?;
            }
        }
    }
    Ok(())
}

async fn reprice_budgets(tx: &Tx, prices: &PriceBook) -> Result<()> {
    let money = budget::Entity::find()
        .filter(budget::Column::Measure.eq(BudgetMeasure::Money))
        .filter(budget::Column::Estimates.ne("{}"));
    for budget in money.all(tx).await? {
        let mut budget = period::current(budget, tx.now);
        let before = state(&budget);
        let priced: Vec<_> = (budget.estimates.iter())
            .filter_map(|(model, estimate)| Some((model.clone(), *estimate, prices.find(model, 0)?.rates)))
            .collect();
        for (model, estimate, rates) in &priced {
            let change = money_units(amount(rates, estimate) - estimate.cost);
            budget.spent_units = budget.spent_units.saturating_add(change).max(0);
            budget.estimates.remove(model);
            budget.unpriced.remove(model);
            alerting::end_unpriced(tx, &budget, model).await?;
        }
        if !priced.is_empty() {
            alerting::sync_alerts(tx, &mut budget, before, None).await?;
            db::update(tx, &budget).await?;
            tx.record("repriced", &budget);
        }
    }
    Ok(())
}

async fn reprice_spending(tx: &Tx, prices: &PriceBook) -> Result<()> {
    use sea_orm::sea_query::ExprTrait;
    use watchbill_entity::cost::{Column, Entity};
    let buckets = [Column::FreshInput, Column::CacheRead, Column::CacheWrite, Column::Output];
    let is_estimated =
        || buckets.into_iter().fold(Condition::any(), |any, bucket| any.add(Expr::col(bucket).ne(0.0)));
    let models = Entity::find().select_only().column(Column::ModelName).distinct().filter(is_estimated());
    for model in models.into_tuple::<Option<String>>().all(tx).await?.into_iter().flatten() {
        let Some(rates) = prices.find(&model, 0).map(|found| found.rates) else { continue };
        let one = Estimate::default();
        let one_token = [
            Estimate { fresh_input: 1.0, ..one },
            Estimate { cache_read: 1.0, ..one },
            Estimate { cache_write: 1.0, ..one },
            Estimate { output: 1.0, ..one },
        ];
        let mut cost = Expr::col(Column::Cost).sub(Expr::col(Column::EstimatedCost));
        let mut unpriced = Expr::col(Column::UnpricedTokens);
        let mut change = Entity::update_many().col_expr(Column::EstimatedCost, Expr::value(0.0));
        for (bucket, token) in buckets.into_iter().zip(one_token) {
            cost = cost.add(Expr::col(bucket).mul(amount(&rates, &token)));
            unpriced = unpriced.sub(Expr::col(bucket));
            change = change.col_expr(bucket, Expr::value(0.0));
        }
        let change = change.col_expr(Column::Cost, cost).col_expr(Column::UnpricedTokens, unpriced);
        change.filter(Expr::col(Column::ModelName).eq(model)).filter(is_estimated()).exec(tx).await?;
    }
    Ok(())
}
