//! Runs as the API shows them, the same over HTTP and GraphQL.

use std::collections::HashMap;

use async_graphql::{InputObject, SimpleObject};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use serde::Serialize;
use tokio::sync::OnceCell;
use watchbill_base::{
    api::{Batched, Long, grouped},
    app::App,
    auth::{Caller, Permission},
    db,
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    RunId, SupervisorId, Timestamp, kind,
    run::{self, Column, EndReason, RunContext, RunStatus, Verdict},
    run_setup::RunPattern,
};

use super::{Runner, details::Details, journal::steps_of, masking::Masker};

/// A request that agents carry out under a supervisor.
#[derive(Serialize, SimpleObject)]
#[graphql(complex)]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// The supervisor that was asked.
    pub supervisor_id: SupervisorId,
    /// The id of the first run of its conversation.
    pub(super) conversation_id: RunId,
    /// Who decides which agent works next.
    pattern: RunPattern,
    /// Where it stands.
    pub(super) status: RunStatus,
    /// Why it ended.
    reason: Option<EndReason>,
    /// The same, in a sentence for an operator.
    message: Option<String>,
    /// What is being done, in plain text of at most 50 words.
    notice: String,
    /// What was asked for. Null for viewers.
    pub request: Option<String>,
    /// What it came with. Null for viewers.
    #[serde(skip)]
    context: Option<RunContext>,
    /// The starter's name for the person who asked. Null for viewers.
    user: Option<String>,
    /// The formatted answer, or a policy's set reply. Null for viewers.
    pub(super) answer: Option<String>,
    /// Whether an OUTPUT_FORMATTER governs it. Only admins then see the content of its steps, and it has no partial results.
    sealed: bool,
    /// Its model calls, tool calls and dispatches so far.
    step_count: i32,
    /// Over its whole tree.
    input_tokens: Long,
    /// Over its whole tree.
    output_tokens: Long,
    /// Of its model calls, in the server's currency.
    cost: Option<f64>,
    /// The part of `cost` that is at the fallback rate, for models that have no price.
    estimated_cost: f64,
    /// The time that counts against `max_seconds`.
    working_ms: Long,
    /// Who started it.
    started_by: String,
    /// When they did.
    created_at: Timestamp,
    /// When it ended.
    pub(super) finished_at: Option<Timestamp>,
    #[serde(skip)]
    #[graphql(skip)]
    pub(super) verdict: Verdict,
    #[serde(skip)]
    #[graphql(skip)]
    details: OnceCell<Details>,
}

/// Which runs to list.
#[derive(Default, InputObject)]
pub struct RunFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only this conversation's.
    pub conversation_id: Option<RunId>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<RunStatus>>,
    /// Turns the order round.
    pub oldest_first: Option<bool>,
}

impl Runner {
    pub async fn get(&self, caller: &Caller, id: RunId) -> Result<Run> {
        self.show(caller, caller.read(id).await?).await
    }

    /// Lists runs, newest first unless the filter says otherwise.
    pub async fn list(&self, caller: &Caller, filter: RunFilter, page: PageRequest) -> Result<Page<Run>> {
        let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
        let runs = run::Entity::find()
            .filter(subtree.holds(Column::SupervisorId))
            .apply_if(filter.conversation_id, |query, id| query.filter(Column::ConversationId.eq(id)))
            .apply_if(filter.status, |query, statuses| query.filter(db::is_any_of(Column::Status, statuses)));
        let page = page
            .fetch(&caller.app, runs, Column::Id, Order::by_age(filter.oldest_first), |run| run.id)
            .await?;
        let rules = self.pipeline.rules().latest(&caller.app).await?;
        Ok(page
            .map(|run| Run::new(caller, Masker::new(&rules, &caller.app.digest_key, run.supervisor_id), run)))
    }

    pub async fn show(&self, caller: &Caller, run: run::Model) -> Result<Run> {
        let rules = self.pipeline.rules().latest(&caller.app).await?;
        Ok(Run::new(caller, Masker::new(&rules, &caller.app.digest_key, run.supervisor_id), run))
    }

    pub async fn details<'a>(&self, caller: &Caller, run: &'a Run) -> Result<&'a Details> {
        let load = async {
            let mut steps = steps_of(&caller.app.db, run.id).await?;
            // Read `sealed` after the steps, so that a step written after the run was sealed is never shown as
            // unsealed.
            let sealed = db::get::<run::Model>(&caller.app.db, run.id).await?.sealed;
            let rules = self.pipeline.rules().latest(&caller.app).await?;
            let is_shown =
                if sealed { caller.require(Permission::Administer).is_ok() } else { caller.reads_content() };
            for step in &mut steps {
                if is_shown {
                    Masker::new(&rules, &caller.app.digest_key, step.supervisor_id).step(step);
                } else {
                    step.input = None;
                    step.output = None;
                    step.error = None;
                }
            }
            Ok(Details::new(run, steps, sealed))
        };
        run.details.get_or_try_init(|| load).await
    }
}

#[derive(Clone)]
pub(super) struct RunsOfConversation(pub Vec<RunId>);

impl Batched for RunsOfConversation {
    type Kind = kind::Run;

    async fn load(app: &App, ids: &[RunId]) -> Result<HashMap<RunId, Self>> {
        let runs = run::Entity::find().select_only().columns([Column::ConversationId, Column::Id]);
        let runs = runs.filter(Column::ConversationId.is_in(ids.iter().copied()));
        let runs = grouped(runs.into_tuple::<(RunId, RunId)>().all(&app.db).await?, |run| run.0);
        Ok(runs
            .into_iter()
            .map(|(id, runs)| (id, Self(runs.into_iter().map(|run| run.1).collect())))
            .collect())
    }
}

impl Run {
    fn new(caller: &Caller, masker: Masker<'_>, mut run: run::Model) -> Self {
        masker.run(&mut run);
        let request = run.request.0;
        let is_shown = caller.reads_content();
        Self {
            id: run.id,
            supervisor_id: run.supervisor_id,
            conversation_id: run.conversation_id,
            pattern: run.settings.pattern,
            status: run.status,
            reason: run.reason,
            // A provider's error may quote the prompt, so it is shown only to callers who may read content.
            message: run.message.filter(|_| is_shown || run.reason != Some(EndReason::ModelFailed)),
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
            estimated_cost: run.estimated_cost,
            working_ms: run.working_ms.into(),
            started_by: run.started_by,
            created_at: run.created_at,
            finished_at: run.finished_at,
            verdict: run.verdict.filter(|_| is_shown).unwrap_or_default().0,
            details: OnceCell::new(),
        }
    }
}
