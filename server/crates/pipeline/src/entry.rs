//! An event as the pipeline processes it, in its raw and masked forms.

use std::sync::Arc;

use watchbill_entity::{Timestamp, agent};
use watchbill_policy::{
    CallPhase, DigestKey, EvalInput, Event, Facts, History, HistorySpec, Masked, Originals, Record,
    RecordContext, Surroundings, Verdict,
};
use watchbill_supervision::policies::InheritedConfig;

/// One event being processed. Policies judge the raw form; only the masked form is stored or quoted.
pub(super) struct EventEntry {
    pub raw: Record,
    /// `None` where there is nothing to mask.
    masked: Option<Record>,
    pub originals: Originals,
    /// Whether budgets have been charged for this call under an earlier check.
    pub is_charged: bool,
    context: RecordContext,
    /// Boxed, since few events have it.
    masked_context: Option<Box<RecordContext>>,
}

/// Builds an [`EventEntry`] for an agent's event, from the agent's state at one moment.
pub(super) struct EntryBuilder<'a> {
    pub agent: &'a agent::Model,
    pub surroundings: Arc<Surroundings>,
    pub config: &'a InheritedConfig,
    pub key: &'a DigestKey,
    pub now: Timestamp,
}

impl EntryBuilder<'_> {
    pub fn entry(self, mut event: Event, part: CallPhase) -> EventEntry {
        let now = self.agent.receipt_time(self.now);
        event.at.get_or_insert(now.into());
        // Many instrumentations leave arguments out, and calls whose arguments are unknown are not repeats of each other.
        let span_id = event.id.as_deref().filter(|id| id.starts_with(crate::SPAN_PREFIX));
        let call = event.call().map(|tool| match span_id.filter(|_| tool.args.is_none()) {
            Some(id) => self.key.call(tool).and(id),
            None => self.key.call(tool),
        });
        let is_captured = self.config.captures_content() && event.conversation.is_some();
        let facts =
            Facts { part, counters: self.agent.state.counters(), call, is_captured, ..Facts::default() };
        let record = |mut event: Event, mut facts: Facts| {
            facts.masked.extend(event.cut_path().map(str::to_owned));
            event.shorten_cut_text();
            Record {
                number: self.agent.last_event_number.unsigned_abs(),
                received_at: now.into(),
                event,
                facts,
                surroundings: self.surroundings.clone(),
            }
        };
        let (masked, originals) = match self.config.mask.apply(&event, self.key) {
            Some(Masked { event, paths, originals }) => {
                (Some(record(event, Facts { masked: paths, ..facts.clone() })), originals)
            }
            None => (None, Originals::default()),
        };
        let raw = record(event, facts);
        let masked_context = masked.is_some().then(Box::default);
        EventEntry {
            raw,
            masked,
            originals,
            is_charged: false,
            context: RecordContext::default(),
            masked_context,
        }
    }
}

impl EventEntry {
    pub fn stored(&self) -> &Record {
        self.masked.as_ref().unwrap_or(&self.raw)
    }

    pub fn into_stored(self) -> Record {
        self.masked.unwrap_or(self.raw)
    }

    /// Replaces the raw form with the masked one, which is all that a backtest would see.
    pub fn forget_raw(&mut self) {
        if let Some(masked) = self.masked.take() {
            self.raw = masked;
        }
    }

    /// Applies `change` to both the raw and the masked form.
    pub fn amend(&mut self, change: impl Fn(&mut Record)) {
        [&mut self.raw].into_iter().chain(&mut self.masked).for_each(change);
    }

    /// Sets `tool.repeats`. Must be called after the event's last change, and before policies are evaluated.
    pub fn prepare(&mut self, repeats: Option<u64>) {
        self.context = RecordContext::new(repeats);
        self.masked_context = self.masked.is_some().then(|| RecordContext::new(repeats).into());
    }

    pub fn repeats(&self) -> Option<u64> {
        self.context.repeats()
    }

    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.amend(|record| record.event.verdict = Some(verdict));
        self.prepare(self.repeats());
    }

    pub fn eval_input<'a>(&'a self, history: &'a History) -> EvalInput<'a> {
        let raw = history.eval_input(&self.raw, &self.context);
        self.masked
            .as_ref()
            .zip(self.masked_context.as_ref())
            .map_or(raw, |(masked, parts)| raw.showing(masked, parts))
    }

    /// Records in the masked form which window filters the raw event passed. Windows are rebuilt from the masked
    /// form after a restart, when those filters can no longer be evaluated.
    pub fn record_window_filters(&mut self, spec: &HistorySpec) {
        if let Some(masked) = &mut self.masked {
            let passed = spec.passed(&self.raw, &self.context, &masked.facts.masked);
            masked.facts.passed.extend(passed);
        }
    }

    /// Adds the event to the history's windows.
    pub fn close(&self, history: &mut History) {
        history.close(&self.raw, &self.context);
    }
}
