//! A call that both a span and its agent tell of counts once. Whichever comes second is a duplicate.
//!
//! They share no id, so they are paired by what they say, and when. An event has at most one twin.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter,
    sea_query::{Expr, ExprTrait as _},
};
use serde_json::Value;
use watchbill_entity::{
    Id, Timestamp, agent,
    event::{self, Column},
};
use watchbill_policy::{Digest, Event, EventKind, Originals, Part};

use super::{Submission, Work};
use crate::{db::Tx, error::Result, journal};

/// How the id of an event that was a span starts.
pub const SPAN_PREFIX: &str = "span:";
/// A check is timed by the server's clock, and a span by its agent's.
const SLACK: Duration = Duration::from_secs(60);
const STILL_REPORTING: Duration = Duration::from_secs(3600);
/// How many of an agent's latest events are searched.
const REACH: i64 = 5_000;

/// What twins agree on exactly.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Call {
    /// Without the server's name, which the gateway puts before it.
    Tool(String),
    Model(Option<u64>, Option<u64>),
}

struct Sighting {
    call: Call,
    /// What stands before a tool's own name.
    server: Option<String>,
    is_span: bool,
    args: Option<Value>,
    from: Timestamp,
    to: Timestamp,
}

fn is_span(event: &Event) -> bool {
    event.id.as_ref().is_some_and(|id| id.starts_with(SPAN_PREFIX))
}

/// The result of a check is no call of its own.
fn is_call(event: &Event) -> bool {
    matches!(event.kind, EventKind::ToolCall | EventKind::ModelCall) && event.check.is_none()
}

impl Sighting {
    fn of(event: &Event, now: Timestamp) -> Option<Self> {
        let call = match (event.call(), &event.usage) {
            (Some(tool), _) => Call::Tool(tool.name.rsplit('/').next()?.to_owned()),
            (None, _) if event.kind != EventKind::ModelCall => return None,
            (None, Some(usage)) => Call::Model(usage.input_tokens, usage.output_tokens),
            (None, None) => Call::Model(None, None),
        };
        let milliseconds = event.duration_ms.as_ref().and_then(|duration| duration.as_f64());
        let lasted = Duration::try_from_secs_f64(milliseconds.unwrap_or_default() / 1e3).unwrap_or_default();
        let (to, args) =
            (event.at.map_or(now, Timestamp::from), event.call().and_then(|tool| tool.args.clone()));
        let server = event.call().and_then(|tool| Some(tool.name.rsplit_once('/')?.0.to_owned()));
        Some(Self { call, server, is_span: is_span(event), args, from: to - lasted, to })
    }

    /// One side may have filled in defaults, or been masked, so only what both show is compared.
    fn could_be(&self, other: &Self) -> bool {
        let agree = |own: &Value, theirs: &Value| {
            Digest::of(own) == Digest::of(theirs) || !Originals::placeholders(own).is_empty()
        };
        self.from <= other.to + SLACK
            && other.from <= self.to + SLACK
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

/// An agent that reports its own model calls has told the tokens that its span adds up.
pub(super) fn without_told_tokens(agent: &mut agent::Model, event: &Event, now: Timestamp) -> Event {
    let mut event = event.clone();
    let told_at = &mut agent.watch.usage_reported_at;
    match (is_span(&event), event.kind) {
        (false, EventKind::ModelCall) if event.usage.is_some() => *told_at = Some(now),
        (true, EventKind::Task) if told_at.is_some_and(|at| now < at + STILL_REPORTING) => event.usage = None,
        _ => {}
    }
    event
}

#[derive(Default)]
pub(super) struct Twins {
    /// Stored calls that have no twin, with their numbers: by agent, call, and whether they were spans.
    single: HashMap<(Id, Call, bool), Vec<(i64, Sighting)>>,
    /// The ids of events that have been found to be twins, so that a retry takes no second one.
    dropped: HashSet<(Id, String)>,
    paired: Vec<(Id, i64, String)>,
}

impl Twins {
    /// It reads nothing for an agent that has never had a span.
    pub async fn load(
        tx: &Tx,
        agents: &HashMap<String, agent::Model>,
        submissions: &[Submission],
    ) -> Result<Self> {
        let reports = submissions.iter().filter(|submission| matches!(submission.work, Work::Report(_)));
        let mut earliest: HashMap<(&str, bool), Timestamp> = HashMap::new();
        for event in reports.flat_map(Submission::events).filter(|event| is_call(event)) {
            if agents.get(&event.agent).is_some_and(|agent| agent.watch.traced || is_span(event))
                && let Some(Sighting { is_span, from, .. }) = Sighting::of(event, tx.now)
            {
                earliest
                    .entry((&event.agent, is_span))
                    .and_modify(|at| *at = Ord::min(from, *at))
                    .or_insert(from);
            }
        }
        let mut twins = Self::default();
        for ((name, for_spans), from) in earliest {
            let Some(agent) = agents.get(name) else { continue };
            let were_spans = Column::ClientId.is_not_null().and(Column::ClientId.starts_with(SPAN_PREFIX));
            let others = journal::of_agent(agent.id)
                .filter(Column::Number.gt(agent.last_event_number - REACH))
                .filter(Column::At.gte(from - SLACK))
                .filter(Column::Kind.is_in([event::EventKind::ToolCall, event::EventKind::ModelCall]))
                .filter(if for_spans { were_spans.not() } else { were_spans });
            for row in others.all(tx).await? {
                match row.twin {
                    Some(id) => drop(twins.dropped.insert((agent.id, id))),
                    None if matches!(row.facts.part, Part::Result(_)) => {}
                    // The row that let it through stands for a held call. After an edit, a span may show either one's arguments.
                    None if row.gate.as_ref().is_some_and(|gate| {
                        gate.approval_id.is_some() && gate.allowed.is_some() && gate.edit.is_none()
                    }) => {}
                    None => twins.keep(agent.id, row.number, &row.body, row.received_at),
                }
            }
        }
        Ok(twins)
    }

    fn keep(&mut self, agent_id: Id, number: i64, event: &Event, now: Timestamp) {
        if let Some(sighting) = Sighting::of(event, now) {
            let key = (agent_id, sighting.call.clone(), sighting.is_span);
            self.single.entry(key).or_default().push((number, sighting));
        }
    }

    /// Whether the event tells of a call that is stored already. If not, it must be the agent's next.
    pub fn pair(&mut self, agent: &mut agent::Model, event: &Event, now: Timestamp) -> bool {
        agent.watch.traced |= is_span(event);
        if !agent.watch.traced || !is_call(event) {
            return false;
        }
        let id = event.id.clone().unwrap_or_default();
        if !id.is_empty() && self.dropped.contains(&(agent.id, id.clone())) {
            return true;
        }
        let Some(new) = Sighting::of(event, now) else { return false };
        let twin = self.single.get_mut(&(agent.id, new.call.clone(), !new.is_span)).and_then(|others| {
            let fitting = others.iter().enumerate().filter(|(_, (_, other))| other.could_be(&new));
            let gap = |other: &Sighting| other.to.as_micros().abs_diff(new.to.as_micros());
            let (nearest, _) = fitting.min_by_key(|(_, (_, other))| gap(other))?;
            Some(others.swap_remove(nearest).0)
        });
        match twin {
            Some(number) => self.paired.push((agent.id, number, id)),
            None => self.keep(agent.id, agent.last_event_number + 1, event, now),
        }
        twin.is_some()
    }

    /// After the batch's rows have been stored.
    pub async fn save(self, tx: &Tx) -> Result<()> {
        for (agent_id, number, id) in self.paired {
            let change = event::Entity::update_many().col_expr(Column::Twin, Expr::value(id));
            change.filter(Column::AgentId.eq(agent_id)).filter(Column::Number.eq(number)).exec(tx).await?;
        }
        Ok(())
    }
}
