//! Supervisors: the nodes of the tree.

pub mod capture;
mod delete;
mod edit;
pub mod graphql;
mod health;
mod lifecycle;
pub mod masking;
mod relocate;
mod settings;

use std::collections::HashMap;

pub use delete::delete;
pub use edit::{
    DEFAULT_ROOT, NewSupervisor, SupervisorChanges, create, create_in, default_root, update, update_in,
};
pub use health::{Health, SubtreeHealth, TeamHealth};
pub use lifecycle::{SupervisorStopped, Transition, transition};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QueryTrait, Select};
pub use settings::{Settings, SettingsChanged, check_config};
use watchbill_base::{
    api::grouped,
    auth::{Caller, Permission},
    db::Tx,
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    SupervisorId,
    supervisor::{self, Column, SupervisorStatus},
};

/// Selects the supervisors that have not been deleted.
pub fn existing() -> Select<supervisor::Entity> {
    supervisor::Entity::find().filter(Column::DeletedAt.is_null())
}

/// Finds the supervisor with this name or id in the caller's scope. The default is the caller's own supervisor, or
/// else the only root.
pub async fn by_name_or_default(caller: &Caller, wanted: Option<&str>) -> Result<supervisor::Model> {
    caller.require(Permission::Read)?;
    if let Some(id) = wanted.map_or(caller.scope, |wanted| wanted.parse().ok()) {
        return caller.supervisor(&caller.app.db, id).await;
    }
    let in_scope = existing().filter(watchbill_base::auth::Subtree(caller.scope).holds(Column::Id));
    let fitting = match wanted {
        Some(name) => {
            in_scope.filter(Column::Name.eq(caller.app.config.limits.name("supervisor", name.to_owned())?))
        }
        None => in_scope.filter(Column::ParentId.is_null()),
    };
    match (fitting.all(&caller.app.db).await?.as_slice(), wanted) {
        ([only], _) => Ok(only.clone()),
        ([], Some(name)) => Err(Error::not_found(format!("no supervisor is named `{name}`"))),
        ([], None) => Err(Error::not_found("there is no supervisor yet")),
        (several, _) => {
            let choices: Vec<String> =
                several.iter().take(20).map(|it| format!("`{}` ({})", it.name, it.id)).collect();
            Err(Error::invalid(
                "supervisor",
                format!("must be the name or id of one of {}", choices.join(", ")),
            ))
        }
    }
}

pub async fn get(caller: &Caller, id: SupervisorId) -> Result<supervisor::Model> {
    caller.require(Permission::Read)?;
    caller.supervisor(&caller.app.db, id).await
}

/// Lists supervisors in tree order: each is followed by its descendants.
pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    status: Option<SupervisorStatus>,
    page: PageRequest,
) -> Result<Page<supervisor::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let supervisors = existing()
        .filter(subtree.holds(Column::Id))
        .apply_if(status, |query, status| query.filter(Column::Status.eq(status)));
    page.fetch(&caller.app, supervisors, Column::Path, Order::Ascending, |supervisor| supervisor.path.clone())
        .await
}

/// Returns a supervisor, and its descendants grouped by parent id.
pub async fn hierarchy(
    caller: &Caller,
    id: SupervisorId,
) -> Result<(supervisor::Model, HashMap<SupervisorId, Vec<supervisor::Model>>)> {
    let root = get(caller, id).await?;
    let below =
        existing().filter(Column::Path.starts_with(format!("{}/", root.path))).order_by_asc(Column::Id);
    Ok((root, grouped(below.all(&caller.app.db).await?, |child| child.parent_id.unwrap_or(id))))
}

/// Fetches a supervisor in the caller's scope, and refuses one that is stopped and so can take no new children,
/// teams, agents or policies.
pub async fn open_for_additions(caller: &Caller, tx: &Tx, id: SupervisorId) -> Result<supervisor::Model> {
    let supervisor = caller.supervisor(tx, id).await?;
    if supervisor.status == SupervisorStatus::Terminated {
        return Err(Error::conflict(format!(
            "the supervisor `{}` has been stopped, so nothing can be added to it",
            supervisor.name
        )));
    }
    Ok(supervisor)
}
