//! GraphQL queries for a policy's history in live traffic: evaluations, intervention outcomes and proposals.

use super::{
    backtests::Simulation,
    events::Event,
    schema,
    types::{AgentName, ByIdFields, DateTime, Id, Long, PageInfo, Truth, Verification},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Event")]
pub struct Evaluation {
    #[cynic(spread)]
    pub event: Event,
    pub agent: Option<AgentName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "EventConnection")]
pub struct EvaluationConnection {
    pub nodes: Vec<Evaluation>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct LogListing {
    pub id: Id,
    pub result: Option<Truth>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "LogListing")]
pub struct EvaluationLog {
    #[arguments(policyId: $id, filter: { result: $result }, first: 15, after: $after)]
    pub evaluations: EvaluationConnection,
}

#[derive(cynic::QueryVariables)]
pub struct Judged {
    pub id: Id,
    pub agent: String,
    pub number: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Judged")]
pub struct Explain {
    #[arguments(policyId: $id, agent: $agent, number: $number)]
    pub explain_decision: Simulation,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct EvaluationCounts {
    pub judged: Long,
    pub matched: Long,
    pub matched_in_shadow: Long,
    pub unknown: Long,
    pub complete: bool,
}

#[derive(cynic::QueryVariables)]
pub struct Since {
    pub id: Id,
    pub assignment_id: Id,
    pub since: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Since")]
pub struct ShadowResults {
    #[arguments(policyId: $id, filter: { assignmentId: $assignment_id, since: $since, amongLatest: 50000 })]
    pub evaluation_counts: EvaluationCounts,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Since")]
pub struct TouchedOutcomes {
    #[arguments(policyId: $id, filter: { assignmentId: $assignment_id, since: $since, amongLatest: 50000 })]
    pub evaluation_outcomes: super::conversations::OutcomeCounts,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Intervention")]
pub struct Outcome {
    pub verification: Option<Verification>,
    pub verified_at: Option<DateTime>,
    pub effectiveness_after: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "InterventionConnection")]
pub struct OutcomeConnection {
    pub nodes: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ProposalStatus {
    Pending,
    Applied,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Proposal")]
pub struct ProposalRow {
    pub summary: String,
    pub status: ProposalStatus,
    pub version: Option<i32>,
    pub created_by: String,
    pub created_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ProposalConnection {
    pub nodes: Vec<ProposalRow>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct TrackRecord {
    #[arguments(policyId: $id, first: 200)]
    pub policy_outcomes: OutcomeConnection,
    #[arguments(policyId: $id, first: 10)]
    pub policy_proposals: ProposalConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct WindowBuilds {
    pub agents: i32,
    pub progress: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Building {
    pub window_builds: Option<WindowBuilds>,
}
