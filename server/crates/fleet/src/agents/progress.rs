//! How far each agent has come. On SQLite an agent's row is written only now and then, so its latest tool calls are
//! counted from the end of the event log.

use std::collections::HashMap;

use sea_orm::{
    ConnectionTrait, DbBackend, FromQueryResult,
    sea_query::{Expr, ExprTrait, Query},
};
use watchbill_base::{api::Batched, app::App, bulk::MAX_LIST, error::Result};
use watchbill_entity::{AgentId, Timestamp, agent, kind};

#[derive(Clone, Copy, FromQueryResult)]
pub(super) struct Progress {
    id: AgentId,
    last_event_number: i64,
    pub event_count: Option<i64>,
    pub last_seen_at: Option<Timestamp>,
}

/// Empty on PostgreSQL, where an agent's row is always current.
pub(super) async fn of(db: &impl ConnectionTrait, ids: &[AgentId]) -> Result<HashMap<AgentId, Progress>> {
    let mut found = HashMap::new();
    if db.get_database_backend() == DbBackend::Postgres {
        return Ok(found);
    }
    for some in ids.chunks(MAX_LIST) {
        let mut latest = Query::select();
        latest.column("id").from("agent_counts").and_where(Expr::col("id").is_in(some.iter().copied()));
        for column in ["last_event_number", "event_count", "last_seen_at"] {
            latest.expr_as(Expr::col(column).max(), column);
        }
        let rows =
            Progress::find_by_statement(DbBackend::Sqlite.build(latest.group_by_col("id"))).all(db).await?;
        found.extend(rows.into_iter().map(|row| (row.id, row)));
    }
    Ok(found)
}

/// Brings these agents' counts up to date, for showing them. They must not be stored afterwards.
pub(super) async fn show_in(db: &impl ConnectionTrait, agents: Vec<&mut agent::Model>) -> Result<()> {
    let latest = of(db, &Vec::from_iter(agents.iter().map(|agent| agent.id))).await?;
    for agent in agents {
        if let Some(progress) = latest.get(&agent.id) {
            agent.last_event_number = progress.last_event_number;
            agent.state.event_count = progress.event_count.unwrap_or_default().unsigned_abs();
            agent.last_seen_at = progress.last_seen_at;
        }
    }
    Ok(())
}

/// The number of the agent's latest event.
pub async fn last_event_number(db: &impl ConnectionTrait, agent: &agent::Model) -> Result<i64> {
    let latest = of(db, &[agent.id]).await?.remove(&agent.id);
    Ok(Ord::max(agent.last_event_number, latest.map_or(0, |progress| progress.last_event_number)))
}

impl Batched for Progress {
    type Kind = kind::Agent;

    async fn load(app: &App, ids: &[AgentId]) -> Result<HashMap<AgentId, Self>> {
        of(&app.db, ids).await
    }
}
