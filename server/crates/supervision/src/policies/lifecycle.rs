//! Renaming and deleting policies. A policy's row and versions always stay, since they explain past decisions.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    db::{Lock, Tx},
    error::{Error, Kind, Result},
};
use watchbill_entity::{PolicyId, assignment, policy, policy_version};
use watchbill_fleet::{
    agents::lifecycle::name_after_deletion,
    renames::{Renamed, require_rules_follow},
};

use super::{Draft, assignments, compile_stored, supersede};

pub(super) fn require_existing(policy: &policy::Model) -> Result<()> {
    match policy.deleted_at {
        Some(_) => Err(Error::conflict("this policy has been deleted")),
        None => Ok(()),
    }
}

/// For a search of history: the policy with this id or name, and the deleted ones that have had the name. One that was
/// only renamed counts while no policy has the name. It is never empty.
pub async fn known_as(caller: &Caller, id_or_name: &str) -> Result<Vec<PolicyId>> {
    let db = &caller.app.db;
    let present = match super::identified(db, id_or_name).await {
        Ok(policy) => Ok(super::get(caller, policy.id).await?.id),
        Err(error) if error.kind == Kind::NotFound && !id_or_name.contains('\0') => Err(error),
        Err(error) => return Err(error),
    };
    let versions: Vec<(PolicyId, String)> = policy_version::Entity::find()
        .select_only()
        .columns([policy_version::Column::PolicyId, policy_version::Column::Source])
        .filter(db::contains_text(policy_version::Column::Source, id_or_name))
        .filter(policy_version::Column::PolicyId.is_not_in(present.as_ref().ok().copied()))
        .into_tuple()
        .all(db)
        .await?;
    let mut ids = Vec::new();
    for (id, source) in versions {
        if !ids.contains(&id) && compile_stored(&source)?.name == id_or_name {
            ids.push(id);
        }
    }
    let mut found = Vec::new();
    for id in ids {
        match super::get(caller, id).await {
            Ok(policy) => found.extend((present.is_err() || policy.deleted_at.is_some()).then_some(id)),
            Err(error) if matches!(error.kind, Kind::NotFound | Kind::Forbidden) => {}
            Err(error) => return Err(error),
        }
    }
    match present {
        Err(unknown) if found.is_empty() => Err(unknown),
        present => Ok(found.into_iter().chain(present).collect()),
    }
}

pub async fn rename(caller: &Caller, id: PolicyId, name: String) -> Result<policy::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let former = caller.fetch::<policy::Model>(&tx, id).await?.name;
    let policy = rename_in(caller, &tx, id, name).await?;
    require_rules_follow(&tx, &former, Renamed::Policy(id)).await?;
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
