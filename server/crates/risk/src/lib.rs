//! Learns from a fleet's own outcomes which conversations are going wrong.

mod accuracy;
mod examples;
mod regression;
mod terms;

use std::collections::HashMap;

pub use accuracy::Accuracy;
pub use examples::{Examples, Moment};
use regression::{Count, Regression};
use serde::{Deserialize, Serialize};
use terms::{Term, Terms};
use watchbill_policy::conversation::{RiskModel, Step};

/// Callers learn from only this many of the latest conversations, which bounds time and memory.
pub const MAX_OUTCOMES: usize = 5_000;
const REASONS: usize = 3;

/// It knows terms by their digests, so that storing it stores nobody's words.
#[derive(Serialize, Deserialize)]
pub struct Model {
    places: HashMap<u64, u32>,
    regression: Regression,
}

pub struct Score {
    /// From 0 to 1.
    pub risk: f64,
    /// What raised it most.
    pub reasons: Vec<String>,
}

impl Model {
    pub fn score(&self, steps: &[Step]) -> Score {
        let (terms, counts) = self.known(&Terms::of(steps));
        let mut raising =
            Vec::from_iter(self.regression.contributions(&counts).filter(|(_, part)| *part > 0.0));
        raising.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let reasons = raising.iter().take(REASONS).map(|(place, _)| terms[*place].to_string());
        Score { risk: self.regression.risk(&counts), reasons: reasons.collect() }
    }

    /// A risk for each call, from what came before it and from its own tool and arguments.
    pub fn score_calls(&self, steps: &[Step]) -> Vec<f64> {
        let mut risks = Vec::new();
        Terms::at_each_call(steps, |terms| risks.push(self.regression.risk(&self.known(terms).1)));
        risks
    }

    /// The terms that it has learned of, and their counts in the same order.
    fn known(&self, terms: &Terms) -> (Vec<Term>, Vec<Count>) {
        let count = |(term, times): (Term, u32)| {
            let count = Count { term: *self.places.get(&term.digest())?, kind: term.0, times };
            Some((term, count))
        };
        terms.counts().into_iter().filter_map(count).unzip()
    }
}

impl RiskModel for Model {
    fn risk(&self, steps: &[Step], call: Option<&Step>) -> f64 {
        let mut terms = Terms::of(steps);
        call.into_iter().for_each(|call| terms.add(call));
        self.regression.risk(&self.known(&terms).1)
    }
}
