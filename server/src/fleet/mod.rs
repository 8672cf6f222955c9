//! The fleet: the tree of supervisors, their teams, and the agents.

pub mod agents;
pub mod supervisors;
pub mod teams;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_entity::{Id, budget};

use crate::{db::Tx, error::Result};

/// Deletes the budgets of a team or supervisor that is being deleted.
async fn drop_budgets(tx: &Tx, target_id: Id) -> Result<()> {
    let budgets = budget::Entity::delete_many().filter(budget::Column::TargetId.eq(target_id));
    budgets.exec_with_returning(tx).await?.iter().for_each(|budget| tx.record("deleted", budget));
    Ok(())
}
