//! Gathers what a model learns from. A conversation need not be kept once it has been added.

use std::collections::HashMap;

use watchbill_policy::{
    Digest,
    conversation::{Outcome, Role, Step},
};

use crate::{
    Accuracy, Model,
    accuracy::Source,
    regression::{Count, Example, Regression},
    terms::Terms,
};

/// How many of a conversation's calls, evenly spread, become examples for scoring before a call.
const CALLS_LEARNED_FROM: usize = 8;

/// When a model scores a conversation.
#[derive(Clone, Copy)]
pub enum Moment {
    End,
    /// It learns from such beginnings alone, since a model of whole conversations leans on how they end.
    BeforeCall,
}

pub struct Examples {
    moment: Moment,
    /// Numbers the terms, by their digests.
    places: HashMap<u64, u32>,
    examples: Vec<Example>,
    sources: Vec<Source>,
    terms: usize,
}

impl Examples {
    pub fn new(moment: Moment) -> Self {
        Self { moment, places: HashMap::new(), examples: Vec::new(), sources: Vec::new(), terms: 0 }
    }

    /// How many terms all the examples have together. Training takes about 30 bytes for each.
    pub fn terms(&self) -> usize {
        self.terms
    }

    pub fn add(&mut self, steps: &[Step], outcome: Outcome) {
        let (first, has_failed) = (self.examples.len(), outcome == Outcome::Failed);
        match self.moment {
            Moment::End => self.add_example(&Terms::of(steps), has_failed, 1.0),
            Moment::BeforeCall => {
                let calls = steps.iter().filter(|step| matches!(step, Step::Call { .. })).count();
                let stride = calls.div_ceil(CALLS_LEARNED_FROM).max(1);
                let mut calls_left = calls;
                Terms::at_each_call(steps, |terms| {
                    calls_left -= 1;
                    if calls_left % stride == 0 {
                        self.add_example(terms, has_failed, 1.0 / calls.div_ceil(stride) as f64);
                    }
                });
            }
        }
        let request = steps.iter().fold(Digest::default(), |digest, step| match step {
            Step::Message { role: Role::User, text } => digest.and(text),
            _ => digest,
        });
        let examples = self.examples.len() - first;
        self.sources.extend((examples > 0).then_some(Source { request, has_failed, examples }));
    }

    fn add_example(&mut self, terms: &Terms, has_failed: bool, weight: f64) {
        let counts = Vec::from_iter(terms.counts().into_iter().map(|(term, times)| {
            let next = self.places.len() as u32;
            Count { term: *self.places.entry(term.digest()).or_insert(next), kind: term.0, times }
        }));
        self.terms += counts.len();
        self.examples.push(Example { counts, has_failed, weight });
    }

    pub fn train(mut self) -> anyhow::Result<(Model, Accuracy)> {
        let accuracy = Accuracy::measure(&self.sources, &self.examples)?;
        let regression = Regression::fit(&Vec::from_iter(&self.examples))?;
        self.places.retain(|_, place| regression.has_term(*place));
        self.places.shrink_to_fit();
        Ok((Model { places: self.places, regression }, accuracy))
    }
}
