//! The GraphQL API for alert groups, firings, alerts and silences.

use std::collections::BTreeMap;

use async_graphql::{ComplexObject, Context, Object, OutputType, Result, SimpleObject, Subscription};
use futures_util::{Stream, future::try_join_all};
use watchbill_base::{
    api::{Long, Paged, Relatives, caller, object, page_cost, related},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, AlertGroupId, AlertId, AnyId, Escalation, FiringId, PolicyId, SilenceId, SupervisorId, TeamId,
    Timestamp, agent, alert,
    alert_group::{self, Severity},
    feed_entry::Topic,
    firing, kind, silence, supervisor, team,
};
use watchbill_fleet::{
    agents::graphql::Agent,
    audit::graphql::{Change, subscribe},
    supervisors::graphql::Supervisor,
    teams::graphql::Team,
};
use watchbill_macros::boxed_resolvers;

use super::{
    AlertGroupFilter,
    silences::{self, CreateSilenceInput},
};
use crate::policies::graphql::Policy;

object! {
    /// Alerts of one name, from one agent or team, that came within the correlation window of each other.
    #[graphql(complex)]
    AlertGroup from group: alert_group::Model {
        /// Its id.
        id: AlertGroupId,
        /// The supervisor that it arose under.
        supervisor_id: SupervisorId,
        /// The team that its agents were in.
        team_id: Option<TeamId>,
        /// What its alerts have in common.
        group_key: String,
        /// Its alerts' name.
        name: String,
        /// The highest among its alerts.
        severity: Severity,
        /// How many alerts it has had, repeats included.
        alert_count: Long = group.alert_count.into(),
        /// The ids of its latest 100 alerts.
        alert_ids: Vec<AlertId> = group.alert_ids.0,
        /// The ids of the agents that it concerns.
        affected_agents: Vec<AgentId> = group.affected_agents.0,
        /// Whom it affects, and its latest alert, in a line.
        correlation_summary: String,
        /// When its first alert was received.
        first_alert_at: Timestamp,
        /// When its latest alert was received.
        last_alert_at: Timestamp,
        /// Who is on it, which stops its escalation.
        acknowledged_by: Option<String>,
        /// When they said so.
        acknowledged_at: Option<Timestamp>,
        /// How far up it has gone.
        escalation: Option<Escalation> = group.escalation.map(|escalation| escalation.0),
        /// When it goes up a level, unless it is acknowledged.
        escalates_at: Option<Timestamp>,
        /// Set while all of its alerts are silenced.
        silenced_until: Option<Timestamp>,
        /// Whether it came back soon after recovering. It then resolves only once it has stayed quiet.
        flapping: bool,
        /// Set while all of its alerts have recovered.
        recovered_at: Option<Timestamp>,
        /// Who resolved it, or reported its recovery.
        resolved_by: Option<String>,
        /// When it was resolved.
        resolved_at: Option<Timestamp>,
        /// When it was opened.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl AlertGroup {
    /// The supervisor that it arose under.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// The team that its agents were in, unless that has been deleted.
    async fn team(&self, ctx: &Context<'_>) -> Result<Option<Team>> {
        related::<team::Model, _>(ctx, self.team_id).await
    }

    /// The agents that it concerns, as they are now.
    async fn agents(&self, ctx: &Context<'_>) -> Result<Vec<Agent>> {
        let agents = self.affected_agents.iter().map(|id| related::<agent::Model, Agent>(ctx, Some(*id)));
        Ok(try_join_all(agents).await?.into_iter().flatten().collect())
    }
}

object! {
    /// One alert, from an event, a policy's action or monitoring.
    #[graphql(complex)]
    Alert from alert: alert::Model {
        /// Its id.
        id: AlertId,
        /// The agent that it concerns; null if it is about a task or a supervisor.
        agent_id: Option<AgentId>,
        /// How bad it is.
        severity: Severity,
        /// What it says.
        summary: Option<String>,
        /// The labels it came with.
        labels: BTreeMap<String, String> = alert.labels.0,
        /// The conversation of the event that it was raised on.
        conversation: Option<String>,
        /// That event's place among its agent's events.
        event_number: Option<Long> = alert.event_number.map(Long::from),
        /// The policy that raised it.
        policy_id: Option<PolicyId>,
        /// When it was received.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Alert {
    /// The policy that raised it.
    async fn policy(&self, ctx: &Context<'_>) -> Result<Option<Policy>> {
        crate::policies::graphql::linked_policy(ctx, self.policy_id).await
    }

    #[graphql(flatten)]
    async fn relatives(&self) -> Relatives<kind::Alert> {
        Relatives(self.id)
    }
    /// The agent that it concerns.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, self.agent_id).await
    }
}

object! {
    /// One distinct alert of a group, however often it has repeated.
    #[graphql(complex)]
    Firing from firing: firing::Model {
        /// Its id.
        id: FiringId,
        /// The agent, task or supervisor that it is about.
        subject_id: AnyId,
        /// The labels that tell it from the subject's others.
        labels: BTreeMap<String, String> = firing.labels.0,
        /// How often it has come.
        count: Long = firing.count.into(),
        /// When it first came.
        first_at: Timestamp,
        /// When it last came.
        last_at: Timestamp,
        /// When it ended.
        recovered_at: Option<Timestamp>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Firing {
    /// The agent that it is about.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.subject_id.typed())).await
    }
}

object! {
    /// A time during which some alerts tell nobody and do not escalate.
    #[graphql(complex)]
    Silence from silence: silence::Model {
        /// Its id.
        id: SilenceId,
        /// It covers this supervisor's subtree.
        supervisor_id: SupervisorId,
        /// Only alerts of this name.
        alert_name: Option<String>,
        /// Only this agent's.
        agent_id: Option<AgentId>,
        /// Only those of this team's members.
        team_id: Option<TeamId>,
        /// Only alerts that have all of these.
        labels: BTreeMap<String, String> = silence.labels.0,
        /// Why.
        reason: String,
        /// When it starts.
        starts_at: Timestamp,
        /// When it ends.
        expires_at: Timestamp,
        /// Who made it.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Silence {
    /// The supervisor whose subtree it covers.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// The one agent that it covers.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, self.agent_id).await
    }

    /// The one team that it covers.
    async fn team(&self, ctx: &Context<'_>) -> Result<Option<Team>> {
        related::<team::Model, _>(ctx, self.team_id).await
    }
}

/// An alert group being opened, repeated, acknowledged, escalated, silenced, unsilenced or resolved.
#[derive(SimpleObject)]
#[graphql(complex)]
struct AlertUpdate {
    #[graphql(flatten)]
    change: Change,
}

#[boxed_resolvers]
#[ComplexObject]
impl AlertUpdate {
    /// The group as it is now.
    async fn alert_group(&self, ctx: &Context<'_>) -> Result<Option<AlertGroup>> {
        related::<alert_group::Model, _>(ctx, Some(self.change.subject_id.typed())).await
    }
}

#[derive(Default)]
pub struct AlertQuery;

#[boxed_resolvers]
#[Object]
impl AlertQuery {
    /// One alert group.
    async fn alert_group(&self, ctx: &Context<'_>, id: AlertGroupId) -> Result<AlertGroup> {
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

    /// The distinct alerts of one group, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn firings(
        &self,
        ctx: &Context<'_>,
        group_id: AlertGroupId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Firing> {
        Ok(super::firings(caller(ctx), group_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The silences in and over a subtree, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn silences(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        expired: Option<bool>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Silence> {
        Ok(silences::list(caller(ctx), supervisor_id, expired, PageRequest { first, after })
            .await?
            .into_connection())
    }

    /// The latest 100 alerts of one group, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn alerts(
        &self,
        ctx: &Context<'_>,
        group_id: AlertGroupId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Alert> {
        Ok(super::list_alerts(caller(ctx), group_id, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct AlertMutation;

#[boxed_resolvers]
#[Object]
impl AlertMutation {
    /// Says that you are on it, which stops its escalation.
    async fn acknowledge_alert_group(&self, ctx: &Context<'_>, id: AlertGroupId) -> Result<AlertGroup> {
        Ok(super::acknowledge(caller(ctx), id).await?.into())
    }

    /// Takes an alert group up one level, and tells the people there.
    async fn escalate_alert_group(
        &self,
        ctx: &Context<'_>,
        id: AlertGroupId,
        reason: Option<String>,
        #[graphql(desc = "The level at which you saw it. If it has gone higher since, this is a CONFLICT.")]
        from_level: Option<u32>,
    ) -> Result<AlertGroup> {
        Ok(super::escalate_by_hand(caller(ctx), id, reason, from_level).await?.into())
    }

    /// Silences alerts for a time. Those still open when it ends are announced then.
    async fn create_silence(&self, ctx: &Context<'_>, input: CreateSilenceInput) -> Result<Silence> {
        Ok(silences::create(caller(ctx), input).await?.into())
    }

    /// Has a silence expire now.
    async fn end_silence(&self, ctx: &Context<'_>, id: SilenceId) -> Result<Silence> {
        Ok(silences::end(caller(ctx), id).await?.into())
    }

    /// Resolves an alert group. A later alert opens a new one.
    async fn resolve_alert_group(&self, ctx: &Context<'_>, id: AlertGroupId) -> Result<AlertGroup> {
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
        supervisor_id: Option<SupervisorId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<AlertUpdate>> + use<>> {
        let wanted = Topic::AlertGroup.into();
        subscribe(ctx, supervisor_id, after, wanted, |entry| Ok(AlertUpdate { change: entry.into() })).await
    }
}
