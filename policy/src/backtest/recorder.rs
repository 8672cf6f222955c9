//! Turns raw events into records, for backtests and test cases that run without a server.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};

use crate::{
    context::Surroundings,
    digest::{Digest, DigestKey},
    event::Event,
    record::{AllowedCall, CallPhase, Facts, Record},
    state::AgentState,
};

/// Makes records from events that no server has seen, such as those in a file.
///
/// Each event is treated as received at its own `at`, and every call as having been allowed.
pub struct Recorder {
    key: DigestKey,
    agents: HashMap<String, Agent>,
    /// The previous event's time, used for an event that has no `at`.
    clock: DateTime<Utc>,
}

struct Agent {
    state: AgentState,
    records: u64,
    surroundings: Arc<Surroundings>,
    /// The event ids seen so far. A call's id maps to that call until its result arrives.
    ids: HashMap<Digest, Option<AllowedCall>>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { key: DigestKey::new(""), agents: HashMap::new(), clock: DateTime::UNIX_EPOCH }
    }
}

impl Recorder {
    /// Makes the event's record, or returns `None` if the event is a duplicate.
    pub fn record(&mut self, mut event: Event) -> Option<Record> {
        let agent = self.agents.entry(event.agent.clone()).or_insert_with(|| Agent {
            state: AgentState::default(),
            records: 0,
            surroundings: Arc::new(Surroundings::for_agent_name(&event.agent)),
            ids: HashMap::new(),
        });
        // A result may reuse the id of its check, so results get their own id namespace.
        let named = |space: &str, id: &str| Digest::default().and(&format!("{space}\0{id}"));
        let id = event.id.as_ref().map(|id| named(if event.check.is_some() { "result" } else { "" }, id));
        if id.is_some_and(|id| agent.ids.contains_key(&id)) {
            return None;
        }
        let call = event.check.as_ref().and_then(|check| agent.ids.get_mut(&named("", check))?.take());
        let at = event.at.unwrap_or(self.clock).max(call.map_or(DateTime::<Utc>::MIN_UTC, |call| call.at));
        event.at = Some(at);
        self.clock = at;
        agent.state.observe(&event);
        agent.records += 1;
        let number = agent.records;
        agent.ids.extend(id.map(|id| (id, event.call().map(|_| AllowedCall { number, at }))));

        let facts = Facts {
            part: call.map_or(CallPhase::Report, CallPhase::Result),
            counters: agent.state.counters(),
            call: event.call().map(|tool| self.key.call(tool)),
            masked: event.cut_path().into_iter().map(str::to_owned).collect(),
            is_captured: true,
            ..Facts::default()
        };
        Some(Record { number, received_at: at, event, facts, surroundings: agent.surroundings.clone() })
    }
}
