//! Escalates an alert group or an approval one step up the supervisor tree.

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use watchbill_base::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AgentId, AnyId, Escalation, SupervisorId,
    supervisor::{self, SupervisorStatus},
};
use watchbill_policy::{Alert, content::unmark};

/// A job that reports an escalation as an event of the agent, for the policies of the supervisor that it has
/// reached.
#[derive(Serialize, Deserialize)]
pub struct EscalationArrived {
    pub agent_id: AgentId,
    pub escalation: watchbill_policy::Escalation,
    pub alert: Option<Alert>,
}

impl Job for EscalationArrived {
    const KIND: JobKind = JobKind::EscalationArrived;
}

pub const ALERT: &str = "alert";
pub const APPROVAL: &str = "approval";

/// What is being escalated.
pub struct Item<'a> {
    pub id: AnyId,
    /// The supervisor where the alert group or approval arose.
    pub origin: SupervisorId,
    pub so_far: Option<&'a Escalation>,
    pub summary: &'a str,
    pub agent_id: Option<AgentId>,
    /// `None` for an approval.
    pub alert: Option<Alert>,
}

/// Escalates the item to the nearest supervisor above that is not terminated, or marks it as having nowhere to go.
pub async fn climb(tx: &Tx, actor: &Actor, item: Item<'_>, reason: String) -> Result<Escalation> {
    let origin: supervisor::Model = db::get(tx, item.origin).await?;
    let lineage: Vec<SupervisorId> = origin.lineage().collect();
    let lineage = db::find_in(tx, supervisor::Entity::find(), supervisor::Column::Id, &lineage).await?;
    // If the tree has changed so that the current holder is no longer an ancestor, start again from the origin.
    let holder =
        lineage.iter().find(|each| item.so_far.is_some_and(|so_far| so_far.supervisor_id == each.id));
    let holder = holder.unwrap_or(&origin);
    let above = lineage.iter().filter(|each| each.hierarchy_level < holder.hierarchy_level);
    let next = above
        .filter(|each| each.status != SupervisorStatus::Terminated)
        .max_by_key(|each| each.hierarchy_level);
    if next.is_none() && item.so_far.is_some_and(|so_far| so_far.nowhere_to_go) {
        return Err(Error::conflict("it is at the top already, and has nowhere to go"));
    }
    let escalation = Escalation {
        level: item.so_far.map_or(0, |so_far| so_far.level) + u32::from(next.is_some()),
        supervisor_id: next.unwrap_or(holder).id,
        supervisor_name: next.unwrap_or(holder).name.clone(),
        nowhere_to_go: next.is_none(),
        nobody_told: false,
        reason,
        by: actor.label.clone(),
        at: tx.now,
    };
    tx.record_as(actor, "escalated", holder);
    if let Some((agent_id, next)) = item.agent_id.zip(next) {
        let seen = watchbill_policy::Escalation {
            subject: if item.alert.is_some() { ALERT } else { APPROVAL }.to_owned(),
            subject_id: item.id.to_string(),
            summary: unmark(item.summary).into_owned(),
            reason: unmark(&escalation.reason).into_owned(),
            level: escalation.level,
            supervisor_id: next.id.to_string(),
        };
        jobs::enqueue(tx, EscalationArrived { agent_id, escalation: seen, alert: item.alert }, tx.now)
            .await?;
    }
    Ok(escalation)
}

/// Fails if the item has been escalated past the level `from` at which the caller saw it, as on a double click.
pub fn require_level(so_far: Option<&Escalation>, from: Option<u32>) -> Result<()> {
    match so_far.zip(from) {
        Some((so_far, from)) if so_far.level > from => Err(Error::conflict(format!(
            "{} has escalated it to {} already",
            so_far.by, so_far.supervisor_name
        ))),
        _ => Ok(()),
    }
}

/// The reason for a manual escalation: the one given, or a default that names the caller.
pub fn manual_reason(tx: &Tx, reason: Option<String>) -> Result<String> {
    Ok(tx
        .config
        .limits
        .optional_text("reason", reason)?
        .unwrap_or_else(|| format!("{} asked for it.", tx.actor.label)))
}
