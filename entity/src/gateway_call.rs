//! The held calls of the MCP gateway and the model proxy, from when they are held until a client has had their outcome.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "gateway_calls")]
pub struct Model {
    /// Of the token, agent, tool and arguments.
    #[sea_orm(primary_key, auto_increment = false)]
    pub digest: String,
    pub check_id: String,
    /// The node that has the newest request for it.
    pub node: Option<NodeId>,
    /// When retention first came across it.
    pub noticed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
