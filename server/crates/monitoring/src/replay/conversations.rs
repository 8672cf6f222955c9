//! What a replay needs of stored conversations: their outcomes, their earlier events, and the imported ones.

use std::collections::{BTreeMap, HashMap, HashSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use watchbill_base::{
    app::App,
    bulk, db,
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, Timestamp, chat_log,
    conversation::{self, Column, ConversationOutcome},
};
use watchbill_pipeline::conversations::read;
use watchbill_policy::{
    Record,
    backtest::{Backtest, OutcomeTally},
    conversation::{ChatLog, Conversation},
};

/// Past this, a replay keeps only the conversations that its next records are in. The rest are read again if need be.
const MAX_BYTES: usize = 64 << 20;
pub(super) const LOGS_PER_STEP: usize = 20;

/// Gives the tally the outcomes of these agents' conversations, of those that went on until `from` or later.
pub(super) async fn load_outcomes(
    app: &App,
    agents: &HashMap<AgentId, String>,
    from: Option<Timestamp>,
    tally: &mut OutcomeTally,
) -> Result<()> {
    let marked = conversation::Entity::find()
        .filter(Column::OutcomeAt.is_not_null())
        .filter(db::in_time_range(Column::LastAt, from, None));
    let marked = marked.select_only().columns([Column::AgentId, Column::Name, Column::Outcome]);
    for (agent_id, name, outcome) in
        marked.into_tuple::<(AgentId, String, ConversationOutcome)>().all(&app.db).await?
    {
        agents.get(&agent_id).into_iter().for_each(|agent| tally.set_outcome(agent, &name, outcome.into()));
    }
    Ok(())
}

/// Makes sure that the backtest has each of these records' conversations, as it stood before them.
pub(super) async fn load_for(app: &App, backtest: &mut Backtest, records: &[Record]) -> Result<()> {
    let mut firsts = BTreeMap::new();
    for record in records.iter().rev() {
        firsts.extend(backtest.conversation_key(record).map(|key| (key, record)));
    }
    if backtest.conversations.values().map(Conversation::bytes).sum::<usize>() > MAX_BYTES {
        backtest.conversations.retain(|key, _| firsts.contains_key(key));
    }
    firsts.retain(|key, _| !backtest.conversations.contains_key(key));
    let by_id = HashMap::<_, _>::from_iter(
        firsts
            .iter()
            .map(|(key, first)| ((key.1.clone(), first.surroundings.agent.id.clone()), (key, first))),
    );
    let wanted = by_id.keys().cloned().collect();
    let rows: Vec<conversation::Model> =
        bulk::find_pairs(&app.db, conversation::Entity::find(), [Column::Name, Column::AgentId], wanted)
            .await?;
    for row in rows {
        if let Some((key, first)) = by_id.get(&(row.name.clone(), row.agent_id.to_string())) {
            backtest
                .conversations
                .insert((*key).clone(), read::before(&app.db, &row, first.number.cast_signed()).await?);
        }
    }
    Ok(())
}

/// The keys of the conversations that these agents had imported between two times, the latest first.
pub(super) async fn imported(
    app: &App,
    agents: &HashSet<AgentId>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
) -> Result<Vec<(String, AgentId)>> {
    use chat_log::Column::{AgentId, ImportedAt, Name};
    let until = to.map(|to| to + std::time::Duration::from_micros(1));
    let logs = chat_log::Entity::find()
        .filter(db::in_time_range(ImportedAt, from, until))
        .order_by_desc(ImportedAt)
        .order_by_desc(Name);
    let mut keys: Vec<(String, _)> =
        logs.select_only().columns([Name, AgentId]).into_tuple().all(&app.db).await?;
    keys.retain(|(_, agent_id)| agents.contains(agent_id));
    Ok(keys)
}

/// Those of the logs that are still kept, in order.
pub(super) async fn load_logs(
    app: &App,
    keys: impl Iterator<Item = (String, AgentId)>,
) -> Result<Vec<ChatLog>> {
    let mut logs = Vec::new();
    for key in keys {
        let row = conversation::Entity::find_by_id(key.clone()).one(&app.db).await?;
        if let Some((row, stored)) = row.zip(chat_log::Entity::find_by_id(key).one(&app.db).await?) {
            let log = ChatLog::from_json(&stored.log, usize::MAX).map_err(Error::internal)?;
            logs.push(ChatLog { outcome: row.outcome.map(Into::into), labels: row.labels.0, ..log });
        }
    }
    Ok(logs)
}
