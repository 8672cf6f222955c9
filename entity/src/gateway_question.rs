//! Questions that an MCP server has put to a gateway client. The client's answer may reach any node, and passes
//! through this table to the node that is making the call.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "gateway_questions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AnyId,
    /// A digest of the token, agent and server that may answer.
    pub owner: String,
    /// Encrypted.
    pub answer: Option<String>,
    /// What the request that brought the answer is to be told, encrypted.
    pub reply: Option<String>,
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
