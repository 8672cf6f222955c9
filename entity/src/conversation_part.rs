//! Which events a conversation has. A row lists those that were given their keys together.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "conversation_parts")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub name: String,
    pub agent_id: AgentId,
    pub first_number: i64,
    pub last_number: i64,
    pub last_at: Timestamp,
    /// The events' places among their agent's, in any order.
    pub numbers: JsonText<Vec<i64>>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
