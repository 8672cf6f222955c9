//! The details that the API derives from a run's journal: its steps, result, warnings and partial results.

use std::collections::HashSet;

use async_graphql::SimpleObject;
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_base::api::{Long, object};
use watchbill_entity::{
    ApprovalId, RunStepId, TaskId, Timestamp,
    run::{RunMetadata, RunStatus, Verdict},
    run_step::{self, Enactment, StepKind, StepStatus},
};

use super::{flow::is_under, view::Run};

#[derive(Serialize)]
pub struct Details {
    pub result: Option<RunResult>,
    pub enactments: Vec<Enactment>,
    pub warnings: Vec<String>,
    pub partial_results: Vec<PartialResult>,
    pub steps: Vec<RunStep>,
}

/// How a run came out.
#[derive(Serialize, SimpleObject)]
pub struct RunResult {
    /// As the run's.
    status: RunStatus,
    /// How sure the supervisor's model is, from 0 to 1. Iterative runs only.
    confidence: Option<f64>,
    /// The answer.
    response: Option<RunResponse>,
    /// Empty unless the run is iterative.
    metadata: RunMetadata,
    /// The delegates that were given work at any depth, in that order. From the journal.
    agents_used: Vec<String>,
    /// How many dispatches the supervisor made. From the journal.
    iterations: usize,
    /// The mean of the last answer's scores, from 1 to 10. From the journal. Iterative runs only.
    satisfaction: Option<f64>,
}

/// A run's answer, and what kind of text it is.
#[derive(Serialize, SimpleObject)]
struct RunResponse {
    /// The answer.
    content: String,
    /// As the supervisor's model describes it. Iterative runs only.
    tone: Option<String>,
    /// As the supervisor's model describes it. Iterative runs only.
    format: Option<String>,
}

/// Something that was got before a run stopped.
#[derive(Serialize, SimpleObject)]
pub struct PartialResult {
    /// Who got it.
    agent: String,
    /// The tool that gave it; null for the agent's own answer.
    tool: Option<String>,
    /// What it was.
    text: String,
}

object! {
    /// One entry of a run's journal.
    #[derive(Serialize)]
    RunStep from step: run_step::Model {
        /// Its id.
        id: RunStepId,
        /// The dispatch that it is part of.
        parent_id: Option<RunStepId>,
        /// What it does.
        kind: StepKind,
        /// Who takes it.
        agent: String,
        /// The tool or delegate; `turn`, `plan`, `judge`, `score` or `review` for a model.
        name: String,
        /// How it stands.
        status: StepStatus,
        /// What it was given, masked. Null for viewers, and in a sealed run for all but admins.
        input: Option<Value> = step.input.map(|input| input.0),
        /// What it gave, shown to the same people.
        output: Option<Value> = step.output.map(|output| public_output(step.kind, output.0)),
        /// Why it did not succeed, shown to the same people.
        error: Option<String>,
        /// The provider's name for the model that it called.
        model: Option<String> = step.model_name,
        /// Its own, without those of the steps under it.
        input_tokens: Long = step.input_tokens.into(),
        /// Its own, without those of the steps under it.
        output_tokens: Long = step.output_tokens.into(),
        /// For a model call, what its tokens cost.
        cost: Option<f64>,
        /// Whether that is at the fallback rate.
        is_estimated: bool,
        /// The score that it gave, or for a dispatch its response's last.
        score: Option<f64>,
        /// What policies did at it.
        enactments: Vec<Enactment> = step.enactments.0,
        /// What an operator should know.
        warnings: Vec<String> = step.warnings.0,
        /// What it waits for, or last waited for.
        approval_id: Option<ApprovalId>,
        /// The task of an external agent.
        task_id: Option<TaskId>,
        /// When it began.
        started_at: Timestamp,
        /// When it ended.
        finished_at: Option<Timestamp>,
    }
}

/// Strips the parts of a step's output that are stored only for resuming.
fn public_output(kind: StepKind, output: Value) -> Value {
    match kind {
        StepKind::Model => {
            let call = |call: &Value| json!({"name": call["name"], "arguments": call["arguments"].as_object().and_then(|either| either.values().next())});
            let calls: Value = output["reply"]["calls"].as_array().into_iter().flatten().map(call).collect();
            json!({"text": output["reply"]["text"], "calls": calls})
        }
        StepKind::Intake => json!({"eligible": output["eligible"]}),
        _ => output,
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(*text)).cloned().collect()
}

impl Details {
    pub(super) fn new(run: &Run, steps: Vec<run_step::Model>, sealed: bool) -> Self {
        let dispatched =
            || steps.iter().filter(|step| step.kind == StepKind::Dispatch && step.check_id.is_some());
        let is_review = |step: &&run_step::Model| {
            (step.kind, &*step.name, step.parent_id) == (StepKind::Model, "review", None)
        };
        let Verdict { confidence, tone, format, metadata } = run.verdict.clone();
        let result = run.finished_at.map(|_| RunResult {
            status: run.status,
            confidence,
            response: run.answer.clone().map(|content| RunResponse { content, tone, format }),
            metadata,
            agents_used: distinct(dispatched().map(|step| &step.name)),
            iterations: dispatched().filter(|step| step.parent_id.is_none()).count(),
            satisfaction: steps.iter().rfind(is_review).and_then(|step| step.score),
        });
        let unknown_outcome_warnings =
            if run.finished_at.is_some() { unknown_outcome_warnings(&steps) } else { Vec::new() };
        let has_partials = !sealed && run.status != RunStatus::Completed;
        Self {
            result,
            enactments: steps.iter().flat_map(|step| step.enactments.iter().cloned()).collect(),
            warnings: distinct(
                steps.iter().flat_map(|step| step.warnings.iter()).chain(&unknown_outcome_warnings),
            ),
            partial_results: if has_partials { partial_results(&steps) } else { Vec::new() },
            steps: steps.into_iter().map(RunStep::from).collect(),
        }
    }
}

/// A warning for each tool call of unknown outcome that no person has reviewed.
fn unknown_outcome_warnings(steps: &[run_step::Model]) -> Vec<String> {
    let was_answered = |call: &run_step::Model| {
        let is_answer =
            |step: &run_step::Model| step.kind == StepKind::Question && step.status != StepStatus::Cancelled;
        steps.iter().any(|step| is_answer(step) && is_under(&step.key, &call.key))
    };
    let doubt = |call: &run_step::Model| {
        format!(
            "{} called {} and got no result. Nobody has checked whether it had its effect.",
            call.agent, call.name
        )
    };
    steps.iter().filter(|step| step.status == StepStatus::Unknown && !was_answered(step)).map(doubt).collect()
}

/// Each agent's answer, or where there is none, the results of its tools.
fn partial_results(steps: &[run_step::Model]) -> Vec<PartialResult> {
    let answered: HashSet<RunStepId> =
        steps.iter().filter(|step| step.status == StepStatus::Succeeded).map(|step| step.id).collect();
    let partial = |step: &run_step::Model| {
        let text = step.output.as_ref()?.as_str()?.to_owned();
        match step.kind {
            _ if step.status != StepStatus::Succeeded
                || step.parent_id.is_some_and(|id| answered.contains(&id)) =>
            {
                None
            }
            StepKind::Dispatch => Some(PartialResult { agent: step.name.clone(), tool: None, text }),
            StepKind::Tool => {
                Some(PartialResult { agent: step.agent.clone(), tool: Some(step.name.clone()), text })
            }
            _ => None,
        }
    };
    steps.iter().filter_map(partial).collect()
}
