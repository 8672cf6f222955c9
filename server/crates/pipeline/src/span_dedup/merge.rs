//! Merges two reports of one call.

use watchbill_entity::Timestamp;
use watchbill_policy::{AllowedCall, CostSource, Event, Facts, Usage};

use super::RETURNED;

/// The first report of a call, as it is stored.
pub(crate) struct FirstReport {
    pub call: AllowedCall,
    pub received_at: Timestamp,
    pub event: Event,
    pub facts: Facts,
    /// Whether this is a check that has not been allowed.
    pub(super) is_refused: bool,
    /// `None` if it is of this batch, and not stored yet.
    pub(super) seq: Option<i64>,
}

pub(crate) enum Pairing {
    /// No earlier event reports the same call.
    First,
    /// The event adds nothing to an earlier report of the call.
    Duplicate,
    /// The event adds something. Holds the earlier report and the merge of the two.
    Merged(Box<FirstReport>, Box<Event>),
    /// The event shows that a call ran although its check, which has this id, was not allowed.
    Unauthorized(String),
}

impl FirstReport {
    pub(super) fn compare_with(self, later: &Event) -> Pairing {
        if self.is_refused && later.data.as_ref().is_some_and(|data| data[RETURNED] == true) {
            return Pairing::Unauthorized(self.event.id.unwrap_or_default());
        }
        // A check already has the call's arguments, and the agent reports its result separately.
        if self.event.verdict.is_some() {
            return Pairing::Duplicate;
        }
        let mut first = self.event.clone();
        if self.facts.cost_source != CostSource::Reported {
            first.usage.iter_mut().for_each(|usage| usage.cost = None);
        }
        let mut merged = Event { id: later.id.clone(), ..first.clone() };
        merged.usage = first.usage.clone().zip(later.usage.clone()).map(merge_usage).or(merged.usage);
        if later.ok == Some(false) {
            merged.ok = later.ok;
            merged.text = merged.text.or(later.text.clone());
        }
        if let Some((tool, told)) = merged.tool.as_mut().zip(later.tool.as_ref()) {
            tool.args = tool.args.take().or(told.args.clone());
        }
        merged.metrics = merged.metrics.or(later.metrics.clone());
        let adds_result = first.result.is_none() && later.result.is_some();
        if adds_result {
            (merged.result, merged.cut) = (later.result.clone(), later.cut);
        }
        if !adds_result
            && (&merged.usage, merged.ok, &merged.tool, &merged.metrics)
                == (&first.usage, first.ok, &first.tool, &first.metrics)
        {
            return Pairing::Duplicate;
        }
        Pairing::Merged(Box::new(self), Box::new(merged))
    }
}

/// Merges the usage of two reports. Their token totals are equal, since they were paired on those.
fn merge_usage((first, later): (Usage, Usage)) -> Usage {
    let cache = if first.cache_tokens() > 0 || later.cache_tokens() == 0 { &first } else { &later };
    Usage {
        cached_input_tokens: cache.cached_input_tokens,
        cache_write_tokens: cache.cache_write_tokens,
        model: first.model.or(later.model),
        reasoning_tokens: first.reasoning_tokens.or(later.reasoning_tokens),
        cost: first.cost.or(later.cost),
        ..first
    }
}
