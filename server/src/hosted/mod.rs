//! Who takes part in runs: hosted agents, and the supervisors that delegate to them.

mod delegates;
pub mod graphql;
pub mod setups;

pub use delegates::{Delegate, DelegateKind, delegates};
use sea_orm::{ConnectionTrait, EntityTrait};
use serde_json::json;
use watchbill_entity::{
    Id, JsonText, agent,
    hosting::{self, Hosting},
    supervisor,
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::With,
    fleet::agents::{self, RegisterAgentInput},
    toolbox::{self, catalog},
};

const MAX_LISTED: usize = 100;

pub async fn hosting(db: &impl ConnectionTrait, agent_id: Id) -> Result<Option<Hosting>> {
    Ok(hosting::Entity::find_by_id(agent_id).one(db).await?.map(|row| row.settings.0))
}

/// Has the server run an agent, or with `None` stop doing so.
pub async fn host(caller: &Caller, agent_id: Id, settings: Option<Hosting>) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let agent = host_in(caller, &tx, agent_id, settings).await?;
    tx.commit().await.map(|()| agent)
}

/// Registers an agent and hosts it, or does neither.
pub async fn add(caller: &Caller, input: RegisterAgentInput, settings: Hosting) -> Result<agent::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let id = agents::register_in(caller, &tx, input).await?.id;
    let agent = host_in(caller, &tx, id, Some(settings)).await?;
    tx.commit().await.map(|()| agent)
}

pub async fn host_in(
    caller: &Caller,
    tx: &Tx,
    agent_id: Id,
    settings: Option<Hosting>,
) -> Result<agent::Model> {
    let agent: agent::Model = caller.fetch(tx, agent_id).await?;
    let known = hosting::Entity::find_by_id(agent_id).one(tx).await?;
    caller.require_version_of(tx, known.as_ref().map(|known| (agent_id, known))).await?;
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
            let home = db::get(tx, agent.supervisor_id).await?;
            check(tx, settings, &home).await?;
            require_grants(caller, &home, &settings.tools, &before.unwrap_or_default().tools)?;
            db::put(tx, &hosting::Model { id: agent_id, settings: JsonText(settings.clone()) }).await?;
        }
        None => _ = hosting::Entity::delete_by_id(agent_id).exec(tx).await?,
    }
    tx.record("updated", &With { record: &agent, more: json!({"hosting": settings}) });
    Ok(agent)
}

/// A model may be named before it exists, so that a file can be applied first.
async fn check(tx: &Tx, Hosting { prompt, model, tools }: &Hosting, home: &supervisor::Model) -> Result<()> {
    let limits = &tx.config.limits;
    prompt.clone().map(|prompt| limits.required_text("prompt", prompt)).transpose()?;
    model.clone().map(|model| limits.name("model", model)).transpose()?;
    check_list(tx, "tools", tools)?;
    for name in tools {
        catalog::source(tx, &tx.config, name, home).await?;
    }
    Ok(())
}

/// The admin of a subtree may give an agent an MCP server of the config file only where that is granted. What it `had` may stay.
fn require_grants(caller: &Caller, home: &supervisor::Model, tools: &[String], had: &[String]) -> Result<()> {
    for tool in tools.iter().filter(|tool| caller.scope.is_some() && !toolbox::grants(had, tool)) {
        let name = tool.split_once('/').map_or(tool.as_str(), |(server, _)| server);
        if caller.config.mcp_servers.get(name).is_some_and(|server| !server.grant.covers(home)) {
            return Err(Error::forbidden(format!(
                "the MCP server `{name}` is not granted to this subtree; ask an admin of the whole server"
            )));
        }
    }
    Ok(())
}

fn check_list(tx: &Tx, field: &str, names: &[String]) -> Result<()> {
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
