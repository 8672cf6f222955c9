//! Stored policies, their versions, and where they are assigned.

pub mod assignments;
pub mod graphql;
pub mod lifecycle;
mod policy_set;
pub mod proposals;
pub mod report;
mod rulebook;
mod versions;
mod yaml_source;

pub use policy_set::PolicySet;
pub use rulebook::{Binding, InheritedConfig, RuleBook, RuleCache};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};
use serde_json::Value;
pub use versions::{
    Draft, roll_back, roll_back_in, rollback_source, save, save_in, set_active, set_active_in, source_at,
    supersede,
};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    PolicyId,
    policy::{self, Column},
    policy_version,
};
use watchbill_policy::{Evaluation, Limits, Policy, clip};
pub use yaml_source::to_source;

/// Fetches a policy owned inside the caller's subtree, or owned above it and so able to apply to it.
pub async fn fetch(caller: &Caller, db: &impl ConnectionTrait, id: PolicyId) -> Result<policy::Model> {
    match policy::Entity::find_by_id(id)
        .filter(Subtree(caller.scope).holds_or_inherits(db, Column::SupervisorId).await?)
        .one(db)
        .await?
    {
        Some(policy) => Ok(policy),
        // This call always fails, with an error that says whether the policy is missing or out of scope.
        None => caller.fetch(db, id).await,
    }
}

pub async fn get(caller: &Caller, id: PolicyId) -> Result<policy::Model> {
    caller.require(Permission::Read)?;
    fetch(caller, &caller.app.db, id).await
}

pub async fn get_named(caller: &Caller, name: &str) -> Result<policy::Model> {
    caller.require(Permission::Read)?;
    let found = named(&caller.app.db, &validate::storable_text(name)).await?;
    get(
        caller,
        found.ok_or_else(|| Error::not_found(format!("no policy is named `{}`", clip(name, 255))))?.id,
    )
    .await
}

pub async fn version(caller: &Caller, id: PolicyId, version: i32) -> Result<policy_version::Model> {
    get(caller, id).await?;
    versions::version_of(&caller.app.db, id, version).await
}

pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<policy::Model>> {
    caller.require(Permission::Read)?;
    let policies = policy::Entity::find()
        .filter(Column::DeletedAt.is_null())
        .filter(Subtree(caller.scope).holds_or_inherits(&caller.app.db, Column::SupervisorId).await?);
    page.fetch(&caller.app, policies, Column::Name, Order::Ascending, |policy| policy.name.clone()).await
}

pub async fn versions(
    caller: &Caller,
    id: PolicyId,
    page: PageRequest,
) -> Result<Page<policy_version::Model>> {
    get(caller, id).await?;
    let versions = policy_version::Entity::find().filter(policy_version::Column::PolicyId.eq(id));
    page.fetch(&caller.app, versions, policy_version::Column::Version, Order::Descending, |version| {
        version.version
    })
    .await
}

/// The policy with this name. It checks no permission.
pub async fn named(db: &impl ConnectionTrait, name: &str) -> Result<Option<policy::Model>> {
    Ok(policy::Entity::find().filter(Column::Name.eq(name)).one(db).await?)
}

/// The policy with this id, or else with this name. It checks no permission.
pub async fn identified(db: &impl ConnectionTrait, id_or_name: &str) -> Result<policy::Model> {
    let by_id = match id_or_name.parse::<PolicyId>() {
        Ok(id) => policy::Entity::find_by_id(id).one(db).await?,
        Err(_) => None,
    };
    // No name holds a NUL, and PostgreSQL would fail on one.
    let found =
        if by_id.is_some() || id_or_name.contains('\0') { by_id } else { named(db, id_or_name).await? };
    found.ok_or_else(|| Error::not_found(format!("no policy has the id or name `{id_or_name}`")))
}

/// The saved policy with this id, or the unsaved one in `source`, whichever is given.
pub async fn load_or_parse(caller: &Caller, id: Option<PolicyId>, source: Option<String>) -> Result<Policy> {
    caller.require(Permission::Read)?;
    match (id, source) {
        (Some(id), None) => compile_stored(&get(caller, id).await?.source),
        (None, Some(source)) => Ok(Draft::read(&caller.app.config.limits, source)?.policy),
        _ => Err(Error::invalid("source", "or a policy's id must be given, and not both")),
    }
}

/// Evaluates a policy against `context` exactly as given. It writes nothing.
pub async fn simulate(
    caller: &Caller,
    id: Option<PolicyId>,
    source: Option<String>,
    context: &Value,
) -> Result<Evaluation> {
    let policy = load_or_parse(caller, id, source).await?;
    if !context.is_object() {
        return Err(Error::invalid("context", "must be an object"));
    }
    Ok(policy.evaluate(context))
}

pub fn compile_stored(source: &str) -> Result<Policy> {
    Policy::parse(source, Limits::NONE)
        .map_err(|faults| Error::internal(format!("a stored policy does not compile: {faults}")))
}
