//! Tells which stored report of a call another report belongs to.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use serde_json::Value;
use watchbill_entity::{Timestamp, event};
use watchbill_policy::{AllowedCall, Digest, Event, EventKind, Originals};

use super::{FirstReport, SPAN_PREFIX, is_call, is_span};
use crate::event_store::Events;

/// The allowed time difference between two reports: a check is timed by the server's clock, and a span by the
/// agent's.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// The part of a call on which two reports must agree exactly.
#[derive(Clone, PartialEq, Eq, Hash)]
enum CallKey {
    /// The tool's name, without the server prefix that the gateway adds.
    Tool(String),
    /// Input and output tokens.
    Model(Option<u64>, Option<u64>),
}

/// The fields of an event that are compared to decide whether two events report the same call.
pub(super) struct CallReport {
    call: CallKey,
    /// The server prefix of the tool's name.
    server: Option<String>,
    pub is_span: bool,
    has_failed: bool,
    /// Each argument's digest, and whether it holds a masked value. Empty if the arguments are unknown.
    args: BTreeMap<String, (Digest, bool)>,
    pub from: Timestamp,
    to: Timestamp,
}

impl CallReport {
    pub fn of(event: &Event, now: Timestamp) -> Option<Self> {
        let call = match (event.call(), &event.usage) {
            (Some(tool), _) => CallKey::Tool(tool.name.rsplit('/').next()?.to_owned()),
            (None, _) if event.kind != EventKind::ModelCall => return None,
            (None, Some(usage)) => CallKey::Model(usage.input_tokens, usage.output_tokens),
            (None, None) => CallKey::Model(None, None),
        };
        let milliseconds = event.duration_ms.as_ref().and_then(|duration| duration.as_f64());
        let lasted = Duration::try_from_secs_f64(milliseconds.unwrap_or_default() / 1e3).unwrap_or_default();
        let to = event.at.map_or(now, Timestamp::from);
        let args = event.call().and_then(|tool| tool.args.as_ref()?.as_object()).into_iter().flatten();
        let summarize = |(key, value): (&String, &Value)| {
            (key.clone(), (Digest::of(value), !Originals::placeholders(value).is_empty()))
        };
        Some(Self {
            call,
            server: event.call().and_then(|tool| Some(tool.name.rsplit_once('/')?.0.to_owned())),
            is_span: is_span(event),
            has_failed: event.ok == Some(false),
            args: args.map(summarize).collect(),
            from: to - lasted,
            to,
        })
    }

    /// As [`Self::of`], but `None` for a check's result, which is no call of its own.
    pub fn of_new(event: &Event, now: Timestamp) -> Option<Self> {
        is_call(event).then(|| Self::of(event, now))?
    }

    /// Either report may have defaults filled in or values masked, so only the arguments that both show are
    /// compared.
    fn may_be_same_call(&self, other: &Self) -> bool {
        let mut shared =
            self.args.iter().filter_map(|(key, own)| Some((own, other.args.get(key)?))).peekable();
        self.from <= other.to + CLOCK_SLACK
            && other.from <= self.to + CLOCK_SLACK
            && self.server.as_ref().zip(other.server.as_ref()).is_none_or(|(own, theirs)| own == theirs)
            && (self.args.is_empty() || other.args.is_empty() || shared.peek().is_some())
            && shared.all(|((own, is_masked), (theirs, _))| own == theirs || *is_masked)
    }
}

/// Narrows `events` to those that spans, or else an agent's own reports, of calls since `from` could pair with.
pub(super) fn counterparts(events: Events, of_spans: bool, from: Timestamp) -> Events {
    let calls = events.of_kinds([event::EventKind::ToolCall, event::EventKind::ModelCall]);
    calls.happened(from - CLOCK_SLACK..).with_id_prefix(SPAN_PREFIX, !of_spans)
}

/// One agent's stored calls.
#[derive(Default)]
pub(super) struct Candidates {
    /// Those that are not yet paired, keyed by call and by whether they came from spans.
    unpaired: HashMap<(CallKey, bool), Vec<(FirstReport, CallReport)>>,
    /// The ids of the later reports of those that are paired, so that a retried event is not paired with a second
    /// call. Each has the earlier report's `seq`.
    pub paired: HashMap<String, i64>,
}

impl Candidates {
    pub fn add_row(&mut self, row: event::Model) {
        // A held call that was released is represented by its release row. After an edit both rows are kept, since a
        // span may show either set of arguments.
        let is_released = (row.gate.as_ref())
            .is_some_and(|gate| gate.approval_id.is_some() && gate.allowed.is_some() && gate.edit.is_none());
        match row.twin {
            Some(id) => drop(self.paired.insert(id, row.seq)),
            None if is_released || row.facts.part.replaced().is_some() => {}
            None => self.add(FirstReport {
                call: AllowedCall {
                    number: row.number.unsigned_abs(),
                    at: row.at.min(row.received_at).into(),
                },
                received_at: row.received_at,
                event: row.body.0,
                facts: row.facts.0,
                is_refused: row.gate.is_some_and(|gate| gate.allowed.is_none()),
                seq: Some(row.seq),
            }),
        }
    }

    pub fn add(&mut self, earlier: FirstReport) {
        if let Some(report) = CallReport::of(&earlier.event, earlier.received_at) {
            self.unpaired.entry((report.call.clone(), report.is_span)).or_default().push((earlier, report));
        }
    }

    /// Takes the report that fits `new` best. Also returns the `seq` of up to `spare` that fit next best.
    pub fn take(&mut self, new: &CallReport, spare: usize) -> Option<(FirstReport, Vec<i64>)> {
        let others = self.unpaired.get_mut(&(new.call.clone(), !new.is_span))?;
        let fitting = others.iter().enumerate().filter(|(_, (_, other))| other.may_be_same_call(new));
        // Given a denied attempt and an allowed one, pair a failed span with the denied one and any other span with
        // the allowed one. Then prefer the nearest in time, and then the earliest.
        let rank = |(place, (earlier, other)): (usize, &(FirstReport, CallReport))| {
            let distance = other.to.as_micros().abs_diff(new.to.as_micros());
            (earlier.is_refused != new.has_failed, distance, earlier.call.number, place, earlier.seq)
        };
        let mut ranked: Vec<_> = fitting.map(rank).collect();
        if ranked.len() > spare + 1 {
            ranked.select_nth_unstable(spare);
            ranked.truncate(spare + 1);
        }
        ranked.sort_unstable();
        let ((.., best, _), spares) = ranked.split_first()?;
        Some((others.swap_remove(*best).0, spares.iter().filter_map(|(.., seq)| *seq).collect()))
    }
}
