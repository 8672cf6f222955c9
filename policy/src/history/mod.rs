//! What windows and `tool.repeats` remember of one agent.
//!
//! Live traffic and backtests take each record through the same three steps: [`History::open`],
//! judging in [`History::situation`], and [`History::close`].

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
    record::{Part, Record},
    situation::{Scope, Situation},
};

const REPEATS_WITHIN: Duration = Duration::from_secs(24 * 3600);

/// What some policies need to have remembered.
#[derive(Debug, Default)]
pub struct Tracking {
    measures: BTreeMap<Digest, Arc<Measure>>,
    longest_window: Duration,
    repeats: bool,
}

impl Tracking {
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Policy>) -> Self {
        let mut tracking = Self::default();
        for policy in policies {
            tracking.repeats |= policy.reads_repeats;
            for window in policy.condition.windows() {
                tracking.measures.insert(window.measure.key, window.measure.clone());
                tracking.longest_window = tracking.longest_window.max(window.within);
            }
        }
        tracking
    }

    /// How long before an event the earliest one lies that can bear on it. Zero if none can.
    pub fn reach(&self) -> Duration {
        self.longest_window + if self.repeats { REPEATS_WITHIN } else { Duration::ZERO }
    }

    pub fn longest_window(&self) -> Duration {
        self.longest_window
    }

    /// Whether a history kept for the one serves the other.
    pub fn remembers_the_same(&self, other: &Self) -> bool {
        self.repeats == other.repeats && self.measures.keys().eq(other.measures.keys())
    }
}

pub struct History {
    tracking: Arc<Tracking>,
    /// By measure, then by conversation.
    series: HashMap<Digest, HashMap<Box<str>, Series>>,
    /// The times of each call of each conversation, in order.
    attempts: HashMap<Digest, Vec<i64>>,
}

/// The history as one event sees it.
#[derive(Clone, Copy)]
pub(crate) struct Past<'a> {
    pub history: &'a History,
    pub record: &'a Record,
    pub holds_present: bool,
}

impl Past<'_> {
    pub fn total(&self, measure: &Measure, within: Duration) -> Total {
        if !self.history.tracking.measures.contains_key(&measure.key) {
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
    pub fn new(tracking: Arc<Tracking>) -> Self {
        Self { tracking, series: HashMap::new(), attempts: HashMap::new() }
    }

    pub fn tracking(&self) -> &Tracking {
        &self.tracking
    }

    /// Counts an attempt, or takes back the check that a result replaces.
    pub fn open(&mut self, record: &Record) {
        let at = record.at().timestamp_micros();
        match (record.facts.part, self.attempt(record)) {
            (Part::Report | Part::Check, Some(attempt)) => {
                let times = self.attempts.entry(attempt).or_insert_with(|| Vec::with_capacity(1));
                times.insert(times.partition_point(|time| *time <= at), at);
            }
            (Part::Result(call) | Part::Merge(call), _) => {
                self.remove(record.conversation(), call.at, call.number)
            }
            _ => {}
        }
    }

    fn remove(&mut self, conversation: &str, at: DateTime<Utc>, number: u64) {
        for (key, measure) in &self.tracking.measures {
            let group = measure.group(conversation);
            if let Some(series) = self.series.get_mut(key).and_then(|groups| groups.get_mut(group)) {
                series.remove(at.timestamp_micros(), number);
            }
        }
    }

    /// What to store as `Facts::passed` of a raw record that will be masked at `paths`.
    pub fn passed(&self, record: &Record, context: &Value, paths: &[String]) -> BTreeMap<Digest, bool> {
        let mut passed = BTreeMap::new();
        let measures = self.tracking.measures.values();
        for measure in measures.filter(|measure| paths.iter().any(|path| measure.filter_reads(path))) {
            let mut note = |ok, context: &Value| {
                let situation = Situation { masked: &record.facts.masked, ..context.into() };
                let passes = measure.passes(Scope { situation, variables: &measure.variables });
                passed.extend(passes.map(|passes| (measure.passed_key(record.facts.part, ok), passes)));
            };
            note(record.event.ok, context);
            // A later report of how the call went need not bring its arguments again.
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

    /// `tool.repeats` for a record that has been opened, if it is a call and a policy asks.
    pub fn repeats(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts.max(1))
    }

    /// `tool.repeats` for a call that has not been opened.
    pub fn repeats_if_made(&self, record: &Record) -> Option<u64> {
        self.attempts_until(record).map(|attempts| attempts + 1)
    }

    fn attempts_until(&self, record: &Record) -> Option<u64> {
        let times = self.attempts.get(&self.attempt(record)?).map_or(&[][..], Vec::as_slice);
        let until = |end: i64| times.partition_point(|time| *time <= end) as u64;
        let at = record.at().timestamp_micros();
        Some(until(at) - until(earlier(at, REPEATS_WITHIN)))
    }

    pub fn situation<'a>(&'a self, record: &'a Record, context: &'a Value) -> Situation<'a> {
        // The server's own events add nothing to a window.
        let holds_present = record.event.kind.is_internal();
        let past = Past { history: self, record, holds_present };
        Situation { context, shown: context, masked: &record.facts.masked, past: Some(past) }
    }

    /// Enters the record in the windows that it belongs to, unless it is a call that was not allowed.
    pub fn close(&mut self, record: &Record, context: &Value) {
        if !record.happened() {
            return;
        }
        let situation = Situation { masked: &record.facts.masked, ..context.into() };
        for (key, measure) in &self.tracking.measures {
            if let Some(share) =
                measure.share(Scope { situation, variables: &measure.variables }, Some(record))
            {
                let group = measure.group(record.conversation()).into();
                let series = self.series.entry(*key).or_default().entry(group).or_default();
                series.insert(record.at().timestamp_micros(), record.number, share);
            }
        }
    }

    /// Takes in a record without judging it.
    pub fn absorb(&mut self, record: &Record) {
        self.open(record);
        if !self.tracking.measures.is_empty() {
            self.close(record, &record.context(self.repeats(record)));
        }
    }

    pub fn forget_until(&mut self, at: DateTime<Utc>) {
        let at = at.timestamp_micros();
        self.series.values_mut().for_each(|groups| groups.retain(|_, series| series.forget_until(at)));
        self.attempts.retain(|_, times| {
            times.retain(|time| *time > at);
            !times.is_empty()
        });
    }

    fn attempt(&self, record: &Record) -> Option<Digest> {
        record.facts.call.filter(|_| self.tracking.repeats).map(|call| call.and(record.conversation()))
    }
}
