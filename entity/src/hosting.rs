//! What makes an agent hosted. A row has its agent's id.

use crate::prelude::*;

settings! {
    /// The model and tools of an agent that the server runs itself.
    Hosting, "HostingInput" {
        /// Its system prompt. The default is made from its description and capabilities.
        prompt: Option<String>,
        /// The default is its supervisor's.
        model: Option<String>,
        /// The only tools that it has. An MCP server's name gives all of its tools, and `server/tool` one.
        tools: Vec<String>,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "hostings")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AgentId,
    pub settings: JsonText<Hosting>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
