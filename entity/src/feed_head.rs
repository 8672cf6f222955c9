//! One row that holds the feed's last cursor and hash. Locking it puts appends in commit order.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "feed_head")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    pub seq: i64,
    pub hash: String,
    /// The last entry that has been pruned, from which the chain now starts.
    pub pruned_seq: i64,
    pub pruned_hash: String,
    /// Tells the database that the feed was written in from a copy of it.
    pub storage: Option<String>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
