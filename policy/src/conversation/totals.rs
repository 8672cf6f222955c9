//! A conversation's counts, cost and labels. They are stored apart from its events, and outlast them.

use std::collections::BTreeMap;

use super::{Step, StoredEvent, labels::MAX_LABELS};
use crate::{CallPhase, Usage, Verdict, json_size};

/// Past any of these, policies do not see `conversation.calls`.
const MAX_CALLS: i64 = 1_000;
pub const MAX_EVENTS: i64 = 5_000;
const MAX_CONTENT_BYTES: i64 = 4 << 20;
/// Tokens and cost stop here, so that the sum of two totals still fits in 64 bits.
pub const MAX_TOTAL: i64 = 4_000_000_000_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub events: i64,
    /// The calls that were made.
    pub calls: i64,
    /// The checks that were denied at once.
    pub denied: i64,
    /// The checks that were held for a person.
    pub held: i64,
    pub messages: i64,
    pub tokens: i64,
    /// A whole number, so that sums are exact.
    pub cost_billionths: i64,
    pub content_bytes: i64,
    pub labels: BTreeMap<String, String>,
}

impl Totals {
    pub fn cost(&self) -> f64 {
        self.cost_billionths as f64 / 1e9
    }

    pub fn is_past_limits(&self) -> bool {
        self.calls > MAX_CALLS || self.events > MAX_EVENTS || self.content_bytes > MAX_CONTENT_BYTES
    }

    pub fn add_event(&mut self, event: StoredEvent<'_>) {
        self.add_report(event);
        self.add_verdict(event);
    }

    /// Adds all that is known of an event before it is judged.
    pub(super) fn add_report(&mut self, StoredEvent { event, facts, .. }: StoredEvent<'_>) {
        self.events += 1;
        self.messages += i64::from(event.role.is_some());
        for (usage, sign) in [(event.usage.as_ref(), 1), (facts.replaced_usage.as_deref(), -1)] {
            let (tokens, cost) = usage.map(amounts).unwrap_or_default();
            self.add_amounts(sign * tokens, sign * cost);
        }
        // A result repeats the arguments of its call.
        let args = event
            .tool
            .as_ref()
            .and_then(|tool| tool.args.as_ref())
            .filter(|_| facts.part.replaced().is_none());
        let values = args.into_iter().chain(&event.result).chain(&event.data).map(json_size);
        self.content_bytes += values.chain(event.text.as_ref().map(String::len)).sum::<usize>() as i64;
        event.labels.iter().for_each(|labels| self.add_labels(labels));
    }

    pub(super) fn add_verdict(&mut self, stored: StoredEvent<'_>) {
        let verdict = stored.event.verdict.filter(|_| stored.facts.part == CallPhase::Check);
        self.calls += i64::from(stored.is_new_call());
        self.denied += i64::from(verdict == Some(Verdict::Deny));
        self.held += i64::from(verdict == Some(Verdict::Pending));
    }

    pub fn add_step(&mut self, step: &Step) {
        self.calls += i64::from(matches!(step, Step::Call { .. }));
        self.messages += i64::from(matches!(step, Step::Message { .. }));
        self.content_bytes += match step {
            Step::Message { text, .. } => text.len(),
            Step::Call { args: value, .. } | Step::Result { value, .. } => json_size(value),
        } as i64;
    }

    /// Adds the totals of later events.
    pub fn add(&mut self, later: &Self) {
        self.events += later.events;
        self.calls += later.calls;
        self.denied += later.denied;
        self.held += later.held;
        self.messages += later.messages;
        self.content_bytes += later.content_bytes;
        self.add_amounts(later.tokens, later.cost_billionths);
        self.add_labels(&later.labels);
    }

    fn add_amounts(&mut self, tokens: i64, cost_billionths: i64) {
        self.tokens = (self.tokens + tokens).clamp(-MAX_TOTAL, MAX_TOTAL);
        self.cost_billionths = (self.cost_billionths + cost_billionths).clamp(-MAX_TOTAL, MAX_TOTAL);
    }

    /// One label past the limit is kept, to show that others may have been left out.
    fn add_labels(&mut self, labels: &BTreeMap<String, String>) {
        for (key, value) in labels {
            if self.labels.len() <= MAX_LABELS || self.labels.contains_key(key) {
                self.labels.insert(key.clone(), value.clone());
            }
        }
    }
}

fn amounts(usage: &Usage) -> (i64, i64) {
    let cost = usage.cost.as_ref().and_then(|cost| cost.as_f64()).unwrap_or_default();
    let tokens = usage.tokens().unwrap_or_default().min(MAX_TOTAL.unsigned_abs());
    (tokens.cast_signed(), ((cost * 1e9).round() as i64).min(MAX_TOTAL))
}
