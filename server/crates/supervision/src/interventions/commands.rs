//! Hands commands to executors. A command is leased, and offered again under the same id until
//! its result comes, so an executor must remember the ids that it has performed.

use std::time::Duration;

use futures_util::Stream;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select, sea_query::ExprTrait};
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
    instance,
};
use watchbill_fleet::agents::{self, instances::POLL_RECORD_INTERVAL};

use super::executors::{Executors, is_unleased};

/// Long enough for a restart with its full grace period.
const LEASE: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(60);
const UNNAMED_INSTANCE: &str = "default";

pub struct CommandBatch {
    pub commands: Vec<command::Model>,
    /// Lets an executor that was away catch up with a hold placed or lifted meanwhile.
    pub agent_status: AgentStatus,
}

/// One instance of an agent, asking for its commands.
pub struct Executor {
    caller: Caller,
    executors: Executors,
    agent_id: AgentId,
    instance: String,
    wakes: broadcast::Receiver<AgentId>,
}

impl Executor {
    pub async fn connect(
        executors: &Executors,
        caller: &Caller,
        agent: &str,
        instance: Option<String>,
    ) -> Result<Self> {
        caller.require(Permission::TakeWork)?;
        caller.require_agent_name(agent)?;
        let agent = agents::named(&caller.app.db, agent).await?;
        require_executor(caller, &caller.app.db, &agent).await?;
        Ok(Self {
            caller: caller.clone(),
            executors: executors.clone(),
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
        let mut credentials = app.db.wakers.credentials.subscribe();
        let key = (self.agent_id, self.instance.clone());
        let _waiting = self.executors.wait(key.clone());
        if !self.has_polled_lately().await? {
            self.executors.arrive(&app, key).await?;
        }
        let mut is_retired = false;
        loop {
            let commands = self.lease_due().await?;
            if !commands.is_empty()
                || is_retired
                || app.clock.now() >= deadline
                || app.stopping.is_cancelled()
            {
                let status =
                    agent::Entity::find_by_id(self.agent_id).select_only().column(agent::Column::Status);
                let status = status.into_tuple().one(&app.db).await?;
                let agent_status = status.ok_or_else(|| Error::internal("an executor's agent has gone"))?;
                return Ok(CommandBatch { commands, agent_status });
            }
            tokio::select! {
                            // Retiring sends no command, so the executor must hear of it from the agent's status.
            () = db::wait_for_wake(&mut self.wakes, self.agent_id) => {
                is_retired = db::get::<agent::Model>(&app.db, self.agent_id).await?.retired_at.is_some();
            }
                            _ = credentials.changed() => {}
                            () = app.clock.sleep_until(deadline) => {}
                            () = app.stopping.cancelled() => {}
                        }
            self.caller = self.caller.refresh().await?;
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
            .filter(is_unleased(now))
            .order_by_asc(Column::Id)
    }

    async fn lease_due(&self) -> Result<Vec<command::Model>> {
        let app = &self.caller.app;
        if self.due(app.clock.now()).one(&app.db).await?.is_none() {
            return Ok(Vec::new());
        }
        let tx = self.caller.begin(Permission::TakeWork, Lock::Shared).await?;
        require_executor(&self.caller, &tx, &agents::lock(&tx, self.agent_id).await?).await?;
        if self.instance_row(&tx).await?.is_some_and(|instance| instance.expires_at == instance.last_seen_at)
        {
            // It has signed off, and a proxy has kept its request open.
            return Ok(Vec::new());
        }

        let mut commands = self.due(tx.now).all(&tx).await?;
        for command in &mut commands {
            command.status = CommandStatus::Delivered;
            command.instance = Some(self.instance.clone());
            command.holder = Some(self.caller.principal_key());
            command.leased_until = Some(tx.now + LEASE);
            command.delivered_at.get_or_insert(tx.now);
            db::update(&tx, command).await?;
        }
        tx.commit().await.map(|()| commands)
    }

    async fn has_polled_lately(&self) -> Result<bool> {
        let now = self.caller.app.clock.now();
        let live = self.instance_row(&self.caller.app.db).await?.filter(|instance| instance.expires_at > now);
        Ok(live
            .and_then(|instance| instance.last_polled_at)
            .is_some_and(|at| now.since(at) < POLL_RECORD_INTERVAL))
    }

    async fn instance_row(&self, db: &impl sea_orm::ConnectionTrait) -> Result<Option<instance::Model>> {
        let of_agent = instance::Entity::find().filter(instance::Column::AgentId.eq(self.agent_id));
        Ok(of_agent.filter(instance::Column::Name.eq(&self.instance)).one(db).await?)
    }
}

pub(super) async fn require_executor(
    caller: &Caller,
    db: &impl sea_orm::ConnectionTrait,
    agent: &agent::Model,
) -> Result<(), Error> {
    caller.require_agent(agent, &db::get(db, agent.supervisor_id).await?)
}
