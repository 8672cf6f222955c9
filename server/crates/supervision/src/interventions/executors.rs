//! The executors that wait on this node. One task records their presence in groups and looks for their commands, so
//! that a waiting executor costs no query of its own.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};
use tokio::sync::{Notify, oneshot};
use watchbill_base::{
    app::App,
    db::{self, Lock},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{AgentId, SupervisorId, Timestamp, agent, command, instance};
use watchbill_fleet::agents::{
    self,
    instances::{LiveInstances, POLL_RECORD_INTERVAL},
};

use crate::policies::RuleCache;

/// How often to look for leases that have expired, and for commands whose wake-up was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const INSTANCES_PER_WRITE: usize = 100;

/// An agent, and the name of one of its instances.
type Key = (AgentId, String);

#[derive(Clone, Default)]
pub struct Executors(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// How many polls of each instance are open.
    waiting: Mutex<HashMap<Key, usize>>,
    arriving: Mutex<Vec<(Key, oneshot::Sender<Result<()>>)>>,
    arrivals: Notify,
}

/// Keeps an instance live until it is dropped.
pub(super) struct Waiting(Executors, Key);

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waiting = self.0.0.waiting.lock();
        if let Some(polls @ 2..) = waiting.remove(&self.1) {
            waiting.insert(self.1.clone(), polls - 1);
        }
    }
}

impl Executors {
    /// Returns once the instance is stored as live.
    pub(super) async fn arrive(&self, app: &App, key: Key) -> Result<()> {
        let (tell, told) = oneshot::channel();
        self.0.arriving.lock().push((key, tell));
        self.0.arrivals.notify_one();
        // When the server is stopping, the poll ends at once.
        app.stopping.run_until_cancelled(told).await.map_or(Ok(()), |told| told.unwrap_or(Ok(())))
    }

    pub(super) fn wait(&self, key: Key) -> Waiting {
        *self.0.waiting.lock().entry(key.clone()).or_default() += 1;
        Waiting(self.clone(), key)
    }

    pub async fn run(self, app: App, rules: RuleCache) -> Infallible {
        let mut looked_at = app.clock.now();
        let mut recorded_at = looked_at;
        loop {
            tokio::select! {
                () = self.0.arrivals.notified() => self.record_arrivals(&app, &rules).await,
                () = app.clock.sleep_until(Ord::min(looked_at, app.clock.now()) + POLL_INTERVAL) => {
                    looked_at = app.clock.now();
                    let is_due = looked_at < recorded_at || looked_at.since(recorded_at) >= POLL_RECORD_INTERVAL;
                    recorded_at = if is_due { looked_at } else { recorded_at };
                    // A failure is logged where it arises, and the next round tries again.
                    drop(self.look(&app, &rules, is_due).await);
                }
            }
        }
    }

    async fn record_arrivals(&self, app: &App, rules: &RuleCache) {
        let mut arrived = std::mem::take(&mut *self.0.arriving.lock());
        while !arrived.is_empty() {
            let (keys, tells): (Vec<_>, Vec<_>) =
                arrived.drain(..INSTANCES_PER_WRITE.min(arrived.len())).unzip();
            let outcome = record(app, rules, &keys, true).await;
            tells.into_iter().for_each(|tell| drop(tell.send(outcome.clone())));
        }
    }

    async fn look(&self, app: &App, rules: &RuleCache, records: bool) -> Result<()> {
        let waiting = Vec::from_iter(self.0.waiting.lock().keys().cloned());
        if waiting.is_empty() {
            return Ok(());
        }
        for some in waiting.chunks(INSTANCES_PER_WRITE).filter(|_| records) {
            record(app, rules, some, false).await?;
        }
        let due = command::Entity::find()
            .filter(command::Column::FinishedAt.is_null())
            .filter(is_unleased(app.clock.now()));
        let due: Vec<AgentId> =
            due.select_only().column(command::Column::AgentId).distinct().into_tuple().all(&app.db).await?;
        // This fails only when nobody is waiting.
        due.into_iter().for_each(|agent_id| drop(app.db.wakers.commands.send(agent_id)));
        Ok(())
    }
}

pub(super) fn is_unleased(now: Timestamp) -> Expr {
    command::Column::LeasedUntil.is_null().or(command::Column::LeasedUntil.lte(now))
}

/// Notes that the instances are polling. Only a new poll revives one that has signed off, because a proxy may keep a
/// request open after the process behind it has exited.
async fn record(app: &App, rules: &RuleCache, keys: &[Key], are_new: bool) -> Result<()> {
    let tx = app.begin(Actor::system(), Lock::Grouped).await?;
    let rules = rules.current(&tx).await?;
    let ids = Vec::from_iter(keys.iter().map(|(id, _)| *id));
    let homes =
        agents::select_for_update().select_only().columns([agent::Column::Id, agent::Column::SupervisorId]);
    let homes: Vec<(AgentId, SupervisorId)> =
        homes.filter(agent::Column::Id.is_in(ids.clone())).into_tuple().all(&tx).await?;
    let homes = HashMap::<_, _>::from_iter(homes);
    let mut signed_off = HashSet::new();
    if !are_new {
        let ended = instance::Entity::find()
            .filter(instance::Column::Name.is_in(keys.iter().map(|(_, name)| name)))
            .filter(Expr::col(instance::Column::ExpiresAt).equals(instance::Column::LastSeenAt));
        let ended = db::find_in(&tx, ended, instance::Column::AgentId, &ids).await?;
        signed_off.extend(ended.into_iter().map(|instance| (instance.agent_id, instance.name)));
    }
    let mut live = LiveInstances::load(&tx, &ids, tx.now).await?;
    for (agent_id, name) in keys.iter().filter(|key| !signed_off.contains(*key)) {
        let home = homes.get(agent_id).ok_or_else(|| Error::internal("an executor's agent has gone"))?;
        let lifetime = rules.inherited(*home)?.settings.instance_lifetime();
        live.mark_seen(*agent_id, name, lifetime).last_polled_at = Some(tx.now);
    }
    live.save(&tx).await?;
    tx.commit().await
}
