//! What one channel is to be told of one happening.

use crate::prelude::*;

/// A notification, as a webhook receives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    #[serde(rename = "type")]
    pub happening: Happening,
    pub severity: crate::alert_group::Severity,
    pub subject_id: AnyId,
    pub title: String,
    pub detail: Option<String>,
    pub link: String,
    /// Only for a channel that includes arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<serde_json::Value>,
    /// A digest's five parts, as plain text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Happening {
    #[serde(rename = "alert.opened")]
    AlertOpened,
    #[serde(rename = "alert.worsened")]
    AlertWorsened,
    #[serde(rename = "alert.escalated")]
    AlertEscalated,
    #[serde(rename = "alert.acknowledged")]
    AlertAcknowledged,
    #[serde(rename = "alert.resolved")]
    AlertResolved,
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.escalated")]
    ApprovalEscalated,
    #[serde(rename = "approval.decided")]
    ApprovalDecided,
    #[serde(rename = "intervention.failed")]
    InterventionFailed,
    #[serde(rename = "intervention.settled")]
    InterventionSettled,
    #[serde(rename = "policy.notified")]
    PolicyNotified,
    #[serde(rename = "digest.ready")]
    DigestReady,
    #[serde(rename = "cycle.failed")]
    CycleFailed,
    #[serde(rename = "cycle.recovered")]
    CycleRecovered,
    #[serde(rename = "test")]
    Test,
}

impl Happening {
    /// Whether it only makes sense to those who heard the beginning.
    pub fn is_follow_up(self) -> bool {
        use Happening::{
            AlertAcknowledged, AlertResolved, ApprovalDecided, CycleRecovered, InterventionSettled,
        };
        matches!(
            self,
            AlertAcknowledged | AlertResolved | ApprovalDecided | InterventionSettled | CycleRecovered
        )
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "notices")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: NoticeId,
    pub channel_id: ChannelId,
    pub subject_id: AnyId,
    pub body: JsonText<Notice>,
    /// Whether it only makes sense to those who heard the beginning.
    pub is_follow_up: bool,
    /// `None` while it waits to be sent with others.
    pub delivery_id: Option<DeliveryId>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
