//! Learns from a fleet's own outcomes which conversations are going wrong.

mod accuracy;
mod regression;
mod terms;

use std::collections::HashMap;

pub use accuracy::Accuracy;
use regression::{Count, Example, Regression};
use terms::{Term, Terms};
use watchbill_policy::conversation::{ChatLog, Outcome, Step};

/// Callers keep only this many of the latest conversations to learn from, which bounds time and memory.
pub const MAX_OUTCOMES: usize = 5_000;
/// How many of a conversation's calls, evenly spread, become examples for scoring before a call.
const CALLS_LEARNED_FROM: usize = 8;
const REASONS: usize = 3;

/// Scores a whole conversation.
pub struct Model {
    vocabulary: Vocabulary,
    regression: Regression,
    pub accuracy: Accuracy,
}

pub struct Score {
    /// From 0 to 1.
    pub risk: f64,
    /// What raised it most.
    pub reasons: Vec<String>,
}

impl Model {
    /// Learns from those logs that have an outcome.
    pub fn train(logs: &[ChatLog]) -> anyhow::Result<Self> {
        let logs = Vec::from_iter(logs.iter().filter(|log| log.outcome.is_some()));
        let mut vocabulary = Vocabulary::default();
        let examples = Vec::from_iter(logs.iter().map(|log| vocabulary.example(log, &terms_of(log), 1.0)));
        let accuracy = Accuracy::measure(&logs, &examples)?;
        Ok(Self { vocabulary, regression: Regression::fit(&Vec::from_iter(&examples))?, accuracy })
    }

    pub fn score(&self, log: &ChatLog) -> Score {
        let counts = self.vocabulary.known(&terms_of(log));
        let mut raising =
            Vec::from_iter(self.regression.contributions(&counts).filter(|(_, part)| *part > 0.0));
        raising.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let reasons =
            raising.iter().take(REASONS).map(|(term, _)| self.vocabulary.terms[*term as usize].to_string());
        Score { risk: self.regression.risk(&counts), reasons: reasons.collect() }
    }
}

/// Scores a conversation as it stands when a call is about to be made. It learns from such beginnings alone, since
/// a model of whole conversations leans on how they end.
pub struct CallModel {
    vocabulary: Vocabulary,
    regression: Regression,
}

impl CallModel {
    pub fn train(logs: &[ChatLog]) -> anyhow::Result<Self> {
        let mut vocabulary = Vocabulary::default();
        let mut examples = Vec::new();
        for log in logs.iter().filter(|log| log.outcome.is_some()) {
            let calls = log.steps.iter().filter(|step| matches!(step, Step::Call { .. })).count();
            let stride = calls.div_ceil(CALLS_LEARNED_FROM).max(1);
            let mut calls_left = calls;
            at_each_call(log, |terms| {
                calls_left -= 1;
                if calls_left % stride == 0 {
                    examples.push(vocabulary.example(log, terms, 1.0 / calls.div_ceil(stride) as f64));
                }
            });
        }
        Ok(Self { vocabulary, regression: Regression::fit(&Vec::from_iter(&examples))? })
    }

    /// A risk for each call, from what came before it and from its own tool and arguments.
    pub fn score(&self, log: &ChatLog) -> Vec<f64> {
        let mut risks = Vec::new();
        at_each_call(log, |terms| risks.push(self.regression.risk(&self.vocabulary.known(terms))));
        risks
    }
}

fn terms_of(log: &ChatLog) -> Terms {
    at_each_call(log, |_| {})
}

fn at_each_call(log: &ChatLog, mut visit: impl FnMut(&Terms)) -> Terms {
    let mut terms = Terms::default();
    for step in &log.steps {
        terms.add(step);
        if matches!(step, Step::Call { .. }) {
            visit(&terms);
        }
    }
    terms
}

/// Numbers the terms that were seen in training.
#[derive(Default)]
struct Vocabulary {
    terms: Vec<Term>,
    places: HashMap<Term, u32>,
}

impl Vocabulary {
    fn example(&mut self, log: &ChatLog, terms: &Terms, weight: f64) -> Example {
        let counts = terms.counts().into_iter().map(|(term, times)| {
            let kind = term.0;
            let place = self.places.entry(term).or_insert_with_key(|term| {
                self.terms.push(term.clone());
                self.terms.len() as u32 - 1
            });
            Count { term: *place, kind, times }
        });
        Example { counts: counts.collect(), has_failed: log.outcome == Some(Outcome::Failed), weight }
    }

    fn known(&self, terms: &Terms) -> Vec<Count> {
        let count =
            |(term, times): (Term, u32)| Some(Count { term: *self.places.get(&term)?, kind: term.0, times });
        terms.counts().into_iter().filter_map(count).collect()
    }
}
