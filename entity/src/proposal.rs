//! Changes to policies that were put forward with a backtest, by learning or by a person.

use crate::prelude::*;

stored_enum! {
/// Where a proposal stands.
ProposalStatus { Pending, Applied, Rejected }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "proposals")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: ProposalId,
    pub policy_name: String,
    /// `None` until a new policy has been saved.
    pub policy_id: Option<PolicyId>,
    /// The policy's owner; `None` is the whole server.
    pub supervisor_id: Option<SupervisorId>,
    /// The version that it changes.
    pub base_version: Option<i32>,
    /// The version that it became.
    pub version: Option<i32>,
    /// Where a new policy is to be assigned, in shadow mode.
    pub shadow_under: Option<SupervisorId>,
    pub source: String,
    pub summary: String,
    pub backtest: JsonText<watchbill_policy::backtest::Report>,
    pub status: ProposalStatus,
    pub approval_id: Option<ApprovalId>,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
