//! The inputs that set up runs. A number that is `None` is left out, and the server gives it its default.

use serde_json::Value;

use super::{
    run_setup::{EmptyContent, ModelProvider, OnFailure, ToolProtocol},
    runs::RunPattern,
    schema,
};

#[derive(cynic::InputObject)]
pub struct RunLimitsInput {
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_depth: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<i32>,
    pub max_cost: Option<f64>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_seconds: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_repeats: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_corrections: Option<i32>,
}

#[derive(cynic::InputObject)]
pub struct CriterionInput {
    pub name: String,
    pub description: String,
}

#[derive(cynic::InputObject)]
pub struct QualityGateInput {
    pub monitor: Option<String>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub agent_threshold: Option<f64>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub answer_threshold: Option<f64>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_retries: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub max_iterations: Option<i32>,
    pub rubric: Vec<CriterionInput>,
}

#[derive(cynic::InputObject)]
pub struct RunSettingsInput {
    pub pattern: RunPattern,
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub delegates: Vec<String>,
    pub tools: Vec<String>,
    pub plan_approval: bool,
    pub approval_deadline_seconds: Option<i32>,
    pub on_failure: OnFailure,
    pub limits: RunLimitsInput,
    pub quality: QualityGateInput,
}

#[derive(cynic::InputObject)]
pub struct HostingInput {
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub tools: Vec<String>,
}

#[derive(cynic::InputObject)]
pub struct ToolSettingsInput {
    pub protocol: ToolProtocol,
    pub url: String,
    pub description: Option<String>,
    pub parameters: Option<Value>,
    pub secret: Option<String>,
    pub read_only: bool,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
}

#[derive(cynic::InputObject)]
pub struct ModelSettingsInput {
    pub provider: ModelProvider,
    pub model: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub retries: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<i32>,
    #[cynic(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<i32>,
    pub empty_content: EmptyContent,
    pub reasoning_effort: Option<String>,
    pub max_output_tokens: Option<i32>,
    pub extra_body: Option<Value>,
}
