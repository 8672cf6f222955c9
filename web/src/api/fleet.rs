//! GraphQL operations for agents, fleet health and pausing supervisors.

use cynic::QueryBuilder;
use serde_json::Value;

use crate::store::Store;

use super::{
    ApiError,
    events::Decision,
    run, schema,
    teams::TeamRole,
    types::{
        AgentStatus, ByIdFields, DateTime, EditVersion, EventKind, Id, Labels, Long, NewNameFields, PageInfo,
        SupervisorName, SupervisorStatus, TeamName,
    },
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HealthMetrics {
    pub status: HealthStatus,
    pub open_tasks: i32,
    pub agents: i32,
    pub running_agents: i32,
    pub troubled_agents: i32,
    pub open_alerts: i32,
    pub pending_approvals: i32,
    pub interventions_in_flight: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Health {
    pub health: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Supervisor {
    pub id: Id,
    pub name: String,
    pub status: SupervisorStatus,
    pub hierarchy_level: i32,
    pub health_metrics: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SupervisorConnection {
    pub nodes: Vec<Supervisor>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Supervisors {
    #[arguments(first: 8)]
    pub supervisors: SupervisorConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct PauseSupervisor {
    #[arguments(id: $id)]
    pub pause_supervisor: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct ResumeSupervisor {
    #[arguments(id: $id)]
    pub resume_supervisor: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct AgentRow {
    pub name: String,
    pub status: AgentStatus,
    pub metrics: Value,
    pub anomaly_score: f64,
    pub last_seen_at: Option<DateTime>,
    pub retired_at: Option<DateTime>,
    pub deleted_at: Option<DateTime>,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AgentConnection {
    pub nodes: Vec<AgentRow>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct AgentSearch {
    pub search: Option<String>,
    pub supervisor_id: Option<Id>,
    pub team_id: Option<Id>,
    pub status: Option<AgentStatus>,
    pub retired: Option<bool>,
    pub sort: Option<AgentSort>,
    pub descending: bool,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "AgentSearch")]
pub struct AgentList {
    #[arguments(filter: { search: $search, supervisorId: $supervisor_id, teamId: $team_id, status: $status, retired: $retired, sort: $sort, descending: $descending }, first: 25, after: $after)]
    pub agents: AgentConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Instance {
    pub name: String,
    pub pid: Option<Long>,
    pub connected: bool,
    pub last_seen_at: DateTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum CostTier {
    Local,
    Subscription,
    Metered,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Agent {
    #[cynic(spread)]
    pub row: AgentRow,
    pub id: Id,
    pub is_paused: bool,
    pub description: Option<String>,
    pub labels: Labels,
    pub capabilities: Vec<String>,
    pub capacity: i32,
    pub supervisor_id: Id,
    pub cost_tier: CostTier,
    pub event_count: Long,
    pub consecutive_anomalous_readings: Long,
    pub input_tokens: Long,
    pub output_tokens: Long,
    pub instances: Vec<Instance>,
    pub vitals: Vitals,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Event")]
pub struct Reading {
    pub at: DateTime,
    pub kind: EventKind,
    pub body: Value,
    pub decision: Decision,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "EventConnection")]
pub struct Readings {
    pub nodes: Vec<Reading>,
}

#[derive(cynic::QueryVariables)]
pub struct ByName {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByName")]
pub struct OneAgent {
    #[arguments(name: $name)]
    pub agent: Agent,
    #[arguments(agent: $name, kinds: [HEARTBEAT, METRIC, TICK], amongLatest: 3000, first: 120)]
    pub events: Readings,
    #[arguments(agent: $name, kinds: [TOOL_CALL, MODEL_CALL, TASK, ALERT, MESSAGE, SIGN_OFF, ESCALATION], amongLatest: 10000, first: 100)]
    #[cynic(rename = "events", alias)]
    pub activity: Readings,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct AgentChoice {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "AgentConnection")]
pub struct AgentChoices {
    pub nodes: Vec<AgentChoice>,
}

#[derive(cynic::QueryVariables)]
pub struct Search {
    pub search: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Search")]
pub struct AgentsNamed {
    #[arguments(filter: { search: $search }, first: 50)]
    pub agents: AgentChoices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum HealthStatus {
    Healthy,
    Degraded,
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Signal {
    Latency,
    ErrorRate,
    Cpu,
    Memory,
    TokenBurn,
    BlockedTasks,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SignalReading {
    pub signal: Signal,
    pub score: f64,
    pub value: f64,
    pub baseline: f64,
    pub warming_up: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Vitals {
    pub promised_heartbeats: bool,
    pub missed_heartbeats: i32,
    pub signals: Vec<SignalReading>,
    pub repeats: i32,
    pub ping_pong: i32,
    pub calls_without_progress: i32,
    pub alignment: Option<f64>,
    pub suggestion: Option<String>,
    pub alignment_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct ResetBaseline {
    #[arguments(agentId: $id)]
    pub reset_baseline: AgentChoice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum AgentSort {
    Name,
    Status,
    Memory,
    Cpu,
    Anomaly,
    LastSeen,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct AgentPlace {
    pub id: Id,
    pub name: String,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
    pub team_role: Option<TeamRole>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByName")]
pub struct FindAgent {
    #[arguments(name: $name)]
    pub agent: AgentPlace,
}

/// What is `None` stays as it is.
#[derive(cynic::InputObject)]
pub struct UpdateAgentInput {
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub supervisor_id: Option<Id>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labels>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Vec<String>>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub cost_tier: Option<CostTier>,
}

#[derive(cynic::QueryVariables)]
pub struct AgentChange {
    pub id: Id,
    pub input: UpdateAgentInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "AgentChange")]
pub struct UpdateAgent {
    #[arguments(id: $id, input: $input, basedOn: $based_on)]
    pub update_agent: AgentChoice,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewName")]
pub struct RenameAgent {
    #[arguments(id: $id, name: $name)]
    pub rename_agent: AgentChoice,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct RetireAgent {
    #[arguments(id: $id)]
    pub retire_agent: AgentChoice,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct RestoreAgent {
    #[arguments(id: $id)]
    pub restore_agent: AgentChoice,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteAgent {
    #[arguments(id: $id)]
    pub delete_agent: Id,
}

impl AgentRow {
    /// `retired` or `deleted`, if it is either.
    pub fn ending(&self) -> Option<&'static str> {
        self.deleted_at.as_ref().map(|_| "deleted").or(self.retired_at.as_ref().map(|_| "retired"))
    }
}

/// Looks up the name that was typed in a form's `agent` field, and blames that field if there is no such agent.
pub async fn find_agent(store: Store, name: String) -> Result<AgentPlace, ApiError> {
    let found = run(store, FindAgent::build(ByName { name })).await;
    found.map(|found| found.agent).map_err(|mut error| {
        if error.details["code"] == "NOT_FOUND" {
            error.details["field"] = "agent".into();
        }
        error
    })
}
