use sea_orm::{
    ColumnTrait, ConnectionTrait,
    sea_query::{Condition, Query},
};
use watchbill_entity::{Id, supervisor};

use crate::{db, error::Result};

/// A supervisor and all below it; with `None`, the whole server.
#[derive(Clone, Copy, Debug)]
pub struct Subtree(pub Option<Id>);

impl Subtree {
    /// Keeps the rows whose `column` names a supervisor in the subtree.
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

    /// Whether the subtree of `other` lies inside this one.
    pub async fn covers(self, db: &impl ConnectionTrait, other: Option<Id>) -> Result<bool> {
        match (self.0, other) {
            (None, _) => Ok(true),
            (Some(_), None) => Ok(false),
            (root, Some(other)) => Ok(db::get::<supervisor::Model>(db, other).await?.is_within(root)),
        }
    }
}
