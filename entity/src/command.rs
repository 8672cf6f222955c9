//! The steps of interventions, one for each instance that must act.

use crate::intervention::{ActionDetails, InterventionType};

use crate::prelude::*;

stored_enum! {
/// Where a command stands.
CommandStatus {
/// No executor has collected it.
Pending,
/// An executor holds it.
Delivered,
/// Its executor reported success.
Succeeded,
/// Its executor reported failure.
Failed,
/// It timed out, and will not be delivered again.
Withdrawn,
}
}

impl CommandStatus {
    pub const OPEN: [Self; 2] = [Self::Pending, Self::Delivered];
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "commands")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: CommandId,
    pub intervention_id: InterventionId,
    pub agent_id: AgentId,
    /// `None` until an executor collects it, if the agent had no live instance.
    pub instance: Option<String>,
    pub intervention_type: InterventionType,
    pub reason: String,
    pub action_details: JsonText<ActionDetails>,
    pub status: CommandStatus,
    /// The credential that holds the lease.
    #[serde(skip)]
    pub holder: Option<String>,
    pub leased_until: Option<Timestamp>,
    pub delivered_at: Option<Timestamp>,
    pub message: Option<String>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
