//! The rows of denied and held calls, which move to a table of their own when their events are pruned. Only searches of
//! calls and erasure read that table, so windows and backtests never meet a history that has nothing but denials.

use sea_orm::sea_query::{Expr, ExprTrait, OnConflict, Query};
use watchbill_base::{
    db::Tx,
    error::{Error, Result},
};
use watchbill_entity::{
    Timestamp,
    event::{self, Column},
};

use super::Events;

pub(super) const TABLE: &str = "kept_calls";

/// Copies these events, which are about to be deleted.
pub async fn keep(tx: &Tx, seqs: &[i64]) -> Result<()> {
    if seqs.is_empty() {
        return Ok(());
    }
    let mut insert = Query::insert();
    insert.into_table(TABLE).columns(<Column as sea_orm::Iterable>::iter());
    let rows = sea_orm::QueryTrait::into_query(Events::with_seqs(tx, seqs).select);
    insert.select_from(rows).map_err(Error::internal)?.on_conflict(OnConflict::new().do_nothing().to_owned());
    Ok(sea_orm::ConnectionTrait::execute(tx, &insert).await.map(drop)?)
}

pub async fn rewrite_content(tx: &Tx, row: &event::Model) -> Result<()> {
    let event::Model { body, facts, decision, gate, .. } = row.clone();
    let mut change = Query::update();
    change
        .table(TABLE)
        .value(Column::Body, body)
        .value(Column::Facts, facts)
        .value(Column::Decision, decision)
        .value(Column::Gate, gate);
    change
        .and_where(Expr::col(Column::AgentId).eq(row.agent_id))
        .and_where(Expr::col(Column::Number).eq(row.number));
    Ok(sea_orm::ConnectionTrait::execute(tx, &change).await.map(drop)?)
}

pub async fn delete(tx: &Tx, seqs: &[i64], before: Timestamp) -> Result<()> {
    let mut delete = Query::delete();
    delete
        .from_table(TABLE)
        .and_where(Expr::col(Column::Seq).is_in(seqs.iter().copied()))
        .and_where(Expr::col(Column::ReceivedAt).lt(before));
    Ok(sea_orm::ConnectionTrait::execute(tx, &delete).await.map(drop)?)
}
