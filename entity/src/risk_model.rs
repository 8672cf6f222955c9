//! What has been learned from conversations' outcomes. It can be learned again, so its one row may be deleted.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "risk_model")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    pub trained_at: Timestamp,
    /// The earliest time to train again.
    pub rests_until: Timestamp,
    /// The rest is JSON, for the model of whole conversations and for the one that scores before a call.
    pub accuracy: String,
    pub before_call_accuracy: String,
    pub weights: String,
    pub before_call_weights: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
