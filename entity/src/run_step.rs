//! The journal of a run.

use serde_json::Value;

use crate::{policy::PolicyType, prelude::*, run::Ending};

stored_enum! {
    /// What a step does.
    StepKind {
        /// Policies judge a request, and settle which agents are eligible.
        Intake,
        /// A call of a model.
        Model,
        /// Work given to a delegate. What the delegate does stands under it.
        Dispatch,
        /// A call of a tool.
        Tool,
        /// A task for an external agent.
        Task,
        /// A question to a person.
        Question,
        /// Policies judge an answer.
        Answer,
    }
}

stored_enum! {
    /// How a step stands.
    StepStatus {
        /// It has begun.
        Running,
        /// It waits for a person or an external agent.
        Waiting,
        /// Done.
        Succeeded,
        /// It was tried, and did not work.
        Failed,
        /// The agent said that the task is not for it.
        Refused,
        /// A policy, the gate or a person said no.
        Blocked,
        /// The tool was called, and no result came. It may have had its effect.
        Unknown,
        /// The run went on, or ended, without it.
        Cancelled,
    }
}

impl StepStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

stored_enum! {
    /// When in a run a policy acts.
    RunPhase {
        /// Before anything is dispatched.
        Request,
        /// Before a delegate is given work.
        Dispatch,
        /// Before a tool is called.
        Tool,
        /// Before the answer is given.
        Answer,
    }
}

/// Something that a policy did in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
pub struct Enactment {
    /// The policy's name.
    pub policy: String,
    /// Its type.
    pub policy_type: PolicyType,
    /// Its version. A guard's is in its agent's events.
    pub version: Option<i32>,
    /// When it acted.
    pub phase: RunPhase,
    /// What it did, such as `block`, `route`, `refuse`, `require_approval` or `redact`.
    pub action: String,
    /// The same, in a sentence.
    pub detail: String,
    /// Whether it only would have, being assigned in SHADOW.
    pub shadow: bool,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "run_steps")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RunStepId,
    pub run_id: RunId,
    /// The dispatch that it is part of.
    pub parent_id: Option<RunStepId>,
    /// Its place in the run's work. A run that resumes comes to the same key, and finds the step done.
    pub key: String,
    pub position: i32,
    pub supervisor_id: SupervisorId,
    pub kind: StepKind,
    /// Who takes the step.
    pub agent: String,
    /// The tool, the delegate, or what the model or person is asked for.
    pub name: String,
    pub status: StepStatus,
    pub input: Option<JsonText<Value>>,
    pub output: Option<JsonText<Value>>,
    pub error: Option<String>,
    /// Set where the step's failure ends the work that it is part of.
    pub ending: Option<JsonText<Ending>>,
    /// Its content, encrypted, while its run is under way and the stored content is masked.
    #[serde(skip)]
    pub unmasked: Option<String>,
    /// Of the call, to find repeats by.
    pub digest: Option<String>,
    /// The provider's name for the model that was called.
    #[sea_orm(column_name = "model")]
    pub model_name: Option<String>,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cached_input_tokens: i64,
    pub cache_write_tokens: i64,
    pub reasoning_tokens: i64,
    pub cost: Option<f64>,
    /// Whether `cost` is at the fallback rate.
    pub is_estimated: bool,
    /// Whether `cost` is what the provider says that it charged.
    pub is_cost_reported: bool,
    pub score: Option<f64>,
    pub enactments: JsonText<Vec<Enactment>>,
    pub warnings: JsonText<Vec<String>>,
    /// The check that allowed it.
    pub check_id: Option<String>,
    pub approval_id: Option<ApprovalId>,
    pub task_id: Option<TaskId>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Model {
    /// Its tokens as an event gives them, if it called a model. A part that a provider has overstated is cut to fit its whole.
    pub fn usage(&self) -> Option<watchbill_policy::Usage> {
        let part = |tokens: i64| (tokens > 0).then_some(tokens.unsigned_abs());
        let cached = self.cached_input_tokens.min(self.input_tokens);
        Some(watchbill_policy::Usage {
            model: Some(self.model_name.clone()?),
            input_tokens: Some(self.input_tokens.unsigned_abs()),
            output_tokens: Some(self.output_tokens.unsigned_abs()),
            cached_input_tokens: part(cached),
            cache_write_tokens: part(self.cache_write_tokens.min(self.input_tokens - cached)),
            reasoning_tokens: part(self.reasoning_tokens.min(self.output_tokens)),
            cost: self.cost.filter(|_| self.is_cost_reported).and_then(serde_json::Number::from_f64),
        })
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
