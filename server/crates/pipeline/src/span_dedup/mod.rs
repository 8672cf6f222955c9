//! Counts a call once when both a trace span and the agent itself report it, merging what each report adds.
//!
//! The two reports share no id, so they are paired by content and time. An event is paired with at most one other,
//! whose id is stored in its `twin` column.

mod matching;
mod merge;
mod shortlist;

use std::{collections::HashMap, time::Duration};

use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{AgentId, Timestamp, agent};
use watchbill_policy::{AllowedCall, Event, EventKind, Record};

use self::matching::{CallReport, Candidates, counterparts};
pub(crate) use self::{
    merge::{FirstReport, Pairing},
    shortlist::{Shortlist, TracedAgents},
};
use crate::{
    event_store::{self, Events, Tail},
    rows::Rows,
    submission::{Submission, Work},
};

/// The id prefix of events that were made from spans.
pub const SPAN_PREFIX: &str = "span:";
/// The key in a tool span's `data` that is true when the span shows that the tool ran.
pub const RETURNED: &str = "returned";
/// How long after it has reported a model call or a message an agent is assumed to still report those itself.
const OWN_REPORT_TTL: Duration = Duration::from_secs(3600);
/// How many of an agent's latest events are searched.
const MAX_EVENTS_SEARCHED: i64 = 5_000;

pub(crate) fn is_span(event: &Event) -> bool {
    event.id.as_ref().is_some_and(|id| id.starts_with(SPAN_PREFIX))
}

/// Whether the event is a tool or model call. An event that gives a check's result is not a separate call.
pub(super) fn is_call(event: &Event) -> bool {
    matches!(event.kind, EventKind::ToolCall | EventKind::ModelCall) && event.check.is_none()
}

/// Drops the token total of an agent span if the agent has recently reported its own model calls, which count the
/// same tokens. Also records the time of each such report.
pub(super) fn without_duplicate_usage(agent: &mut agent::Model, event: &Event, now: Timestamp) -> Event {
    let mut event = event.clone();
    let told_at = &mut agent.watch.usage_reported_at;
    match (is_span(&event), event.kind) {
        (false, EventKind::ModelCall) if event.usage.is_some() => *told_at = Some(now),
        (true, EventKind::Task) if told_at.is_some_and(|at| now < at + OWN_REPORT_TTL) => event.usage = None,
        _ => {}
    }
    event
}

/// Whether the event is a span's message, of an agent that reports its messages itself. A span comes late, and would
/// put an earlier message in the place of the latest.
pub(super) fn is_duplicate_message(agent: &agent::Model, event: &Event, now: Timestamp) -> bool {
    event.role.is_some()
        && is_span(event)
        && agent.watch.message_reported_at.is_some_and(|at| now < at + OWN_REPORT_TTL)
}

#[derive(Default)]
pub(super) struct SpanDedup {
    candidates: HashMap<AgentId, Candidates>,
    /// New pairs whose first report is stored: its `seq`, and the second report's id.
    new_pairs: Vec<(i64, String)>,
}

/// The stored events to read for one agent's spans, or for its own reports.
struct Wanted {
    from: Timestamp,
    after_number: i64,
    seqs: Vec<i64>,
}

impl SpanDedup {
    /// Loads the stored calls that this batch's calls could pair with. Reads nothing for an agent that has never
    /// sent a span.
    pub async fn load(
        tx: &Tx,
        tail: &Tail,
        agents: &HashMap<String, agent::Model>,
        submissions: &[Submission],
    ) -> Result<Self> {
        let mut wanted: HashMap<(AgentId, bool), Wanted> = HashMap::new();
        for submission in submissions {
            let Work::Report(events, shortlist) = &submission.work else { continue };
            for event in events {
                let traced = agents.get(&event.agent).filter(|agent| agent.watch.traced || is_span(event));
                let Some(agent) = traced else { continue };
                let Some(CallReport { is_span, from, .. }) = CallReport::of_new(event, tx.now) else {
                    continue;
                };
                let listed = shortlist.as_ref().and_then(|shortlist| shortlist.of(&agent.name));
                let listed = listed.and_then(|listed| Some((listed.through, listed.seqs.get(&event.id)?)));
                let after_number = listed
                    .map_or(0, |(through, _)| through)
                    .max(agent.last_event_number - MAX_EVENTS_SEARCHED);
                let own = wanted.entry((agent.id, is_span)).or_insert(Wanted {
                    from,
                    after_number,
                    seqs: Vec::new(),
                });
                own.from = own.from.min(from);
                own.after_number = own.after_number.min(after_number);
                own.seqs.extend(listed.into_iter().flat_map(|(_, seqs)| seqs));
            }
        }
        let mut span_dedup = Self::default();
        for ((agent_id, of_spans), Wanted { from, after_number, mut seqs }) in wanted {
            seqs.extend(tail.seqs_after(tx, &[(agent_id, after_number)]).await?);
            if !seqs.is_empty() {
                let rows = counterparts(Events::with_seqs(tx, &seqs), of_spans, from).all(tx).await?;
                let candidates = span_dedup.candidates.entry(agent_id).or_default();
                rows.into_iter().for_each(|row| candidates.add_row(row));
            }
        }
        Ok(span_dedup)
    }

    /// Remembers a call from this batch, so that a later event of the batch can pair with it.
    pub fn remember_call(&mut self, agent: &agent::Model, record: &Record) {
        if agent.watch.traced {
            self.candidates.entry(agent.id).or_default().add(FirstReport {
                call: AllowedCall { number: record.number, at: record.at() },
                received_at: record.received_at.into(),
                event: record.event.clone(),
                facts: record.facts.clone(),
                is_refused: false,
                seq: None,
            });
        }
    }

    pub fn pair(
        &mut self,
        rows: &mut Rows,
        agent: &mut agent::Model,
        event: &Event,
        now: Timestamp,
    ) -> Pairing {
        agent.watch.traced |= is_span(event);
        let Some(candidates) = self.candidates.get_mut(&agent.id).filter(|_| is_call(event)) else {
            return Pairing::First;
        };
        if event.id.as_ref().is_some_and(|id| candidates.paired.contains_key(id)) {
            return Pairing::Duplicate;
        }
        let Some((earlier, _)) = CallReport::of(event, now).and_then(|new| candidates.take(&new, 0)) else {
            return Pairing::First;
        };
        let id = event.id.clone().unwrap_or_default();
        match earlier.seq {
            Some(seq) => self.new_pairs.push((seq, id)),
            None => rows.set_twin(agent.id, earlier.call.number.cast_signed(), id),
        }
        earlier.compare_with(event)
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        event_store::set_twins(tx, self.new_pairs).await
    }
}
