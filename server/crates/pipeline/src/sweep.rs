//! The periodic health check of agents between events. A `tick` event is stored when the findings or the matching
//! policies change, so that a backtest sees what live policies saw.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    api::grouped,
    db::Tx,
    error::Result,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AgentId, Timestamp,
    agent::{self, AgentStatus, Assessment},
    alert_group::Severity,
};
use watchbill_fleet::agents;
use watchbill_policy::{
    CallPhase, EvaluationPoint, Event, Record, Truth,
    vitals::{MAX_MISSED_HEARTBEATS, Sweep},
};
use watchbill_supervision::{
    alerts::{self, NewAlert},
    policies::{Binding, RuleBook},
    tasks,
};

use crate::{Receipt, batch::Batch, judge::Evaluator, placement::AgentPlacement, submission::Outcome};

/// The unbroken period in which the server has been able to receive events. Agents are not blamed for heartbeats
/// missed before it.
#[derive(Clone, Copy)]
pub struct Uptime {
    since: Timestamp,
    /// When the server was last known to be up.
    until: Timestamp,
}

impl Uptime {
    /// A longer gap between two observations counts as downtime, and restarts the period.
    const MAX_GAP: Duration = Duration::from_secs(10);

    pub fn from(now: Timestamp) -> Self {
        Self { since: now, until: now }
    }

    /// Extends the period to `now`, or restarts it if the gap is too long.
    pub fn at(self, now: Timestamp) -> Self {
        if now.since(self.until) > Self::MAX_GAP { Self::from(now) } else { Self { until: now, ..self } }
    }

    pub fn since(self) -> Timestamp {
        self.since
    }
}

/// A job that asks a model whether an agent is keeping to its task.
#[derive(Serialize, Deserialize)]
pub struct AssessAlignment {
    pub agent_id: AgentId,
}

impl Job for AssessAlignment {
    const KIND: JobKind = JobKind::AssessAlignment;
}

impl Batch<'_> {
    pub(super) async fn sweep(&mut self, ticks: &[Event], uptime: Uptime) -> Result<Outcome> {
        let tx = self.tx;
        let ids = ticks.iter().map(|tick| Ok(self.agent(&tick.agent)?.id)).collect::<Result<Vec<_>>>()?;
        let held = grouped(tasks::held_by(tx, &ids).await?, |task| task.agent_id);
        for (place, tick) in ticks.iter().enumerate() {
            if self.is_out_of_time(place) {
                return Ok(Outcome::Reported(Receipt::default(), place));
            }
            let placement = self.placement(&tick.agent)?;
            let agent = self.agent_mut(&tick.agent)?;
            let before = agent.watch.0.clone();
            let settings = &placement.inherited.settings;
            let sweep = Sweep {
                now: tx.now.into(),
                listening_since: if agent.is_held() { tx.now } else { uptime.at(tx.now).since }.into(),
                heartbeat_interval: settings.heartbeat_interval(),
                evaluation_interval: settings.evaluation_interval(),
                overdue_tasks: held
                    .get(&Some(agent.id))
                    .map(|tasks| tasks.iter().filter(|task| task.overdue).count() as u32),
            };
            let is_reading = agent.watch.vitals.sweep(&sweep);
            agent.watch.team = placement.team.map(|team| team.coherence.0.clone()).unwrap_or_default();
            sync_assessment(tx, agent).await?;
            let is_quieter =
                agent.watch.vitals.findings.missed_heartbeats > before.vitals.findings.missed_heartbeats;
            let silence = is_quieter.then(|| mark_missed_heartbeats(tx, agent));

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
            let id = agent.id;
            let name = tick.agent.clone();
            if let Some(alert) = silence {
                self.raise(&name, alert).await?;
            }
            if has_news || self.needs_tick(&tick)? {
                self.tick(tick).await?;
            }
            self.evaluate_own_alerts(&name, false).await?;

            let rules = self.rules;
            let agent = self.agent_mut(&name)?;
            resolve_recovered_alerts(tx, rules, agent, placement).await?;
            if *agent.watch != before || self.tail.holds(id) {
                self.changed.insert(id);
            }
        }
        Ok(Outcome::Reported(Receipt::default(), ticks.len()))
    }

    /// Whether the set of matching policies differs from the last tick's, or a policy that still matches is past its
    /// cooldown.
    fn needs_tick(&mut self, tick: &Event) -> Result<bool> {
        let mut evaluator =
            Evaluator::new(self.rules, self.agent(&tick.agent)?, EvaluationPoint::Event(tick.kind), None)?;
        let mut matching = Vec::new();
        if !evaluator.is_empty() {
            let mut entry = self.build_entry(tick.clone(), CallPhase::Report)?;
            entry.prepare(None);
            matching = evaluator.evaluate(false, entry.eval_input(self.history(&tick.agent)?));
        }
        matching.retain(|policy_result| policy_result.result() == Truth::True);
        let before = &self.agent(&tick.agent)?.watch.matches;
        let is_due = |binding: &Binding| {
            before.get(&binding.policy_id).is_none_or(|at| self.tx.now.since(*at) >= binding.policy.cooldown)
        };
        Ok(matching.len() != before.len()
            || matching.iter().any(|policy_result| is_due(policy_result.binding)))
    }

    async fn tick(&mut self, tick: Event) -> Result<()> {
        let name = tick.agent.clone();
        let now = self.tx.now;
        let entry = self.apply_event(&self.tx.actor, tick, CallPhase::Report).await?;
        let (entry, evaluator) = self.open(entry).await?;
        let matched = self.evaluate_and_store(entry, evaluator, None).await?;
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

/// Sets the agent's status from its count of missed heartbeats, and returns the alert to raise.
fn mark_missed_heartbeats(tx: &Tx, agent: &mut agent::Model) -> NewAlert {
    let (severity, status, summary) = match agent.watch.vitals.findings.missed_heartbeats {
        MAX_MISSED_HEARTBEATS.. => {
            (Severity::Critical, AgentStatus::Failed, "It has missed three heartbeats, and has failed.")
        }
        2 => (Severity::Error, AgentStatus::Degraded, "It has missed two heartbeats."),
        _ => (Severity::Warning, agent.reported_status, "It has missed a heartbeat."),
    };
    agent.reported_status = status;
    agents::refresh_status(tx, &tx.actor, agent);
    NewAlert::new(alerts::MISSED_HEARTBEATS, severity, summary.to_owned()).expects_recovery()
}

/// Copies the model's latest alignment result into the agent's findings, and queues a new assessment if there are
/// new calls and the interval has passed.
async fn sync_assessment(tx: &Tx, agent: &mut agent::Model) -> Result<()> {
    let agent_id = agent.id;
    let watch = &mut agent.watch.0;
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
        jobs::enqueue_once(tx, AssessAlignment { agent_id }, tx.now).await?;
    }
    if let Some(Assessment { alignment, suggestion, .. }) = watch.assessment.clone() {
        let trajectory = &mut watch.vitals.findings.trajectory;
        trajectory.alignment = alignment;
        trajectory.suggestion = suggestion;
    }
    Ok(())
}

/// For each open alert that a policy raised about the agent, records when that policy stopped matching, or clears
/// the time if it matches again.
pub(super) fn track_alert_recovery(agent: &mut agent::Model, evaluator: &Evaluator<'_>, record: &Record) {
    for raised in agent.watch.raised.iter_mut().filter(|_| !record.is_late()) {
        let Some(judge) = evaluator.judge(raised.policy_id) else {
            continue;
        };
        match evaluator.decision.findings.iter().find(|finding| finding.policy_id == raised.policy_id) {
            Some(finding) if finding.result == Truth::True => raised.calm_since = None,
            None if judge.policy.can_clear(raised.trigger, record.event.kind) => {
                raised.calm_since.get_or_insert(record.received_at.into());
            }
            _ => {}
        }
    }
}

/// Resolves the alerts whose policy has not matched for a whole correlation window. The wait keeps a value that
/// hovers at its threshold from raising many separate alerts.
async fn resolve_recovered_alerts(
    tx: &Tx,
    rules: &RuleBook,
    agent: &mut agent::Model,
    placement: &AgentPlacement<'_>,
) -> Result<()> {
    if agent.watch.raised.is_empty() {
        return Ok(());
    }
    let bindings = rules.binding(agent)?;
    let hold = placement.inherited.settings.correlation_window();
    let id = agent.id;
    agent.watch.raised.retain(|raised| bindings.iter().any(|binding| binding.policy_id == raised.policy_id));
    let over = agent
        .watch
        .raised
        .extract_if(.., |raised| raised.calm_since.is_some_and(|since| tx.now.since(since) >= hold));
    for raised in over.collect::<Vec<_>>() {
        alerts::recover(tx, &tx.actor, id.untyped(), &raised.name).await?;
    }
    Ok(())
}
