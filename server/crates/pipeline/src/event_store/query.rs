//! Finds stored events.

use std::ops::{Bound, RangeBounds};

use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Select, Value,
    sea_query::{Expr, ExprTrait, Func, IntoCondition, SelectStatement},
};
use watchbill_base::{
    app::App,
    bulk,
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, JsonText, Timestamp,
    event::{self, Column, EventKind, Gate},
};

use super::{RECEIPT_SLACK, check_key};

/// A query for events. Only `seq`, an agent's numbers and its client ids are indexed, so narrow it by one of those.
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
        Self { select: event::Entity::find().filter(Column::AgentId.eq(id)), order: Column::Number }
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

    pub fn happened(self, range: impl RangeBounds<Timestamp>) -> Self {
        self.within(Column::At, range)
    }

    pub fn received(self, range: impl RangeBounds<Timestamp>) -> Self {
        self.within(Column::ReceivedAt, range)
    }

    pub fn of_kinds(self, kinds: impl Into<Vec<EventKind>>) -> Self {
        self.filter(db::is_any_of(Column::Kind, kinds.into()))
    }

    pub fn check(self, id: &str) -> Self {
        self.filter(Column::ClientId.eq(check_key(id)))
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
        let columns = [Column::Seq, Column::ReceivedAt, Column::Gate];
        Ok(self.select.select_only().columns(columns).into_model().all(db).await?)
    }

    /// One page, newest first.
    pub async fn page(self, app: &App, page: PageRequest) -> Result<Page<event::Model>> {
        let key: fn(&event::Model) -> i64 = match self.order {
            Column::Number => |event| event.number,
            _ => |event| event.seq,
        };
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

const CLIENT_KEY: [Column; 2] = [Column::AgentId, Column::ClientId];

/// The stored checks among these, each given by its agent and its id.
pub async fn find_checks(tx: &Tx, checks: &[(AgentId, &str)]) -> Result<Vec<event::Model>> {
    let keys = checks.iter().map(|(agent_id, id)| (agent_id.to_string(), check_key(id))).collect();
    Ok(bulk::find_pairs(tx, event::Entity::find(), CLIENT_KEY, keys).await?)
}

/// Those of these event ids that their agents have used before.
pub async fn used_ids(tx: &Tx, ids: &[(AgentId, &str)]) -> Result<Vec<(AgentId, String)>> {
    #[derive(FromQueryResult)]
    struct UsedId {
        agent_id: AgentId,
        client_id: String,
    }
    let keys = ids.iter().map(|(agent_id, id)| (agent_id.to_string(), (*id).to_owned())).collect();
    let only_keys = event::Entity::find().select_only().columns(CLIENT_KEY);
    let used: Vec<UsedId> = bulk::find_pairs(tx, only_keys, CLIENT_KEY, keys).await?;
    Ok(used.into_iter().map(|used| (used.agent_id, used.client_id)).collect())
}

/// The highest `seq` in the events table, or 0 if it is empty.
pub async fn last_seq(db: &impl ConnectionTrait) -> Result<i64> {
    Ok(Events::of_all_agents().newest_first().first_position(db).await?.unwrap_or(0))
}

/// Returns a `seq` up to which every event both happened and was received before `time`. Uses binary search, since
/// no index covers times.
pub async fn seq_before(db: &impl ConnectionTrait, time: Timestamp) -> Result<i64> {
    let mut low = 0;
    let mut high = last_seq(db).await?;
    while low < high {
        let middle = low + (high - low + 1) / 2;
        let nearest = Events::of_all_agents().seqs(..=middle).newest_first().limit(1).receipts(db).await?;
        if nearest.first().is_none_or(|event| event.received_at < time - RECEIPT_SLACK) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}
