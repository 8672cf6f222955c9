//! A cap's shares. Each is a budget of one agent or one conversation, which is stored when it is first spent from.

use std::{collections::HashMap, time::Duration};

use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect,
    QueryTrait, Select, sea_query::Expr,
};
use serde_json::json;
use watchbill_base::{auth::Subtree, bulk, db, db::Tx, error::Result};
use watchbill_entity::{
    BudgetId, Id, Timestamp, agent, budget,
    budget::{BudgetEach, BudgetTarget, Column},
};
use watchbill_fleet::agents;

use super::{BudgetState, alerting, period, state};

/// A change to a cap raises alerts only about the shares that have been spent from this lately.
const RECENT: Duration = Duration::from_secs(24 * 3600);

pub(super) fn is_cap(budget: &budget::Model) -> bool {
    budget.each.is_some() && budget.cap_id.is_none()
}

/// A share with nothing spent. `None` if the cap is for each conversation, and there is none.
pub(super) fn unspent(
    cap: &budget::Model,
    agent: &agent::Model,
    conversation: Option<&str>,
    now: Timestamp,
) -> Option<budget::Model> {
    let conversation =
        if cap.each == Some(BudgetEach::Conversation) { Some(conversation?.to_owned()) } else { None };
    let id: BudgetId = Id::derived(&json!([cap.id, agent.id, conversation]));
    Some(budget::Model {
        id,
        supervisor_id: agent.supervisor_id,
        target_type: BudgetTarget::Agent,
        target_id: id.untyped(),
        period_start: period::start(cap.period, now),
        cap_id: Some(cap.id),
        agent_id: Some(agent.id),
        conversation,
        ..cap.clone()
    })
}

/// Gives each of these shares what is stored for it.
pub(super) async fn load(
    db: &impl ConnectionTrait,
    unspent: Vec<budget::Model>,
    now: Timestamp,
) -> Result<Vec<budget::Model>> {
    let ids = Vec::from_iter(unspent.iter().map(|share| share.id));
    let stored = db::find_in(db, budget::Entity::find(), Column::Id, &ids).await?;
    let mut stored: HashMap<_, _> = stored.into_iter().map(|share| (share.id, share)).collect();
    Ok(unspent
        .into_iter()
        .map(|share| period::current(stored.remove(&share.id).unwrap_or(share), now))
        .collect())
}

pub(super) async fn save(tx: &Tx, shares: Vec<budget::Model>) -> Result<()> {
    let changing =
        ["period_start", "spent_units", "reserved_units", "unpriced", "estimates", "has_news", "updated_at"];
    let changes = changing.map(|column| format!("{column} = excluded.{column}")).join(", ");
    let rows =
        shares.into_iter().map(|share| budget::Model { updated_at: tx.now, ..share }.into_active_model());
    Ok(bulk::insert_all_with(tx, rows.collect(), &format!("ON CONFLICT (id) DO UPDATE SET {changes}"))
        .await?)
}

/// The shares of the agents that the cap still binds. One that has left keeps its share, in case it comes back.
pub(super) fn in_force(cap: &budget::Model) -> Select<budget::Entity> {
    let bound =
        agents::in_service().filter(Subtree(Some(cap.supervisor_id)).holds(agent::Column::SupervisorId));
    let bound = bound.select_only().column(agent::Column::Id).into_query();
    budget::Entity::find().filter(Column::CapId.eq(cap.id)).filter(Column::AgentId.in_subquery(bound))
}

/// Gives a cap's shares its new terms. `tx` must be exclusive.
pub(super) async fn follow_cap(tx: &Tx, cap: &budget::Model) -> Result<()> {
    let least_warned = cap.limit_units / 100 * i64::from(cap.warn_at_percent);
    let may_alert = Condition::any()
        .add(Column::SpentUnits.gte(least_warned))
        .add(Expr::cust("spent_units >= limit_units / 100 * warn_at_percent"));
    let shares = in_force(cap).filter(may_alert).all(tx).await?;
    budget::Entity::update_many()
        .col_expr(Column::LimitUnits, Expr::value(cap.limit_units))
        .col_expr(Column::WarnAtPercent, Expr::value(cap.warn_at_percent))
        .filter(Column::CapId.eq(cap.id))
        .exec(tx)
        .await?;
    for share in shares.into_iter().map(|share| period::current(share, tx.now)) {
        let before: BudgetState = state(&share);
        let mut share =
            budget::Model { limit_units: cap.limit_units, warn_at_percent: cap.warn_at_percent, ..share };
        if state(&share) != before
            && (share.conversation.is_none() || tx.now.since(share.updated_at) < RECENT)
        {
            alerting::sync_alerts(tx, &mut share, before, None).await?;
            db::update(tx, &share).await?;
        }
    }
    Ok(())
}
