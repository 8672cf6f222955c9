//! Daily spending per agent, recorded whether or not a budget limits it.

use std::{collections::BTreeMap, time::Duration};

use async_graphql::SimpleObject;
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait, OnConflict},
};
use watchbill_base::{
    api::Long,
    auth::{Caller, Permission},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, SupervisorId, Timestamp, agent,
    estimate::{self, Estimate},
    spending::{self, Column},
};

use super::charge::Charge;

const DAY: Duration = Duration::from_secs(86_400);
const MAX_DAYS: u32 = 366;
const TOP_AGENTS: u64 = 5;
const SUMS: [Column; 4] = [Column::Cost, Column::Tokens, Column::UnpricedTokens, Column::EstimatedCost];

/// The changes that one transaction makes to spending and estimates, by day and agent.
#[derive(Default)]
pub(super) struct SpendingDelta {
    spending: BTreeMap<(i64, AgentId), spending::Model>,
    estimates: BTreeMap<(i64, AgentId, String), Estimate>,
}

impl SpendingDelta {
    /// Adds the charge multiplied by `times`. Pass -1 to subtract it.
    pub fn add(&mut self, day: i64, agent_id: AgentId, charge: &Charge, times: f64) {
        let nothing = spending::Model {
            day,
            agent_id,
            cost: 0.0,
            tokens: 0.0,
            unpriced_tokens: 0.0,
            estimated_cost: 0.0,
        };
        let row = self.spending.entry((day, agent_id)).or_insert(nothing);
        row.tokens += charge.tokens as f64 * times;
        row.cost += charge.cost * times;
        if let Some((model, estimate)) = &charge.estimate {
            row.unpriced_tokens += estimate.tokens() * times;
            row.estimated_cost += estimate.cost * times;
            self.estimates.entry((day, agent_id, model.clone())).or_default().add(estimate, times);
        }
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        use estimate::Column::{AgentId, CacheRead, CacheWrite, Cost, Day, FreshInput, ModelName, Output};
        let rows = self.spending.into_values().map(IntoActiveModel::into_active_model).collect();
        bulk::insert_all_or(
            tx,
            rows,
            add_on_conflict(spending::Entity, &[Column::Day, Column::AgentId], &SUMS),
        )
        .await?;

        let rows = self.estimates.into_iter().map(|((day, agent_id, model_name), estimate)| {
            let Estimate { fresh_input, cache_read, cache_write, output, cost } = estimate;
            estimate::Model { day, agent_id, model_name, fresh_input, cache_read, cache_write, output, cost }
                .into_active_model()
        });
        let rows = rows.collect();
        let sums = [FreshInput, CacheRead, CacheWrite, Output, Cost];
        Ok(bulk::insert_all_or(
            tx,
            rows,
            add_on_conflict(estimate::Entity, &[Day, AgentId, ModelName], &sums),
        )
        .await?)
    }
}

/// An upsert clause that adds the new row's `sums` columns to those of the stored row with the same `key`.
fn add_on_conflict<E: EntityTrait>(table: E, key: &[E::Column], sums: &[E::Column]) -> OnConflict {
    let sums =
        sums.iter().map(|&column| (column, Expr::col((table, column)).add(Expr::col(("excluded", column)))));
    OnConflict::columns(key.iter().copied()).values(sums).to_owned()
}

/// What the agents that now stand in a subtree have spent.
#[derive(SimpleObject)]
pub struct Spending {
    /// The currency of its costs, such as USD.
    currency: String,
    /// Each day in UTC, oldest first and ending with today. Days older than the kept events read as nothing.
    days: Vec<SpendingDay>,
    /// The five that have spent most over those days, by cost and then by tokens.
    top_agents: Vec<AgentSpending>,
}

#[derive(SimpleObject)]
struct Spent {
    /// What events said they cost, or else their tokens at the prices of that moment or the fallback rate.
    cost: f64,
    /// The part of `cost` that is at the fallback rate. It is priced again once its model has a price.
    estimated_cost: f64,
    /// Input and output tokens.
    tokens: Long,
    /// Those of them whose model has no price.
    unpriced_tokens: Long,
}

/// One day's spending.
#[derive(SimpleObject)]
struct SpendingDay {
    /// When it began.
    day: Timestamp,
    #[graphql(flatten)]
    spent: Spent,
}

/// One agent's spending.
#[derive(SimpleObject)]
struct AgentSpending {
    /// Its name.
    agent: String,
    #[graphql(flatten)]
    spent: Spent,
}

/// A grouping key followed by the `SUMS` columns.
type Row<K> = (K, f64, f64, f64, f64);

fn spent<K>((_, cost, tokens, unpriced, estimated): Row<K>) -> Spent {
    Spent {
        cost: round_money(cost),
        estimated_cost: round_money(estimated),
        tokens: Long(tokens as u64),
        unpriced_tokens: Long(unpriced as u64),
    }
}

/// Rounds to nine decimal places and clamps at zero, to remove the error left by adding and subtracting floats.
pub(super) fn round_money(money: f64) -> f64 {
    if money > 0.0 { (money * 1e9).round() / 1e9 } else { 0.0 }
}

pub async fn report(caller: &Caller, under: Option<SupervisorId>, days: u32) -> Result<Spending> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    if !(1..=MAX_DAYS).contains(&days) {
        return Err(Error::invalid("days", format!("must be between 1 and {MAX_DAYS}")));
    }
    let first = caller.app.clock.now().midnight() - DAY * (days - 1);
    let members = agent::Entity::find()
        .select_only()
        .column(agent::Column::Id)
        .filter(subtree.holds(agent::Column::SupervisorId));
    let sums_by = |key: Column| {
        let rows = spending::Entity::find().filter(Column::Day.gte(first));
        let rows = rows.apply_if(subtree.0, |rows, _| {
            rows.filter(Column::AgentId.in_subquery(members.clone().into_query()))
        });
        SUMS.into_iter()
            .fold(rows.select_only().column(key).group_by(key), |rows, sum| rows.column_as(sum.sum(), sum))
    };

    let by_day: Vec<Row<Timestamp>> = sums_by(Column::Day).into_tuple().all(&caller.app.db).await?;
    let days = (0..days).map(|place| first + DAY * place).map(|day| {
        let row = by_day.iter().find(|row| row.0 == day).copied();
        SpendingDay { day, spent: spent(row.unwrap_or((day, 0.0, 0.0, 0.0, 0.0))) }
    });

    let top = sums_by(Column::AgentId).order_by_desc(Column::Cost.sum()).order_by_desc(Column::Tokens.sum());
    let top: Vec<Row<AgentId>> =
        top.order_by_asc(Column::AgentId).limit(TOP_AGENTS).into_tuple().all(&caller.app.db).await?;
    let agents = db::find_in(
        &caller.app.db,
        agent::Entity::find(),
        agent::Column::Id,
        &Vec::from_iter(top.iter().map(|row| row.0)),
    )
    .await?;
    let top_agents = top.into_iter().filter_map(|row| {
        Some(AgentSpending {
            agent: agents.iter().find(|agent| agent.id == row.0)?.name.clone(),
            spent: spent(row),
        })
    });
    let currency = caller.app.config.prices.currency.clone();
    Ok(Spending { currency, days: days.collect(), top_agents: top_agents.collect() })
}
