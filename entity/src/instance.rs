//! The processes or pods of an agent.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "instances")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: InstanceId,
    pub agent_id: AgentId,
    pub name: String,
    /// The `data.pid` of its last heartbeat.
    pub pid: Option<i64>,
    pub created_at: Timestamp,
    pub last_seen_at: Timestamp,
    /// It is live until then. Each sign of life moves this on; signing off moves it to the present.
    pub expires_at: Timestamp,
    /// When it last asked for commands.
    pub last_polled_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
