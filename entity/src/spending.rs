//! What an agent has spent in a day. The counts are floats, which no sum can overflow.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "spending")]
pub struct Model {
    /// Its start in UTC as microseconds, by the time of receipt.
    #[sea_orm(primary_key, auto_increment = false)]
    pub day: i64,
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    pub cost: f64,
    pub tokens: f64,
    /// Those of `tokens` whose model had no price.
    pub unpriced_tokens: f64,
    /// The part of `cost` that stands for them.
    pub estimated_cost: f64,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
