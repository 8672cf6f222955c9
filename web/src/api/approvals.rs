use super::{
    interventions::InterventionRow,
    schema,
    types::{AgentName, ApprovalStatus, DateTime, Id, PageInfo},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Approval {
    pub id: Id,
    pub summary: String,
    pub reason: String,
    pub evidence: Vec<String>,
    pub requested_by: String,
    pub status: ApprovalStatus,
    pub expired: bool,
    pub can_decide: bool,
    pub expires_at: DateTime,
    pub created_at: DateTime,
    pub decided_by: Option<String>,
    pub decided_at: Option<DateTime>,
    pub comment: Option<String>,
    pub agent: Option<AgentName>,
    pub intervention: Option<InterventionRow>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ApprovalConnection {
    pub nodes: Vec<Approval>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Inbox {
    #[arguments(filter: { status: [PENDING] }, first: 100)]
    #[cynic(rename = "approvals", alias)]
    pub pending: ApprovalConnection,
    #[arguments(filter: { status: [APPROVED, REJECTED] }, first: 25)]
    #[cynic(rename = "approvals", alias)]
    pub decided: ApprovalConnection,
}

#[derive(cynic::QueryVariables)]
pub struct Answer {
    pub id: Id,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Answer")]
pub struct Approve {
    #[arguments(approvalId: $id, comment: $comment)]
    pub approve: Approval,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Answer")]
pub struct Reject {
    #[arguments(approvalId: $id, comment: $comment)]
    pub reject: Approval,
}
