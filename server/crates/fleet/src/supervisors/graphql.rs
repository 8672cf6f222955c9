//! GraphQL types and resolvers for supervisors.

use std::collections::BTreeMap;

use async_graphql::{
    ComplexObject, Context, InputObject, MaybeUndefined, Object, OutputType, Result, SimpleObject,
};
use serde::Serialize;
use serde_json::{Number, json};
use watchbill_base::{
    api::{Paged, Relatives, batched, caller, editor, object, page_cost, related},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{
    SupervisorId, Timestamp, kind,
    supervisor::{self, Capture, SupervisorStatus},
};
use watchbill_macros::boxed_resolvers;

use super::{
    Health, NewSupervisor, Settings, SubtreeHealth, SupervisorChanges, Transition,
    masking::{self, MaskingRules},
};

object! {
    /// A node in the tree. Its policies bind its whole subtree.
    #[graphql(complex)]
    Supervisor from supervisor: supervisor::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = supervisor.edit_version(),
        /// Its id.
        id: SupervisorId,
        /// Unique among its siblings.
        name: String,
        /// What it is for.
        description: Option<String>,
        /// Null at a root.
        parent_id: Option<SupervisorId>,
        /// How far below its root it is; 0 at a root.
        hierarchy_level: i32,
        /// Where it is in its life.
        status: SupervisorStatus,
        /// The settings it sets itself.
        config: SupervisorConfig = supervisor.config.0.into(),
        /// What it masks itself.
        masking: MaskingRules = supervisor.masking.0.into(),
        /// What it keeps of conversations. Null is as its parent does.
        capture: Option<Capture>,
        /// Goes up whenever the policies assigned to it change.
        policy_version: i32,
        /// When it last finished an evaluation.
        last_heartbeat: Option<Timestamp>,
        /// Why its last evaluation failed, if it did.
        last_error: Option<String> = supervisor.pulse.0.last_error,
        /// When it was created.
        created_at: Timestamp,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Supervisor {
    /// Null at a root, and where the parent is outside the caller's scope.
    async fn parent(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, self.parent_id).await
    }

    #[graphql(flatten)]
    async fn relatives(&self) -> Relatives<kind::Supervisor> {
        Relatives(self.id)
    }

    /// The settings that hold once inheritance and defaults are applied.
    async fn effective_config(&self, ctx: &Context<'_>) -> Result<Settings> {
        Ok(batched(ctx, self.id).await?.ok_or("the supervisor is gone")?)
    }

    /// Counts for this supervisor alone.
    async fn health_metrics(&self, ctx: &Context<'_>) -> Result<Health> {
        Ok(batched(ctx, self.id).await?.unwrap_or_default())
    }

    /// Counts for it and all below it.
    async fn subtree_health(&self, ctx: &Context<'_>) -> Result<Health> {
        Ok(batched::<SubtreeHealth>(ctx, self.id).await?.map(|sum| sum.0).unwrap_or_default())
    }
}

/// The settings that a supervisor sets itself. What is null is inherited. See `EffectiveConfig`.
#[derive(Serialize, SimpleObject, InputObject)]
#[graphql(input_name = "SupervisorConfigInput")]
pub struct SupervisorConfig {
    /// 10 to 300; the default is 30.
    heartbeat_interval_seconds: Option<i64>,
    /// 1 to 60; the default is 10.
    policy_evaluation_interval_seconds: Option<i64>,
    /// 60 to 3600; the default is 300.
    alert_correlation_window_seconds: Option<i64>,
    /// 1 to 10; the default is 5.
    max_hierarchy_depth: Option<i64>,
    /// 60 to 3600; the default is 300.
    intervention_timeout_seconds: Option<i64>,
    /// 0.01 to 0.5; the default is 0.1.
    policy_learning_rate: Option<f64>,
    /// 1 to 100; the default is 10.
    max_concurrent_interventions: Option<i64>,
    /// 10 to 86400; the default is 900.
    escalation_timeout_seconds: Option<i64>,
    /// For each agent, at the model proxy. The lowest in the tree holds; the default is no limit.
    model_requests_per_minute: Option<i64>,
    /// The same, for tokens.
    model_tokens_per_minute: Option<i64>,
}

impl From<BTreeMap<String, Number>> for SupervisorConfig {
    fn from(config: BTreeMap<String, Number>) -> Self {
        let whole = |key| config.get(key).and_then(Number::as_i64);
        Self {
            heartbeat_interval_seconds: whole("heartbeat_interval_seconds"),
            policy_evaluation_interval_seconds: whole("policy_evaluation_interval_seconds"),
            alert_correlation_window_seconds: whole("alert_correlation_window_seconds"),
            max_hierarchy_depth: whole("max_hierarchy_depth"),
            intervention_timeout_seconds: whole("intervention_timeout_seconds"),
            policy_learning_rate: config.get("policy_learning_rate").and_then(Number::as_f64),
            max_concurrent_interventions: whole("max_concurrent_interventions"),
            escalation_timeout_seconds: whole("escalation_timeout_seconds"),
            model_requests_per_minute: whole("model_requests_per_minute"),
            model_tokens_per_minute: whole("model_tokens_per_minute"),
        }
    }
}

/// A new supervisor.
#[derive(InputObject)]
struct CreateSupervisorInput {
    /// Unique among its siblings.
    name: String,
    /// What it is for.
    description: Option<String>,
    /// The settings it sets itself.
    config: Option<SupervisorConfig>,
    /// Leave it out to make a root.
    parent_id: Option<SupervisorId>,
}

/// Changes to a supervisor. What is left out stays as it is.
#[derive(InputObject)]
struct UpdateSupervisorInput {
    /// Unique among its siblings.
    name: Option<String>,
    /// Null removes it.
    description: MaybeUndefined<String>,
    /// Replaces all of its own settings.
    config: Option<SupervisorConfig>,
}

#[derive(Default)]
pub struct SupervisorQuery;

#[boxed_resolvers]
#[Object]
impl SupervisorQuery {
    /// What deleting a supervisor would remove or end with it, in words. Operators and admins only.
    #[graphql(complexity = 1_000)]
    async fn deleted_with_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Vec<String>> {
        Ok(super::delete::preview(caller(ctx), id).await?)
    }
    /// The policies, budgets, halts and masks that would stop binding a subtree if it were moved. Operators and admins only.
    #[graphql(complexity = 5_000)]
    async fn lifted_by_move(
        &self,
        ctx: &Context<'_>,
        id: SupervisorId,
        parent_id: Option<SupervisorId>,
    ) -> Result<Vec<String>> {
        Ok(crate::coverage::Coverage::lifted_by_move(caller(ctx), id, parent_id).await?)
    }
    /// The supervisor with this name or id. With none, the caller's own, or else the only root.
    async fn supervisor_named(&self, ctx: &Context<'_>, name: Option<String>) -> Result<Supervisor> {
        Ok(super::by_name_or_default(caller(ctx), name.as_deref()).await?.into())
    }

    /// One supervisor.
    async fn supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Supervisor> {
        Ok(super::get(caller(ctx), id).await?.into())
    }

    /// Supervisors in tree order: each is followed by its descendants.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn supervisors(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this one and those below it.")] supervisor_id: Option<SupervisorId>,
        status: Option<SupervisorStatus>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Supervisor> {
        Ok(super::list(caller(ctx), supervisor_id, status, PageRequest { first, after })
            .await?
            .into_connection())
    }

    /// Counts over a supervisor's subtree, or over all that the caller may see.
    async fn health(&self, ctx: &Context<'_>, supervisor_id: Option<SupervisorId>) -> Result<Health> {
        Ok(Health::of_subtree(caller(ctx), supervisor_id).await?)
    }
}

#[derive(Default)]
pub struct SupervisorMutation;

#[boxed_resolvers]
#[Object]
impl SupervisorMutation {
    /// Creates a supervisor, which is ACTIVE at once.
    async fn create_supervisor(&self, ctx: &Context<'_>, input: CreateSupervisorInput) -> Result<Supervisor> {
        let CreateSupervisorInput { name, description, config, parent_id } = input;
        Ok(super::create(
            caller(ctx),
            NewSupervisor { name, description, config: json!(config), parent_id, capture: None },
        )
        .await?
        .into())
    }

    /// Changes a supervisor's name, description or settings.
    async fn update_supervisor(
        &self,
        ctx: &Context<'_>,
        id: SupervisorId,
        input: UpdateSupervisorInput,
        based_on: Option<EditVersion>,
    ) -> Result<Supervisor> {
        let UpdateSupervisorInput { name, description, config } = input;
        let changes = SupervisorChanges {
            name,
            description,
            config: config.map(|config| json!(config)),
            ..Default::default()
        };
        Ok(super::update(&editor(ctx, based_on), id, changes).await?.into())
    }

    /// Moves a supervisor with all below it, which needs scope over both parents. With none, it becomes a root.
    async fn move_supervisor(
        &self,
        ctx: &Context<'_>,
        id: SupervisorId,
        parent_id: Option<SupervisorId>,
        based_on: Option<EditVersion>,
    ) -> Result<Supervisor> {
        let parent_id = parent_id.map_or(MaybeUndefined::Null, MaybeUndefined::Value);
        Ok(super::update(&editor(ctx, based_on), id, SupervisorChanges { parent_id, ..Default::default() })
            .await?
            .into())
    }

    /// Deletes a supervisor that has no children, agents in service or unfinished tasks. Its policies pass to its parent, and
    /// its retired agents are deleted.
    async fn delete_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<SupervisorId> {
        super::delete(caller(ctx), id).await?;
        Ok(id)
    }

    /// Stops the policies assigned to a supervisor from acting. Its agents keep running.
    async fn pause_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Supervisor> {
        Ok(super::transition(caller(ctx), id, Transition::Pause).await?.into())
    }

    /// Makes a paused or failed supervisor ACTIVE again.
    async fn resume_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Supervisor> {
        Ok(super::transition(caller(ctx), id, Transition::Resume).await?.into())
    }

    /// Stops a supervisor for good, which needs scope over its parent. Its agents keep running.
    async fn stop_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Supervisor> {
        Ok(super::transition(caller(ctx), id, Transition::Stop).await?.into())
    }

    /// Sets what a subtree keeps of conversations, from the next event on. Null is as the parent does. Admins only.
    async fn set_capture(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        capture: Option<Capture>,
        based_on: Option<EditVersion>,
    ) -> Result<Supervisor> {
        caller(ctx).require(watchbill_base::auth::Permission::Administer)?;
        let capture = capture.map_or(MaybeUndefined::Null, MaybeUndefined::Value);
        Ok(super::update(
            &editor(ctx, based_on),
            supervisor_id,
            SupervisorChanges { capture, ..Default::default() },
        )
        .await?
        .into())
    }

    /// Replaces what a supervisor masks, from the next event on. Admins only.
    async fn set_masking(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        input: MaskingRules,
        based_on: Option<EditVersion>,
    ) -> Result<Supervisor> {
        Ok(masking::set(&editor(ctx, based_on), supervisor_id, input.into()).await?.into())
    }
}
