//! The HTTP endpoints and MCP servers that were added through the API.

use crate::prelude::*;

stored_enum! {
    /// How a tool is reached.
    #[derive(Default)]
    ToolProtocol {
        /// The arguments are posted as JSON.
        #[default]
        Post,
        /// The arguments are the query of a GET, which is taken to change nothing.
        Get,
        /// An MCP server, over streamable HTTP. It lists its own tools.
        Mcp,
    }
}

settings! {
    /// Where a tool is, and what it takes.
    ToolSettings, "ToolSettingsInput" {
        /// How it is reached.
        protocol: ToolProtocol,
        /// Its address.
        url: String,
        /// What the model is told that it does.
        description: Option<String>,
        /// A JSON Schema of its arguments. An MCP server has none.
        parameters: Option<serde_json::Value>,
        /// The name of a secret to send as a bearer token. It must start with `TOOL_`.
        secret: Option<String>,
        /// Whether it changes nothing, so that nobody is asked about a call that got no answer.
        read_only: bool,
        /// 1 to 3600.
        timeout_seconds: u32 = 60,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "tools")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: ToolId,
    pub name: String,
    /// Only agents in this subtree may have it; `None` is the whole server.
    pub supervisor_id: Option<SupervisorId>,
    pub settings: JsonText<ToolSettings>,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
