//! Deleting a supervisor, and previewing what would be deleted with it.

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, Select, sea_query::Expr};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
};
use watchbill_entity::{
    PolicyId, SupervisorId, agent, assignment, budget, channel, halt, policy,
    supervisor::{Column, SupervisorStatus},
    task, team, tool,
};

use super::existing;
use crate::{
    agents::{self, lifecycle},
    drop_budgets, notify, refuse_open_tasks,
};

pub async fn preview(caller: &Caller, id: SupervisorId) -> Result<Vec<String>> {
    caller.require(Permission::Operate)?;
    let db = &caller.app.db;
    caller.supervisor(db, id).await?;
    let assigned = assignment::Entity::find()
        .filter(assignment::Column::SupervisorId.eq(id))
        .filter(assignment::Column::UntilRevision.is_null());
    let assigned: Vec<PolicyId> =
        assigned.all(db).await?.iter().map(|assignment| assignment.policy_id).collect();
    let policies = db::find_in(db, policy::Entity::find(), policy::Column::Id, &assigned).await?;
    let budgets = budget::Entity::find_set().filter(budget::Column::SupervisorId.eq(id)).all(db).await?;
    let teams = team::Entity::find().filter(team::Column::SupervisorId.eq(id)).all(db).await?;
    let tools = tool::Entity::find().filter(tool::Column::SupervisorId.eq(id)).all(db).await?;
    let channels = channel::Entity::find().filter(channel::Column::SupervisorId.eq(id));
    let channels = channels.filter(channel::Column::DeletedAt.is_null()).all(db).await?;

    let budget =
        |it: &budget::Model| format!("the budget of {}", it.terms(&caller.app.config.prices.currency));
    let retired = retired_agents(id).all(db).await?;
    Ok((policies.iter().map(|it| format!("the assignment of the policy `{}`", it.name)))
        .chain(budgets.iter().map(budget))
        .chain(retired.iter().map(|it| format!("the retired agent `{}`", it.name)))
        .chain(teams.iter().map(|it| format!("the team `{}`", it.name)))
        .chain(tools.iter().map(|it| format!("the tool `{}`", it.name)))
        .chain(channels.iter().map(|it| format!("the channel `{}`", it.name)))
        .collect())
}

fn retired_agents(id: SupervisorId) -> Select<agent::Entity> {
    let own = agent::Entity::find().filter(agent::Column::SupervisorId.eq(id));
    own.filter(agent::Column::RetiredAt.is_not_null()).filter(agent::Column::DeletedAt.is_null())
}

/// Deletes a supervisor that has no children, agents in service or unfinished tasks. Its history stays.
pub async fn delete(caller: &Caller, id: SupervisorId) -> Result<()> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut supervisor = caller.supervisor(&tx, id).await?;
    caller.require_scope(&tx, supervisor.parent_id).await?;
    let children = existing().filter(Column::ParentId.eq(id)).count(&tx).await?;
    let agents = agents::in_service().filter(agent::Column::SupervisorId.eq(id)).count(&tx).await?;
    if children + agents > 0 {
        let message = format!(
            "`{}` still has child supervisors ({children}) or agents ({agents}); move or retire them first",
            supervisor.name
        );
        return Err(Error::conflict(message).with("children", children).with("agents", agents));
    }

    refuse_open_tasks(&tx, task::Column::SupervisorId.eq(id), &supervisor.name).await?;

    for agent in retired_agents(id).all(&tx).await? {
        lifecycle::delete_in(caller, &tx, agent).await?;
    }
    notify::channels::delete_all(&tx, id).await?;
    for tool in
        tool::Entity::delete_many().filter(tool::Column::SupervisorId.eq(id)).exec_with_returning(&tx).await?
    {
        tx.record("deleted", &tool);
    }
    for team in
        team::Entity::delete_many().filter(team::Column::SupervisorId.eq(id)).exec_with_returning(&tx).await?
    {
        drop_budgets(&tx, team.id.untyped()).await?;
        tx.record("deleted", &team);
    }
    drop_budgets(&tx, id.untyped()).await?;
    let standing = halt::Entity::find().filter(halt::Column::SupervisorId.eq(id));
    for halt in standing.filter(halt::Column::LiftedAt.is_null()).all(&tx).await? {
        let halt = halt::Model { lifted_by: Some(tx.actor.label.clone()), lifted_at: Some(tx.now), ..halt };
        db::update(&tx, &halt).await?;
        tx.record("lifted", &halt);
    }
    let ended = assignment::Entity::update_many()
        .col_expr(assignment::Column::UntilRevision, Expr::value(tx.revision().await?))
        .filter(assignment::Column::SupervisorId.eq(id))
        .filter(assignment::Column::UntilRevision.is_null());
    for assignment in ended.exec_with_returning(&tx).await? {
        tx.record("ended", &assignment);
    }
    let inherited = policy::Entity::update_many()
        .col_expr(policy::Column::SupervisorId, Expr::value(supervisor.parent_id))
        .filter(policy::Column::SupervisorId.eq(id));
    for policy in inherited.exec_with_returning(&tx).await? {
        tx.record("moved", &policy);
    }

    supervisor.status = SupervisorStatus::Terminated;
    supervisor.deleted_at = Some(tx.now);
    supervisor.updated_at = tx.now;
    db::update(&tx, &supervisor).await?;
    tx.record("deleted", &supervisor);
    tx.commit().await
}
