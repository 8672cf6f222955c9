//! Assignments, which apply a policy to a supervisor's subtree. Ended ones are kept, with the revisions during which
//! they applied.

use std::collections::BTreeMap;

use async_graphql::InputObject;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait},
};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AssignmentId, Id, JsonText, PolicyId, SupervisorId, TeamId,
    assignment::{self, AssignmentMode, Column, Selector},
    supervisor, team,
};
use watchbill_fleet::{
    agents,
    supervisors::{
        self,
        capture::{Changed, require_captured},
    },
};

/// A policy to bind a supervisor's subtree.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct AssignPolicyInput {
    /// The policy. Its latest version always applies.
    pub policy_id: PolicyId,
    /// Policies with a higher priority act first. The default is 0.
    pub priority: Option<i32>,
    /// The default is ENFORCE.
    pub mode: Option<AssignmentMode>,
    /// Binds only the members of this team.
    pub team_id: Option<TeamId>,
    /// Binds only the agents that have all of these labels.
    pub labels: Option<BTreeMap<String, String>>,
}

pub fn in_force() -> Select<assignment::Entity> {
    assignment::Entity::find().filter(Column::UntilRevision.is_null())
}

/// The assignments that bind any part of a subtree: those inside it, and those above it.
pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    policy_id: Option<PolicyId>,
    page: PageRequest,
) -> Result<Page<assignment::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let assignments = in_force()
        .apply_if(policy_id, |query, id| query.filter(Column::PolicyId.eq(id)))
        .filter(subtree.holds_or_inherits(&caller.app.db, Column::SupervisorId).await?);
    page.fetch(&caller.app, assignments, Column::Id, Order::Ascending, |assignment| assignment.id).await
}

/// Assigns a policy, replacing any assignment of it to the same supervisor with the same selector.
pub async fn assign(
    caller: &Caller,
    supervisor_id: SupervisorId,
    input: AssignPolicyInput,
) -> Result<assignment::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let assignment = assign_in(caller, &tx, supervisor_id, input).await?;
    require_captured(&tx, Changed::Policy(assignment.policy_id)).await?;
    tx.commit().await.map(|()| assignment)
}

pub async fn assign_in(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
    input: AssignPolicyInput,
) -> Result<assignment::Model> {
    let supervisor = supervisors::open_for_additions(caller, tx, supervisor_id).await?;
    let policy = super::fetch(caller, tx, input.policy_id).await?;
    super::lifecycle::require_existing(&policy)?;
    // Otherwise the policy's owner could edit it and so change the rules of a subtree outside their scope.
    if !supervisor.is_within(policy.supervisor_id) {
        return Err(Error::invalid(
            "policy_id",
            "must name a policy that belongs to this supervisor, an ancestor or the whole server",
        ));
    }
    if let Some(team_id) = input.team_id {
        let team: team::Model = caller.fetch(tx, team_id).await?;
        if !caller.supervisor(tx, team.supervisor_id).await?.is_within(Some(supervisor_id)) {
            return Err(Error::invalid("team_id", "must name a team in this supervisor's subtree"));
        }
    }
    let labels = agents::check_labels(&tx.config.limits, input.labels.unwrap_or_default())?.0;
    let selector = Selector { team_id: input.team_id, labels };
    if watchbill_policy::PolicyType::from(policy.policy_type).is_run_policy()
        && selector != Selector::default()
    {
        let field = if selector.team_id.is_some() { "team_id" } else { "labels" };
        return Err(Error::invalid(field, "cannot narrow a policy over runs, which names its own agents"));
    }
    if let Some(replaced) = find_same(tx, policy.id, supervisor_id, &selector).await? {
        if caller.preconditions.based_on.is_some() {
            let name = &policy.name;
            let mode = replaced.mode.to_string().to_lowercase();
            let message = format!("`{name}` is assigned there already, in {mode} mode");
            return Err(Error::conflict(message).with("assignment_id", replaced.id));
        }
        end(caller, tx, replaced).await?;
    }

    let assignment = assignment::Model {
        id: Id::generate(),
        policy_id: policy.id,
        supervisor_id,
        priority: input.priority.unwrap_or(0),
        mode: input.mode.unwrap_or(AssignmentMode::Enforce),
        selector: JsonText(selector),
        authority: caller.scope,
        from_revision: tx.revision().await?,
        until_revision: None,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
    };
    db::insert(tx, &assignment).await?;
    raise_policy_version(tx, supervisor::Column::Id.eq(supervisor_id)).await?;
    tx.record("created", &assignment);
    Ok(assignment)
}

/// The assignment in force with this policy, supervisor and selector, which a new one would replace.
pub async fn find_same(
    tx: &Tx,
    policy_id: PolicyId,
    supervisor_id: SupervisorId,
    selector: &Selector,
) -> Result<Option<assignment::Model>> {
    let assigned =
        in_force().filter(Column::PolicyId.eq(policy_id)).filter(Column::SupervisorId.eq(supervisor_id));
    Ok(assigned.all(tx).await?.into_iter().find(|assignment| *assignment.selector == *selector))
}

/// Replaces an assignment with one that differs in its mode alone.
pub async fn set_mode(caller: &Caller, id: AssignmentId, mode: AssignmentMode) -> Result<assignment::Model> {
    let (tx, assignment) = begin_edit(caller, id).await?;
    let Selector { team_id, labels } = assignment.selector.0;
    let policy_id = assignment.policy_id;
    let priority = Some(assignment.priority);
    let input = AssignPolicyInput { policy_id, priority, mode: Some(mode), team_id, labels: Some(labels) };
    let assignment = assign_in(caller, &tx, assignment.supervisor_id, input).await?;
    require_captured(&tx, Changed::Policy(assignment.policy_id)).await?;
    tx.commit().await.map(|()| assignment)
}

pub async fn unassign(caller: &Caller, id: AssignmentId) -> Result<()> {
    let (tx, assignment) = begin_edit(caller, id).await?;
    unassign_in(caller, &tx, assignment).await?;
    tx.commit().await
}

pub async fn unassign_in(caller: &Caller, tx: &Tx, assignment: assignment::Model) -> Result<()> {
    raise_policy_version(tx, supervisor::Column::Id.eq(assignment.supervisor_id)).await?;
    end(caller, tx, assignment).await
}

async fn begin_edit(caller: &Caller, id: AssignmentId) -> Result<(Tx, assignment::Model)> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let assignment: assignment::Model = caller.fetch(&tx, id).await?;
    if assignment.until_revision.is_some() {
        return Err(Error::conflict("this assignment has already ended"));
    }
    Ok((tx, assignment))
}

async fn end(caller: &Caller, tx: &Tx, mut assignment: assignment::Model) -> Result<()> {
    require_authority(caller, tx, &assignment).await?;
    assignment.until_revision = Some(tx.revision().await?);
    db::update(tx, &assignment).await?;
    tx.record("ended", &assignment);
    Ok(())
}

pub(super) async fn require_authority_over_all(caller: &Caller, tx: &Tx, policy_id: PolicyId) -> Result<()> {
    for assignment in in_force().filter(Column::PolicyId.eq(policy_id)).all(tx).await? {
        require_authority(caller, tx, &assignment).await?;
    }
    Ok(())
}

async fn require_authority(caller: &Caller, tx: &Tx, assignment: &assignment::Model) -> Result<()> {
    caller.require_authority(tx, assignment.authority, &assignment.created_by, "assigned this policy").await
}

/// Increments `policy_version` on every supervisor that the policy is assigned to.
pub(super) async fn bump_assigned_supervisors(tx: &Tx, policy_id: PolicyId) -> Result<()> {
    let assigned =
        in_force().filter(Column::PolicyId.eq(policy_id)).select_only().column(Column::SupervisorId);
    raise_policy_version(tx, supervisor::Column::Id.in_subquery(assigned.into_query())).await
}

async fn raise_policy_version(tx: &Tx, supervisors: Expr) -> Result<()> {
    let version = supervisor::Column::PolicyVersion;
    supervisor::Entity::update_many()
        .col_expr(version, Expr::col(version).add(1))
        .filter(supervisors)
        .exec(tx)
        .await?;
    Ok(())
}
