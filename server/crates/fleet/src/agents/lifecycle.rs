//! Renaming, retiring and deleting agents. An agent's row always stays, since its history hangs on its id.

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, Select};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    bulk, db,
    db::{Lock, Tx, Wake},
    error::{Error, OrDuplicate, Result},
    feed::WithExtra,
    jobs,
    jobs::{Job, JobKind},
};
use watchbill_entity::{
    AgentId, Id, agent, budget, former_agent_name, hosting, reporting_token, reservation, run, run_setup,
    supervisor, token,
};
use watchbill_policy::clip;

use super::{edit::require_nothing_waits, refresh_status, save};
use crate::{
    coverage::{Affected, Coverage},
    drop_budgets,
    renames::{Renamed, require_rules_follow},
    supervisors, teams,
};

/// The name under which a deleted record keeps its history, so that its own is free again.
pub fn name_after_deletion<Kind>(name: &str, id: Id<Kind>) -> String {
    let id = id.to_string();
    format!("{} (deleted {})", clip(name, 200), &id[id.len() - 8..])
}

async fn fetch(caller: &Caller, tx: &Tx, id: AgentId) -> Result<agent::Model> {
    let agent: agent::Model = caller.fetch(tx, id).await?;
    match agent.deleted_at {
        Some(_) => Err(Error::conflict("this agent has been deleted")),
        None => Ok(agent),
    }
}

/// Refuses while something that knows the agent by its name is under way.
async fn require_at_rest(tx: &Tx, agent: &agent::Model, verb: &str) -> Result<()> {
    require_nothing_waits(tx, agent, verb).await?;
    let refusal = |cause: &str| Err(Error::conflict(format!("`{}` cannot {verb} while {cause}", agent.name)));
    if reservation::Entity::find().all(tx).await?.iter().any(|call| call.event.agent == agent.name) {
        return refusal("a model call of its is under way; pause it first");
    }
    let settings =
        run_setup::Entity::find_by_id(agent.supervisor_id).one(tx).await?.map(|setup| setup.settings.0);
    if settings.is_some_and(|it| {
        it.delegates.contains(&agent.name) || it.quality.monitor.as_ref() == Some(&agent.name)
    }) {
        return refusal("its supervisor's run settings name it");
    }
    let lineage = db::get::<supervisor::Model>(tx, agent.supervisor_id).await?;
    let runs = run::Entity::find().filter(run::Column::FinishedAt.is_null());
    let runs = runs.filter(run::Column::SupervisorId.is_in(lineage.lineage()));
    if hosting::Entity::find_by_id(agent.id).one(tx).await?.is_some() && runs.one(tx).await?.is_some() {
        return refusal("a run that may call on it is under way");
    }
    Ok(())
}

fn own_tokens(agent: &agent::Model) -> Select<token::Entity> {
    token::Entity::find()
        .filter(token::Column::Agent.eq(&agent.name))
        .filter(token::Column::RevokedAt.is_null())
}

/// Also ends the tokens that `wrap` has made for its program, and has every node forget the tokens that it has cached.
async fn free_name(tx: &Tx, name: &str) -> Result<()> {
    reporting_token::Entity::delete_many().filter(reporting_token::Column::Agent.eq(name)).exec(tx).await?;
    tx.wake(Wake::Credentials);
    Ok(())
}

/// It needs an admin, since the config file grants providers and servers by name.
pub async fn rename(caller: &Caller, id: AgentId, name: String) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let coverage = Coverage::of(&tx, Affected::Agents(vec![id])).await?;
    let before = fetch(caller, &tx, id).await?;
    let agent = rename_in(caller, &tx, id, name).await?;
    require_rules_follow(&tx, &before.name, Renamed::Agent(id)).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    tx.commit().await.map(|()| agent)
}

pub async fn rename_in(caller: &Caller, tx: &Tx, id: AgentId, name: String) -> Result<agent::Model> {
    let mut agent = fetch(caller, tx, id).await?;
    let name = tx.config.limits.name("name", name)?;
    if name == agent.name {
        return Ok(agent);
    }
    require_at_rest(tx, &agent, "be renamed").await?;
    for token in own_tokens(&agent).all(tx).await? {
        let token = token::Model { agent: Some(name.clone()), ..token };
        db::update(tx, &token).await?;
        tx.record("updated", &token);
    }
    free_name(tx, &agent.name).await?;
    let former = former_agent_name::Model { name: std::mem::replace(&mut agent.name, name), agent_id: id };
    former_agent_name::Entity::delete_many()
        .filter(former_agent_name::Column::Name.is_in([&former.name, &agent.name]))
        .exec(tx)
        .await?;
    agent.updated_at = tx.now;
    db::update(tx, &agent)
        .await
        .or_duplicate("name", || format!("an agent named `{}` already exists", agent.name))?;
    tx.record("renamed", &WithExtra { record: &agent, more: json!({"former_name": former.name}) });
    bulk::insert_all(tx, vec![former.into_active_model()]).await?;
    Ok(agent)
}

/// A job that tells features to end what they have open about an agent.
#[derive(Serialize, Deserialize)]
pub struct AgentRetired {
    pub id: AgentId,
}

impl Job for AgentRetired {
    const KIND: JobKind = JobKind::AgentRetired;
}

/// Takes an agent out of service. Its checks are denied, and what it still reports is stored and charged.
pub async fn retire(caller: &Caller, id: AgentId) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let agent = retire_in(caller, &tx, fetch(caller, &tx, id).await?, "be retired").await?;
    tx.commit().await.map(|()| agent)
}

async fn retire_in(caller: &Caller, tx: &Tx, agent: agent::Model, verb: &str) -> Result<agent::Model> {
    if agent.retired_at.is_some() {
        return Ok(agent);
    }
    require_at_rest(tx, &agent, verb).await?;
    // It may be restored, and would then be free of its team's rules.
    let (id, coverage) = (agent.id, Coverage::of(tx, Affected::Agents(vec![agent.id])).await?);
    teams::set_membership(caller, tx, agent, None).await?;
    coverage.check_lifted_rules(caller, tx).await?;
    let mut agent = agent::Model { retired_at: Some(tx.now), ..db::get(tx, id).await? };
    refresh_status(tx, &tx.actor, &mut agent);
    save(tx, &mut agent, "retired").await?;
    tx.wake(Wake::Commands(id));
    jobs::enqueue(tx, AgentRetired { id }, tx.now).await.map(|()| agent)
}

pub async fn restore(caller: &Caller, id: AgentId) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut agent = fetch(caller, &tx, id).await?;
    if agent.retired_at.take().is_none() {
        return Ok(agent);
    }
    supervisors::open_for_additions(caller, &tx, agent.supervisor_id).await?;
    refresh_status(&tx, &tx.actor, &mut agent);
    save(&tx, &mut agent, "restored").await?;
    tx.commit().await.map(|()| agent)
}

/// Retires the agent for good, revokes its own tokens and frees its name.
pub async fn delete(caller: &Caller, id: AgentId) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let agent = delete_in(caller, &tx, fetch(caller, &tx, id).await?).await?;
    tx.commit().await.map(|()| agent)
}

/// A process that still runs could register anew under the name, so this takes the right to lift all that holds it.
pub(crate) async fn delete_in(caller: &Caller, tx: &Tx, agent: agent::Model) -> Result<agent::Model> {
    caller.require(Permission::Administer)?;
    if agent.quarantined {
        caller
            .require_authority(tx, agent.quarantine_authority, "somebody", "quarantined this agent")
            .await?;
    }
    for budget in budget::Entity::find().filter(budget::Column::TargetId.eq(agent.id)).all(tx).await? {
        caller.require_authority(tx, budget.authority, &budget.created_by, "set this agent's budget").await?;
    }
    // A retired agent's events are still judged, so it may have gained alerts and interventions since.
    if agent.retired_at.is_some() {
        require_nothing_waits(tx, &agent, "be deleted").await?;
        jobs::enqueue(tx, AgentRetired { id: agent.id }, tx.now).await?;
    }
    let mut agent = retire_in(caller, tx, agent, "be deleted").await?;
    drop_budgets(tx, agent.id.untyped()).await?;
    for token in own_tokens(&agent).all(tx).await? {
        let token = token::Model { revoked_at: Some(tx.now), ..token };
        db::update(tx, &token).await?;
        tx.record("revoked", &token);
    }
    free_name(tx, &agent.name).await?;
    hosting::Entity::delete_by_id(agent.id).exec(tx).await?;
    former_agent_name::Entity::delete_many()
        .filter(former_agent_name::Column::AgentId.eq(agent.id))
        .exec(tx)
        .await?;
    (agent.name, agent.deleted_at) = (name_after_deletion(&agent.name, agent.id), Some(tx.now));
    (agent.registered_by, agent.awaits_token) = (None, false);
    save(tx, &mut agent, "deleted").await.map(|()| agent)
}
