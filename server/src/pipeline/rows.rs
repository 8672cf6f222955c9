//! The rows of the events table that a batch reads and writes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use sea_orm::{
    ActiveValue, ColumnTrait, EntityTrait, FromQueryResult, IntoActiveModel, QueryFilter, QuerySelect,
    sea_query::Expr,
};
use watchbill_entity::{
    Id, JsonText,
    agent::{self, AgentStatus},
    event::{self, Column, Gate},
};
use watchbill_policy::{Record, Surroundings};

use super::{Submission, Work, judge::Panel, seat::Seat, snapshots::Snapshots};
use crate::{
    bulk,
    db::Tx,
    error::{Error, Result},
};

#[derive(FromQueryResult)]
struct UsedId {
    agent_id: Id,
    client_id: String,
}

/// A check's `client_id`. No name holds a control character, so no event's id can be the same.
pub(super) fn check_key(id: &str) -> String {
    format!("\u{1}{id}")
}

pub(super) async fn store_gate(tx: &Tx, seq: i64, gate: Gate) -> Result<()> {
    let change = event::Entity::update_many().col_expr(Column::Gate, Expr::value(JsonText(gate)));
    Ok(change.filter(Column::Seq.eq(seq)).exec(tx).await.map(drop)?)
}

#[derive(Default)]
pub(super) struct Rows {
    used_ids: HashSet<(Id, String)>,
    /// The stored checks that the batch names, and then its new rows.
    rows: Vec<event::Model>,
    stored: usize,
    /// Each check's place in `rows`.
    checks: HashMap<(Id, String), usize>,
    changed: HashSet<usize>,
    surroundings: HashMap<Id, (AgentStatus, Arc<Surroundings>)>,
}

impl Rows {
    pub async fn load(
        tx: &Tx,
        agents: &HashMap<String, agent::Model>,
        submissions: &[Submission],
    ) -> Result<Self> {
        let (mut event_ids, mut check_keys) = (Vec::new(), Vec::new());
        for submission in submissions {
            for event in submission.events() {
                let Some(agent) = agents.get(&event.agent) else { continue };
                let (own, check) = match submission.work {
                    Work::Report(_) | Work::Relay(_) | Work::Sweep(..) => {
                        (event.id.clone(), event.check.as_deref())
                    }
                    Work::Check(_) => (None, event.id.as_deref()),
                    Work::ModelCheck(_) => continue,
                };
                event_ids.extend(own.map(|id| (agent.id.to_string(), id)));
                check_keys.extend(check.map(|id| (agent.id.to_string(), check_key(id))));
            }
        }
        let mut rows = Self::default();
        let key = [Column::AgentId, Column::ClientId];
        let used: Vec<UsedId> =
            bulk::find_pairs(tx, event::Entity::find().select_only().columns(key), key, event_ids).await?;
        rows.used_ids.extend(used.into_iter().map(|used| (used.agent_id, used.client_id)));
        bulk::find_pairs(tx, event::Entity::find(), key, check_keys)
            .await?
            .into_iter()
            .for_each(|check| rows.keep(check));
        rows.stored = rows.rows.len();
        Ok(rows)
    }

    /// Takes an event's id, unless its agent has used it before.
    pub fn claim(&mut self, agent_id: Id, id: &str) -> bool {
        self.used_ids.insert((agent_id, id.to_owned()))
    }

    pub fn check(&self, agent_id: Id, id: &str) -> Option<(&event::Model, &Gate)> {
        let row = self.rows.get(*self.checks.get(&(agent_id, check_key(id)))?)?;
        Some((row, row.gate.as_ref()?))
    }

    pub fn set_gate(&mut self, agent_id: Id, id: &str, gate: Gate) {
        if let Some(&place) = self.checks.get(&(agent_id, check_key(id))) {
            self.rows[place].gate = Some(JsonText(gate));
            self.changed.insert(place);
        }
    }

    /// Within a batch, only an agent's status and findings can change its surroundings.
    pub fn surroundings(&mut self, agent: &agent::Model, seat: &Seat<'_>) -> Arc<Surroundings> {
        match self.surroundings.get(&agent.id) {
            Some((status, known))
                if *status == agent.status && known.agent.findings == agent.watch.vitals.findings =>
            {
                known.clone()
            }
            _ => {
                let fresh = Arc::new(seat.surroundings(agent));
                self.surroundings.insert(agent.id, (agent.status, fresh.clone()));
                fresh
            }
        }
    }

    pub fn add(
        &mut self,
        agent_id: Id,
        record: Record,
        panel: Panel<'_>,
        snapshots: &mut Snapshots,
        gate: Option<Gate>,
    ) -> Result<()> {
        let Record { number, received_at, event, facts, surroundings } = record;
        let row = event::Model {
            seq: 0,
            agent_id,
            number: number.try_into().map_err(Error::internal)?,
            client_id: if gate.is_some() { event.id.as_deref().map(check_key) } else { event.id.clone() },
            kind: event.kind.into(),
            at: event.at.unwrap_or(received_at).into(),
            received_at: received_at.into(),
            body: JsonText(event),
            facts: JsonText(facts),
            surroundings: snapshots.of_surroundings(agent_id, surroundings),
            judges: (!panel.is_empty()).then(|| snapshots.of_jury(&panel.jury)),
            decision: JsonText(panel.decision),
            gate: gate.map(JsonText),
            twin: None,
        };
        self.keep(row);
        Ok(())
    }

    fn keep(&mut self, row: event::Model) {
        if let Some(key) = row.client_id.clone().filter(|_| row.gate.is_some()) {
            self.checks.insert((row.agent_id, key), self.rows.len());
        }
        self.rows.push(row);
    }

    pub async fn save(mut self, tx: &Tx) -> Result<()> {
        let unnumbered =
            |row: event::Model| event::ActiveModel { seq: ActiveValue::NotSet, ..row.into_active_model() };
        bulk::insert_all(tx, self.rows.drain(self.stored..).map(unnumbered).collect()).await?;
        for (place, row) in self.rows.into_iter().enumerate() {
            if let Some(gate) = row.gate.filter(|_| self.changed.contains(&place)) {
                store_gate(tx, row.seq, gate.0).await?;
            }
        }
        Ok(())
    }
}
