//! Resolves tool names, and manages the tools that are added through the API.

use std::{sync::Arc, time::Duration};

use reqwest::Method;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    config::{self, Config, Limits, McpServer},
    db::{self, Lock, Tx},
    error::{Error, Result},
    tool::Tool,
    validate,
};
use watchbill_entity::{
    Id, JsonText, SupervisorId, ToolId, agent, supervisor,
    tool::{self, Column, ToolProtocol, ToolSettings},
};

use super::{DELEGATE_PREFIX, ToolDefinition, built_in::BuiltIn, http::Endpoint, split_identity};

pub enum Source {
    BuiltIn(BuiltIn),
    Custom(Arc<dyn Tool>),
    Http(Endpoint),
    Mcp(McpServer),
}

/// The tools that are not in the database: built-in tools, Rust tools, and the config file's MCP servers. No
/// supervisor owns them.
pub fn preconfigured(config: &Config) -> impl Iterator<Item = (&str, Source)> {
    let built_in = BuiltIn::ALL.into_iter().map(|(name, tool)| (name, Source::BuiltIn(tool)));
    let custom = config.tools.iter().map(|tool| (tool.name(), Source::Custom(tool.clone())));
    built_in
        .chain(custom)
        .chain(config.mcp_servers.iter().map(|(name, server)| (&**name, Source::Mcp(server.clone()))))
}

pub fn check_preconfigured(config: &Config) -> anyhow::Result<()> {
    for (place, (name, _)) in preconfigured(config).enumerate() {
        check_name(&Limits::default(), name)
            .map_err(|fault| anyhow::anyhow!("the tool `{name}`: {fault}"))?;
        anyhow::ensure!(
            preconfigured(config).take(place).all(|(other, _)| other != name),
            "two tools are named `{name}`"
        );
    }
    Ok(())
}

fn check_name(limits: &Limits, name: &str) -> Result<String> {
    if name.contains('/') || name.starts_with(DELEGATE_PREFIX) {
        return Err(Error::invalid("name", format!("must not hold `/` or start with `{DELEGATE_PREFIX}`")));
    }
    limits.name("name", name.to_owned())
}

pub async fn find_stored(db: &impl ConnectionTrait, name: &str) -> Result<Option<tool::Model>> {
    Ok(tool::Entity::find().filter(Column::Name.eq(validate::storable_text(name))).one(db).await?)
}

/// Resolves one name in the tool list of an agent under the supervisor `home`.
pub async fn source(
    db: &impl ConnectionTrait,
    config: &Config,
    name: &str,
    home: &supervisor::Model,
) -> Result<Source> {
    let (first, member) = split_identity(name);
    let declared = preconfigured(config).find(|(known, _)| *known == first).map(|(_, source)| source);
    let source = match declared {
        Some(source) => source,
        None => match find_stored(db, first).await?.filter(|tool| home.is_within(tool.supervisor_id)) {
            Some(tool) => source_from_settings(config, &tool.settings)?,
            None => return Err(unknown_tool_error(db, first).await?),
        },
    };
    match (&source, member) {
        (Source::Mcp(_), _) | (_, None) => Ok(source),
        _ => Err(Error::invalid("tools", format!("name `{name}`, but `{first}` is no MCP server"))),
    }
}

async fn unknown_tool_error(db: &impl ConnectionTrait, name: &str) -> Result<Error> {
    let agent =
        agent::Entity::find().filter(agent::Column::Name.eq(validate::storable_text(name))).one(db).await?;
    let what = match agent {
        Some(_) => {
            "an agent. Agents cannot call agents, which could make a cycle; make it a supervisor's delegate"
        }
        None => "no tool of this supervisor, an ancestor or the server",
    };
    Ok(Error::invalid("tools", format!("name `{name}`, which is {what}")))
}

/// Validates a stored tool's settings, and converts them to a source that can be called.
pub(super) fn source_from_settings(config: &Config, settings: &ToolSettings) -> Result<Source> {
    let url = watchbill_llm::catalog::parse_url("url", &config.limits.text("url", settings.url.clone())?)?;
    let secret = settings.secret.as_ref().map(|name| config.secret_for(config::TOOL_SECRETS, name));
    let token = secret.transpose().map_err(|rule| Error::invalid("secret", rule))?.map(str::to_owned);
    let timeout =
        Duration::from_secs(validate::within("timeout_seconds", settings.timeout_seconds, 1..=3600)?.into());
    let description =
        config.limits.optional_text("description", settings.description.clone())?.unwrap_or_default();
    let method = match settings.protocol {
        ToolProtocol::Post => Method::POST,
        ToolProtocol::Get => Method::GET,
        ToolProtocol::Mcp if settings.parameters.is_some() => {
            return Err(Error::invalid("parameters", "are not for an MCP server, which lists its own"));
        }
        ToolProtocol::Mcp => {
            let secret = settings.secret.clone();
            let read_only = settings.read_only;
            return Ok(Source::Mcp(McpServer {
                url: Some(url),
                secret,
                timeout,
                read_only,
                ..McpServer::default()
            }));
        }
    };
    let parameters = settings.parameters.clone().unwrap_or_else(|| json!({}));
    let is_read_only = settings.read_only || method == Method::GET;
    Ok(Source::Http(Endpoint { method, url, description, parameters, token, is_read_only, timeout }))
}

/// The stored tools that agents in the caller's subtree may be given.
pub async fn stored(caller: &Caller) -> Result<Vec<tool::Model>> {
    caller.require(Permission::Read)?;
    let usable = Subtree(caller.scope).holds_or_inherits(&caller.app.db, Column::SupervisorId).await?;
    Ok(tool::Entity::find().filter(usable).order_by_asc(Column::Name).all(&caller.app.db).await?)
}

pub async fn save(
    caller: &Caller,
    name: String,
    owner: Option<SupervisorId>,
    settings: ToolSettings,
) -> Result<tool::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let tool = save_in(caller, &tx, name, owner, settings).await?;
    tx.commit().await.map(|()| tool)
}

/// Adds a tool, or replaces the one with the same name. A replaced tool keeps its owner unless another is given.
pub async fn save_in(
    caller: &Caller,
    tx: &Tx,
    name: String,
    owner: Option<SupervisorId>,
    settings: ToolSettings,
) -> Result<tool::Model> {
    let name = check_name(&tx.config.limits, &name)?;
    if preconfigured(&tx.config).any(|(known, _)| known == name) {
        return Err(Error::duplicate("name", format!("the server has a tool of its own named `{name}`")));
    }
    let known = find_stored(tx, &name).await?;
    let supervisor_id = match &known {
        Some(known) => {
            caller.require_scope(tx, known.supervisor_id).await?;
            caller.scope_to_grant(tx, owner.or(known.supervisor_id)).await?
        }
        None => caller.scope_to_grant(tx, owner).await?,
    };
    caller.require_version_for_upsert(tx, known.as_ref().map(|known| (known.id, known))).await?;
    if let Some(known) =
        known.as_ref().filter(|known| (known.supervisor_id, &*known.settings) == (supervisor_id, &settings))
    {
        return Ok(known.clone());
    }
    // Otherwise the admin of one subtree could send another subtree's secret to any URL.
    if settings.secret.is_some() && caller.scope.is_some() {
        return Err(Error::forbidden("only an admin of the whole server may save a tool that has a secret"));
    }
    if let Source::Http(endpoint) = source_from_settings(&tx.config, &settings)? {
        let parameters = validate::bounded_json("parameters", endpoint.parameters)?;
        ToolDefinition::new(&name, "", parameters)
            .map_err(|fault| Error::invalid("parameters", format!("are a schema that {fault}")))?;
    }
    let id = known.map_or_else(Id::generate, |known| known.id);
    let tool = tool::Model { id, name, supervisor_id, settings: JsonText(settings), updated_at: tx.now };
    db::put(tx, &tool).await?;
    tx.record("saved", &tool);
    Ok(tool)
}

pub async fn delete(caller: &Caller, id: ToolId) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    delete_in(caller, &tx, id).await?;
    tx.commit().await
}

pub async fn delete_in(caller: &Caller, tx: &Tx, id: ToolId) -> Result<()> {
    let tool: tool::Model = caller.fetch(tx, id).await?;
    tool::Entity::delete_by_id(id).exec(tx).await?;
    tx.record("deleted", &tool);
    Ok(())
}
