//! Searches the calls of many agents. Denied and held calls have an index. The others are read in slices, so that no one
//! statement runs for long.

use std::{ops::RangeInclusive, time::Duration};

use sea_orm::{
    Condition, DbBackend, PaginatorTrait, QuerySelect,
    sea_query::{Expr, ExprTrait, SelectStatement},
};
use serde_json::json;
use watchbill_base::{
    app::App,
    db,
    error::{Error, Result},
    paging::Order,
};
use watchbill_entity::{
    AgentId, PolicyId, Timestamp,
    event::{self, Column},
};
use watchbill_policy::{Truth, Verdict};

use super::{Events, RECEIPT_SLACK, findings::has_result, query::position_before};

const EVENTS_PER_SLICE: i64 = 50_000;

/// A call's `seq`, and its number among its agent's events.
pub type CallPosition = (i64, i64);

#[derive(Clone)]
pub struct CallSearch {
    /// A subquery for the ids of the agents.
    pub among: Option<SelectStatement>,
    /// Empty for any agent.
    pub agent_ids: Vec<AgentId>,
    pub tool: Option<String>,
    pub conversation: Option<String>,
    pub verdict: Option<Verdict>,
    pub held: Option<bool>,
    /// Empty for any policy, or none.
    pub policy_ids: Vec<PolicyId>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

/// The text at a path inside a column of JSON.
fn text_at(backend: DbBackend, column: &str, path: &[&str]) -> Expr {
    Expr::cust(match backend {
        DbBackend::Postgres => format!("({column}::json #>> '{{{}}}')", path.join(",")),
        _ => format!("json_extract({column}, '$.{}')", path.join(".")),
    })
}

impl CallSearch {
    fn only_agent(&self) -> Option<AgentId> {
        self.agent_ids.first().copied().filter(|_| self.agent_ids.len() == 1)
    }

    fn narrow(&self, app: &App, events: Events) -> Events {
        let backend = sea_orm::ConnectionTrait::get_database_backend(&app.db);
        let (body, gate) = (|path| text_at(backend, "body", path), |key| text_at(backend, "gate", &[key]));
        let part = || text_at(backend, "facts", &["part"]);
        let is_checked = Expr::col(Column::Gate).is_not_null().and(part().is_in(["check", "admission"]));
        let is_only_reported = Expr::col(Column::Kind).eq(event::EventKind::ToolCall).and(part().is_null());
        // An undecided policy counts only where it may have stopped the call.
        let had_say = |id| {
            has_result(id, Truth::True).or(has_result(id, Truth::Unknown).and(gate("reason").is_not_null()))
        };
        let wanted = Condition::all()
            .add(db::in_time_range(Column::ReceivedAt, self.from, self.to))
            .add_option(self.agent_ids.iter().map(|id| Expr::col(Column::AgentId).eq(*id)).reduce(Expr::or))
            .add_option(
                self.verdict.map(|verdict| gate("verdict").eq(json!(verdict).as_str().unwrap_or_default())),
            )
            .add_option(self.held.map(|held| {
                if held { gate("approval_id").is_not_null() } else { gate("approval_id").is_null() }
            }))
            .add_option(self.policy_ids.iter().copied().map(had_say).reduce(Expr::or))
            .add(is_checked.or(is_only_reported))
            .add_option(self.tool.as_ref().map(|tool| body(&["tool", "name"]).eq(tool)))
            .add_option(self.conversation.as_ref().map(|name| body(&["conversation"]).eq(name)));
        events.apply_if(self.among.clone(), Events::of_agents_in).filter(wanted)
    }

    /// The events to read, and the positions in their order between which the calls lie. With no positions, an index
    /// finds the calls.
    async fn source(&self, app: &App) -> Result<(Events, Option<RangeInclusive<i64>>)> {
        if self.held == Some(true) || self.verdict.is_some_and(|verdict| verdict != Verdict::Allow) {
            return Ok((Events::in_table("stopped_calls"), None));
        }
        let events = self.only_agent().map_or_else(Events::of_all_agents, Events::of_agent);
        let mut first = events.clone().oldest_first().first_position(&app.db).await?.unwrap_or(1);
        let mut last = events.clone().newest_first().first_position(&app.db).await?.unwrap_or(0);
        if let Some(from) = self.from {
            first = Ord::max(first, position_before(&app.db, events.clone(), last, from).await?);
        }
        if let Some(to) = self.to {
            last = position_before(&app.db, events.clone(), last, to + 2 * RECEIPT_SLACK).await?;
        }
        Ok((events, Some(first..=last)))
    }

    /// Up to `count` calls that follow `after`. With a `deadline` on the monotonic clock, it fails once that has passed.
    pub async fn find(
        &self,
        app: &App,
        order: Order,
        after: Option<CallPosition>,
        count: usize,
        deadline: Option<Duration>,
    ) -> Result<Vec<event::Model>> {
        let is_ascending = order == Order::Ascending;
        let read = async |events: Events, count: usize| {
            let _turn = turn(app, deadline).await?;
            let events = self.narrow(app, events);
            if is_ascending { events.oldest_first() } else { events.newest_first() }
                .limit(count as u64)
                .all(&app.db)
                .await
        };
        let following = |events: Events| match after {
            Some((seq, _)) if is_ascending => events.seqs(seq.saturating_add(1)..),
            Some((seq, _)) => events.seqs(..seq),
            None => events,
        };
        let mut found = Vec::new();
        match self.source(app).await? {
            (events, None) => found = read(following(events), count).await?,
            (events, Some(range)) => {
                let after = after.map(|(seq, number)| if self.only_agent().is_some() { number } else { seq });
                let range = match after {
                    Some(after) if is_ascending => {
                        Ord::max(*range.start(), after.saturating_add(1))..=*range.end()
                    }
                    Some(after) => *range.start()..=Ord::min(*range.end(), after.saturating_sub(1)),
                    None => range,
                };
                let mut slices = slices(range);
                while found.len() < count
                    && let Some(slice) = if is_ascending { slices.next() } else { slices.next_back() }
                {
                    found.extend(read(events.clone().positions(slice), count - found.len()).await?);
                }
            }
        }
        // These are read last, so that a call which is moved meanwhile is found twice and not missed.
        found.extend(read(following(Events::kept_calls()), count).await?);
        found.sort_by_key(|call| if is_ascending { call.seq } else { -call.seq });
        found.dedup_by_key(|call| (call.agent_id, call.number));
        found.truncate(count);
        Ok(found)
    }

    pub async fn count(&self, app: &App, deadline: Duration) -> Result<u64> {
        let parts = match self.source(app).await? {
            (events, None) => vec![events],
            (events, Some(range)) => slices(range).map(|slice| events.clone().positions(slice)).collect(),
        };
        let mut total = 0;
        for events in parts.into_iter().chain([Events::kept_calls()]) {
            let _turn = turn(app, Some(deadline)).await?;
            total += self.narrow(app, events).select.select_only().column(Column::Seq).count(&app.db).await?;
        }
        Ok(total)
    }
}

fn slices(range: RangeInclusive<i64>) -> std::vec::IntoIter<RangeInclusive<i64>> {
    let last = *range.end();
    let starts = range.step_by(EVENTS_PER_SLICE as usize);
    Vec::from_iter(starts.map(|start| start..=Ord::min(start + EVENTS_PER_SLICE - 1, last))).into_iter()
}

async fn turn(app: &App, deadline: Option<Duration>) -> Result<tokio::sync::SemaphorePermit<'_>> {
    let turn = app.db.scan_turn().await?;
    if deadline.is_some_and(|deadline| app.clock.monotonic() > deadline) {
        Err(Error::read_timed_out())
    } else {
        Ok(turn)
    }
}
