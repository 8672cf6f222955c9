//! Deletes old events, and then what only they needed.

use std::{collections::HashSet, time::Duration};

use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect};
use watchbill_entity::{
    Id, JsonText, Timestamp, approval,
    event::{self, Column, Gate},
    snapshot, spending,
};

use super::{ROWS_AT_ONCE, heartbeats, step};
use crate::{app::App, db, error::Result};

/// Far longer than a node goes on naming a snapshot without storing it again.
const SNAPSHOT_GRACE: Duration = Duration::from_secs(24 * 3600);

#[derive(FromQueryResult)]
struct Old {
    seq: i64,
    received_at: Timestamp,
    gate: Option<JsonText<Gate>>,
}

pub(super) async fn prune(app: &App, horizon: Timestamp) -> Result<()> {
    let (mut after, mut oldest_kept) = (0, horizon);
    loop {
        let next =
            event::Entity::find().select_only().columns([Column::Seq, Column::ReceivedAt, Column::Gate]);
        let next = next.filter(Column::Seq.gt(after)).order_by_asc(Column::Seq).limit(ROWS_AT_ONCE);
        let mut old: Vec<Old> = next.into_model().all(&app.db).await?;
        old.truncate(old.iter().take_while(|event| event.received_at < horizon).count());
        let Some(last) = old.last() else { break };
        after = last.seq;
        let awaited = awaited(app, &old, horizon).await?;
        let (kept, due): (Vec<_>, Vec<_>) =
            old.iter().partition(|event| approval_of(event).is_some_and(|id| awaited.contains(&id)));
        oldest_kept = kept.iter().map(|event| event.received_at).fold(oldest_kept, Ord::min);
        if !due.is_empty() {
            let (tx, progress) = step(app).await?;
            db::delete_in(
                &tx,
                event::Entity::delete_many(),
                Column::Seq,
                &Vec::from_iter(due.iter().map(|event| event.seq)),
            )
            .await?;
            heartbeats::note_progress(&tx, progress.rolled_up_seq).await?;
            tx.commit().await?;
        }
    }
    heartbeats::prune_hours(app, horizon).await?;
    prune_spending(app, horizon).await?;
    prune_snapshots(app, oldest_kept - SNAPSHOT_GRACE).await
}

fn approval_of(event: &Old) -> Option<Id> {
    event.gate.as_ref()?.approval_id
}

/// A held call's row is its state at the gate, so it counts as old from when it was decided.
async fn awaited(app: &App, old: &[Old], horizon: Timestamp) -> Result<HashSet<Id>> {
    let ids: Vec<Id> = old.iter().filter_map(approval_of).collect();
    let approvals = db::find_in(&app.db, approval::Entity::find(), approval::Column::Id, &ids).await?;
    Ok(approvals
        .iter()
        .filter(|approval| approval.decided_at.is_none_or(|at| at >= horizon))
        .map(|approval| approval.id)
        .collect())
}

async fn prune_spending(app: &App, horizon: Timestamp) -> Result<()> {
    let old = spending::Entity::find().filter(spending::Column::Day.lt(horizon.midnight()));
    while let Some(row) = old.clone().one(&app.db).await? {
        let (tx, _) = step(app).await?;
        spending::Entity::delete_many().filter(spending::Column::Day.eq(row.day)).exec(&tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn prune_snapshots(app: &App, before: Timestamp) -> Result<()> {
    let is_unused = || snapshot::Column::UsedAt.lt(before);
    loop {
        let unused =
            snapshot::Entity::find().select_only().column(snapshot::Column::Digest).filter(is_unused());
        let digests: Vec<String> = unused.limit(ROWS_AT_ONCE).into_tuple().all(&app.db).await?;
        if digests.is_empty() {
            return Ok(());
        }
        let (tx, _) = step(app).await?;
        db::delete_in(
            &tx,
            snapshot::Entity::delete_many().filter(is_unused()),
            snapshot::Column::Digest,
            &digests,
        )
        .await?;
        tx.commit().await?;
    }
}
