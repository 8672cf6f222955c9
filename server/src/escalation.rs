//! One step up the tree, for an alert group or an approval.

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Escalation, Id,
    supervisor::{self, SupervisorStatus},
};
use watchbill_policy::{Alert, content::unmark};

use crate::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job},
};

/// Something that has come up to a supervisor, for its policies to see as an event of the agent.
#[derive(Serialize, Deserialize)]
pub struct Arrived {
    pub agent_id: Id,
    pub escalation: watchbill_policy::Escalation,
    pub alert: Option<Alert>,
}

impl Job for Arrived {
    const KIND: &'static str = "escalation_arrived";
}

pub const ALERT: &str = "alert";
pub const APPROVAL: &str = "approval";

/// What is being escalated.
pub struct Item<'a> {
    pub id: Id,
    /// Where it arose.
    pub origin: Id,
    pub so_far: Option<&'a Escalation>,
    pub summary: &'a str,
    pub agent_id: Option<Id>,
    /// `None` for an approval.
    pub alert: Option<Alert>,
}

/// Takes the item to the next supervisor up that has not been stopped, or marks it as having nowhere to go.
pub async fn climb(tx: &Tx, actor: &Actor, item: Item<'_>, reason: String) -> Result<Escalation> {
    let origin: supervisor::Model = db::get(tx, item.origin).await?;
    let lineage: Vec<Id> = origin.lineage().collect();
    let lineage = db::find_in(tx, supervisor::Entity::find(), supervisor::Column::Id, &lineage).await?;
    // If its subtree has been moved since, it starts again from where it arose.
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
        jobs::enqueue(tx, Arrived { agent_id, escalation: seen, alert: item.alert }, tx.now).await?;
    }
    Ok(escalation)
}

/// Refuses to escalate what has moved since the asker saw it at the level `from`, as on a second click.
pub fn require_level(so_far: Option<&Escalation>, from: Option<u32>) -> Result<()> {
    match so_far.zip(from) {
        Some((so_far, from)) if so_far.level > from => Err(Error::conflict(format!(
            "{} has escalated it to {} already",
            so_far.by, so_far.supervisor_name
        ))),
        _ => Ok(()),
    }
}

/// The reason for an escalation by hand.
pub fn by_hand(tx: &Tx, reason: Option<String>) -> Result<String> {
    Ok(tx
        .config
        .limits
        .optional_text("reason", reason)?
        .unwrap_or_else(|| format!("{} asked for it.", tx.actor.label)))
}
