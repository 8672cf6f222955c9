//! How a supervisor carries out runs. A row has its supervisor's id.

use crate::prelude::*;

stored_enum! {
    /// Who decides which agent works next.
    #[derive(Default)]
    RunPattern {
        /// The supervisor's model.
        #[default]
        Supervisor,
        /// The order of `delegates`. Each is given the answer of the one before.
        Sequential,
        /// All work at once.
        Parallel,
        /// The supervisor's model, one agent at a time, with a plan and a quality gate.
        Iterative,
    }
}

stored_enum! {
    /// What the parallel pattern does when an agent fails.
    #[derive(Default)]
    OnFailure {
        /// It stops the others, and ends.
        #[default]
        FailFast,
        /// It answers from those that succeed.
        Collect,
    }
}

settings! {
    /// The bounds of a run's whole tree.
    RunLimits, "RunLimitsInput" {
        /// Model calls, tool calls and dispatches together: 1 to 1000.
        max_steps: u32 = 100,
        /// Dispatches inside one another: 1 to 10.
        max_depth: u32 = 3,
        /// Read and written. The call that passes it is the last.
        max_tokens: u32 = 500000,
        /// In the unit of the price table, which must then hold every model that is called.
        max_cost: Option<f64>,
        /// Time spent waiting for a person does not count.
        max_seconds: u32 = 900,
        /// How often an agent may make the very same call.
        max_repeats: u32 = 3,
        /// How often a model is told of a violation or a malformed reply, or asked for another plan.
        max_corrections: u32 = 4,
    }
}

settings! {
    /// One thing that an answer is scored on.
    Criterion, "CriterionInput" {
        /// A word or two.
        name: String,
        /// What earns a high score.
        description: String,
    }
}

settings! {
    /// The quality gate of the iterative pattern. Scores are from 1 to 10.
    QualityGate, "QualityGateInput" {
        /// The hosted agent that scores each response. The default is the supervisor's own model.
        monitor: Option<String>,
        /// A response under this is tried again.
        agent_threshold: f64 = 7.0,
        /// An answer whose mean score is at least this completes the run.
        answer_threshold: f64 = 8.0,
        /// Further tries of a response, or of a score that cannot be read, before a person is asked.
        max_retries: u32 = 2,
        /// How many dispatches there may be, and how many answers may be turned down.
        max_iterations: u32 = 10,
        /// The default is completeness, accuracy, tone, usefulness and use of the context.
        rubric: Vec<Criterion>,
    }
}

settings! {
    /// How a supervisor carries out runs.
    RunSettings, "RunSettingsInput" {
        /// Who decides which agent works next.
        pattern: RunPattern,
        /// The default is the server's `defaultModel`.
        model: Option<String>,
        /// Its system prompt, in place of the generated one.
        prompt: Option<String>,
        /// Its own agents and child supervisors, by name. The default is all its hosted agents but the monitor.
        delegates: Vec<String>,
        /// Tools of its own, beside those that delegate.
        tools: Vec<String>,
        /// Whether a person must approve a plan before any agent runs.
        plan_approval: bool,
        /// How long a person has for what a run asks, unless a policy says. The default is the server's.
        approval_deadline_seconds: Option<u32>,
        /// For the parallel pattern.
        on_failure: OnFailure,
        /// A child supervisor works within those of the run that it is part of.
        limits: RunLimits,
        /// For the iterative pattern.
        quality: QualityGate,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "run_setups")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SupervisorId,
    /// The agent whose events are the supervisor's own model and tool calls.
    pub agent_id: AgentId,
    pub settings: JsonText<RunSettings>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
