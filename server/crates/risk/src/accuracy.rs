//! How well a model orders conversations that it has not learned from.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use watchbill_policy::Digest;

use crate::regression::{Example, Regression};

const FOLDS: usize = 5;
const MIN_OUTCOMES: usize = 100;
/// How many standard errors above one half a figure must be, to be taken for more than chance.
const STANDARD_ERRORS: f64 = 2.0;

/// A conversation that examples were made from.
pub(crate) struct Source {
    /// The digest of all that its user said.
    pub request: Digest,
    pub has_failed: bool,
    /// How many it gave.
    pub examples: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accuracy {
    pub failed: usize,
    pub succeeded: usize,
    /// How often a failed conversation scores above a successful one, both held out. One half is chance.
    pub held_out_auroc: Option<f64>,
}

impl Accuracy {
    /// The examples are in the order of their sources.
    pub(crate) fn measure(sources: &[Source], examples: &[Example]) -> anyhow::Result<Self> {
        let folds = folds(sources);
        let (mut right, mut pairs) = (0.0, 0);
        for fold in 0..FOLDS {
            let (held_out, rest): (Vec<_>, Vec<_>) =
                examples.iter().zip(&folds).partition(|(_, own)| **own == fold);
            let regression = Regression::fit(&Vec::from_iter(rest.into_iter().map(|(example, _)| example)))?;
            let risks = |has_failed: bool| {
                let examples = held_out.iter().filter(|(example, _)| example.has_failed == has_failed);
                Vec::from_iter(examples.map(|(example, _)| regression.risk(&example.counts)))
            };
            let (failed, succeeded) = (risks(true), risks(false));
            pairs += failed.len() * succeeded.len();
            right += pairs_in_order(&failed, succeeded);
        }
        let failed = sources.iter().filter(|source| source.has_failed).count();
        Ok(Self {
            failed,
            succeeded: sources.len() - failed,
            held_out_auroc: (pairs > 0).then(|| right / pairs as f64),
        })
    }

    /// Why the model's scores should not be shown, if they should not.
    pub fn reason_for_silence(&self) -> Option<String> {
        let outcomes = self.failed + self.succeeded;
        // That of the Mann-Whitney statistic, where scores say nothing.
        let standard_error = ((outcomes + 1) as f64 / (12 * self.failed * self.succeeded) as f64).sqrt();
        match self.held_out_auroc {
            _ if outcomes < MIN_OUTCOMES => {
                Some(format!("the model needs {MIN_OUTCOMES} outcomes, and has {outcomes}"))
            }
            None => {
                Some("the model needs several failed conversations and several successful ones".to_owned())
            }
            Some(auroc) if auroc <= 0.5 + STANDARD_ERRORS * standard_error => {
                Some(format!("the held-out AUROC of {auroc:.2} is no better than chance"))
            }
            Some(_) => None,
        }
    }
}

/// How many pairs of a failure and a success have the failure higher. A tie counts as half.
fn pairs_in_order(failed: &[f64], mut succeeded: Vec<f64>) -> f64 {
    succeeded.sort_by(f64::total_cmp);
    let below_twice = |risk: &f64| {
        succeeded.partition_point(|other| other < risk) + succeeded.partition_point(|other| other <= risk)
    };
    failed.iter().map(below_twice).sum::<usize>() as f64 / 2.0
}

/// Each example's fold. Conversations in which the user said the same share one, or the figure would measure memory. A
/// request that a large part of them have is spread over several.
fn folds(sources: &[Source]) -> Vec<usize> {
    let largest_group = (sources.len() / 20).max(2);
    let mut groups: HashMap<Digest, (usize, usize)> = HashMap::new();
    let mut next_folds = (0..FOLDS).cycle();
    let folds = sources.iter().flat_map(|source| {
        let (fold, size) = groups.entry(source.request).or_default();
        if *size % largest_group == 0 {
            *fold = next_folds.next().unwrap_or_default();
        }
        *size += 1;
        std::iter::repeat_n(*fold, source.examples)
    });
    folds.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_counts_as_half_a_pair() {
        assert_eq!(pairs_in_order(&[0.9, 0.5, 0.1], vec![0.5, 0.2]), 3.5);
    }

    #[test]
    fn few_failures_need_a_higher_figure() {
        let is_silent = |failed, succeeded| {
            Accuracy { failed, succeeded, held_out_auroc: Some(0.7) }.reason_for_silence().is_some()
        };
        assert_eq!(
            [is_silent(50, 49), is_silent(50, 50), is_silent(5, 500), is_silent(20, 500)],
            [true, false, true, false]
        );
    }
}
