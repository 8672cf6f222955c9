use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject};
use serde::Serialize;
use watchbill_entity::{
    Id, Timestamp, agent,
    budget::{self, BudgetMeasure, BudgetPeriod, BudgetTarget},
    price, supervisor, team,
};

use super::{
    BudgetInput, BudgetState, amount, period,
    prices::{self, PriceInput},
    spending::{self, Spending},
};
use crate::{
    api::{Long, Paged, caller, object, page_cost, referenced},
    paging::PageRequest,
};

object! {
    /// A limit on what an agent, a team or a subtree may spend in a period.
    #[derive(Serialize)]
    #[graphql(complex)]
    Budget from budget: budget::Model {
        /// Its id.
        id: Id,
        /// What kind of thing it is set on.
        target_type: BudgetTarget,
        /// That thing's id.
        target_id: Id,
        /// Where that thing stands.
        supervisor_id: Id,
        /// What it limits.
        measure: BudgetMeasure,
        /// When it starts afresh.
        period: BudgetPeriod,
        /// How much may be spent.
        limit: f64 = amount(&budget, budget.limit_units),
        /// How much has been in this period, since the budget was set. It leaves out `unpriced`.
        spent: f64 = amount(&budget, budget.spent_units),
        /// How near that is to the limit.
        state: BudgetState = super::state(&budget),
        /// When this period began.
        period_start: Timestamp,
        /// When it ends.
        period_end: Timestamp = period::end(&budget),
        /// For money, this period's use of models whose cost is not known.
        unpriced: Vec<UnpricedUse> =
            budget.unpriced.0.into_iter().map(|(model, tokens)| UnpricedUse { model, tokens: Long(tokens) }).collect(),
        /// Who set its limit.
        created_by: String,
        /// When it was first set.
        created_at: Timestamp,
    }
}

#[ComplexObject]
impl Budget {
    /// The name of what it is set on.
    async fn target_name(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        let id = Some(self.target_id);
        Ok(match self.target_type {
            BudgetTarget::Agent => referenced::<agent::Model, agent::Model>(ctx, id).await?.map(|it| it.name),
            BudgetTarget::Team => referenced::<team::Model, team::Model>(ctx, id).await?.map(|it| it.name),
            BudgetTarget::Supervisor => {
                referenced::<supervisor::Model, supervisor::Model>(ctx, id).await?.map(|it| it.name)
            }
        })
    }
}

/// Use of a model that has no price, by events that gave no cost.
#[derive(Serialize, SimpleObject)]
pub struct UnpricedUse {
    /// The model.
    model: String,
    /// Its input and output tokens.
    tokens: Long,
}

object! {
    /// What a model's tokens cost.
    Price from price: price::Model {
        /// Its id.
        id: Id,
        /// As events spell `usage.model`.
        model: String = price.model_name,
        /// For a million input tokens.
        input_per_million: f64,
        /// For a million output tokens.
        output_per_million: f64,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

#[derive(Default)]
pub struct BudgetQuery;

#[Object]
impl BudgetQuery {
    /// Tokens and money by the day, and who spent most.
    async fn spending(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<Id>,
        #[graphql(default = 14)] days: u32,
    ) -> Result<Spending> {
        Ok(spending::report(caller(ctx), supervisor_id, days).await?)
    }

    /// The budgets set inside a subtree, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn budgets(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<Id>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Budget> {
        Ok(super::list(caller(ctx), supervisor_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The price table, by model.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn prices(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Price> {
        Ok(prices::list(caller(ctx), PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct BudgetMutation;

#[Object]
impl BudgetMutation {
    /// Sets a budget, or changes its limit. What has been spent in the period stands. Admins only.
    async fn set_budget(&self, ctx: &Context<'_>, input: BudgetInput) -> Result<Budget> {
        Ok(super::set(caller(ctx), input).await?.into())
    }

    /// Deletes a budget. It needs an admin whose scope covers that of whoever set it.
    async fn delete_budget(&self, ctx: &Context<'_>, id: Id) -> Result<Id> {
        Ok(super::delete(caller(ctx), id).await.map(|()| id)?)
    }

    /// Prices a model, from the next event on. Admins of the whole server only.
    async fn set_price(&self, ctx: &Context<'_>, input: PriceInput) -> Result<Price> {
        Ok(prices::set(caller(ctx), input).await?.into())
    }

    /// Leaves a model unpriced. Admins of the whole server only.
    async fn delete_price(&self, ctx: &Context<'_>, id: Id) -> Result<Id> {
        Ok(prices::delete(caller(ctx), id).await.map(|()| id)?)
    }
}
