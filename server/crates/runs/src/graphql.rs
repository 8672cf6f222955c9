//! GraphQL queries, mutations and subscriptions for runs.

use async_graphql::{ComplexObject, Context, Object, Result, Subscription};
use futures_util::{Stream, TryStreamExt};
use watchbill_base::{
    api::{Paged, batched, caller, page_cost, related},
    paging::PageRequest,
};
use watchbill_entity::{RunId, run_step::Enactment, supervisor};
use watchbill_fleet::supervisors::graphql::Supervisor;
use watchbill_macros::boxed_resolvers;

use super::{
    Runner, StartRunInput,
    details::{Details, PartialResult, RunResult, RunStep},
    updates::{self, RunUpdate},
    view::{Run, RunFilter},
};

/// The query complexity charged for a field that reads a run's journal.
const JOURNAL_COST: usize = 100;

async fn details<'a>(ctx: &Context<'_>, run: &'a Run) -> Result<&'a Details> {
    Ok(ctx.data::<Runner>()?.details(caller(ctx), run).await?)
}

#[boxed_resolvers]
#[ComplexObject]
impl Run {
    /// The run before it in its conversation.
    async fn continues_id(&self, ctx: &Context<'_>) -> Result<Option<RunId>> {
        let runs = batched::<super::view::RunsOfConversation>(ctx, self.conversation_id).await?;
        Ok(runs.and_then(|runs| runs.0.into_iter().filter(|id| *id < self.id).max()))
    }
    /// The supervisor that was asked.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// Its journal, in the order in which the steps began. `parentId` makes it a tree.
    #[graphql(complexity = "JOURNAL_COST + child_complexity")]
    async fn steps(&self, ctx: &Context<'_>) -> Result<&[RunStep]> {
        Ok(&details(ctx, self).await?.steps)
    }

    /// How it came out; null until it has ended.
    #[graphql(complexity = "JOURNAL_COST + child_complexity")]
    async fn result(&self, ctx: &Context<'_>) -> Result<Option<&RunResult>> {
        Ok(details(ctx, self).await?.result.as_ref())
    }

    /// Which policy did what, and in which phase.
    #[graphql(complexity = "JOURNAL_COST + child_complexity")]
    async fn enactments(&self, ctx: &Context<'_>) -> Result<&[Enactment]> {
        Ok(&details(ctx, self).await?.enactments)
    }

    /// What was left out or cut, and what looks wrongly set up.
    #[graphql(complexity = "JOURNAL_COST")]
    async fn warnings(&self, ctx: &Context<'_>) -> Result<&[String]> {
        Ok(&details(ctx, self).await?.warnings)
    }

    /// What it has got so far, unless it has completed or is sealed. Empty for viewers.
    #[graphql(complexity = "JOURNAL_COST + child_complexity")]
    async fn partial_results(&self, ctx: &Context<'_>) -> Result<&[PartialResult]> {
        Ok(&details(ctx, self).await?.partial_results)
    }
}

#[derive(Default)]
pub struct RunQuery;

#[boxed_resolvers]
#[Object]
impl RunQuery {
    /// One run.
    async fn run(&self, ctx: &Context<'_>, id: RunId) -> Result<Run> {
        Ok(ctx.data::<Runner>()?.get(caller(ctx), id).await?)
    }

    /// Runs, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn runs(
        &self,
        ctx: &Context<'_>,
        filter: Option<RunFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Run> {
        let page = PageRequest { first, after };
        Ok(ctx.data::<Runner>()?.list(caller(ctx), filter.unwrap_or_default(), page).await?.into_connection())
    }
}

#[derive(Default)]
pub struct RunMutation;

#[boxed_resolvers]
#[Object]
impl RunMutation {
    /// Starts a run, and answers at once. Follow it with `runUpdates`.
    async fn start_run(&self, ctx: &Context<'_>, input: StartRunInput) -> Result<Run> {
        let runner = ctx.data::<Runner>()?;
        Ok(runner.show(caller(ctx), runner.start(caller(ctx), input).await?.0).await?)
    }

    /// Ends a run's whole tree, and voids its approvals and tasks. A tool call under way is left to finish.
    async fn cancel_run(&self, ctx: &Context<'_>, id: RunId) -> Result<Run> {
        let runner = ctx.data::<Runner>()?;
        Ok(runner.show(caller(ctx), runner.cancel(caller(ctx), id).await?).await?)
    }
}

#[derive(Default)]
pub struct RunSubscription;

#[Subscription]
impl RunSubscription {
    /// A run's changes, from its start or after a cursor. It completes when the run ends.
    async fn run_updates(
        &self,
        ctx: &Context<'_>,
        id: RunId,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<RunUpdate>> + use<>> {
        Ok(updates::follow(caller(ctx), id, after).await?.map_err(Into::into))
    }
}
