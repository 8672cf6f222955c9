use async_graphql::InputObject;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait},
};
use serde::Deserialize;
use watchbill_entity::{
    Id,
    assignment::{self, AssignmentMode, Column},
    policy::PolicyType,
    supervisor,
};

use crate::{
    auth::{Caller, Permission, Subtree},
    db::{self, Lock, Tx},
    error::{Error, Result},
    fleet::supervisors,
    paging::{Order, Page, PageRequest},
};

/// A policy to bind a supervisor's subtree.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct AssignPolicyInput {
    /// The policy. Its latest version always applies.
    pub policy_id: Id,
    /// Policies with a higher priority act first. The default is 0.
    pub priority: Option<i32>,
    /// The default is ENFORCE.
    pub mode: Option<AssignmentMode>,
}

pub(super) fn in_force() -> Select<assignment::Entity> {
    assignment::Entity::find().filter(Column::UntilRevision.is_null())
}

/// The assignments that bind any part of a subtree: those inside it, and those above it.
pub async fn list(
    caller: &Caller,
    under: Option<Id>,
    policy_id: Option<Id>,
    page: PageRequest,
) -> Result<Page<assignment::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let mut assignments = in_force().apply_if(policy_id, |query, id| query.filter(Column::PolicyId.eq(id)));
    if let Some(root) = subtree.0 {
        let above: Vec<Id> = db::get::<supervisor::Model>(&caller.db, root).await?.lineage().collect();
        assignments =
            assignments.filter(Column::SupervisorId.is_in(above).or(subtree.holds(Column::SupervisorId)));
    }
    page.fetch(caller, assignments, Column::Id, Order::Ascending, |assignment| assignment.id).await
}

/// Assigns a policy, replacing any assignment of it to the same supervisor.
pub async fn assign(
    caller: &Caller,
    supervisor_id: Id,
    input: AssignPolicyInput,
) -> Result<assignment::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let supervisor = supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    let policy = super::fetch(caller, &tx, input.policy_id).await?;
    // Otherwise the owner could rewrite the rules of a subtree that they have no scope over.
    if !supervisor.is_within(policy.supervisor_id) {
        return Err(Error::invalid(
            "policy_id",
            "must name a policy that belongs to this supervisor, an ancestor or the whole server",
        ));
    }
    if policy.policy_type == PolicyType::Guard {
        return Err(Error::invalid("policy_id", "names a GUARD, which this version cannot enforce"));
    }
    let same =
        in_force().filter(Column::PolicyId.eq(policy.id)).filter(Column::SupervisorId.eq(supervisor_id));
    if let Some(replaced) = same.one(&tx).await? {
        end(caller, &tx, replaced).await?;
    }

    let assignment = assignment::Model {
        id: Id::generate(),
        policy_id: policy.id,
        supervisor_id,
        priority: input.priority.unwrap_or(0),
        mode: input.mode.unwrap_or(AssignmentMode::Enforce),
        authority: caller.scope,
        from_revision: tx.revision().await?,
        until_revision: None,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
    };
    db::insert(&tx, &assignment).await?;
    raise_policy_version(&tx, supervisor::Column::Id.eq(supervisor_id)).await?;
    tx.record("created", &assignment);
    tx.commit().await?;
    Ok(assignment)
}

pub async fn unassign(caller: &Caller, id: Id) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let assignment: assignment::Model = caller.fetch(&tx, id).await?;
    if assignment.until_revision.is_some() {
        return Err(Error::conflict("this assignment has already ended"));
    }
    raise_policy_version(&tx, supervisor::Column::Id.eq(assignment.supervisor_id)).await?;
    end(caller, &tx, assignment).await?;
    tx.commit().await
}

async fn end(caller: &Caller, tx: &Tx, mut assignment: assignment::Model) -> Result<()> {
    if !Subtree(caller.scope).covers(tx, assignment.authority).await? {
        return Err(Error::forbidden(format!(
            "{} assigned this policy, and has a wider scope than yours",
            assignment.created_by
        )));
    }
    assignment.until_revision = Some(tx.revision().await?);
    db::update(tx, &assignment).await?;
    tx.record("ended", &assignment);
    Ok(())
}

pub(super) async fn note_new_version(tx: &Tx, policy_id: Id) -> Result<()> {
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
