//! Recognises the conversation of a request that names none, from the turn that it goes on from.
//!
//! A turn is continued only once. So two conversations that begin alike stay apart, and it does not matter which is which.

use std::collections::{BTreeMap, HashMap, HashSet};

use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect, sea_query::Expr};
use serde_json::json;
use watchbill_base::{
    app::App,
    bulk,
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
};
use watchbill_entity::{
    JsonText, Timestamp,
    proxied_conversation::{Column, Entity, Model},
};
use watchbill_policy::DigestKey;

use super::Admission;

/// Bounds the work where very many conversations have begun alike.
const ALIKE_READ: u64 = 256;

/// Keyed digests that cover the agent. See [`Model`].
pub struct RequestKeys {
    pub request: String,
    /// Of the last turn that it repeats, and of all those turns.
    pub turn: Option<(String, String)>,
    pub response: Option<String>,
    pub item: Option<String>,
    /// Calls have ids of their own, so no other conversation would send the same messages.
    pub has_calls: bool,
}

#[derive(Clone)]
pub struct ReplyKeys {
    pub turn: String,
    pub history: String,
    pub response: Option<String>,
    pub item: Option<String>,
    pub denied_calls: Vec<String>,
}

#[derive(Default)]
pub(super) struct Conversations {
    rows: HashMap<String, Model>,
    /// Those whose last turn a request of this batch goes on from.
    taken: HashSet<String>,
    asked: BTreeMap<String, Model>,
    answered: BTreeMap<String, ReplyKeys>,
    failed: Vec<String>,
}

/// The names that the proxy makes are in the order of time, so with the name first, new rows share a page of the index.
fn id_of(key: &DigestKey, agent: &str, name: &str) -> String {
    format!("{name}:{}", key.digest(&json!(["conversation", agent])))
}

impl Conversations {
    pub async fn load(
        tx: &Tx,
        key: &DigestKey,
        admissions: impl Iterator<Item = &Admission>,
    ) -> Result<Self> {
        let mut wanted = [Column::Id, Column::RetryKey, Column::ResponseKey, Column::ItemKey]
            .map(|column| (column, Vec::new()));
        let mut turns = HashSet::new();
        for Admission { request, keys, .. } in admissions {
            match (&request.conversation, keys) {
                (_, None) => {}
                (Some(name), _) => wanted[0].1.push(id_of(key, &request.agent, name)),
                (None, Some(keys)) => {
                    wanted[1].1.push(keys.request.clone());
                    wanted[2].1.extend(keys.response.clone());
                    wanted[3].1.extend(keys.item.clone());
                    turns.extend(&keys.turn);
                }
            }
        }
        let mut rows = Vec::new();
        for (column, keys) in wanted {
            rows.extend(db::find_in(tx, Entity::find().limit(ALIKE_READ), column, &keys).await?);
        }
        for (turn, history) in turns {
            let alike = Entity::find().filter(Column::TurnKey.eq(turn)).limit(ALIKE_READ);
            let same = alike.clone().filter(Column::History.eq(history)).all(tx).await?;
            rows.extend(if same.is_empty() { alike.all(tx).await? } else { same });
        }
        Ok(Self { rows: rows.into_iter().map(|row| (row.id.clone(), row)).collect(), ..Self::default() })
    }

    /// The name that the request gives, or else that of the conversation which it continues, or else a new one.
    pub fn recognise(
        &mut self,
        key: &DigestKey,
        Admission { id, request, keys, .. }: &Admission,
    ) -> Option<String> {
        let keys = keys.as_ref()?;
        if let Some(name) = &request.conversation {
            self.taken.insert(id_of(key, &request.agent, name));
            return Some(name.clone());
        }
        let (turn, history) = keys.turn.as_ref().map(|(turn, history)| (turn, history)).unzip();
        let is = |own: &Option<String>, wanted: Option<&String>| wanted.is_some() && own.as_ref() == wanted;
        let free = || self.rows.values().filter(|row| !self.taken.contains(&row.id));
        let find =
            |fits: &dyn Fn(&Model) -> bool| free().filter(|row| fits(row)).max_by_key(|row| row.last_at);
        let found = find(&|row| {
            is(&row.response_key, keys.response.as_ref()) || is(&row.item_key, keys.item.as_ref())
        })
        .or_else(|| find(&|row| is(&row.turn_key, turn) && is(&row.history, history)))
        .or_else(|| find(&|row| is(&row.retry_key, Some(&keys.request))))
        .or_else(|| {
            // Where the client has dropped older turns, only a turn that no other conversation has will do.
            let mut alike = free().filter(|row| is(&row.turn_key, turn));
            alike.next().filter(|_| alike.next().is_none())
        });
        let (id, name) = found.map_or((None, format!("{}{id}", super::ID_PREFIX)), |row| {
            (Some(row.id.clone()), row.name.clone())
        });
        self.taken.extend(id);
        Some(name)
    }

    pub fn get(&self, key: &DigestKey, agent: &str, name: &str) -> Option<&Model> {
        let id = id_of(key, agent, name);
        self.asked.get(&id).or(self.rows.get(&id))
    }

    /// With no `keys`, the conversation becomes known, and the request is still to come.
    pub fn ask(
        &mut self,
        key: &DigestKey,
        agent: &str,
        name: &str,
        keys: Option<&RequestKeys>,
        now: Timestamp,
    ) {
        let (id, last) = (id_of(key, agent, name), self.get(key, agent, name).cloned());
        let row = Model {
            id: id.clone(),
            name: name.to_owned(),
            last_at: now,
            request: keys.map(|keys| keys.request.clone()).unwrap_or_default(),
            retry_key: keys.filter(|keys| keys.has_calls).map(|keys| keys.request.clone()),
            turn_key: None,
            history: None,
            response_key: last.as_ref().and_then(|last| last.response_key.clone()),
            item_key: None,
            denied_calls: last.map(|last| last.denied_calls).unwrap_or_default(),
        };
        self.asked.insert(id, row);
    }

    /// With no `keys`, the client got no reply, and may send the same request again.
    pub fn answer(&mut self, key: &DigestKey, agent: &str, name: &str, keys: Option<&ReplyKeys>) {
        match keys {
            Some(keys) => drop(self.answered.insert(id_of(key, agent, name), keys.clone())),
            None => self.failed.push(id_of(key, agent, name)),
        }
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        const REPLACE: &str = "ON CONFLICT (id) DO UPDATE SET last_at = excluded.last_at, request = excluded.request, \
            retry_key = excluded.retry_key, turn_key = NULL, history = NULL, item_key = NULL";
        bulk::insert_all_with(
            tx,
            self.asked.into_values().map(IntoActiveModel::into_active_model).collect(),
            REPLACE,
        )
        .await?;
        let answered = self.answered.into_iter().map(
            |(id, ReplyKeys { turn, history, response, item, denied_calls })| {
                [
                    id.into(),
                    turn.into(),
                    history.into(),
                    response.into(),
                    item.into(),
                    JsonText(denied_calls).into(),
                ]
            },
        );
        let columns = [
            Column::Id,
            Column::TurnKey,
            Column::History,
            Column::ResponseKey,
            Column::ItemKey,
            Column::DeniedCalls,
        ];
        bulk::update_all(tx, Entity, columns, None, answered.collect()).await?;
        if !self.failed.is_empty() {
            let retry = Entity::update_many().col_expr(Column::RetryKey, Expr::col(Column::Request));
            retry.filter(Column::Id.is_in(self.failed)).exec(tx).await?;
        }
        Ok(())
    }
}

impl crate::Pipeline {
    /// Corrects what a settlement has said of a reply: with `keys` where a call was taken out of it, and with none where
    /// the client never got it.
    pub async fn correct_reply(
        &self,
        app: &App,
        agent: &str,
        conversation: &str,
        keys: Option<&ReplyKeys>,
    ) -> Result<()> {
        let mut conversations = Conversations::default();
        conversations.answer(&app.digest_key, agent, conversation, keys);
        let tx = app.begin(Actor::system(), Lock::Grouped).await?;
        conversations.save(&tx).await?;
        tx.commit().await
    }
}
