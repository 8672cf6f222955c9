//! What an event says by itself, before any policy has judged it.

use watchbill_entity::{
    Timestamp,
    agent::{self, AgentStatus},
    alert_group::Severity,
    instance,
};
use watchbill_policy::{Event, EventKind, vitals::missed_heartbeats};

use super::{batch::Batch, entry::Entry};
use crate::{
    alerts::{self, NewAlert, Source, Term},
    db::Tx,
    error::Result,
    feed::Actor,
    fleet::{agents::instances::Roster, supervisors::Settings},
    validate,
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
        alerts::recover(tx, &Actor::system(), agent.id, alerts::MISSED_HEARTBEATS).await?;
    }
    agent.watch.vitals.hear(event.kind, tx.now.into());
    // An instance that was overdue while this one lived has been scaled away, and is not waited for.
    let promised = agent.watch.vitals.promised;
    let carries_on = |other: &instance::Model| {
        !promised || missed_heartbeats(tx.now.since(other.last_seen_at), settings.heartbeat_interval()) == 0
    };
    let is_last = signing_off && !roster.live(agent.id).any(carries_on);
    agent.watch.vitals.promised &= !is_last;
    let had_failed = agent.reported_status == AgentStatus::Failed;
    agent.reported_status = match event.ok {
        _ if !is_last => AgentStatus::Running,
        Some(false) => AgentStatus::Failed,
        _ => AgentStatus::Idle,
    };
    if had_failed && agent.reported_status != AgentStatus::Failed {
        alerts::recover(tx, &Actor::system(), agent.id, alerts::CRASHED).await?;
    }
    Ok(())
}

impl Batch<'_> {
    /// Raises the alert that an event carries, or that its agent's end calls for.
    pub(super) async fn note_alert(
        &mut self,
        sender: &Actor,
        entry: &Entry,
        term: Option<Term>,
    ) -> Result<()> {
        let (tx, event) = (self.tx, &entry.stored().event);
        let settings = &self.seat(&event.agent)?.inherited.settings;
        let Some(agent) = self.agents.get(&event.agent) else { return Ok(()) };
        match (event.kind, &event.alert) {
            (EventKind::Alert, Some(alert)) => {
                let at = event.at.map_or(tx.now, Timestamp::from).min(tx.now);
                let term = term.unwrap_or(Term::reported(at));
                self.reports.take(tx, sender, Source::Agent(agent), settings, alert, term).await
            }
            (EventKind::SignOff, _) if agent.status == AgentStatus::Failed => {
                let summary = format!("It has crashed. {}", event.text.as_deref().unwrap_or_default());
                let alert =
                    NewAlert::new(alerts::CRASHED, Severity::Error, validate::remark(summary.trim_end()));
                self.raise(&event.agent, alert.watched()).await
            }
            _ => Ok(()),
        }
    }
}
