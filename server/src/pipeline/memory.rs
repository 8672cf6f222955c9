//! Agents' histories, kept between batches. One is used only if it has seen its agent's last
//! stored event; otherwise it is rebuilt from the table.

use std::{collections::HashMap, time::Duration};

use watchbill_entity::{Id, Timestamp};
use watchbill_policy::History;

use super::{Submission, admit::Admitted};
use crate::{db::Tx, error::Result, journal, policies::RuleBook};

/// How late an event may come without a history having to be read again.
const LATENESS: Duration = Duration::from_secs(600);
const TIDY_EVERY: Duration = Duration::from_secs(600);
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Memory {
    pub history: History,
    /// The number of the last event in it.
    pub number: i64,
    /// It is complete for times after this.
    floor: Timestamp,
    /// The floor that its latest batch needed.
    needed: Timestamp,
    used_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Memories {
    kept: HashMap<Id, Memory>,
    tidied_at: Option<Timestamp>,
}

impl Memories {
    /// The memories of a batch's agents. If the batch fails they are lost, and its changes with them.
    pub async fn lend(
        &mut self,
        tx: &Tx,
        rules: &RuleBook,
        admitted: &Admitted,
        submissions: &[Submission],
    ) -> Result<HashMap<Id, Memory>> {
        let mut earliest: HashMap<&str, Timestamp> = HashMap::new();
        let permitted = submissions.iter().zip(&admitted.permits).filter(|(_, permit)| permit.is_ok());
        for event in permitted.flat_map(|(submission, _)| submission.events()) {
            let at = event.at.map_or(tx.now, Into::into).min(tx.now);
            earliest.entry(&event.agent).and_modify(|earliest| *earliest = at.min(*earliest)).or_insert(at);
        }

        let mut lent = HashMap::new();
        for (agent, earliest) in
            earliest.into_iter().filter_map(|(name, at)| Some((admitted.agents.get(name)?, at)))
        {
            let tracking = &rules.inherited(agent.supervisor_id)?.tracking;
            let (number, needed) = (agent.last_event_number, earliest - tracking.reach());
            let current = |memory: &Memory| {
                memory.number == number
                    && memory.floor <= needed
                    && memory.history.tracking().remembers_the_same(tracking)
            };
            let (history, floor) = match self.kept.remove(&agent.id).filter(current) {
                Some(memory) => (memory.history, memory.floor),
                None => {
                    let floor = needed - LATENESS;
                    (journal::recall(tx, agent.id, tracking.clone(), floor, number).await?, floor)
                }
            };
            lent.insert(agent.id, Memory { history, number, floor, needed, used_at: tx.now });
        }
        Ok(lent)
    }

    pub fn take_back(&mut self, lent: HashMap<Id, Memory>, now: Timestamp) {
        self.kept.extend(lent.into_iter().filter(|(_, memory)| !memory.history.tracking().reach().is_zero()));
        if now.since(*self.tidied_at.get_or_insert(now)) < TIDY_EVERY {
            return;
        }
        self.tidied_at = Some(now);
        self.kept.retain(|_, memory| now.since(memory.used_at) < IDLE_LIFETIME);
        for memory in self.kept.values_mut() {
            memory.floor = memory.floor.max(memory.needed - LATENESS);
            memory.history.forget_until(memory.floor.into());
        }
    }
}
