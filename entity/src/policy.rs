//! Policies, each with a copy of its latest version.

use crate::prelude::*;

stored_enum! {
/// What a policy is for.
#[graphql(remote = "watchbill_policy::PolicyType")]
PolicyType { Intervention, Coordination, Escalation, Learning, Guard, IntentGuard, Routing, Sequencing, Playbook, AgentApproval, OutputFormatter }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "policies")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PolicyId,
    pub name: String,
    /// Its owner; `None` is the whole server.
    pub supervisor_id: Option<SupervisorId>,
    pub version: i32,
    pub policy_type: PolicyType,
    pub description: Option<String>,
    pub definition: JsonText<serde_json::Value>,
    pub variables: JsonText<serde_json::Value>,
    pub source: String,
    pub is_active: bool,
    pub effectiveness_score: f64,
    pub total_evaluations: i32,
    pub successful_evaluations: i32,
    pub created_by: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// A deleted policy keeps its row and versions, under another name, since they explain past decisions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
