//! Runs as the API shows them, the same over HTTP and GraphQL.

use std::collections::HashSet;

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use watchbill_entity::{
    Id, Timestamp,
    run::{self, Column, EndReason, RunContext, RunMetadata, RunStatus, Verdict},
    run_setup::RunPattern,
    run_step::{self, Enactment, StepKind, StepStatus},
};

use super::{Runner, journal::steps_of, masking::Masker};
use crate::{
    api::{Long, object},
    auth::{Caller, Permission},
    db,
    error::Result,
    paging::{Order, Page, PageRequest},
};

/// A request that agents carry out under a supervisor.
#[derive(Serialize, SimpleObject)]
#[graphql(complex)]
pub struct Run {
    /// Its id.
    pub id: Id,
    /// The supervisor that was asked.
    pub supervisor_id: Id,
    /// The id of the first run of its conversation.
    conversation_id: Id,
    /// Who decides which agent works next.
    pattern: RunPattern,
    /// Where it stands.
    status: RunStatus,
    /// Why it ended.
    reason: Option<EndReason>,
    /// The same, in a sentence for an operator.
    message: Option<String>,
    /// What is being done, in plain text of at most 50 words.
    notice: String,
    /// What was asked for. Null for viewers.
    request: Option<String>,
    /// What it came with. Null for viewers.
    #[serde(skip)]
    context: Option<RunContext>,
    /// The starter's name for the person who asked. Null for viewers.
    user: Option<String>,
    /// The formatted answer, or a policy's set reply. Null for viewers.
    answer: Option<String>,
    /// Whether an OUTPUT_FORMATTER governs it. Only admins then see the content of its steps, and it has no partial results.
    sealed: bool,
    /// Its model calls, tool calls and dispatches so far.
    step_count: i32,
    /// Over its whole tree.
    input_tokens: Long,
    /// Over its whole tree.
    output_tokens: Long,
    /// Of the calls whose model is in the price table.
    cost: Option<f64>,
    /// The time that counts against `max_seconds`.
    working_ms: Long,
    /// Who started it.
    started_by: String,
    /// When they did.
    created_at: Timestamp,
    /// When it ended.
    finished_at: Option<Timestamp>,
    #[serde(skip)]
    #[graphql(skip)]
    verdict: Verdict,
    #[serde(skip)]
    #[graphql(skip)]
    details: OnceCell<Details>,
}

/// What the journal says of a run.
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
        id: Id,
        /// The dispatch that it is part of.
        parent_id: Option<Id>,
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
        output: Option<Value> = step.output.map(|output| readable(step.kind, output.0)),
        /// Why it did not succeed, shown to the same people.
        error: Option<String>,
        /// The provider's name for the model that it called.
        model: Option<String> = step.model_name,
        /// Its own, without those of the steps under it.
        input_tokens: Long = step.input_tokens.into(),
        /// Its own, without those of the steps under it.
        output_tokens: Long = step.output_tokens.into(),
        /// Null where the model is not in the price table.
        cost: Option<f64>,
        /// The score that it gave, or for a dispatch its response's last.
        score: Option<f64>,
        /// What policies did at it.
        enactments: Vec<Enactment> = step.enactments.0,
        /// What an operator should know.
        warnings: Vec<String> = step.warnings.0,
        /// What it waits for, or last waited for.
        approval_id: Option<Id>,
        /// The task of an external agent.
        task_id: Option<Id>,
        /// When it began.
        started_at: Timestamp,
        /// When it ended.
        finished_at: Option<Timestamp>,
    }
}

/// Leaves out what is kept only for resuming.
fn readable(kind: StepKind, output: Value) -> Value {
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

/// Which runs to list.
#[derive(Default, InputObject)]
pub struct RunFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<Id>,
    /// Only this conversation's.
    pub conversation_id: Option<Id>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<RunStatus>>,
}

impl Runner {
    pub async fn get(&self, caller: &Caller, id: Id) -> Result<Run> {
        self.show(caller, caller.read(id).await?).await
    }

    /// Newest first.
    pub async fn list(&self, caller: &Caller, filter: RunFilter, page: PageRequest) -> Result<Page<Run>> {
        let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
        let runs = run::Entity::find()
            .filter(subtree.holds(Column::SupervisorId))
            .apply_if(filter.conversation_id, |query, id| query.filter(Column::ConversationId.eq(id)))
            .apply_if(filter.status, |query, statuses| query.filter(db::among(Column::Status, statuses)));
        let page = page.fetch(caller, runs, Column::Id, Order::Descending, |run| run.id).await?;
        let rules = self.pipeline.rules().latest(caller).await?;
        Ok(page.map(|run| Run::new(caller, Masker::new(&rules, &caller.digest_key, run.supervisor_id), run)))
    }

    pub async fn show(&self, caller: &Caller, run: run::Model) -> Result<Run> {
        let rules = self.pipeline.rules().latest(caller).await?;
        Ok(Run::new(caller, Masker::new(&rules, &caller.digest_key, run.supervisor_id), run))
    }

    pub async fn details<'a>(&self, caller: &Caller, run: &'a Run) -> Result<&'a Details> {
        let load = async {
            let mut steps = steps_of(&caller.db, run.id).await?;
            // Read after the steps, so that none of them is newer than the seal.
            let sealed = db::get::<run::Model>(&caller.db, run.id).await?.sealed;
            let rules = self.pipeline.rules().latest(caller).await?;
            let is_shown =
                caller.require(if sealed { Permission::Administer } else { Permission::Operate }).is_ok();
            for step in &mut steps {
                if is_shown {
                    Masker::new(&rules, &caller.digest_key, step.supervisor_id).step(step);
                } else {
                    (step.input, step.output, step.error) = (None, None, None);
                }
            }
            Ok(Details::new(run, steps, sealed))
        };
        run.details.get_or_try_init(|| load).await
    }
}

impl Run {
    fn new(caller: &Caller, masker: Masker<'_>, mut run: run::Model) -> Self {
        masker.request(&mut run.request);
        let (request, is_shown) = (run.request.0, caller.sees_arguments());
        Self {
            id: run.id,
            supervisor_id: run.supervisor_id,
            conversation_id: run.conversation_id,
            pattern: run.settings.pattern,
            status: run.status,
            reason: run.reason,
            message: run.message,
            notice: run.notice,
            request: is_shown.then_some(request.text),
            context: is_shown.then_some(request.context),
            user: request.user.filter(|_| is_shown),
            answer: run.answer.filter(|_| is_shown),
            sealed: run.sealed,
            step_count: run.steps,
            input_tokens: run.input_tokens.into(),
            output_tokens: run.output_tokens.into(),
            cost: run.cost,
            working_ms: run.working_ms.into(),
            started_by: run.started_by,
            created_at: run.created_at,
            finished_at: run.finished_at,
            verdict: run.verdict.filter(|_| is_shown).unwrap_or_default().0,
            details: OnceCell::new(),
        }
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(*text)).cloned().collect()
}

impl Details {
    fn new(run: &Run, steps: Vec<run_step::Model>, sealed: bool) -> Self {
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
        let has_partials = !sealed && run.status != RunStatus::Completed;
        Self {
            result,
            enactments: steps.iter().flat_map(|step| step.enactments.iter().cloned()).collect(),
            warnings: distinct(steps.iter().flat_map(|step| step.warnings.iter())),
            partial_results: if has_partials { partial_results(&steps) } else { Vec::new() },
            steps: steps.into_iter().map(RunStep::from).collect(),
        }
    }
}

/// Each agent's answer, or where there is none, the results of its tools.
fn partial_results(steps: &[run_step::Model]) -> Vec<PartialResult> {
    let answered: HashSet<Id> =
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
