//! GraphQL types, resolvers and the subscription for approvals.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::Stream;
use serde_json::Value;
use watchbill_base::{
    api::{Long, Paged, caller, editor, object, page_cost, related},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, AnyId, ApprovalId, Escalation, RunId, SupervisorId, TaskId, Timestamp, agent,
    approval::{self, ApprovalKind, ApprovalStatus, Holder, Vote},
    feed_entry::Topic,
    intervention,
    plan::PlanReview,
    proposal,
    user::Role,
};
use watchbill_fleet::{
    agents::graphql::Agent,
    approvals::{self, ApprovalFilter, allowances, attention, quorum},
    audit::graphql::{Change, payload_field, subscribe},
};
use watchbill_macros::boxed_resolvers;
use watchbill_policy::ApproverRole;
use watchbill_supervision::{interventions::graphql::Intervention, policies::report::Proposal};

use super::{Choice, DecisionInput};
use crate::{
    Pipeline,
    conversations::timeline::{self, TimelineEntry},
};

object! {
    /// A question to a person about one exact thing.
    #[graphql(complex)]
    Approval from approval: approval::Model {
        /// Its id.
        id: ApprovalId,
        /// What kind of thing it is about.
        kind: ApprovalKind,
        #[graphql(skip)]
        row: approval::Model = approval.clone(),
        /// The id of the intervention, the proposal, the cycle or the run's step; for a call, the agent's.
        subject_id: AnyId,
        /// Deciding it needs scope over this supervisor; null is the whole server.
        supervisor_id: Option<SupervisorId>,
        /// The agent that it concerns.
        agent_id: Option<AgentId>,
        /// The run that waits for it.
        run_id: Option<RunId>,
        /// In a run, who handed the work down to whom.
        agent_path: Vec<String> = approval.agent_path.0,
        /// What would be done, in a line.
        summary: String,

        /// For a ranked set, the tasks that approving it queued.
        queued_task_ids: Vec<TaskId> = approval.work.map(|work| work.0.queued).unwrap_or_default(),
        /// Who asks.
        requested_by: String,
        /// Where it stands.
        status: ApprovalStatus,
        /// Whether it was rejected by its deadline rather than by a person.
        expired: bool,
        /// Whether it is REJECTED because its call was taken back, or denied while it waited.
        withdrawn: bool,
        /// Its deadline.
        expires_at: Timestamp,
        /// How far up it has gone.
        escalation: Option<Escalation> = approval.escalation.map(|escalation| escalation.0),
        /// Who is on it, which stops it going further.
        acknowledged_by: Option<String>,
        /// Who decided it.
        decided_by: Option<String>,
        /// When they did.
        decided_at: Option<Timestamp>,
        /// What they said.
        comment: Option<String>,
        /// When it was asked.
        created_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Approval {
    /// The agent that it concerns.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, self.agent_id).await
    }

    /// The intervention that it is about.
    async fn intervention(&self, ctx: &Context<'_>) -> Result<Option<Intervention>> {
        related::<intervention::Model, _>(
            ctx,
            (self.kind == ApprovalKind::Intervention).then_some(self.subject_id.typed()),
        )
        .await
    }

    /// Why it is asked for.
    async fn reason(&self, ctx: &Context<'_>) -> String {
        caller(ctx).view(self.row.clone()).reason
    }

    /// The values that made the policy match, and the action's details. Viewers get no arguments.
    async fn evidence(&self, ctx: &Context<'_>) -> Vec<String> {
        caller(ctx).view(self.row.clone()).evidence.0
    }

    /// The call or dispatch that it is about.
    async fn call(&self, ctx: &Context<'_>) -> Option<HeldCall> {
        caller(ctx).view(self.row.clone()).held_call.map(|call| call.0.into())
    }

    /// The last messages, calls and results in the conversation before its call, oldest first. Long ones are cut short.
    #[graphql(complexity = "50 + child_complexity")]
    async fn last_turns(&self, ctx: &Context<'_>) -> Result<Vec<TimelineEntry>> {
        let Some((agent_id, call)) = self.agent_id.zip(self.row.held_call.as_ref()) else {
            return Ok(Vec::new());
        };
        Ok(timeline::last_turns(ctx.data::<Pipeline>()?, caller(ctx), agent_id, call).await?)
    }

    /// The plan that it is about. Null for viewers.
    async fn plan(&self, ctx: &Context<'_>) -> Option<PlanReview> {
        caller(ctx).view(self.row.clone()).plan.map(|review| review.0)
    }

    /// The change to a policy that it is about.
    async fn proposal(&self, ctx: &Context<'_>) -> Result<Option<Proposal>> {
        related::<proposal::Model, _>(
            ctx,
            (self.kind == ApprovalKind::Proposal).then_some(self.subject_id.typed()),
        )
        .await
    }

    /// Exactly what approving with these terms as `allowSimilar` would cover. An error says why it cannot be given.
    async fn allowance_preview(
        &self,
        ctx: &Context<'_>,
        terms: approval::AllowanceTerms,
        #[graphql(desc = "The arguments, if you are about to edit them.")] args: Option<Value>,
    ) -> Result<Option<String>> {
        let mut row = self.row.clone();
        row.held_call.iter_mut().for_each(|call| call.edited_args = args.clone().or(call.edited_args.take()));
        let row = caller(ctx).view(row);
        Ok(Some(allowances::describe(allowances::check(&row, &terms)?, &terms)))
    }

    /// Whether its call is one that `allowSimilar` can go with.
    async fn can_allow_similar(&self) -> bool {
        allowances::check(&self.row, &approval::AllowanceTerms::default()).is_ok()
    }

    /// The leave that its approver gave for later calls like it.
    async fn allowance(&self, ctx: &Context<'_>) -> Option<Allowance> {
        let call = caller(ctx).view(self.row.clone()).held_call?.0;
        let approval::Allowance { terms, expires_at, uses, ended_by, .. } = call.allowance.clone()?;
        let is_in_force = self.row.allows_until.is_some_and(|end| end > caller(ctx).app.clock.now());
        Some(Allowance {
            description: allowances::describe(&call, &terms),
            terms,
            expires_at,
            uses,
            ended_by,
            is_in_force,
        })
    }

    /// Why the caller's yes would not count for this call, though they may reject it.
    async fn cannot_approve_because(&self, ctx: &Context<'_>) -> Option<String> {
        let call = self.row.held_call.as_ref().filter(|_| self.status == ApprovalStatus::Pending)?;
        quorum::vote(caller(ctx), call, None).err().map(|refusal| refusal.message)
    }

    /// Whether the caller has the rights to decide it.
    async fn can_decide(&self, ctx: &Context<'_>) -> bool {
        caller(ctx).can_approve && caller(ctx).require(super::permission_to_decide(self.kind)).is_ok()
    }
}

object! {
    /// A tool call that waits, or waited, for a person.
    HeldCall from call: approval::HeldCall {
        /// Who must approve. All of them must be met.
        demands: Vec<Demand> = (0..call.demands.len()).map(|place| (&call, place).into()).collect(),
        /// Pass it as `basedOn`, so that your yes cannot fall on an edit that you have not seen.
        edit_version: EditVersion = call.edit_version(),
        /// What became of it once it was approved. Null until the agent has come for its answer.
        ending: Option<approval::CallEnding>,
/// The agent's id for it.
        check_id: String,
        /// The check's place among the agent's events.
        event_number: Long = call.event_number.into(),
        /// The job that it belongs to.
        conversation: Option<String>,
        /// The tool's name.
        tool: String,
        /// What the agent asked to call it with, masked as it is stored. Null for viewers.
        args: Option<Value>,
        /// What an approver changed that to. Null for viewers.
        edited_args: Option<Value>,
        /// Who did.
        edited_by: Option<String>,
        /// The policies that hold it.
        policies: Vec<Holder>,
        /// Who has said yes to it, as it now stands.
        votes: Vec<Vote>,
    }
}

/// An approver's leave for later calls like the one that they approved.
#[derive(SimpleObject)]
pub struct Allowance {
    /// Exactly what it covers. Viewers get no values.
    description: String,
    /// The same, as data.
    terms: approval::AllowanceTerms,
    /// When it runs out.
    expires_at: Timestamp,
    /// How many calls it has let through.
    uses: u32,
    /// Who ended it early.
    ended_by: Option<String>,
    /// Whether it would let a call through now.
    is_in_force: bool,
}

/// A group that may approve too, once a call has waited.
#[derive(SimpleObject)]
pub struct NextApprovers {
    /// The group.
    group: String,
    /// How long after the approval's `createdAt`.
    after_seconds: Long,
    /// Whether that has passed.
    reached: bool,
}

/// Who must say yes to a held call.
#[derive(SimpleObject)]
pub struct Demand {
    /// The least role.
    role: Role,
    /// The group that they must be in.
    group: Option<String>,
    /// How many different users.
    quorum: u32,
    /// Whether whoever made the check, or its token, may be one.
    allow_self: bool,
    /// The groups that it goes to if it waits.
    then: Vec<NextApprovers>,
    /// How many have so far.
    approvals: usize,
}

impl From<(&approval::HeldCall, usize)> for Demand {
    fn from((call, place): (&approval::HeldCall, usize)) -> Self {
        let watchbill_policy::Demand { role, group, quorum, allow_self, then } = call.demands[place].clone();
        let next = |watchbill_policy::NextApprovers { after_seconds, group }| NextApprovers {
            group,
            after_seconds: Long(after_seconds),
            reached: call.waited_seconds >= Some(after_seconds),
        };
        let then = then.into_iter().map(next).collect();
        let role = if role == ApproverRole::Admin { Role::Admin } else { Role::Operator };
        Self { role, group, quorum, allow_self, then, approvals: quorum::votes_for(call, place) }
    }
}

/// An approval being requested, voted on, approved, rejected, expired, withdrawn or used.
#[derive(SimpleObject)]
#[graphql(complex)]
struct ApprovalUpdate {
    #[graphql(flatten)]
    change: Change,
    /// Its status just after this change.
    status: ApprovalStatus,
}

#[boxed_resolvers]
#[ComplexObject]
impl ApprovalUpdate {
    /// The approval as it is now.
    async fn approval(&self, ctx: &Context<'_>) -> Result<Option<Approval>> {
        related::<approval::Model, _>(ctx, Some(self.change.subject_id.typed())).await
    }
}

#[derive(Default)]
pub struct InboxQuery;

#[boxed_resolvers]
#[Object]
impl InboxQuery {
    /// One approval.
    async fn approval(&self, ctx: &Context<'_>, id: ApprovalId) -> Result<Approval> {
        Ok(caller(ctx).read::<approval::Model>(id).await?.into())
    }

    /// Approvals: most urgent first when filtered to PENDING alone, and otherwise newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn approvals(
        &self,
        ctx: &Context<'_>,
        filter: Option<ApprovalFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Approval> {
        Ok(approvals::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct InboxMutation;

#[boxed_resolvers]
#[Object]
impl InboxMutation {
    /// Says yes. It stays PENDING while a held call needs more approvers. If someone else decided
    /// first, the CONFLICT error says who.
    #[expect(clippy::too_many_arguments, reason = "they are the field's")]
    async fn approve(
        &self,
        ctx: &Context<'_>,
        approval_id: ApprovalId,
        comment: Option<String>,
        #[graphql(
            desc = "The arguments to let a held call have, which voids earlier votes; the parts of a plan to replace, in snake_case; or `{tasks: [ids]}`, the part of a ranked set to queue."
        )]
        args: Option<Value>,
        #[graphql(
            default,
            desc = "Confirms `args` that add or drop a key of a held call, or change a value's type."
        )]
        reshape: bool,
        based_on: Option<EditVersion>,
        #[graphql(
            desc = "Also allows later calls like this one in its conversation. See `allowancePreview`."
        )]
        allow_similar: Option<approval::AllowanceTerms>,
    ) -> Result<Approval> {
        let input = DecisionInput { comment, args, reshape, allow_similar };
        Ok(super::decide(
            ctx.data::<Pipeline>()?,
            &editor(ctx, based_on),
            approval_id,
            Choice::Approve,
            input,
        )
        .await?
        .into())
    }

    /// Ends an approval's allowance, so that later calls are held again.
    async fn end_allowance(&self, ctx: &Context<'_>, approval_id: ApprovalId) -> Result<Approval> {
        Ok(allowances::end(caller(ctx), approval_id).await?.into())
    }

    /// Says that you are on it, which stops its escalation. It still expires.
    async fn acknowledge_approval(&self, ctx: &Context<'_>, id: ApprovalId) -> Result<Approval> {
        Ok(attention::acknowledge(caller(ctx), id).await?.into())
    }

    /// Takes a pending approval up one level, and tells the people there.
    async fn escalate_approval(
        &self,
        ctx: &Context<'_>,
        id: ApprovalId,
        reason: Option<String>,
        #[graphql(desc = "The level at which you saw it. If it has gone higher since, this is a CONFLICT.")]
        from_level: Option<u32>,
    ) -> Result<Approval> {
        Ok(attention::escalate_by_hand(caller(ctx), id, reason, from_level).await?.into())
    }

    /// Says no; an agent is told the comment. If someone else decided first, the CONFLICT error says who.
    async fn reject(
        &self,
        ctx: &Context<'_>,
        approval_id: ApprovalId,
        comment: Option<String>,
    ) -> Result<Approval> {
        let input = DecisionInput { comment, ..DecisionInput::default() };
        Ok(super::decide(ctx.data::<Pipeline>()?, caller(ctx), approval_id, Choice::Reject, input)
            .await?
            .into())
    }
}

#[derive(Default)]
pub struct InboxSubscription;

#[Subscription]
impl InboxSubscription {
    /// Approvals in a subtree as they are asked and decided, after a cursor or from now on.
    async fn approvals(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<ApprovalUpdate>> + use<>> {
        subscribe(ctx, supervisor_id, after, Topic::Approval.into(), |entry| {
            Ok(ApprovalUpdate { change: entry.into(), status: payload_field(entry, "status")? })
        })
        .await
    }
}
