//! Saving policies. Every change of a document is a new version, a rollback included.

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    config::Limits,
    db::{self, Lock, Tx},
    error::{Error, Kind, Result},
};
use watchbill_entity::{
    Id, JsonText, PolicyId, SupervisorId, policy,
    policy_version::{self, Column},
};
use watchbill_fleet::supervisors::capture::{Changed, require_captured};
use watchbill_policy::{Diagnostics, Policy};

use super::{assignments, compile_stored};

/// A valid document that has not been saved.
pub struct Draft {
    pub source: String,
    pub policy: Policy,
}

impl Draft {
    pub fn read(limits: &Limits, source: String) -> Result<Self> {
        if source.len() > limits.policy_bytes {
            return Err(Error::too_large("the policy document", "policy_bytes", limits.policy_bytes));
        }
        if source.contains('\0') {
            return Err(Error::invalid("document", "must not contain a NUL character"));
        }
        let policy = Policy::parse(&source, limits.for_policies()).map_err(invalid_document)?;

        Ok(Self { source, policy })
    }

    /// Refuses a draft that could not be the next version of `previous`.
    pub fn check_follows(&self, previous: &policy::Model) -> Result<()> {
        if previous.policy_type == self.policy.policy_type.into() {
            return Ok(());
        }
        let constraint =
            format!("cannot change between versions; `{}` is {}", previous.name, previous.policy_type);
        Err(Error::invalid("policy_type", constraint))
    }
}

fn invalid_document(faults: Diagnostics) -> Error {
    let constraint = faults.0.first().map(|first| first.message.clone());
    Error::new(Kind::Invalid, faults.to_string())
        .with("field", "document")
        .with("constraint", constraint)
        .with("diagnostics", faults.0)
}

/// Saves a document as a new policy or, if its name is known, as that policy's next version.
pub async fn save(caller: &Caller, source: String, owner: Option<SupervisorId>) -> Result<policy::Model> {
    caller.require(Permission::Administer)?;
    let draft = Draft::read(&caller.app.config.limits, source)?;
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let policy = save_in(caller, &tx, draft, owner).await?;
    require_captured(&tx, Changed::Policy(policy.id)).await?;
    tx.commit().await.map(|()| policy)
}

pub async fn save_in(
    caller: &Caller,
    tx: &Tx,
    draft: Draft,
    owner: Option<SupervisorId>,
) -> Result<policy::Model> {
    let supervisor_id = caller.scope_to_grant(tx, owner).await?;
    let Some(previous) = super::named(tx, &draft.policy.name).await? else {
        return create(tx, draft, supervisor_id).await;
    };
    if !Subtree(caller.scope).covers(tx, previous.supervisor_id).await? {
        return Err(Error::forbidden(format!(
            "a policy named `{}` exists, and is owned outside your subtree",
            previous.name
        )));
    }
    caller.require_policy_version(tx, &previous).await?;
    if owner.is_some() && owner != previous.supervisor_id {
        return Err(Error::invalid("supervisor_id", "cannot change between versions of a policy"));
    }
    supersede(tx, previous, draft, "versioned").await
}

async fn create(
    tx: &Tx,
    Draft { source, policy }: Draft,
    supervisor_id: Option<SupervisorId>,
) -> Result<policy::Model> {
    let policy = policy::Model {
        id: Id::generate(),
        supervisor_id,
        version: 1,
        name: policy.name,
        policy_type: policy.policy_type.into(),
        description: tx.config.limits.optional_text("description", policy.description)?,
        definition: JsonText(policy.definition),
        variables: JsonText(policy.variables),
        source,
        is_active: true,
        effectiveness_score: 0.5,
        total_evaluations: 0,
        successful_evaluations: 0,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        updated_at: tx.now,
        deleted_at: None,
    };
    db::insert(tx, &policy).await?;
    store_version(tx, policy, "created").await
}

/// Makes `draft` the next version, and records that as `action`. It checks no permission.
pub async fn supersede(
    tx: &Tx,
    previous: policy::Model,
    mut draft: Draft,
    action: &'static str,
) -> Result<policy::Model> {
    super::lifecycle::require_existing(&previous)?;
    draft.check_follows(&previous)?;
    // The document may be from before the policy was renamed.
    if draft.policy.name != previous.name {
        draft.source = super::yaml_source::with_name(&draft.source, &previous.name)?;
    }
    let policy = policy::Model {
        version: previous.version + 1,
        description: tx.config.limits.optional_text("description", draft.policy.description)?,
        definition: JsonText(draft.policy.definition),
        variables: JsonText(draft.policy.variables),
        source: draft.source,
        created_by: tx.actor.label.clone(),
        updated_at: tx.now,
        ..previous
    };
    db::update(tx, &policy).await?;
    assignments::bump_assigned_supervisors(tx, policy.id).await?;
    store_version(tx, policy, action).await
}

async fn store_version(tx: &Tx, policy: policy::Model, action: &'static str) -> Result<policy::Model> {
    let version = policy_version::Model {
        id: Id::generate(),
        policy_id: policy.id,
        version: policy.version,
        source: policy.source.clone(),
        revision: tx.revision().await?,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
    };
    db::insert(tx, &version).await?;
    tx.record(action, &policy);
    Ok(policy)
}

/// The document of one version. It checks no permission.
pub async fn source_at(db: &impl ConnectionTrait, policy_id: PolicyId, version: i32) -> Result<String> {
    Ok(version_of(db, policy_id, version).await?.source)
}

pub(super) async fn version_of(
    db: &impl ConnectionTrait,
    policy_id: PolicyId,
    version: i32,
) -> Result<policy_version::Model> {
    let wanted = policy_version::Entity::find()
        .filter(Column::PolicyId.eq(policy_id))
        .filter(Column::Version.eq(version));
    let found = wanted.one(db).await?;
    found.ok_or_else(|| Error::not_found(format!("this policy has no version {version}")))
}

/// Saves an earlier version, by default the one before the latest, as the next.
pub async fn roll_back(caller: &Caller, id: PolicyId, to_version: Option<i32>) -> Result<policy::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let policy = roll_back_in(caller, &tx, id, to_version).await?;
    require_captured(&tx, Changed::Policy(policy.id)).await?;
    tx.commit().await.map(|()| policy)
}

/// The version number and document that a rollback would restore.
pub async fn rollback_source(
    tx: &Tx,
    previous: &policy::Model,
    to_version: Option<i32>,
) -> Result<(i32, String)> {
    if previous.version == 1 || to_version == Some(previous.version) {
        return Err(Error::conflict(format!(
            "`{}` is at version {} already",
            previous.name, previous.version
        )));
    }
    let mut version = to_version.unwrap_or(previous.version - 1);
    loop {
        let source = source_at(tx, previous.id, version).await?;
        // A rename saves a version, and going back to the one before it would change nothing.
        let is_only_renamed = source != previous.source
            && super::yaml_source::with_name(&source, &previous.name).is_ok_and(|it| it == previous.source);
        if to_version.is_some() || version == 1 || !is_only_renamed {
            return Ok((version, source));
        }
        version -= 1;
    }
}

pub async fn roll_back_in(
    caller: &Caller,
    tx: &Tx,
    id: PolicyId,
    to_version: Option<i32>,
) -> Result<policy::Model> {
    let previous: policy::Model = caller.fetch(tx, id).await?;
    let (_, source) = rollback_source(tx, &previous, to_version).await?;
    supersede(tx, previous, Draft { policy: compile_stored(&source)?, source }, "rolled_back").await
}

/// Switches all of a policy's assignments off, or on again.
pub async fn set_active(caller: &Caller, id: PolicyId, is_active: bool) -> Result<policy::Model> {
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let policy = set_active_in(caller, &tx, id, is_active).await?;
    require_captured(&tx, Changed::Policy(policy.id)).await?;
    tx.commit().await.map(|()| policy)
}

pub async fn set_active_in(caller: &Caller, tx: &Tx, id: PolicyId, is_active: bool) -> Result<policy::Model> {
    let mut policy: policy::Model = caller.fetch(tx, id).await?;
    if policy.is_active != is_active {
        super::lifecycle::require_existing(&policy)?;
        assignments::require_authority_over_all(caller, tx, id).await?;
        policy.is_active = is_active;
        policy.updated_at = tx.now;
        db::update(tx, &policy).await?;
        assignments::bump_assigned_supervisors(tx, id).await?;
        tx.record(if is_active { "activated" } else { "deactivated" }, &policy);
    }
    Ok(policy)
}
