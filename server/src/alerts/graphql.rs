use std::collections::BTreeMap;

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::{Stream, future::try_join_all};
use sea_orm::ColumnTrait;
use watchbill_entity::{
    Id, Timestamp, agent, alert,
    alert_group::{self, Severity},
    feed_entry::{self, Topic},
};

use super::AlertGroupFilter;
use crate::{
    api::{Long, Paged, caller, object, page_cost, related},
    audit::graphql::{Change, subscribe},
    fleet::agents::graphql::Agent,
    paging::PageRequest,
};

object! {
    /// Alerts of one agent and name that came within the correlation window of each other.
    #[graphql(complex)]
    AlertGroup from group: alert_group::Model {
        /// Its id.
        id: Id,
        /// The supervisor that the agent stood under.
        supervisor_id: Id,
        /// What its alerts have in common.
        group_key: String,
        /// Its alerts' name.
        name: String,
        /// The highest among its alerts.
        severity: Severity,
        /// How many alerts it holds.
        alert_count: Long = group.alert_count.into(),
        /// The ids of its latest 100 alerts.
        alert_ids: Vec<Id> = group.alert_ids.0,
        /// The ids of the agents that it concerns.
        affected_agents: Vec<Id> = group.affected_agents.0,
        /// The agent and its latest alert, in a line.
        correlation_summary: String,
        /// When its first alert was received.
        first_alert_at: Timestamp,
        /// When its latest alert was received.
        last_alert_at: Timestamp,
        /// When it was resolved.
        resolved_at: Option<Timestamp>,
        /// When it was opened.
        created_at: Timestamp,
    }
}

#[ComplexObject]
impl AlertGroup {
    /// The agents that it concerns, as they are now.
    async fn agents(&self, ctx: &Context<'_>) -> Result<Vec<Agent>> {
        let agents = self.affected_agents.iter().map(|id| related::<agent::Model, Agent>(ctx, Some(*id)));
        Ok(try_join_all(agents).await?.into_iter().flatten().collect())
    }
}

object! {
    /// One alert, from an event or from a policy's action.
    Alert from alert: alert::Model {
        /// Its id.
        id: Id,
        /// The agent that it concerns.
        agent_id: Id,
        /// How bad it is.
        severity: Severity,
        /// What it says.
        summary: Option<String>,
        /// The labels it came with.
        labels: BTreeMap<String, String> = alert.labels.0,
        /// The policy that raised it.
        policy_id: Option<Id>,
        /// When it was received.
        created_at: Timestamp,
    }
}

/// An alert group being opened, repeated or resolved.
#[derive(SimpleObject)]
#[graphql(complex)]
struct AlertUpdate {
    #[graphql(flatten)]
    change: Change,
}

#[ComplexObject]
impl AlertUpdate {
    /// The group as it is now.
    async fn alert_group(&self, ctx: &Context<'_>) -> Result<Option<AlertGroup>> {
        related::<alert_group::Model, _>(ctx, Some(self.change.subject_id)).await
    }
}

#[derive(Default)]
pub struct AlertQuery;

#[Object]
impl AlertQuery {
    /// One alert group.
    async fn alert_group(&self, ctx: &Context<'_>, id: Id) -> Result<AlertGroup> {
        Ok(caller(ctx).read::<alert_group::Model>(id).await?.into())
    }

    /// Alert groups, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn alert_groups(
        &self,
        ctx: &Context<'_>,
        filter: Option<AlertGroupFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<AlertGroup> {
        Ok(super::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }

    /// The alerts of one group, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn alerts(
        &self,
        ctx: &Context<'_>,
        group_id: Id,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Alert> {
        Ok(super::members(caller(ctx), group_id, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct AlertMutation;

#[Object]
impl AlertMutation {
    /// Resolves an alert group. A later alert opens a new one.
    async fn resolve_alert_group(&self, ctx: &Context<'_>, id: Id) -> Result<AlertGroup> {
        Ok(super::resolve(caller(ctx), id).await?.into())
    }
}

#[derive(Default)]
pub struct AlertSubscription;

#[Subscription]
impl AlertSubscription {
    /// Alert groups in a subtree, after a cursor or from now on. Repeats come at most once a second per group.
    async fn alerts(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<Id>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<AlertUpdate>> + use<>> {
        let wanted = feed_entry::Column::Topic.eq(Topic::AlertGroup);
        subscribe(ctx, supervisor_id, after, wanted, |entry| Ok(AlertUpdate { change: entry.into() })).await
    }
}
