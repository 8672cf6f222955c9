use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::Stream;
use sea_orm::ColumnTrait;
use watchbill_entity::{
    Id, Timestamp, agent,
    approval::{self, ApprovalKind, ApprovalStatus},
    feed_entry::{self, Topic},
    intervention,
};

use crate::{
    api::{Paged, caller, object, page_cost, related},
    approvals::{self, Answer, ApprovalFilter},
    audit::graphql::{Change, field_then, subscribe},
    fleet::agents::graphql::Agent,
    interventions::graphql::Intervention,
    paging::PageRequest,
};

object! {
    /// A question to a person about one exact thing.
    #[graphql(complex)]
    Approval from approval: approval::Model {
        /// Its id.
        id: Id,
        /// What kind of thing it is about.
        kind: ApprovalKind,
        /// That thing's id.
        subject_id: Id,
        /// Deciding it needs scope over this supervisor.
        supervisor_id: Id,
        /// The agent that it concerns.
        agent_id: Option<Id>,
        /// What would be done, in a line.
        summary: String,
        /// Why it is asked for.
        reason: String,
        /// The values that made the policy match, and the action's details.
        evidence: Vec<String> = approval.evidence.0,
        /// Who asks.
        requested_by: String,
        /// Where it stands.
        status: ApprovalStatus,
        /// Whether it was rejected by its deadline rather than by a person.
        expired: bool,
        /// Its deadline.
        expires_at: Timestamp,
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
            (self.kind == ApprovalKind::Intervention).then_some(self.subject_id),
        )
        .await
    }

    /// Whether the caller has the rights to decide it.
    async fn can_decide(&self, ctx: &Context<'_>) -> bool {
        caller(ctx).can_approve && caller(ctx).require(super::permission_to_decide(self.kind)).is_ok()
    }
}

/// An approval being requested, approved, rejected or expired.
#[derive(SimpleObject)]
#[graphql(complex)]
struct ApprovalUpdate {
    #[graphql(flatten)]
    change: Change,
    /// Its status just after this change.
    status: ApprovalStatus,
}

#[ComplexObject]
impl ApprovalUpdate {
    /// The approval as it is now.
    async fn approval(&self, ctx: &Context<'_>) -> Result<Option<Approval>> {
        related::<approval::Model, _>(ctx, Some(self.change.subject_id)).await
    }
}

#[derive(Default)]
pub struct InboxQuery;

#[Object]
impl InboxQuery {
    /// One approval.
    async fn approval(&self, ctx: &Context<'_>, id: Id) -> Result<Approval> {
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

#[Object]
impl InboxMutation {
    /// Says yes. If someone else decided first, the CONFLICT error says who.
    async fn approve(&self, ctx: &Context<'_>, approval_id: Id, comment: Option<String>) -> Result<Approval> {
        Ok(super::decide(caller(ctx), approval_id, Answer::Approve { comment }).await?.into())
    }

    /// Says no. If someone else decided first, the CONFLICT error says who.
    async fn reject(&self, ctx: &Context<'_>, approval_id: Id, comment: Option<String>) -> Result<Approval> {
        Ok(super::decide(caller(ctx), approval_id, Answer::Reject { comment }).await?.into())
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
        supervisor_id: Option<Id>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<ApprovalUpdate>> + use<>> {
        subscribe(ctx, supervisor_id, after, feed_entry::Column::Topic.eq(Topic::Approval), |entry| {
            Ok(ApprovalUpdate { change: entry.into(), status: field_then(entry, "status")? })
        })
        .await
    }
}
