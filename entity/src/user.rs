//! People who sign in.

use crate::prelude::*;

stored_enum! {
/// What a user or token may do.
Role {
/// Reads.
Viewer,
/// Also reads content, the audit log, users and tokens. Changes nothing.
Auditor,
/// Reads content, runs supervisors, teams and agents, and asks for interventions.
Operator,
/// Also approves interventions, and manages policies, users and tokens.
Admin,
/// Reports events and takes commands, and nothing else. For tokens only.
Agent,
}
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "users")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: UserId,
    pub username: String,
    #[serde(skip)]
    pub password_hash: String,
    /// For one who signs in through OpenID Connect, and has no password.
    pub identity: Option<String>,
    pub role: Role,
    pub supervisor_id: Option<SupervisorId>,
    /// In lower case. A policy may ask for approval by a group.
    pub groups: JsonText<Vec<String>>,
    pub disabled: bool,
    /// Their member id in Slack, under which they may press its buttons.
    pub slack_user_id: Option<String>,
    /// Whether their identity provider gave them no role when they last tried to sign in.
    #[serde(skip)]
    pub refused_by_provider: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Role {
    pub fn may_decide(self) -> bool {
        matches!(self, Self::Operator | Self::Admin)
    }
}

impl Model {
    pub fn is_shut_out(&self) -> bool {
        self.disabled || self.refused_by_provider
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
