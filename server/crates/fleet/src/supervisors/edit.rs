//! Creating and updating supervisors.

use async_graphql::MaybeUndefined;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    jobs,
};
use watchbill_entity::{
    Id, JsonText, SupervisorId, agent, run_setup,
    supervisor::{self, Capture, Column, SupervisorStatus},
};
use watchbill_policy::Masking;

use super::{
    Settings, SettingsChanged,
    capture::{self, Changed, require_captured},
    existing, masking, open_for_additions, relocate,
    settings::check_config,
};
use crate::{
    coverage::{Affected, Coverage},
    renames::{Renamed, require_rules_follow},
};

/// The name of the root supervisor for agents that are given no other.
pub const DEFAULT_ROOT: &str = "default";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSupervisor {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub config: Value,
    pub parent_id: Option<SupervisorId>,
    /// Only an admin may set it.
    pub capture: Option<Capture>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SupervisorChanges {
    pub name: Option<String>,
    pub description: MaybeUndefined<String>,
    pub config: Option<Value>,
    /// Only an admin may change the masking.
    pub masking: Option<Masking>,
    /// Only an admin may change it. Null is the parent's.
    pub capture: MaybeUndefined<Capture>,
    /// Moves the supervisor with its whole subtree. Null makes it a root.
    pub parent_id: MaybeUndefined<SupervisorId>,
}

pub async fn create(caller: &Caller, input: NewSupervisor) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let supervisor = create_in(caller, &tx, input).await?;
    if supervisor.capture.is_some() {
        require_captured(&tx, Changed::Subtree(Some(supervisor.id))).await?;
    }
    tx.commit().await.map(|()| supervisor)
}

pub async fn create_in(caller: &Caller, tx: &Tx, input: NewSupervisor) -> Result<supervisor::Model> {
    caller.require_scope(tx, input.parent_id).await?;
    if input.capture.is_some() {
        caller.require(Permission::Administer)?;
    }
    let parent = match input.parent_id {
        Some(id) => Some(open_for_additions(caller, tx, id).await?),
        None => None,
    };
    let supervisor = insert(tx, input, parent.as_ref()).await?;
    check_depth(tx, &supervisor, "parent_id").await?;
    Ok(supervisor)
}

/// The root named `default`, made if need be. `tx` must be exclusive.
pub async fn default_root(tx: &Tx) -> Result<supervisor::Model> {
    if let Some(root) =
        existing().filter(Column::ParentId.is_null()).filter(Column::Name.eq(DEFAULT_ROOT)).one(tx).await?
    {
        return Ok(root);
    }
    let description = Some("Agents that reported without naming a supervisor.".to_owned());
    insert(
        tx,
        NewSupervisor {
            name: DEFAULT_ROOT.to_owned(),
            description,
            config: Value::Null,
            parent_id: None,
            capture: None,
        },
        None,
    )
    .await
}

async fn insert(
    tx: &Tx,
    input: NewSupervisor,
    parent: Option<&supervisor::Model>,
) -> Result<supervisor::Model> {
    let id = Id::generate();
    let mut supervisor = supervisor::Model {
        id,
        parent_id: parent.map(|parent| parent.id),
        path: parent.map_or_else(|| id.to_string(), |parent| format!("{}/{id}", parent.path)),
        hierarchy_level: parent.map_or(0, |parent| parent.hierarchy_level + 1),
        name: tx.config.limits.name("name", input.name)?,
        description: tx.config.limits.optional_text("description", input.description)?,
        status: SupervisorStatus::Spawning,
        config: JsonText(check_config(input.config)?),
        masking: Default::default(),
        capture: input.capture,
        policy_version: 0,
        last_heartbeat: None,
        swept_at: None,
        pulse: Default::default(),
        created_at: tx.now,
        updated_at: tx.now,
        deleted_at: None,
    };
    tx.record("created", &supervisor);
    // A supervisor is rows rather than a process, so it has started as soon as it exists.
    supervisor.status = SupervisorStatus::Active;
    tx.record("started", &supervisor);
    db::insert(tx, &supervisor).await.or_duplicate("name", || name_taken(&supervisor))?;
    Ok(supervisor)
}

pub async fn update(
    caller: &Caller,
    id: SupervisorId,
    changes: SupervisorChanges,
) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let before = caller.supervisor(&tx, id).await?;
    caller.require_version(&tx, id, &before).await?;
    let coverage = Coverage::of(&tx, Affected::Subtree(id)).await?;
    let supervisor = update_in(caller, &tx, id, changes).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    require_rules_follow(&tx, &before.name, Renamed::Supervisor(id)).await?;
    require_captured(&tx, Changed::Subtree(Some(id))).await?;
    tx.commit().await.map(|()| supervisor)
}

pub async fn update_in(
    caller: &Caller,
    tx: &Tx,
    id: SupervisorId,
    changes: SupervisorChanges,
) -> Result<supervisor::Model> {
    let mut supervisor = caller.supervisor(tx, id).await?;
    if let Some(masking) = changes.masking.filter(|masking| *masking != *supervisor.masking) {
        supervisor = masking::set_in(caller, tx, id, masking).await?;
    }
    if !changes.capture.is_undefined() && changes.capture.value() != supervisor.capture.as_ref() {
        supervisor = capture::set_in(caller, tx, id, changes.capture.take()).await?;
    }
    let moves =
        !changes.parent_id.is_undefined() && changes.parent_id.value() != supervisor.parent_id.as_ref();
    if moves {
        supervisor = relocate::move_under(caller, tx, supervisor, changes.parent_id.take()).await?;
        jobs::enqueue(tx, SettingsChanged { supervisor_id: id }, tx.now).await?;
    }
    if let Some(name) = changes.name {
        let former = std::mem::replace(&mut supervisor.name, tx.config.limits.name("name", name)?);
        rename_delegate(tx, &supervisor, &former).await?;
    }
    changes.description.update_to(&mut supervisor.description);
    supervisor.description = tx.config.limits.optional_text("description", supervisor.description)?;
    if let Some(config) = changes.config {
        supervisor.config = JsonText(check_config(config)?);
        jobs::enqueue(tx, SettingsChanged { supervisor_id: id }, tx.now).await?;
    }
    supervisor.updated_at = tx.now;
    db::update(tx, &supervisor).await.or_duplicate("name", || name_taken(&supervisor))?;
    for member in existing()
        .filter(Column::Path.starts_with(&supervisor.path))
        .order_by_desc(Column::HierarchyLevel)
        .all(tx)
        .await?
    {
        check_depth(tx, &member, if moves { "parent_id" } else { "config.max_hierarchy_depth" }).await?;
    }
    tx.record(if moves { "moved" } else { "updated" }, &supervisor);
    Ok(supervisor)
}

/// Its parent's run settings list it by name, and would otherwise go on without it.
async fn rename_delegate(tx: &Tx, supervisor: &supervisor::Model, former: &str) -> Result<()> {
    let Some(parent_id) = supervisor.parent_id.filter(|_| former != supervisor.name) else { return Ok(()) };
    let Some(mut setup) = run_setup::Entity::find_by_id(parent_id).one(tx).await? else { return Ok(()) };
    let namesake = agent::Entity::find().filter(agent::Column::Name.eq(former));
    if let Some(delegate) = setup.settings.delegates.iter_mut().find(|delegate| *delegate == former)
        && namesake.filter(agent::Column::SupervisorId.eq(parent_id)).one(tx).await?.is_none()
    {
        delegate.clone_from(&supervisor.name);
        db::update(tx, &setup).await?;
    }
    Ok(())
}

async fn check_depth(tx: &Tx, supervisor: &supervisor::Model, field: &str) -> Result<()> {
    let levels = supervisor.hierarchy_level.unsigned_abs() + 1;
    let limit = Settings::of(tx, supervisor.id).await?.max_hierarchy_depth;
    if levels > limit {
        let constraint = format!(
            "would leave `{}` {levels} levels deep, past the max_hierarchy_depth of {limit}",
            supervisor.name
        );
        return Err(Error::invalid(field, constraint));
    }
    Ok(())
}

fn name_taken(supervisor: &supervisor::Model) -> String {
    let place = if supervisor.parent_id.is_some() { "under this parent" } else { "at the root" };
    format!("a supervisor named `{}` already exists {place}", supervisor.name)
}
