//! The direct effects of an event, before any policy is evaluated: liveness, status, and the alert that it carries.

use watchbill_base::{db::Tx, error::Result, feed::Actor, validate};
use watchbill_entity::{
    Timestamp,
    agent::{self, AgentStatus},
    alert_group::Severity,
    instance,
};
use watchbill_fleet::{agents::instances::LiveInstances, supervisors::Settings};
use watchbill_policy::{Event, EventKind, vitals::missed_heartbeats};
use watchbill_supervision::alerts::{self, NewAlert, ReportMeta, Source};

use super::{batch::Batch, entry::EventEntry};

/// Updates the liveness and status of the event's instance and agent.
pub(super) async fn update_presence(
    tx: &Tx,
    live_instances: &mut LiveInstances,
    agent: &mut agent::Model,
    event: &Event,
    settings: &Settings,
) -> Result<()> {
    let signing_off = event.kind == EventKind::SignOff;
    if let Some(name) = &event.instance {
        let instance = live_instances.mark_seen(
            agent.id,
            name,
            if signing_off { Default::default() } else { settings.instance_lifetime() },
        );
        if event.kind == EventKind::Heartbeat {
            let pid = event.data.as_ref().and_then(|data| data.get("pid")?.as_i64());
            instance.pid = pid.filter(|pid| *pid > 0).or(instance.pid);
        }
    }
    // An alert is no sign of life: it may come from an external monitor and be about a dead agent.
    if event.kind == EventKind::Alert && agent.reported_status != AgentStatus::Spawning {
        return Ok(());
    }
    if agent.watch.vitals.findings.missed_heartbeats > 0 {
        alerts::recover(tx, &Actor::system(), agent.id.untyped(), alerts::MISSED_HEARTBEATS).await?;
    }
    agent.watch.vitals.record_activity(event.kind, tx.now.into());
    // At a sign-off, other instances that are already overdue are taken to have been scaled down, and do not keep
    // the agent running.
    let promised = agent.watch.vitals.promised;
    let carries_on = |other: &instance::Model| {
        !promised || missed_heartbeats(tx.now.since(other.last_seen_at), settings.heartbeat_interval()) == 0
    };
    let is_last = signing_off && !live_instances.live(agent.id).any(carries_on);
    agent.watch.vitals.promised &= !is_last;
    let had_failed = agent.reported_status == AgentStatus::Failed;
    agent.reported_status = match event.ok {
        _ if !is_last => AgentStatus::Running,
        Some(false) => AgentStatus::Failed,
        _ => AgentStatus::Idle,
    };
    if had_failed && agent.reported_status != AgentStatus::Failed {
        alerts::recover(tx, &Actor::system(), agent.id.untyped(), alerts::CRASHED).await?;
    }
    Ok(())
}

impl Batch<'_> {
    /// Raises the alert that an event carries, or a crash alert if the agent signed off as failed.
    pub(super) async fn raise_event_alert(
        &mut self,
        sender: &Actor,
        entry: &EventEntry,
        meta: Option<ReportMeta>,
    ) -> Result<()> {
        let tx = self.tx;
        let event = &entry.stored().event;
        let settings = &self.placement(&event.agent)?.inherited.settings;
        let Some(agent) = self.agents.get(&event.agent) else { return Ok(()) };
        match (event.kind, &event.alert) {
            (EventKind::Alert, Some(alert)) => {
                let at = event.at.map_or(tx.now, Timestamp::from).min(tx.now);
                let meta = meta.unwrap_or(ReportMeta::reported(at));
                self.reports
                    .take(
                        tx,
                        sender,
                        Source::Agent(agent),
                        settings,
                        (alert, event.conversation.as_deref(), Some(entry.raw.number.cast_signed())),
                        meta,
                    )
                    .await
            }
            (EventKind::SignOff, _) if agent.status == AgentStatus::Failed => {
                let summary = format!("It has crashed. {}", event.text.as_deref().unwrap_or_default());
                let alert = NewAlert::new(
                    alerts::CRASHED,
                    Severity::Error,
                    validate::storable_text(summary.trim_end()),
                );
                self.raise(&event.agent, alert.expects_recovery()).await
            }
            _ => Ok(()),
        }
    }
}
