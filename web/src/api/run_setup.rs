//! GraphQL operations for the supervisors, hosted agents, tools and models that runs use. Settings are fetched in
//! full and serialize with the API's field names, so that a form can start from them.

use serde::Serialize;
use serde_json::Value;

use super::{
    fleet::ByNameFields,
    run_inputs::{HostingInput, ModelSettingsInput, RunSettingsInput, ToolSettingsInput},
    runs::RunPattern,
    schema,
    types::{ByIdFields, EditVersion, Id, SupervisorName},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum OnFailure {
    FailFast,
    Collect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ToolProtocol {
    Post,
    Get,
    Mcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ToolKind {
    BuiltIn,
    Rust,
    Http,
    Mcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ModelProvider {
    Openai,
    OpenaiResponses,
    Anthropic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum EmptyContent {
    Null,
    Blank,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct RunLimits {
    pub max_steps: i32,
    pub max_depth: i32,
    pub max_tokens: i32,
    pub max_cost: Option<f64>,
    pub max_seconds: i32,
    pub max_repeats: i32,
    pub max_corrections: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
pub struct Criterion {
    pub name: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct QualityGate {
    pub monitor: Option<String>,
    pub agent_threshold: f64,
    pub answer_threshold: f64,
    pub max_retries: i32,
    pub max_iterations: i32,
    pub rubric: Vec<Criterion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct RunSettings {
    pub pattern: RunPattern,
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub delegates: Vec<String>,
    pub tools: Vec<String>,
    pub plan_approval: bool,
    pub approval_deadline_seconds: Option<i32>,
    pub on_failure: OnFailure,
    pub limits: RunLimits,
    pub quality: QualityGate,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
pub struct Hosting {
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct ToolSettings {
    pub protocol: ToolProtocol,
    pub url: String,
    pub description: Option<String>,
    pub parameters: Option<Value>,
    pub secret: Option<String>,
    pub read_only: bool,
    pub timeout_seconds: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct ModelSettings {
    pub provider: ModelProvider,
    pub model: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub timeout_seconds: i32,
    pub retries: i32,
    pub context_tokens: i32,
    pub output_tokens: i32,
    pub empty_content: EmptyContent,
    pub reasoning_effort: Option<String>,
    pub max_output_tokens: Option<i32>,
    pub extra_body: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Supervisor")]
pub struct Desk {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunSetup {
    pub supervisor: Option<Desk>,
    pub delegates: Vec<String>,
    pub settings: RunSettings,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RunSetupConnection {
    pub nodes: Vec<RunSetup>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Setups {
    #[arguments(first: 500)]
    pub run_setups: RunSetupConnection,
}

#[derive(cynic::QueryVariables)]
pub struct NewSettings {
    pub id: Id,
    pub settings: Option<RunSettingsInput>,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewSettings")]
pub struct SetRunSettings {
    #[arguments(supervisorId: $id, settings: $settings, basedOn: $based_on)]
    pub set_run_settings: Desk,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct Worker {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub capabilities: Vec<String>,
    pub supervisor: Option<SupervisorName>,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HostedAgent {
    pub agent: Worker,
    pub hosting: Hosting,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HostedAgentConnection {
    pub nodes: Vec<HostedAgent>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct HostedAgents {
    #[arguments(first: 500)]
    pub hosted_agents: HostedAgentConnection,
}

#[derive(cynic::QueryVariables)]
pub struct NewWorker {
    pub name: String,
    pub supervisor_id: Option<Id>,
    pub description: Option<String>,
    pub capabilities: Option<Vec<String>>,
    pub hosting: HostingInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewWorker")]
pub struct AddWorker {
    #[arguments(input: { name: $name, supervisorId: $supervisor_id, description: $description, capabilities: $capabilities }, hosting: $hosting)]
    pub add_hosted_agent: Worker,
}

#[derive(cynic::QueryVariables)]
pub struct WorkerChanges {
    pub id: Id,
    pub description: Option<String>,
    pub capabilities: Option<Vec<String>>,
    pub hosting: Option<HostingInput>,
    pub agent_version: Option<EditVersion>,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "WorkerChanges")]
pub struct SaveWorker {
    #[arguments(agentId: $id, hosting: $hosting, basedOn: $based_on)]
    pub host_agent: Worker,
    #[arguments(id: $id, input: { description: $description, capabilities: $capabilities }, basedOn: $agent_version)]
    pub update_agent: Worker,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct StopHosting {
    #[arguments(agentId: $id)]
    pub host_agent: Worker,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Tool {
    pub id: Option<Id>,
    pub name: String,
    pub kind: ToolKind,
    pub description: Option<String>,
    pub settings: Option<ToolSettings>,
    pub edit_version: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Tools {
    pub tools: Vec<Tool>,
}

#[derive(cynic::QueryVariables)]
pub struct NewTool {
    pub name: String,
    pub supervisor_id: Option<Id>,
    pub settings: ToolSettingsInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewTool")]
pub struct SaveTool {
    #[arguments(name: $name, supervisorId: $supervisor_id, settings: $settings, basedOn: $based_on)]
    pub save_tool: Tool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteTool {
    #[arguments(id: $id)]
    pub delete_tool: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ToolCheck {
    pub tools: Vec<String>,
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ByName")]
pub struct CheckTool {
    #[arguments(name: $name)]
    pub check_tool: ToolCheck,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct LanguageModel {
    pub id: Option<Id>,
    pub name: String,
    pub provider: ModelProvider,
    pub model: String,
    pub settings: Option<ModelSettings>,
    pub edit_version: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Models {
    pub models: Vec<LanguageModel>,
    pub default_model: Option<String>,
}

#[derive(cynic::QueryVariables)]
pub struct NewModel {
    pub name: String,
    pub settings: ModelSettingsInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewModel")]
pub struct SaveModel {
    #[arguments(name: $name, settings: $settings, basedOn: $based_on)]
    pub save_model: LanguageModel,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteModel {
    #[arguments(id: $id)]
    pub delete_model: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ModelCheck {
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ByName")]
pub struct CheckModel {
    #[arguments(name: $name)]
    pub check_model: ModelCheck,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct SetDefaultModel {
    #[arguments(id: $id)]
    pub set_default_model: Id,
}

#[derive(cynic::QueryVariables)]
pub struct NewHosting {
    pub id: Id,
    pub hosting: HostingInput,
    pub based_on: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewHosting")]
pub struct HostAgent {
    #[arguments(agentId: $id, hosting: $hosting, basedOn: $based_on)]
    pub host_agent: Worker,
}
