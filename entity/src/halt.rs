//! Orders to deny every check in a subtree.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "halts")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: HaltId,
    /// `None` is the whole server.
    pub supervisor_id: Option<SupervisorId>,
    /// `None` is every tool.
    pub tool: Option<String>,
    pub reason: Option<String>,
    /// The subtree of whoever imposed it; `None` is the whole server.
    #[serde(skip)]
    pub authority: Option<SupervisorId>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub lifted_by: Option<String>,
    pub lifted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
