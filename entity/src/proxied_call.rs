//! The tool calls that the proxy has let through, so that a result or a second check finds the call's own check.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "proxied_calls")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AnyId,
    pub check_id: String,
    /// A keyed digest of the agent, the conversation and the provider's id for the call.
    pub call_key: String,
    pub tool: String,
    /// Of the tool and the arguments that were allowed.
    pub digest: String,
    /// A keyed digest of the agent and those arguments, until the call has a result or a second check.
    pub open_key: Option<String>,
    pub allowed_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
