//! Alerts that the server raises about an agent, shown to the policies that ask for one by name.
//!
//! What such a policy does raises nothing that is shown in turn, so no loop can form.

use watchbill_policy::{Event, EventKind, Occasion, Part};

use super::{batch::Batch, judge::Panel};
use crate::{
    alerts::{self, NewAlert, Source},
    error::Result,
    feed::Actor,
};

impl Batch<'_> {
    /// Raises an alert about an agent. Policies see it once the event in hand has been stored.
    pub(super) async fn raise(&mut self, name: &str, alert: NewAlert) -> Result<()> {
        self.own_alerts.push(alert.as_event());
        let (source, settings) = (Source::Agent(self.agent(name)?), &self.seat(name)?.inherited.settings);
        alerts::raise(self.tx, &Actor::system(), source, settings, alert).await.map(drop)
    }

    /// `is_spending` is whether the agent has just asked for or reported a call.
    pub(super) async fn show_own_alerts(&mut self, name: &str, is_spending: bool) -> Result<()> {
        let mut raised = std::mem::take(&mut self.own_alerts);
        if let Some(agent) = self.agents.get(name) {
            raised.extend(self.ledger.take_alerts(self.tx, self.seat(name)?.spender(agent), is_spending));
        }
        if raised.is_empty()
            || Panel::new(self.rules, self.agent(name)?, Occasion::OwnAlert, None)?.is_empty()
        {
            return Ok(());
        }
        for alert in raised {
            self.number_next(name)?;
            let event = Event { alert: Some(alert), ..Event::new(name.to_owned(), EventKind::Alert) };
            let mut entry = self.draw(event, Part::Report)?;
            entry.amend(|record| record.facts.is_own_alert = true);
            let (entry, panel) = self.open(entry)?;
            Box::pin(self.conclude(entry, panel, None)).await?;
        }
        Ok(())
    }
}
