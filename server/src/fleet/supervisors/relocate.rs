//! Moves a subtree. The transaction is exclusive, so of two moves that race the second sees the first.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Condition, SelectStatement},
};
use watchbill_entity::{
    Id, agent,
    intervention::{self, InterventionStatus},
    supervisor::{self, Column},
    task, team,
};

use super::open_for_additions;
use crate::{
    auth::{Caller, Subtree},
    db::{self, Tx},
    error::{Error, Result},
};

/// Stores the new places of all below `top`. The caller stores `top` itself, and checks the depth.
pub(super) async fn move_under(
    caller: &Caller,
    tx: &Tx,
    top: supervisor::Model,
    parent_id: Option<Id>,
) -> Result<supervisor::Model> {
    caller.require_scope(tx, top.parent_id).await?;
    caller.require_scope(tx, parent_id).await?;
    let parent = match parent_id {
        Some(id) => Some(open_for_additions(caller, tx, id).await?),
        None => None,
    };
    if let Some(parent) = parent.as_ref().filter(|parent| parent.is_within(Some(top.id))) {
        let constraint = format!("would make a cycle: `{}` is in the subtree of `{}`", parent.name, top.name);
        return Err(Error::invalid("parent_id", constraint));
    }
    refuse_open_interventions(tx, &top, parent.as_ref()).await?;

    let path = parent.map_or_else(|| top.id.to_string(), |parent| format!("{}/{}", parent.path, top.id));
    let placed = |member: supervisor::Model| {
        let path = member.path.replacen(&top.path, &path, 1);
        supervisor::Model { hierarchy_level: path.matches('/').count() as i32, path, ..member }
    };
    // The deleted move too, since their history is scoped by their place.
    let below = supervisor::Entity::find().filter(Column::Path.starts_with(format!("{}/", top.path)));
    for member in below.all(tx).await? {
        db::update(tx, &placed(member)).await?;
    }
    Ok(supervisor::Model { parent_id, ..placed(top.clone()) })
}

/// Otherwise a supervisor that it has left could still approve or carry out something inside it.
async fn refuse_open_interventions(
    tx: &Tx,
    top: &supervisor::Model,
    parent: Option<&supervisor::Model>,
) -> Result<()> {
    use intervention::Column::{Status, SupervisorId, TargetId};
    fn ids<E: EntityTrait>(id: E::Column, home: E::Column, top: Id) -> SelectStatement {
        E::find().select_only().column(id).filter(Subtree(Some(top)).holds(home)).into_query()
    }
    let left =
        top.lineage().filter(|id| *id != top.id && parent.is_none_or(|parent| !parent.is_within(Some(*id))));
    let inside = Condition::any()
        .add(TargetId.in_subquery(ids::<agent::Entity>(
            agent::Column::Id,
            agent::Column::SupervisorId,
            top.id,
        )))
        .add(TargetId.in_subquery(ids::<team::Entity>(team::Column::Id, team::Column::SupervisorId, top.id)))
        .add(TargetId.in_subquery(ids::<task::Entity>(task::Column::Id, task::Column::SupervisorId, top.id)));
    let open = intervention::Entity::find()
        .filter(Status.is_in(InterventionStatus::OPEN))
        .filter(SupervisorId.is_in(left));
    let Some(open) = open.filter(inside).one(tx).await? else { return Ok(()) };
    let message = format!(
        "`{}` cannot move while an intervention from above on `{}` is {}",
        top.name, open.target_name, open.status
    );
    Err(Error::conflict(message).with("intervention_id", open.id))
}
