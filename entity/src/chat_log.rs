//! The content of imported conversations. It is kept apart from events, so that no window, budget or alert sees it.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "chat_logs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub name: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    pub imported_at: Timestamp,
    /// A line of a file of chat logs, masked. Its outcome and labels are in the conversation's row, and not here.
    pub log: JsonText<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
