//! The GraphQL API for budgets, prices and spending.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject};
use serde::Serialize;
use watchbill_base::{
    api::{Long, Paged, caller, editor, in_scope, object, page_cost, referenced},
    auth::Permission,
    config::Rates,
    edits::{EditVersion, Editable},
    error::Error,
    paging::PageRequest,
};
use watchbill_entity::{
    AnyId, BudgetId, Id, PriceId, SupervisorId, Timestamp, agent,
    budget::{self, BudgetMeasure, BudgetPeriod, BudgetTarget},
    price, supervisor, team,
};
use watchbill_macros::boxed_resolvers;

use super::{
    BudgetInput, BudgetState, PriceBook, period,
    prices::{self, PriceInput},
    spending,
};

object! {
    /// A limit on what an agent, a team or a subtree may spend in a period.
    #[derive(Serialize)]
    #[graphql(complex)]
    Budget from budget: budget::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = budget.edit_version(),
        /// Its id.
        id: BudgetId,
        /// What kind of thing it is set on.
        target_type: BudgetTarget,
        /// That thing's id.
        target_id: AnyId = budget.agent_id.map_or(budget.target_id, Id::untyped),
        #[graphql(skip)]
        #[serde(skip)]
        row: budget::Model = budget.clone(),
        /// For a cap and its shares, what has a limit of its own. A cap spends nothing itself.
        each: Option<budget::BudgetEach>,
        /// For the share of one agent or conversation, its cap.
        cap_id: Option<BudgetId>,
        /// For the share of a conversation, its name.
        conversation: Option<String> = budget.conversation.clone(),
        /// How much of it may go before an alert warns.
        warn_at_percent: i32,
        /// Where that thing stands.
        supervisor_id: SupervisorId,
        /// What it limits.
        measure: BudgetMeasure,
        /// When it starts afresh.
        period: BudgetPeriod,
        /// How much may be spent.
        limit: f64 = budget.amount(budget.limit_units),
        /// How much has been in this period, since the budget was set.
        spent: f64 = budget.amount(budget.spent_units),
        /// What is kept for model calls that are under way at the proxy.
        reserved: f64 = budget.amount(budget.reserved_units),
        /// For money, the part of `spent` that is at the fallback rate.
        estimated: f64 = spending::round_money(budget.estimates.values().map(|estimate| estimate.cost).sum()),
        /// How near that is to the limit.
        state: BudgetState = super::state(&budget),
        /// When this period began.
        period_start: Timestamp,
        /// When it ends.
        period_end: Timestamp = period::end(&budget),
        /// For money, this period's use of models that have no price.
        unpriced: Vec<UnpricedUse> =
            budget.unpriced.0.into_iter().map(|(model, tokens)| UnpricedUse { model, tokens: Long(tokens) }).collect(),
        /// Who set its limit.
        created_by: String,
        /// When it was first set.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Budget {
    /// For money, its currency, such as USD.
    async fn currency(&self, ctx: &Context<'_>) -> Option<String> {
        (self.measure == BudgetMeasure::Money).then(|| caller(ctx).app.config.prices.currency.clone())
    }

    /// For a cap, the 20 shares that have spent most in this period.
    #[graphql(complexity = "100 + child_complexity")]
    async fn largest_shares(&self, ctx: &Context<'_>) -> Result<Vec<Budget>> {
        Ok(super::binding::largest_shares(caller(ctx), &self.row)
            .await?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    /// Whether the caller may change or delete it.
    async fn can_change(&self, ctx: &Context<'_>) -> Result<bool> {
        Ok(caller(ctx).require(Permission::Administer).is_ok()
            && self.cap_id.is_none()
            && in_scope(ctx, Some(self.supervisor_id)).await?
            && in_scope(ctx, self.row.authority).await?)
    }

    /// The name of what it is set on.
    async fn target_name(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        let id = Some(self.target_id);
        Ok(match self.target_type {
            BudgetTarget::Agent => {
                referenced::<agent::Model, agent::Model>(ctx, id.map(Id::typed)).await?.map(|it| it.name)
            }
            BudgetTarget::Team => {
                referenced::<team::Model, team::Model>(ctx, id.map(Id::typed)).await?.map(|it| it.name)
            }
            BudgetTarget::Supervisor => {
                referenced::<supervisor::Model, supervisor::Model>(ctx, id.map(Id::typed))
                    .await?
                    .map(|it| it.name)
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
    /// A price that an admin has set. It wins over the list price.
    Price from price: price::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = price.edit_version(),
        /// Its id.
        id: PriceId,
        /// As events spell `usage.model`.
        model: String = price.model_name,
        /// For a million input tokens.
        input_per_million: f64,
        /// For a million output tokens.
        output_per_million: f64,
        /// For a million input tokens read from a cache, if that was given.
        cache_read_per_million: Option<f64>,
        /// For a million input tokens written to a cache, if that was given.
        cache_write_per_million: Option<f64>,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

object! {
    /// What a million tokens cost.
    TokenRates from rates: Rates {
        /// Of input.
        input_per_million: f64,
        /// Of output, reasoning included.
        output_per_million: f64,
        /// Of input that is read from a cache.
        cache_read_per_million: f64 = rates.cache_read_per_million.unwrap_or(rates.input_per_million),
        /// Of input that is written to a cache.
        cache_write_per_million: f64 = rates.cache_write_per_million.unwrap_or(rates.input_per_million),
    }
}

/// How the server turns tokens into money.
#[derive(SimpleObject)]
struct Pricing {
    /// The currency of all costs, prices and budgets, such as USD.
    currency: String,
    /// Where the list prices come from, with its version.
    list_source: String,
    /// What a model with no price is counted at.
    fallback: TokenRates,
}

/// The price that a model's calls are counted at.
#[derive(SimpleObject)]
struct ModelPrice {
    /// The name of the price that covers it.
    name: String,
    /// Whether an admin set it. Otherwise it is a list price.
    is_own: bool,
    /// In the server's currency.
    rates: TokenRates,
    /// The most tokens that the model writes in one reply, if the list says.
    output_limit: Option<Long>,
}

#[derive(Default)]
pub struct BudgetQuery;

#[boxed_resolvers]
#[Object]
impl BudgetQuery {
    /// The budgets set inside a subtree, oldest first. With no `supervisorId`, also those above the caller's that bind it.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn budgets(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Budget> {
        Ok(super::list(caller(ctx), supervisor_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The currency, the fallback rate, and where the list prices come from.
    async fn pricing(&self, ctx: &Context<'_>) -> Result<Pricing> {
        caller(ctx).require(Permission::Read)?;
        let prices = &caller(ctx).app.config.prices;
        Ok(Pricing {
            currency: prices.currency.clone(),
            list_source: prices.list().map_err(Error::internal)?.source.clone(),
            fallback: prices.fallback_rates().into(),
        })
    }

    /// The price of a call with this `usage.model` and this much input. Null means the fallback rate.
    async fn model_price(
        &self,
        ctx: &Context<'_>,
        model: String,
        input_tokens: Option<Long>,
    ) -> Result<Option<ModelPrice>> {
        caller(ctx).require(Permission::Read)?;
        let prices = PriceBook::load(&caller(ctx).app.db, &caller(ctx).app.config).await?;
        Ok(prices.find(&model, input_tokens.map_or(0, |tokens| tokens.0)).map(|found| ModelPrice {
            name: found.name.to_owned(),
            is_own: found.is_own,
            rates: found.rates.into(),
            output_limit: found.listed.and_then(|listed| listed.output_limit).map(Long),
        }))
    }

    /// The prices that admins have set, by model.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn prices(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Price> {
        Ok(prices::list(caller(ctx), PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct BudgetMutation;

#[boxed_resolvers]
#[Object]
impl BudgetMutation {
    /// Sets a budget, or changes its limit. What has been spent in the period stands. Admins only.
    async fn set_budget(
        &self,
        ctx: &Context<'_>,
        input: BudgetInput,
        based_on: Option<EditVersion>,
    ) -> Result<Budget> {
        Ok(super::set(&editor(ctx, based_on), input).await?.into())
    }

    /// Sets a new budget. One with its target, measure and period is a CONFLICT. Admins only.
    async fn create_budget(&self, ctx: &Context<'_>, input: BudgetInput) -> Result<Budget> {
        Ok(super::create(caller(ctx), input).await?.into())
    }

    /// Deletes a budget. It needs an admin whose scope covers that of whoever set it.
    async fn delete_budget(&self, ctx: &Context<'_>, id: BudgetId) -> Result<BudgetId> {
        Ok(super::delete(caller(ctx), id).await.map(|()| id)?)
    }

    /// As `setPrice`, but a model that an admin has priced already is a CONFLICT.
    async fn create_price(&self, ctx: &Context<'_>, input: PriceInput) -> Result<Price> {
        Ok(prices::create(caller(ctx), input).await?.into())
    }

    /// Prices a model from the next event on, and what was estimated for it. Admins of the whole server only.
    async fn set_price(
        &self,
        ctx: &Context<'_>,
        input: PriceInput,
        based_on: Option<EditVersion>,
    ) -> Result<Price> {
        Ok(prices::set(&editor(ctx, based_on), input).await?.into())
    }

    /// Gives a model back its list price, or else the fallback rate. Admins of the whole server only.
    async fn delete_price(&self, ctx: &Context<'_>, id: PriceId) -> Result<PriceId> {
        Ok(prices::delete(caller(ctx), id).await.map(|()| id)?)
    }
}
