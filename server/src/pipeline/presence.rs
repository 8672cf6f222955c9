//! What an event says by itself, before any policy has judged it.

use watchbill_entity::agent::{self, AgentStatus};
use watchbill_policy::{Event, EventKind};

use crate::{
    alerts::{self, NewAlert},
    db::Tx,
    error::Result,
    feed::Actor,
    fleet::{agents::instances::Roster, supervisors::Settings},
};

/// What the event says about whether its instance and its agent are alive.
pub(super) fn note_presence(
    roster: &mut Roster,
    agent: &mut agent::Model,
    event: &Event,
    settings: &Settings,
) {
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
    agent.reported_status = match event.kind {
        EventKind::SignOff if roster.live(agent.id).next().is_some() => AgentStatus::Running,
        EventKind::SignOff if event.ok == Some(false) => AgentStatus::Failed,
        EventKind::SignOff => AgentStatus::Idle,
        // An alert may come from a monitor, and be about an agent that is dead.
        EventKind::Alert if agent.reported_status != AgentStatus::Spawning => agent.reported_status,
        _ => AgentStatus::Running,
    };
}

pub(super) async fn note_alert(
    tx: &Tx,
    sender: &Actor,
    agent: &agent::Model,
    event: &Event,
    settings: &Settings,
) -> Result<()> {
    let Some(alert) = event.alert.clone().filter(|_| event.kind == EventKind::Alert) else { return Ok(()) };
    if alert.resolved {
        return alerts::recover(tx, sender, agent, &alert.name).await;
    }
    let alert = NewAlert {
        name: alert.name,
        severity: alert.severity.into(),
        summary: alert.summary,
        labels: alert.labels,
        policy_id: None,
    };
    alerts::raise(tx, sender, agent, settings.correlation_window(), alert).await.map(drop)
}
