//! Imports chat logs. They are stored apart from events, so no policy, window, budget or alert ever acts on them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sea_orm::{EntityTrait, IntoActiveModel, sea_query::OnConflict};
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    blocking, bulk,
    db::{Lock, Tx},
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Kind, Result},
    feed::Audited,
};
use watchbill_entity::{
    AnyId, Id, JsonText, SupervisorId, agent, chat_log,
    conversation::{self, Column},
    feed_entry::Topic,
    supervisor::Capture,
};
use watchbill_fleet::agents::{self, RegisterAgentInput};
use watchbill_pipeline::{Pipeline, Rejection};
use watchbill_policy::conversation::{ChatLog, Step, Totals};
use watchbill_supervision::policies::RuleBook;

use super::risk;

/// A transaction takes this much of a request, so that no check waits long for it.
const BYTES_AT_ONCE: usize = 512 << 10;
const LOGS_AT_ONCE: usize = 200;

/// What became of a request's conversations.
#[derive(Default, Serialize)]
pub struct ImportReceipt {
    pub imported: usize,
    /// Their agent has a conversation with that id. They changed nothing.
    pub duplicates: usize,
    pub rejected: Vec<Rejection>,
}

#[derive(Serialize)]
struct ImportRecord {
    id: AnyId,
    supervisor_id: Option<SupervisorId>,
    conversations: usize,
}

impl Audited for ImportRecord {
    const TOPIC: Topic = Topic::Conversation;

    fn subject(&self) -> AnyId {
        self.id
    }

    fn owner(&self) -> Option<SupervisorId> {
        self.supervisor_id
    }
}

struct Import<'a> {
    pipeline: &'a Pipeline,
    caller: &'a Caller,
    /// Where to register agents that are new.
    supervisor_id: Option<SupervisorId>,
    receipt: ImportReceipt,
}

/// Takes JSON Lines. A line that is refused does not stop the others.
pub async fn import(
    pipeline: &Pipeline,
    caller: &Caller,
    body: &str,
    supervisor_id: Option<SupervisorId>,
) -> Result<ImportReceipt> {
    caller.subtree(Permission::Administer, supervisor_id).await?;
    let limits = &caller.app.config.limits;
    let lines = || body.lines().filter(|line| !line.trim().is_empty());
    watchbill_pipeline::check_count(lines().count(), limits)?;
    pipeline.save_conversations(&caller.app, None).await;
    let read = |line: &str| {
        check_parsed_size("the conversation", parsed_size(line), limits.parsed_body_bytes(), "body_bytes")
            .map_err(|error| error.message)?;
        let line: Value = serde_json::from_str(line).map_err(|cause| format!("not JSON: {cause}"))?;
        ChatLog::from_json(&line, limits.name_chars)
    };
    let mut import = Import { pipeline, caller, supervisor_id, receipt: ImportReceipt::default() };
    let (mut logs, mut bytes) = (Vec::new(), 0);
    for (index, line) in lines().enumerate() {
        match blocking::if_large(line.len(), || read(line)) {
            Ok(log) => logs.push((index, log)),
            Err(message) => import.receipt.rejected.push(Rejection { index, message }),
        }
        bytes += line.len();
        if bytes >= BYTES_AT_ONCE || logs.len() >= LOGS_AT_ONCE {
            import.take(std::mem::take(&mut logs), std::mem::take(&mut bytes)).await?;
        }
    }
    import.take(logs, bytes).await?;
    import.receipt.rejected.sort_by_key(|rejection| rejection.index);
    Ok(import.receipt)
}

impl Import<'_> {
    async fn take(&mut self, logs: Vec<(usize, ChatLog)>, bytes: usize) -> Result<()> {
        let mut agents = BTreeMap::new();
        for name in BTreeSet::from_iter(logs.iter().map(|(_, log)| log.agent.clone())) {
            match self.agent(&name).await {
                Err(error) if !error.is_refusal() => return Err(error),
                agent => drop(agents.insert(name, agent)),
            }
        }
        let rules = self.pipeline.rules().latest(&self.caller.app).await?;
        let mut rows = Vec::new();
        blocking::if_large(bytes, || {
            for (index, log) in logs {
                match agents[&log.agent]
                    .as_ref()
                    .map_err(Error::clone)
                    .and_then(|agent| self.rows_of(&rules, agent, log))
                {
                    Ok(both) => rows.push(both),
                    Err(refusal) => self.receipt.rejected.push(Rejection { index, message: refusal.message }),
                }
            }
        });
        if rows.is_empty() {
            return Ok(());
        }
        let count = rows.len();
        let tx = self.caller.app.begin(self.caller.actor.clone(), Lock::Shared).await?;
        let imported = insert_new(&tx, rows).await?;
        if imported > 0 {
            let supervisor_id = self.supervisor_id.or(self.caller.scope);
            tx.record(
                "imported",
                &ImportRecord { id: Id::generate(), supervisor_id, conversations: imported },
            );
            risk::learn_soon(&tx).await?;
        }
        tx.commit().await?;
        self.receipt.imported += imported;
        self.receipt.duplicates += count - imported;
        Ok(())
    }

    /// Registers the agent if it is new.
    async fn agent(&self, name: &str) -> Result<agent::Model> {
        match agents::get(self.caller, name).await {
            Err(error) if error.kind == Kind::NotFound => {}
            known => return known,
        }
        let rules = self.pipeline.rules().latest(&self.caller.app).await?;
        let home = self.supervisor_id.or(self.caller.scope).or(rules.default_root().map(|root| root.id));
        home.map_or(Ok(()), |home| require_content_allowed(&rules, home))?;
        let input = RegisterAgentInput {
            name: name.to_owned(),
            supervisor_id: self.supervisor_id,
            description: None,
            labels: None,
            capabilities: None,
            capacity: None,
            cost_tier: None,
        };
        let tx = self.caller.app.begin(self.caller.actor.clone(), Lock::Exclusive).await?;
        let agent = agents::register_in(self.caller, &tx, input).await?;
        tx.commit().await.map(|()| agent)
    }

    fn rows_of(
        &self,
        rules: &RuleBook,
        agent: &agent::Model,
        mut log: ChatLog,
    ) -> Result<(conversation::Model, chat_log::Model)> {
        require_content_allowed(rules, agent.supervisor_id)?;
        let (app, now) = (&self.caller.app, self.caller.app.clock.now());
        log.steps = log.steps.into_iter().map(Step::limited).collect();
        rules.inherited(agent.supervisor_id)?.mask.apply_to_log(&mut log, &app.digest_key);
        let mut totals = Totals { labels: std::mem::take(&mut log.labels), ..Totals::default() };
        log.steps.iter().for_each(|step| totals.add_step(step));
        let outcome = log.outcome.take();
        let row = conversation::Model {
            is_imported: true,
            outcome: outcome.map(Into::into),
            outcome_by: outcome.map(|_| self.caller.actor.label.clone()),
            outcome_at: outcome.map(|_| now),
            ..conversation::Model::new(log.id.clone(), agent.id, now, totals)
        };
        Ok((
            row,
            chat_log::Model {
                log: JsonText(json!(log.to_json())),
                name: log.id,
                agent_id: agent.id,
                imported_at: now,
            },
        ))
    }
}

/// Importing asks for content to be kept, so only a supervisor that has been told not to keep it stands in the way.
fn require_content_allowed(rules: &RuleBook, supervisor_id: SupervisorId) -> Result<()> {
    let lineage = rules.supervisor(supervisor_id)?.lineage().rev().filter_map(|id| rules.find(id));
    match lineage.filter_map(|owner| Some((owner, owner.capture?))).next() {
        Some((owner, Capture::Calls)) => Err(Error::conflict(format!(
            "the supervisor `{}` has `capture: calls`, so it keeps no messages; set that to `content`",
            owner.name
        ))),
        _ => Ok(()),
    }
}

/// Returns how many were new.
async fn insert_new(tx: &Tx, mut rows: Vec<(conversation::Model, chat_log::Model)>) -> Result<usize> {
    rows.sort_by_key(|(row, _)| row.key());
    rows.dedup_by_key(|(row, _)| row.key());
    let (rows, mut logs): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let insert = conversation::Entity::insert_many(rows.into_iter().map(IntoActiveModel::into_active_model))
        .on_conflict(OnConflict::columns([Column::Name, Column::AgentId]).do_nothing().to_owned());
    let new =
        HashSet::<_>::from_iter(insert.exec_with_returning(tx).await?.iter().map(conversation::Model::key));
    logs.retain(|log| new.contains(&(log.name.clone(), log.agent_id)));
    bulk::insert_all(tx, logs.into_iter().map(IntoActiveModel::into_active_model).collect()).await?;
    Ok(new.len())
}
