//! Links an event that reports a call's result to the check that allowed the call, and raises an alert if none did.

use watchbill_base::{error::Result, feed::Actor};
use watchbill_entity::{
    alert_group::Severity,
    event::{CallResult, Gate},
};
use watchbill_policy::{CallPhase, Event, Record, Tool, Verdict};
use watchbill_supervision::alerts::NewAlert;

use crate::{batch::Batch, entry::EventEntry};

const ALERT: &str = "unauthorized_call";

impl Batch<'_> {
    pub(crate) async fn apply_result(
        &mut self,
        sender: &Actor,
        event: Event,
        id: &str,
    ) -> Result<EventEntry> {
        let agent_id = self.agent(&event.agent)?.id;
        let Some((check, gate)) = self.rows.check(agent_id, id) else {
            return self.apply_unauthorized(sender, event, id, "was never made").await;
        };
        let (name, args) = check.body.tool.clone().map(|tool| (tool.name, tool.args)).unwrap_or_default();
        let (args, digest, masked, passed) = match gate.edit.clone() {
            Some(edit) => (Some(edit.args), edit.call, edit.masked, edit.passed),
            None => (args, check.facts.call, check.facts.masked.clone(), check.facts.passed.clone()),
        };
        let differs = |given: &Tool| {
            given.name != name || (given.args.is_some() && Some(self.key.call(given)) != digest)
        };
        let allowed = match gate.allowed {
            None => Err("was not allowed"),
            Some(_) if gate.result.is_some() => Err("has a result already"),
            Some(_) if event.tool.as_ref().is_some_and(differs) => {
                Err("allowed another tool or other arguments")
            }
            Some(allowed) => Ok(allowed),
        };
        let allowed = match allowed {
            Ok(allowed) => allowed,
            Err(fault) => {
                let conversation = event.conversation.or(check.body.conversation.clone());
                let is_checks_tool = event.tool.is_none();
                let tool = event.tool.or(Some(Tool { name, args }));
                let event = Event { conversation, tool, ..event };
                let mut entry = self.apply_unauthorized(sender, event, id, fault).await?;
                if is_checks_tool {
                    entry.amend(|record| record.facts.masked.extend(masked.iter().cloned()));
                }
                return Ok(entry);
            }
        };

        let result = CallResult { ok: event.ok, duration_ms: event.duration_ms.clone() };
        let gate = Gate { result: Some(result), ..gate.clone() };
        let gives_args = event.tool.as_ref().is_some_and(|tool| tool.args.is_some());
        let event = Event {
            // Never earlier than the time the call was allowed, which would move the call out of its windows.
            at: Some(event.at.unwrap_or(self.tx.now.into()).max(allowed.at)),
            conversation: check.body.conversation.clone(),
            verdict: Some(Verdict::Allow),
            ..event
        };
        self.rows.set_gate(agent_id, id, gate);
        let fill_in = |record: &mut Record| {
            if !gives_args {
                record.event.tool = Some(Tool { name: name.clone(), args: args.clone() });
                record.facts.call = digest;
                record.facts.masked.extend(masked.iter().cloned());
                record.facts.passed.extend(&passed);
            }
        };
        self.apply_amended_event(sender, event, CallPhase::Result(allowed), fill_in).await
    }

    pub(crate) async fn apply_unauthorized(
        &mut self,
        sender: &Actor,
        event: Event,
        id: &str,
        fault: &str,
    ) -> Result<EventEntry> {
        let tool = event.tool.as_ref().map_or("a tool", |tool| &tool.name);
        let summary = format!("It reported calling {tool} under the check `{id}`, which {fault}.");
        let alert = NewAlert {
            conversation: event.conversation.clone(),
            event_number: Some(self.agent(&event.agent)?.last_event_number + 1),
            ..NewAlert::new(ALERT, Severity::Error, summary)
        };
        self.raise(&event.agent, alert).await?;
        self.apply_event(sender, event, CallPhase::Report).await
    }
}
