//! Agents and their instances.

mod edit;
mod grants;
pub mod graphql;
pub mod instances;
pub mod lifecycle;
mod listing;
pub mod names;
mod progress;
mod vitals;

use std::collections::BTreeMap;

pub use edit::{
    AgentMoved, RegisterAgentInput, UpdateAgentInput, check_capacity, check_labels, move_to, register,
    register_in, update_in,
};
pub use grants::is_granted;
pub use listing::{AgentFilter, list};
pub use progress::last_event_number;
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select,
    sea_query::{Expr, LockType},
};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    AgentId, Id, SupervisorId, Timestamp, TokenId,
    agent::{self, AgentStatus, Column},
};

pub const DEFAULT_CAPACITY: i32 = 1;

pub async fn get(caller: &Caller, name: &str) -> Result<agent::Model> {
    caller.require(Permission::Read)?;
    let mut agent = named(&caller.app.db, name).await?;
    caller.require_scope(&caller.app.db, Some(agent.supervisor_id)).await?;
    progress::show_in(&caller.app.db, vec![&mut agent]).await?;
    Ok(agent)
}

pub async fn get_by_id(caller: &Caller, id: AgentId) -> Result<agent::Model> {
    let mut agent = caller.read::<agent::Model>(id).await?;
    progress::show_in(&caller.app.db, vec![&mut agent]).await.map(|()| agent)
}

/// Selects the agents that have not been retired or deleted.
pub fn in_service() -> Select<agent::Entity> {
    agent::Entity::find().filter(Column::RetiredAt.is_null())
}

/// Refuses unless the caller may act for each of these agents, or register those that do not exist.
pub async fn require_may_act_for(caller: &Caller, db: &impl ConnectionTrait, names: &[&str]) -> Result<()> {
    unauthorized(caller, db, names).await?.into_values().next().map_or(Ok(()), Err)
}

/// Returns the agents among `names` that the caller may not act for, each with its error.
pub async fn unauthorized(
    caller: &Caller,
    db: &impl ConnectionTrait,
    names: &[&str],
) -> Result<BTreeMap<String, Error>> {
    let mut refusals: BTreeMap<_, _> = names
        .iter()
        .filter_map(|name| Some(((*name).to_owned(), caller.require_agent_name(name).err()?)))
        .collect();
    let known = authorizations(caller, db, names).await?;
    refusals.extend(known.into_iter().filter_map(|(name, authorization)| Some((name, authorization.err()?))));
    Ok(refusals)
}

/// For each of these agents that exists, returns whether the caller may act for it.
pub async fn authorizations(
    caller: &Caller,
    db: &impl ConnectionTrait,
    names: &[&str],
) -> Result<Vec<(String, Result<()>)>> {
    #[derive(sea_orm::FromQueryResult)]
    struct AgentAccessRow {
        name: String,
        registered_by: Option<TokenId>,
        awaits_token: bool,
        in_scope: i32,
    }
    let in_scope = Expr::case(Subtree(caller.scope).holds(Column::SupervisorId), Expr::cust("1"))
        .finally(Expr::cust("0"));
    let known = agent::Entity::find()
        .select_only()
        .columns([Column::Name, Column::RegisteredBy, Column::AwaitsToken])
        .expr_as(in_scope, "in_scope");
    let judge = |AgentAccessRow { name, registered_by, awaits_token, in_scope }| {
        let registered_by = registered_by.or(caller.fleet_token().filter(|_| awaits_token));
        let authorization = caller.require_may_act_for(&name, registered_by, in_scope == 1);
        (name, authorization)
    };
    Ok(db::find_in_as(db, known, Column::Name, names).await?.into_iter().map(judge).collect())
}

/// The agent with this name. It checks no permission.
pub async fn named(db: &impl ConnectionTrait, name: &str) -> Result<agent::Model> {
    // No name holds a NUL, and PostgreSQL would fail on one.
    let agent = if name.contains('\0') {
        None
    } else {
        agent::Entity::find().filter(Column::Name.eq(name)).one(db).await?
    };
    agent.ok_or_else(|| Error::not_found(format!("no agent is named `{name}`")))
}

/// The agent with this id, or else with this name. It checks no permission.
pub async fn identified(db: &impl ConnectionTrait, id_or_name: &str) -> Result<agent::Model> {
    if let Ok(id) = id_or_name.parse::<AgentId>()
        && let Some(agent) = agent::Entity::find_by_id(id).one(db).await?
    {
        return Ok(agent);
    }
    named(db, id_or_name).await.map_err(|error| match error.kind {
        watchbill_base::error::Kind::NotFound => {
            Error::not_found(format!("no agent has the id or name `{id_or_name}`"))
        }
        _ => error,
    })
}

/// Selects agents and locks their rows, in id order. An agent's lock also covers its events, instances,
/// interventions, approvals, commands and cooldowns.
pub fn select_for_update() -> Select<agent::Entity> {
    agent::Entity::find().order_by_asc(Column::Id).lock(LockType::NoKeyUpdate)
}

pub async fn lock(tx: &Tx, id: AgentId) -> Result<agent::Model> {
    db::lock(tx, id).await
}

/// A new agent that has not been heard from, and is not stored yet.
pub fn unseen(name: String, supervisor_id: SupervisorId, now: Timestamp) -> agent::Model {
    agent::Model {
        id: Id::generate(),
        name,
        description: None,
        supervisor_id,
        team_id: None,
        team_role: None,
        labels: Default::default(),
        capabilities: Default::default(),
        capacity: DEFAULT_CAPACITY,
        cost_tier: Default::default(),
        status: AgentStatus::Spawning,
        reported_status: AgentStatus::Spawning,
        paused: false,
        quarantined: false,
        quarantine_authority: None,
        terminated: false,
        state: Default::default(),
        watch: Default::default(),
        last_event_number: 0,
        version: 0,
        registered_by: None,
        awaits_token: false,
        retired_at: None,
        deleted_at: None,
        last_seen_at: None,
        created_at: now,
        updated_at: now,
    }
}

/// Recomputes `status` from the agent's holds and reports, and records any change in the feed. The caller must save
/// the agent.
pub fn refresh_status(tx: &Tx, actor: &Actor, agent: &mut agent::Model) {
    if agent.status != agent.derived_status() {
        agent.status = agent.derived_status();
        agent.updated_at = tx.now;
        tx.record_as(actor, "status_changed", agent);
    }
}

/// Stores a change to an agent that `tx` has locked, and records it as `action`.
pub async fn save(tx: &Tx, agent: &mut agent::Model, action: &'static str) -> Result<()> {
    agent.updated_at = tx.now;
    db::update(tx, agent).await?;
    tx.record(action, agent);
    Ok(())
}
