//! Looks agents over between events. A `tick` is stored when the findings or the matching policies
//! change, so that a backtest sees what live policies saw.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_entity::{
    Id, Timestamp,
    agent::{self, AgentStatus, Assessment},
    alert_group::Severity,
};
use watchbill_policy::{
    Event, Occasion, Part, Record, Truth,
    vitals::{FATAL_MISSES, Sweep},
};

use super::{batch::Batch, judge::Panel, seat::Seat};
use crate::{
    alerts::{self, NewAlert},
    api::grouped,
    db::Tx,
    error::Result,
    fleet::agents,
    jobs::{self, Job},
    policies::{Binding, RuleBook},
    tasks,
};

/// Since when the server has been able to hear agents without a break.
#[derive(Clone, Copy)]
pub struct Listening {
    since: Timestamp,
    /// When that was last known to be so.
    until: Timestamp,
}

impl Listening {
    /// With no sign of the server's own life for longer than this, it counts as having been away.
    const MAX_GAP: Duration = Duration::from_secs(10);

    pub fn from(now: Timestamp) -> Self {
        Self { since: now, until: now }
    }

    /// The same, given that the server is there at `now`.
    pub fn at(self, now: Timestamp) -> Self {
        if now.since(self.until) > Self::MAX_GAP { Self::from(now) } else { Self { until: now, ..self } }
    }

    pub fn since(self) -> Timestamp {
        self.since
    }
}

/// Has a model judge whether an agent keeps to its task.
#[derive(Serialize, Deserialize)]
pub struct Assess {
    pub agent_id: Id,
}

impl Job for Assess {
    const KIND: &'static str = "assess_alignment";
}

impl Batch<'_> {
    pub(super) async fn sweep(&mut self, ticks: &[Event], listening: Listening) -> Result<()> {
        let tx = self.tx;
        let ids = ticks.iter().map(|tick| Ok(self.agent(&tick.agent)?.id)).collect::<Result<Vec<_>>>()?;
        let held = grouped(tasks::held_by(tx, &ids).await?, |task| task.agent_id.unwrap_or(task.id));
        for tick in ticks {
            let seat = self.seat(&tick.agent)?;
            let agent = self.agent_mut(&tick.agent)?;
            let (before, settings) = (agent.watch.0.clone(), &seat.inherited.settings);
            let sweep = Sweep {
                now: tx.now.into(),
                listening_since: if agent.is_held() { tx.now } else { listening.at(tx.now).since }.into(),
                heartbeat_interval: settings.heartbeat_interval(),
                evaluation_interval: settings.evaluation_interval(),
                overdue_tasks: held
                    .get(&agent.id)
                    .map(|tasks| tasks.iter().filter(|task| task.overdue).count() as u32),
            };
            let is_reading = agent.watch.vitals.sweep(&sweep);
            agent.watch.team = seat.team.map(|team| team.coherence.0.clone()).unwrap_or_default();
            follow_assessment(tx, agent).await?;
            let is_quieter =
                agent.watch.vitals.findings.missed_heartbeats > before.vitals.findings.missed_heartbeats;
            let silence = is_quieter.then(|| note_silence(tx, agent));

            let findings = &agent.watch.vitals.findings;
            let mut data = json!(findings);
            data["computed_anomaly_score"] = findings.anomaly.score().into();
            data["reading"] = is_reading.into();
            let tick = Event { data: Some(data), ..tick.clone() };
            let mut state = agent.state.0.clone();
            state.observe(&tick);
            let has_news = state != *agent.state
                || *findings != before.vitals.findings
                || agent.watch.team != before.team;
            let (id, name) = (agent.id, tick.agent.clone());
            if let Some(alert) = silence {
                self.raise(&name, alert).await?;
            }
            if has_news || self.is_worth_judging(&tick)? {
                self.tick(tick).await?;
            }
            self.show_own_alerts(&name, false).await?;

            let (rules, agent) = (self.rules, self.agent_mut(&name)?);
            resolve_calm(tx, rules, agent, seat).await?;
            if *agent.watch != before {
                self.changed.insert(id);
            }
        }
        Ok(())
    }

    /// Whether other policies match than at the last tick, or one that still does may act again.
    fn is_worth_judging(&mut self, tick: &Event) -> Result<bool> {
        let mut panel = Panel::new(self.rules, self.agent(&tick.agent)?, Occasion::Event(tick.kind), None)?;
        let mut matching = Vec::new();
        if !panel.is_empty() {
            let mut entry = self.draw(tick.clone(), Part::Report)?;
            entry.prepare(None);
            matching = panel.hear(false, entry.situation(self.history(&tick.agent)?));
        }
        matching.retain(|opinion| opinion.result() == Truth::True);
        let before = &self.agent(&tick.agent)?.watch.matches;
        let is_due = |binding: &Binding| {
            before.get(&binding.policy_id).is_none_or(|at| self.tx.now.since(*at) >= binding.policy.cooldown)
        };
        Ok(matching.len() != before.len() || matching.iter().any(|opinion| is_due(opinion.binding)))
    }

    async fn tick(&mut self, tick: Event) -> Result<()> {
        let (name, now) = (tick.agent.clone(), self.tx.now);
        let entry = self.enter(&self.tx.actor, tick, Part::Report).await?;
        let (entry, panel) = self.open(entry)?;
        let matched = self.conclude(entry, panel, None).await?;
        let matches = &mut self.agent_mut(&name)?.watch.matches;
        let turns = matched.into_iter().map(|binding| {
            let cooling =
                matches.get(&binding.policy_id).filter(|at| now.since(**at) < binding.policy.cooldown);
            (binding.policy_id, cooling.copied().unwrap_or(now))
        });
        *matches = turns.collect::<BTreeMap<_, _>>();
        Ok(())
    }
}

/// Gives the alert to raise.
fn note_silence(tx: &Tx, agent: &mut agent::Model) -> NewAlert {
    let (severity, status, summary) = match agent.watch.vitals.findings.missed_heartbeats {
        FATAL_MISSES.. => {
            (Severity::Critical, AgentStatus::Failed, "It has missed three heartbeats, and has failed.")
        }
        2 => (Severity::Error, AgentStatus::Degraded, "It has missed two heartbeats."),
        _ => (Severity::Warning, agent.reported_status, "It has missed a heartbeat."),
    };
    agent.reported_status = status;
    agents::settle_status(tx, &tx.actor, agent);
    NewAlert::new(alerts::MISSED_HEARTBEATS, severity, summary.to_owned()).watched()
}

/// Shows policies the model's last answer, and asks for another if there are new calls to judge.
async fn follow_assessment(tx: &Tx, agent: &mut agent::Model) -> Result<()> {
    let (agent_id, watch) = (agent.id, &mut agent.watch.0);
    let Some(last_call) = watch.vitals.last_call_at().filter(|_| tx.config.alignment_model.is_some()) else {
        watch.assessment = None;
        return Ok(());
    };
    let is_stale = |last: &Assessment| {
        last.asked_at < last_call.into() && tx.now.since(last.asked_at) >= tx.config.alignment_interval
    };
    if watch.assessment.as_ref().is_none_or(is_stale) {
        watch
            .assessment
            .get_or_insert(Assessment { asked_at: tx.now, alignment: None, suggestion: None, error: None })
            .asked_at = tx.now;
        jobs::enqueue_once(tx, Assess { agent_id }, tx.now).await?;
    }
    if let Some(Assessment { alignment, suggestion, .. }) = watch.assessment.clone() {
        let trajectory = &mut watch.vitals.findings.trajectory;
        (trajectory.alignment, trajectory.suggestion) = (alignment, suggestion);
    }
    Ok(())
}

/// Notes what the policies behind an agent's open alerts have just said.
pub(super) fn note_calm(agent: &mut agent::Model, panel: &Panel<'_>, record: &Record) {
    for raised in agent.watch.raised.iter_mut().filter(|_| !record.is_late()) {
        let Some(judge) = panel.judge(raised.policy_id) else {
            continue;
        };
        match panel.decision.findings.iter().find(|finding| finding.policy_id == raised.policy_id) {
            Some(finding) if finding.result == Truth::True => raised.calm_since = None,
            None if judge.policy.can_clear(raised.trigger, record.event.kind) => {
                raised.calm_since.get_or_insert(record.received_at.into());
            }
            _ => {}
        }
    }
}

/// Waiting out a correlation window makes one episode of a value that hovers at its threshold.
async fn resolve_calm(tx: &Tx, rules: &RuleBook, agent: &mut agent::Model, seat: &Seat<'_>) -> Result<()> {
    if agent.watch.raised.is_empty() {
        return Ok(());
    }
    let bindings = rules.binding(agent)?;
    let (hold, id) = (seat.inherited.settings.correlation_window(), agent.id);
    agent.watch.raised.retain(|raised| bindings.iter().any(|binding| binding.policy_id == raised.policy_id));
    let over = agent
        .watch
        .raised
        .extract_if(.., |raised| raised.calm_since.is_some_and(|since| tx.now.since(since) >= hold));
    for raised in over.collect::<Vec<_>>() {
        alerts::recover(tx, &tx.actor, id, &raised.name).await?;
    }
    Ok(())
}
