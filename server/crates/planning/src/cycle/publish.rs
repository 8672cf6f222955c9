//! Publishes a cycle's outcome: stores it, requests one approval for the ranked tasks, and notifies the channels.

use std::{collections::HashSet, time::Duration};

use serde_json::json;
use watchbill_base::{
    app::App,
    auth::Caller,
    db::{self, Tx},
    error::Result,
    feed::{Actor, WithExtra},
    validate,
};
use watchbill_entity::{
    Id, TaskId,
    alert_group::Severity,
    approval::{self, ApprovalKind, ApprovalStatus},
    channel::NoticeKind,
    cycle,
    notice::{Happening, Notice},
    planning::{Proposed, WorkReview},
    supervisor,
};
use watchbill_fleet::{
    approvals::{self, Answer, Question, attention},
    notify,
};

use super::{digest, render};
use crate::roadmaps::{approval::approvable_subset, items::GraphAnalysis, task_graph::TaskGraph};

const MAX_EVIDENCE_TITLES: usize = 20;

/// Locks and returns the previous outcome's approval. The lock order requires calling this before `roadmaps::lock`.
pub async fn lock_previous_approval(tx: &Tx, row: &cycle::Model) -> Result<Option<approval::Model>> {
    match row.outcome.as_ref().and_then(|outcome| outcome.approval_id) {
        Some(id) => Ok(Some(attention::lock(tx, id).await?.1)),
        None => Ok(None),
    }
}

/// Ensures that the ranked tasks have one pending approval, reusing `earlier` if it covers the same tasks. With
/// `respect_rejection`, no new approval is requested once `earlier` has been settled, unless it expired.
pub async fn ask(
    tx: &Tx,
    supervisor: &supervisor::Model,
    row: &mut cycle::Model,
    task_graph: &TaskGraph,
    earlier: Option<approval::Model>,
    respect_rejection: bool,
) -> Result<()> {
    let Some(outcome) = row.outcome.as_deref_mut() else { return Ok(()) };
    let wanted: HashSet<TaskId> = outcome.ranked.iter().map(|item| item.id).collect();
    if let Some(earlier) = earlier {
        let is_overdue = earlier.expires_at <= tx.now;
        let stands = match (earlier.status, &earlier.work) {
            (ApprovalStatus::Pending, Some(review)) => {
                !is_overdue
                    && !wanted.is_empty()
                    && approvable_subset(&GraphAnalysis::of(task_graph), review) == wanted
            }
            _ => respect_rejection && !earlier.expired,
        };
        if stands {
            outcome.approval_id = Some(earlier.id);
            return Ok(());
        }
        let because = "A later cycle has ranked the work anew.".to_owned();
        let answer =
            if is_overdue { Answer::Expire } else { Answer::Withdraw { by: tx.actor.clone(), because } };
        approvals::settle(tx, earlier, answer).await?;
    }
    outcome.approval_id = None;
    if wanted.is_empty() {
        return Ok(());
    }

    let titles =
        outcome.ranked.iter().filter_map(|item| task_graph.tasks.get(&item.id)).take(MAX_EVIDENCE_TITLES);
    let more = wanted.len().checked_sub(MAX_EVIDENCE_TITLES).filter(|more| *more > 0);
    let proposed =
        outcome.ranked.iter().map(|item| Proposed { id: item.id, revision: item.revision.clone() });
    let question = Question {
        kind: ApprovalKind::Work,
        subject_id: outcome.id.untyped(),
        supervisor_id: Some(supervisor.id),
        agent_id: None,
        summary: format!("Queue {} for {}", render::count(wanted.len(), "ranked task"), supervisor.name),
        reason: "A cycle has ranked them. None is dispatched until it is approved.".to_owned(),
        evidence: titles
            .map(|task| task.title.clone())
            .chain(more.map(|more| format!("And {more} more.")))
            .collect(),
        held_call: None,
        plan: None,
        work: Some(WorkReview { proposed: proposed.collect(), queued: Vec::new() }),
        run: None,
        deadline: Some(Duration::from_hours(row.settings.decision_hours.into())),
    };
    outcome.approval_id = Some(approvals::ask(tx, &tx.actor, question).await?.id);
    Ok(())
}

pub async fn store(tx: &Tx, row: &cycle::Model, unchanged: bool) -> Result<()> {
    db::update(tx, row).await?;
    if let Some(outcome) = row.outcome.as_ref().filter(|_| !unchanged) {
        let more = json!({"cycle_id": outcome.id, "fingerprint": outcome.fingerprint, "sensors": outcome.sensors, "degraded": outcome.degraded});
        tx.record("completed", &WithExtra { record: row, more });
    }
    Ok(())
}

/// Sends the digest to the supervisor's channels. An unchanged digest is sent again only while something in it needs
/// a decision.
pub async fn tell(
    app: &App,
    tx: &Tx,
    supervisor: &supervisor::Model,
    row: &cycle::Model,
    unchanged: bool,
) -> Result<()> {
    // The digest is composed in the supervisor's own scope, so that its channels see nothing from outside its
    // subtree.
    let reader = Caller::internal(app, Actor::system(), Some(supervisor.id));
    let digest = digest::compose(
        &reader,
        tx,
        supervisor,
        row,
        &TaskGraph::load(reader.scope, tx, supervisor.id).await?,
    )
    .await?;
    if unchanged && digest.needs_decision.count() == 0 {
        return Ok(());
    }
    let title = format!("{}: {}", supervisor.name, render::headline(&digest));
    let notice = Notice {
        parts: render::channel_summaries(&digest),
        ..notify::notice(
            &tx.config,
            Happening::DigestReady,
            Severity::Info,
            Id::generate(),
            &title,
            &digest::path(supervisor.id),
        )
    };
    notify::tell(tx, Some(supervisor.id), NoticeKind::Digest, notice).await.map(drop)
}

fn cycle_notice(tx: &Tx, supervisor: &supervisor::Model, happening: Happening, severity: Severity) -> Notice {
    let title = format!("The cycle of {}", supervisor.name);
    let path = digest::path(supervisor.id);
    notify::notice(&tx.config, happening, severity, supervisor.id.untyped(), &title, &path)
}

pub async fn notify_failure(tx: &Tx, supervisor: &supervisor::Model, cause: &str) -> Result<()> {
    let notice = cycle_notice(tx, supervisor, Happening::CycleFailed, Severity::Warning);
    let notice = Notice { detail: Some(validate::storable_text(cause)), ..notice };
    notify::tell(tx, Some(supervisor.id), NoticeKind::Digest, notice).await.map(drop)
}

pub async fn notify_recovery(tx: &Tx, supervisor: &supervisor::Model) -> Result<()> {
    notify::follow_up(tx, cycle_notice(tx, supervisor, Happening::CycleRecovered, Severity::Info)).await
}
