//! Checkpoints of policy windows. Each can be made again from the events, so any may be deleted.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "window_slices")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    /// The digest of what the windows track.
    #[sea_orm(primary_key, auto_increment = false)]
    pub spec: String,
    /// The number of the last event that it covers. Every slice covers as many numbers.
    #[sea_orm(primary_key, auto_increment = false)]
    pub last_number: i64,
    pub last_received_at: Timestamp,
    /// A `HistorySlice`, as JSON.
    pub changes: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
