//! Prunes the history that is kept until an admin deletes it: the audit log, and ended interventions, approvals and
//! runs.

use std::collections::HashSet;

use async_graphql::SimpleObject;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
    sea_query::{Condition, Expr, SelectStatement},
};
use serde_json::json;
use watchbill_base::{
    api::Long,
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock, Record, Tx},
    error::{Error, Result},
    feed,
    jobs::{self, JobSubject},
};
use watchbill_entity::{
    AnyId, Id, Timestamp, approval, command, delivery, feed_entry, feed_head, intervention, proposal, run,
    run_step, task,
};

use super::{BATCH_SIZE, DeletionRecord, begin_batch};

/// How many of each were pruned.
#[derive(SimpleObject)]
pub struct PrunedHistory {
    /// Entries of the audit log.
    audit_entries: Long,
    /// Interventions, with their commands.
    interventions: Long,
    /// Approvals.
    approvals: Long,
    /// Runs, with their steps.
    runs: Long,
}

pub(super) async fn prune(caller: &Caller, before: Timestamp) -> Result<PrunedHistory> {
    caller.require(Permission::Administer)?;
    caller.require_scope(&caller.app.db, None).await?;
    let latest = caller.app.clock.now() - caller.app.config.retention.events;
    if before > latest {
        return Err(Error::invalid(
            "before",
            format!(
                "must be no later than {latest}, since the events that are kept refer to what came after (retention.events)"
            ),
        ));
    }
    let later = feed_entry::Entity::find()
        .filter(feed_entry::Column::At.gte(before))
        .order_by_asc(feed_entry::Column::Seq);
    let bounds = feed::bounds(&caller.app.db).await?;
    let first_kept = later.one(&caller.app.db).await?;
    let through = first_kept.map_or(bounds.seq, |entry| entry.seq - 1);
    // The pruning is recorded before anything is deleted, since this entry tells the chain's verifier that the
    // missing start is not a fault.
    let tx = caller.begin(Permission::Administer, Lock::Shared).await?;
    tx.record(
        feed::PRUNED,
        &DeletionRecord {
            id: Id::generate(),
            supervisor_id: None,
            details: json!({"before": before, "through": through}),
        },
    );
    tx.commit().await?;

    let pruner = HistoryPruner { app: &caller.app, needed_by_jobs: needed_by_jobs(&caller.app).await? };
    let runs = pruner.runs(before).await?;
    let interventions = pruner.interventions(before).await?;
    let approvals = pruner.approvals(before).await?;
    let old = feed_entry::Entity::find().filter(feed_entry::Column::Seq.lte(through));
    let audit_entries = watchbill_base::api::Long(sea_orm::PaginatorTrait::count(old, &caller.app.db).await?);
    prune_feed(&caller.app, through).await?;
    Ok(PrunedHistory { audit_entries, interventions, approvals, runs })
}

/// The records that queued jobs will read, which are therefore not pruned.
async fn needed_by_jobs(app: &App) -> Result<HashSet<AnyId>> {
    let id = |subject| match subject {
        JobSubject::Run(id) => id.untyped(),
        JobSubject::Intervention(id) => id.untyped(),
        JobSubject::Approval(id) => id.untyped(),
    };
    Ok(jobs::subjects(&app.db).await?.into_iter().map(id).collect())
}

/// A subquery for the non-null values of `column` in `rows`.
fn select_column<E: EntityTrait>(rows: Select<E>, column: E::Column) -> SelectStatement {
    rows.select_only().column(column).filter(column.is_not_null()).into_query()
}

struct HistoryPruner<'a> {
    app: &'a App,
    needed_by_jobs: HashSet<AnyId>,
}

impl HistoryPruner<'_> {
    /// The next batch of ids from `due`, latest first, and a transaction to delete them in. `below` is the cursor,
    /// which each call advances.
    async fn next<R: Record>(
        &self,
        due: &Select<R::Table>,
        below: &mut Option<Id<R::Kind>>,
    ) -> Result<Option<(Tx, Vec<Id<R::Kind>>)>> {
        let next = due.clone().apply_if(*below, |due, id| due.filter(R::ID.lt(id))).order_by_desc(R::ID);
        let mut ids: Vec<Id<R::Kind>> =
            next.select_only().column(R::ID).limit(BATCH_SIZE / 5).into_tuple().all(&self.app.db).await?;
        let Some(last) = ids.last() else { return Ok(None) };
        *below = Some(*last);
        ids.retain(|id| !self.needed_by_jobs.contains(&id.untyped()));
        Ok(Some((begin_batch(self.app).await?.0, ids)))
    }

    async fn runs(&self, before: Timestamp) -> Result<Long> {
        let open_tasks = task::Entity::find().filter(task::Column::FinishedAt.is_null());
        let due = (run::Entity::find().filter(run::Column::FinishedAt.lt(before)))
            .filter(run::Column::Id.not_in_subquery(select_column(open_tasks, task::Column::CarriedBy)));
        let mut below = None;
        let mut count = 0;
        while let Some((tx, ids)) = self.next::<run::Model>(&due, &mut below).await? {
            db::delete_in(&tx, run_step::Entity::delete_many(), run_step::Column::RunId, &ids).await?;
            count += delete::<run::Model>(tx, &ids).await?;
        }
        Ok(Long(count))
    }

    /// Deletes in rounds, since an intervention that another refers to can be deleted only after that other one.
    async fn interventions(&self, before: Timestamp) -> Result<Long> {
        use intervention::{Column, Entity};
        let open = Entity::find().filter(Column::CompletedAt.is_null());
        let sending = delivery::Entity::find().filter(delivery::Column::FinishedAt.is_null());
        let in_use = command::Entity::find().filter(
            Condition::any()
                .add(command::Column::Id.in_subquery(select_column(sending, delivery::Column::CommandId)))
                .add(command::Column::FinishedAt.is_null()),
        );
        let due = (Entity::find().filter(Column::CompletedAt.lt(before)))
            .filter(Column::Id.not_in_subquery(select_column(Entity::find(), Column::ParentId)))
            .filter(Column::Id.not_in_subquery(select_column(Entity::find(), Column::RevertsId)))
            .filter(Column::Id.not_in_subquery(select_column(in_use, command::Column::InterventionId)))
            .filter(
                Condition::any()
                    .add(Column::ParentId.is_null())
                    .add(Column::ParentId.not_in_subquery(select_column(open, Column::Id))),
            );
        let mut count = 0;
        loop {
            let mut below = None;
            let before_round = count;
            while let Some((tx, ids)) = self.next::<intervention::Model>(&due, &mut below).await? {
                let commands =
                    command::Entity::find().filter(command::Column::InterventionId.is_in(ids.clone()));
                let detach = delivery::Entity::update_many()
                    .col_expr(delivery::Column::CommandId, Expr::value(None::<String>));
                detach
                    .filter(
                        delivery::Column::CommandId.in_subquery(select_column(commands, command::Column::Id)),
                    )
                    .exec(&tx)
                    .await?;
                db::delete_in(&tx, command::Entity::delete_many(), command::Column::InterventionId, &ids)
                    .await?;
                count += delete::<intervention::Model>(tx, &ids).await?;
            }
            if count == before_round {
                return Ok(Long(count));
            }
        }
    }

    async fn approvals(&self, before: Timestamp) -> Result<Long> {
        use approval::Column;
        let due = (approval::Entity::find().filter(Column::DecidedAt.lt(before)))
            .filter(Column::Id.not_in_subquery(select_column(
                intervention::Entity::find(),
                intervention::Column::ApprovalId,
            )))
            .filter(
                Column::Id
                    .not_in_subquery(select_column(proposal::Entity::find(), proposal::Column::ApprovalId)),
            )
            .filter(
                Condition::any()
                    .add(Column::RunId.is_null())
                    .add(Column::RunId.not_in_subquery(select_column(run::Entity::find(), run::Column::Id))),
            )
            // Approvals of ranked sets are kept, since plans refer to them.
            .filter(Column::Work.is_null());
        let mut below = None;
        let mut count = 0;
        while let Some((tx, ids)) = self.next::<approval::Model>(&due, &mut below).await? {
            count += delete::<approval::Model>(tx, &ids).await?;
        }
        Ok(Long(count))
    }
}

async fn delete<R: Record>(tx: Tx, ids: &[Id<R::Kind>]) -> Result<u64> {
    db::delete_in(&tx, R::Table::delete_many(), R::ID, ids).await?;
    tx.commit().await.map(|()| ids.len() as u64)
}

async fn prune_feed(app: &App, through: i64) -> Result<()> {
    loop {
        let (tx, _) = begin_batch(app).await?;
        let next = feed_entry::Entity::find()
            .filter(feed_entry::Column::Seq.lte(through))
            .order_by_asc(feed_entry::Column::Seq);
        let next =
            next.select_only().columns([feed_entry::Column::Seq, feed_entry::Column::Hash]).limit(BATCH_SIZE);
        let Some((seq, hash)) = next.into_tuple::<(i64, String)>().all(&tx).await?.pop() else {
            return Ok(());
        };
        feed_entry::Entity::delete_many().filter(feed_entry::Column::Seq.lte(seq)).exec(&tx).await?;
        let start = feed_head::Entity::update_many().col_expr(feed_head::Column::PrunedSeq, Expr::value(seq));
        start.col_expr(feed_head::Column::PrunedHash, Expr::value(hash)).exec(&tx).await?;
        tx.commit().await?;
    }
}
