//! Stored policies, their versions, and where they are assigned.

pub mod assignments;
pub mod graphql;
mod rulebook;

pub use rulebook::{Binding, RuleBook};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, sea_query::Condition};
use serde_json::Value;
use watchbill_entity::{
    Id, JsonText,
    policy::{self, Column},
    policy_version, supervisor,
};
use watchbill_policy::{Diagnostics, Evaluation, Limits, Policy};

use crate::{
    auth::{Caller, Permission, Subtree},
    db::{self, Lock, Tx},
    error::{Error, Kind, Result},
    paging::{Order, Page, PageRequest},
};

/// The policies of the caller's subtree, and those above it, which may bind it.
async fn visible_to(caller: &Caller, db: &impl ConnectionTrait) -> Result<Condition> {
    let Some(scope) = caller.scope else { return Ok(Condition::all()) };
    let above: Vec<Id> = db::get::<supervisor::Model>(db, scope).await?.lineage().collect();
    let owner = Column::SupervisorId;
    Ok(Condition::any().add(owner.is_null()).add(owner.is_in(above)).add(Subtree(Some(scope)).holds(owner)))
}

async fn fetch(caller: &Caller, db: &impl ConnectionTrait, id: Id) -> Result<policy::Model> {
    match policy::Entity::find_by_id(id).filter(visible_to(caller, db).await?).one(db).await? {
        Some(policy) => Ok(policy),
        // This fails, and says whether the policy is missing or out of scope.
        None => caller.fetch(db, id).await,
    }
}

pub async fn get(caller: &Caller, id: Id) -> Result<policy::Model> {
    caller.require(Permission::Read)?;
    fetch(caller, &caller.db, id).await
}

pub async fn list(caller: &Caller, page: PageRequest) -> Result<Page<policy::Model>> {
    caller.require(Permission::Read)?;
    let policies = policy::Entity::find().filter(visible_to(caller, &caller.db).await?);
    page.fetch(caller, policies, Column::Name, Order::Ascending, |policy| policy.name.clone()).await
}

pub async fn versions(caller: &Caller, id: Id, page: PageRequest) -> Result<Page<policy_version::Model>> {
    get(caller, id).await?;
    let versions = policy_version::Entity::find().filter(policy_version::Column::PolicyId.eq(id));
    page.fetch(caller, versions, policy_version::Column::Version, Order::Descending, |version| {
        version.version
    })
    .await
}

/// What the policy says about `context`, taken as given. It writes nothing.
pub async fn simulate(caller: &Caller, id: Id, context: &Value) -> Result<Evaluation> {
    let policy = get(caller, id).await?;
    if !context.is_object() {
        return Err(Error::invalid("context", "must be an object"));
    }
    Ok(compile_stored(&policy)?.evaluate(context))
}

fn compile_stored(policy: &policy::Model) -> Result<Policy> {
    Policy::parse(&policy.source, Limits::NONE).map_err(|faults| {
        Error::internal(format!("the stored policy `{}` does not compile: {faults}", policy.name))
    })
}

/// Saves a document as a new policy or, if its name is known, as that policy's next version.
pub async fn save(caller: &Caller, source: String, owner: Option<Id>) -> Result<policy::Model> {
    caller.require(Permission::Administer)?;
    let limits = &caller.config.limits;
    if source.len() > limits.policy_bytes {
        return Err(Error::too_large("the policy document", "policy_bytes", limits.policy_bytes));
    }
    if source.contains('\0') {
        return Err(Error::invalid("document", "must not contain a NUL character"));
    }
    let document = Policy::parse(&source, limits.for_policies()).map_err(refusal)?;

    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let previous = policy::Entity::find().filter(Column::Name.eq(&document.name)).one(&tx).await?;
    let first = policy::Model {
        id: Id::generate(),
        supervisor_id: caller.scope_to_grant(&tx, owner).await?,
        version: 1,
        name: document.name,
        policy_type: document.policy_type.into(),
        description: document.description,
        definition: JsonText(document.definition),
        variables: JsonText(document.variables),
        source,
        is_active: true,
        effectiveness_score: 0.5,
        total_evaluations: 0,
        successful_evaluations: 0,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        updated_at: tx.now,
    };
    let policy = match previous {
        Some(previous) => supersede(caller, &tx, previous, first, owner).await?,
        None => {
            db::insert(&tx, &first).await?;
            tx.record("created", &first);
            first
        }
    };
    let version = policy_version::Model {
        id: Id::generate(),
        policy_id: policy.id,
        version: policy.version,
        source: policy.source.clone(),
        revision: tx.revision().await?,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
    };
    db::insert(&tx, &version).await?;
    tx.commit().await?;
    Ok(policy)
}

async fn supersede(
    caller: &Caller,
    tx: &Tx,
    previous: policy::Model,
    next: policy::Model,
    owner: Option<Id>,
) -> Result<policy::Model> {
    if !Subtree(caller.scope).covers(tx, previous.supervisor_id).await? {
        return Err(Error::forbidden(format!(
            "a policy named `{}` exists, and is owned outside your subtree",
            previous.name
        )));
    }
    if owner.is_some() && owner != previous.supervisor_id {
        return Err(Error::invalid("supervisor_id", "cannot change between versions of a policy"));
    }
    if next.policy_type != previous.policy_type {
        return Err(Error::invalid(
            "policy_type",
            format!("cannot change between versions; `{}` is {}", previous.name, previous.policy_type),
        ));
    }
    let policy = policy::Model {
        version: previous.version + 1,
        description: next.description,
        definition: next.definition,
        variables: next.variables,
        source: next.source,
        created_by: next.created_by,
        updated_at: tx.now,
        ..previous
    };
    db::update(tx, &policy).await?;
    assignments::note_new_version(tx, policy.id).await?;
    tx.record("versioned", &policy);
    Ok(policy)
}

fn refusal(faults: Diagnostics) -> Error {
    let constraint = faults.0.first().map(|first| first.message.clone());
    Error::new(Kind::Invalid, faults.to_string())
        .with("field", "document")
        .with("constraint", constraint)
        .with("diagnostics", faults.0)
}
