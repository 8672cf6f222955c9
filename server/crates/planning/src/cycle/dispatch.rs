//! Starts a supervised run for each approved task that goes to a hosted agent, and ends the task when its run ends.
//! Tasks for external agents stay in the queue to be claimed.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Subtree},
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
    jobs,
};
use watchbill_entity::{
    RunId, TaskId, hosting,
    run::{self, Request, RunContext, RunDocument},
    run_setup::RunPattern,
    task::{self, Column, TaskStatus},
};
use watchbill_supervision::tasks::{
    self,
    eligible_agents::{self, CHEAPER_AGENT_HEAD_START, EligibleAgent},
    planned::{self, DispatchWork, RUN_HOLDER},
};

use super::Cycles;
use crate::roadmaps::task_graph::planning;

/// How often dispatch is retried while tasks are queued. Polling is needed because an agent can appear or recover
/// without any task changing.
const POLL_INTERVAL: Duration = Duration::from_secs(30);

fn run_request(task: &task::Model) -> Request {
    let outcomes: String = planning(task).acceptance.iter().map(|outcome| format!("\n- {outcome}")).collect();
    let done_when = (!outcomes.is_empty()).then(|| format!("It is done when:{outcomes}"));
    let paragraphs: Vec<String> =
        [Some(task.title.clone()), task.description.clone(), done_when].into_iter().flatten().collect();
    let payload = (*task.payload != json!({}))
        .then(|| RunDocument { name: "payload".to_owned(), text: task.payload.to_string() });
    Request {
        text: paragraphs.join("\n\n"),
        context: RunContext { documents: payload.into_iter().collect(), ..RunContext::default() },
        user: None,
        data: json!({"task_id": task.id, "task_key": task.key}),
    }
}

impl Cycles {
    pub async fn dispatch(self, _: DispatchWork) -> Result<()> {
        self.cancel_abandoned().await?;
        self.finish_tasks_of_ended_runs().await?;
        let queued = task::Entity::find()
            .filter(Column::Key.is_not_null())
            .filter(Column::Status.eq(TaskStatus::Queued));
        if queued.clone().one(&self.app.db).await?.is_none() {
            return Ok(());
        }
        if hosting::Entity::find().one(&self.app.db).await?.is_some() {
            let mut eligible_agents = eligible_agents::under(&self.app.db, Subtree(None)).await?;
            let available = queued.filter(Column::AvailableAt.lte(self.app.clock.now()));
            for task in
                available.order_by_asc(Column::Rank).order_by_asc(Column::Id).all(&self.app.db).await?
            {
                self.try_start_run(&task, &mut eligible_agents).await?;
            }
        }
        let tx = self.begin().await?;
        jobs::enqueue_once(&tx, DispatchWork {}, tx.now + POLL_INTERVAL).await?;
        tx.commit().await
    }

    async fn begin(&self) -> Result<Tx> {
        self.app.begin(Actor::system(), Lock::Shared).await
    }

    fn system(&self) -> Caller {
        Caller::internal(&self.app, Actor::system(), None)
    }

    /// Cancels the runs whose task has been cancelled or reassigned.
    async fn cancel_abandoned(&self) -> Result<()> {
        let unfinished = run::Entity::find().filter(run::Column::FinishedAt.is_null());
        let unfinished = unfinished.select_only().column(run::Column::Id).into_query();
        let carried =
            task::Entity::find().filter(Column::CarriedBy.in_subquery(unfinished)).all(&self.app.db).await?;
        for run_id in
            carried.iter().filter(|task| !planned::is_held_by_run(task)).filter_map(|task| task.carried_by)
        {
            match self.runner.cancel(&self.system(), run_id).await {
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Completes or fails each task whose run has ended.
    async fn finish_tasks_of_ended_runs(&self) -> Result<()> {
        let carried = task::Entity::find()
            .filter(Column::Status.eq(TaskStatus::Running))
            .filter(Column::Holder.eq(RUN_HOLDER));
        let run_ids: Vec<RunId> =
            carried.all(&self.app.db).await?.iter().filter_map(|task| task.carried_by).collect();
        let ended = run::Entity::find().filter(run::Column::FinishedAt.is_not_null());
        for run in db::find_in(&self.app.db, ended, run::Column::Id, &run_ids).await? {
            let tx = self.begin().await?;
            let Some(task) = task::Entity::find().filter(Column::CarriedBy.eq(run.id)).one(&tx).await? else {
                continue;
            };
            let mut task = tasks::lock(&tx, task.id).await?;
            if planned::is_held_by_run(&task) && task.carried_by == Some(run.id) {
                planned::finish_from_run(&tx, &mut task, &run).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// Starts a run for the task if the cheapest agent with free capacity is a hosted one, or if cheaper external
    /// agents have not claimed the task within `CHEAPER_AGENT_HEAD_START`.
    async fn try_start_run(&self, task: &task::Model, eligible_agents: &mut [EligibleAgent]) -> Result<()> {
        let is_free = |agent: &&EligibleAgent| {
            agent.free_slots > 0 && agent.can_do(task) && task.reserved_for.is_none_or(|id| id == agent.id)
        };
        let free: Vec<&EligibleAgent> = eligible_agents.iter().filter(is_free).collect();
        let has_waited = task.available_at + CHEAPER_AGENT_HEAD_START <= self.app.clock.now();
        let mut carrier = None;
        for agent in
            free.iter().take_while(|agent| agent.is_hosted || has_waited).filter(|agent| agent.is_hosted)
        {
            let mut settings =
                match watchbill_runs::runnable_settings(&self.system(), agent.supervisor_id).await {
                    Ok(settings) => settings,
                    Err(error) if !error.is_refusal() => return Err(error),
                    // The task stays queued: a paused supervisor may resume, and another agent may become available.
                    Err(error) if error.details.contains_key("status") => continue,
                    Err(_)
                        if eligible_agents.iter().any(|it| {
                            it.can_do(task) && (!it.is_hosted || it.supervisor_id != agent.supervisor_id)
                        }) =>
                    {
                        continue;
                    }
                    Err(error) => {
                        return self
                            .fail_queued_task(task.id, format!("Its run cannot start: {}", error.message))
                            .await;
                    }
                };
            // Sequential and parallel runs need all of their delegates. Other patterns are limited to the free
            // hosted agents of this supervisor and cost tier.
            if !matches!(settings.pattern, RunPattern::Sequential | RunPattern::Parallel) {
                let peers = free.iter().filter(|it| {
                    it.is_hosted && (it.supervisor_id, it.tier) == (agent.supervisor_id, agent.tier)
                });
                settings.delegates = peers.map(|peer| peer.name.clone()).collect();
            }
            let whole = match tasks::masking::unmasked(&self.app.digest_key, task.clone()) {
                Ok(whole) => whole,
                Err(lost) => return self.fail_queued_task(task.id, lost.message).await,
            };
            let tx = self.begin().await?;
            let mut locked = tasks::lock(&tx, task.id).await?;
            if locked != *task {
                return Ok(());
            }
            let run = watchbill_runs::start_in(
                &self.system(),
                &tx,
                agent.supervisor_id,
                settings,
                run_request(&whole),
            )
            .await?;
            planned::assign_to_run(&tx, &mut locked, agent.id, run.id).await?;
            tx.commit().await?;
            carrier = Some(agent.id);
            break;
        }
        eligible_agents
            .iter_mut()
            .filter(|agent| Some(agent.id) == carrier)
            .for_each(|agent| agent.free_slots -= 1);
        Ok(())
    }

    async fn fail_queued_task(&self, id: TaskId, error: String) -> Result<()> {
        let tx = self.begin().await?;
        let mut task = tasks::lock(&tx, id).await?;
        if task.status == TaskStatus::Queued {
            task.attempts += 1;
            planned::fail(&tx, &mut task, error).await?;
        }
        tx.commit().await
    }
}
