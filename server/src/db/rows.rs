//! Reading and writing whole rows.

use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbErr, EntityTrait, IntoActiveModel, QueryFilter,
    QuerySelect, Select, Value,
    sea_query::{Condition, IntoCondition, LockType},
};
use watchbill_entity::{self as entity, Id};

use super::Tx;
use crate::{
    bulk::{MAX_LIST, insert_all},
    error::{Error, Result},
};

/// A row with a UUID.
pub trait Record:
    IntoActiveModel<Self::Active> + sea_orm::FromQueryResult + Clone + Send + Sync + 'static
{
    type Table: EntityTrait<Model = Self>;
    type Active: ActiveModelTrait<Entity = Self::Table> + Send;
    const NOUN: &'static str;
    const ID: <Self::Table as EntityTrait>::Column;

    fn id(&self) -> Id;
}

macro_rules! records {
    ($($table:ident $noun:literal),+) => {$(
        impl Record for entity::$table::Model {
            type Table = entity::$table::Entity;
            type Active = entity::$table::ActiveModel;
            const NOUN: &'static str = $noun;
            const ID: entity::$table::Column = entity::$table::Column::Id;

            fn id(&self) -> Id {
                self.id
            }
        }
    )+};
}

records!(
    agent "agent", alert "alert", alert_group "alert group", approval "approval", assignment "assignment",
    budget "budget", command "command", halt "halt", price "price", proposal "proposal",
    instance "instance", intervention "intervention", job "job", policy "policy",
    policy_version "policy version", session "session", sign_in_link "sign-in link", supervisor "supervisor",
    channel "channel", delivery "delivery", firing "firing", membership "membership", notice "notice",
    silence "silence", task "task", team "team", token "token", user "user",
    hosting "hosted agent", language_model "model", note "note", run "run", run_setup "supervisor that takes runs",
    run_step "step", tool "tool", roadmap "roadmap", cycle "cycle"
);

/// The row with this id. It checks no permission.
pub async fn get<R: Record>(db: &impl ConnectionTrait, id: Id) -> Result<R> {
    one_of(R::Table::find(), db, id).await
}

/// As [`get`], and locks the row until the transaction ends.
pub async fn lock<R: Record>(tx: &Tx, id: Id) -> Result<R> {
    one_of(R::Table::find().lock(LockType::NoKeyUpdate), tx, id).await
}

async fn one_of<R: Record>(select: Select<R::Table>, db: &impl ConnectionTrait, id: Id) -> Result<R> {
    let row = select.filter(R::ID.eq(id)).one(db).await?;
    row.ok_or_else(|| Error::not_found(format!("no {} has the id {id}", R::NOUN)))
}

/// The rows of `select` whose `column` is among `values`, however many those are.
pub async fn find_in<E: EntityTrait, V: Into<Value> + Clone + Sync>(
    db: &impl ConnectionTrait,
    select: Select<E>,
    column: E::Column,
    values: &[V],
) -> Result<Vec<E::Model>> {
    let mut rows = Vec::new();
    for chunk in values.chunks(MAX_LIST) {
        rows.extend(select.clone().filter(column.is_in(chunk.iter().cloned())).all(db).await?);
    }
    Ok(rows)
}

pub async fn insert<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    insert_all(tx, vec![row.clone().into_active_model()]).await
}

/// Writes the whole row, so the transaction must hold a lock that covers it.
pub async fn update<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    update_if(tx, row, Condition::all()).await.map(drop)
}

/// Inserts the row, or writes it over the one with its id, under a lock that covers it.
pub async fn put<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    if update_if(tx, row, Condition::all()).await? { Ok(()) } else { insert(tx, row).await }
}

/// Writes the row if the stored one still meets `condition`, and says whether it did.
pub async fn update_if<R: Record>(tx: &Tx, row: &R, condition: impl IntoCondition) -> Result<bool, DbErr> {
    let mut values = row.clone().into_active_model().reset_all();
    values.not_set(R::ID);
    let statement = R::Table::update_many().set(values).filter(R::ID.eq(row.id())).filter(condition);
    Ok(statement.exec(tx).await?.rows_affected == 1)
}

/// `IN` for a caller's list of enum values, which may repeat one any number of times.
pub fn among<V: Ord + Into<Value>>(column: impl ColumnTrait, values: Vec<V>) -> sea_orm::sea_query::Expr {
    column.is_in(values.into_iter().collect::<std::collections::BTreeSet<_>>())
}
