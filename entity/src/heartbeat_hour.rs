//! What is left of an hour's plain heartbeats.

use std::collections::BTreeMap;

use crate::prelude::*;

pub const HOUR_MICROS: i64 = 3_600_000_000;

/// The `hour` that a moment lies in.
pub fn of(at: Timestamp) -> i64 {
    at.as_micros().div_euclid(HOUR_MICROS)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub count: u64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "heartbeat_hours")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    /// Hours since 1970.
    #[sea_orm(primary_key, auto_increment = false)]
    pub hour: i64,
    pub count: i64,
    pub metrics: JsonText<BTreeMap<String, Spread>>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
