//! The subscription to the change feed, and the query for its starting cursor.

use super::schema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, cynic::Enum)]
pub enum Topic {
    Agent,
    AlertGroup,
    Approval,
    Assignment,
    Budget,
    Call,
    Channel,
    Conversation,
    Cycle,
    Data,
    Halt,
    Intervention,
    Model,
    Policy,
    Price,
    Proposal,
    Roadmap,
    Run,
    Silence,
    Supervisor,
    Task,
    Team,
    Token,
    Tool,
    User,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct FeedCursor {
    pub feed_cursor: String,
}

#[derive(cynic::QueryVariables)]
pub struct After {
    pub after: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Subscription", variables = "After")]
pub struct Changes {
    #[arguments(after: $after)]
    pub changes: Change,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Change {
    pub topic: Topic,
    pub actor: String,
}
