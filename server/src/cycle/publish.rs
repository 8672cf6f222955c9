//! What a cycle does with its outcome: it asks for the one decision, and tells the channels.

use std::{collections::HashSet, time::Duration};

use serde_json::json;
use watchbill_entity::{
    Id,
    alert_group::Severity,
    approval::{self, ApprovalKind, ApprovalStatus},
    channel::NoticeKind,
    cycle,
    notice::{Happening, Notice},
    planning::{Proposed, WorkReview},
    supervisor,
};

use super::{digest, render};
use crate::{
    app::App,
    approvals::{self, Answer, Question, attention},
    auth::Caller,
    db::{self, Tx},
    error::Result,
    feed::{Actor, With},
    notify,
    roadmaps::{approval::still_open, board::Board, items::Survey},
    validate,
};

const TITLES_AS_EVIDENCE: usize = 20;

/// Locks it, which must come before the plans' lock.
pub async fn earlier_approval(tx: &Tx, row: &cycle::Model) -> Result<Option<approval::Model>> {
    match row.outcome.as_ref().and_then(|outcome| outcome.approval_id) {
        Some(id) => Ok(Some(attention::lock(tx, id).await?.1)),
        None => Ok(None),
    }
}

/// Sees that the ranked set has one pending approval. With `heeds_a_no`, one that was turned down is not asked again.
pub async fn ask(
    tx: &Tx,
    supervisor: &supervisor::Model,
    row: &mut cycle::Model,
    board: &Board,
    earlier: Option<approval::Model>,
    heeds_a_no: bool,
) -> Result<()> {
    let Some(outcome) = row.outcome.as_deref_mut() else { return Ok(()) };
    let wanted: HashSet<Id> = outcome.ranked.iter().map(|item| item.id).collect();
    if let Some(earlier) = earlier {
        let is_overdue = earlier.expires_at <= tx.now;
        let stands = match (earlier.status, &earlier.work) {
            (ApprovalStatus::Pending, Some(review)) => {
                !is_overdue && !wanted.is_empty() && still_open(&Survey::of(board), review) == wanted
            }
            _ => heeds_a_no && !earlier.expired,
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

    let titles = outcome.ranked.iter().filter_map(|item| board.tasks.get(&item.id)).take(TITLES_AS_EVIDENCE);
    let more = wanted.len().checked_sub(TITLES_AS_EVIDENCE).filter(|more| *more > 0);
    let proposed =
        outcome.ranked.iter().map(|item| Proposed { id: item.id, revision: item.revision.clone() });
    let question = Question {
        kind: ApprovalKind::Work,
        subject_id: outcome.id,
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
        tx.record("completed", &With { record: row, more });
    }
    Ok(())
}

/// An unchanged digest is sent again only while something in it needs a decision.
pub async fn tell(
    app: &App,
    tx: &Tx,
    supervisor: &supervisor::Model,
    row: &cycle::Model,
    unchanged: bool,
) -> Result<()> {
    // A channel hears no more than its supervisor's subtree holds.
    let reader = Caller::internal(app, Actor::system(), Some(supervisor.id));
    let digest =
        digest::compose(&reader, tx, supervisor, row, &Board::load(reader.scope, tx, supervisor.id).await?)
            .await?;
    if unchanged && digest.needs_decision.count() == 0 {
        return Ok(());
    }
    let title = format!("{}: {}", supervisor.name, render::headline(&digest));
    let notice = Notice {
        parts: render::short_parts(&digest),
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

fn about_cycle(tx: &Tx, supervisor: &supervisor::Model, happening: Happening, severity: Severity) -> Notice {
    let (title, path) = (format!("The cycle of {}", supervisor.name), digest::path(supervisor.id));
    notify::notice(&tx.config, happening, severity, supervisor.id, &title, &path)
}

pub async fn tell_failure(tx: &Tx, supervisor: &supervisor::Model, cause: &str) -> Result<()> {
    let notice = about_cycle(tx, supervisor, Happening::CycleFailed, Severity::Warning);
    let notice = Notice { detail: Some(validate::remark(cause)), ..notice };
    notify::tell(tx, Some(supervisor.id), NoticeKind::Digest, notice).await.map(drop)
}

pub async fn tell_recovery(tx: &Tx, supervisor: &supervisor::Model) -> Result<()> {
    notify::follow_up(tx, about_cycle(tx, supervisor, Happening::CycleRecovered, Severity::Info)).await
}
