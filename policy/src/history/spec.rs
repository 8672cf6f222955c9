//! What a history must track for a set of policies.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::REPEATS_WITHIN;
use crate::{
    condition::Measure,
    digest::Digest,
    document::Policy,
    eval_input::{EvalInput, Scope},
    record::Record,
    record_context::RecordContext,
};

/// The measures of some policies' windows, and whether any of them reads `tool.repeats`.
#[derive(Debug, Default)]
pub struct HistorySpec {
    pub(super) measures: BTreeMap<Digest, Arc<Measure>>,
    /// For each measure, the longest window over it.
    longest_by_measure: BTreeMap<Digest, Duration>,
    pub(super) repeats: bool,
    filters_read_repeats: bool,
}

impl HistorySpec {
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Policy>) -> Self {
        let mut spec = Self::default();
        for policy in policies {
            spec.repeats |= policy.reads_repeats;
            for window in policy.condition.windows() {
                spec.measures.insert(window.measure.key, window.measure.clone());
                let longest = spec.longest_by_measure.entry(window.measure.key).or_default();
                *longest = window.within.max(*longest);

                spec.filters_read_repeats |= window.measure.reads("tool.repeats");
            }
        }
        spec
    }

    /// How far before an event an earlier one can still affect its evaluation. Zero if the policies need no history.
    pub fn lookback(&self) -> Duration {
        (self.longest_window() + self.warm_up()).max(if self.repeats {
            REPEATS_WITHIN
        } else {
            Duration::ZERO
        })
    }

    /// As [`Self::lookback`], for each measure alone.
    pub(super) fn lookbacks(&self) -> impl Iterator<Item = (Digest, Duration)> {
        self.longest_by_measure.iter().map(|(key, longest)| (*key, *longest + self.warm_up()))
    }

    /// How much earlier history it takes to tell what an event adds to a window.
    pub fn warm_up(&self) -> Duration {
        if self.filters_read_repeats { REPEATS_WITHIN } else { Duration::ZERO }
    }

    pub fn longest_window(&self) -> Duration {
        self.longest_by_measure.values().max().copied().unwrap_or_default()
    }

    /// Whether it tracks all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        (self.repeats || !other.repeats) && other.measures.keys().all(|key| self.measures.contains_key(key))
    }

    /// Equal for specs that track the same. Stored slices are found by it, so the seed must change with their form.
    pub fn digest(&self) -> Digest {
        let seed = Digest::default().and(if self.repeats { "1, with repeats" } else { "1" });
        self.measures.keys().fold(seed, |digest, key| digest.and(&key.to_string()))
    }

    /// Evaluates the window filters that read `paths` on the raw record, before those paths are masked. The results
    /// are stored as `Facts::passed`.
    pub fn passed(
        &self,
        record: &Record,
        context: &RecordContext,
        paths: &[String],
    ) -> BTreeMap<Digest, bool> {
        let mut passed = BTreeMap::new();
        let measures = self.measures.values();
        for measure in measures.filter(|measure| paths.iter().any(|path| measure.filter_reads(path))) {
            let mut note = |record: &Record, context: &RecordContext| {
                let eval_input = EvalInput::of_record(record, context);
                let passes = measure.passes(Scope { eval_input, variables: &measure.variables });
                let key = measure.passed_key(record.facts.part, record.event.ok);
                passed.extend(passes.map(|passes| (key, passes)));
            };
            note(record, context);
            // The call's result may be reported without its arguments, so evaluate both outcomes now.
            if measure.filter_reads("event.ok") {
                let mut later = record.clone();
                for ok in [true, false] {
                    later.event.ok = Some(ok);
                    note(&later, &RecordContext::new(context.repeats()));
                }
            }
        }
        passed
    }
}
