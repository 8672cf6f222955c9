//! Finds the agents that a name stands for in history, where it may have belonged to several.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, Condition, ConnectionTrait, EntityTrait, QueryFilter, sea_query::Expr};
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    error::Result,
    validate,
};
use watchbill_entity::{AgentId, Timestamp, agent, former_agent_name};
use watchbill_policy::clip;

use super::lifecycle::name_after_deletion;

/// For a search: the agent with this id or name, and those that were deleted under the name. One that was renamed
/// counts only while no agent has the name, since it can be found under its new one.
pub async fn known_as(caller: &Caller, id_or_name: &str) -> Result<Vec<AgentId>> {
    let (present, mut former) = (present(caller, id_or_name).await, former(caller, id_or_name).await?);
    former.retain(|agent| present.is_err() || agent.deleted_at.is_some());
    together(present, &former)
}

/// Every agent in the caller's scope that has this name, or has had it.
pub async fn ever_named(caller: &Caller, name: &str) -> Result<Vec<AgentId>> {
    let present = super::get(caller, name).await.map(|agent| agent.id);
    together(present, &former(caller, name).await?)
}

/// What has become of the agent that had a name which nobody has now.
pub enum Gone {
    RenamedTo(String),
    DeletedAt(Timestamp),
}

/// The present names of the agents that have given up any of these, where no other agent has taken it.
pub async fn renamed(db: &impl ConnectionTrait, names: &[String]) -> Result<HashMap<String, String>> {
    let former = former_agent_name::Entity::find();
    let mut renamed = HashMap::new();
    for former in db::find_in(db, former, former_agent_name::Column::Name, names).await? {
        if !is_taken(db, &former.name).await? {
            renamed.insert(former.name, db::get::<agent::Model>(db, former.agent_id).await?.name);
        }
    }
    Ok(renamed)
}

/// `None` if an agent has the name, or none has had it.
pub async fn gone(db: &impl ConnectionTrait, name: &str) -> Result<Option<Gone>> {
    if is_taken(db, name).await? {
        return Ok(None);
    }
    if let Some(present) = renamed(db, &[name.to_owned()]).await?.remove(name) {
        return Ok(Some(Gone::RenamedTo(present)));
    }
    let deleted = agent::Entity::find().filter(was_deleted_as(name)).all(db).await?;
    let deleted = deleted.iter().filter(|it| it.name == name_after_deletion(name, it.id));
    Ok(deleted.filter_map(|it| it.deleted_at).max().map(Gone::DeletedAt))
}

async fn is_taken(db: &impl ConnectionTrait, name: &str) -> Result<bool> {
    Ok(agent::Entity::find().filter(agent::Column::Name.eq(name)).one(db).await?.is_some())
}

/// A rough filter. Compare each row's name with [`name_after_deletion`].
fn was_deleted_as(name: &str) -> Expr {
    db::contains_text(agent::Column::Name, &format!("{} (deleted ", clip(name, 200)))
}

async fn present(caller: &Caller, id_or_name: &str) -> Result<AgentId> {
    let agent = super::identified(&caller.app.db, id_or_name).await?;
    caller.require_scope(&caller.app.db, Some(agent.supervisor_id)).await.map(|_| agent.id)
}

async fn former(caller: &Caller, name: &str) -> Result<Vec<agent::Model>> {
    let (db, name) = (&caller.app.db, &*validate::storable_text(name));
    let renamed = former_agent_name::Entity::find_by_id(name).one(db).await?.map(|it| it.agent_id);

    let mut found = agent::Entity::find()
        .filter(Condition::any().add(was_deleted_as(name)).add(agent::Column::Id.is_in(renamed)))
        .filter(caller.subtree(Permission::Read, None).await?.holds(agent::Column::SupervisorId))
        .all(db)
        .await?;
    found.retain(|it| Some(it.id) == renamed || it.name == name_after_deletion(name, it.id));
    Ok(found)
}

/// It is never empty: with no former agent, the failure to find a present one stands.
fn together(present: Result<AgentId>, former: &[agent::Model]) -> Result<Vec<AgentId>> {
    match present {
        Err(error) if former.is_empty() || !error.is_refusal() => Err(error),
        present => Ok(former.iter().map(|agent| agent.id).chain(present).collect()),
    }
}
