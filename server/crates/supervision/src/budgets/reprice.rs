//! Recalculates costs that were estimated at the fallback rate, once their model has a price.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::Expr};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    budget::{self, BudgetMeasure},
    estimate::{self, Column, Estimate},
    run, run_step,
};

use super::{
    PriceBook, alerting,
    charge::{Charge, money_units},
    period,
    price_book::amount,
    spending::{SpendingDelta, round_money},
    state,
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
    let money = budget::Entity::find().filter(budget::Column::Measure.eq(BudgetMeasure::Money));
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
    let models = estimate::Entity::find().select_only().column(Column::ModelName).distinct();
    for model in models.into_tuple::<String>().all(tx).await? {
        let Some(rates) = prices.find(&model, 0).map(|found| found.rates) else { continue };
        let mut spending_delta = SpendingDelta::default();
        for row in estimate::Entity::find().filter(Column::ModelName.eq(&model)).all(tx).await? {
            let estimate::Model {
                day,
                agent_id,
                model_name,
                fresh_input,
                cache_read,
                cache_write,
                output,
                cost,
            } = row;
            let estimate = Estimate { fresh_input, cache_read, cache_write, output, cost };
            spending_delta.add(
                day,
                agent_id,
                &Charge { cost: amount(&rates, &estimate), ..Charge::default() },
                1.0,
            );
            spending_delta.add(
                day,
                agent_id,
                &Charge { cost, estimate: Some((model_name, estimate)), ..Charge::default() },
                -1.0,
            );
        }
        spending_delta.save(tx).await?;
        estimate::Entity::delete_many().filter(Column::ModelName.eq(&model)).exec(tx).await?;
    }
    Ok(())
}
