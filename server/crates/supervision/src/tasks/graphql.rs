//! GraphQL types, queries and mutations for the task queue.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject};
use futures_util::future::try_join_all;
use serde_json::Value;
use watchbill_base::{
    api::{Paged, caller, object, page_cost, referenced, related},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, LeaseId, RoadmapId, RunId, SupervisorId, TaskId, TeamId, Timestamp, agent,
    planning::Planning,
    supervisor,
    task::{self, TaskStatus},
    team,
};
use watchbill_fleet::{agents::graphql::Agent, supervisors::graphql::Supervisor, teams::graphql::Team};
use watchbill_macros::boxed_resolvers;

use super::{
    CreateTaskInput, TaskFilter,
    lease::{self, LeaseReport},
};

object! {
    /// A unit of work, which an agent claims under a lease.
    #[graphql(complex)]
    Task from task: task::Model {
        /// Its id.
        id: TaskId,
        /// Any agent in this supervisor's subtree may claim it.
        supervisor_id: SupervisorId,
        /// Only this team's members may claim it.
        team_id: Option<TeamId>,
        /// The run that waits for it.
        run_id: Option<RunId>,
        /// Its stable key, if it comes from a roadmap or a sensor.
        key: Option<String>,
        /// The roadmap that it is in.
        roadmap_id: Option<RoadmapId>,
        /// Its effort, acceptance outcomes and provenance, if it has a key.
        planning: Option<Planning> = task.planning.map(|planning| planning.0),
        /// The run that carries it out, or last did.
        carried_by: Option<RunId>,
        /// What is to be done, in a line.
        title: String,
        /// What is to be done, in full.
        description: Option<String>,
        /// Any JSON object, for the agent.
        payload: Value = task.payload.0,
        /// From 0 to 100. Each point is worth a minute of waiting.
        priority: i32,
        /// When it should be done by.
        deadline: Option<Timestamp>,
        /// Whether its deadline passed before it ended.
        overdue: bool,
        /// Only agents with this capability may claim it.
        required_capability: Option<String>,
        /// The ids of the tasks that must complete first.
        depends_on: Vec<TaskId> = task.depends_on.0,
        /// Where it stands.
        status: TaskStatus,
        /// It cannot be claimed before this.
        available_at: Timestamp,
        /// How often it has been claimed. A reassignment gives one back.
        attempts: i32,
        /// How often it may be.
        max_attempts: i32,
        /// How long a claim or a renewal holds.
        lease_seconds: i32,
        /// Who holds it, or else who held it last.
        agent_id: Option<AgentId>,
        /// When its lease runs out.
        leased_until: Option<Timestamp>,
        /// The only agent that may claim it, while that one is in service.
        reserved_for: Option<AgentId>,
        /// What its agent completed it with.
        result: Option<Value> = task.result.map(|result| result.0),
        /// Why its last attempt failed, or why it was cancelled.
        error: Option<String>,
        /// Who made it.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
        /// When its status last changed.
        updated_at: Timestamp,
        /// When it ended.
        finished_at: Option<Timestamp>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Task {
    /// For a task that a hosted agent has completed, the answer of its run. Null for viewers.
    async fn answer(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        use watchbill_entity::{run, task};
        let task = referenced::<task::Model, task::Model>(
            ctx,
            Some(self.id).filter(|_| caller(ctx).reads_content()),
        )
        .await?;
        let run_id =
            task.filter(|task| task.status == task::TaskStatus::Completed).and_then(|task| task.carried_by);
        Ok(related::<run::Model, run::Model>(ctx, run_id).await?.and_then(|run| run.answer))
    }
    /// Who holds it, or else who held it last.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, self.agent_id).await
    }

    /// The supervisor that it stands under.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// The team that it is for.
    async fn team(&self, ctx: &Context<'_>) -> Result<Option<Team>> {
        related::<team::Model, _>(ctx, self.team_id).await
    }

    /// The tasks that must complete first.
    #[graphql(complexity = "10 * child_complexity")]
    async fn dependencies(&self, ctx: &Context<'_>) -> Result<Vec<Task>> {
        let earlier = self.depends_on.iter().map(|id| related::<task::Model, task::Model>(ctx, Some(*id)));
        let earlier = try_join_all(earlier).await?.into_iter().flatten();
        Ok(earlier.map(|task| caller(ctx).view(task).into()).collect())
    }
}

object! {
    /// A task as its holder sees it.
    TaskLease from task: task::Model {
        /// The task's id.
        id: TaskId,
        /// Goes with every report.
        lease_id: Option<LeaseId>,
        /// When the lease runs out; null once it has ended.
        leased_until: Option<Timestamp>,
        /// Where the task stands.
        status: TaskStatus,
        /// What is to be done, in a line.
        title: String,
        /// What is to be done, in full.
        description: Option<String>,
        /// Any JSON object.
        payload: Value = task.payload.0,
        /// When it should be done by.
        deadline: Option<Timestamp>,
        /// What must be true once it is done.
        acceptance: Vec<String> = task.planning.map(|planning| planning.0.acceptance).unwrap_or_default(),
        /// Which attempt this is, from 1.
        attempts: i32,
    }
}

/// What a claim got.
#[derive(SimpleObject)]
struct Claim {
    /// Null if the agent is not healthy, has no room, or can do none of what waits.
    task: Option<TaskLease>,
}

#[derive(Default)]
pub struct TaskQuery;

#[boxed_resolvers]
#[Object]
impl TaskQuery {
    /// One task.
    async fn task(&self, ctx: &Context<'_>, id: TaskId) -> Result<Task> {
        Ok(super::get(caller(ctx), id).await?.into())
    }

    /// Tasks: in the queue's order when filtered to unfinished ones, and otherwise newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn tasks(
        &self,
        ctx: &Context<'_>,
        filter: Option<TaskFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Task> {
        Ok(super::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct TaskMutation;

#[boxed_resolvers]
#[Object]
impl TaskMutation {
    /// Adds a task to the queue. Reassigning, reprioritizing and cancelling are interventions.
    async fn create_task(&self, ctx: &Context<'_>, input: CreateTaskInput) -> Result<Task> {
        Ok(super::create(caller(ctx), input).await?.into())
    }

    /// Leases an agent the next task that it can do.
    async fn claim_task(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent's name.")] agent: String,
    ) -> Result<Claim> {
        Ok(Claim { task: lease::claim(caller(ctx), &agent).await?.map(Into::into) })
    }

    /// Extends a lease by its full term, from now.
    async fn renew_task(&self, ctx: &Context<'_>, id: TaskId, lease_id: LeaseId) -> Result<TaskLease> {
        Ok(lease::report(caller(ctx), id, lease_id, LeaseReport::Renew).await?.into())
    }

    /// Says that a task is done. With a lease that no longer holds, it is a CONFLICT.
    async fn complete_task(
        &self,
        ctx: &Context<'_>,
        id: TaskId,
        lease_id: LeaseId,
        result: Option<Value>,
    ) -> Result<TaskLease> {
        Ok(lease::report(caller(ctx), id, lease_id, LeaseReport::Complete(result)).await?.into())
    }

    /// Says that an attempt has failed. It is tried again later, unless `retry` is false.
    async fn fail_task(
        &self,
        ctx: &Context<'_>,
        id: TaskId,
        lease_id: LeaseId,
        error: Option<String>,
        #[graphql(default = true)] retry: bool,
    ) -> Result<TaskLease> {
        Ok(lease::report(caller(ctx), id, lease_id, LeaseReport::Fail { error, retry }).await?.into())
    }
}
