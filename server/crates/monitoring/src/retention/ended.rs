//! Deletes records that ended long ago. docs/data.md lists what becomes of every table.

use std::{collections::HashSet, time::Duration};

use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait, Query},
};
use watchbill_base::{
    app::App,
    db::{self, Record, Tx},
    error::Result,
};
use watchbill_entity::{
    AgentId, Id, JsonText, TaskId, Timestamp, alert, alert_group, approval, budget, cooldown, delivery,
    dependency, firing, gateway_call, instance, notice, run, silence, span, task, window_slice,
};

use super::{BATCH_SIZE, begin_batch};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Longer than any policy can look back, with room for late events.
const SLICES_KEPT_FOR: Duration = DAY.saturating_mul(3);
const INSTANCES_KEPT_FOR: Duration = DAY;
const SPANS_KEPT_FOR: Duration = DAY;
/// Longer than a policy can cool down.
const LONGEST_COOLDOWN: Duration = DAY.saturating_mul(366);
/// An alert group may have a thousand firings, and a slice is large.
const FEW: u64 = 5;

pub(super) async fn prune(app: &App) -> Result<()> {
    let now = app.clock.now();
    let before = now - app.config.retention.ended;
    alert_groups(app, before).await?;
    tasks(app, before).await?;
    deliveries(app, before).await?;
    instances(app, now - INSTANCES_KEPT_FOR).await?;
    window_slices(app, now - SLICES_KEPT_FOR).await?;
    spans(app, now - SPANS_KEPT_FOR).await?;
    let mut due = Due::<silence::Model>::new(
        silence::Entity::find().filter(silence::Column::ExpiresAt.lt(before)),
        BATCH_SIZE,
    );
    while let Some((tx, ids)) = due.next(app).await? {
        delete::<silence::Model>(tx, &ids).await?;
    }
    shares(app, before - app.config.retention.events).await?;
    abandoned_waits(app, now).await
}

/// Goes through the rows of a query, a few at a time.
struct Due<R: Record> {
    rows: Select<R::Table>,
    at_once: u64,
    after: Option<Id<R::Kind>>,
}

impl<R: Record> Due<R> {
    fn new(rows: Select<R::Table>, at_once: u64) -> Self {
        Self { rows, at_once, after: None }
    }

    /// The next ids, and a transaction to delete them in.
    async fn next(&mut self, app: &App) -> Result<Option<(Tx, Vec<Id<R::Kind>>)>> {
        let rows = self.rows.clone().select_only().column(R::ID);
        // With nothing due, this reads only the index of the time, where the ordered query may read every row.
        if self.after.is_none() && rows.clone().into_tuple::<Id<R::Kind>>().one(&app.db).await?.is_none() {
            return Ok(None);
        }
        let rows = rows.apply_if(self.after, |rows, id| rows.filter(R::ID.gt(id))).order_by_asc(R::ID);
        let ids: Vec<Id<R::Kind>> = rows.limit(self.at_once).into_tuple().all(&app.db).await?;
        let Some(last) = ids.last() else { return Ok(None) };
        self.after = Some(*last);
        Ok(Some((begin_batch(app).await?.0, ids)))
    }
}

async fn delete<R: Record>(tx: Tx, ids: &[Id<R::Kind>]) -> Result<()> {
    db::delete_in(&tx, R::Table::delete_many(), R::ID, ids).await?;
    tx.commit().await
}

/// Whether `rows` has one whose `column` equals the outer query's `outer`.
fn refers_to<E: EntityTrait>(rows: Select<E>, column: E::Column, outer: impl ColumnTrait) -> Expr {
    Expr::exists(rows.filter(Expr::col(column.as_column_ref()).equals(outer.as_column_ref())).into_query())
}

async fn alert_groups(app: &App, before: Timestamp) -> Result<()> {
    let resolved = alert_group::Entity::find().filter(alert_group::Column::ResolvedAt.lt(before));
    let mut due = Due::<alert_group::Model>::new(resolved, FEW);
    while let Some((tx, ids)) = due.next(app).await? {
        db::delete_in(&tx, alert::Entity::delete_many(), alert::Column::GroupId, &ids).await?;
        db::delete_in(&tx, firing::Entity::delete_many(), firing::Column::GroupId, &ids).await?;
        delete::<alert_group::Model>(tx, &ids).await?;
    }
    Ok(())
}

/// Planned tasks stay, since their keys are what keeps finished work from being proposed again.
async fn tasks(app: &App, before: Timestamp) -> Result<()> {
    use task::Column;
    let open_runs = run::Entity::find().filter(run::Column::FinishedAt.is_null());
    let finished = task::Entity::find()
        .filter(Column::FinishedAt.lt(before))
        .filter(Column::Key.is_null())
        .filter(refers_to(dependency::Entity::find(), dependency::Column::WaitsFor, Column::Id).not())
        .filter(refers_to(open_runs, run::Column::Id, Column::RunId).not());
    let mut due = Due::<task::Model>::new(finished, BATCH_SIZE);
    let mut named: Option<HashSet<TaskId>> = None;
    while let Some((tx, mut ids)) = due.next(app).await? {
        if named.is_none() {
            let staying = Condition::any().add(Column::FinishedAt.is_null()).add(Column::Key.is_not_null());
            let lists = task::Entity::find().filter(staying).filter(Column::DependsOn.ne("[]"));
            let lists: Vec<JsonText<Vec<TaskId>>> =
                lists.select_only().column(Column::DependsOn).into_tuple().all(&app.db).await?;
            named = Some(lists.into_iter().flat_map(|list| list.0).collect());
        }
        ids.retain(|id| named.as_ref().is_some_and(|named| !named.contains(id)));
        db::delete_in(&tx, dependency::Entity::delete_many(), dependency::Column::TaskId, &ids).await?;
        delete::<task::Model>(tx, &ids).await?;
    }
    Ok(())
}

/// A notice about something that is still open stays, because it tells whom to send the follow-up to.
async fn deliveries(app: &App, before: Timestamp) -> Result<()> {
    let open_groups = alert_group::Entity::find().filter(alert_group::Column::ResolvedAt.is_null());
    let open_approvals = approval::Entity::find().filter(approval::Column::DecidedAt.is_null());
    let is_open = refers_to(open_groups, alert_group::Column::Id, notice::Column::SubjectId).or(refers_to(
        open_approvals,
        approval::Column::Id,
        notice::Column::SubjectId,
    ));
    let needed =
        refers_to(notice::Entity::find().filter(is_open), notice::Column::DeliveryId, delivery::Column::Id);
    let finished =
        delivery::Entity::find().filter(delivery::Column::FinishedAt.lt(before)).filter(needed.not());
    let mut due = Due::<delivery::Model>::new(finished, BATCH_SIZE / 5);
    while let Some((tx, ids)) = due.next(app).await? {
        db::delete_in(&tx, notice::Entity::delete_many(), notice::Column::DeliveryId, &ids).await?;
        delete::<delivery::Model>(tx, &ids).await?;
    }
    Ok(())
}

/// An agent's last instance stays, to tell an agent whose instances have all gone from one that never had any.
async fn instances(app: &App, before: Timestamp) -> Result<()> {
    use instance::Column;
    let later = Query::select()
        .expr(Expr::val(1))
        .from_as(instance::Entity, "later")
        .and_where(Expr::col(("later", Column::AgentId)).equals(Column::AgentId.as_column_ref()))
        .and_where(Expr::col(("later", Column::ExpiresAt)).gt(Expr::col(Column::ExpiresAt.as_column_ref())))
        .to_owned();
    let expired = instance::Entity::find().filter(Column::ExpiresAt.lt(before)).filter(Expr::exists(later));
    let mut due = Due::<instance::Model>::new(expired, BATCH_SIZE);
    while let Some((tx, ids)) = due.next(app).await? {
        // It may have come back since it was read.
        let still_expired = instance::Entity::delete_many().filter(Column::ExpiresAt.lt(before));
        db::delete_in(&tx, still_expired, Column::Id, &ids).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// What a conversation has spent under a cap is kept as long as the conversation's own record.
async fn shares(app: &App, before: Timestamp) -> Result<()> {
    use budget::Column::{CapId, Conversation, UpdatedAt};
    let is_idle = || ColumnTrait::lt(&UpdatedAt, before);
    let idle = budget::Entity::find()
        .filter(ColumnTrait::is_not_null(&CapId))
        .filter(ColumnTrait::is_not_null(&Conversation));
    let mut due = Due::<budget::Model>::new(idle.filter(is_idle()), BATCH_SIZE);
    while let Some((tx, ids)) = due.next(app).await? {
        db::delete_in(&tx, budget::Entity::delete_many().filter(is_idle()), budget::Column::Id, &ids).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn window_slices(app: &App, before: Timestamp) -> Result<()> {
    use window_slice::{Column, Entity};
    let old = Entity::find().select_only().columns([Column::AgentId, Column::Spec, Column::LastNumber]);
    let old = old.filter(Column::LastReceivedAt.lt(before)).limit(FEW);
    loop {
        let keys: Vec<(AgentId, String, i64)> = old.clone().into_tuple().all(&app.db).await?;
        if keys.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
        for key in keys {
            Entity::delete_by_id(key).exec(&tx).await?;
        }
        tx.commit().await?;
    }
}

/// A span that still has its event has not been reported yet.
async fn spans(app: &App, before: Timestamp) -> Result<()> {
    use span::{Column, Entity};
    let is_placed = || Column::Event.is_null();
    let old = Entity::find().select_only().column(Column::ReceivedAt).filter(is_placed());
    let old = old.filter(Column::ReceivedAt.lt(before)).order_by_asc(Column::ReceivedAt).limit(BATCH_SIZE);
    while let Some(last) = old.clone().into_tuple::<Timestamp>().all(&app.db).await?.pop() {
        let (tx, _) = begin_batch(app).await?;
        Entity::delete_many().filter(is_placed()).filter(Column::ReceivedAt.lte(last)).exec(&tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Deletes the gateway's held calls that no client came back for, and cooldowns that have long run out.
async fn abandoned_waits(app: &App, now: Timestamp) -> Result<()> {
    use gateway_call::Column::NoticedAt;
    let is_unnoticed = NoticedAt.is_null();
    let is_abandoned = NoticedAt.lt(now - app.config.retention.ended);
    let has_run_out = cooldown::Column::ActedAt.lt(now - LONGEST_COOLDOWN);
    let calls = gateway_call::Entity::find().filter(is_unnoticed.clone().or(is_abandoned.clone()));
    let cooldowns = cooldown::Entity::find().filter(has_run_out.clone());
    if calls.one(&app.db).await?.is_none() && cooldowns.one(&app.db).await?.is_none() {
        return Ok(());
    }
    let (tx, _) = begin_batch(app).await?;
    gateway_call::Entity::update_many()
        .col_expr(NoticedAt, Expr::value(now))
        .filter(is_unnoticed)
        .exec(&tx)
        .await?;
    gateway_call::Entity::delete_many().filter(is_abandoned).exec(&tx).await?;
    cooldown::Entity::delete_many().filter(has_run_out).exec(&tx).await?;
    tx.commit().await
}
