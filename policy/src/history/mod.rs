//! One agent's in-memory history, which backs windows and `tool.repeats`.
//!
//! Live traffic and backtests take each record through the same three steps: [`History::open`], evaluation against
//! [`History::eval_input`], and [`History::close`].

mod amount;
mod attempts;
mod series;
mod spec;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

pub(crate) use amount::{Amount, Total};
use attempts::Attempts;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use series::Series;
pub use spec::HistorySpec;

use crate::{
    condition::Measure,
    digest::Digest,
    eval_input::{EvalInput, Scope},
    record::{CallPhase, Record},
    record_context::RecordContext,
};

const REPEATS_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// About how much memory an entry and a conversation's series take, with the slack of their containers.
const ENTRY_BYTES: usize = 44;
const SERIES_BYTES: usize = 200;

pub struct History {
    spec: Arc<HistorySpec>,
    /// It is complete for times after this. A window that reaches further back is unknown.
    floor: i64,
    /// A later floor for each measure whose windows need less than the whole lookback.
    measure_floors: BTreeMap<Digest, i64>,
    /// Keyed by measure, then by conversation.
    series: HashMap<Digest, BTreeMap<Box<str>, Series>>,
    attempts: Attempts,
    bytes: usize,
    /// The changes so far, while a slice is being made.
    slice: Option<HistorySlice>,
}

/// What some records did to a history. Replaying it is far quicker than reading them again.
#[derive(Default, Serialize, Deserialize)]
pub struct HistorySlice(Vec<Change>);

#[derive(Clone, Serialize, Deserialize)]
enum Change {
    /// A call's digest, and its time.
    #[serde(rename = "t")]
    Attempt(u64, i64),
    /// A measure's place in the spec, the group, the record's time and number, and its contribution.
    #[serde(rename = "a")]
    Add(usize, Box<str>, i64, u64, Total),
    /// A record's conversation, time and number.
    #[serde(rename = "r")]
    Remove(Box<str>, i64, u64),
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
    pub fn is_built(&self, measure: &Measure, within: Duration) -> bool {
        let spec = &self.history.spec;
        spec.measures.contains_key(&measure.key)
            && self.history.floor_of(measure.key)
                <= earlier(self.record.at().timestamp_micros(), within + spec.warm_up())
    }

    pub fn total(&self, measure: &Measure, within: Duration) -> Total {
        if !self.is_built(measure, within) {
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
    /// A history that will be given all of its agent's records, until [`Self::prune_until`] says otherwise.
    pub fn new(spec: Arc<HistorySpec>) -> Self {
        let (measure_floors, series, attempts) = Default::default();
        Self { spec, floor: i64::MIN, measure_floors, series, attempts, bytes: 0, slice: None }
    }

    pub fn spec(&self) -> &HistorySpec {
        &self.spec
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it can answer all of `spec`'s policies for a record at this time.
    pub fn serves(&self, spec: &HistorySpec, at: DateTime<Utc>) -> bool {
        let (lookback, at) = (spec.lookback(), at.timestamp_micros());
        lookback.is_zero()
            || (self.spec.covers(spec)
                && self.floor <= earlier(at, lookback)
                && spec.lookbacks().all(|(key, lookback)| self.floor_of(key) <= earlier(at, lookback)))
    }

    fn floor_of(&self, measure: Digest) -> i64 {
        self.measure_floors.get(&measure).copied().unwrap_or(self.floor)
    }

    /// Stops tracking what `spec` does not. Its own spec must cover that one.
    pub fn narrow_to(&mut self, spec: &Arc<HistorySpec>) {
        if !Arc::ptr_eq(&self.spec, spec) {
            self.series.retain(|key, _| spec.measures.contains_key(key));
            self.measure_floors.retain(|key, _| spec.measures.contains_key(key));
            if !spec.repeats {
                self.attempts = Attempts::default();
            }
            self.spec = spec.clone();
        }
    }

    /// Call before evaluating a record. Counts a call towards `tool.repeats`, or removes from the windows the
    /// earlier record that this one replaces.
    pub fn open(&mut self, record: &Record) {
        match (record.facts.part, self.attempt(record)) {
            (CallPhase::Report | CallPhase::Check, Some(attempt)) => {
                self.apply(Change::Attempt(attempt, record.at().timestamp_micros()));
            }
            (CallPhase::Result(call) | CallPhase::Merge(call), _) if !self.spec.measures.is_empty() => {
                self.apply(Change::Remove(
                    record.conversation().into(),
                    call.at.timestamp_micros(),
                    call.number,
                ));
            }
            _ => {}
        }
    }

    /// `tool.repeats` for a record already passed to [`Self::open`]. `None` unless it is a call, some policy reads
    /// that field, and the history reaches back far enough.
    pub fn repeats(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts.max(1))
    }

    /// What `tool.repeats` would be for a call not yet passed to [`Self::open`].
    pub fn repeats_if_made(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts + 1)
    }

    fn attempts_until(&self, record: &Record) -> Option<u64> {
        let at = record.at().timestamp_micros();
        let from = Some(earlier(at, REPEATS_WITHIN)).filter(|from| self.floor <= *from)?;
        Some(self.attempts.between(self.attempt(record)?, from, at))
    }

    /// The context of a record already passed to [`Self::open`].
    pub fn context(&self, record: &Record) -> RecordContext {
        RecordContext::new(self.repeats(record))
    }

    pub fn eval_input<'a>(&'a self, record: &'a Record, context: &'a RecordContext) -> EvalInput<'a> {
        // The server's own events add nothing to a window.
        let skip_current = record.event.kind.is_internal();
        let history_view = Some(HistoryView { history: self, record, skip_current });
        EvalInput { history_view, ..EvalInput::of_record(record, context) }
    }

    /// Call after evaluating a record. Adds it to the windows whose filters it passes, unless it is a call that was
    /// not allowed or one of the server's own events.
    pub fn close(&mut self, record: &Record, context: &RecordContext) {
        if self.spec.measures.is_empty() || !record.happened() {
            return;
        }
        let eval_input = EvalInput::of_record(record, context);
        for (place, measure) in self.spec.clone().measures.values().enumerate() {
            let scope = Scope { eval_input, variables: &measure.variables };
            if let Some(contribution) = measure.contribution(scope, Some(record)) {
                let group = measure.group(record.conversation()).into();
                self.apply(Change::Add(
                    place,
                    group,
                    record.at().timestamp_micros(),
                    record.number,
                    contribution,
                ));
            }
        }
    }

    /// Adds a record to the history without judging it.
    pub fn add_record(&mut self, record: &Record) {
        self.open(record);
        if !self.spec.measures.is_empty() {
            self.close(record, &self.context(record));
        }
    }

    /// Adds records, and returns what they did. [`Self::replay`] does the same to a history of the same spec.
    pub fn add_records(&mut self, records: &[Record]) -> HistorySlice {
        self.slice = Some(HistorySlice::default());
        records.iter().for_each(|record| self.add_record(record));
        self.slice.take().unwrap_or_default()
    }

    pub fn replay(&mut self, slice: HistorySlice) {
        slice.0.into_iter().for_each(|change| self.apply(change));
    }

    fn apply(&mut self, change: Change) {
        if let Some(slice) = &mut self.slice {
            slice.0.push(change.clone());
        }
        match change {
            Change::Attempt(call, at) => {
                self.attempts.add(call, at);
                self.bytes += ENTRY_BYTES;
            }
            Change::Add(place, group, at, number, contribution) => {
                let Some(key) = self.spec.measures.keys().nth(place) else { return };
                let groups = self.series.entry(*key).or_default();
                let known = groups.len();
                groups.entry(group).or_default().insert(at, number, contribution);
                self.bytes += ENTRY_BYTES + (groups.len() - known) * SERIES_BYTES;
            }
            Change::Remove(conversation, at, number) => {
                for (key, measure) in &self.spec.measures {
                    let group = measure.group(&conversation);
                    if let Some(series) = self.series.get_mut(key).and_then(|groups| groups.get_mut(group)) {
                        series.remove(at, number);
                    }
                }
            }
        }
    }

    /// Forgets the records up to and including `at`, after which it no longer answers for those times. A measure with
    /// a shorter lookback than the whole forgets that much more.
    pub fn prune_until(&mut self, at: DateTime<Utc>) {
        let at = at.timestamp_micros();
        self.floor = self.floor.max(at);
        self.bytes = self.attempts.prune_until(at);
        for (key, lookback) in self.spec.lookbacks() {
            let unneeded = self.spec.lookback().saturating_sub(lookback).as_micros().try_into().unwrap_or(0);
            let at = at.saturating_add(unneeded).max(self.floor_of(key));
            self.measure_floors.insert(key, at);
            let Some(groups) = self.series.get_mut(&key) else { continue };
            groups.retain(|_, series| {
                let left = series.prune_until(at);
                self.bytes += left * ENTRY_BYTES + left.min(1) * SERIES_BYTES;
                left > 0
            });
        }
    }

    fn attempt(&self, record: &Record) -> Option<u64> {
        let call = record.facts.call.filter(|_| self.spec.repeats)?;
        Some(call.and(record.conversation()).half())
    }
}
