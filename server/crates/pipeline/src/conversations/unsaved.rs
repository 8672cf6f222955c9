//! What events have added to their conversations, until that is written along with the events' keys.

use std::collections::HashMap;

use sea_orm::{ActiveValue::NotSet, IntoActiveModel};
use watchbill_base::{bulk, db::Tx, error::Result};
use watchbill_entity::{AgentId, JsonText, Timestamp, conversation, conversation_part};
use watchbill_policy::conversation::{MAX_TOTAL, StoredEvent, Totals};

/// More than the most labels that policies read can take, so that only a conversation past that limit stops growing.
const MAX_LABELS_CHARS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Unsaved(HashMap<AgentId, HashMap<String, Addition>>);

pub(crate) struct Addition {
    pub totals: Totals,
    /// In ascending order.
    pub numbers: Vec<i64>,
    pub first_at: Timestamp,
    last_at: Timestamp,
}

impl Unsaved {
    pub fn add(&mut self, agent_id: AgentId, event: StoredEvent<'_>, received_at: Timestamp) {
        let Some(name) = event.conversation() else { return };
        let addition =
            self.0.entry(agent_id).or_default().entry(name.to_owned()).or_insert_with(|| Addition {
                totals: Totals::default(),
                numbers: Vec::new(),
                first_at: received_at,
                last_at: received_at,
            });
        addition.totals.add_event(event);
        addition.numbers.push(event.number.cast_signed());
        addition.last_at = received_at;
    }

    pub fn get(&self, agent_id: AgentId, name: &str) -> Option<&Addition> {
        self.0.get(&agent_id)?.get(name)
    }

    pub async fn save(&mut self, tx: &Tx, agents: &[AgentId]) -> Result<()> {
        let mut additions = Vec::new();
        for agent_id in agents {
            additions.extend(
                self.0.remove(agent_id).into_iter().flatten().map(|(name, added)| (name, *agent_id, added)),
            );
        }
        if additions.is_empty() {
            return Ok(());
        }
        // Every transaction that writes several conversations does so in this order, so that none can deadlock.
        additions.sort_unstable_by(|one, other| (&one.0, one.1).cmp(&(&other.0, other.1)));
        let (rows, parts): (Vec<_>, Vec<_>) = additions.into_iter().map(rows_of).unzip();
        bulk::insert_all_with(tx, rows, &add_to_stored(tx.is_sqlite())).await?;
        Ok(bulk::insert_all(tx, parts).await?)
    }
}

fn rows_of(
    (name, agent_id, added): (String, AgentId, Addition),
) -> (conversation::ActiveModel, conversation_part::ActiveModel) {
    let Addition { totals, numbers, first_at, last_at } = added;
    let [first_number, last_number] =
        [numbers.first(), numbers.last()].map(|number| number.copied().unwrap_or_default());
    let row = conversation::Model {
        first_number,
        last_number,
        last_at,
        ..conversation::Model::new(name.clone(), agent_id, first_at, totals)
    };
    let row = conversation::ActiveModel {
        is_imported: NotSet,
        outcome: NotSet,
        outcome_by: NotSet,
        outcome_at: NotSet,
        is_self_reported: NotSet,
        risk: NotSet,
        scored_number: NotSet,
        scored_by: NotSet,
        ..row.into_active_model()
    };
    let part = conversation_part::Model {
        id: 0,
        name,
        agent_id,
        first_number,
        last_number,
        last_at,
        numbers: JsonText(numbers),
    };
    (row, conversation_part::ActiveModel { id: NotSet, ..part.into_active_model() })
}

fn add_to_stored(is_sqlite: bool) -> String {
    let (least, all_labels) = match is_sqlite {
        true => ("MIN", "json_patch(conversations.labels, excluded.labels)"),
        false => ("LEAST", "(conversations.labels::jsonb || excluded.labels::jsonb)::text"),
    };
    let sums =
        ["events", "calls", "denied", "held", "messages", "tokens", "cost_billionths", "content_bytes"].map(
            |column| format!("{column} = {least}(conversations.{column} + excluded.{column}, {MAX_TOTAL})"),
        );
    format!(
        "ON CONFLICT (name, agent_id) DO UPDATE SET {}, last_at = excluded.last_at, last_number = excluded.last_number, \
         first_number = COALESCE(NULLIF(conversations.first_number, 0), excluded.first_number), \
         labels = CASE WHEN excluded.labels = '{{}}' OR LENGTH(conversations.labels) > {MAX_LABELS_CHARS} \
         THEN conversations.labels ELSE {all_labels} END",
        sums.join(", ")
    )
}
