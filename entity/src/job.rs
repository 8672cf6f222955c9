//! Work that is due now or later. A row is deleted in the transaction that does its work.

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "jobs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: JobId,
    pub kind: String,
    pub payload: JsonText<serde_json::Value>,
    /// A node runs one job of a lane at a time.
    pub lane: Option<AnyId>,
    /// When it is next due. Claiming it moves this to the end of the lease.
    pub run_at: Timestamp,
    /// Raised by each claim, so it fences out a worker whose lease has passed on.
    pub attempts: i32,
    pub last_error: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
