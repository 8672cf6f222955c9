//! Approvals: questions to a person, each about one exact thing, with a deadline.
//!
//! This module keeps the question and its answer. What follows from the answer belongs to the
//! feature that asked; [`crate::inbox`] joins the two.

pub mod allowances;
pub mod attention;
pub mod quorum;

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission, RunOrigin},
    db::{self, Tx, Wake},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, AnyId, ApprovalId, Id, JsonText, SupervisorId, Timestamp,
    approval::{self, ApprovalKind, ApprovalStatus, CallEnding, CallOutcome, Column, HeldCall},
    plan::PlanReview,
    planning::WorkReview,
};
use watchbill_policy::clip;

pub struct Question {
    pub kind: ApprovalKind,
    pub subject_id: AnyId,
    pub supervisor_id: Option<SupervisorId>,
    pub agent_id: Option<AgentId>,
    pub summary: String,
    pub reason: String,
    pub evidence: Vec<String>,
    pub held_call: Option<HeldCall>,
    pub plan: Option<PlanReview>,
    pub work: Option<WorkReview>,
    pub run: Option<RunOrigin>,
    /// How long to wait for an answer. `None` uses the configured `approval_deadline`.
    pub deadline: Option<Duration>,
}

pub enum Answer {
    Approve {
        comment: Option<String>,
    },
    Reject {
        comment: Option<String>,
    },
    Expire,
    /// The approval is no longer needed.
    Withdraw {
        by: Actor,
        because: String,
    },
}

/// A job due at an approval's deadline.
#[derive(Serialize, Deserialize)]
pub struct ExpireApproval {
    pub id: ApprovalId,
}

impl Job for ExpireApproval {
    const KIND: JobKind = JobKind::ExpireApproval;
}

pub async fn ask(tx: &Tx, asker: &Actor, question: Question) -> Result<approval::Model> {
    let approval = approval::Model {
        id: Id::generate(),
        kind: question.kind,
        subject_id: question.subject_id,
        supervisor_id: question.supervisor_id,
        agent_id: question.agent_id,
        summary: question.summary,
        reason: question.reason,
        evidence: JsonText(question.evidence),
        held_call: question.held_call.map(JsonText),
        run_id: question.run.as_ref().map(|run| run.id),
        agent_path: JsonText(question.run.map(|run| run.agent_path).unwrap_or_default()),
        plan: question.plan.map(JsonText),
        work: question.work.map(JsonText),
        requested_by: asker.label.clone(),
        status: ApprovalStatus::Pending,
        expired: false,
        withdrawn: false,
        expires_at: tx.now + question.deadline.unwrap_or(tx.config.approval_deadline),
        escalation: None,
        acknowledged_by: None,
        acknowledged_at: None,
        decided_by: None,
        decided_at: None,
        comment: None,
        created_at: tx.now,
        allows_until: None,
    };
    db::insert(tx, &approval).await?;
    jobs::enqueue(tx, ExpireApproval { id: approval.id }, approval.expires_at).await?;
    tx.record_as(asker, "requested", &approval);
    // A work approval is announced by its cycle's digest instead, and leaving it unanswered does no harm.
    if approval.kind != ApprovalKind::Work {
        attention::announce(tx, &approval).await?;
    }
    Ok(approval)
}

/// Records the answer to a pending approval. If several callers race, one gets the updated approval and the rest get
/// `None`.
pub async fn settle(tx: &Tx, approval: approval::Model, answer: Answer) -> Result<Option<approval::Model>> {
    let (status, action, comment, actor) = match answer {
        Answer::Approve { comment } => (ApprovalStatus::Approved, "approved", comment, tx.actor.clone()),
        Answer::Reject { comment } => (ApprovalStatus::Rejected, "rejected", comment, tx.actor.clone()),
        Answer::Expire => (ApprovalStatus::Rejected, "expired", None, Actor::system()),
        Answer::Withdraw { by, because } => (
            ApprovalStatus::Rejected,
            "withdrawn",
            Some(clip(&because, tx.config.limits.text_chars).into_owned()),
            by,
        ),
    };
    let approval = approval::Model {
        status,
        expired: action == "expired",
        withdrawn: action == "withdrawn",
        decided_by: Some(actor.label.clone()),
        decided_at: Some(tx.now),
        comment: tx.config.limits.optional_text("comment", comment)?,
        ..approval
    };
    if !db::update_if(tx, &approval, Column::Status.eq(ApprovalStatus::Pending)).await? {
        return Ok(None);
    }
    tx.record_as(&actor, action, &approval);
    tx.wake(Wake::Approval(approval.id));
    jobs::nudge(tx, approval.run_id).await?;
    attention::announce_decision(tx, &approval, action).await?;
    Ok(Some(approval))
}

/// The conflict error for an approval that has already ended, saying how it ended and who ended it.
pub fn already_decided(approval: &approval::Model) -> Error {
    let message = match (approval.expired, &approval.decided_by) {
        (false, Some(who)) if approval.withdrawn => format!("this was withdrawn by {who}"),
        (false, Some(who)) => {
            format!("this was already {} by {who}", approval.status.to_string().to_lowercase())
        }
        _ => format!("this approval expired at {}", approval.expires_at.in_words()),
    };
    Error::conflict(message)
        .with("status", approval.status)
        .with("decided_by", &approval.decided_by)
        .with("expired", approval.expired)
}

/// Records what happened to a held call after its approval was decided, on the approval and in the audit log.
pub async fn record_call_outcome(
    tx: &Tx,
    actor: &Actor,
    mut approval: approval::Model,
    outcome: CallOutcome,
    reason: Option<String>,
) -> Result<()> {
    let Some(call) = &mut approval.held_call else { return Ok(()) };
    call.ending = Some(CallEnding { outcome, reason, at: tx.now });
    db::update(tx, &approval).await?;
    let action = match outcome {
        CallOutcome::Allowed => "used",
        CallOutcome::Denied => "denied",
        CallOutcome::HeldAgain => "held_again",
        CallOutcome::Withdrawn => "withdrawn",
    };
    tx.record_as(actor, action, &approval);
    Ok(())
}

pub async fn get(caller: &Caller, id: ApprovalId) -> Result<approval::Model> {
    Ok(caller.view(caller.read::<approval::Model>(id).await?))
}

/// The calls of an agent that wait for a person.
pub fn held_calls(agent_id: AgentId) -> sea_orm::Select<approval::Entity> {
    approval::Entity::find()
        .filter(Column::AgentId.eq(agent_id))
        .filter(Column::Status.eq(ApprovalStatus::Pending))
        .filter(Column::Kind.eq(ApprovalKind::Call))
}

/// Which approvals to list.
#[derive(Clone, Default, async_graphql::InputObject)]
pub struct ApprovalFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<ApprovalStatus>>,
    /// Only these.
    pub ids: Option<Vec<ApprovalId>>,
    /// Only those whose allowance is in force.
    pub allowing: Option<bool>,
    /// Only those asked for from this time on.
    pub from: Option<Timestamp>,
    /// Only those asked for before this time.
    pub to: Option<Timestamp>,
    /// Lists them by age, oldest first.
    pub oldest_first: Option<bool>,
}

/// Pending approvals come most urgent first; any other list comes newest first.
pub async fn list(
    caller: &Caller,
    filter: ApprovalFilter,
    page: PageRequest,
) -> Result<Page<approval::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let only_pending =
        filter.status.as_deref() == Some(&[ApprovalStatus::Pending]) && filter.oldest_first != Some(true);
    if filter.ids.as_ref().is_some_and(|ids| ids.len() > caller.app.config.limits.page_size) {
        return Err(Error::too_large("the number of ids", "page_size", caller.app.config.limits.page_size));
    }
    let approvals = approval::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .filter(db::in_time_range(Column::CreatedAt, filter.from, filter.to))
        .apply_if(filter.allowing.filter(|wanted| *wanted), |query, _| {
            query.filter(Column::AllowsUntil.gt(caller.app.clock.now()))
        })
        .apply_if(filter.ids, |query, ids| query.filter(Column::Id.is_in(ids)))
        .apply_if(filter.status, |query, statuses| query.filter(db::is_any_of(Column::Status, statuses)));
    let page = if only_pending {
        let urgency = (Column::ExpiresAt, Column::Id);
        page.fetch(&caller.app, approvals, urgency, Order::Ascending, |approval| {
            (approval.expires_at, approval.id)
        })
        .await
    } else {
        page.fetch(&caller.app, approvals, Column::Id, Order::by_age(filter.oldest_first), |approval| {
            approval.id
        })
        .await
    };
    Ok(page?.map(|approval| caller.view(approval)))
}
