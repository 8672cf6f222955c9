//! Replaces old routine heartbeats with one summary row for each agent and hour.

use std::collections::{BTreeMap, btree_map::Entry};

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, OnConflict},
};
use watchbill_base::{
    app::App,
    auth::Caller,
    bulk,
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, Timestamp,
    event::{self, EventKind},
    heartbeat_hour::{self, Column, Spread},
    retention,
};
use watchbill_fleet::agents;
use watchbill_pipeline::event_store::{self, Events};
use watchbill_policy::{MAX_METRICS, Truth};

use super::{BATCH_SIZE, begin_batch};

/// Lists an agent's hourly summaries, latest first.
pub(super) async fn list(
    caller: &Caller,
    agent: &str,
    page: PageRequest,
) -> Result<Page<heartbeat_hour::Model>> {
    let hours =
        heartbeat_hour::Entity::find().filter(Column::AgentId.eq(agents::get(caller, agent).await?.id));
    page.fetch(&caller.app, hours, Column::Hour, Order::Descending, |hour| hour.hour).await
}

pub(super) async fn roll_up(app: &App, horizon: Timestamp) -> Result<()> {
    loop {
        let done = retention::Entity::find().one(&app.db).await?.map_or(0, |progress| progress.rolled_up_seq);
        let next = Events::of_all_agents()
            .seqs(done + 1..)
            .oldest_first()
            .limit(BATCH_SIZE)
            .receipts(&app.db)
            .await?;
        let Some(last) =
            next.iter().take_while(|event| event.received_at < horizon).last().map(|event| event.seq)
        else {
            return Ok(());
        };

        let (tx, progress) = begin_batch(app).await?;
        if progress.rolled_up_seq == done {
            let due = Events::of_all_agents().seqs(done + 1..=last);
            let mut plain = due.of_kinds([EventKind::Heartbeat]).all(&tx).await?;
            plain.retain(is_routine);
            add_to_hours(&tx, &plain).await?;
            let seqs = Vec::from_iter(plain.iter().map(|event| event.seq));
            event_store::delete(&tx, &seqs).await?;
            save_progress(&tx, last).await?;
            tx.commit().await?;
        }
    }
}

/// Stores how far the roll-up has got, capped at the last existing event. SQLite reuses the numbers of deleted
/// trailing rows, so a higher mark would skip new events.
pub(super) async fn save_progress(tx: &Tx, seq: i64) -> Result<()> {
    let seq = Expr::value(seq.min(event_store::last_seq(tx).await?));
    Ok(retention::Entity::update_many()
        .col_expr(retention::Column::RolledUpSeq, seq)
        .exec(tx)
        .await
        .map(drop)?)
}

/// Whether a heartbeat holds nothing worth keeping beyond its metrics: no content, no failure and no policy match.
fn is_routine(event::Model { body, decision, .. }: &event::Model) -> bool {
    let says_more =
        body.text.is_some() || body.usage.is_some() || body.tool.is_some() || body.alert.is_some();
    !says_more
        && body.ok != Some(false)
        && decision.findings.iter().all(|finding| finding.result != Truth::True)
}

async fn add_to_hours(tx: &Tx, heartbeats: &[event::Model]) -> Result<()> {
    let key = |event: &event::Model| (event.agent_id, heartbeat_hour::of(event.at));
    let (agents, times): (Vec<AgentId>, std::collections::BTreeSet<i64>) = heartbeats.iter().map(key).unzip();
    let stored = db::find_in(
        tx,
        heartbeat_hour::Entity::find().filter(Column::Hour.is_in(times)),
        Column::AgentId,
        &agents,
    )
    .await?;
    let mut hours: BTreeMap<_, _> = stored.into_iter().map(|row| ((row.agent_id, row.hour), row)).collect();
    for heartbeat in heartbeats {
        let (agent_id, hour) = key(heartbeat);
        let row = hours.entry((agent_id, hour)).or_insert(heartbeat_hour::Model {
            agent_id,
            hour,
            count: 0,
            metrics: Default::default(),
        });
        row.count += 1;
        for (name, value) in heartbeat.body.metrics.iter().flatten() {
            let has_room = row.metrics.len() < MAX_METRICS;
            let value = value.as_f64().unwrap_or_default();
            match row.metrics.entry(name.clone()) {
                Entry::Occupied(mut spread) => add_sample(spread.get_mut(), value),
                Entry::Vacant(place) if has_room => {
                    place.insert(Spread { count: 1, min: value, mean: value, max: value });
                }
                Entry::Vacant(_) => {}
            }
        }
    }
    let known = OnConflict::columns([Column::AgentId, Column::Hour])
        .update_columns([Column::Count, Column::Metrics])
        .to_owned();
    Ok(bulk::insert_all_or(tx, hours.into_values().map(IntoActiveModel::into_active_model).collect(), known)
        .await?)
}

fn add_sample(spread: &mut Spread, value: f64) {
    spread.count += 1;
    spread.min = spread.min.min(value);
    spread.max = spread.max.max(value);
    // Both terms are divided before subtracting, so that the difference cannot overflow.
    let count = spread.count as f64;
    spread.mean = (spread.mean + (value / count - spread.mean / count)).clamp(spread.min, spread.max);
}

pub(super) async fn prune_hours(app: &App, horizon: Timestamp) -> Result<()> {
    let is_old = || Column::Hour.lt(heartbeat_hour::of(horizon));
    loop {
        let old = heartbeat_hour::Entity::find()
            .select_only()
            .columns([Column::Hour, Column::AgentId])
            .filter(is_old());
        let old: Vec<(i64, AgentId)> =
            old.order_by_asc(Column::Hour).limit(BATCH_SIZE).into_tuple().all(&app.db).await?;
        let Some(&(last, _)) = old.last() else { return Ok(()) };
        let (tx, _) = begin_batch(app).await?;
        let agents = Vec::from_iter(old.into_iter().map(|(_, agent_id)| agent_id));
        db::delete_in(
            &tx,
            heartbeat_hour::Entity::delete_many().filter(Column::Hour.lte(last)),
            Column::AgentId,
            &agents,
        )
        .await?;
        tx.commit().await?;
    }
}
