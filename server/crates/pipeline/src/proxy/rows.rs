//! The rows of the proxy's tables that a batch reads and writes.

use std::collections::{BTreeSet, HashMap};

use sea_orm::{EntityTrait, IntoActiveModel, QueryOrder};
use serde_json::json;
use watchbill_base::{
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{AgentId, AnyId, proxied_call, reservation};
use watchbill_policy::{DigestKey, Tool};

use super::conversations::Conversations;
use crate::{
    agent_cache::AgentsByName,
    submission::{Submission, Work},
};

#[derive(Default)]
pub(crate) struct ProxyRows {
    pub(super) conversations: Conversations,
    /// For each admission that has one, its conversation's name.
    pub(super) recognised: HashMap<AnyId, String>,
    /// Those that the batch's settlements name.
    pub(super) reservations: HashMap<AnyId, reservation::Model>,
    pub(super) new_reservations: Vec<reservation::Model>,
    pub(super) settled: Vec<AnyId>,
    /// Those that the batch's results and checks may belong to, newest first.
    pub(super) calls: Vec<(AgentId, proxied_call::Model)>,
    pub(super) new_calls: Vec<proxied_call::Model>,
    pub(super) closed_calls: BTreeSet<AnyId>,
}

pub(super) fn call_key(
    key: &DigestKey,
    agent: &str,
    conversation: Option<&str>,
    provider_id: &str,
) -> String {
    key.digest(&json!(["call", agent, conversation, provider_id])).to_string()
}

pub(super) fn open_key(key: &DigestKey, agent: &str, tool: &Tool) -> String {
    key.call(&Tool { name: agent.to_owned(), args: tool.args.clone() }).to_string()
}

impl ProxyRows {
    /// Reads nothing for a batch whose agents have never used the proxy.
    pub async fn load(
        tx: &Tx,
        key: &DigestKey,
        agents: &AgentsByName,
        submissions: &[Submission],
    ) -> Result<Self> {
        let (mut admissions, mut settled, mut open_keys) = (Vec::new(), Vec::new(), HashMap::new());
        for Submission { work, .. } in submissions {
            let Some(agent) = work.events().first().and_then(|event| agents.get(&event.agent)) else {
                continue;
            };
            match work {
                Work::Admit(admission) => admissions.push((agent.id, &**admission)),
                Work::Settle(settlement) => settled.push(settlement.id),
                Work::Check(call, None) if agent.watch.proxy.is_some() => {
                    open_keys
                        .extend(call.tool.iter().map(|tool| (open_key(key, &agent.name, tool), agent.id)));
                }
                _ => {}
            }
        }
        let mut rows = Self::default();
        let mut call_keys = HashMap::new();
        if !admissions.is_empty() {
            rows.conversations =
                Conversations::load(tx, key, admissions.iter().map(|(_, admission)| *admission)).await?;
        }
        for (agent_id, admission) in admissions {
            let Some(name) = rows.conversations.recognise(key, admission) else { continue };
            let ids = admission.news.iter().filter_map(|(_, id)| id.as_deref());
            call_keys
                .extend(ids.map(|id| (call_key(key, &admission.request.agent, Some(&name), id), agent_id)));
            rows.recognised.insert(admission.id, name);
        }
        let found = db::find_in(tx, reservation::Entity::find(), reservation::Column::Id, &settled).await?;
        rows.reservations = found.into_iter().map(|row| (row.id, row)).collect();

        use proxied_call::Column::{AllowedAt, CallKey, OpenKey};
        for (column, owners) in [(CallKey, call_keys), (OpenKey, open_keys)] {
            let calls = proxied_call::Entity::find().order_by_desc(AllowedAt);
            for call in db::find_in(tx, calls, column, &Vec::from_iter(owners.keys().cloned())).await? {
                let owner = [Some(&call.call_key), call.open_key.as_ref()]
                    .into_iter()
                    .find_map(|key| owners.get(key?));
                rows.calls.extend(owner.map(|agent_id| (*agent_id, call)));
            }
        }
        Ok(rows)
    }

    /// The agent and the conversation of each admission.
    pub fn recognised_in<'a>(
        &'a self,
        submissions: &'a [Submission],
    ) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        submissions.iter().filter_map(|submission| match &submission.work {
            Work::Admit(admission) => {
                Some((&*admission.request.agent, self.recognised.get(&admission.id).map(String::as_str)))
            }
            _ => None,
        })
    }

    /// The checks that the batch may need.
    pub fn checks(&self) -> impl Iterator<Item = (AgentId, &str)> {
        let open = self.calls.iter().filter(|(_, call)| call.open_key.is_some());
        open.map(|(agent_id, call)| (*agent_id, call.check_id.as_str()))
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        bulk::insert_all(
            tx,
            self.new_reservations.into_iter().map(IntoActiveModel::into_active_model).collect(),
        )
        .await?;
        db::delete_in(tx, reservation::Entity::delete_many(), reservation::Column::Id, &self.settled).await?;
        bulk::insert_all(tx, self.new_calls.into_iter().map(IntoActiveModel::into_active_model).collect())
            .await?;
        let closed = self.closed_calls.into_iter().map(|id| [id.into(), None::<String>.into()]).collect();
        let columns = [proxied_call::Column::Id, proxied_call::Column::OpenKey];
        bulk::update_all(tx, proxied_call::Entity, columns, None, closed).await?;
        self.conversations.save(tx).await
    }
}
