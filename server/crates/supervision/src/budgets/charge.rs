//! The calls, tokens and money that one event charges to budgets.

use watchbill_entity::{budget::BudgetMeasure, estimate::Estimate};
use watchbill_policy::{CostSource, Record, Usage, clip};

use super::price_book::tokens_by_rate;

/// Caps a reported cost, so that an absurd value from an agent cannot overflow a sum to infinity.
const MAX_COST: f64 = 1e15;
const MAX_MODEL_CHARS: usize = 255;

#[derive(Default)]
pub struct Charge {
    pub(super) is_call: bool,
    pub(super) has_usage: bool,
    pub(super) tokens: u64,
    pub(super) cost: f64,
    pub(super) model: Option<String>,
    /// The model and its token counts, if `cost` was estimated at the fallback rate.
    pub(super) estimate: Option<(String, Estimate)>,
    /// The model of a call that did not fail but reported neither a cost nor any tokens.
    pub(super) uncounted: Option<String>,
}

impl Charge {
    pub fn of(record: &Record) -> Self {
        let is_call = record.is_new_call();
        let Some(usage) = &record.event.usage else { return Self { is_call, ..Self::default() } };
        let uncounted = (usage.cost.is_none() && record.event.ok != Some(false)).then(|| model_of(usage));
        Self { is_call, uncounted, ..Self::of_usage(usage, record.facts.cost_source) }
    }

    pub(super) fn of_usage(usage: &Usage, source: CostSource) -> Self {
        let cost = usage.cost.as_ref().and_then(|cost| cost.as_f64()).unwrap_or(0.0).min(MAX_COST);
        let estimate = (source == CostSource::Estimated)
            .then(|| (model_of(usage), Estimate { cost, ..tokens_by_rate(usage) }));
        let model = usage.model.as_ref().map(|_| model_of(usage));
        Self {
            has_usage: true,
            model,
            tokens: usage.tokens().unwrap_or(0),
            cost,
            estimate,
            ..Self::default()
        }
    }

    pub(super) fn units(&self, measure: BudgetMeasure) -> i64 {
        match measure {
            BudgetMeasure::Calls => self.is_call.into(),
            BudgetMeasure::Tokens => self.tokens.try_into().unwrap_or(i64::MAX),
            BudgetMeasure::Money => money_units(self.cost),
        }
    }
}

pub(super) fn money_units(amount: f64) -> i64 {
    (amount * BudgetMeasure::Money.units_per_one()).round() as i64
}

fn model_of(usage: &Usage) -> String {
    clip(usage.model.as_deref().unwrap_or("(unnamed)"), MAX_MODEL_CHARS).into_owned()
}
