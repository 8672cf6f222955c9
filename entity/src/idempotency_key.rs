//! The `Idempotency-Key`s of the last day's requests that changed something.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "idempotency_keys")]
pub struct Model {
    /// Of the key and whoever sent it.
    #[sea_orm(primary_key, auto_increment = false)]
    pub digest: String,
    pub used_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
