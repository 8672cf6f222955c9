//! Finds stored events.

use std::{
    collections::HashMap,
    ops::{Bound, RangeBounds},
};

use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, DbBackend, EntityTrait, FromQueryResult, QueryFilter,
    QueryOrder, QuerySelect, QueryTrait, Select, Value,
    sea_query::{Expr, ExprTrait, Func, IntoCondition, Query, SelectStatement},
};
use watchbill_base::{
    app::App,
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, JsonText, Timestamp,
    event::{self, Column, EventKind, Gate},
};

use super::{RECEIPT_SLACK, check_key};

/// A query for events. Only `seq` and an agent's numbers are indexed, so narrow it by one of those.
#[derive(Clone)]
#[must_use]
pub struct Events {
    pub(super) select: Select<event::Entity>,
    /// The column that gives the order of receipt, and that an index serves.
    order: Column,
}

/// When an event was received, and its state at the gate if it is a check.
#[derive(FromQueryResult)]
pub struct Receipt {
    pub seq: i64,
    pub received_at: Timestamp,
    pub gate: Option<JsonText<Gate>>,
}

impl Events {
    pub fn of_all_agents() -> Self {
        Self { select: event::Entity::find(), order: Column::Seq }
    }

    pub fn of_agent(id: AgentId) -> Self {
        let mut select = event::Entity::find().filter(Column::AgentId.eq(id));
        QueryTrait::query(&mut select).from_clear().from_as("agent_events", event::Entity);
        Self { select, order: Column::Number }
    }

    /// The denied and held calls whose events have been pruned.
    pub fn kept_calls() -> Self {
        Self::in_table(super::kept_calls::TABLE)
    }

    /// A table or a view with the columns of the events table.
    pub(super) fn in_table(name: &'static str) -> Self {
        let mut select = event::Entity::find();
        QueryTrait::query(&mut select).from_clear().from_as(name, event::Entity);
        Self { select, order: Column::Seq }
    }

    /// Each agent's events with these numbers, in one query. Give it at most a few hundred ranges.
    pub fn of_each_agent(ranges: &[(AgentId, std::ops::RangeInclusive<i64>)]) -> Self {
        let wanted = ranges.iter().map(|(id, numbers)| {
            Expr::col(Column::AgentId)
                .eq(*id)
                .and(Expr::col(Column::Number).between(*numbers.start(), *numbers.end()))
        });
        Self::in_table("agent_events").filter(wanted.fold(Condition::any(), Condition::add))
    }

    /// Up to `count` of each agent's latest events before this number, in one query. Give it at most a few hundred agents.
    pub fn latest_of_each(ids: &[AgentId], before: i64, count: u64) -> Self {
        use sea_orm::sea_query::{Query, UnionType};
        let each = ids.iter().map(|id| {
            let latest = Self::of_agent(*id).numbers(..before).newest_first().limit(count).select;
            // Without both the number and an OFFSET, SQLite sorts all of the agent's events to find the latest.
            let seqs = latest.select_only().columns([Column::Seq, Column::Number]).offset(0).into_query();
            Query::select().column(Column::Seq).from_subquery(seqs, "latest").take()
        });
        match each.reduce(|mut all, next| all.union(UnionType::All, next).take()) {
            Some(seqs) => Self::of_all_agents().filter(Column::Seq.in_subquery(seqs)),
            None => Self::of_all_agents().limit(0),
        }
    }

    /// How many stored events each of these agents has.
    pub async fn counts(db: &impl ConnectionTrait, ids: &[AgentId]) -> Result<HashMap<AgentId, i64>> {
        let events = Self::in_table("agent_events")
            .filter(Expr::col(Column::AgentId).is_in(ids.iter().copied()))
            .select;
        let counts = events
            .select_only()
            .column(Column::AgentId)
            .expr(Expr::cust("COUNT(*)"))
            .group_by(Column::AgentId);
        Ok(counts.into_tuple::<(AgentId, i64)>().all(db).await?.into_iter().collect())
    }

    /// The list is one parameter, so that any length shares one prepared statement.
    pub fn with_seqs(db: &impl ConnectionTrait, seqs: &[i64]) -> Self {
        let list = serde_json::json!(seqs).to_string();
        Self::of_all_agents().filter(match db.get_database_backend() {
            DbBackend::Postgres => {
                Expr::cust_with_values("seq = ANY(translate($1, '[]', '{}')::bigint[])", [list])
            }
            _ => Expr::cust_with_values("seq IN (SELECT value FROM json_each(?))", [list]),
        })
    }

    /// An agent's events with these numbers. On SQLite it finds only those that have their keys.
    pub fn with_numbers(db: &impl ConnectionTrait, agent_id: AgentId, numbers: &[i64]) -> Self {
        let values: [Value; 2] = [agent_id.into(), serde_json::json!(numbers).to_string().into()];
        let sql = match db.get_database_backend() {
            DbBackend::Postgres => "agent_id = $1 AND number = ANY(translate($2, '[]', '{}')::bigint[])",
            _ => {
                "seq IN (SELECT seq FROM event_numbers WHERE agent_id = ? AND number IN (SELECT value FROM json_each(?)))"
            }
        };
        Self::of_all_agents().filter(Expr::cust_with_values(sql, values))
    }

    /// Keeps the events of the agents whose ids this subquery selects.
    pub fn of_agents_in(self, ids: SelectStatement) -> Self {
        self.filter(Column::AgentId.in_subquery(ids))
    }

    /// By their place in the whole table.
    pub fn seqs(self, range: impl RangeBounds<i64>) -> Self {
        self.within(Column::Seq, range)
    }

    /// By their place among their agent's events.
    pub fn numbers(self, range: impl RangeBounds<i64>) -> Self {
        self.within(Column::Number, range)
    }

    /// By the column that gives this query its order.
    pub(super) fn positions(self, range: impl RangeBounds<i64>) -> Self {
        let order = self.order;
        self.within(order, range)
    }

    /// Keeps the events whose stored JSON contains `text`.
    pub fn containing(self, text: &str) -> Self {
        self.filter(db::contains_text(Column::Body, text))
    }

    pub fn happened(self, range: impl RangeBounds<Timestamp>) -> Self {
        self.within(Column::At, range)
    }

    pub fn received(self, range: impl RangeBounds<Timestamp>) -> Self {
        self.within(Column::ReceivedAt, range)
    }

    pub fn of_kinds(self, kinds: impl Into<Vec<EventKind>>) -> Self {
        self.filter(db::is_any_of(Column::Kind, kinds.into()))
    }

    /// Keeps the checks whose id ends with `suffix`.
    pub fn checks_ending_in(self, suffix: &str) -> Self {
        let tail = Func::cust("substr").arg(Expr::col(Column::ClientId)).arg(
            Expr::expr(Func::char_length(Expr::col(Column::ClientId)))
                .sub(i32::try_from(suffix.chars().count()).unwrap_or(i32::MAX) - 1),
        );
        self.filter(Column::Gate.is_not_null()).filter(Expr::expr(tail).eq(suffix))
    }

    /// Keeps the events whose id starts with `prefix`, or if not `wanted`, all the others.
    pub fn with_id_prefix(self, prefix: &str, wanted: bool) -> Self {
        let has_prefix = Column::ClientId.is_not_null().and(Column::ClientId.starts_with(prefix));
        self.filter(if wanted { has_prefix } else { has_prefix.not() })
    }

    /// Keeps the events of this kind, and those whose stored JSON contains `text`.
    pub fn of_kind_or_containing(self, kind: EventKind, text: &str) -> Self {
        self.filter(Condition::any().add(db::contains_text(Column::Body, text)).add(Column::Kind.eq(kind)))
    }

    /// Applies `narrow` if there is a value to narrow by.
    pub fn apply_if<T>(self, value: Option<T>, narrow: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => narrow(self, value),
            None => self,
        }
    }

    pub fn oldest_first(self) -> Self {
        Self { select: self.select.order_by_asc(self.order), ..self }
    }

    pub fn newest_first(self) -> Self {
        Self { select: self.select.order_by_desc(self.order), ..self }
    }

    pub fn limit(self, count: u64) -> Self {
        Self { select: self.select.limit(count), ..self }
    }

    pub async fn all(self, db: &impl ConnectionTrait) -> Result<Vec<event::Model>> {
        Ok(self.select.all(db).await?)
    }

    pub async fn first(self, db: &impl ConnectionTrait) -> Result<Option<event::Model>> {
        Ok(self.select.one(db).await?)
    }

    /// The first event's number if the query is of one agent, and otherwise its `seq`.
    pub async fn first_position(self, db: &impl ConnectionTrait) -> Result<Option<i64>> {
        Ok(self.select.select_only().column(self.order).into_tuple().one(db).await?)
    }

    /// Reads no further than it needs to tell.
    pub async fn has_at_least(self, db: &impl ConnectionTrait, count: u64) -> Result<bool> {
        let skipped = Self { select: self.select.offset(count.saturating_sub(1)), ..self };
        Ok(skipped.first_position(db).await?.is_some())
    }

    pub async fn receipts(self, db: &impl ConnectionTrait) -> Result<Vec<Receipt>> {
        // SQLite reads a view in the order of its index only if the ordering column is selected.
        let columns = [Column::Seq, Column::Number, Column::ReceivedAt, Column::Gate];
        Ok(self.select.select_only().columns(columns).into_model().all(db).await?)
    }

    /// One page, newest first.
    pub async fn page(self, app: &App, page: PageRequest) -> Result<Page<event::Model>> {
        let key: fn(&event::Model) -> i64 = match self.order {
            Column::Number => |event| event.number,
            _ => |event| event.seq,
        };
        let _turn = if matches!(self.order, Column::Seq) { Some(app.db.scan_turn().await?) } else { None };
        page.fetch(app, self.select, self.order, Order::Descending, key).await
    }

    /// A subquery for the digests of the snapshots of these events' surroundings.
    pub fn surroundings_digests(self) -> SelectStatement {
        self.select.select_only().column(Column::Surroundings).into_query()
    }

    pub(super) fn filter(self, condition: impl IntoCondition) -> Self {
        Self { select: self.select.filter(condition), ..self }
    }

    fn within<T: Copy + Into<Value>>(self, column: Column, range: impl RangeBounds<T>) -> Self {
        let from = match range.start_bound() {
            Bound::Included(start) => Some(column.gte(*start)),
            Bound::Excluded(start) => Some(column.gt(*start)),
            Bound::Unbounded => None,
        };
        let to = match range.end_bound() {
            Bound::Included(end) => Some(column.lte(*end)),
            Bound::Excluded(end) => Some(column.lt(*end)),
            Bound::Unbounded => None,
        };
        self.filter(Condition::all().add_option(from).add_option(to))
    }
}

pub async fn find_by_number(
    db: &impl ConnectionTrait,
    agent_id: AgentId,
    number: i64,
) -> Result<Option<event::Model>> {
    Events::of_agent(agent_id).filter(Column::Number.eq(number)).first(db).await
}

pub async fn find_by_seqs(tx: &Tx, seqs: &[i64]) -> Result<Vec<event::Model>> {
    db::find_in(tx, event::Entity::find(), Column::Seq, seqs).await
}

pub async fn find_check(tx: &Tx, agent_id: AgentId, id: &str) -> Result<Option<event::Model>> {
    let key = || Expr::col(Column::AgentId).eq(agent_id).and(Expr::col(Column::ClientId).eq(check_key(id)));
    let indexed = Query::select().column(Column::Seq).from("event_ids").and_where(key()).to_owned();
    let found = Events::of_all_agents().filter(Column::Seq.in_subquery(indexed)).first(tx).await?;
    if found.is_some() || !tx.is_sqlite() {
        return Ok(found);
    }
    let in_tail = Expr::cust("seq > (SELECT indexed_through FROM event_tail)");
    Events::of_all_agents().filter(in_tail).filter(key()).first(tx).await
}

/// The highest `seq` in the events table, or 0 if it is empty.
pub async fn last_seq(db: &impl ConnectionTrait) -> Result<i64> {
    Ok(Events::of_all_agents().newest_first().first_position(db).await?.unwrap_or(0))
}

/// Returns a `seq` up to which every event both happened and was received before `time`.
pub async fn seq_before(db: &impl ConnectionTrait, time: Timestamp) -> Result<i64> {
    position_before(db, Events::of_all_agents(), last_seq(db).await?, time).await
}

/// As [`seq_before`], for the order of `events`, up to `high`. Uses binary search, since no index covers times.
pub(super) async fn position_before(
    db: &impl ConnectionTrait,
    events: Events,
    mut high: i64,
    time: Timestamp,
) -> Result<i64> {
    let mut low = 0;
    while low < high {
        let middle = low + (high - low + 1) / 2;
        let nearest =
            events.clone().within(events.order, ..=middle).newest_first().limit(1).receipts(db).await?;
        if nearest.first().is_none_or(|event| event.received_at < time - RECEIPT_SLACK) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}
