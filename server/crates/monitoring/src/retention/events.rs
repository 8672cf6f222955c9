//! Deletes old events, and then old heartbeat summaries and unused snapshots. Also deletes old costs.

use std::{collections::HashSet, time::Duration};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use watchbill_base::{app::App, db, error::Result};
use watchbill_entity::{ApprovalId, Timestamp, approval, cost, snapshot};
use watchbill_pipeline::event_store::{self, Events};

use super::{BATCH_SIZE, begin_batch, heartbeats};

/// How long an unused snapshot is kept. It is far longer than a node goes on referring to a snapshot without storing
/// it again.
const SNAPSHOT_GRACE: Duration = Duration::from_secs(24 * 3600);

pub(super) async fn prune(app: &App, horizon: Timestamp) -> Result<()> {
    let mut after = 0;
    let mut oldest_kept = horizon;
    loop {
        let next = Events::of_all_agents().seqs(after + 1..).oldest_first().limit(BATCH_SIZE);
        let mut old = next.receipts(&app.db).await?;
        old.truncate(old.iter().take_while(|event| event.received_at < horizon).count());
        let Some(last) = old.last() else { break };
        after = last.seq;
        let recent_approvals = recent_approvals(app, &old, horizon).await?;
        let (kept, due): (Vec<_>, Vec<_>) =
            old.iter().partition(|event| approval_of(event).is_some_and(|id| recent_approvals.contains(&id)));
        oldest_kept = kept.iter().map(|event| event.received_at).fold(oldest_kept, Ord::min);
        if !due.is_empty() {
            let (tx, progress) = begin_batch(app).await?;
            let stopped =
                due.iter().filter(|event| event.gate.as_ref().is_some_and(|gate| gate.reason.is_some()));
            event_store::kept_calls::keep(&tx, &Vec::from_iter(stopped.map(|event| event.seq))).await?;
            event_store::delete(&tx, &Vec::from_iter(due.iter().map(|event| event.seq))).await?;
            heartbeats::save_progress(&tx, progress.rolled_up_seq).await?;
            tx.commit().await?;
        }
    }
    heartbeats::prune_hours(app, horizon).await?;

    prune_snapshots(app, oldest_kept - SNAPSHOT_GRACE).await
}

fn approval_of(event: &event_store::Receipt) -> Option<ApprovalId> {
    event.gate.as_ref()?.approval_id
}

/// The approvals of these events that are pending, or were decided at or after `horizon`. A held call's event row
/// stores its verdict, so the row's age counts from the decision.
async fn recent_approvals(
    app: &App,
    old: &[event_store::Receipt],
    horizon: Timestamp,
) -> Result<HashSet<ApprovalId>> {
    let ids: Vec<ApprovalId> = old.iter().filter_map(approval_of).collect();
    let approvals = db::find_in(&app.db, approval::Entity::find(), approval::Column::Id, &ids).await?;
    Ok(approvals
        .iter()
        .filter(|approval| approval.decided_at.is_none_or(|at| at >= horizon))
        .map(|approval| approval.id)
        .collect())
}

pub(super) async fn prune_costs(app: &App, before: Timestamp) -> Result<()> {
    let old = cost::Entity::find().filter(cost::Column::Day.lt(before.midnight()));
    while let Some(row) = old.clone().one(&app.db).await? {
        let (tx, _) = begin_batch(app).await?;
        cost::Entity::delete_many().filter(cost::Column::Day.eq(row.day)).exec(&tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn prune_snapshots(app: &App, before: Timestamp) -> Result<()> {
    let is_unused = || snapshot::Column::UsedAt.lt(before);
    loop {
        let unused =
            snapshot::Entity::find().select_only().column(snapshot::Column::Digest).filter(is_unused());
        let digests: Vec<String> = unused.limit(BATCH_SIZE).into_tuple().all(&app.db).await?;
        if digests.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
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
