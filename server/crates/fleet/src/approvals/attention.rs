//! Notifies people of an approval, and escalates it up the supervisor tree as its deadline nears.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    ApprovalId, JsonText, agent,
    alert_group::Severity,
    approval::{self, ApprovalStatus},
    channel::NoticeKind,
    notice::{Happening, Notice},
};
use watchbill_policy::words;

use super::already_decided;
use crate::{
    escalation::{self, Item},
    notify,
};

/// No escalation is scheduled with less time than this left, since nobody could respond in time.
const MIN_TIME_TO_RESPOND: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct DeadlineNears {
    id: ApprovalId,
}

impl Job for DeadlineNears {
    const KIND: JobKind = JobKind::ApprovalDeadlineNears;
}

/// A job due when a held call has waited long enough for its next approvers.
#[derive(Serialize, Deserialize)]
pub struct WaitedLong {
    id: ApprovalId,
    seconds: u64,
}

impl Job for WaitedLong {
    const KIND: JobKind = JobKind::ApprovalWaitedLong;
}

fn next_approvers(approval: &approval::Model) -> impl Iterator<Item = &watchbill_policy::NextApprovers> {
    approval.held_call.iter().flat_map(|call| &call.demands).flat_map(|demand| &demand.then)
}

fn notice(
    tx: &Tx,
    happening: Happening,
    severity: Severity,
    approval: &approval::Model,
    detail: Option<String>,
) -> Notice {
    let path = format!("/approvals/{}", approval.id);
    let arguments =
        approval.held_call.as_ref().map(|call| json!(call.edited_args.as_ref().or(call.args.as_ref())));
    Notice {
        detail,
        arguments,
        ..notify::notice(&tx.config, happening, severity, approval.id.untyped(), &approval.summary, &path)
    }
}

pub(super) async fn announce(tx: &Tx, approval: &approval::Model) -> Result<()> {
    // Give the guards' names and not their reasons, because a reason may quote the call's arguments.
    let detail = match &approval.held_call {
        Some(call) if !call.policies.is_empty() => format!(
            "Held by {}.",
            call.policies.iter().map(|policy| &*policy.name).collect::<Vec<_>>().join(", ")
        ),
        _ => format!("Asked by {}.", approval.requested_by),
    };
    let detail = format!("{detail} It expires in {}.", words::duration(approval.expires_at.since(tx.now)));
    let notice = notice(tx, Happening::ApprovalRequested, Severity::Warning, approval, Some(detail));
    notify::tell(tx, approval.supervisor_id, NoticeKind::Approval, notice).await?;
    for seconds in BTreeSet::from_iter(next_approvers(approval).map(|next| next.after_seconds)) {
        jobs::enqueue(tx, WaitedLong { id: approval.id, seconds }, tx.now + Duration::from_secs(seconds))
            .await?;
    }
    schedule_escalation(tx, approval, approval.expires_at.since(tx.now) / 4).await
}

/// Lets the next groups approve too, and tells the next supervisor up, or at the top the same one again.
pub async fn waited_long(tx: &Tx, WaitedLong { id, seconds }: WaitedLong) -> Result<()> {
    let (_, mut approval) = lock(tx, id).await?;
    if approval.status != ApprovalStatus::Pending || approval.expires_at <= tx.now {
        return Ok(());
    }
    let groups =
        next_approvers(&approval).filter(|next| next.after_seconds == seconds).map(|next| &*next.group);
    let reason = format!(
        "It has waited {}, so {} may now approve it too.",
        words::duration(Duration::from_secs(seconds)),
        Vec::from_iter(BTreeSet::from_iter(groups)).join(" and ")
    );
    approval
        .held_call
        .iter_mut()
        .for_each(|call| call.waited_seconds = call.waited_seconds.max(Some(seconds)));
    approval.escalation.iter_mut().for_each(|so_far| so_far.nowhere_to_go = false);
    climb(tx, &tx.actor, approval, reason).await.map(drop)
}

pub(super) async fn announce_decision(tx: &Tx, approval: &approval::Model, action: &str) -> Result<()> {
    let detail = match &approval.decided_by {
        Some(who) if !approval.expired => format!("It was {action} by {who}."),
        _ => "It expired, which is a no.".to_owned(),
    };
    notify::follow_up(tx, notice(tx, Happening::ApprovalDecided, Severity::Info, approval, Some(detail)))
        .await
}

/// Queues an escalation for the moment when only `left` remains before the deadline.
async fn schedule_escalation(tx: &Tx, approval: &approval::Model, left: Duration) -> Result<()> {
    if approval.supervisor_id.is_none() || left < MIN_TIME_TO_RESPOND {
        return Ok(());
    }
    jobs::enqueue(tx, DeadlineNears { id: approval.id }, approval.expires_at - left).await
}

/// Locks an approval and reads its current row. One about an agent is covered by the agent's lock, and the agent is
/// returned too; any other is locked by its own row.
pub async fn lock(tx: &Tx, id: ApprovalId) -> Result<(Option<agent::Model>, approval::Model)> {
    Ok(match db::get::<approval::Model>(tx, id).await?.agent_id {
        Some(agent_id) => (Some(db::lock(tx, agent_id).await?), db::get(tx, id).await?),
        None => (None, db::lock(tx, id).await?),
    })
}

pub async fn deadline_nears(tx: &Tx, job: DeadlineNears) -> Result<()> {
    let (_, approval) = lock(tx, job.id).await?;
    let left = approval.expires_at.since(tx.now);
    let is_waiting = approval.status == ApprovalStatus::Pending && approval.acknowledged_at.is_none();
    if !is_waiting
        || left.is_zero()
        || approval.escalation.as_ref().is_some_and(|so_far| so_far.nowhere_to_go)
    {
        return Ok(());
    }
    let reason = format!("It expires in {}.", words::duration(left));
    let approval = climb(tx, &tx.actor, approval, reason).await?;
    schedule_escalation(tx, &approval, left / 2).await
}

/// Escalates on a policy's behalf, which never overrides a person's acknowledgement.
pub async fn escalate(tx: &Tx, actor: &Actor, id: ApprovalId, reason: String) -> Result<()> {
    let (_, approval) = lock(tx, id).await?;
    if approval.status != ApprovalStatus::Pending || approval.acknowledged_at.is_some() {
        return Err(Error::conflict("its approval is decided or acknowledged"));
    }
    climb(tx, actor, approval, reason).await.map(drop)
}

async fn climb(
    tx: &Tx,
    actor: &Actor,
    mut approval: approval::Model,
    reason: String,
) -> Result<approval::Model> {
    let origin = approval
        .supervisor_id
        .ok_or_else(|| Error::conflict("it belongs to the whole server, and has nowhere to go"))?;
    let so_far = approval.escalation.as_deref();
    let item = Item {
        id: approval.id.untyped(),
        origin,
        so_far,
        summary: &approval.summary,
        agent_id: approval.agent_id,
        alert: None,
    };
    let mut escalation = escalation::climb(tx, actor, item, reason).await?;
    let notice =
        notice(tx, Happening::ApprovalEscalated, Severity::Error, &approval, Some(escalation.describe()));
    escalation.nobody_told =
        !notify::tell(tx, Some(escalation.supervisor_id), NoticeKind::Escalation, notice).await?;
    approval.escalation = Some(JsonText(escalation));
    approval.acknowledged_by = None;
    approval.acknowledged_at = None;
    db::update(tx, &approval).await?;
    tx.record_as(actor, "escalated", &approval);
    Ok(approval)
}

async fn begin_edit(caller: &Caller, id: ApprovalId) -> Result<(Tx, approval::Model)> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<approval::Model>(&tx, id).await?;
    let (_, approval) = lock(&tx, id).await?;
    if approval.status == ApprovalStatus::Pending {
        Ok((tx, approval))
    } else {
        Err(already_decided(&approval))
    }
}

pub async fn escalate_by_hand(
    caller: &Caller,
    id: ApprovalId,
    reason: Option<String>,
    from_level: Option<u32>,
) -> Result<approval::Model> {
    let (tx, approval) = begin_edit(caller, id).await?;
    escalation::require_level(approval.escalation.as_deref(), from_level)?;
    let approval = climb(&tx, &tx.actor, approval, escalation::manual_reason(&tx, reason)?).await?;
    tx.commit().await.map(|()| approval)
}

/// Records that someone is handling the approval, which stops its automatic escalation. It still expires at its
/// deadline.
pub async fn acknowledge(caller: &Caller, id: ApprovalId) -> Result<approval::Model> {
    let (tx, mut approval) = begin_edit(caller, id).await?;
    if let Some(who) = &approval.acknowledged_by {
        return Err(Error::conflict(format!("{who} has acknowledged it already")));
    }
    approval.acknowledged_by = Some(tx.actor.label.clone());
    approval.acknowledged_at = Some(tx.now);
    db::update(&tx, &approval).await?;
    tx.record("acknowledged", &approval);
    tx.commit().await.map(|()| approval)
}
