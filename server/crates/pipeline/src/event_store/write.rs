//! Changes to stored events. `tail` appends new ones.

use sea_orm::{ActiveValue::Set, ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    JsonText,
    event::{self, Column, Gate},
};

/// Sets the state at the gate of checks, each given by its `seq`.
pub async fn set_gates(tx: &Tx, gates: Vec<(i64, Gate)>) -> Result<()> {
    let rows = gates.into_iter().map(|(seq, gate)| [seq.into(), JsonText(gate).into()]).collect();
    Ok(bulk::update_all(tx, event::Entity, [Column::Seq, Column::Gate], None, rows).await?)
}

/// Notes, for events given by their `seq`, the id of a later event that reported the same call.
pub async fn set_twins(tx: &Tx, pairs: Vec<(i64, String)>) -> Result<()> {
    let rows = pairs.into_iter().map(|(seq, later_id)| [seq.into(), later_id.into()]).collect();
    Ok(bulk::update_all(tx, event::Entity, [Column::Seq, Column::Twin], None, rows).await?)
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
