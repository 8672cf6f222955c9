//! The rows of the events table that a batch reads and writes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use watchbill_base::{
    db::Tx,
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, JsonText,
    agent::{self, AgentStatus},
    event::{self, Gate},
};
use watchbill_policy::{Record, Surroundings, conversation::StoredEvent};

use crate::{
    event_store::{self, Events, Tail, check_key},
    judge::Evaluator,
    placement::AgentPlacement,
    snapshots::Snapshots,
    submission::{Submission, Work},
};

#[derive(Default)]
pub(super) struct Rows {
    used_ids: HashSet<(AgentId, String)>,
    /// The stored checks that the batch refers to, followed by the batch's new rows.
    rows: Vec<event::Model>,
    /// How many of `rows` were loaded from the database.
    stored: usize,
    /// Each check's index in `rows`.
    checks: HashMap<(AgentId, String), usize>,
    changed: HashSet<usize>,
    surroundings: HashMap<AgentId, (AgentStatus, Arc<Surroundings>)>,
}

impl Rows {
    pub async fn load(
        tx: &Tx,
        tail: &Tail,
        agents: &HashMap<String, agent::Model>,
        submissions: &[Submission],
        more_checks: impl Iterator<Item = (AgentId, &str)>,
    ) -> Result<Self> {
        let mut ids = Vec::from_iter(more_checks.map(|(agent_id, id)| (agent_id, check_key(id))));
        for submission in submissions {
            for event in submission.work.events() {
                let Some(agent) = agents.get(&event.agent) else { continue };
                let own = match submission.work {
                    Work::Check(..) => event.id.as_deref().map(check_key),
                    _ => event.id.clone(),
                };
                ids.extend(
                    own.into_iter().chain(event.check.as_deref().map(check_key)).map(|id| (agent.id, id)),
                );
            }
        }
        let mut rows = Self::default();
        let mut checks = Vec::new();
        for (agent_id, id, seq) in tail.find_ids(tx, ids).await? {
            if id.starts_with(&check_key("")) {
                checks.push(seq);
            } else {
                rows.used_ids.insert((agent_id, id));
            }
        }
        if !checks.is_empty() {
            Events::with_seqs(tx, &checks).all(tx).await?.into_iter().for_each(|check| rows.push_row(check));
        }
        rows.stored = rows.rows.len();
        Ok(rows)
    }

    pub fn stored_checks(&self) -> impl Iterator<Item = &event::Model> {
        self.rows[..self.stored].iter()
    }

    /// Marks an event id as used. Returns false if the agent has used it before.
    pub fn claim(&mut self, agent_id: AgentId, id: &str) -> bool {
        self.used_ids.insert((agent_id, id.to_owned()))
    }

    pub fn check(&self, agent_id: AgentId, id: &str) -> Option<(&event::Model, &Gate)> {
        let row = self.rows.get(*self.checks.get(&(agent_id, check_key(id)))?)?;
        Some((row, row.gate.as_ref()?))
    }

    pub fn set_gate(&mut self, agent_id: AgentId, id: &str, gate: Gate) {
        if let Some(&place) = self.checks.get(&(agent_id, check_key(id))) {
            self.rows[place].gate = Some(JsonText(gate));
            self.changed.insert(place);
        }
    }

    /// Notes, in a row of this batch, the id of a later event that reports the same call.
    pub fn set_twin(&mut self, agent_id: AgentId, number: i64, later_id: String) {
        let first = self.rows.iter_mut().rfind(|row| (row.agent_id, row.number) == (agent_id, number));
        first.into_iter().for_each(|row| row.twin = Some(later_id.clone()));
    }

    /// Those of this batch's new rows that have one of the agent's `numbers`, which are in ascending order.
    pub fn unstored(&self, agent_id: AgentId, numbers: &[i64]) -> impl Iterator<Item = StoredEvent<'_>> {
        let is_wanted =
            move |row: &&event::Model| row.agent_id == agent_id && numbers.binary_search(&row.number).is_ok();
        let rows = self.rows[self.stored..].iter().filter(is_wanted);
        rows.map(|row| StoredEvent { number: row.number.unsigned_abs(), event: &row.body, facts: &row.facts })
    }

    /// The agent's surroundings, cached until its status or findings change. Nothing else in them can change within
    /// a batch.
    pub fn surroundings(
        &mut self,
        agent: &agent::Model,
        placement: &AgentPlacement<'_>,
    ) -> Arc<Surroundings> {
        match self.surroundings.get(&agent.id) {
            Some((status, known))
                if *status == agent.status && known.agent.findings == agent.watch.vitals.findings =>
            {
                known.clone()
            }
            _ => {
                let fresh = Arc::new(placement.surroundings(agent));
                self.surroundings.insert(agent.id, (agent.status, fresh.clone()));
                fresh
            }
        }
    }

    pub fn add(
        &mut self,
        agent_id: AgentId,
        record: Record,
        evaluator: Evaluator<'_>,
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
            judges: (!evaluator.is_empty()).then(|| snapshots.of_policy_set(&evaluator.policy_set)),
            decision: JsonText(evaluator.decision),
            gate: gate.map(JsonText),
            twin: None,
        };
        self.push_row(row);
        Ok(())
    }

    fn push_row(&mut self, row: event::Model) {
        if let Some(key) = row.client_id.clone().filter(|_| row.gate.is_some()) {
            self.checks.insert((row.agent_id, key), self.rows.len());
        }
        self.rows.push(row);
    }

    pub async fn save(mut self, tx: &Tx, tail: &mut Tail) -> Result<()> {
        tail.append(tx, self.rows.split_off(self.stored)).await?;
        let changed = self.rows.into_iter().enumerate().filter(|(place, _)| self.changed.contains(place));
        event_store::set_gates(tx, changed.filter_map(|(_, row)| Some((row.seq, row.gate?.0))).collect())
            .await
    }
}
