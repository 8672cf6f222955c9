//! Counts a call once when both a trace span and the agent itself report it, merging what each report adds.
//!
//! The two reports share no id, so they are paired by content and time. An event is paired with at most one other,
//! whose id is stored in its `twin` column.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::Value;
use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{AgentId, Timestamp, agent, event};
use watchbill_policy::{AllowedCall, CostSource, Digest, Event, EventKind, Facts, Originals, Record, Usage};

use super::{Submission, Work};
use crate::event_store::{self, Events};

/// The id prefix of events that were made from spans.
pub const SPAN_PREFIX: &str = "span:";
/// The key in a tool span's `data` that is true when the span shows that the tool ran.
pub const RETURNED: &str = "returned";
/// The allowed time difference between two reports: a check is timed by the server's clock, and a span by the
/// agent's.
const CLOCK_SLACK: Duration = Duration::from_secs(60);
/// How long after its last usage report an agent is assumed to still report its own model calls.
const USAGE_REPORT_TTL: Duration = Duration::from_secs(3600);
/// How many of an agent's latest events are searched.
const MAX_EVENTS_SEARCHED: i64 = 5_000;

/// The part of a call on which two reports must agree exactly.
#[derive(Clone, PartialEq, Eq, Hash)]
enum CallKey {
    /// The tool's name, without the server prefix that the gateway adds.
    Tool(String),
    /// Input and output tokens.
    Model(Option<u64>, Option<u64>),
}

/// The fields of an event that are compared to decide whether two events report the same call.
struct CallReport {
    call: CallKey,
    /// The server prefix of the tool's name.
    server: Option<String>,
    is_span: bool,
    args: Option<Value>,
    from: Timestamp,
    to: Timestamp,
}

fn is_span(event: &Event) -> bool {
    event.id.as_ref().is_some_and(|id| id.starts_with(SPAN_PREFIX))
}

/// Whether the event is a tool or model call. An event that gives a check's result is not a separate call.
pub(super) fn is_call(event: &Event) -> bool {
    matches!(event.kind, EventKind::ToolCall | EventKind::ModelCall) && event.check.is_none()
}

impl CallReport {
    fn of(event: &Event, now: Timestamp) -> Option<Self> {
        let call = match (event.call(), &event.usage) {
            (Some(tool), _) => CallKey::Tool(tool.name.rsplit('/').next()?.to_owned()),
            (None, _) if event.kind != EventKind::ModelCall => return None,
            (None, Some(usage)) => CallKey::Model(usage.input_tokens, usage.output_tokens),
            (None, None) => CallKey::Model(None, None),
        };
        let milliseconds = event.duration_ms.as_ref().and_then(|duration| duration.as_f64());
        let lasted = Duration::try_from_secs_f64(milliseconds.unwrap_or_default() / 1e3).unwrap_or_default();
        let to = event.at.map_or(now, Timestamp::from);
        let args = event.call().and_then(|tool| tool.args.clone());
        let server = event.call().and_then(|tool| Some(tool.name.rsplit_once('/')?.0.to_owned()));
        Some(Self { call, server, is_span: is_span(event), args, from: to - lasted, to })
    }

    /// Either report may have defaults filled in or values masked, so only the arguments that both show are
    /// compared.
    fn may_be_same_call(&self, other: &Self) -> bool {
        let agree = |own: &Value, theirs: &Value| {
            Digest::of(own) == Digest::of(theirs) || !Originals::placeholders(own).is_empty()
        };
        self.from <= other.to + CLOCK_SLACK
            && other.from <= self.to + CLOCK_SLACK
            && self.server.as_ref().zip(other.server.as_ref()).is_none_or(|(own, theirs)| own == theirs)
            && match (&self.args, &other.args) {
                (Some(Value::Object(own)), Some(Value::Object(theirs))) => {
                    let overlap =
                        own.is_empty() || theirs.is_empty() || own.keys().any(|key| theirs.contains_key(key));
                    overlap
                        && own
                            .iter()
                            .all(|(key, own)| theirs.get(key).is_none_or(|theirs| agree(own, theirs)))
                }
                _ => true,
            }
    }
}

/// Drops the token total of an agent span if the agent has recently reported its own model calls, which count the
/// same tokens. Also records the time of each such report.
pub(super) fn without_duplicate_usage(agent: &mut agent::Model, event: &Event, now: Timestamp) -> Event {
    let mut event = event.clone();
    let told_at = &mut agent.watch.usage_reported_at;
    match (is_span(&event), event.kind) {
        (false, EventKind::ModelCall) if event.usage.is_some() => *told_at = Some(now),
        (true, EventKind::Task) if told_at.is_some_and(|at| now < at + USAGE_REPORT_TTL) => {
            event.usage = None
        }
        _ => {}
    }
    event
}

/// The first report of a call, as it is stored.
pub(super) struct FirstReport {
    pub call: AllowedCall,
    pub received_at: Timestamp,
    pub event: Event,
    pub facts: Facts,
    /// Whether this is a check that has not been allowed.
    is_refused: bool,
}

pub(super) enum Pairing {
    /// No earlier event reports the same call.
    First,
    /// The event adds nothing to an earlier report of the call.
    Duplicate,
    /// The event adds something. Holds the earlier report and the merge of the two.
    Merged(Box<FirstReport>, Box<Event>),
    /// The event shows that a call ran although its check, which has this id, was not allowed.
    Unauthorized(String),
}

impl FirstReport {
    fn compare_with(self, later: &Event) -> Pairing {
        if self.is_refused && later.data.as_ref().is_some_and(|data| data[RETURNED] == true) {
            return Pairing::Unauthorized(self.event.id.unwrap_or_default());
        }
        // A check already has the call's arguments, and the agent reports its result separately.
        if self.event.verdict.is_some() {
            return Pairing::Duplicate;
        }
        let mut first = self.event.clone();
        if self.facts.cost_source != CostSource::Reported {
            first.usage.iter_mut().for_each(|usage| usage.cost = None);
        }
        let mut merged = Event { id: later.id.clone(), ..first.clone() };
        merged.usage = first.usage.clone().zip(later.usage.clone()).map(merge_usage).or(merged.usage);
        if later.ok == Some(false) {
            merged.ok = later.ok;
            merged.text = merged.text.or(later.text.clone());
        }
        if let Some((tool, told)) = merged.tool.as_mut().zip(later.tool.as_ref()) {
            tool.args = tool.args.take().or(told.args.clone());
        }
        merged.metrics = merged.metrics.or(later.metrics.clone());
        if (&merged.usage, merged.ok, &merged.tool, &merged.metrics)
            == (&first.usage, first.ok, &first.tool, &first.metrics)
        {
            return Pairing::Duplicate;
        }
        Pairing::Merged(Box::new(self), Box::new(merged))
    }
}

/// Merges the usage of two reports. Their token totals are equal, since they were paired on those.
fn merge_usage((first, later): (Usage, Usage)) -> Usage {
    let cache = if first.cache_tokens() > 0 || later.cache_tokens() == 0 { &first } else { &later };
    Usage {
        cached_input_tokens: cache.cached_input_tokens,
        cache_write_tokens: cache.cache_write_tokens,
        model: first.model.or(later.model),
        reasoning_tokens: first.reasoning_tokens.or(later.reasoning_tokens),
        cost: first.cost.or(later.cost),
        ..first
    }
}

#[derive(Default)]
pub(super) struct SpanDedup {
    /// Stored calls that are not yet paired, keyed by agent, call and whether they came from spans.
    unpaired: HashMap<(AgentId, CallKey, bool), Vec<(FirstReport, CallReport)>>,
    /// The ids of events that are already paired, so that a retried event is not paired with a second call.
    paired_ids: HashSet<(AgentId, String)>,
    /// Pairs to store: the agent, the first report's number and the second report's id.
    new_pairs: Vec<(AgentId, i64, String)>,
}

impl SpanDedup {
    /// Loads the stored calls that this batch's calls could pair with. Reads nothing for an agent that has never
    /// sent a span.
    pub async fn load(
        tx: &Tx,
        agents: &HashMap<String, agent::Model>,
        submissions: &[Submission],
    ) -> Result<Self> {
        let reports = submissions.iter().filter(|submission| matches!(submission.work, Work::Report(_)));
        let mut earliest: HashMap<(&str, bool), Timestamp> = HashMap::new();
        for event in reports.flat_map(Submission::events).filter(|event| is_call(event)) {
            if agents.get(&event.agent).is_some_and(|agent| agent.watch.traced || is_span(event))
                && let Some(CallReport { is_span, from, .. }) = CallReport::of(event, tx.now)
            {
                earliest
                    .entry((&event.agent, is_span))
                    .and_modify(|at| *at = Ord::min(from, *at))
                    .or_insert(from);
            }
        }
        let mut span_dedup = Self::default();
        for ((name, for_spans), from) in earliest {
            let Some(agent) = agents.get(name) else { continue };
            let others = Events::of_agent(agent.id)
                .numbers(agent.last_event_number - MAX_EVENTS_SEARCHED + 1..)
                .happened(from - CLOCK_SLACK..)
                .of_kinds([event::EventKind::ToolCall, event::EventKind::ModelCall])
                .with_id_prefix(SPAN_PREFIX, !for_spans);
            for row in others.all(tx).await? {
                match row.twin {
                    Some(id) => drop(span_dedup.paired_ids.insert((agent.id, id))),
                    None if row.facts.part.replaced().is_some() => {}
                    // A held call that was released is represented by its release row. After an edit both rows are
                    // kept, since a span may show either set of arguments.
                    None if row.gate.as_ref().is_some_and(|gate| {
                        gate.approval_id.is_some() && gate.allowed.is_some() && gate.edit.is_none()
                    }) => {}
                    None => {
                        let call = AllowedCall {
                            number: row.number.unsigned_abs(),
                            at: Ord::min(row.at, row.received_at).into(),
                        };
                        let is_refused = row.gate.is_some_and(|gate| gate.allowed.is_none());
                        let received_at = row.received_at;
                        let event = row.body.0;
                        let facts = row.facts.0;
                        span_dedup.add_unpaired(
                            agent.id,
                            FirstReport { call, received_at, event, facts, is_refused },
                        );
                    }
                }
            }
        }
        Ok(span_dedup)
    }

    fn add_unpaired(&mut self, agent_id: AgentId, earlier: FirstReport) {
        if let Some(call_report) = CallReport::of(&earlier.event, earlier.received_at) {
            let key = (agent_id, call_report.call.clone(), call_report.is_span);
            self.unpaired.entry(key).or_default().push((earlier, call_report));
        }
    }

    /// Remembers a call from this batch, so that a later event of the batch can pair with it.
    pub fn remember_call(&mut self, agent: &agent::Model, record: &Record) {
        if agent.watch.traced {
            let earlier = FirstReport {
                call: AllowedCall { number: record.number, at: record.at() },
                received_at: record.received_at.into(),
                event: record.event.clone(),
                facts: record.facts.clone(),
                is_refused: false,
            };
            self.add_unpaired(agent.id, earlier);
        }
    }

    pub fn pair(&mut self, agent: &mut agent::Model, event: &Event, now: Timestamp) -> Pairing {
        agent.watch.traced |= is_span(event);
        if !agent.watch.traced || !is_call(event) {
            return Pairing::First;
        }
        let id = event.id.clone().unwrap_or_default();
        if !id.is_empty() && self.paired_ids.contains(&(agent.id, id.clone())) {
            return Pairing::Duplicate;
        }
        let Some(new) = CallReport::of(event, now) else { return Pairing::First };
        let earlier = self.unpaired.get_mut(&(agent.id, new.call.clone(), !new.is_span)).and_then(|others| {
            let fitting = others.iter().enumerate().filter(|(_, (_, other))| other.may_be_same_call(&new));
            // Given a denied attempt and an allowed one, pair a failed span with the denied one and any other span
            // with the allowed one. Then prefer the nearest in time.
            let distance = |(earlier, other): &(FirstReport, CallReport)| {
                (
                    earlier.is_refused != (event.ok == Some(false)),
                    other.to.as_micros().abs_diff(new.to.as_micros()),
                )
            };
            let (nearest, _) = fitting.min_by_key(|(_, other)| distance(other))?;
            Some(others.swap_remove(nearest).0)
        });
        let Some(earlier) = earlier else { return Pairing::First };
        self.new_pairs.push((agent.id, earlier.call.number.cast_signed(), id));
        earlier.compare_with(event)
    }

    /// Writes the `twin` column of each new pair. Must run after the batch's rows have been inserted.
    pub async fn save(self, tx: &Tx) -> Result<()> {
        for (agent_id, number, id) in self.new_pairs {
            event_store::set_twin(tx, agent_id, number, id).await?;
        }
        Ok(())
    }
}
