//! Configures the participants in runs: hosted agents, and the supervisors that delegate to them.

mod delegates;
pub mod graphql;
pub mod setups;

pub use delegates::{Delegate, DelegateKind, delegates};
use sea_orm::{ConnectionTrait, EntityTrait};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::WithExtra,
};
use watchbill_entity::{
    AgentId, JsonText, agent,
    hosting::{self, Hosting},
    supervisor,
};
use watchbill_fleet::agents::{self, RegisterAgentInput};

use crate::toolbox::{self, catalog};

const MAX_LISTED: usize = 100;

pub async fn hosting(db: &impl ConnectionTrait, agent_id: AgentId) -> Result<Option<Hosting>> {
    Ok(hosting::Entity::find_by_id(agent_id).one(db).await?.map(|row| row.settings.0))
}

/// Makes an agent hosted with these settings, or with `None` makes it external again.
pub async fn host(caller: &Caller, agent_id: AgentId, settings: Option<Hosting>) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let agent = host_in(caller, &tx, agent_id, settings).await?;
    tx.commit().await.map(|()| agent)
}

/// Registers an agent and hosts it, in one transaction.
pub async fn add(caller: &Caller, input: RegisterAgentInput, settings: Hosting) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let id = agents::register_in(caller, &tx, input).await?.id;
    let agent = host_in(caller, &tx, id, Some(settings)).await?;
    tx.commit().await.map(|()| agent)
}

pub async fn host_in(
    caller: &Caller,
    tx: &Tx,
    agent_id: AgentId,
    settings: Option<Hosting>,
) -> Result<agent::Model> {
    let agent: agent::Model = caller.fetch(tx, agent_id).await?;
    let known = hosting::Entity::find_by_id(agent_id).one(tx).await?;
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (agent_id, known))).await?;
    let before = known.map(|known| known.settings.0);
    if before == settings {
        return Ok(agent);
    }
    match &settings {
        Some(settings) => {
            if setups::of(tx, agent.supervisor_id).await?.is_some_and(|setup| setup.agent_id == agent_id) {
                return Err(Error::conflict(format!(
                    "`{}` stands for its supervisor; change that one's run settings",
                    agent.name
                )));
            }
            if agent.retired_at.is_some() {
                return Err(Error::conflict(format!("`{}` is retired; restore it first", agent.name)));
            }
            let home = db::get(tx, agent.supervisor_id).await?;
            check(tx, settings, &home).await?;
            require_grants(caller, &home, &settings.tools, &before.unwrap_or_default().tools)?;
            db::put(tx, &hosting::Model { id: agent_id, settings: JsonText(settings.clone()) }).await?;
        }
        None => _ = hosting::Entity::delete_by_id(agent_id).exec(tx).await?,
    }
    tx.record("updated", &WithExtra { record: &agent, more: json!({"hosting": settings}) });
    Ok(agent)
}

/// Validates hosting settings. The model need not exist yet, so that a file can be applied before its model is
/// added.
async fn check(tx: &Tx, Hosting { prompt, model, tools }: &Hosting, home: &supervisor::Model) -> Result<()> {
    let limits = &tx.config.limits;
    prompt.clone().map(|prompt| limits.required_text("prompt", prompt)).transpose()?;
    model.clone().map(|model| limits.name("model", model)).transpose()?;
    check_name_list(tx, "tools", tools)?;
    for name in tools {
        catalog::source(tx, &tx.config, name, home).await?;
    }
    Ok(())
}

/// Stops a subtree's admin from adding an MCP server of the config file that is not granted to the subtree. Tools
/// already in `had` may stay.
fn require_grants(caller: &Caller, home: &supervisor::Model, tools: &[String], had: &[String]) -> Result<()> {
    for tool in tools.iter().filter(|tool| caller.scope.is_some() && !toolbox::grants(had, tool)) {
        let name = tool.split_once('/').map_or(tool.as_str(), |(server, _)| server);
        if caller.app.config.mcp_servers.get(name).is_some_and(|server| !server.grant.covers(home)) {
            return Err(Error::forbidden(format!(
                "the MCP server `{name}` is not granted to this subtree; ask an admin of the whole server"
            )));
        }
    }
    Ok(())
}

fn check_name_list(tx: &Tx, field: &str, names: &[String]) -> Result<()> {
    if names.len() > MAX_LISTED {
        return Err(Error::invalid(field, format!("must number at most {MAX_LISTED}")));
    }
    for (place, name) in names.iter().enumerate() {
        if names[..place].contains(&tx.config.limits.name(field, name.clone())?) {
            return Err(Error::invalid(field, format!("name `{name}` twice")));
        }
    }
    Ok(())
}
