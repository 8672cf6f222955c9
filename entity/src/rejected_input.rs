//! Counts of input that could not be taken, by sender and cause.

use crate::prelude::*;

stored_enum! {
    /// What an integration sends.
    InputKind {
        /// Events.
        Event,
        /// Checks of tool calls and model calls.
        Check,
        /// OpenTelemetry's spans.
        Span,
        /// Alerts from Prometheus or Alertmanager.
        Alert,
        /// Claude Code's hooks.
        Hook,
        /// The tools that an MCP server lists through the gateway.
        McpTool,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "rejected_inputs")]
pub struct Model {
    /// Of the source, the kind, and the cause without its numbers.
    #[sea_orm(primary_key, auto_increment = false)]
    pub digest: String,
    /// The key of the token or user that sent it.
    pub source: String,
    pub sender: String,
    /// The sender's scope.
    pub supervisor_id: Option<SupervisorId>,
    pub kind: InputKind,
    pub cause: String,
    pub count: i64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
