//! The GraphQL API for interventions and their commands.

use std::collections::HashMap;

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::{Stream, StreamExt};
use sea_orm::{EntityTrait, QueryOrder};
use serde_json::{Value, json};
use watchbill_base::{
    api::{Batched, Long, Paged, batched, caller, grouped, in_scope, object, page_cost, referenced, related},
    app::App,
    db,
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, AnyId, ApprovalId, CommandId, Id, InterventionId, PolicyId, SupervisorId, Timestamp, agent,
    command::{self, CommandStatus},
    feed_entry::Topic,
    intervention::{
        self, InterventionOutcome, InterventionStatus, InterventionType, Member, TargetType, Verification,
    },
    kind,
};
use watchbill_fleet::{
    agents::graphql::Agent,
    audit::{
        FeedFilter,
        graphql::{Change, payload_field, subscribe},
    },
};
use watchbill_macros::boxed_resolvers;

use super::{
    CreateInterventionInput, InterventionFilter,
    commands::Executor,
    manual::has_taken_effect,
    related::{OpenOnTarget, Reversal},
};
use crate::{
    alerts::{self, graphql::AlertGroup},
    policies::graphql::Policy,
};

object! {
    /// Something done to an agent, a team, a task or a policy, by a policy or by hand.
    #[graphql(complex)]
    Intervention from intervention: intervention::Model {
        /// Its id.
        id: InterventionId,
        /// The supervisor whose timeout and concurrency limit apply.
        supervisor_id: SupervisorId,
        /// What it does.
        intervention_type: InterventionType,
        /// What kind of thing the target is.
        target_type: TargetType,
        /// The target's id.
        target_id: AnyId,
        /// The target's name at the time.
        target_name: String,
        /// For an action on a team, how far it has got with each member.
        members: Vec<Member> = intervention.members.0,
        /// What to do if it goes wrong. Its approver is shown it.
        rollback_plan: Option<String>,
        /// The action on a team that it is part of.
        parent_id: Option<InterventionId>,
        /// The intervention that it undoes.
        reverts_id: Option<InterventionId>,
        /// Whether a policy started it and no person was asked.
        unattended: bool,
        /// Why it was asked for.
        reason: String,
        /// Its `instance`, its `message` and anything else for the executor.
        action_details: Value = json!(intervention.action_details),
        /// Whether it had to wait for an admin.
        approval_required: bool,
        /// For a policy's, whether it did any good. Null until that is known.
        verification: Option<Verification>,
        /// When that became known.
        verified_at: Option<Timestamp>,
        /// Its policy's effectiveness once it had been counted.
        effectiveness_after: Option<f64>,
        /// The approval that it waited for.
        approval_id: Option<ApprovalId>,
        /// Where it stands.
        status: InterventionStatus,
        /// Who asked for it.
        requested_by: String,
        /// The policy that asked for it.
        policy_id: Option<PolicyId>,
        /// That policy's version at the time.
        policy_version: Option<i32>,
        /// The agent whose event set the policy off.
        event_agent_id: Option<AgentId>,
        /// That event's number.
        event_number: Option<Long> = intervention.event_number.map(Long::from),
        /// Who approved it; null if it needed nobody.
        approved_by: Option<String>,
        /// When they did.
        approved_at: Option<Timestamp>,
        /// When it began executing.
        executed_at: Option<Timestamp>,
        /// When it was completed, failed or rejected.
        completed_at: Option<Timestamp>,
        /// Why it failed or was rejected.
        error_message: Option<String>,
        /// What is known of its effect, once it has executed.
        outcome: Option<InterventionOutcome>,
        /// When it was asked for.
        created_at: Timestamp,
        /// When its status last changed.
        updated_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Intervention {
    /// The agent that it is aimed at.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(
            ctx,
            Some(self.target_id.typed()).filter(|_| self.target_type == TargetType::Agent),
        )
        .await
    }

    /// The agent whose event set it off.
    async fn event_agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, self.event_agent_id).await
    }

    /// Up to ten alert groups that were open when it was asked for, of that agent or else of its target.
    #[graphql(complexity = "10 * child_complexity + 50")]
    async fn alert_groups(&self, ctx: &Context<'_>) -> Result<Vec<AlertGroup>> {
        let open = alerts::open_at(
            caller(ctx),
            self.event_agent_id.unwrap_or(self.target_id.typed()),
            self.created_at,
        )
        .await?;
        Ok(open.into_iter().map(Into::into).collect())
    }

    /// Whether it has taken effect, is of a type that can be undone, and has not been undone yet.
    async fn revertible(&self, ctx: &Context<'_>) -> Result<bool> {
        use intervention::InterventionType::{AgentPause, AgentQuarantine};
        let kind = self.intervention_type;
        if super::core_type(kind).reverse().is_none() || !has_taken_effect(kind, self.status) {
            return Ok(false);
        }
        let held = matches!(kind, AgentPause | AgentQuarantine).then(|| self.target_id.typed());
        let agent = referenced::<agent::Model, agent::Model>(ctx, held).await?;
        let still_holds =
            agent.is_none_or(|agent| if kind == AgentPause { agent.paused } else { agent.quarantined });
        Ok(still_holds && batched::<Reversal>(ctx, self.id).await?.is_none())
    }

    /// Up to ten other interventions on the same target that are waiting or under way.
    #[graphql(complexity = "10 + child_complexity")]
    async fn others(&self, ctx: &Context<'_>) -> Result<Vec<Intervention>> {
        let open = batched::<OpenOnTarget>(ctx, self.target_id).await?.into_iter().flat_map(|open| open.0);
        let mut others = Vec::new();
        for other in open.filter(|other| other.id != self.id).take(10) {
            if in_scope(ctx, Some(other.supervisor_id)).await? {
                others.push(other.into());
            }
        }
        Ok(others)
    }

    /// The policy that asked for it, as of its latest version.
    async fn policy(&self, ctx: &Context<'_>) -> Result<Option<Policy>> {
        crate::policies::graphql::linked_policy(ctx, self.policy_id).await
    }

    /// Its commands, one for each instance that had to act.
    async fn commands(&self, ctx: &Context<'_>) -> Result<Vec<Command>> {
        let Commands(commands) = batched(ctx, self.id).await?.unwrap_or_default();
        Ok(commands.into_iter().map(Command::from).collect())
    }
}

#[derive(Clone, Default)]
struct Commands(Vec<command::Model>);

impl Batched for Commands {
    type Kind = kind::Intervention;

    async fn load(
        app: &App,
        ids: &[InterventionId],
    ) -> watchbill_base::error::Result<HashMap<InterventionId, Self>> {
        let in_order = command::Entity::find().order_by_asc(command::Column::Id);
        let commands = db::find_in(&app.db, in_order, command::Column::InterventionId, ids).await?;
        let by_intervention = grouped(commands, |command| command.intervention_id);
        Ok(by_intervention.into_iter().map(|(id, commands)| (id, Self(commands))).collect())
    }
}

object! {
    /// One step of an intervention, for one instance to perform.
    Command from command: command::Model {
        /// The same on every delivery. Perform each id once.
        id: CommandId,
        /// The intervention that it belongs to.
        intervention_id: InterventionId,
        /// What to do.
        intervention_type: InterventionType,
        /// The instance that is to do it; null while it waits for any.
        instance: Option<String>,
        /// Why.
        reason: String,
        /// The intervention's details, such as a steer's `message`.
        action_details: Value = json!(command.action_details),
        /// Where it stands.
        status: CommandStatus,
        /// What its executor said.
        message: Option<String>,
        /// When it was issued.
        created_at: Timestamp,
        /// When it was first collected.
        delivered_at: Option<Timestamp>,
        /// When it was answered or withdrawn.
        finished_at: Option<Timestamp>,
    }
}

/// An intervention entering a status.
#[derive(SimpleObject)]
#[graphql(complex)]
struct InterventionUpdate {
    #[graphql(flatten)]
    change: Change,
    /// The status that it entered.
    status: InterventionStatus,
}

#[boxed_resolvers]
#[ComplexObject]
impl InterventionUpdate {
    /// The intervention as it is now, which may be further on.
    async fn intervention(&self, ctx: &Context<'_>) -> Result<Option<Intervention>> {
        related::<intervention::Model, _>(ctx, Some(self.change.subject_id.typed())).await
    }
}

#[derive(Default)]
pub struct InterventionQuery;

#[boxed_resolvers]
#[Object]
impl InterventionQuery {
    /// One intervention.
    async fn intervention(&self, ctx: &Context<'_>, id: InterventionId) -> Result<Intervention> {
        Ok(caller(ctx).read::<intervention::Model>(id).await?.into())
    }

    /// Interventions, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn interventions(
        &self,
        ctx: &Context<'_>,
        filter: Option<InterventionFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Intervention> {
        Ok(super::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct InterventionMutation;

#[boxed_resolvers]
#[Object]
impl InterventionMutation {
    /// Asks for an intervention. Restart, terminate and cancel wait for an admin's approval.
    async fn create_intervention(
        &self,
        ctx: &Context<'_>,
        input: CreateInterventionInput,
    ) -> Result<Intervention> {
        Ok(super::create(caller(ctx), input).await?.into())
    }

    /// Stops an action on a team. Members whose commands are out go on to their end.
    async fn abort_intervention(&self, ctx: &Context<'_>, id: InterventionId) -> Result<Intervention> {
        Ok(super::abort(caller(ctx), id).await?.into())
    }

    /// Asks for whatever undoes an intervention, and gives that.
    async fn revert_intervention(
        &self,
        ctx: &Context<'_>,
        id: InterventionId,
        reason: Option<String>,
    ) -> Result<Intervention> {
        Ok(super::revert(caller(ctx), id, reason).await?.into())
    }

    /// Gives a command's result. Only the token that collected it may.
    async fn report_command(
        &self,
        ctx: &Context<'_>,
        id: CommandId,
        ok: bool,
        message: Option<String>,
    ) -> Result<Command> {
        Ok(super::report(caller(ctx), id, ok, message).await?.into())
    }
}

#[derive(Default)]
pub struct InterventionSubscription;

#[Subscription]
impl InterventionSubscription {
    /// Every status that interventions in a subtree enter, after a cursor or from now on.
    async fn intervention_status(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        #[graphql(desc = "Only this intervention.")] intervention_id: Option<InterventionId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<InterventionUpdate>> + use<>> {
        let wanted =
            FeedFilter { topic: Some(Topic::Intervention), subject_id: intervention_id.map(Id::untyped) };
        subscribe(ctx, supervisor_id, after, wanted, |entry| {
            Ok(InterventionUpdate { change: entry.into(), status: payload_field(entry, "status")? })
        })
        .await
    }

    /// The commands for one instance of an agent. One that gets no result in 30 s comes again.
    async fn commands(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent's name.")] agent: String,
        instance: Option<String>,
    ) -> Result<impl Stream<Item = Result<Command>> + use<>> {
        let executor = Executor::connect(ctx.data_unchecked(), caller(ctx), &agent, instance).await?;
        Ok(executor.into_stream().map(|command| Ok(command?.into())))
    }
}
