//! Caches each agent's policy windows between batches. Cached windows are used only if they include the agent's last
//! stored event; otherwise they are rebuilt from the events table.

use std::{collections::HashMap, time::Duration};

use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{AgentId, Timestamp};
use watchbill_policy::History;
use watchbill_supervision::policies::RuleBook;

use super::{Submission, admit::Admitted};
use crate::event_store;

/// How late an event may arrive without forcing its agent's history to be reloaded.
const ALLOWED_LATENESS: Duration = Duration::from_secs(600);
const EVICTION_INTERVAL: Duration = Duration::from_secs(600);
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct AgentWindows {
    pub history: History,
    /// The number of the last event in `history`.
    pub number: i64,
    /// `history` is complete for times after this.
    floor: Timestamp,
    /// The `floor` that the latest batch needed.
    needed: Timestamp,
    used_at: Timestamp,
}

#[derive(Default)]
pub(super) struct WindowCache {
    by_agent: HashMap<AgentId, AgentWindows>,
    evicted_at: Option<Timestamp>,
}

impl WindowCache {
    /// Takes the windows of a batch's agents out of the cache, rebuilding stale ones. A failed batch never checks
    /// them in, which discards its changes.
    pub async fn check_out(
        &mut self,
        tx: &Tx,
        rules: &RuleBook,
        admitted: &Admitted,
        submissions: &[Submission],
    ) -> Result<HashMap<AgentId, AgentWindows>> {
        let mut earliest: HashMap<&str, Timestamp> = HashMap::new();
        let permitted = submissions.iter().zip(&admitted.permits).filter(|(_, permit)| permit.is_ok());
        for event in permitted.flat_map(|(submission, _)| submission.events()) {
            let at = event.at.map_or(tx.now, Into::into).min(tx.now);
            earliest.entry(&event.agent).and_modify(|earliest| *earliest = at.min(*earliest)).or_insert(at);
        }

        let mut checked_out = HashMap::new();
        for (agent, earliest) in
            earliest.into_iter().filter_map(|(name, at)| Some((admitted.agents.get(name)?, at)))
        {
            let history_spec = &rules.inherited(agent.supervisor_id)?.history_spec;
            let number = agent.last_event_number;
            let needed = earliest - history_spec.lookback();
            let current = |agent_windows: &AgentWindows| {
                agent_windows.number == number
                    && agent_windows.floor <= needed
                    && agent_windows.history.history_spec().tracks_same_data(history_spec)
            };
            let (history, floor) = match self.by_agent.remove(&agent.id).filter(current) {
                Some(agent_windows) => (agent_windows.history, agent_windows.floor),
                None => {
                    let floor = needed - ALLOWED_LATENESS;
                    (
                        event_store::load_history(tx, agent.id, history_spec.clone(), floor, number).await?,
                        floor,
                    )
                }
            };
            checked_out.insert(agent.id, AgentWindows { history, number, floor, needed, used_at: tx.now });
        }
        Ok(checked_out)
    }

    /// Returns a committed batch's windows to the cache, and periodically evicts idle agents and old events.
    pub fn check_in(&mut self, checked_out: HashMap<AgentId, AgentWindows>, now: Timestamp) {
        self.by_agent.extend(
            checked_out
                .into_iter()
                .filter(|(_, agent_windows)| !agent_windows.history.history_spec().lookback().is_zero()),
        );
        if now.since(*self.evicted_at.get_or_insert(now)) < EVICTION_INTERVAL {
            return;
        }
        self.evicted_at = Some(now);
        self.by_agent.retain(|_, agent_windows| now.since(agent_windows.used_at) < IDLE_LIFETIME);
        for agent_windows in self.by_agent.values_mut() {
            agent_windows.floor = agent_windows.floor.max(agent_windows.needed - ALLOWED_LATENESS);
            agent_windows.history.prune_until(agent_windows.floor.into());
        }
    }
}
