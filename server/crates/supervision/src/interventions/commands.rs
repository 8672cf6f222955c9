//! Hands commands to executors. A command is leased, and offered again under the same id until
//! its result comes, so an executor must remember the ids that it has performed.

use std::time::Duration;

use futures_util::Stream;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, Select, sea_query::ExprTrait};
use tokio::sync::broadcast;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, Timestamp,
    agent::{self, AgentStatus},
    command::{self, Column, CommandStatus},
};
use watchbill_fleet::{
    agents::{
        self,
        instances::{LiveInstances, POLL_RECORD_INTERVAL},
    },
    supervisors::Settings,
};

/// Long enough for a restart with its full grace period.
const LEASE: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// How often a waiting poll rereads the database, to find commands committed by other nodes and leases that have
/// expired.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const UNNAMED_INSTANCE: &str = "default";

pub struct CommandBatch {
    pub commands: Vec<command::Model>,
    /// Lets an executor that was away catch up with a hold placed or lifted meanwhile.
    pub agent_status: AgentStatus,
}

/// One instance of an agent, asking for its commands.
pub struct Executor {
    caller: Caller,
    agent_id: AgentId,
    instance: String,
    wakes: broadcast::Receiver<AgentId>,
}

impl Executor {
    pub async fn connect(caller: &Caller, agent: &str, instance: Option<String>) -> Result<Self> {
        caller.require(Permission::TakeWork)?;
        caller.require_agent_name(agent)?;
        let agent = agents::named(&caller.app.db, agent).await?;
        require_executor(caller, &caller.app.db, &agent).await?;
        Ok(Self {
            caller: caller.clone(),
            agent_id: agent.id,
            instance: caller
                .app
                .config
                .limits
                .name("instance", instance.unwrap_or_else(|| UNNAMED_INSTANCE.to_owned()))?,
            wakes: caller.app.db.wakers.commands.subscribe(),
        })
    }

    /// The commands that are due, waiting up to `wait` (a minute at most) for there to be any.
    pub async fn poll(&mut self, wait: Duration) -> Result<CommandBatch> {
        let app = self.caller.app.clone();
        let deadline = app.clock.now() + Ord::min(wait, MAX_WAIT);
        let mut liveness = PollLiveness::Always;
        loop {
            let next_look = Ord::min(deadline, app.clock.now() + POLL_INTERVAL);
            let delivery = self.collect(liveness).await?;
            if !delivery.commands.is_empty() || app.clock.now() >= deadline || app.stopping.is_cancelled() {
                return Ok(delivery);
            }
            tokio::select! {
                () = db::wait_for_wake(&mut self.wakes, self.agent_id) => {}
                () = app.clock.sleep_until(next_look) => {}
                () = app.stopping.cancelled() => {}
            }
            self.caller = self.caller.refresh().await?;
            liveness = PollLiveness::WhileLive;
        }
    }

    /// Every command as it comes due.
    pub fn into_stream(mut self) -> impl Stream<Item = Result<command::Model>> {
        async_stream::try_stream! {
            while !self.caller.app.stopping.is_cancelled() {
                for command in self.poll(MAX_WAIT).await?.commands {
                    yield command;
                }
            }
        }
    }

    fn due(&self, now: Timestamp) -> Select<command::Entity> {
        command::Entity::find()
            .filter(Column::AgentId.eq(self.agent_id))
            .filter(Column::Status.is_in(CommandStatus::OPEN))
            .filter(Column::Instance.is_null().or(Column::Instance.eq(&self.instance)))
            .filter(Column::LeasedUntil.is_null().or(Column::LeasedUntil.lte(now)))
            .order_by_asc(Column::Id)
    }

    /// Leases the commands that are due, and records that the instance has polled.
    async fn collect(&self, liveness: PollLiveness) -> Result<CommandBatch> {
        let db = &self.caller.app.db;
        let now = self.caller.app.clock.now();
        let live_instances = LiveInstances::load(db, &[self.agent_id], now).await?;
        let signed_off = liveness == PollLiveness::WhileLive && self.has_signed_off().await?;
        let polled = live_instances
            .live(self.agent_id)
            .find(|each| each.name == self.instance)
            .and_then(|each| each.last_polled_at);
        let noted_lately = polled.is_some_and(|polled| now.since(polled) < POLL_RECORD_INTERVAL);
        if signed_off || (noted_lately && self.due(now).one(db).await?.is_none()) {
            return Ok(CommandBatch {
                commands: Vec::new(),
                agent_status: db::get::<agent::Model>(db, self.agent_id).await?.status,
            });
        }

        let tx = self.caller.begin(Permission::TakeWork, Lock::Shared).await?;
        let agent = agents::lock(&tx, self.agent_id).await?;
        require_executor(&self.caller, &tx, &agent).await?;
        let lifetime = Settings::of(&tx, agent.supervisor_id).await?.instance_lifetime();
        let mut live_instances = LiveInstances::load(&tx, &[agent.id], tx.now).await?;
        live_instances.mark_seen(agent.id, &self.instance, lifetime).last_polled_at = Some(tx.now);
        live_instances.save(&tx).await?;

        let mut commands = self.due(tx.now).all(&tx).await?;
        for command in &mut commands {
            command.status = CommandStatus::Delivered;
            command.instance = Some(self.instance.clone());
            command.holder = Some(self.caller.principal_key());
            command.leased_until = Some(tx.now + LEASE);
            command.delivered_at.get_or_insert(tx.now);
            db::update(&tx, command).await?;
        }
        tx.commit().await?;
        Ok(CommandBatch { commands, agent_status: agent.status })
    }

    async fn has_signed_off(&self) -> Result<bool> {
        use watchbill_entity::instance::{Column, Entity};
        let row =
            Entity::find().filter(Column::AgentId.eq(self.agent_id)).filter(Column::Name.eq(&self.instance));
        Ok(row
            .one(&self.caller.app.db)
            .await?
            .is_some_and(|instance| instance.expires_at == instance.last_seen_at))
    }
}

/// Whether a poll counts as a sign that the instance is alive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PollLiveness {
    Always,
    /// Only if the instance has not signed off. A proxy may keep a request open after the process behind it has
    /// exited.
    WhileLive,
}

pub(super) async fn require_executor(
    caller: &Caller,
    db: &impl sea_orm::ConnectionTrait,
    agent: &agent::Model,
) -> Result<(), Error> {
    caller.require_agent(agent, &db::get(db, agent.supervisor_id).await?)
}
