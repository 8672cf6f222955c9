//! GraphQL operations for listing, reading, starting and cancelling runs.

use serde_json::Value;

use super::{
    schema,
    types::{ByIdFields, DateTime, Id, Long, PageInfo, SupervisorName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum RunStatus {
    Running,
    Waiting,
    Completed,
    Blocked,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum RunPattern {
    Supervisor,
    Sequential,
    Parallel,
    Iterative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum EndReason {
    Answered,
    IntentBlocked,
    NoRoute,
    OutputBlocked,
    PolicyViolations,
    PlanRejected,
    ApprovalExpired,
    QualityRejected,
    Denied,
    StepLimit,
    DepthLimit,
    TokenLimit,
    CostLimit,
    TimeLimit,
    IterationLimit,
    Repeated,
    InvalidOutput,
    ModelFailed,
    ModelRefused,
    ReplyCut,
    AgentFailed,
    NotSetUp,
    Cancelled,
    InternalError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum RunPhase {
    Request,
    Dispatch,
    Tool,
    Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum StepKind {
    Intake,
    Model,
    Dispatch,
    Tool,
    Task,
    Question,
    Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum StepStatus {
    Running,
    Waiting,
    Succeeded,
    Failed,
    Refused,
    Blocked,
    Unknown,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Run")]
pub struct RunRow {
    pub id: Id,
    pub request: Option<String>,
    pub status: RunStatus,
    pub notice: String,
    pub step_count: i32,
    pub input_tokens: Long,
    pub output_tokens: Long,
    pub cost: Option<f64>,
    pub estimated_cost: f64,
    pub started_by: String,
    pub created_at: DateTime,
    pub supervisor: Option<SupervisorName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunConnection {
    pub nodes: Vec<RunRow>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct RunListing {
    pub oldest_first: Option<bool>,
    pub status: Option<Vec<RunStatus>>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "RunListing")]
pub struct RunList {
    #[arguments(filter: { status: $status, oldestFirst: $oldest_first }, first: 25, after: $after)]
    pub runs: RunConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Enactment {
    pub policy: String,
    pub phase: RunPhase,
    pub action: String,
    pub detail: String,
    pub shadow: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunStep {
    pub id: Id,
    pub parent_id: Option<Id>,
    pub kind: StepKind,
    pub agent: String,
    pub name: String,
    pub status: StepStatus,
    pub input: Option<Value>,
    pub output: Option<Value>,
    pub error: Option<String>,
    pub model: Option<String>,
    pub input_tokens: Long,
    pub output_tokens: Long,
    pub cost: Option<f64>,
    pub score: Option<f64>,
    pub enactments: Vec<Enactment>,
    pub approval_id: Option<Id>,
    pub task_id: Option<Id>,
    pub started_at: DateTime,
    pub finished_at: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunMetadata {
    pub tags: Vec<String>,
    pub emotional_context: Option<String>,
    pub key_insights: Vec<String>,
    pub recommendations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunResult {
    pub confidence: Option<f64>,
    pub satisfaction: Option<f64>,
    pub iterations: i32,
    pub metadata: RunMetadata,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PartialResult {
    pub agent: String,
    pub tool: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Run {
    #[cynic(spread)]
    pub row: RunRow,
    pub pattern: RunPattern,
    pub reason: Option<EndReason>,
    pub message: Option<String>,
    pub answer: Option<String>,
    pub user: Option<String>,
    pub continues_id: Option<Id>,
    pub sealed: bool,
    pub working_ms: Long,
    pub finished_at: Option<DateTime>,
    pub result: Option<RunResult>,
    pub warnings: Vec<String>,
    pub partial_results: Vec<PartialResult>,
    pub steps: Vec<RunStep>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneRun {
    #[arguments(id: $id)]
    pub run: Run,
}

#[derive(cynic::QueryVariables)]
pub struct NewRun {
    pub supervisor_id: Option<Id>,
    pub request: String,
    pub selected_text: Option<String>,
    pub user: Option<String>,
    pub continues: Option<Id>,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewRun")]
pub struct StartRun {
    #[arguments(input: { supervisorId: $supervisor_id, request: $request, context: { selectedText: $selected_text }, user: $user, continues: $continues, idempotencyKey: $key })]
    pub start_run: RunRow,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct CancelRun {
    #[arguments(id: $id)]
    pub cancel_run: RunRow,
}
