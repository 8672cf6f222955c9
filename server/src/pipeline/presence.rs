//! What an event says by itself, before any policy has judged it.

use watchbill_entity::{
    agent::{self, AgentStatus},
    instance,
};
use watchbill_policy::{Event, EventKind, vitals::missed_heartbeats};

use crate::{
    alerts::{self, NewAlert, Source},
    db::Tx,
    error::Result,
    feed::Actor,
    fleet::{agents::instances::Roster, supervisors::Settings},
};

/// What the event says about whether its instance and its agent are alive.
pub(super) async fn note_presence(
    tx: &Tx,
    roster: &mut Roster,
    agent: &mut agent::Model,
    event: &Event,
    settings: &Settings,
) -> Result<()> {
    let signing_off = event.kind == EventKind::SignOff;
    if let Some(name) = &event.instance {
        let instance = roster.sighted(
            agent.id,
            name,
            if signing_off { Default::default() } else { settings.instance_lifetime() },
        );
        if event.kind == EventKind::Heartbeat {
            let pid = event.data.as_ref().and_then(|data| data.get("pid")?.as_i64());
            instance.pid = pid.filter(|pid| *pid > 0).or(instance.pid);
        }
    }
    // An alert may come from a monitor, and be about an agent that is dead.
    if event.kind == EventKind::Alert && agent.reported_status != AgentStatus::Spawning {
        return Ok(());
    }
    if agent.watch.vitals.findings.missed_heartbeats > 0 {
        alerts::recover(tx, &Actor::system(), agent.id, alerts::MISSED_HEARTBEATS, &Default::default())
            .await?;
    }
    agent.watch.vitals.hear(event.kind, tx.now.into());
    // An instance that was overdue while this one lived has been scaled away, and is not waited for.
    let promised = agent.watch.vitals.promised;
    let carries_on = |other: &instance::Model| {
        !promised || missed_heartbeats(tx.now.since(other.last_seen_at), settings.heartbeat_interval()) == 0
    };
    let is_last = signing_off && !roster.live(agent.id).any(carries_on);
    agent.watch.vitals.promised &= !is_last;
    agent.reported_status = match event.ok {
        _ if !is_last => AgentStatus::Running,
        Some(false) => AgentStatus::Failed,
        _ => AgentStatus::Idle,
    };
    Ok(())
}

pub(super) async fn note_alert(
    tx: &Tx,
    sender: &Actor,
    agent: &agent::Model,
    event: &Event,
    settings: &Settings,
) -> Result<()> {
    let Some(alert) = event.alert.as_ref().filter(|_| event.kind == EventKind::Alert).cloned() else {
        return Ok(());
    };
    if alert.resolved {
        return alerts::recover(tx, sender, agent.id, &alert.name, &alert.labels).await;
    }
    let watchbill_policy::Alert { name, severity, summary, labels, .. } = alert;
    let alert =
        NewAlert { name, severity: severity.into(), summary, labels, policy_id: None, watched: false };
    alerts::raise(tx, sender, Source::Agent(agent), settings, alert).await.map(drop)
}
