//! Moves an agent's active alerts when the agent moves to another supervisor, and ends them when it is retired.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{agent, alert, alert_group, firing};
use watchbill_fleet::{
    agents::{self, AgentMoved, lifecycle::AgentRetired},
    supervisors::Settings,
};

use super::{NewAlert, Source, attention, lock, raise, recover, silences::ActiveSilences, still_firing};

pub async fn on_agent_retired(tx: &Tx, AgentRetired { id }: AgentRetired) -> Result<()> {
    if agents::lock(tx, id).await?.retired_at.is_none() {
        return Ok(());
    }
    recover::end(tx, &tx.actor, still_firing().filter(firing::Column::SubjectId.eq(id)).all(tx).await?).await
}

pub async fn on_agent_moved(tx: &Tx, AgentMoved { id }: AgentMoved) -> Result<()> {
    let agent = agents::lock(tx, id).await?;
    let settings = Settings::of(tx, agent.supervisor_id).await?;
    let firings = still_firing().filter(firing::Column::SubjectId.eq(id)).all(tx).await?;
    for group_id in firings.iter().map(|firing| firing.group_id).collect::<BTreeSet<_>>() {
        let Some(group) = lock(tx, group_id).await? else { continue };
        if group.supervisor_id == agent.supervisor_id {
            continue;
        }
        if group.team_id.is_none() {
            move_group(tx, group, &agent, &settings).await?;
        } else {
            let own = firings.iter().filter(|firing| firing.group_id == group_id).cloned().collect();
            move_firings(tx, &group, own, &agent, &settings).await?;
        }
    }
    Ok(())
}

/// Moves a whole group to the agent's new supervisor. Acknowledgement and escalation are reset, because the people
/// there have not yet had a chance to respond.
async fn move_group(
    tx: &Tx,
    left: alert_group::Model,
    agent: &agent::Model,
    settings: &Settings,
) -> Result<()> {
    tx.record("moved", &left);
    let rival = alert_group::Entity::find()
        .filter(alert_group::Column::SupervisorId.eq(agent.supervisor_id))
        .filter(alert_group::Column::GroupKey.eq(&left.group_key))
        .filter(alert_group::Column::Joinable.eq(true));
    let mut group = alert_group::Model {
        supervisor_id: agent.supervisor_id,
        joinable: left.joinable && rival.one(tx).await?.is_none(),
        escalation: None,
        escalates_at: None,
        acknowledged_by: None,
        acknowledged_at: None,
        ..left
    };
    group.silenced_until =
        ActiveSilences::for_group(tx, &group).await?.group_silenced_until(tx, &group).await?;
    attention::notify_and_set_timer(tx, &mut group, settings).await?;
    tx.record("moved", &group);
    Ok(db::update(tx, &group).await?)
}

/// A team's group stays with the team, so the agent's firings are ended there and raised again under its new
/// supervisor.
async fn move_firings(
    tx: &Tx,
    group: &alert_group::Model,
    firings: Vec<firing::Model>,
    agent: &agent::Model,
    settings: &Settings,
) -> Result<()> {
    let alerts = alert::Entity::find().filter(alert::Column::GroupId.eq(group.id));
    let alerts = alerts.filter(alert::Column::AgentId.eq(agent.id)).all(tx).await?;
    for firing in &firings {
        let latest = alerts.iter().filter(|alert| alert.labels == firing.labels).max_by_key(|alert| alert.id);
        let new = NewAlert {
            summary: latest.and_then(|alert| alert.summary.clone()),
            labels: firing.labels.0.clone(),
            policy_id: latest.and_then(|alert| alert.policy_id),
            conversation: latest.and_then(|alert| alert.conversation.clone()),
            event_number: latest.and_then(|alert| alert.event_number),
            reported_at: firing.reported_at,
            ends_at: firing.ends_at,
            discriminator: raise::trouble_of(group),
            ..NewAlert::new(&group.name, latest.map_or(group.severity, |alert| alert.severity), String::new())
        };
        raise(tx, &tx.actor, Source::Agent(agent), settings, new).await?;
    }
    recover::end(tx, &tx.actor, firings).await
}
