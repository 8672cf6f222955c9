//! The latest alerts of each group.

use std::collections::BTreeMap;

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "alerts")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AlertId,
    pub group_id: AlertGroupId,
    pub agent_id: Option<AgentId>,
    pub severity: crate::alert_group::Severity,
    pub summary: Option<String>,
    pub labels: JsonText<BTreeMap<String, String>>,
    pub policy_id: Option<PolicyId>,
    /// That of the event that it was raised on.
    pub conversation: Option<String>,
    /// That event's place among its agent's.
    pub event_number: Option<i64>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
