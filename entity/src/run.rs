//! Requests that agents carry out under a supervisor.

use async_graphql::SimpleObject;

use crate::{prelude::*, run_setup::RunSettings};

stored_enum! {
    /// Where a run stands.
    RunStatus {
        /// At work, or next in line.
        Running,
        /// It can do nothing until a person or an external agent has answered.
        Waiting,
        /// It has its answer.
        Completed,
        /// A policy, the gate or a person said no.
        Blocked,
        /// It reached a limit, or something went wrong.
        Failed,
        /// Somebody called it off.
        Cancelled,
    }
}

stored_enum! {
    /// Why a run ended.
    EndReason {
        /// It has its answer.
        Answered,
        /// An INTENT_GUARD turned the request away.
        IntentBlocked,
        /// ROUTING left no agent eligible.
        NoRoute,
        /// An OUTPUT_FORMATTER withheld the answer.
        OutputBlocked,
        /// Policies were violated past `max_corrections`, or could not be met.
        PolicyViolations,
        /// A person turned the plan down.
        PlanRejected,
        /// Nobody decided in time.
        ApprovalExpired,
        /// A person turned down what the quality gate could not pass.
        QualityRejected,
        /// The supervisor's agent is held, halted or out of budget.
        Denied,
        /// `max_steps`.
        StepLimit,
        /// `max_depth`.
        DepthLimit,
        /// `max_tokens`.
        TokenLimit,
        /// `max_cost`.
        CostLimit,
        /// `max_seconds`.
        TimeLimit,
        /// `max_iterations`.
        IterationLimit,
        /// `max_repeats`.
        Repeated,
        /// A model's replies could not be used, past `max_corrections`.
        InvalidOutput,
        /// A model gave no reply.
        ModelFailed,
        /// A model refused to answer, or its provider's filter stopped it.
        ModelRefused,
        /// A model's answer broke off, as at its output limit.
        ReplyCut,
        /// An agent that the pattern needed did not succeed.
        AgentFailed,
        /// A model, a delegate or the supervisor's settings are missing.
        NotSetUp,
        /// Somebody called it off.
        Cancelled,
        /// A fault of the server. Its log has the cause.
        InternalError,
    }
}

impl EndReason {
    pub fn status(self) -> RunStatus {
        use EndReason::*;
        match self {
            Answered => RunStatus::Completed,
            Cancelled => RunStatus::Cancelled,
            IntentBlocked | NoRoute | OutputBlocked | PolicyViolations | PlanRejected | ApprovalExpired
            | QualityRejected | Denied => RunStatus::Blocked,
            _ => RunStatus::Failed,
        }
    }

    /// Whether it ends the whole run from any depth. Any other ends one dispatch, whose supervisor goes on.
    pub fn is_fatal(self) -> bool {
        use EndReason::*;
        matches!(self, StepLimit | DepthLimit | TokenLimit | CostLimit | TimeLimit | Repeated | InternalError)
    }
}

/// Why work stopped short of an answer. Its message quotes nothing that a model wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: EndReason,
    pub message: String,
    /// A policy's set reply.
    pub reply: Option<String>,
}

settings! {
    /// Something said before the request.
    RunMessage, "RunMessageInput" {
        /// Who said it, such as `user` or `assistant`.
        role: String,
        /// What was said.
        text: String,
    }
}

settings! {
    /// A text that a request refers to.
    RunDocument, "RunDocumentInput" {
        /// Its title.
        name: String,
        /// Its content.
        text: String,
    }
}

settings! {
    /// What a request comes with. Every agent of the run is shown it.
    RunContext, "RunContextInput" {
        /// The conversation so far, oldest first.
        history: Vec<RunMessage>,
        /// What the user has selected.
        selected_text: Option<String>,
        /// What the user has attached.
        documents: Vec<RunDocument>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub text: String,
    pub context: RunContext,
    pub user: Option<String>,
    pub data: serde_json::Value,
}

/// What the supervisor's model made of its own answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub confidence: Option<f64>,
    pub tone: Option<String>,
    pub format: Option<String>,
    pub metadata: RunMetadata,
}

/// What the supervisor's model noted about an iterative run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, SimpleObject)]
pub struct RunMetadata {
    /// What it is about.
    pub tags: Vec<String>,
    /// How the user seems to feel.
    pub emotional_context: Option<String>,
    /// What was found.
    pub key_insights: Vec<String>,
    /// What the user might do next.
    pub recommendations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "runs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RunId,
    pub supervisor_id: SupervisorId,
    /// The id of the conversation's first run.
    pub conversation_id: RunId,
    /// Who started it, and for which of their users. Keys, conversations and notes are theirs alone.
    pub owner: String,
    pub idempotency_key: Option<String>,
    pub request_digest: String,
    pub request: JsonText<Request>,
    /// As they were when it started.
    pub settings: JsonText<RunSettings>,
    pub status: RunStatus,
    pub reason: Option<EndReason>,
    pub message: Option<String>,
    pub notice: String,
    pub answer: Option<String>,
    pub verdict: Option<JsonText<Verdict>>,
    /// Whether an OUTPUT_FORMATTER governs it, so that its unformatted text is for admins only.
    pub sealed: bool,
    pub steps: i32,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cost: Option<f64>,
    /// The part of `cost` that is at the fallback rate.
    pub estimated_cost: f64,
    pub working_ms: i64,
    /// Set while it waits for an external agent, which counts as work.
    pub working_since: Option<Timestamp>,
    /// Goes up with each job that is queued for it. Only the latest may drive it.
    pub turn: i32,
    /// Goes up each time that job is started. Only the latest may write.
    pub attempt: i32,
    /// Goes up whenever something that it may be waiting for has happened.
    pub nudges: i32,
    /// Whoever started it, and whoever made their token.
    pub requesters: JsonText<Vec<String>>,
    /// Its request, encrypted, while it is under way and the stored one is masked.
    #[serde(skip)]
    pub unmasked: Option<String>,
    pub started_by: String,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
