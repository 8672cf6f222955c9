//! Tokens that stand for another token, but only to report and check as one agent. `wrap` gives one to its program.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "reporting_tokens")]
pub struct Model {
    /// The hash of the token that it stands for, which may be the preset admin token.
    #[sea_orm(primary_key, auto_increment = false)]
    pub parent_hash: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent: String,
    pub secret_hash: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
