//! GraphQL types, queries and mutations for roadmaps, intake, candidates and rulings.

use async_graphql::{ComplexObject, Context, Object, Result};
use serde_json::Value;
use watchbill_base::{
    api::{Paged, caller, editor, object, page_cost, related},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{RoadmapId, SupervisorId, TaskId, Timestamp, roadmap, supervisor};
use watchbill_fleet::supervisors::graphql::Supervisor;
use watchbill_macros::boxed_resolvers;
use watchbill_supervision::tasks::graphql::Task;

use super::{
    UpdateRoadmapInput, WorkItemCache,
    candidates::{self, Candidate, Submission},
    file::{self, ImportReport},
    intake::{self, IntakeInput, IntakeReport},
    items::WorkItem,
    rulings::{self, RulingInput},
    spec::TaskSpec,
};

object! {
    /// A named group of planned tasks.
    #[graphql(complex)]
    Roadmap from roadmap: roadmap::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = roadmap.edit_version(),
        #[graphql(skip)]
        row: roadmap::Model = roadmap.clone(),
        #[graphql(skip)]
        shared: WorkItemCache = WorkItemCache::default(),
        /// Its id.
        id: RoadmapId,
        /// Whose it is. Its tasks go to that subtree's agents.
        supervisor_id: SupervisorId,
        /// Unique under its supervisor.
        name: String,
        /// What it is for.
        description: Option<String>,
        /// Who made it.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
        /// When it was retired.
        retired_at: Option<Timestamp>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Roadmap {
    /// Whose it is.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// Its tasks, oldest first: what is ready, in flight and blocked, and on what.
    #[graphql(complexity = "400 + child_complexity")]
    async fn items(&self, ctx: &Context<'_>) -> Result<Vec<WorkItem>> {
        Ok(self.shared.of(caller(ctx), &self.row).await?)
    }
}

#[derive(Default)]
pub struct RoadmapQuery;

#[boxed_resolvers]
#[Object]
impl RoadmapQuery {
    /// One roadmap.
    async fn roadmap(&self, ctx: &Context<'_>, id: RoadmapId) -> Result<Roadmap> {
        Ok(caller(ctx).read::<roadmap::Model>(id).await?.into())
    }

    /// The roadmaps of a subtree, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn roadmaps(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        #[graphql(default, desc = "Lists the retired ones, which are otherwise left out.")] retired: bool,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Roadmap> {
        let page = super::list(caller(ctx), supervisor_id, retired, PageRequest { first, after }).await?;
        let shared = WorkItemCache::default();
        Ok(page.map(|row| Roadmap { shared: shared.clone(), ..row.into() }).into_connection())
    }

    /// A supervisor's own roadmaps, or one of them, as the YAML that `importRoadmaps` takes.
    #[graphql(complexity = 400)]
    async fn export_roadmaps(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        roadmap_id: Option<RoadmapId>,
    ) -> Result<String> {
        Ok(file::export(caller(ctx), supervisor_id, roadmap_id).await?)
    }

    /// The JSON Schema of what a sensor emits.
    async fn candidate_schema(&self, ctx: &Context<'_>) -> Result<Value> {
        caller(ctx).require(watchbill_base::auth::Permission::Read)?;
        Ok(candidates::schema())
    }
}

#[derive(Default)]
pub struct RoadmapMutation;

#[boxed_resolvers]
#[Object]
impl RoadmapMutation {
    /// Makes an empty roadmap.
    async fn create_roadmap(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        name: String,
        description: Option<String>,
    ) -> Result<Roadmap> {
        Ok(super::create(caller(ctx), supervisor_id, name, description).await?.into())
    }

    /// Renames or describes a roadmap.
    async fn update_roadmap(
        &self,
        ctx: &Context<'_>,
        id: RoadmapId,
        input: UpdateRoadmapInput,
        based_on: Option<EditVersion>,
    ) -> Result<Roadmap> {
        Ok(super::update(&editor(ctx, based_on), id, input).await?.into())
    }

    /// Puts away a roadmap whose tasks have all ended. It keeps them.
    async fn retire_roadmap(&self, ctx: &Context<'_>, id: RoadmapId) -> Result<Roadmap> {
        Ok(super::set_retired(caller(ctx), id, true).await?.into())
    }

    /// Puts a retired roadmap back in use.
    async fn restore_roadmap(&self, ctx: &Context<'_>, id: RoadmapId) -> Result<Roadmap> {
        Ok(super::set_retired(caller(ctx), id, false).await?.into())
    }

    /// Deletes a roadmap with nothing in the queue, and rejects its unapproved tasks.
    async fn delete_roadmap(&self, ctx: &Context<'_>, id: RoadmapId) -> Result<RoadmapId> {
        Ok(super::delete(caller(ctx), id).await.map(|()| id)?)
    }

    /// Adds tasks to a roadmap. One with a known `id` replaces that task, unless it has been approved.
    async fn plan_tasks(
        &self,
        ctx: &Context<'_>,
        roadmap_id: RoadmapId,
        tasks: Vec<TaskSpec>,
    ) -> Result<Roadmap> {
        Ok(super::plan(caller(ctx), roadmap_id, tasks).await?.into())
    }

    /// Adds and rewrites a supervisor's roadmaps from YAML, wholly or not at all. It removes nothing.
    async fn import_roadmaps(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        source: String,
        #[graphql(default)] dry_run: bool,
    ) -> Result<ImportReport> {
        Ok(file::import(caller(ctx), supervisor_id, &source, dry_run).await?)
    }

    /// Turns a request in plain words into planned tasks, unless existing work matches. It starts nothing.
    async fn intake(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        input: IntakeInput,
    ) -> Result<IntakeReport> {
        Ok(intake::intake(caller(ctx), supervisor_id, input).await?)
    }

    /// Proposes work for the next cycle to rank.
    async fn submit_candidates(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        candidates: Vec<Candidate>,
    ) -> Result<Submission> {
        Ok(candidates::submit(caller(ctx), supervisor_id, candidates).await?)
    }

    /// Says what an unapproved task is worth, from 0 to 100. The next cycle ranks by it.
    async fn score_task(&self, ctx: &Context<'_>, id: TaskId, value: i32, reason: String) -> Result<Task> {
        Ok(rulings::score(caller(ctx), id, value, reason).await?.into())
    }

    /// Defers, rejects, reopens or accepts a planned task. A token needs `can_approve`.
    async fn rule_on_task(&self, ctx: &Context<'_>, id: TaskId, input: RulingInput) -> Result<Task> {
        Ok(rulings::rule(caller(ctx), id, input).await?.into())
    }
}
