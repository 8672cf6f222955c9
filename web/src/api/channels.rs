//! GraphQL operations for notification channels and their deliveries.

use super::{
    schema,
    types::{ByIdFields, DateTime, EditVersion, Id, Severity},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ChannelType {
    Webhook,
    Slack,
    Pagerduty,
    Executor,
    Ping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum NoticeKind {
    Alert,
    Escalation,
    Approval,
    Intervention,
    Policy,
    Digest,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Channel {
    pub id: Id,
    pub supervisor_id: Id,
    pub name: String,
    pub channel_type: ChannelType,
    pub origin: Option<String>,
    pub secret: Option<String>,
    pub min_severity: Severity,
    pub kinds: Vec<NoticeKind>,
    pub batch_seconds: i32,
    pub ping_seconds: i32,
    pub include_arguments: bool,
    pub enabled: bool,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ChannelConnection {
    pub nodes: Vec<Channel>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct Channels {
    #[arguments(supervisorId: $id, first: 500)]
    pub channels: ChannelConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Delivery {
    pub summary: String,
    pub status: DeliveryStatus,
    pub attempts: i32,
    pub error: Option<String>,
    pub created_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct DeliveryConnection {
    pub nodes: Vec<Delivery>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct Deliveries {
    #[arguments(channelId: $id, first: 15)]
    pub deliveries: DeliveryConnection,
}

#[derive(cynic::InputObject)]
#[cynic(graphql_type = "UpdateChannelInput")]
pub struct ChannelSettings {
    pub name: String,
    /// `None` keeps the stored URL. The server never returns the URL, so a form cannot send it back.
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub secret: String,
    pub min_severity: Severity,
    pub kinds: Vec<NoticeKind>,
    pub batch_seconds: i32,
    pub ping_seconds: i32,
    pub include_arguments: bool,
}

#[derive(cynic::InputObject)]
pub struct CreateChannelInput {
    pub channel_type: ChannelType,
    pub name: String,
    pub url: Option<String>,
    pub secret: String,
    pub min_severity: Severity,
    pub kinds: Vec<NoticeKind>,
    pub batch_seconds: i32,
    pub ping_seconds: i32,
    pub include_arguments: bool,
}

impl ChannelSettings {
    pub fn for_new(self, channel_type: ChannelType) -> CreateChannelInput {
        let Self { name, url, secret, min_severity, kinds, batch_seconds, ping_seconds, include_arguments } =
            self;
        CreateChannelInput {
            channel_type,
            name,
            url,
            secret,
            min_severity,
            kinds,
            batch_seconds,
            ping_seconds,
            include_arguments,
        }
    }
}

#[derive(cynic::QueryVariables)]
pub struct NewChannel {
    pub supervisor_id: Id,
    pub input: CreateChannelInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewChannel")]
pub struct CreateChannel {
    #[arguments(supervisorId: $supervisor_id, input: $input)]
    pub create_channel: Channel,
}

#[derive(cynic::QueryVariables)]
pub struct ChannelChange {
    pub id: Id,
    pub input: ChannelSettings,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ChannelChange")]
pub struct UpdateChannel {
    #[arguments(id: $id, input: $input, basedOn: $based_on)]
    pub update_channel: Channel,
}

#[derive(cynic::QueryVariables)]
pub struct Switch {
    pub id: Id,
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Switch")]
pub struct SwitchChannel {
    #[arguments(id: $id, input: { enabled: $enabled })]
    pub update_channel: Channel,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteChannel {
    #[arguments(id: $id)]
    pub delete_channel: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct TestChannel {
    #[arguments(id: $id)]
    pub test_channel: Delivery,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct AllChannels {
    #[arguments(first: 500)]
    pub channels: ChannelConnection,
}
