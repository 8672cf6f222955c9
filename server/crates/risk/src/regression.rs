//! Logistic regression over sparse TF-IDF vectors. argmin does the fitting, since Rust's ready-made regressions take
//! only dense matrices, which here would be almost all zeros.

use std::collections::HashMap;

use anyhow::Context;
use argmin::{
    core::{CostFunction, Executor, Gradient},
    solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS},
};

use serde::{Deserialize, Serialize};

use crate::terms::Kind;

/// A term in fewer examples than this tells of those conversations, and not of others.
const MIN_EXAMPLES_PER_TERM: u32 = 2;
/// The penalty on large weights is this, divided by the number of conversations, so that few outcomes say little.
const PENALTY: f64 = 300.0;
const MIN_PENALTY: f64 = 0.1;
const MAX_ITERATIONS: u64 = 200;
const REMEMBERED_STEPS: usize = 7;
const GRADIENT_TOLERANCE: f64 = 1e-2;

/// How often a term occurs, by its place in the vocabulary.
#[derive(Clone, Copy)]
pub struct Count {
    pub term: u32,
    pub kind: Kind,
    pub times: u32,
}

pub struct Example {
    pub counts: Vec<Count>,
    pub has_failed: bool,
    /// The examples of one conversation share a weight of 1.
    pub weight: f64,
}

#[derive(Serialize, Deserialize)]
struct Column {
    place: usize,
    /// The inverse document frequency.
    rarity: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Regression {
    columns: HashMap<u32, Column>,
    /// The intercept, and then one for each column.
    weights: Vec<f64>,
}

impl Regression {
    pub fn fit(examples: &[&Example]) -> anyhow::Result<Self> {
        let terms = || examples.iter().flat_map(|example| &example.counts).map(|count| count.term as usize);
        let mut frequencies = vec![0; terms().max().map_or(0, |last| last + 1)];
        terms().for_each(|term| frequencies[term] += 1);
        let common = (0..).zip(frequencies).filter(|(_, frequency)| *frequency >= MIN_EXAMPLES_PER_TERM);
        let columns = HashMap::from_iter(common.zip(1..).map(|((term, frequency), place)| {
            (
                term,
                Column { place, rarity: ((1 + examples.len()) as f64 / f64::from(1 + frequency)).ln() + 1.0 },
            )
        }));
        let unfitted = Self { weights: vec![0.0; columns.len() + 1], columns };

        let row = |example: &&Example| Row {
            values: unfitted
                .values(&example.counts)
                .map(|(_, place, value)| (place, value))
                .chain([(0, 1.0)])
                .collect(),
            sign: if example.has_failed { 1.0 } else { -1.0 },
            weight: example.weight,
        };
        let conversations: f64 = examples.iter().map(|example| example.weight).sum();
        let loss = Loss {
            rows: examples.iter().map(row).collect(),
            penalty: (PENALTY / conversations.max(1.0)).max(MIN_PENALTY),
        };
        if loss.gradient(&unfitted.weights)?.iter().all(|slope| slope.abs() < f64::EPSILON) {
            // A line search fails where there is no direction to go in.
            return Ok(unfitted);
        }
        let solver = LBFGS::new(MoreThuenteLineSearch::new(), REMEMBERED_STEPS)
            .with_tolerance_grad(GRADIENT_TOLERANCE)?;
        let start = unfitted.weights.clone();
        let fitted = Executor::new(loss, solver)
            .configure(|state| state.param(start).max_iters(MAX_ITERATIONS))
            .run()?;
        Ok(Self { weights: fitted.state.best_param.context("the model could not be fitted")?, ..unfitted })
    }

    pub fn has_term(&self, term: u32) -> bool {
        self.columns.contains_key(&term)
    }

    /// The probability of failure.
    pub fn risk(&self, counts: &[Count]) -> f64 {
        logistic(self.weights[0] + self.contributions(counts).map(|(_, part)| part).sum::<f64>())
    }

    /// What each known term adds to the log odds of failure, with its place in `counts`.
    pub fn contributions(&self, counts: &[Count]) -> impl Iterator<Item = (usize, f64)> {
        self.values(counts).map(|(term, place, value)| (term, self.weights[place] * value))
    }

    /// Each known term's place in `counts`, its column and its value.
    fn values(&self, counts: &[Count]) -> impl Iterator<Item = (usize, usize, f64)> {
        let unscaled = Vec::from_iter(counts.iter().enumerate().filter_map(|(index, count)| {
            let column = self.columns.get(&count.term)?;
            Some(((index, count.kind), column.place, (1.0 + f64::from(count.times).ln()) * column.rarity))
        }));
        let mut squares = [0.0; Kind::COUNT];
        unscaled.iter().for_each(|((_, kind), _, value)| squares[*kind as usize] += value * value);
        unscaled.into_iter().map(move |((index, kind), place, value)| {
            (index, place, value * kind.weight() / squares[kind as usize].sqrt())
        })
    }
}

fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

struct Row {
    values: Vec<(usize, f64)>,
    /// 1 for a failure, and -1 for a success.
    sign: f64,
    weight: f64,
}

impl Row {
    /// Positive where the weights get this row right.
    fn margin(&self, weights: &[f64]) -> f64 {
        self.sign * self.values.iter().map(|(place, value)| weights[*place] * value).sum::<f64>()
    }
}

/// The log loss, with a penalty on the square of each weight but the intercept.
struct Loss {
    rows: Vec<Row>,
    penalty: f64,
}

impl CostFunction for Loss {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, weights: &Vec<f64>) -> anyhow::Result<f64> {
        let loss = |row: &Row| {
            let margin = row.margin(weights);
            // Written so that the exponential cannot overflow.
            row.weight * ((-margin).max(0.0) + (-margin.abs()).exp().ln_1p())
        };
        let squares: f64 = weights[1..].iter().map(|weight| weight * weight).sum();
        Ok(self.rows.iter().map(loss).sum::<f64>() + self.penalty * squares / 2.0)
    }
}

impl Gradient for Loss {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, weights: &Vec<f64>) -> anyhow::Result<Vec<f64>> {
        let mut gradient = Vec::from_iter(weights.iter().map(|weight| self.penalty * weight));
        gradient[0] = 0.0;
        for row in &self.rows {
            let slope = -row.sign * row.weight * logistic(-row.margin(weights));
            row.values.iter().for_each(|(place, value)| gradient[*place] += slope * value);
        }
        Ok(gradient)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_no_term_tells_anything_the_risk_is_the_share_that_failed() {
        for failures in [10, 50] {
            let counts = vec![Count { term: 0, kind: Kind::Word, times: 1 }];
            let example = |n| Example { counts: counts.clone(), has_failed: n < failures, weight: 1.0 };
            let examples = Vec::from_iter((0..100).map(example));
            let risk = Regression::fit(&Vec::from_iter(&examples)).unwrap().risk(&counts);
            assert!((risk - f64::from(failures) / 100.0).abs() < 0.005, "{risk}");
        }
    }
}
