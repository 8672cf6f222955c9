//! A call that both a span and its agent tell of counts once, with what each of them adds.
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
use watchbill_policy::{AllowedCall, CostSource, Digest, Event, EventKind, Facts, Originals, Record, Usage};

use super::{Submission, Work};
use crate::{db::Tx, error::Result, journal};

/// How the id of an event that was a span starts.
pub const SPAN_PREFIX: &str = "span:";
/// In the `data` of a tool's span that shows the tool to have run.
pub const RETURNED: &str = "returned";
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
pub(super) fn is_call(event: &Event) -> bool {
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

/// The first report of a call, as it is stored.
pub(super) struct Earlier {
    pub call: AllowedCall,
    pub received_at: Timestamp,
    pub event: Event,
    pub facts: Facts,
    /// A check that has not been allowed.
    is_refused: bool,
}

pub(super) enum Pairing {
    /// No stored event tells of its call.
    First,
    /// It adds nothing to one that does.
    Same,
    /// It adds something, and here is what the two say together.
    Fuller(Box<Earlier>, Box<Event>),
    /// It shows that a call ran, though its check, which has this id, was not allowed.
    Unauthorized(String),
}

impl Earlier {
    fn meet(self, later: &Event) -> Pairing {
        if self.is_refused && later.data.as_ref().is_some_and(|data| data[RETURNED] == true) {
            return Pairing::Unauthorized(self.event.id.unwrap_or_default());
        }
        // The gate has a call's arguments, and its agent reports how it went.
        if self.event.verdict.is_some() {
            return Pairing::Same;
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
            return Pairing::Same;
        }
        Pairing::Fuller(Box::new(self), Box::new(merged))
    }
}

/// The two have the same totals, since that is what pairs them.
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
pub(super) struct Twins {
    /// Stored calls that have no twin: by agent, call, and whether they were spans.
    single: HashMap<(Id, Call, bool), Vec<(Earlier, Sighting)>>,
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
                    None if row.facts.part.replaced().is_some() => {}
                    // The row that let it through stands for a held call. After an edit, a span may show either one's arguments.
                    None if row.gate.as_ref().is_some_and(|gate| {
                        gate.approval_id.is_some() && gate.allowed.is_some() && gate.edit.is_none()
                    }) => {}
                    None => {
                        let call = AllowedCall {
                            number: row.number.unsigned_abs(),
                            at: Ord::min(row.at, row.received_at).into(),
                        };
                        let is_refused = row.gate.is_some_and(|gate| gate.allowed.is_none());
                        let (received_at, event, facts) = (row.received_at, row.body.0, row.facts.0);
                        twins.keep(agent.id, Earlier { call, received_at, event, facts, is_refused });
                    }
                }
            }
        }
        Ok(twins)
    }

    fn keep(&mut self, agent_id: Id, earlier: Earlier) {
        if let Some(sighting) = Sighting::of(&earlier.event, earlier.received_at) {
            let key = (agent_id, sighting.call.clone(), sighting.is_span);
            self.single.entry(key).or_default().push((earlier, sighting));
        }
    }

    /// Keeps a call of this batch, for a later event of the batch to pair with.
    pub fn keep_record(&mut self, agent: &agent::Model, record: &Record) {
        if agent.watch.traced {
            let earlier = Earlier {
                call: AllowedCall { number: record.number, at: record.at() },
                received_at: record.received_at.into(),
                event: record.event.clone(),
                facts: record.facts.clone(),
                is_refused: false,
            };
            self.keep(agent.id, earlier);
        }
    }

    pub fn pair(&mut self, agent: &mut agent::Model, event: &Event, now: Timestamp) -> Pairing {
        agent.watch.traced |= is_span(event);
        if !agent.watch.traced || !is_call(event) {
            return Pairing::First;
        }
        let id = event.id.clone().unwrap_or_default();
        if !id.is_empty() && self.dropped.contains(&(agent.id, id.clone())) {
            return Pairing::Same;
        }
        let Some(new) = Sighting::of(event, now) else { return Pairing::First };
        let earlier = self.single.get_mut(&(agent.id, new.call.clone(), !new.is_span)).and_then(|others| {
            let fitting = others.iter().enumerate().filter(|(_, (_, other))| other.could_be(&new));
            // Of a denied try and an allowed one, a span that failed is the first's, and one that did not is the second's.
            let distance = |(earlier, other): &(Earlier, Sighting)| {
                (
                    earlier.is_refused != (event.ok == Some(false)),
                    other.to.as_micros().abs_diff(new.to.as_micros()),
                )
            };
            let (nearest, _) = fitting.min_by_key(|(_, other)| distance(other))?;
            Some(others.swap_remove(nearest).0)
        });
        let Some(earlier) = earlier else { return Pairing::First };
        self.paired.push((agent.id, earlier.call.number.cast_signed(), id));
        earlier.meet(event)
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
