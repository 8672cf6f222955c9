//! Which conversations to list.

use async_graphql::InputObject;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DbBackend, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait},
};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    error::{Error, Result},
};
use watchbill_entity::{
    SupervisorId, Timestamp, agent,
    conversation::{Column, ConversationOutcome, Entity},
};
use watchbill_fleet::agents;
use watchbill_pipeline::gate::graphql::Verdict;

/// Which conversations to list.
#[derive(Clone, Default, Deserialize, InputObject)]
pub struct ConversationFilter {
    /// Only those of agents in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only those of the agent with this name.
    pub agent: Option<String>,
    /// Only those with exactly this name.
    #[serde(rename = "id")]
    pub name: Option<String>,
    /// Only those with this label, as `key=value`, or as `key` for any value.
    pub label: Option<String>,
    /// Only those with this outcome.
    pub outcome: Option<ConversationOutcome>,
    /// Only those that have an outcome, or only those that have none.
    pub has_outcome: Option<bool>,
    /// DENY is those with a check that was denied at once, PENDING those with one that was held, and ALLOW the rest.
    pub verdict: Option<Verdict>,
    /// Only those that cost at least this much.
    pub min_cost: Option<f64>,
    /// Only those that cost at most this much.
    pub max_cost: Option<f64>,
    /// Only those that started at this time or later.
    pub from: Option<Timestamp>,
    /// Only those that started before this time.
    pub to: Option<Timestamp>,
    /// Lists the oldest first.
    pub oldest_first: Option<bool>,
    /// The review queue: only those with a risk and no outcome, the riskiest first.
    pub to_review: Option<bool>,
}

impl ConversationFilter {
    pub(super) async fn select(&self, caller: &Caller) -> Result<Select<Entity>> {
        let subtree = caller.subtree(Permission::Read, self.supervisor_id).await?;
        let members = agent::Entity::find()
            .select_only()
            .column(agent::Column::Id)
            .filter(subtree.holds(agent::Column::SupervisorId));
        let agent_id = match &self.agent {
            Some(name) => Some(agents::get(caller, name).await?.id),
            None => None,
        };
        let name = self.name.clone().map(|name| caller.app.config.limits.name("id", name)).transpose()?;
        let label = self
            .label
            .as_deref()
            .map(|label| has_label(caller.app.db.get_database_backend(), label))
            .transpose()?;
        let billionths = |cost: f64| (cost * 1e9).round() as i64;
        let verdict = self.verdict.map(|verdict| match verdict {
            Verdict::Deny => Column::Denied.gt(0),
            Verdict::Pending => Column::Held.gt(0),
            Verdict::Allow => Column::Denied.eq(0).and(Column::Held.eq(0)),
        });
        let conditions = [
            subtree.0.map(|_| Column::AgentId.in_subquery(members.into_query())),
            agent_id.map(|id| Column::AgentId.eq(id)),
            name.map(|name| Column::Name.eq(name)),
            label,
            self.outcome.map(|outcome| Column::Outcome.eq(outcome)),
            self.has_outcome
                .map(|has| if has { Column::Outcome.is_not_null() } else { Column::Outcome.is_null() }),
            verdict,
            self.min_cost.map(|cost| Column::CostBillionths.gte(billionths(cost))),
            self.max_cost.map(|cost| Column::CostBillionths.lte(billionths(cost))),
        ];
        let in_range = Entity::find().filter(db::in_time_range(Column::StartedAt, self.from, self.to));
        Ok(conditions.into_iter().flatten().fold(in_range, QueryFilter::filter))
    }
}

fn has_label(backend: DbBackend, label: &str) -> Result<Expr> {
    if label.contains('\0') {
        return Err(Error::invalid("label", "must not contain a NUL character"));
    }
    let (key, value) = label.split_once('=').map_or((label, None), |(key, value)| (key, Some(value.trim())));
    let stored = Expr::cust_with_values(
        match backend {
            DbBackend::Postgres => "(labels::json ->> $1)",
            _ => "(SELECT value FROM json_each(labels) WHERE key = ?)",
        },
        [key.trim()],
    );
    Ok(match value {
        Some(value) => stored.eq(value),
        None => stored.is_not_null(),
    })
}
