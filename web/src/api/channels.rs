use super::{
    schema,
    types::{ByIdFields, DateTime, Id, Severity},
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
    pub min_severity: Severity,
    pub kinds: Vec<NoticeKind>,
    pub ping_seconds: i32,
    pub enabled: bool,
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

#[derive(cynic::QueryVariables)]
pub struct NewChannel {
    pub supervisor_id: Id,
    pub name: String,
    pub channel_type: ChannelType,
    pub url: String,
    pub secret: String,
    pub min_severity: Severity,
    pub kinds: Option<Vec<NoticeKind>>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewChannel")]
pub struct CreateChannel {
    #[arguments(supervisorId: $supervisor_id, input: { name: $name, channelType: $channel_type, url: $url, secret: $secret, minSeverity: $min_severity, kinds: $kinds })]
    pub create_channel: Channel,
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
