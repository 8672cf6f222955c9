//! Requests to channels, and how each went.

use crate::prelude::*;

stored_enum! {
    /// Where a delivery stands.
    DeliveryStatus {
        /// It will be tried, or tried again.
        Pending,
        /// The receiver answered 2xx.
        Delivered,
        /// It has been given up.
        Failed,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "deliveries")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: DeliveryId,
    pub channel_id: ChannelId,
    /// The command that it carries, to an executor.
    pub command_id: Option<CommandId>,
    pub summary: String,
    /// Without any secret: those are added as it is sent.
    #[serde(skip)]
    pub body: JsonText<serde_json::Value>,
    pub status: DeliveryStatus,
    pub attempts: i32,
    pub response_status: Option<i32>,
    pub error: Option<String>,
    pub next_attempt_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
