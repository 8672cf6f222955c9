//! Groups of agents under one supervisor.

use crate::prelude::*;

stored_enum! {
/// An agent's place in its team.
TeamRole { Lead, Member, Trainee }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "teams")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: TeamId,
    pub supervisor_id: SupervisorId,
    pub name: String,
    pub description: Option<String>,
    pub objective: Option<String>,
    pub config: JsonText<serde_json::Value>,
    pub member_count: i32,
    #[serde(flatten)]
    pub coherence: JsonText<watchbill_policy::vitals::Coherence>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
