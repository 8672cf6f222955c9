//! The fleet: the tree of supervisors, their teams, and the agents.

pub mod agents;
pub mod approvals;
pub mod audit;
pub mod coverage;
pub mod escalation;
pub mod notify;
pub mod renames;
pub mod supervisors;
pub mod teams;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, sea_query::Expr};
use watchbill_base::{
    db::Tx,
    error::{Error, Result},
    jobs::{self, BudgetDeleted},
};
use watchbill_entity::{
    AnyId, budget,
    task::{self, TaskStatus},
};

/// Deletes the budgets of a team or supervisor that is being deleted.
async fn drop_budgets(tx: &Tx, target_id: AnyId) -> Result<()> {
    let budgets = budget::Entity::delete_many().filter(budget::Column::TargetId.eq(target_id));
    for budget in budgets.exec_with_returning(tx).await? {
        tx.record("deleted", &budget);
        jobs::enqueue(tx, BudgetDeleted { id: budget.id }, tx.now).await?;
    }
    Ok(())
}

/// Refuses to delete a team or supervisor that has unfinished tasks, since nobody could claim them afterwards.
async fn refuse_open_tasks(tx: &Tx, owned: Expr, name: &str) -> Result<()> {
    match task::Entity::find()
        .filter(owned)
        .filter(
            task::Column::Status
                .is_in(TaskStatus::OPEN.into_iter().chain([TaskStatus::Candidate, TaskStatus::Planned])),
        )
        .count(tx)
        .await?
    {
        0 => Ok(()),
        tasks => {
            Err(Error::conflict(format!("`{name}` still has unfinished tasks ({tasks})"))
                .with("tasks", tasks))
        }
    }
}
