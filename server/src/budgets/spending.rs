//! What agents spend, by the day, whether or not a budget limits it.

use std::{collections::BTreeMap, time::Duration};

use async_graphql::SimpleObject;
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait, OnConflict},
};
use watchbill_entity::{
    Id, Timestamp, agent,
    spending::{self, Column},
};

use crate::{
    api::Long,
    auth::{Caller, Permission},
    bulk,
    db::{self, Tx},
    error::{Error, Result},
};

const DAY: Duration = Duration::from_secs(86_400);
const MAX_DAYS: u32 = 366;
const TOP_AGENTS: u64 = 5;
/// So that a cost that an agent has made up cannot take a sum to infinity.
const MAX_COST: f64 = 1e15;
const SUMS: [Column; 3] = [Column::Cost, Column::Tokens, Column::UnpricedTokens];

/// What a batch adds.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Id, spending::Model>);

impl Tally {
    pub fn add(&mut self, now: Timestamp, agent_id: Id, tokens: u64, cost: Option<f64>) {
        let nothing = spending::Model {
            day: now.midnight().as_micros(),
            agent_id,
            cost: 0.0,
            tokens: 0.0,
            unpriced_tokens: 0.0,
        };
        let row = self.0.entry(agent_id).or_insert(nothing);
        row.tokens += tokens as f64;
        match cost {
            Some(cost) => row.cost += f64::min(cost, MAX_COST),
            None => row.unpriced_tokens += tokens as f64,
        }
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        let sums = SUMS.map(|column| {
            (column, Expr::col((spending::Entity, column)).add(Expr::col(("excluded", column))))
        });
        let add = OnConflict::columns([Column::Day, Column::AgentId]).values(sums).to_owned();
        Ok(bulk::insert_all_or(
            tx,
            self.0.into_values().map(IntoActiveModel::into_active_model).collect(),
            add,
        )
        .await?)
    }
}

/// What the agents that now stand in a subtree have spent.
#[derive(SimpleObject)]
pub struct Spending {
    /// Each day in UTC, oldest first and ending with today. Days older than the kept events read as nothing.
    days: Vec<SpendingDay>,
    /// The five that have spent most over those days, by cost and then by tokens.
    top_agents: Vec<AgentSpending>,
}

#[derive(SimpleObject)]
struct Spent {
    /// What events said they cost, or else their tokens at the prices of that moment.
    cost: f64,
    /// Input and output tokens.
    tokens: Long,
    /// Those of them that had no price, which `cost` leaves out.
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

fn spent(cost: f64, tokens: f64, unpriced: f64) -> Spent {
    Spent { cost, tokens: Long(tokens as u64), unpriced_tokens: Long(unpriced as u64) }
}

pub async fn report(caller: &Caller, under: Option<Id>, days: u32) -> Result<Spending> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    if !(1..=MAX_DAYS).contains(&days) {
        return Err(Error::invalid("days", format!("must be between 1 and {MAX_DAYS}")));
    }
    let first = caller.clock.now().midnight() - DAY * (days - 1);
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

    let by_day: Vec<(Timestamp, f64, f64, f64)> = sums_by(Column::Day).into_tuple().all(&caller.db).await?;
    let days = (0..days).map(|place| first + DAY * place).map(|day| {
        let (_, cost, tokens, unpriced) =
            by_day.iter().find(|row| row.0 == day).copied().unwrap_or((day, 0.0, 0.0, 0.0));
        SpendingDay { day, spent: spent(cost, tokens, unpriced) }
    });

    let top = sums_by(Column::AgentId).order_by_desc(Column::Cost.sum()).order_by_desc(Column::Tokens.sum());
    let top: Vec<(Id, f64, f64, f64)> =
        top.order_by_asc(Column::AgentId).limit(TOP_AGENTS).into_tuple().all(&caller.db).await?;
    let agents = db::find_in(
        &caller.db,
        agent::Entity::find(),
        agent::Column::Id,
        &Vec::from_iter(top.iter().map(|row| row.0)),
    )
    .await?;
    let top_agents = top.into_iter().filter_map(|(id, cost, tokens, unpriced)| {
        Some(AgentSpending {
            agent: agents.iter().find(|agent| agent.id == id)?.name.clone(),
            spent: spent(cost, tokens, unpriced),
        })
    });
    Ok(Spending { days: days.collect(), top_agents: top_agents.collect() })
}
