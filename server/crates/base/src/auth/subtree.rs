//! Query conditions and checks for a subtree of supervisors.

use sea_orm::{
    ColumnTrait, ConnectionTrait,
    sea_query::{Condition, Query},
};
use watchbill_entity::{SupervisorId, supervisor};

use crate::{db, error::Result};

/// A supervisor and all below it; with `None`, the whole server.
#[derive(Clone, Copy, Debug)]
pub struct Subtree(pub Option<SupervisorId>);

impl Subtree {
    /// Matches the rows whose `column` names a supervisor in the subtree.
    pub fn holds(self, column: impl ColumnTrait) -> Condition {
        Condition::all().add_option(self.0.map(|root| {
            let members = Query::select()
                .column(supervisor::Column::Id)
                .from(supervisor::Entity)
                .and_where(supervisor::Column::Path.contains(root.to_string()))
                .to_owned();
            column.in_subquery(members)
        }))
    }

    /// As [`Self::holds`], and also matches the rows that the subtree inherits: those of its ancestors, and
    /// server-wide ones.
    pub async fn holds_or_inherits(
        self,
        db: &impl ConnectionTrait,
        column: impl ColumnTrait,
    ) -> Result<Condition> {
        let Some(root) = self.0 else { return Ok(Condition::all()) };
        let above: Vec<SupervisorId> = db::get::<supervisor::Model>(db, root).await?.lineage().collect();
        Ok(Condition::any().add(column.is_null()).add(column.is_in(above)).add(self.holds(column)))
    }

    /// Whether the subtree of `other` lies inside this one.
    pub async fn covers(self, db: &impl ConnectionTrait, other: Option<SupervisorId>) -> Result<bool> {
        match (self.0, other) {
            (None, _) => Ok(true),
            (Some(_), None) => Ok(false),
            (root, Some(other)) => Ok(db::get::<supervisor::Model>(db, other).await?.is_within(root)),
        }
    }
}
