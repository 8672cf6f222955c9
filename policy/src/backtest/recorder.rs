use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};

use crate::{
    context::Surroundings,
    digest::{Digest, DigestKey},
    event::Event,
    record::{AllowedCall, Facts, Part, Record},
    state::AgentState,
};

/// Makes records of events that no server has seen, such as those of a file.
///
/// Each is received at its own `at`, and every call counts as having happened.
pub struct Recorder {
    key: DigestKey,
    agents: HashMap<String, Agent>,
    /// The time for an event that gives none: that of the one before it.
    clock: DateTime<Utc>,
}

struct Agent {
    state: AgentState,
    records: u64,
    surroundings: Arc<Surroundings>,
    /// The ids seen. One that belongs to a call keeps it until its result comes.
    ids: HashMap<Digest, Option<AllowedCall>>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { key: DigestKey::new(""), agents: HashMap::new(), clock: DateTime::UNIX_EPOCH }
    }
}

impl Recorder {
    /// `None` for a duplicate.
    pub fn record(&mut self, mut event: Event) -> Option<Record> {
        let agent = self.agents.entry(event.agent.clone()).or_insert_with(|| Agent {
            state: AgentState::default(),
            records: 0,
            surroundings: Arc::new(Surroundings::of_name(&event.agent)),
            ids: HashMap::new(),
        });
        // A result may carry the id of its check.
        let named = |space: &str, id: &str| Digest::default().and(&format!("{space}\0{id}"));
        let id = event.id.as_ref().map(|id| named(if event.check.is_some() { "result" } else { "" }, id));
        if id.is_some_and(|id| agent.ids.contains_key(&id)) {
            return None;
        }
        let call = event.check.as_ref().and_then(|check| agent.ids.get_mut(&named("", check))?.take());
        let at = event.at.unwrap_or(self.clock).max(call.map_or(DateTime::<Utc>::MIN_UTC, |call| call.at));
        (event.at, self.clock) = (Some(at), at);
        agent.state.observe(&event);
        agent.records += 1;
        let number = agent.records;
        agent.ids.extend(id.map(|id| (id, event.call().map(|_| AllowedCall { number, at }))));

        let facts = Facts {
            part: call.map_or(Part::Report, Part::Result),
            counters: agent.state.counters(),
            call: event.call().map(|tool| self.key.call(tool)),
            ..Facts::default()
        };
        Some(Record { number, received_at: at, event, facts, surroundings: agent.surroundings.clone() })
    }
}
