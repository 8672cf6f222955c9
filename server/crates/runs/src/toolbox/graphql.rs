//! GraphQL types and resolvers for the tool catalog.

use async_graphql::{Context, Enum, Object, Result, SimpleObject};
use watchbill_base::{
    api::{caller, editor},
    auth::{Caller, Permission},
    edits::{EditVersion, Editable},
    error::Error,
};
use watchbill_entity::{
    SupervisorId, ToolId,
    tool::{self, ToolProtocol, ToolSettings},
};
use watchbill_macros::boxed_resolvers;

use super::{
    ToolListing, Toolbox,
    catalog::{self, Source},
};

/// Where a tool comes from.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
enum ToolKind {
    /// Every server has it.
    BuiltIn,
    /// The program that embeds the server has written it.
    Rust,
    /// An HTTP endpoint.
    Http,
    /// An MCP server, which has tools of its own.
    Mcp,
}

/// Something that a hosted agent can list among its tools.
#[derive(SimpleObject)]
#[graphql(name = "Tool")]
struct CatalogEntry {
    /// Null for one that was not added through the API, and cannot be changed through it.
    id: Option<ToolId>,
    /// Unique on the server.
    name: String,
    /// Where it comes from.
    kind: ToolKind,
    /// What it does.
    description: Option<String>,
    /// Only agents in this subtree may have it; null is the whole server.
    supervisor_id: Option<SupervisorId>,
    /// For one with an id. Pass it as `basedOn` with an update.
    edit_version: Option<EditVersion>,
    /// For one with an id. Admins only.
    settings: Option<ToolSettings>,
}

impl CatalogEntry {
    fn preconfigured((name, source): (&str, Source)) -> Self {
        let (kind, description) = match &source {
            Source::BuiltIn(tool) => (ToolKind::BuiltIn, Some(tool.description())),
            Source::Custom(tool) => (ToolKind::Rust, Some(tool.description())),
            Source::Http(_) | Source::Mcp(_) => (ToolKind::Mcp, None),
        };
        let description = description.map(str::to_owned);
        Self {
            id: None,
            edit_version: None,
            name: name.to_owned(),
            kind,
            description,
            supervisor_id: None,
            settings: None,
        }
    }

    fn stored(caller: &Caller, tool: tool::Model) -> Self {
        Self {
            id: Some(tool.id),
            edit_version: caller.require(Permission::Administer).is_ok().then(|| tool.edit_version()),
            name: tool.name,
            kind: if tool.settings.protocol == ToolProtocol::Mcp { ToolKind::Mcp } else { ToolKind::Http },
            description: tool.settings.description.clone(),
            supervisor_id: tool.supervisor_id,
            settings: caller.require(Permission::Administer).is_ok().then_some(tool.settings.0),
        }
    }
}

/// What a name gives an agent.
#[derive(SimpleObject)]
struct ToolCheck {
    /// The names that policies match.
    tools: Vec<String>,
    /// A sentence on each thing that cannot be used as it is, and on what is done about it.
    faults: Vec<String>,
}

#[derive(Default)]
pub struct ToolQuery;

#[boxed_resolvers]
#[Object]
impl ToolQuery {
    /// The tools that agents in the caller's subtree may be given, by name.
    async fn tools(&self, ctx: &Context<'_>) -> Result<Vec<CatalogEntry>> {
        let stored = catalog::stored(caller(ctx))
            .await?
            .into_iter()
            .map(|tool| CatalogEntry::stored(caller(ctx), tool));
        let mut tools: Vec<_> = stored
            .chain(catalog::preconfigured(&caller(ctx).app.config).map(CatalogEntry::preconfigured))
            .collect();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tools)
    }
}

#[derive(Default)]
pub struct ToolMutation;

#[boxed_resolvers]
#[Object]
impl ToolMutation {
    /// Adds a tool, or replaces the one with its name. Admins only.
    async fn save_tool(
        &self,
        ctx: &Context<'_>,
        name: String,
        #[graphql(desc = "Its owner. The default is the one it has, or else the caller's scope.")]
        supervisor_id: Option<SupervisorId>,
        settings: ToolSettings,
        based_on: Option<EditVersion>,
    ) -> Result<CatalogEntry> {
        Ok(CatalogEntry::stored(
            caller(ctx),
            catalog::save(&editor(ctx, based_on), name, supervisor_id, settings).await?,
        ))
    }

    /// Deletes a tool. Runs of agents that still list it warn that it is left out.
    async fn delete_tool(&self, ctx: &Context<'_>, id: ToolId) -> Result<ToolId> {
        Ok(catalog::delete(caller(ctx), id).await.map(|()| id)?)
    }

    /// Lists what a tool gives, which for an MCP server means connecting to it. It calls nothing. Admins only.
    async fn check_tool(&self, ctx: &Context<'_>, name: String) -> Result<ToolCheck> {
        let caller = caller(ctx);
        caller.require(Permission::Administer)?;
        let declared = catalog::preconfigured(&caller.app.config)
            .find(|(known, _)| *known == name)
            .map(|(_, source)| source);
        let source = match declared {
            Some(source) => source,
            None => {
                let tool = catalog::find_stored(&caller.app.db, &name).await?;
                let tool = tool.ok_or_else(|| Error::not_found(format!("no tool is named `{name}`")))?;
                caller.require_scope(&caller.app.db, tool.supervisor_id).await?;
                catalog::source_from_settings(&caller.app.config, &tool.settings)?
            }
        };
        let mut listing = ToolListing::default();
        ctx.data::<Toolbox>()?.describe(&name, source, &mut listing).await;
        listing.faults.extend(listing.tools.iter().filter_map(|tool| {
            let (keyword, _) = watchbill_llm::wire::flatten_root(tool.schema.source())?;
            Some(format!(
                "The schema of {} has `{keyword}` at its root, which providers refuse. Models are shown one object with all its properties, and their calls are checked against the schema as it is.",
                tool.identity
            ))
        }));
        Ok(ToolCheck {
            tools: listing.tools.into_iter().map(|tool| tool.identity).collect(),
            faults: listing.faults,
        })
    }
}
