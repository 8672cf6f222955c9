use std::sync::Arc;

use serde_json::Value;
use watchbill_entity::{Timestamp, agent};
use watchbill_policy::{
    DigestKey, Event, Facts, History, Mask, Masked, Originals, Part, Record, Situation, Surroundings, Verdict,
};

/// One event on its way through: raw for judging, and masked for all that is kept or quoted.
pub(super) struct Entry {
    pub raw: Record,
    /// `None` where there is nothing to mask.
    masked: Option<Record>,
    pub originals: Originals,
    pub repeats: Option<u64>,
    context: Value,
    masked_context: Option<Value>,
}

/// What makes entries of one agent's events at one moment.
pub(super) struct Stamp<'a> {
    pub agent: &'a agent::Model,
    pub surroundings: Arc<Surroundings>,
    pub mask: &'a Mask,
    pub key: &'a DigestKey,
    pub now: Timestamp,
}

impl Stamp<'_> {
    pub fn entry(self, mut event: Event, part: Part) -> Entry {
        let now = self.agent.receipt_time(self.now);
        event.at.get_or_insert(now.into());
        let call = event.call().map(|tool| self.key.call(tool));
        let facts = Facts { part, counters: self.agent.state.counters(), call, ..Facts::default() };
        let record = |event, facts| Record {
            number: self.agent.last_event_number.unsigned_abs(),
            received_at: now.into(),
            event,
            facts,
            surroundings: self.surroundings.clone(),
        };
        let (masked, originals) = match self.mask.apply(&event, self.key) {
            Some(Masked { event, paths, originals }) => {
                (Some(record(event, Facts { masked: paths, ..facts.clone() })), originals)
            }
            None => (None, Originals::default()),
        };
        let raw = record(event, facts);
        Entry { raw, masked, originals, repeats: None, context: Value::Null, masked_context: None }
    }
}

impl Entry {
    pub fn stored(&self) -> &Record {
        self.masked.as_ref().unwrap_or(&self.raw)
    }

    pub fn into_stored(self) -> Record {
        self.masked.unwrap_or(self.raw)
    }

    /// Leaves it as a backtest would find it.
    pub fn forget_raw(&mut self) {
        if let Some(masked) = self.masked.take() {
            self.raw = masked;
        }
    }

    /// Changes both forms alike.
    pub fn amend(&mut self, change: impl Fn(&mut Record)) {
        [&mut self.raw].into_iter().chain(&mut self.masked).for_each(change);
    }

    /// Builds the contexts, which must be done before judging.
    pub fn prepare(&mut self, repeats: Option<u64>) {
        self.repeats = repeats;
        self.context = self.raw.context(repeats);
        self.masked_context = self.masked.as_ref().map(|masked| masked.context(repeats));
    }

    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.amend(|record| record.event.verdict = Some(verdict));
        let contexts = [&mut self.context].into_iter().chain(&mut self.masked_context);
        for event in contexts.filter_map(|context| context.get_mut("event")) {
            event["verdict"] = verdict.to_string().into();
        }
    }

    pub fn situation<'a>(&'a self, history: &'a History) -> Situation<'a> {
        history
            .situation(&self.raw, &self.context)
            .quoting(self.masked_context.as_ref().unwrap_or(&self.context))
    }

    /// Notes which windows count the raw event, since the masked one could not tell after a restart.
    pub fn note_windows(&mut self, history: &History) {
        if let Some(masked) = &mut self.masked {
            let passed = history.passed(&self.raw, &self.context, &masked.facts.masked);
            masked.facts.passed.extend(passed);
        }
    }

    pub fn close(&self, history: &mut History) {
        history.close(&self.raw, &self.context);
    }
}
