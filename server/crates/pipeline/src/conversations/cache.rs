//! Keeps the conversations that policies read between batches, so that a check need not read its history again.

use std::{collections::HashMap, time::Duration};

use quick_cache::{Weighter, unsync::Cache};
use watchbill_base::{error::Result, paging::Order};
use watchbill_entity::{AgentId, Timestamp, conversation};
use watchbill_policy::{
    Event,
    conversation::{Conversation, StoredEvent, Totals},
};
use watchbill_supervision::policies::PolicySet;

use super::read::{self, LATEST_EVENTS};
use crate::{batch::Batch, event_store::Events};

const MAX_BYTES: u64 = 128 << 20;

/// How soon a conversation notices that retention has taken its first events.
const REREAD_INTERVAL: Duration = Duration::from_secs(60);

type Key = (AgentId, String);

/// Discard it when a batch fails.
pub(crate) struct ConversationCache {
    revision: i64,
    idle: Cache<Key, Cached, BySize>,
    /// Those that this batch has used. None is evicted before it ends.
    in_use: HashMap<Key, Cached>,
    seen: HashMap<AgentId, Seen>,
}

struct Cached {
    conversation: Conversation,
    /// The number of its last event.
    last_number: i64,
    /// The number of its agent's last event when it was last compared with the database.
    checked_at: i64,
    started_at: Timestamp,
    read_at: Timestamp,
}

/// The numbers of an agent's events that have all passed through this node. Others may have come through another.
#[derive(Clone, Copy)]
struct Seen {
    after: i64,
    through: i64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Cached> for BySize {
    fn weight(&self, _: &Key, cached: &Cached) -> u64 {
        cached.conversation.bytes() as u64
    }
}

impl Default for ConversationCache {
    fn default() -> Self {
        let idle = Cache::with_weighter(MAX_BYTES, BySize);
        Self { revision: 0, idle, in_use: HashMap::new(), seen: HashMap::new() }
    }
}

impl ConversationCache {
    /// Forgets everything at a new revision, since an erasure makes one.
    pub fn start_batch(&mut self, revision: i64) {
        if self.revision != revision {
            *self = Self { revision, ..Self::default() };
        }
    }

    pub fn end_batch(&mut self) {
        self.in_use.drain().for_each(|(key, cached)| self.idle.insert(key, cached));
    }

    /// The conversation, if it is known to have all of its events up to its agent's number `through`.
    fn current(&mut self, agent_id: AgentId, name: &str, through: i64) -> Option<&mut Cached> {
        let seen = *self.seen.get(&agent_id).filter(|seen| seen.through == through)?;
        let key = (agent_id, name.to_owned());
        if let Some((key, cached)) = self.idle.remove(&key) {
            self.in_use.insert(key, cached);
        }
        self.in_use.get_mut(&key).filter(|cached| cached.checked_at >= seen.after)
    }

    /// The event's conversation, once [`Batch::load_conversation`] has been called for it.
    pub fn get(&self, agent_id: AgentId, event: &Event) -> Option<&Conversation> {
        self.in_use.get(&(agent_id, event.conversation.clone()?)).map(|cached| &cached.conversation)
    }

    fn before(&mut self, agent_id: AgentId, event: StoredEvent<'_>) -> Option<&mut Cached> {
        self.current(agent_id, event.conversation()?, event.number.cast_signed() - 1)
    }

    pub fn open(&mut self, agent_id: AgentId, event: StoredEvent<'_>) {
        self.before(agent_id, event).into_iter().for_each(|cached| cached.conversation.open(event));
    }

    /// Must be given every event that is stored, in a conversation or not.
    pub fn close(&mut self, agent_id: AgentId, event: StoredEvent<'_>) {
        let number = event.number.cast_signed();
        if let Some(cached) = self.before(agent_id, event) {
            cached.conversation.close(event);
            cached.last_number = number;
        }
        if let Some(seen) = self.seen.get_mut(&agent_id).filter(|seen| seen.through == number - 1) {
            seen.through = number;
        }
    }

    fn take(&mut self, key: &Key) -> Option<Cached> {
        self.in_use.remove(key).or_else(|| Some(self.idle.remove(key)?.1))
    }

    fn put(&mut self, key: Key, cached: Cached) {
        let from_here = Seen { after: cached.checked_at, through: cached.checked_at };
        let seen = self.seen.entry(key.0).or_insert(from_here);
        if seen.through != cached.checked_at {
            *seen = from_here;
        }
        self.in_use.insert(key, cached);
    }
}

impl Batch<'_> {
    /// Loads what these policies read of the event's conversation. `through` is its agent's last stored event.
    pub(crate) async fn load_conversation(
        &mut self,
        policies: &PolicySet,
        event: &Event,
        through: i64,
    ) -> Result<()> {
        let Some(name) = event.conversation.as_ref().filter(|_| policies.reads_conversation) else {
            return Ok(());
        };
        if policies.reads_risk && self.trained_models.is_none() {
            self.trained_models = Some(Box::pin(self.risk_models.current(self.tx)).await?);
        }
        let (agent_id, now, retention) =
            (self.agent(&event.agent)?.id, self.tx.now, self.tx.config.retention.events);
        let is_fresh = |cached: &Cached| {
            now.since(cached.started_at) < retention || now.since(cached.read_at) < REREAD_INTERVAL
        };
        if !self.conversations.current(agent_id, name, through).is_some_and(|cached| is_fresh(cached)) {
            let key = (agent_id, name.clone());
            let known = self
                .conversations
                .take(&key)
                .filter(|cached| is_fresh(cached) && cached.last_number <= through);
            let cached = Box::pin(self.catch_up(&key, known, through)).await?;
            self.conversations.put(key, cached);
        }
        Ok(())
    }

    /// Reads the events that `known` lacks, or all of them.
    async fn catch_up(&self, (agent_id, name): &Key, known: Option<Cached>, through: i64) -> Result<Cached> {
        let (tx, unsaved) = (self.tx, self.tail.conversations.get(*agent_id, name));
        let row = read::find(tx, *agent_id, name).await?.unwrap_or_else(|| {
            let started_at = unsaved.map_or(tx.now, |unsaved| unsaved.first_at);
            conversation::Model::new(name.clone(), *agent_id, started_at, Totals::default())
        });
        let mut totals = row.totals();
        unsaved.iter().for_each(|unsaved| totals.add(&unsaved.totals));
        let (mut conversation, after, read_at) = match known {
            Some(known) => (known.conversation, known.last_number, known.read_at),
            None => (read::beginning(tx, &row).await?, 0, tx.now),
        };
        let missing = usize::try_from(totals.events - conversation.totals().events).unwrap_or_default();
        let wanted = if totals.is_past_limits() { missing.min(LATEST_EVENTS) } else { missing };
        let later = unsaved.map_or(&[][..], |unsaved| &unsaved.numbers);
        let latest = &later[later.len().saturating_sub(wanted)..];
        let saved =
            read::numbers(tx, &row, after + 1..i64::MAX, Order::Descending, wanted - latest.len()).await?;
        if saved.len() + latest.len() < missing {
            conversation = Conversation::without_start();
        }
        read::add_events(tx, *agent_id, &mut conversation, &saved).await?;
        let seqs = Vec::from_iter(latest.iter().filter_map(|number| self.tail.seq_of(*agent_id, *number)));
        if !seqs.is_empty() {
            let in_tail = Events::with_seqs(tx, &seqs).contents(tx).await?;
            in_tail.iter().for_each(|event| conversation.add_event(event.as_stored()));
        }
        self.rows.unstored(*agent_id, latest).for_each(|event| conversation.add_event(event));
        conversation.set_totals(totals);
        let last_number = later.last().copied().unwrap_or(row.last_number);
        Ok(Cached { conversation, last_number, checked_at: through, started_at: row.started_at, read_at })
    }
}
