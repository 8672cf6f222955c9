//! The GraphQL API for policies, their versions and their assignments.

use std::collections::BTreeMap;

use async_graphql::{ComplexObject, Context, Enum, Object, OutputType, Result};
use serde_json::{Value, json};
use watchbill_base::{
    api::{Paged, Relatives, caller, editor, in_scope, object, page_cost, referenced, related},
    auth::Permission,
    edits::{EditVersion, Editable},
    error::Error,
    paging::PageRequest,
};
use watchbill_entity::{
    AssignmentId, PolicyId, SupervisorId, TeamId, Timestamp,
    assignment::{self, AssignmentMode},
    kind,
    policy::{self, PolicyType},
    policy_version, supervisor, team,
};
use watchbill_fleet::{supervisors::graphql::Supervisor, teams::graphql::Team};
use watchbill_macros::boxed_resolvers;

use super::{
    assignments::{self, AssignPolicyInput},
    lifecycle,
};

/// The result of a condition.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
#[graphql(remote = "watchbill_policy::Truth")]
pub enum Truth {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// A field was missing or of another type. Unknown starts nothing.
    Unknown,
}

object! {
    /// A policy, as of its latest version.
    #[graphql(complex)]
    Policy from policy: policy::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = policy.edit_version(),
        /// Its id, the same in every version.
        id: PolicyId,
        /// Unique on the server.
        name: String,
        /// The supervisor it belongs to; null is the whole server.
        supervisor_id: Option<SupervisorId>,
        /// Counts from 1.
        version: i32,
        /// What it is for.
        policy_type: PolicyType,
        /// The document's `description`.
        description: Option<String>,
        /// The document's `definition`.
        definition: Value = policy.definition.0,
        /// The document's `variables`.
        variables: Value = policy.variables.0,
        /// The document as it was saved, comments included.
        source: String,
        /// Whether its assignments apply.
        is_active: bool,
        /// How well its interventions have worked, from 0 to 1: a moving average that starts at 0.5.
        effectiveness_score: f64,
        /// How many outcomes that score rests on.
        total_evaluations: i32,
        /// How many of those were successes.
        successful_evaluations: i32,
        /// Who saved this version.
        created_by: String,
        /// When its first version was saved.
        created_at: Timestamp,
        /// When it last changed.
        updated_at: Timestamp,
        /// When it was deleted. Its name then says so.
        deleted_at: Option<Timestamp>,
    }
}

#[ComplexObject]
impl Policy {
    #[graphql(flatten)]
    async fn relatives(&self) -> Relatives<kind::Policy> {
        Relatives(self.id)
    }
    /// What the document allows but is seldom meant.
    #[graphql(complexity = 20)]
    async fn warnings(&self) -> Result<Vec<Diagnostic>> {
        Ok(super::compile_stored(&self.source)?.warnings().into_iter().map(Into::into).collect())
    }
}

object! {
    /// A remark about one place in a document.
    Diagnostic from diagnostic: watchbill_policy::Diagnostic {
        /// From 1.
        line: usize,
        /// From 1.
        column: usize,
        /// What is amiss.
        message: String,
        /// What to do about it.
        suggestion: Option<String>,
    }
}

object! {
    /// What is wrong with a document, if anything.
    PolicyCheck from parsed: Result<watchbill_policy::Policy, watchbill_policy::Diagnostics> {
        /// Why it could not be saved.
        faults: Vec<Diagnostic> = parsed.as_ref().err().iter().flat_map(|faults| faults.0.clone()).map(Into::into).collect(),
        /// What it allows but is seldom meant.
        warnings: Vec<Diagnostic> = parsed.iter().flat_map(|policy| policy.warnings()).map(Into::into).collect(),
    }
}

object! {
    /// One version of a policy. It never changes.
    PolicyVersion from version: policy_version::Model {
        /// Counts from 1.
        version: i32,
        /// The document as it was saved.
        source: String,
        /// Who saved it.
        created_by: String,
        /// When it was saved.
        created_at: Timestamp,
    }
}

object! {
    /// A policy binding a supervisor's subtree.
    #[graphql(complex)]
    Assignment from assignment: assignment::Model {
        /// Its id.
        id: AssignmentId,
        /// The policy.
        policy_id: PolicyId,
        /// The root of the subtree that it binds.
        supervisor_id: SupervisorId,
        /// Policies with a higher priority act first.
        priority: i32,
        /// Whether the policy acts.
        mode: AssignmentMode,
        /// If set, it binds only this team's members.
        team_id: Option<TeamId> = assignment.selector.team_id,
        /// It binds only the agents that have all of these.
        labels: BTreeMap<String, String> = assignment.selector.0.labels,
        /// Who assigned it.
        created_by: String,
        /// When it was assigned.
        created_at: Timestamp,
    }
}

/// The policy, if the caller could also ask for it directly. A moved agent's history names policies of its former subtree.
pub async fn linked_policy(ctx: &Context<'_>, id: Option<PolicyId>) -> Result<Option<Policy>> {
    let Some(policy) = referenced::<policy::Model, policy::Model>(ctx, id).await? else { return Ok(None) };
    let home = referenced::<supervisor::Model, supervisor::Model>(ctx, caller(ctx).scope).await?;
    let is_inherited = home.is_some_and(|home| home.is_within(policy.supervisor_id));
    Ok((is_inherited || in_scope(ctx, policy.supervisor_id).await?).then(|| policy.into()))
}

#[boxed_resolvers]
#[ComplexObject]
impl Assignment {
    /// The policy.
    async fn policy(&self, ctx: &Context<'_>) -> Result<Option<Policy>> {
        referenced::<policy::Model, _>(ctx, Some(self.policy_id)).await
    }

    /// The team that it selects.
    async fn team(&self, ctx: &Context<'_>) -> Result<Option<Team>> {
        related::<team::Model, _>(ctx, self.team_id).await
    }

    /// Null where it lies above the caller's scope.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }
}

object! {
    /// What a policy says about one context.
    Simulation from evaluation: watchbill_policy::Evaluation {
        /// The result of its condition.
        result: Truth = evaluation.result.into(),
        /// The actions it would call for, with their placeholders filled.
        actions: Vec<Value> = evaluation.actions.iter().map(|action| json!(action)).collect(),
        /// Each condition, the values it saw, and its result.
        trace: Value = json!(evaluation.trace),
    }
}

#[derive(Default)]
pub struct PolicyQuery;

#[boxed_resolvers]
#[Object]
impl PolicyQuery {
    /// One policy, by its id or by its name.
    async fn policy(&self, ctx: &Context<'_>, id: Option<PolicyId>, name: Option<String>) -> Result<Policy> {
        Ok(match (id, name) {
            (Some(id), None) => super::get(caller(ctx), id).await?.into(),
            (None, Some(name)) => super::get_named(caller(ctx), &name).await?.into(),
            _ => return Err(Error::invalid("id", "or `name` must be given, and not both").into()),
        })
    }

    /// One version of a policy.
    async fn policy_version(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        version: i32,
    ) -> Result<PolicyVersion> {
        Ok(super::version(caller(ctx), policy_id, version).await?.into())
    }

    /// The policies that belong to the caller's subtree or stand above it, by name.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn policies(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Policy> {
        Ok(super::list(caller(ctx), PageRequest { first, after }).await?.into_connection())
    }

    /// A policy's versions, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn policy_versions(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<PolicyVersion> {
        Ok(super::versions(caller(ctx), policy_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The assignments in force, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn assignments(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those inside or above this supervisor's subtree.")] supervisor_id: Option<
            SupervisorId,
        >,
        policy_id: Option<PolicyId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Assignment> {
        Ok(assignments::list(caller(ctx), supervisor_id, policy_id, PageRequest { first, after })
            .await?
            .into_connection())
    }

    /// What a policy says about a context, which is taken as given. It changes nothing.
    #[graphql(complexity = 1000)]
    async fn simulate_policy(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "A saved policy. Give this or `source`.")] id: Option<PolicyId>,
        #[graphql(desc = "An unsaved document.")] source: Option<String>,
        context: Value,
    ) -> Result<Simulation> {
        Ok(super::simulate(caller(ctx), id, source, &context).await?.into())
    }

    /// Checks a document without saving it.
    #[graphql(complexity = 1000)]
    async fn check_policy(&self, ctx: &Context<'_>, source: String) -> Result<PolicyCheck> {
        caller(ctx).require(Permission::Read)?;
        Ok(watchbill_policy::Policy::parse(&source, caller(ctx).app.config.limits.for_policies()).into())
    }
}

#[derive(Default)]
pub struct PolicyMutation;

#[boxed_resolvers]
#[Object]
impl PolicyMutation {
    /// Renames a policy, in a new version. It keeps its assignments and its history. Admins only.
    async fn rename_policy(&self, ctx: &Context<'_>, id: PolicyId, name: String) -> Result<Policy> {
        Ok(lifecycle::rename(caller(ctx), id, name).await?.into())
    }

    /// Ends a policy's assignments, and frees its name. Its versions and decisions stay. Admins only.
    async fn delete_policy(&self, ctx: &Context<'_>, id: PolicyId) -> Result<PolicyId> {
        Ok(lifecycle::delete(caller(ctx), id).await.map(|()| id)?)
    }
    /// Saves a policy; a known name makes its next version. A refusal lists each fault with its
    /// line and column in `extensions.diagnostics`. Admins only.
    async fn save_policy(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The document, as YAML or JSON text.")] source: String,
        #[graphql(desc = "Who owns a new policy. The default is the caller's own scope.")]
        supervisor_id: Option<SupervisorId>,
        based_on: Option<EditVersion>,
    ) -> Result<Policy> {
        Ok(super::save(&editor(ctx, based_on), source, supervisor_id).await?.into())
    }

    /// Binds a subtree with a policy, replacing any assignment of it there with the same selector.
    /// Admins only.
    async fn assign_policy(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        input: AssignPolicyInput,
        based_on: Option<EditVersion>,
    ) -> Result<Assignment> {
        Ok(assignments::assign(&editor(ctx, based_on), supervisor_id, input).await?.into())
    }

    /// Promotes a shadow assignment, or demotes one. The answer is a new assignment in its place.
    async fn set_assignment_mode(
        &self,
        ctx: &Context<'_>,
        assignment_id: AssignmentId,
        mode: AssignmentMode,
    ) -> Result<Assignment> {
        Ok(assignments::set_mode(caller(ctx), assignment_id, mode).await?.into())
    }

    /// Switches all of a policy's assignments off, or on again. Admins only.
    async fn set_policy_active(&self, ctx: &Context<'_>, id: PolicyId, active: bool) -> Result<Policy> {
        Ok(super::set_active(caller(ctx), id, active).await?.into())
    }

    /// Saves an earlier version again, as the next. Admins only.
    async fn roll_back_policy(
        &self,
        ctx: &Context<'_>,
        id: PolicyId,
        #[graphql(desc = "The default is the one before the latest.")] to_version: Option<i32>,
    ) -> Result<Policy> {
        Ok(super::roll_back(caller(ctx), id, to_version).await?.into())
    }

    /// Ends an assignment. It needs an admin whose scope covers that of whoever made it.
    async fn unassign_policy(&self, ctx: &Context<'_>, assignment_id: AssignmentId) -> Result<AssignmentId> {
        assignments::unassign(caller(ctx), assignment_id).await?;
        Ok(assignment_id)
    }
}
