//! What the built-in memory tools keep.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "notes")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RunStepId,
    pub supervisor_id: SupervisorId,
    /// As in the run that saved it.
    pub owner: String,
    pub collection: String,
    pub text: String,
    /// The text as it is searched.
    pub folded: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
