//! What people and programs do with conversations: find and read them, mark their outcomes, and import them.

mod filter;
pub mod graphql;
pub mod import;
pub mod outcome;
pub mod risk;

use std::collections::{BTreeMap, HashMap};

use async_graphql::SimpleObject;
pub use filter::ConversationFilter;
use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect};
use serde::Serialize;
use watchbill_base::{
    api::Long,
    app::App,
    auth::{Caller, Permission},
    db,
    error::{Error, Result},
    paging::{Order, Page, PageRequest, Total},
};
use watchbill_entity::{
    AgentId, Timestamp, agent,
    conversation::{self, Column, ConversationOutcome},
};
use watchbill_fleet::agents;
use watchbill_pipeline::{
    Pipeline,
    conversations::{RiskSummary, read},
};
use watchbill_policy::conversation::ChatLog;

/// One job of an agent.
#[derive(SimpleObject, Serialize)]
#[graphql(complex)]
pub struct Conversation {
    /// What its events give as `conversation`. Another agent may have one of the same name.
    #[serde(rename = "id")]
    name: String,
    /// Its agent's name.
    #[serde(rename = "agent")]
    agent_name: String,
    /// Its agent.
    agent_id: AgentId,
    /// When its first event was received, or it was imported.
    started_at: Timestamp,
    /// When its last event was.
    last_at: Timestamp,
    /// The latest value of each label that it has been given.
    labels: BTreeMap<String, String>,
    /// How many calls were made.
    call_count: Long,
    /// How many checks were denied at once.
    denied_count: Long,
    /// How many checks were held for a person, however those ended.
    held_count: Long,
    /// How many messages the user and the agent sent.
    message_count: Long,
    /// Its input and output tokens.
    tokens: Long,
    /// What it cost, in the server's currency.
    cost: f64,
    /// Whether it came from a file of chat logs.
    imported: bool,
    /// Whether it did what it was for. Null until somebody says.
    outcome: Option<ConversationOutcome>,
    /// Who said so.
    outcome_by: Option<String>,
    /// When they did.
    outcome_at: Option<Timestamp>,
    /// How likely it is to have failed, from 0 to 1. Null once it has an outcome, and while `riskModel` is silent.
    risk: Option<f64>,
    #[graphql(skip)]
    #[serde(skip)]
    pub row: conversation::Model,
}

impl Conversation {
    fn new(row: conversation::Model, agent_name: String, shows_risk: bool) -> Self {
        Self {
            name: row.name.clone(),
            agent_name,
            agent_id: row.agent_id,
            started_at: row.started_at,
            last_at: row.last_at,
            labels: row.labels.0.clone(),
            call_count: row.calls.into(),
            denied_count: row.denied.into(),
            held_count: row.held.into(),
            message_count: row.messages.into(),
            tokens: row.tokens.into(),
            cost: row.totals().cost(),
            imported: row.is_imported,
            outcome: row.outcome,
            outcome_by: row.outcome_by.clone(),
            outcome_at: row.outcome_at,
            risk: row.risk.filter(|_| shows_risk && row.outcome.is_none()),
            row,
        }
    }

    /// All that is kept of it, in the form of a file of chat logs. It checks no permission.
    pub async fn to_log(&self, app: &App) -> Result<ChatLog> {
        Ok(ChatLog {
            id: self.name.clone(),
            agent: self.agent_name.clone(),
            outcome: self.outcome.map(Into::into),
            labels: self.labels.clone(),
            steps: read::steps(&app.db, &self.row, i32::MAX as usize).await?,
        })
    }
}

async fn shows_risk(app: &App) -> Result<bool> {
    Ok(RiskSummary::read(&app.db).await?.whole.reason_for_silence().is_none())
}

/// The names of these agents.
pub(crate) async fn agent_names(app: &App, ids: &[AgentId]) -> Result<HashMap<AgentId, String>> {
    #[derive(FromQueryResult)]
    struct Named {
        id: AgentId,
        name: String,
    }
    let names = agent::Entity::find().select_only().columns([agent::Column::Id, agent::Column::Name]);
    let found: Vec<Named> = db::find_in_as(&app.db, names, agent::Column::Id, ids).await?;
    Ok(found.into_iter().map(|agent| (agent.id, agent.name)).collect())
}

async fn find(
    pipeline: &Pipeline,
    app: &App,
    agent: &agent::Model,
    name: &str,
) -> Result<conversation::Model> {
    pipeline.save_conversations(app, Some(agent.id)).await;
    let unknown =
        || Error::not_found(format!("`{}` has no conversation `{}`", agent.name, name.escape_debug()));
    read::find(&app.db, agent.id, name).await?.ok_or_else(unknown)
}

pub async fn get(pipeline: &Pipeline, caller: &Caller, agent: &str, name: &str) -> Result<Conversation> {
    let agent = agents::get(caller, agent).await?;
    let row = find(pipeline, &caller.app, &agent, name).await?;
    Ok(Conversation::new(row, agent.name, shows_risk(&caller.app).await?))
}

/// Newest first, unless the filter asks for another order.
pub async fn list(
    pipeline: &Pipeline,
    caller: &Caller,
    filter: ConversationFilter,
    page: PageRequest,
) -> Result<Page<Conversation>> {
    caller.require(Permission::Read)?;
    let app = &caller.app;
    let mut rows = filter.select(caller).await?;
    if page.after.is_none() {
        pipeline.save_conversations(app, None).await;
    }
    let shows_risk = shows_risk(app).await?;
    let turn = app.db.scan_turn().await?;
    let page = if filter.to_review == Some(true) {
        let queue = rows.filter(Column::Risk.is_not_null()).filter(Column::Outcome.is_null());
        let key = |row: &conversation::Model| (row.risk.unwrap_or_default(), row.name.clone(), row.agent_id);
        let page = page
            .fetch(app, queue, (Column::Risk, Column::Name, Column::AgentId), Order::Descending, key)
            .await?;
        if shows_risk {
            page
        } else {
            Page { rows: Vec::new(), has_next: false, total: Total::known(0), ..page }
        }
    } else {
        let order = Order::by_age(filter.oldest_first);
        let total = Total::of_rows(app.clone(), sea_orm::QueryTrait::into_query(rows.clone()));
        // The cursor implies this, but in a form that no index serves.
        if let Some((at, ..)) = page.after_key::<(Timestamp, String, AgentId)>()? {
            rows = rows.filter(if order == Order::Ascending {
                Column::StartedAt.gte(at)
            } else {
                Column::StartedAt.lte(at)
            });
        }
        let key = |row: &conversation::Model| (row.started_at, row.name.clone(), row.agent_id);
        Page {
            total,
            ..page.fetch(app, rows, (Column::StartedAt, Column::Name, Column::AgentId), order, key).await?
        }
    };
    drop(turn);
    let names = agent_names(app, &Vec::from_iter(page.rows.iter().map(|(_, row)| row.agent_id))).await?;
    Ok(page.map(|row| {
        let agent = names.get(&row.agent_id).cloned().unwrap_or_default();
        Conversation::new(row, agent, shows_risk)
    }))
}
