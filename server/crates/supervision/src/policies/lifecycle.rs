//! Renaming and deleting policies. A policy's row and versions always stay, since they explain past decisions.

use sea_orm::{ColumnTrait, QueryFilter};
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    db::{Lock, Tx},
    error::{Error, Result},
};
use watchbill_entity::{PolicyId, assignment, policy};
use watchbill_fleet::agents::lifecycle::name_after_deletion;

use super::{Draft, assignments, compile_stored, supersede};

pub(super) fn require_existing(policy: &policy::Model) -> Result<()> {
    match policy.deleted_at {
        Some(_) => Err(Error::conflict("this policy has been deleted")),
        None => Ok(()),
    }
}

pub async fn rename(caller: &Caller, id: PolicyId, name: String) -> Result<policy::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let policy = rename_in(caller, &tx, id, name).await?;
    tx.commit().await.map(|()| policy)
}

/// The name is part of the document, so this saves a new version.
pub async fn rename_in(caller: &Caller, tx: &Tx, id: PolicyId, name: String) -> Result<policy::Model> {
    let policy: policy::Model = caller.fetch(tx, id).await?;
    let name = tx.config.limits.name("name", name)?;
    if name == policy.name {
        return Ok(policy);
    }
    if super::named(tx, &name).await?.is_some() {
        return Err(Error::duplicate("name", format!("a policy named `{name}` exists already")));
    }
    let draft = Draft { policy: compile_stored(&policy.source)?, source: policy.source.clone() };
    supersede(tx, policy::Model { name, ..policy }, draft, "renamed").await
}

/// Ends the policy's assignments and frees its name.
pub async fn delete(caller: &Caller, id: PolicyId) -> Result<()> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let policy: policy::Model = caller.fetch(&tx, id).await?;
    require_existing(&policy)?;
    for assignment in assignments::in_force().filter(assignment::Column::PolicyId.eq(id)).all(&tx).await? {
        assignments::unassign_in(caller, &tx, assignment).await?;
    }
    let name = name_after_deletion(&policy.name, id);
    let policy =
        policy::Model { name, is_active: false, deleted_at: Some(tx.now), updated_at: tx.now, ..policy };
    db::update(&tx, &policy).await?;
    tx.record("deleted", &policy);
    tx.commit().await
}
