//! Marks whether a conversation did what it was for.

use sea_orm::{ActiveValue::Set, ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use serde::Serialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
    feed::Audited,
};
use watchbill_entity::{
    AgentId, AnyId, SupervisorId,
    conversation::{self, Column, ConversationOutcome},
    feed_entry::Topic,
    user::Role,
};
use watchbill_fleet::agents;
use watchbill_pipeline::Pipeline;

use super::{Conversation, risk};

/// The audit log's record of an outcome. Its subject is the agent.
#[derive(Serialize)]
struct Marked<'a> {
    agent_id: AgentId,
    agent: &'a str,
    supervisor_id: SupervisorId,
    conversation: &'a str,
    outcome: Option<ConversationOutcome>,
}

impl Audited for Marked<'_> {
    const TOPIC: Topic = Topic::Conversation;

    fn subject(&self) -> AnyId {
        self.agent_id.untyped()
    }

    fn owner(&self) -> Option<SupervisorId> {
        Some(self.supervisor_id)
    }
}

/// `None` takes the outcome away. An agent's token may mark its own conversations, unless somebody else has.
pub async fn set(
    pipeline: &Pipeline,
    caller: &Caller,
    agent: &str,
    name: &str,
    outcome: Option<ConversationOutcome>,
) -> Result<Conversation> {
    let (app, is_self_reported) = (&caller.app, caller.role == Role::Agent);
    let permission = if is_self_reported { Permission::ActAsAgent } else { Permission::Operate };
    caller.require(permission)?;
    if is_self_reported {
        caller.require_agent_name(agent)?;
    }
    let agent = agents::named(&app.db, agent).await?;
    if is_self_reported {
        caller.require_agent(&agent, &db::get(&app.db, agent.supervisor_id).await?)?;
    }
    caller.require_scope(&app.db, Some(agent.supervisor_id)).await?;
    let key = super::find(pipeline, app, &agent, name).await?.key();

    let tx = caller.begin(permission, Lock::Grouped).await?;
    let row = conversation::Entity::find_by_id(key).lock_exclusive().one(&tx).await?;
    let mut row = row.ok_or_else(|| Error::not_found("the conversation is no longer kept"))?;
    let is_anothers = is_self_reported && !row.is_self_reported;
    match row.outcome_by.as_ref().filter(|_| is_anothers) {
        Some(by) if row.outcome != outcome => {
            return Err(Error::conflict(format!(
                "{by} has marked this conversation, so its agent cannot change that"
            )));
        }
        Some(_) => {}
        None => {
            row.outcome_by = outcome.map(|_| caller.actor.label.clone());
            (row.outcome, row.outcome_at) = (outcome, outcome.map(|_| tx.now));
            let change = conversation::ActiveModel {
                outcome: Set(outcome),
                outcome_by: Set(row.outcome_by.clone()),
                outcome_at: Set(row.outcome_at),
                is_self_reported: Set(is_self_reported),
                ..Default::default()
            };
            let this = conversation::Entity::update_many()
                .filter(Column::Name.eq(name))
                .filter(Column::AgentId.eq(agent.id));
            this.set(change).exec(&tx).await?;
            risk::learn_soon(&tx).await?;
            // An agent may mark every conversation, and routine events stay out of the audit log.
            if !is_self_reported {
                let (agent_id, supervisor_id) = (agent.id, agent.supervisor_id);
                tx.record(
                    "marked",
                    &Marked { agent_id, agent: &agent.name, supervisor_id, conversation: name, outcome },
                );
            }
        }
    }
    tx.commit().await?;
    Ok(Conversation::new(row, agent.name, !is_self_reported && super::shows_risk(app).await?))
}
