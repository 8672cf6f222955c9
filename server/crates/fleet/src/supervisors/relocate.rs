//! Moves a subtree. The transaction is exclusive, so of two moves that race the second sees the first.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Condition, SelectStatement},
};
use watchbill_base::{
    auth::{Caller, Subtree},
    db::{self, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    SupervisorId, agent,
    intervention::{self, InterventionStatus},
    supervisor::{self, Column},
    task, team,
};

use super::open_for_additions;

/// Stores the new paths of the descendants of `top`, and returns `top` with its own. The caller must store `top` and
/// check the depth.
pub(super) async fn move_under(
    caller: &Caller,
    tx: &Tx,
    top: supervisor::Model,
    parent_id: Option<SupervisorId>,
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
    // Deleted supervisors move too, since their path decides who may see their history.
    let below = supervisor::Entity::find().filter(Column::Path.starts_with(format!("{}/", top.path)));
    for member in below.all(tx).await? {
        db::update(tx, &placed(member)).await?;
    }
    Ok(supervisor::Model { parent_id, ..placed(top.clone()) })
}

/// Refuses the move while an ancestor that the subtree would leave has an open intervention inside it. That ancestor
/// could otherwise still approve or carry it out.
async fn refuse_open_interventions(
    tx: &Tx,
    top: &supervisor::Model,
    parent: Option<&supervisor::Model>,
) -> Result<()> {
    use intervention::Column::{Status, SupervisorId, TargetId};
    fn ids<E: EntityTrait>(
        id: E::Column,
        home: E::Column,
        top: watchbill_entity::SupervisorId,
    ) -> SelectStatement {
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
