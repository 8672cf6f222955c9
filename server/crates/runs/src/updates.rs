//! A run's feed entries, and subscriptions to them. Subscribers get no model-written text except the answer, after
//! policies have been applied to it.

use std::time::Duration;

use async_graphql::{Enum, SimpleObject};
use futures_util::{Stream, StreamExt};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::Caller,
    db,
    error::{Error, Result},
    feed::{self, Audited},
};
use watchbill_entity::{
    AnyId, ApprovalId, RunId, RunStepId, SupervisorId, Timestamp,
    feed_entry::{self, Column, Topic},
    run::{self, EndReason, RunStatus},
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_fleet::audit::{self, FeedFilter};

pub const ENDED: &str = "ended";
const MAX_WAIT: Duration = Duration::from_secs(60);

/// What kind of thing a notice tells.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RunNoticeKind {
    /// The work goes on.
    Progress,
    /// A step has failed, or the run has ended with no answer of its own.
    Error,
    /// The answer is ready.
    Completion,
}

/// A step as it was just after a change.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct StepChange {
    /// Its id.
    id: RunStepId,
    /// The dispatch that it is part of.
    parent_id: Option<RunStepId>,
    /// What it does.
    kind: StepKind,
    /// Who takes it.
    agent: String,
    /// The tool, the delegate, or what the model or person is asked for.
    name: String,
    /// How it stands.
    status: StepStatus,
    /// What it waits for, or last waited for.
    approval_id: Option<ApprovalId>,
    /// What a model wrote in place of a usable call, masked. It is for the audit log alone.
    #[graphql(skip)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    malformed_call: Option<String>,
}

// The payload of a run's feed entry. The API shows it flattened into `RunUpdate`.
#[derive(Serialize, Deserialize, SimpleObject)]
pub struct News {
    /// The run's id.
    run_id: RunId,
    #[graphql(skip)]
    supervisor_id: SupervisorId,
    /// Where it stood just after this change.
    status: RunStatus,
    /// Why it ended.
    reason: Option<EndReason>,
    /// What is being done, in plain text of at most 50 words.
    notice: String,
    /// What kind of thing that tells.
    notice_kind: RunNoticeKind,
    /// The step that changed.
    step: Option<StepChange>,
}

impl News {
    pub fn of(run: &run::Model) -> Self {
        let notice_kind = match run.reason {
            None => RunNoticeKind::Progress,
            Some(EndReason::Answered) => RunNoticeKind::Completion,
            Some(_) => RunNoticeKind::Error,
        };
        let run::Model { id: run_id, supervisor_id, status, reason, .. } = *run;
        Self { run_id, supervisor_id, status, reason, notice: run.notice.clone(), notice_kind, step: None }
    }

    pub fn of_step(run: &run::Model, step: &Step, is_error: bool) -> Self {
        let is_malformed = step.kind == StepKind::Tool
            && step.digest.is_none()
            && step.check_id.is_none()
            && step.input.is_none();
        let Step { id, parent_id, kind, status, approval_id, .. } = *step;
        let agent = step.agent.clone();
        let name = step.name.clone();
        let malformed_call = step.error.clone().filter(|_| is_malformed);
        let news = Self::of(run);
        Self {
            step: Some(StepChange { id, parent_id, kind, agent, name, status, approval_id, malformed_call }),
            notice_kind: if is_error { RunNoticeKind::Error } else { news.notice_kind },
            ..news
        }
    }
}

impl Audited for News {
    const TOPIC: Topic = Topic::Run;

    fn subject(&self) -> AnyId {
        self.run_id.untyped()
    }

    fn owner(&self) -> Option<SupervisorId> {
        Some(self.supervisor_id)
    }
}

/// A change in a run.
#[derive(Serialize, SimpleObject)]
pub struct RunUpdate {
    /// Pass it as `after` to carry on from just past this change.
    cursor: String,
    /// When it was made.
    at: Timestamp,
    /// `started`, `step`, `waiting`, `resumed` or `ended`.
    action: String,
    #[serde(flatten)]
    #[graphql(flatten)]
    news: News,
    /// With `ended`: the formatted answer, or a policy's set reply. Null for viewers.
    answer: Option<String>,
}

async fn read(caller: &Caller, entry: &feed_entry::Model) -> Result<RunUpdate> {
    let mut news: News = match &entry.payload {
        Some(payload) => serde_json::from_str(payload).map_err(Error::internal)?,
        // The payload was erased. That happens only to ended runs, so the run's final state stands in for it.
        None => News::of(&db::get(&caller.app.db, entry.subject_id.typed()).await?),
    };
    news.step.iter_mut().for_each(|step| step.malformed_call = None);
    let answer = match entry.action == ENDED && caller.reads_content() {
        true => db::get::<run::Model>(&caller.app.db, entry.subject_id.typed()).await?.answer,
        false => None,
    };
    Ok(RunUpdate { cursor: entry.seq.to_string(), at: entry.at, action: entry.action.clone(), news, answer })
}

/// A run's changes, from its start or after a cursor, up to its end.
pub async fn follow(
    caller: &Caller,
    id: RunId,
    after: Option<String>,
) -> Result<impl Stream<Item = Result<RunUpdate>> + use<>> {
    let has_ended = caller.read::<run::Model>(id).await?.finished_at.is_some();
    let after = match after {
        Some(after) => after,
        None => feed::bounds(&caller.app.db).await?.pruned_seq.to_string(),
    };
    let end = feed_entry::Entity::find().filter(Column::SubjectId.eq(id)).filter(Column::Action.eq(ENDED));
    let mut is_over = match end.one(&caller.app.db).await? {
        Some(end) => after.parse().is_ok_and(|cursor: i64| cursor >= end.seq),
        // There is no end entry: either the run is still going, or its entries have been pruned.
        None => has_ended,
    };
    let of_run = FeedFilter { topic: None, subject_id: Some(id.untyped()) };
    let mut entries = Box::pin(audit::follow(caller, None, Some(after), of_run).await?);
    let caller = caller.clone();
    Ok(async_stream::try_stream! {
        while !is_over && let Some(entry) = entries.next().await {
            let update = read(&caller, &entry?.entry).await?;
            is_over = update.action == ENDED;
            yield update;
        }
    })
}

/// The changes after a cursor, waiting up to `wait` if there are none yet.
pub async fn poll(
    caller: &Caller,
    id: RunId,
    after: Option<String>,
    wait: Duration,
) -> Result<Vec<RunUpdate>> {
    let mut updates = Box::pin(follow(caller, id, after.clone()).await?);
    if !wait.is_zero() {
        tokio::select! {
            _ = updates.next() => {}
            () = caller.app.clock.sleep_until(caller.app.clock.now() + wait.min(MAX_WAIT)) => {}
            () = caller.app.stopping.cancelled() => {}
        }
    }
    let caller = caller.refresh().await?;
    let cursor: i64 = after.and_then(|after| after.parse().ok()).unwrap_or_default();
    let unread = feed_entry::Entity::find().filter(Column::SubjectId.eq(id)).filter(Column::Seq.gt(cursor));
    let mut updates = Vec::new();
    for entry in sea_orm::QueryOrder::order_by_asc(unread, Column::Seq).all(&caller.app.db).await? {
        updates.push(read(&caller, &entry).await?);
    }
    Ok(updates)
}
