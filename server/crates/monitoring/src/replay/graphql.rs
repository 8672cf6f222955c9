//! GraphQL resolvers for backtests and the evaluation log.

use std::time::{Duration, Instant};

use async_graphql::{Context, Object, Result, SimpleObject, Subscription};
use futures_util::Stream;
use watchbill_base::{
    api::{Long, Paged, caller, page_cost},
    paging::PageRequest,
};
use watchbill_entity::PolicyId;
use watchbill_macros::boxed_resolvers;
use watchbill_pipeline::{Pipeline, graphql::Event};
use watchbill_supervision::policies::{
    graphql::Simulation,
    report::{BacktestReport, OutcomeCounts},
};

use super::{
    BacktestInput, Backtests,
    log::{self, Counts, EvaluationFilter},
};

const UPDATE_EVERY: Duration = Duration::from_millis(200);

/// A backtest under way.
#[derive(SimpleObject)]
struct BacktestUpdate {
    /// From 0 to 1.
    progress: f64,
    /// Whether this is the last update, and the report is whole.
    done: bool,
    /// The findings so far.
    report: BacktestReport,
}

#[derive(Default)]
pub struct ReplayQuery;

#[boxed_resolvers]
#[Object]
impl ReplayQuery {
    /// What a policy would have done over stored events. It writes nothing. Operators and admins
    /// only. The subscription of the same name shows progress.
    async fn backtest(&self, ctx: &Context<'_>, input: BacktestInput) -> Result<BacktestReport> {
        Ok(ctx.data::<Backtests>()?.start(caller(ctx), input).await?.finish().await?.into())
    }

    /// The events that a policy has judged, latest first. One with no finding of the policy was false.
    #[graphql(complexity = "1000 + page_cost(first, child_complexity)")]
    async fn evaluations(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        filter: Option<EvaluationFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Event> {
        let page = PageRequest { first, after };
        Ok(log::list(caller(ctx), policy_id, filter.unwrap_or_default(), page).await?.into_connection())
    }

    /// How many `evaluations` there are, by result.
    #[graphql(complexity = 5000)]
    async fn evaluation_counts(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        filter: Option<EvaluationFilter>,
    ) -> Result<Counts> {
        Ok(log::count(caller(ctx), policy_id, filter.unwrap_or_default()).await?)
    }

    /// How many failed and successful conversations the `evaluations` are in, and which of those have a match. For a
    /// policy in shadow mode, these are what it would have touched.
    #[graphql(complexity = 5000)]
    async fn evaluation_outcomes(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        filter: Option<EvaluationFilter>,
    ) -> Result<OutcomeCounts> {
        let tally = log::count_outcomes(caller(ctx), policy_id, filter.unwrap_or_default()).await?;
        Ok((tally.counts, tally.touched).into())
    }

    /// The trace of what a policy said about one event, whatever its result.
    #[graphql(complexity = 1000)]
    async fn explain_decision(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        agent: String,
        number: Long,
    ) -> Result<Simulation> {
        Ok(log::explain(ctx.data::<Pipeline>()?, caller(ctx), policy_id, &agent, number.0).await?.into())
    }
}

#[derive(Default)]
pub struct ReplaySubscription;

#[Subscription]
impl ReplaySubscription {
    /// A backtest as it goes. Ending the subscription cancels it.
    async fn backtest(
        &self,
        ctx: &Context<'_>,
        input: BacktestInput,
    ) -> Result<impl Stream<Item = Result<BacktestUpdate>> + use<>> {
        let mut run = ctx.data::<Backtests>()?.start(caller(ctx), input).await?;
        Ok(async_stream::try_stream! {
            let mut last_update: Option<Instant> = None;
            loop {
                run.step().await?;
                let done = run.is_done();
                if done || last_update.is_none_or(|last| last.elapsed() >= UPDATE_EVERY) {
                    last_update = Some(Instant::now());
                    yield BacktestUpdate { progress: run.progress(), done, report: run.report()?.into() };
                }
                if done {
                    break;
                }
            }
        })
    }
}
