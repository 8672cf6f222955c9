//! The end of the event log, where events may not have their keys yet.
//!
//! On SQLite an event is only appended. Its keys are written later, with those of its agent's other events and with
//! its agent's row, so that many events share each scattered page. An event has its keys once its agent's row counts
//! it. Until then the batcher finds it here, and readers find it by scanning the end of the table.

use std::collections::{BTreeMap, HashMap};

use sea_orm::{
    ActiveValue::{NotSet, Set},
    ConnectionTrait, EntityTrait, IntoActiveModel, Statement, TryGetableMany, Value,
};
use watchbill_base::{
    bulk,
    db::Tx,
    error::{Error, Result},
};
use watchbill_entity::{AgentId, event, event_tail};

use super::{Events, ROWS_PER_READ};
use crate::conversations::Unsaved;

/// The most that readers have to scan.
const MAX_SPAN: i64 = 16_384;
/// An agent that is in a batch anyway is written once it is this far behind, or has this many events in the tail.
const DUE_SPAN: i64 = MAX_SPAN / 4 * 3;
const DUE_EVENTS: usize = 256;
/// Bounds the work that one batch does for agents that are not in it.
const MAX_OVERDUE_AGENTS: usize = 128;
const MAX_OVERDUE_EVENTS: usize = 1_024;
/// `indexed_through` is stored only once it has moved this far.
const MARK_EVERY: i64 = 256;

/// Discard it when a batch fails. [`Self::refresh`] then reads it again.
#[derive(Default)]
pub struct Tail {
    /// As stored. `None` if the database keeps no tail.
    indexed_through: Option<i64>,
    last_seq: i64,
    by_agent: HashMap<AgentId, AgentTail>,
    /// By the `seq` of each agent's first event here.
    oldest: BTreeMap<i64, AgentId>,
    /// What the events here, and those of the batch at work, add to their conversations.
    pub(crate) conversations: Unsaved,
}

struct AgentTail {
    /// Each event's number and `seq`, in order.
    events: Vec<(i64, i64)>,
    seq_by_id: HashMap<String, i64>,
}

async fn query<Row: TryGetableMany>(tx: &Tx, sql: &str, values: Option<Value>) -> Result<Vec<Row>> {
    let rows =
        tx.query_all_raw(Statement::from_sql_and_values(tx.get_database_backend(), sql, values)).await?;
    Ok(rows.iter().map(|row| row.try_get_many_by_index()).collect::<Result<_, _>>()?)
}

impl Tail {
    /// Reads the tail again if the database has changed behind it. Returns the revision, which it reads in the same
    /// statement, and whether it had changed.
    pub async fn refresh(&mut self, tx: &Tx) -> Result<(i64, bool)> {
        const ENDS: &str = "SELECT number, indexed_through, \
            CASE WHEN indexed_through IS NOT NULL THEN (SELECT MAX(seq) FROM events) END \
            FROM revision LEFT JOIN event_tail ON TRUE";
        const UNINDEXED: &str = "SELECT a.id, e.number, e.seq, e.client_id \
            FROM events e CROSS JOIN agents a \
            WHERE e.seq > $1 AND a.id = e.agent_id AND e.number > a.last_event_number ORDER BY e.seq";

        let ends: Option<(i64, Option<i64>, Option<i64>)> = query(tx, ENDS, None).await?.pop();
        let (revision, indexed_through, last_seq) =
            ends.ok_or_else(|| Error::internal("the revision row is missing"))?;
        let last_seq = last_seq.max(indexed_through).unwrap_or_default();
        if (indexed_through, last_seq) == (self.indexed_through, self.last_seq) {
            return Ok((revision, false));
        }
        *self = Self { indexed_through, last_seq, ..Self::default() };
        if let Some(after) = indexed_through {
            let rows: Vec<(AgentId, i64, i64, Option<String>)> =
                query(tx, UNINDEXED, Some(after.into())).await?;
            let seqs = Vec::from_iter(rows.iter().map(|(_, _, seq, _)| *seq));
            rows.into_iter().for_each(|(id, number, seq, client_id)| self.push(id, number, seq, client_id));
            for some in seqs.chunks(ROWS_PER_READ as usize) {
                for event in Events::with_seqs(tx, some).contents(tx).await? {
                    self.conversations.add(event.agent_id, event.as_stored(), event.received_at);
                }
            }
        }
        Ok((revision, true))
    }

    fn push(&mut self, agent_id: AgentId, number: i64, seq: i64, client_id: Option<String>) {
        let own = self.by_agent.entry(agent_id).or_insert_with(|| {
            self.oldest.insert(seq, agent_id);
            AgentTail { events: Vec::new(), seq_by_id: HashMap::new() }
        });
        own.events.push((number, seq));
        own.seq_by_id.extend(client_id.map(|id| (id, seq)));
    }

    pub fn last_seq(&self) -> i64 {
        self.last_seq
    }

    /// The `seq` of the agent's events here that follow `number`.
    pub fn after(&self, agent_id: AgentId, number: i64) -> impl Iterator<Item = i64> {
        let events = self.by_agent.get(&agent_id).map_or(&[][..], |own| &own.events);
        events[events.partition_point(|(each, _)| *each <= number)..].iter().map(|(_, seq)| *seq)
    }

    pub fn seq_of(&self, agent_id: AgentId, number: i64) -> Option<i64> {
        let events = &self.by_agent.get(&agent_id)?.events;
        events.binary_search_by_key(&number, |(each, _)| *each).ok().map(|place| events[place].1)
    }

    pub fn holds(&self, agent_id: AgentId) -> bool {
        self.by_agent.contains_key(&agent_id)
    }

    /// Whether the agent, which is in this batch, should be written now.
    pub fn is_due(&self, agent_id: AgentId) -> bool {
        self.by_agent.get(&agent_id).is_none_or(|own| {
            own.events.len() >= DUE_EVENTS
                || own.events.first().is_none_or(|(_, seq)| self.last_seq - seq >= DUE_SPAN)
        })
    }

    /// Some agents that must be written, oldest first: those that are too far behind, and those with an
    /// event up to `through`.
    pub fn overdue(&self, through: Option<i64>) -> Vec<AgentId> {
        let through = through.unwrap_or(0).max(self.last_seq - MAX_SPAN);
        let behind = self.oldest.range(..=through).filter_map(|(_, id)| self.by_agent.get_key_value(id));
        let mut events = 0;
        let has_room = |(_, own): &(_, &AgentTail)| {
            events += own.events.len();
            events - own.events.len() < MAX_OVERDUE_EVENTS
        };
        behind.take(MAX_OVERDUE_AGENTS).take_while(has_room).map(|(id, _)| *id).collect()
    }

    pub fn is_indexed_through(&self, seq: i64) -> bool {
        self.oldest.range(..=seq).next().is_none()
    }

    /// The `seq` of each of these agents' events that follow the number given with the agent.
    pub async fn seqs_after(&self, tx: &Tx, after: &[(AgentId, i64)]) -> Result<Vec<i64>> {
        let mut seqs = Vec::from_iter(after.iter().flat_map(|(id, number)| self.after(*id, *number)));
        let is_here = |id: &AgentId, number: i64| {
            self.by_agent
                .get(id)
                .and_then(|own| own.events.first())
                .is_some_and(|(first, _)| *first <= number + 1)
        };
        let older = Vec::from_iter(after.iter().copied().filter(|(id, number)| !is_here(id, *number)));
        if !older.is_empty() {
            let (wanted, values) = bulk::pairs_table(tx, &older, "BIGINT")?;
            let sql = lookup(tx, &wanted, "seq", "event_numbers", "number > wanted.column2");
            seqs.extend(query::<i64>(tx, &sql, Some(values)).await?);
        }
        Ok(seqs)
    }

    /// Those of these client ids that their agents have used, each with its event's `seq`.
    pub async fn find_ids(
        &self,
        tx: &Tx,
        mut ids: Vec<(AgentId, String)>,
    ) -> Result<Vec<(AgentId, String, i64)>> {
        let mut found = Vec::new();
        ids.retain(|(agent_id, id)| {
            let seq = self.by_agent.get(agent_id).and_then(|own| own.seq_by_id.get(id));
            found.extend(seq.map(|seq| (*agent_id, id.clone(), *seq)));
            seq.is_none()
        });
        if !ids.is_empty() {
            let (wanted, values) = bulk::pairs_table(tx, &ids, "TEXT")?;
            let sql =
                lookup(tx, &wanted, "agent_id, client_id, seq", "event_ids", "client_id = wanted.column2");
            found.extend(query::<(AgentId, String, i64)>(tx, &sql, Some(values)).await?);
        }
        Ok(found)
    }

    /// Stores new rows, and gives each its `seq`.
    pub async fn append(&mut self, tx: &Tx, rows: Vec<event::Model>) -> Result<()> {
        let mut numbered = Vec::with_capacity(rows.len());
        for row in rows {
            let mut seq = NotSet;
            if tx.is_sqlite() {
                self.last_seq += 1;
                self.push(row.agent_id, row.number, self.last_seq, row.client_id.clone());
                seq = Set(self.last_seq);
            }
            numbered.push(event::ActiveModel { seq, ..row.into_active_model() });
        }
        Ok(bulk::insert_all(tx, numbered).await?)
    }

    /// Writes the keys of these agents' events, and their conversations. The transaction must write their rows too.
    pub async fn index(&mut self, tx: &Tx, agents: &[AgentId], is_flush: bool) -> Result<()> {
        const NUMBERS: &str = "INSERT OR IGNORE INTO event_numbers SELECT agent_id, number, seq \
            FROM json_each($1) CROSS JOIN events ON seq = value";
        const IDS: &str = "INSERT OR IGNORE INTO event_ids SELECT agent_id, client_id, seq \
            FROM json_each($1) CROSS JOIN events ON seq = value WHERE client_id IS NOT NULL";

        let mut seqs = Vec::new();
        let mut has_ids = false;
        for own in agents.iter().filter_map(|id| self.by_agent.remove(id)) {
            own.events.first().and_then(|(_, seq)| self.oldest.remove(seq));
            has_ids |= !own.seq_by_id.is_empty();
            seqs.extend(own.events.into_iter().map(|(_, seq)| seq));
        }
        if tx.is_sqlite() && !seqs.is_empty() {
            let list = serde_json::json!(seqs).to_string();
            for sql in [NUMBERS].into_iter().chain(has_ids.then_some(IDS)) {
                tx.execute_raw(Statement::from_sql_and_values(
                    tx.get_database_backend(),
                    sql,
                    [list.as_str().into()],
                ))
                .await?;
            }
        }
        self.conversations.save(tx, agents).await?;
        self.mark(tx, if is_flush { 1 } else { MARK_EVERY }).await
    }

    async fn mark(&mut self, tx: &Tx, least_move: i64) -> Result<()> {
        let Some(stored) = self.indexed_through else { return Ok(()) };
        let through = self.oldest.first_key_value().map_or(self.last_seq, |(seq, _)| seq - 1);
        if !tx.is_sqlite() && self.oldest.is_empty() {
            event_tail::Entity::delete_many().exec(tx).await?;
            *self = Self::default();
        } else if through - stored >= least_move {
            let mark = event_tail::ActiveModel { indexed_through: Set(through), ..Default::default() };
            event_tail::Entity::update_many().set(mark).exec(tx).await?;
            self.indexed_through = Some(through);
        }
        Ok(())
    }
}

/// Looks each wanted row up by its key. Left to itself, a planner may scan the keys instead.
fn lookup(tx: &Tx, wanted: &str, columns: &str, keys: &str, condition: &str) -> String {
    let matches = format!("agent_id = wanted.column1 AND {condition}");
    if tx.is_sqlite() {
        format!("SELECT {columns} FROM ({wanted}) AS wanted CROSS JOIN {keys} ON {matches}")
    } else {
        format!(
            "SELECT {columns} FROM ({wanted}) AS wanted, LATERAL (SELECT * FROM {keys} WHERE {matches} OFFSET 0) AS found"
        )
    }
}
