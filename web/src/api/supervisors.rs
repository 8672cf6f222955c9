//! GraphQL operations for the supervisor tree, and for a supervisor's settings and masking.

use serde::Serialize;

use super::{
    conversations::Capture,
    fleet::HealthMetrics,
    schema,
    types::{
        ByIdFields, DateTime, EditVersion, Id, PageInfo, PagingFields, SupervisorName, SupervisorStatus,
    },
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Supervisor")]
pub struct Node {
    pub id: Id,
    pub parent_id: Option<Id>,
    pub name: String,
    pub status: SupervisorStatus,
    pub subtree_health: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "SupervisorConnection")]
pub struct Nodes {
    pub nodes: Vec<Node>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Team")]
pub struct Leaf {
    pub id: Id,
    pub supervisor_id: Id,
    pub name: String,
    pub health: HealthMetrics,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "TeamConnection")]
pub struct Leaves {
    pub nodes: Vec<Leaf>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "HealthMetrics")]
pub struct Pulse {
    pub lag_ms: i32,
    pub error_rate: f64,
    pub restarts: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct EffectiveConfig {
    pub heartbeat_interval_seconds: i32,
    pub policy_evaluation_interval_seconds: i32,
    pub escalation_timeout_seconds: i32,
    pub alert_correlation_window_seconds: i32,
    pub intervention_timeout_seconds: i32,
    pub max_concurrent_interventions: i32,
    pub max_hierarchy_depth: i32,
    pub policy_learning_rate: f64,
    pub model_requests_per_minute: Option<i32>,
    pub model_tokens_per_minute: Option<i32>,
    pub capture: Capture,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Supervisor {
    #[cynic(spread)]
    pub node: Node,
    pub description: Option<String>,
    pub parent: Option<SupervisorName>,
    pub last_heartbeat: Option<DateTime>,
    pub last_error: Option<String>,
    pub health_metrics: Pulse,
    pub effective_config: EffectiveConfig,
    pub config: SupervisorConfig,
    pub masking: Masking,
    pub capture: Option<Capture>,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneSupervisor {
    #[arguments(id: $id)]
    pub supervisor: Supervisor,
    #[arguments(supervisorId: $id, first: 100)]
    pub teams: Leaves,
}

#[derive(cynic::QueryVariables)]
pub struct Destination {
    pub id: Id,
    pub parent_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Destination")]
pub struct MoveSupervisor {
    #[arguments(id: $id, parentId: $parent_id)]
    pub move_supervisor: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Evaluate {
    #[arguments(id: $id)]
    pub evaluate_supervisor: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct AllNodes {
    #[arguments(first: 500, after: $after)]
    pub supervisors: Nodes,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct AllLeaves {
    #[arguments(first: 500, after: $after)]
    pub teams: Leaves,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Supervisor")]
pub struct SupervisorChoice {
    pub id: Id,
    pub name: String,
    pub hierarchy_level: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "SupervisorConnection")]
pub struct ChoicePage {
    pub nodes: Vec<SupervisorChoice>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct SupervisorChoices {
    #[arguments(first: 500, after: $after)]
    pub supervisors: ChoicePage,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct SupervisorConfig {
    pub heartbeat_interval_seconds: Option<i32>,
    pub policy_evaluation_interval_seconds: Option<i32>,
    pub alert_correlation_window_seconds: Option<i32>,
    pub max_hierarchy_depth: Option<i32>,
    pub intervention_timeout_seconds: Option<i32>,
    pub max_concurrent_interventions: Option<i32>,
    pub escalation_timeout_seconds: Option<i32>,
    pub policy_learning_rate: Option<f64>,
    pub model_requests_per_minute: Option<i32>,
    pub model_tokens_per_minute: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Sensitive {
    CardNumber,
    Email,
    Secret,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Masking {
    pub paths: Vec<String>,
    pub patterns: Vec<Sensitive>,
    pub regexes: Vec<String>,
    pub keep_secrets: bool,
}

#[derive(cynic::InputObject)]
pub struct CreateSupervisorInput {
    pub name: String,
    pub description: Option<String>,
    pub parent_id: Option<Id>,
}

/// What is `None` is inherited.
#[derive(cynic::InputObject)]
pub struct SupervisorConfigInput {
    pub heartbeat_interval_seconds: Option<i32>,
    pub policy_evaluation_interval_seconds: Option<i32>,
    pub alert_correlation_window_seconds: Option<i32>,
    pub max_hierarchy_depth: Option<i32>,
    pub intervention_timeout_seconds: Option<i32>,
    pub max_concurrent_interventions: Option<i32>,
    pub escalation_timeout_seconds: Option<i32>,
    pub model_requests_per_minute: Option<i32>,
    pub model_tokens_per_minute: Option<i32>,
    pub policy_learning_rate: Option<f64>,
}

#[derive(cynic::InputObject)]
pub struct UpdateSupervisorInput {
    pub name: String,
    pub description: Option<String>,
    pub config: SupervisorConfigInput,
}

#[derive(cynic::InputObject)]
pub struct MaskingInput {
    pub paths: Vec<String>,
    pub patterns: Vec<Sensitive>,
    pub regexes: Vec<String>,
    pub keep_secrets: bool,
}

#[derive(cynic::QueryVariables)]
pub struct NewSupervisor {
    pub input: CreateSupervisorInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewSupervisor")]
pub struct CreateSupervisor {
    #[arguments(input: $input)]
    pub create_supervisor: SupervisorName,
}

#[derive(cynic::QueryVariables)]
pub struct SupervisorChange {
    pub id: Id,
    pub input: UpdateSupervisorInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "SupervisorChange")]
pub struct UpdateSupervisor {
    #[arguments(id: $id, input: $input, basedOn: $based_on)]
    pub update_supervisor: SupervisorName,
}

#[derive(cynic::QueryVariables)]
pub struct NewCapture {
    pub id: Id,
    pub capture: Option<Capture>,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewCapture")]
pub struct SetCapture {
    #[arguments(supervisorId: $id, capture: $capture, basedOn: $based_on)]
    pub set_capture: SupervisorName,
}

#[derive(cynic::QueryVariables)]
pub struct NewMasking {
    pub id: Id,
    pub input: MaskingInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewMasking")]
pub struct SetMasking {
    #[arguments(supervisorId: $id, input: $input, basedOn: $based_on)]
    pub set_masking: SupervisorName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteSupervisor {
    #[arguments(id: $id)]
    pub delete_supervisor: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Destination")]
pub struct LiftedByMove {
    #[arguments(id: $id, parentId: $parent_id)]
    pub lifted_by_move: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct GoesWith {
    #[arguments(id: $id)]
    pub deleted_with_supervisor: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct StopSupervisor {
    #[arguments(id: $id)]
    pub stop_supervisor: SupervisorName,
}
