//! API tokens. Only a hash of the secret is kept.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "tokens")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: TokenId,
    pub name: String,
    #[serde(skip)]
    pub secret_hash: String,
    pub role: crate::user::Role,
    pub supervisor_id: Option<SupervisorId>,
    pub can_approve: bool,
    /// The name of the one agent that an AGENT token acts for.
    pub agent: Option<String>,
    pub fleet: bool,
    /// The person behind it, however many tokens lie between. `None` if it goes back to the preset admin token.
    pub owner_id: Option<UserId>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    /// When its present secret was last used, to the minute.
    pub last_used_at: Option<Timestamp>,
    pub rotated_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
