//! Which policies bind which subtrees. Ended rows stay, with the revisions between which they held.

use std::collections::BTreeMap;

use crate::prelude::*;

stored_enum! {
/// Whether an assigned policy acts.
AssignmentMode {
/// It acts.
Enforce,
/// It records what it would have done, and does nothing.
Shadow,
}
}

/// Which agents of a subtree are meant. An agent must meet all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub team_id: Option<TeamId>,
    pub labels: BTreeMap<String, String>,
}

impl Selector {
    pub fn selects(&self, team_id: Option<TeamId>, labels: &BTreeMap<String, String>) -> bool {
        self.team_id.is_none_or(|wanted| team_id == Some(wanted))
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "assignments")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AssignmentId,
    pub policy_id: PolicyId,
    pub supervisor_id: SupervisorId,
    pub priority: i32,
    pub mode: AssignmentMode,
    #[serde(flatten)]
    pub selector: JsonText<Selector>,
    /// The subtree of whoever assigned it; `None` is the whole server.
    #[serde(skip)]
    pub authority: Option<SupervisorId>,
    #[serde(skip)]
    pub from_revision: i64,
    #[serde(skip)]
    pub until_revision: Option<i64>,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
