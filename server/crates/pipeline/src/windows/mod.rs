//! Keeps each agent's policy windows between batches. A batch reads only a few missing events itself, and anything
//! more is left to `builds`.

mod builds;
pub mod graphql;

use std::{collections::HashMap, sync::Arc, time::Duration};

use watchbill_base::{app::App, db::Tx, error::Result};
use watchbill_entity::{AgentId, Timestamp, agent};
use watchbill_policy::{EvaluationPoint, Event, EventKind, History, HistorySpec};
use watchbill_supervision::policies::{InheritedConfig, RuleBook};

pub(crate) use self::builds::Builds;
use self::builds::{Goal, Purpose};
use crate::{
    admit::Admitted,
    event_store::{Events, RecordReader, SLICE_EVENTS, Tail},
    submission::Submission,
};

/// How late an event may arrive without older history having to be read.
const ALLOWED_LATENESS: Duration = Duration::from_secs(600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(120);
const IDLE_LIFETIME: Duration = Duration::from_secs(3600);
/// How many stored events one batch may read for all of its agents.
const EVENTS_READ_PER_BATCH: i64 = 1_000;
/// How much history one batch may prune, beyond the first agent's.
const BYTES_PRUNED_PER_BATCH: usize = 4 << 20;
/// Slices are stored once an agent has this many events that none covers.
const CHECKPOINT_EVENTS: i64 = 5 * SLICE_EVENTS;

pub(crate) struct AgentWindows {
    pub history: History,
    /// The number of the last event in `history`.
    pub number: i64,
    /// Slices up to this number have been stored, or asked for.
    saved_through: i64,
    /// The earliest time that the latest batch judged at.
    needed_at: Timestamp,
    pruned_at: Timestamp,
    /// What `history` was built for. `None` if it only stands in for one that is not ready.
    spec: Option<Arc<HistorySpec>>,
}

impl AgentWindows {
    fn new(history: History, spec: Option<Arc<HistorySpec>>, number: i64, now: Timestamp) -> Self {
        let saved_through = number - number % SLICE_EVENTS;
        Self { history, number, saved_through, needed_at: now, pruned_at: now, spec }
    }

    /// Every window of it is unknown.
    fn stand_in(now: Timestamp) -> Self {
        Self::new(History::new(Arc::default()), None, 0, now)
    }

    /// Whether it serves the enforced policies at that time, and whether it serves them all.
    fn rank(&self, config: &InheritedConfig, at: Timestamp) -> [bool; 2] {
        [&config.enforced_history_spec, &config.history_spec].map(|spec| self.history.serves(spec, at.into()))
    }
}

/// The time that the event will be judged at.
pub(crate) fn time_of(event: &Event, agent: &agent::Model, now: Timestamp) -> Timestamp {
    let received_at = agent.receipt_time(now);
    event.at.map_or(received_at, |at| received_at.min(at.into()))
}

/// Windows by agent, with the sum of their sizes.
#[derive(Default)]
struct Kept {
    by_agent: HashMap<AgentId, AgentWindows>,
    bytes: usize,
}

impl Kept {
    fn take(&mut self, agent_id: AgentId) -> Option<AgentWindows> {
        self.by_agent.remove(&agent_id).inspect(|windows| self.bytes -= windows.history.bytes())
    }

    fn put(&mut self, agent_id: AgentId, windows: AgentWindows) {
        discard(self.take(agent_id));
        self.bytes += windows.history.bytes();
        self.by_agent.insert(agent_id, windows);
    }

    /// Drops the windows that were last needed before `before`, and then the least recently needed down to `bytes`.
    fn evict(&mut self, before: Timestamp, bytes: usize) {
        let mut by_age = Vec::from_iter(
            self.by_agent.iter().map(|(id, windows)| (windows.needed_at.max(windows.pruned_at), *id)),
        );
        by_age.sort_unstable();
        for (used_at, agent_id) in by_age {
            if used_at < before || self.bytes > bytes {
                discard(self.take(agent_id));
            }
        }
    }
}

/// Frees a large history on another thread.
fn discard(windows: Option<AgentWindows>) {
    if let Some(windows) = windows.filter(|windows| windows.history.bytes() > 1 << 16) {
        tokio::task::spawn_blocking(move || drop(windows));
    }
}

pub(crate) struct WindowCache {
    builds: Arc<Builds>,
    live: Kept,
    /// Those that have been built, until a batch has a use for them.
    built: Kept,
    evicted_at: Option<Timestamp>,
}

impl WindowCache {
    pub fn new(builds: Arc<Builds>) -> Self {
        Self { builds, live: Kept::default(), built: Kept::default(), evicted_at: None }
    }

    /// Takes the windows of a batch's agents out of the cache, and asks for those that it lacks to be built.
    pub async fn check_out(
        &mut self,
        tx: &Tx,
        tail: &Tail,
        rules: &RuleBook,
        admitted: &Admitted,
        submissions: &[Submission],
    ) -> Result<HashMap<AgentId, AgentWindows>> {
        self.builds.take_finished().into_iter().for_each(|(id, windows)| self.built.put(id, windows));
        // Each agent's earliest time, and whether it has only ticks.
        let mut needs: HashMap<AgentId, (&agent::Model, Timestamp, bool)> = HashMap::new();
        let permitted = submissions.iter().zip(&admitted.permits).filter(|(_, permit)| permit.is_ok());
        for event in permitted.flat_map(|(submission, _)| submission.work.events()) {
            let Some(agent) = admitted.agents.get(&event.agent) else { continue };
            let at = time_of(event, agent, tx.now);
            let (_, earliest, only_ticks) = needs.entry(agent.id).or_insert((agent, at, true));
            *earliest = at.min(*earliest);
            *only_ticks &= event.kind == EventKind::Tick;
        }

        let mut checked_out = HashMap::with_capacity(needs.len());
        let mut allowance = EVENTS_READ_PER_BATCH;
        let mut behind = Vec::new();
        for (agent, at, only_ticks) in needs.into_values() {
            let config = rules.inherited(agent.supervisor_id)?;
            let tick = EvaluationPoint::Event(EventKind::Tick);
            let windows = if config.history_spec.lookback().is_zero() {
                discard(self.live.take(agent.id));
                None
            } else if only_ticks && rules.policy_set(agent, tick, None)?.history_readers.is_empty() {
                // The next batch that needs these windows will read any tick that is stored now.
                None
            } else {
                self.choose(agent, config, at, &mut allowance)
            };
            behind.extend(
                windows
                    .iter()
                    .filter(|it| it.number < agent.last_event_number)
                    .map(|it| (agent.id, it.number)),
            );
            checked_out.insert(agent.id, windows.unwrap_or_else(|| AgentWindows::stand_in(tx.now)));
        }
        if !behind.is_empty() {
            let missing = Events::with_seqs(tx, &tail.seqs_after(tx, &behind).await?).oldest_first();
            for record in RecordReader::default().records(tx, missing).await? {
                let windows =
                    admitted.agents.get(&record.event.agent).and_then(|agent| checked_out.get_mut(&agent.id));
                windows.into_iter().for_each(|windows| windows.history.add_record(&record));
            }
            for agent in admitted.agents.values() {
                checked_out.entry(agent.id).and_modify(|windows| windows.number = agent.last_event_number);
            }
        }
        Ok(checked_out)
    }

    /// The best windows that lack no more events than `allowance`, which it reduces.
    fn choose(
        &mut self,
        agent: &agent::Model,
        config: &InheritedConfig,
        at: Timestamp,
        allowance: &mut i64,
    ) -> Option<AgentWindows> {
        let last = agent.last_event_number;
        let fitness = |windows: &AgentWindows| (windows.rank(config, at), windows.number);
        let mut best = self.live.take(agent.id).filter(|live| live.number <= last);
        let serves_all_lately =
            best.as_ref().is_some_and(|live| live.rank(config, at.max(live.needed_at))[1]);
        let is_better =
            |built: &AgentWindows| built.number <= last && Some(fitness(built)) > best.as_ref().map(fitness);
        if self.built.by_agent.get(&agent.id).is_some_and(is_better)
            && let Some(built) = self.built.take(agent.id)
        {
            if last - built.number <= *allowance || best.is_none() {
                discard(best.replace(built));
            } else {
                self.builds.resume(agent, built, Purpose::Shadow);
            }
        }
        let rank = best.as_ref().map(|best| best.rank(config, at));
        let [serves_enforced, serves_all] =
            rank.unwrap_or([config.enforced_history_spec.lookback().is_zero(), false]);
        if !serves_all && last <= *allowance {
            let spec = &config.history_spec;
            discard(best.replace(AgentWindows::new(History::new(spec.clone()), Some(spec.clone()), 0, at)));
        } else if !serves_all {
            // What is enforced comes first, so that no check waits for a window that is only in shadow.
            let (purpose, spec) = match (serves_enforced, serves_all_lately) {
                (true, _) => (Purpose::Shadow, &config.history_spec),
                (false, true) => (Purpose::Enforce, &config.history_spec),
                (false, false) => (Purpose::Enforce, &config.enforced_history_spec),
            };
            let floor = at - spec.lookback() - ALLOWED_LATENESS;
            self.builds.request(
                agent.id,
                agent.supervisor_id,
                Goal { purpose, spec: spec.clone(), floor, until: last },
            );
        }

        let mut best = best?;
        if last - best.number > *allowance {
            let is_needed = serves_enforced && !config.enforced_history_spec.lookback().is_zero();
            self.builds.resume(agent, best, if is_needed { Purpose::Enforce } else { Purpose::Shadow });
            return None;
        }
        *allowance -= last - best.number;
        if best.history.spec().covers(&config.history_spec) {
            best.history.narrow_to(&config.history_spec);
            best.spec = Some(config.history_spec.clone());
        }
        if last - best.saved_through >= CHECKPOINT_EVENTS
            && let Some(spec) = best.spec.clone()
        {
            let until = last - last % SLICE_EVENTS;
            let purpose = Purpose::Checkpoint { after: best.saved_through };
            self.builds.request(
                agent.id,
                agent.supervisor_id,
                Goal { purpose, floor: at - spec.lookback(), spec, until },
            );
            best.saved_through = until;
        }
        Some(AgentWindows { needed_at: at, ..best })
    }

    /// Returns a committed batch's windows to the cache, and drops what is too old or too much.
    pub fn check_in(&mut self, app: &App, checked_out: HashMap<AgentId, AgentWindows>, now: Timestamp) {
        let mut pruned_bytes = 0;
        for (agent_id, mut windows) in checked_out.into_iter().filter(|(_, windows)| windows.spec.is_some()) {
            if now.since(windows.pruned_at) >= PRUNE_INTERVAL && pruned_bytes < BYTES_PRUNED_PER_BATCH {
                pruned_bytes += windows.history.bytes();
                let floor = windows.needed_at - windows.history.spec().lookback() - ALLOWED_LATENESS;
                windows.history.prune_until(floor.into());
                windows.pruned_at = now;
            }
            self.live.put(agent_id, windows);
        }
        let limit = app.config.limits.window_bytes;
        let is_full = self.live.bytes + self.built.bytes > limit;
        if is_full || now.since(*self.evicted_at.get_or_insert(now)) >= PRUNE_INTERVAL {
            self.evicted_at = Some(now);
            // A tenth is left free, so that the next batch does not have to evict again.
            let room = if is_full { limit / 10 * 9 } else { limit };
            self.built.evict(now - IDLE_LIFETIME, room / 2);
            self.live.evict(now - IDLE_LIFETIME, room - self.built.bytes);
        }
        app.meters.window_bytes.set((self.live.bytes + self.built.bytes) as i64);
    }
}
