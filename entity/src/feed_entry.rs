//! The ordered record of changes: the audit log, and the source of subscriptions.

use crate::prelude::*;

stored_enum! {
/// The kind of record that a change concerns.
Topic { Agent, AlertGroup, Approval, Assignment, Budget, Call, Channel, Conversation, Cycle, Data, Halt, Intervention, Model, Policy, Price, Proposal, Roadmap, Run, Silence, Supervisor, Task, Team, Token, Tool, User }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "feed_entries")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub seq: i64,
    pub at: Timestamp,
    pub topic: Topic,
    pub action: String,
    pub subject_id: AnyId,
    /// `None` for changes to the whole server.
    pub supervisor_id: Option<SupervisorId>,
    pub actor: String,
    pub actor_id: Option<AnyId>,
    /// The record after the change, as JSON. The chain covers its digest, so it can be erased.
    pub payload: Option<String>,
    pub payload_digest: String,
    pub hash: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
