//! Inserting many rows at once.

use sea_orm::{ActiveModelTrait, ConnectionTrait, DbErr, EntityTrait, Iterable, sea_query::OnConflict};

/// Under both databases' limits on the parameters of one statement.
const MAX_PARAMETERS: usize = 30_000;
/// The longest `IN` list that leaves room for the rest of a statement.
pub const MAX_LIST: usize = MAX_PARAMETERS / 2;

/// Inserts any number of rows, none included.
pub async fn insert_all<A: ActiveModelTrait + Send>(
    db: &impl ConnectionTrait,
    rows: Vec<A>,
) -> Result<(), DbErr> {
    insert_all_or(db, rows, None).await
}

/// As [`insert_all`], with what to do about rows that are there already.
pub async fn insert_all_or<A: ActiveModelTrait + Send>(
    db: &impl ConnectionTrait,
    mut rows: Vec<A>,
    on_conflict: Option<OnConflict>,
) -> Result<(), DbErr> {
    let rows_per_statement = MAX_PARAMETERS / <A::Entity as EntityTrait>::Column::iter().count();
    while !rows.is_empty() {
        let mut statement = A::Entity::insert_many(rows.drain(..rows_per_statement.min(rows.len())));
        if let Some(on_conflict) = &on_conflict {
            statement = statement.on_conflict(on_conflict.clone());
        }
        db.execute(&sea_orm::QueryTrait::into_query(statement)).await?;
    }
    Ok(())
}
