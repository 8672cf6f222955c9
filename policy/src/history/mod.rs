//! One agent's in-memory history, which backs windows and `tool.repeats`.
//!
//! Live traffic and backtests take each record through the same three steps: [`History::open`], evaluation against
//! [`History::eval_input`], and [`History::close`].

mod amount;
mod series;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

pub(crate) use amount::{Amount, Total};
use chrono::{DateTime, Utc};
use serde_json::Value;
use series::Series;

use crate::{
    condition::Measure,
    digest::Digest,
    document::Policy,
    eval_input::{EvalInput, Scope},
    record::{CallPhase, Record},
};

const REPEATS_WITHIN: Duration = Duration::from_secs(24 * 3600);

/// What a history must track for a set of policies: their windows' measures, and whether any reads `tool.repeats`.
#[derive(Debug, Default)]
pub struct HistorySpec {
    measures: BTreeMap<Digest, Arc<Measure>>,
    longest_window: Duration,
    repeats: bool,
}

impl HistorySpec {
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Policy>) -> Self {
        let mut history_spec = Self::default();
        for policy in policies {
            history_spec.repeats |= policy.reads_repeats;
            for window in policy.condition.windows() {
                history_spec.measures.insert(window.measure.key, window.measure.clone());
                history_spec.longest_window = history_spec.longest_window.max(window.within);
            }
        }
        history_spec
    }

    /// How far before an event an earlier one can still affect its evaluation. Zero if the policies need no history.
    pub fn lookback(&self) -> Duration {
        self.longest_window + if self.repeats { REPEATS_WITHIN } else { Duration::ZERO }
    }

    pub fn longest_window(&self) -> Duration {
        self.longest_window
    }

    /// Whether both track the same measures and repeats, so that a history built for one can serve the other.
    pub fn tracks_same_data(&self, other: &Self) -> bool {
        self.repeats == other.repeats && self.measures.keys().eq(other.measures.keys())
    }
}

pub struct History {
    history_spec: Arc<HistorySpec>,
    /// Keyed by measure, then by conversation.
    series: HashMap<Digest, HashMap<Box<str>, Series>>,
    /// The sorted times at which each distinct call was attempted, keyed by a digest of the call and its
    /// conversation.
    attempts: HashMap<Digest, Vec<i64>>,
}

/// The history as seen from the record being judged.
#[derive(Clone, Copy)]
pub(crate) struct HistoryView<'a> {
    pub history: &'a History,
    pub record: &'a Record,
    /// Whether windows must not add the record: it is already in the history, or is one of the server's own events.
    pub skip_current: bool,
}

impl HistoryView<'_> {
    pub fn total(&self, measure: &Measure, within: Duration) -> Total {
        if !self.history.history_spec.measures.contains_key(&measure.key) {
            return Total::UNKNOWN;
        }
        let groups = self.history.series.get(&measure.key);
        let series = groups.and_then(|groups| groups.get(measure.group(self.record.conversation())));
        let at = self.record.at().timestamp_micros();
        series.map(|series| series.between(earlier(at, within), at)).unwrap_or_default()
    }
}

fn earlier(at: i64, by: Duration) -> i64 {
    at.saturating_sub(by.as_micros().try_into().unwrap_or(i64::MAX))
}

impl History {
    pub fn new(history_spec: Arc<HistorySpec>) -> Self {
        Self { history_spec, series: HashMap::new(), attempts: HashMap::new() }
    }

    pub fn history_spec(&self) -> &HistorySpec {
        &self.history_spec
    }

    /// Call before evaluating a record. Counts a call towards `tool.repeats`, or removes from the windows the
    /// earlier record that this one replaces.
    pub fn open(&mut self, record: &Record) {
        let at = record.at().timestamp_micros();
        match (record.facts.part, self.attempt(record)) {
            (CallPhase::Report | CallPhase::Check, Some(attempt)) => {
                let times = self.attempts.entry(attempt).or_insert_with(|| Vec::with_capacity(1));
                times.insert(times.partition_point(|time| *time <= at), at);
            }
            (CallPhase::Result(call) | CallPhase::Merge(call), _) => {
                self.remove(record.conversation(), call.at, call.number)
            }
            _ => {}
        }
    }

    fn remove(&mut self, conversation: &str, at: DateTime<Utc>, number: u64) {
        for (key, measure) in &self.history_spec.measures {
            let group = measure.group(conversation);
            if let Some(series) = self.series.get_mut(key).and_then(|groups| groups.get_mut(group)) {
                series.remove(at.timestamp_micros(), number);
            }
        }
    }

    /// Evaluates the window filters that read `paths` on the raw record, before those paths are masked. The results
    /// are stored as `Facts::passed`.
    pub fn passed(&self, record: &Record, context: &Value, paths: &[String]) -> BTreeMap<Digest, bool> {
        let mut passed = BTreeMap::new();
        let measures = self.history_spec.measures.values();
        for measure in measures.filter(|measure| paths.iter().any(|path| measure.filter_reads(path))) {
            let mut note = |ok, context: &Value| {
                let eval_input = EvalInput { masked: &record.facts.masked, ..context.into() };
                let passes = measure.passes(Scope { eval_input, variables: &measure.variables });
                passed.extend(passes.map(|passes| (measure.passed_key(record.facts.part, ok), passes)));
            };
            note(record.event.ok, context);
            // The call's result may be reported without its arguments, so evaluate both outcomes now.
            if measure.filter_reads("event.ok") {
                let mut later = context.clone();
                for ok in [true, false] {
                    later["event"]["ok"] = ok.into();
                    note(Some(ok), &later);
                }
            }
        }
        passed
    }

    /// `tool.repeats` for a record already passed to [`Self::open`]. `None` unless it is a call and some policy
    /// reads that field.
    pub fn repeats(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts.max(1))
    }

    /// What `tool.repeats` would be for a call not yet passed to [`Self::open`].
    pub fn repeats_if_made(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts + 1)
    }

    fn attempts_until(&self, record: &Record) -> Option<u64> {
        let times = self.attempts.get(&self.attempt(record)?).map_or(&[][..], Vec::as_slice);
        let until = |end: i64| times.partition_point(|time| *time <= end) as u64;
        let at = record.at().timestamp_micros();
        Some(until(at) - until(earlier(at, REPEATS_WITHIN)))
    }

    pub fn eval_input<'a>(&'a self, record: &'a Record, context: &'a Value) -> EvalInput<'a> {
        // The server's own events add nothing to a window.
        let skip_current = record.event.kind.is_internal();
        let history_view = HistoryView { history: self, record, skip_current };
        EvalInput { context, shown: context, masked: &record.facts.masked, history_view: Some(history_view) }
    }

    /// Call after evaluating a record. Adds it to the windows whose filters it passes, unless it is a call that was
    /// not allowed or one of the server's own events.
    pub fn close(&mut self, record: &Record, context: &Value) {
        if !record.happened() {
            return;
        }
        let eval_input = EvalInput { masked: &record.facts.masked, ..context.into() };
        for (key, measure) in &self.history_spec.measures {
            if let Some(contribution) =
                measure.contribution(Scope { eval_input, variables: &measure.variables }, Some(record))
            {
                let group = measure.group(record.conversation()).into();
                let series = self.series.entry(*key).or_default().entry(group).or_default();
                series.insert(record.at().timestamp_micros(), record.number, contribution);
            }
        }
    }

    /// Adds a record to the history without judging it.
    pub fn add_record(&mut self, record: &Record) {
        self.open(record);
        if !self.history_spec.measures.is_empty() {
            self.close(record, &record.context(self.repeats(record)));
        }
    }

    pub fn prune_until(&mut self, at: DateTime<Utc>) {
        let at = at.timestamp_micros();
        self.series.values_mut().for_each(|groups| groups.retain(|_, series| series.prune_until(at)));
        self.attempts.retain(|_, times| {
            times.retain(|time| *time > at);
            !times.is_empty()
        });
    }

    fn attempt(&self, record: &Record) -> Option<Digest> {
        record.facts.call.filter(|_| self.history_spec.repeats).map(|call| call.and(record.conversation()))
    }
}
