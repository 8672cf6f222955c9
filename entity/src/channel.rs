//! Where a supervisor's notifications and commands are sent.

use crate::prelude::*;

stored_enum! {
    /// What is at the other end of a channel.
    ChannelType {
        /// Takes notifications as Standard Webhooks. Its secret is the signing key.
        Webhook,
        /// A Slack incoming webhook. Its secret is the address.
        Slack,
        /// The Events API v2. Its secret is the routing key.
        Pagerduty,
        /// Takes commands as Standard Webhooks, for agents that have no executor of their own.
        Executor,
        /// An outside monitor that expects a regular request. Its secret, if any, is the address.
        Ping,
    }
}

stored_enum! {
    /// What a notification is about.
    NoticeKind {
        /// An alert group.
        Alert,
        /// An alert group or an approval that has come up from below.
        Escalation,
        /// A question for a person, and its answer.
        Approval,
        /// An intervention that failed.
        Intervention,
        /// A policy's `notify` action.
        Policy,
        /// A cycle's digest, or its failure. It is sent whatever the channel's least severity.
        Digest,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "channels")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: ChannelId,
    pub supervisor_id: SupervisorId,
    pub name: String,
    pub channel_type: ChannelType,
    /// Never shown whole, since some addresses are credentials.
    #[serde(skip)]
    pub url: Option<String>,
    /// The name of its secret.
    pub secret: Option<String>,
    pub min_severity: crate::alert_group::Severity,
    pub kinds: JsonText<Vec<NoticeKind>>,
    pub batch_seconds: i32,
    pub ping_seconds: i32,
    pub include_arguments: bool,
    pub enabled: bool,
    pub created_by: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(skip)]
    pub deleted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
