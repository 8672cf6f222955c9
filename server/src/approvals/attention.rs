//! Getting an approval seen: telling people of it, and taking it up the tree as its deadline nears.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_entity::{
    Id, JsonText, agent,
    alert_group::Severity,
    approval::{self, ApprovalStatus},
    channel::NoticeKind,
    notice::{Happening, Notice},
};

use super::already_decided;
use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    escalation::{self, Item},
    feed::Actor,
    jobs::{self, Job},
    notify,
};

/// Less time than this is of no use to whoever is told.
const LEAST_NOTICE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct DeadlineNears {
    id: Id,
}

impl Job for DeadlineNears {
    const KIND: &'static str = "approval_deadline_nears";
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
        ..notify::notice(&tx.config, happening, severity, approval.id, &approval.summary, &path)
    }
}

pub(super) async fn announce(tx: &Tx, approval: &approval::Model) -> Result<()> {
    // A guard's reason may quote the arguments, so its name stands in for it.
    let detail = match &approval.held_call {
        Some(call) if !call.policies.is_empty() => format!(
            "Held by {}.",
            call.policies.iter().map(|policy| &*policy.name).collect::<Vec<_>>().join(", ")
        ),
        _ => format!("Asked by {}.", approval.requested_by),
    };
    let detail =
        format!("{detail} It expires in {}.", humantime::format_duration(approval.expires_at.since(tx.now)));
    let notice = notice(tx, Happening::ApprovalRequested, Severity::Warning, approval, Some(detail));
    notify::tell(tx, approval.supervisor_id, NoticeKind::Approval, notice).await?;
    watch_deadline(tx, approval, approval.expires_at.since(tx.now) / 4).await
}

pub(super) async fn announce_decision(tx: &Tx, approval: &approval::Model, action: &str) -> Result<()> {
    let detail = match &approval.decided_by {
        Some(who) if !approval.expired => format!("It was {action} by {who}."),
        _ => "It expired, which is a no.".to_owned(),
    };
    notify::follow_up(tx, notice(tx, Happening::ApprovalDecided, Severity::Info, approval, Some(detail)))
        .await
}

async fn watch_deadline(tx: &Tx, approval: &approval::Model, left: Duration) -> Result<()> {
    if approval.supervisor_id.is_none() || left < LEAST_NOTICE {
        return Ok(());
    }
    jobs::enqueue(tx, DeadlineNears { id: approval.id }, approval.expires_at - left).await
}

/// An approval as it is once its lock is held: its agent's, or else its own.
pub async fn lock(tx: &Tx, id: Id) -> Result<(Option<agent::Model>, approval::Model)> {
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
    let reason =
        format!("It expires in {}.", humantime::format_duration(Duration::from_secs(left.as_secs())));
    let approval = climb(tx, &tx.actor, approval, reason).await?;
    watch_deadline(tx, &approval, left / 2).await
}

/// For a policy, which does not overrule a person's acknowledgement.
pub async fn escalate(tx: &Tx, actor: &Actor, id: Id, reason: String) -> Result<()> {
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
        id: approval.id,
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
    (approval.acknowledged_by, approval.acknowledged_at) = (None, None);
    db::update(tx, &approval).await?;
    tx.record_as(actor, "escalated", &approval);
    Ok(approval)
}

async fn edit(caller: &Caller, id: Id) -> Result<(Tx, approval::Model)> {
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
    id: Id,
    reason: Option<String>,
    from_level: Option<u32>,
) -> Result<approval::Model> {
    let (tx, approval) = edit(caller, id).await?;
    escalation::require_level(approval.escalation.as_deref(), from_level)?;
    let approval = climb(&tx, &tx.actor, approval, escalation::by_hand(&tx, reason)?).await?;
    tx.commit().await.map(|()| approval)
}

/// Says that somebody is on it. It still expires.
pub async fn acknowledge(caller: &Caller, id: Id) -> Result<approval::Model> {
    let (tx, mut approval) = edit(caller, id).await?;
    if let Some(who) = &approval.acknowledged_by {
        return Err(Error::conflict(format!("{who} has acknowledged it already")));
    }
    (approval.acknowledged_by, approval.acknowledged_at) = (Some(tx.actor.label.clone()), Some(tx.now));
    db::update(&tx, &approval).await?;
    tx.record("acknowledged", &approval);
    tx.commit().await.map(|()| approval)
}
