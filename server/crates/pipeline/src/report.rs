//! Takes reported events into a batch: drops duplicates and uncaptured messages, and merges two reports of one call.

use watchbill_base::{error::Result, feed::Actor};
use watchbill_policy::{CallPhase, Event};

use crate::{
    Receipt,
    batch::{Batch, not_admitted},
    entry::EventEntry,
    span_dedup::{self, FirstReport, Pairing},
    submission::Outcome,
};

impl Batch<'_> {
    pub async fn report(&mut self, sender: &Actor, events: &[Event]) -> Result<Outcome> {
        let mut receipt = Receipt::default();
        for (place, event) in events.iter().enumerate() {
            if self.is_out_of_time(place) {
                return Ok(Outcome::Reported(receipt, place));
            }
            if self.was_reported_by_proxy(event)? {
                receipt.duplicates += 1;
            } else {
                self.report_one(sender, event, &mut receipt).await?;
            }
        }
        Ok(Outcome::Reported(receipt, events.len()))
    }

    pub async fn report_one(&mut self, sender: &Actor, event: &Event, receipt: &mut Receipt) -> Result<()> {
        let captures = self.placement(&event.agent)?.inherited.captures_content();
        let (agent, now) = (self.agents.get_mut(&event.agent).ok_or_else(not_admitted)?, self.tx.now);
        // While a captured message is kept, a later one is stored without its text, so that the first is not taken
        // for the latest.
        let has_captured_message =
            agent.watch.message_reported_at.is_some_and(|at| now.since(at) < self.tx.config.retention.events);
        if !captures && !has_captured_message && is_only_message(event) {
            receipt.not_captured += 1;
            return Ok(());
        }
        if span_dedup::is_duplicate_message(agent, event, now)
            || event.id.as_ref().is_some_and(|id| !self.rows.claim(agent.id, id))
        {
            receipt.duplicates += 1;
            return Ok(());
        }
        if captures && event.role.is_some() && !span_dedup::is_span(event) {
            agent.watch.message_reported_at = Some(now);
        }
        let mut event = span_dedup::without_duplicate_usage(agent, event, now);
        receipt.not_captured += u32::from(!captures && event.remove_captured_content());
        let name = event.agent.clone();
        let is_call = span_dedup::is_call(&event);
        let pairing = self.span_dedup.pair(&mut self.rows, agent, &event, now);
        if span_dedup::is_span(&event) || event.usage.is_some() {
            self.changed.insert(agent.id);
        }
        let is_new = !matches!(pairing, Pairing::Duplicate | Pairing::Merged(..));
        *if is_new { &mut receipt.accepted } else { &mut receipt.duplicates } += 1;
        match pairing {
            Pairing::Duplicate => return Ok(()),
            Pairing::Merged(earlier, merged) => Box::pin(self.merge(sender, *earlier, *merged)).await?,
            Pairing::Unauthorized(check_id) => {
                let entry = self.apply_unauthorized(sender, event, &check_id, "was not allowed").await?;
                self.judge(sender, entry).await?;
            }
            Pairing::First => {
                let entry = match event.check.clone() {
                    Some(check_id) => self.apply_result(sender, event, &check_id).await?,
                    None => self.apply_event(sender, event, CallPhase::Report).await?,
                };
                if is_call {
                    self.span_dedup
                        .remember_call(self.agents.get(&name).ok_or_else(not_admitted)?, entry.stored());
                }
                self.judge(sender, entry).await?;
            }
        }
        self.evaluate_own_alerts(&name, is_call).await
    }

    async fn judge(&mut self, sender: &Actor, entry: EventEntry) -> Result<()> {
        self.raise_event_alert(sender, &entry, None).await?;
        let (entry, evaluator) = self.open(entry).await?;
        self.evaluate_and_store(entry, evaluator, None).await.map(drop)
    }

    /// Stores the merge of two reports of one call. The merged event is judged, and its cost replaces that of the
    /// first report.
    async fn merge(&mut self, sender: &Actor, earlier: FirstReport, merged: Event) -> Result<()> {
        let mut entry = self.apply_event(sender, merged, CallPhase::Merge(earlier.call)).await?;
        entry.amend(|record| {
            record.facts.passed.extend(&earlier.facts.passed);
            record.facts.replaced_usage = earlier.event.usage.clone().map(Box::new);
        });
        let record = entry.stored();
        let name = &record.event.agent;
        let spender = self
            .placement(name)?
            .spender(self.agents.get(name).ok_or_else(not_admitted)?, record.event.conversation.as_deref());
        let charged = (earlier.event.usage.as_ref(), earlier.facts.cost_source);
        self.ledger.replace(self.tx, spender, charged, earlier.received_at, record).await?;
        self.judge(sender, entry).await
    }
}

fn is_only_message(event: &Event) -> bool {
    event.role.is_some()
        && event.usage.is_none()
        && event.labels.is_none()
        && event.metrics.is_none()
        && event.data.is_none()
}
