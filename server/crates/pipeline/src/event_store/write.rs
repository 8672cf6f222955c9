//! Every write to the events table.

use sea_orm::{
    ActiveValue::{NotSet, Set},
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter,
    sea_query::Expr,
};
use watchbill_base::{
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AgentId, JsonText,
    event::{self, Column, Gate},
};

/// Stores new rows. The database gives each its `seq`.
pub async fn append(tx: &Tx, rows: Vec<event::Model>) -> Result<()> {
    let unnumbered = |row: event::Model| event::ActiveModel { seq: NotSet, ..row.into_active_model() };
    Ok(bulk::insert_all(tx, rows.into_iter().map(unnumbered).collect()).await?)
}

pub async fn set_gate(tx: &Tx, seq: i64, gate: Gate) -> Result<()> {
    let change = event::Entity::update_many().col_expr(Column::Gate, Expr::value(JsonText(gate)));
    Ok(change.filter(Column::Seq.eq(seq)).exec(tx).await.map(drop)?)
}

/// Notes the id of a later event that reported the same call as this one.
pub async fn set_twin(tx: &Tx, agent_id: AgentId, number: i64, later_id: String) -> Result<()> {
    let change = event::Entity::update_many().col_expr(Column::Twin, Expr::value(later_id));
    Ok(change
        .filter(Column::AgentId.eq(agent_id))
        .filter(Column::Number.eq(number))
        .exec(tx)
        .await
        .map(drop)?)
}

/// Overwrites the columns that can hold content, for an erasure.
pub async fn rewrite_content(tx: &Tx, row: event::Model) -> Result<()> {
    let content = event::ActiveModel {
        body: Set(row.body),
        facts: Set(row.facts),
        decision: Set(row.decision),
        gate: Set(row.gate),
        ..Default::default()
    };
    Ok(event::Entity::update_many().set(content).filter(Column::Seq.eq(row.seq)).exec(tx).await.map(drop)?)
}

pub async fn delete(tx: &Tx, seqs: &[i64]) -> Result<()> {
    db::delete_in(tx, event::Entity::delete_many(), Column::Seq, seqs).await
}
