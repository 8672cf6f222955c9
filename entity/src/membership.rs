//! Agents' times in teams. A row outlives its team.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "memberships")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: MembershipId,
    pub team_id: TeamId,
    pub team_name: String,
    pub supervisor_id: SupervisorId,
    pub agent_id: AgentId,
    pub role: crate::team::TeamRole,
    pub metadata: JsonText<serde_json::Value>,
    pub joined_at: Timestamp,
    pub left_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
