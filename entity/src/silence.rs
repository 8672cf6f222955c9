//! Times during which some alerts tell nobody.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "silences")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SilenceId,
    pub supervisor_id: SupervisorId,
    pub alert_name: Option<String>,
    pub agent_id: Option<AgentId>,
    pub team_id: Option<TeamId>,
    pub labels: JsonText<std::collections::BTreeMap<String, String>>,
    pub reason: String,
    pub starts_at: Timestamp,
    pub expires_at: Timestamp,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
