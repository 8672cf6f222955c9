use std::{collections::BTreeMap, time::Duration};

use sea_orm::{ColumnTrait, QueryFilter};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, JsonText, agent, alert,
    alert_group::{self, Column, Severity},
};
use watchbill_policy::clip;

use super::{close, unresolved};
use crate::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
    jobs::{self, Job},
};

/// A group keeps the ids of this many of its latest alerts, so that a storm cannot swell its row.
const MAX_ALERT_IDS: usize = 100;
const MAX_SUMMARY_CHARS: usize = 500;
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

pub struct NewAlert {
    pub name: String,
    pub severity: Severity,
    pub summary: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub policy_id: Option<Id>,
}

/// Tells the feed of repeats that came too soon after the last entry.
#[derive(Serialize, Deserialize)]
pub struct AnnounceAlertGroup {
    id: Id,
}

impl Job for AnnounceAlertGroup {
    const KIND: &'static str = "announce_alert_group";
}

/// As JSON, so that no agent's name can run into an alert's name and pass for another pair.
fn group_key(agent: &agent::Model, name: &str) -> String {
    serde_json::json!([agent.name, name]).to_string()
}

/// Opens a group, or joins the one whose last alert came within `window`. `tx` must hold the agent's lock.
pub async fn raise(
    tx: &Tx,
    actor: &Actor,
    agent: &agent::Model,
    window: Duration,
    new: NewAlert,
) -> Result<Id> {
    let key = group_key(agent, &new.name);
    let latest = unresolved()
        .filter(Column::SupervisorId.eq(agent.supervisor_id))
        .filter(Column::GroupKey.eq(&key))
        .filter(Column::Joinable.eq(true));
    let alert_id = Id::generate();
    let summary = format!("{}: {}", agent.name, new.summary.as_ref().unwrap_or(&new.name));
    let opened = alert_group::Model {
        id: Id::generate(),
        supervisor_id: agent.supervisor_id,
        group_key: key,
        name: new.name,
        severity: new.severity,
        alert_count: 1,
        alert_ids: JsonText(vec![alert_id]),
        affected_agents: JsonText(vec![agent.id]),
        correlation_summary: clip(&summary, MAX_SUMMARY_CHARS).into_owned(),
        joinable: true,
        announced_at: tx.now,
        first_alert_at: tx.now,
        last_alert_at: tx.now,
        resolved_at: None,
        created_at: tx.now,
    };
    let group_id = match latest.one(tx).await? {
        Some(group) if tx.now.since(group.last_alert_at) <= window => join(tx, actor, group, opened).await?,
        lapsed => {
            if let Some(lapsed) = lapsed {
                db::update(tx, &alert_group::Model { joinable: false, ..lapsed }).await?;
            }
            db::insert(tx, &opened).await?;
            tx.record_as(actor, "opened", &opened);
            opened.id
        }
    };
    let alert = alert::Model {
        id: alert_id,
        group_id,
        agent_id: agent.id,
        severity: new.severity,
        summary: new.summary,
        labels: JsonText(new.labels),
        policy_id: new.policy_id,
        created_at: tx.now,
    };
    db::insert(tx, &alert).await?;
    Ok(group_id)
}

async fn join(
    tx: &Tx,
    actor: &Actor,
    mut group: alert_group::Model,
    newcomer: alert_group::Model,
) -> Result<Id> {
    group.alert_count += 1;
    group.severity = group.severity.max(newcomer.severity);
    group.correlation_summary = newcomer.correlation_summary;
    group.last_alert_at = tx.now;
    group.alert_ids.extend(newcomer.alert_ids.0);
    let excess = group.alert_ids.len().saturating_sub(MAX_ALERT_IDS);
    group.alert_ids.drain(..excess);

    // If `announced_at` is still ahead, a job is waiting that will cover this alert too.
    if group.announced_at + ANNOUNCE_EVERY <= tx.now {
        group.announced_at = tx.now;
        tx.record_as(actor, "repeated", &group);
    } else if group.announced_at <= tx.now {
        group.announced_at = group.announced_at + ANNOUNCE_EVERY;
        jobs::enqueue(tx, AnnounceAlertGroup { id: group.id }, group.announced_at).await?;
    }
    db::update(tx, &group).await?;
    Ok(group.id)
}

pub async fn announce(tx: &Tx, job: AnnounceAlertGroup) -> Result<()> {
    if let Some(group) = unresolved().filter(Column::Id.eq(job.id)).one(tx).await? {
        tx.record("repeated", &group);
    }
    Ok(())
}

/// Resolves every group of this agent's alerts of this name. `tx` must hold the agent's lock.
pub async fn recover(tx: &Tx, actor: &Actor, agent: &agent::Model, name: &str) -> Result<()> {
    for group in unresolved().filter(Column::GroupKey.eq(group_key(agent, name))).all(tx).await? {
        close(tx, actor, group).await?;
    }
    Ok(())
}
