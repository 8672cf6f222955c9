//! Questions to a person, each about one exact thing.

use crate::prelude::*;

stored_enum! {
/// What an approval is about.
ApprovalKind { Intervention }
}

stored_enum! {
/// Where an approval stands. One that expires is REJECTED.
ApprovalStatus { Pending, Approved, Rejected }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "approvals")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Id,
    pub kind: ApprovalKind,
    pub subject_id: Id,
    pub supervisor_id: Id,
    pub agent_id: Option<Id>,
    pub summary: String,
    pub reason: String,
    pub evidence: JsonText<Vec<String>>,
    pub requested_by: String,
    pub status: ApprovalStatus,
    pub expired: bool,
    pub expires_at: Timestamp,
    pub decided_by: Option<String>,
    pub decided_at: Option<Timestamp>,
    pub comment: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
