//! Reading and writing whole rows.

use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbErr, DeleteMany, EntityTrait, IntoActiveModel,
    QueryFilter, QuerySelect, Select, Value,
    sea_query::{Condition, Expr, Func, IntoCondition, LikeExpr, LockType},
};
use watchbill_entity::{self as entity, Id, Timestamp};

use super::Tx;
use crate::{
    bulk::{MAX_LIST, insert_all, padded_len},
    error::{Error, Result},
};

/// A row with a UUID.
pub trait Record:
    IntoActiveModel<Self::Active> + sea_orm::FromQueryResult + Clone + Send + Sync + 'static
{
    type Table: EntityTrait<Model = Self>;
    type Active: ActiveModelTrait<Entity = Self::Table> + Send;
    /// The kind of its id, which for a row that extends another record is that record's.
    type Kind: 'static;
    const NOUN: &'static str;
    const ID: <Self::Table as EntityTrait>::Column;

    /// The version column, if the table has one. Every update increments it.
    const VERSION: Option<<Self::Table as EntityTrait>::Column>;

    fn id(&self) -> Id<Self::Kind>;
}

macro_rules! records {
    ($($table:ident $kind:ident $noun:literal $($version:ident)?),+) => {$(
        impl Record for entity::$table::Model {
            type Table = entity::$table::Entity;
            type Active = entity::$table::ActiveModel;
            type Kind = entity::kind::$kind;
            const NOUN: &'static str = $noun;
            const ID: entity::$table::Column = entity::$table::Column::Id;
            const VERSION: Option<entity::$table::Column> = records!(@version $table $($version)?);

            fn id(&self) -> Id<Self::Kind> {
                self.id
            }
        }
    )+};
    (@version $table:ident) => { None };
    (@version $table:ident $version:ident) => { Some(entity::$table::Column::$version) };
}

records!(
    agent Agent "agent" Version,
    alert Alert "alert",
    alert_group AlertGroup "alert group",
    approval Approval "approval",
    assignment Assignment "assignment",
    budget Budget "budget",
    channel Channel "channel",
    command Command "command",
    cycle Supervisor "cycle",
    delivery Delivery "delivery",
    firing Firing "firing",
    halt Halt "halt",
    hosting Agent "hosted agent",
    instance Instance "instance",
    intervention Intervention "intervention",
    job Job "job",
    language_model LanguageModel "model",
    membership Membership "membership",
    note RunStep "note",
    notice Notice "notice",
    policy Policy "policy",
    policy_version PolicyVersion "policy version",
    price Price "price",
    proposal Proposal "proposal",
    roadmap Roadmap "roadmap",
    run Run "run",
    run_setup Supervisor "supervisor that takes runs",
    run_step RunStep "step",
    session Session "session",
    sign_in_link SignInLink "sign-in link",
    silence Silence "silence",
    supervisor Supervisor "supervisor",
    task Task "task",
    team Team "team",
    token Token "token",
    tool Tool "tool",
    user User "user"
);

/// The row with this id. It checks no permission.
pub async fn get<R: Record>(db: &impl ConnectionTrait, id: Id<R::Kind>) -> Result<R> {
    select_by_id(R::Table::find(), db, id).await
}

/// As [`get`], and locks the row until the transaction ends.
pub async fn lock<R: Record>(tx: &Tx, id: Id<R::Kind>) -> Result<R> {
    select_by_id(R::Table::find().lock(LockType::NoKeyUpdate), tx, id).await
}

async fn select_by_id<R: Record>(
    select: Select<R::Table>,
    db: &impl ConnectionTrait,
    id: Id<R::Kind>,
) -> Result<R> {
    let row = select.filter(R::ID.eq(id)).one(db).await?;
    row.ok_or_else(|| Error::not_found(format!("no {} has the id {id}", R::NOUN)))
}

/// Returns the rows of `select` whose `column` is one of `values`. Long lists are split across statements.
pub async fn find_in<E: EntityTrait, V: Into<Value> + Clone + Sync>(
    db: &impl ConnectionTrait,
    select: Select<E>,
    column: E::Column,
    values: &[V],
) -> Result<Vec<E::Model>> {
    find_in_as(db, select, column, values).await
}

/// As [`find_in`], for a `select` of some columns.
pub async fn find_in_as<R: sea_orm::FromQueryResult + Send, E: EntityTrait, V: Into<Value> + Clone + Sync>(
    db: &impl ConnectionTrait,
    select: Select<E>,
    column: E::Column,
    values: &[V],
) -> Result<Vec<R>> {
    let mut rows = Vec::new();
    for chunk in values.chunks(MAX_LIST) {
        rows.extend(select.clone().filter(is_in(column, chunk)).into_model().all(db).await?);
    }
    Ok(rows)
}

pub async fn delete_in<E: EntityTrait, V: Into<Value> + Clone + Sync>(
    tx: &Tx,
    delete: DeleteMany<E>,
    column: E::Column,
    values: &[V],
) -> Result<()> {
    for chunk in values.chunks(MAX_LIST) {
        delete.clone().filter(is_in(column, chunk)).exec(tx).await?;
    }
    Ok(())
}

fn is_in<V: Into<Value> + Clone>(column: impl ColumnTrait, values: &[V]) -> Expr {
    column.is_in(values.iter().cycle().take(padded_len(values.len())).cloned())
}

pub async fn insert<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    insert_all(tx, vec![row.clone().into_active_model()]).await
}

/// Overwrites every column of the row, so the transaction must hold a lock that covers the row.
pub async fn update<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    update_if(tx, row, Condition::all()).await.map(drop)
}

/// Inserts the row, or overwrites the one with the same id. The transaction must hold a lock that covers the row.
pub async fn put<R: Record>(tx: &Tx, row: &R) -> Result<(), DbErr> {
    if update_if(tx, row, Condition::all()).await? { Ok(()) } else { insert(tx, row).await }
}

/// Writes the row if the stored one still meets `condition`, and says whether it did.
pub async fn update_if<R: Record>(tx: &Tx, row: &R, condition: impl IntoCondition) -> Result<bool, DbErr> {
    let mut values = row.clone().into_active_model().reset_all();
    values.not_set(R::ID);
    let mut statement = R::Table::update_many().filter(R::ID.eq(row.id())).filter(condition);
    if let Some(version) = R::VERSION {
        values.not_set(version);
        statement = statement.col_expr(version, sea_orm::sea_query::ExprTrait::add(Expr::col(version), 1));
    }
    Ok(statement.set(values).exec(tx).await?.rows_affected == 1)
}

/// Builds `IN` for a caller's list of enum values. Duplicates are removed, so that the list stays short.
pub fn is_any_of<V: Ord + Into<Value>>(column: impl ColumnTrait, values: Vec<V>) -> Expr {
    column.is_in(values.into_iter().collect::<std::collections::BTreeSet<_>>())
}

/// Tests whether a column contains `text` literally, ignoring the case of ASCII letters.
pub fn contains_text(column: impl ColumnTrait, text: &str) -> Expr {
    let literal = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let holds = |subject: Expr, literal: &str| {
        sea_orm::ExprTrait::like(subject, LikeExpr::new(format!("%{literal}%")).escape('!'))
    };
    // PostgreSQL may also lower-case non-ASCII letters, so the text is matched exactly as typed too.
    let lowered = holds(Func::lower(Expr::col(column)).into(), &literal.to_ascii_lowercase());
    sea_orm::ExprTrait::or(lowered, holds(Expr::col(column), &literal))
}

/// Matches the rows whose time in `column` is at or after `from`, and before `to`.
pub fn in_time_range(column: impl ColumnTrait, from: Option<Timestamp>, to: Option<Timestamp>) -> Condition {
    Condition::all().add_option(from.map(|from| column.gte(from))).add_option(to.map(|to| column.lt(to)))
}
