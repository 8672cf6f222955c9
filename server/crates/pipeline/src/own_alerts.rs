//! Alerts that the server itself raises about an agent. Only policies that ask for such an alert by name are
//! evaluated on it.
//!
//! Alerts raised by those policies are not evaluated in turn, so no loop can form.

use watchbill_base::{error::Result, feed::Actor};
use watchbill_policy::{CallPhase, EvaluationPoint, Event, EventKind};
use watchbill_supervision::alerts::{self, NewAlert, Source};

use super::{batch::Batch, judge::Evaluator};

impl Batch<'_> {
    /// Raises an alert about an agent. Policies are evaluated on it after the current event has been stored.
    pub(super) async fn raise(&mut self, name: &str, alert: NewAlert) -> Result<()> {
        self.own_alerts.push(alert.as_event());
        let source = Source::Agent(self.agent(name)?);
        let settings = &self.placement(name)?.inherited.settings;
        alerts::raise(self.tx, &Actor::system(), source, settings, alert).await.map(drop)
    }

    /// Evaluates policies on the pending server and budget alerts of an agent. `is_spending` is whether the agent
    /// has just asked for or reported a call.
    pub(super) async fn evaluate_own_alerts(&mut self, name: &str, is_spending: bool) -> Result<()> {
        let mut raised = std::mem::take(&mut self.own_alerts);
        if let Some(agent) = self.agents.get(name) {
            raised.extend(self.ledger.take_alerts(
                self.tx,
                self.placement(name)?.spender(agent, None),
                is_spending,
            ));
        }
        if raised.is_empty()
            || Evaluator::new(self.rules, self.agent(name)?, EvaluationPoint::OwnAlert, None)?.is_empty()
        {
            return Ok(());
        }
        for alert in raised {
            self.next_event_number(name)?;
            let event = Event { alert: Some(alert), ..Event::new(name.to_owned(), EventKind::Alert) };
            let mut entry = self.build_entry(event, CallPhase::Report)?;
            entry.amend(|record| record.facts.is_own_alert = true);
            let (entry, evaluator) = self.open(entry).await?;
            Box::pin(self.evaluate_and_store(entry, evaluator, None)).await?;
        }
        Ok(())
    }
}
