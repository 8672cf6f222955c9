//! Approved tasks as supervised runs. Those for external agents wait in the queue to be claimed.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde_json::json;
use watchbill_entity::{
    Id, hosting,
    run::{self, Request, RunContext, RunDocument},
    run_setup::RunPattern,
    task::{self, Column, TaskStatus},
};

use super::Cycles;
use crate::{
    auth::{Caller, Subtree},
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
    jobs,
    roadmaps::board::planning,
    runs,
    tasks::{
        self,
        planned::{self, CARRIED, DispatchWork},
        takers::{self, CHEAPER_FIRST, Taker},
    },
};

/// Agents come, go and recover without a task changing.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

fn request(task: &task::Model) -> Request {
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
        self.conclude_carried().await?;
        let queued = task::Entity::find()
            .filter(Column::Key.is_not_null())
            .filter(Column::Status.eq(TaskStatus::Queued));
        if queued.clone().one(&self.app.db).await?.is_none() {
            return Ok(());
        }
        if hosting::Entity::find().one(&self.app.db).await?.is_some() {
            let mut takers = takers::under(&self.app.db, Subtree(None)).await?;
            let available = queued.filter(Column::AvailableAt.lte(self.app.clock.now()));
            for task in
                available.order_by_asc(Column::Rank).order_by_asc(Column::Id).all(&self.app.db).await?
            {
                self.offer(&task, &mut takers).await?;
            }
        }
        let tx = self.begin().await?;
        jobs::enqueue_once(&tx, DispatchWork {}, tx.now + LOOK_AGAIN).await?;
        tx.commit().await
    }

    async fn begin(&self) -> Result<Tx> {
        self.app.begin(Actor::system(), Lock::Shared).await
    }

    fn system(&self) -> Caller {
        Caller::internal(&self.app, Actor::system(), None)
    }

    /// Ends the runs whose task has been cancelled or reassigned.
    async fn cancel_abandoned(&self) -> Result<()> {
        let unfinished = run::Entity::find().filter(run::Column::FinishedAt.is_null());
        let unfinished = unfinished.select_only().column(run::Column::Id).into_query();
        let carried =
            task::Entity::find().filter(Column::CarriedBy.in_subquery(unfinished)).all(&self.app.db).await?;
        for run_id in
            carried.iter().filter(|task| !planned::is_carried(task)).filter_map(|task| task.carried_by)
        {
            match self.runner.cancel(&self.system(), run_id).await {
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn conclude_carried(&self) -> Result<()> {
        let carried = task::Entity::find()
            .filter(Column::Status.eq(TaskStatus::Running))
            .filter(Column::Holder.eq(CARRIED));
        let run_ids: Vec<Id> =
            carried.all(&self.app.db).await?.iter().filter_map(|task| task.carried_by).collect();
        let ended = run::Entity::find().filter(run::Column::FinishedAt.is_not_null());
        for run in db::find_in(&self.app.db, ended, run::Column::Id, &run_ids).await? {
            let tx = self.begin().await?;
            let Some(task) = task::Entity::find().filter(Column::CarriedBy.eq(run.id)).one(&tx).await? else {
                continue;
            };
            let mut task = tasks::lock(&tx, task.id).await?;
            if planned::is_carried(&task) && task.carried_by == Some(run.id) {
                planned::conclude(&tx, &mut task, &run).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// Starts a run for the task if a hosted agent is the cheapest that has room, or if the cheaper have not come.
    async fn offer(&self, task: &task::Model, takers: &mut [Taker]) -> Result<()> {
        let is_free = |taker: &&Taker| {
            taker.room > 0 && taker.can_do(task) && task.reserved_for.is_none_or(|id| id == taker.id)
        };
        let free: Vec<&Taker> = takers.iter().filter(is_free).collect();
        let has_waited = task.available_at + CHEAPER_FIRST <= self.app.clock.now();
        let mut carrier = None;
        for taker in
            free.iter().take_while(|taker| taker.is_hosted || has_waited).filter(|taker| taker.is_hosted)
        {
            let mut settings = match runs::ready_settings(&self.system(), taker.supervisor_id).await {
                Ok(settings) => settings,
                Err(error) if !error.is_refusal() => return Err(error),
                // A paused supervisor takes runs again, and another agent may yet come.
                Err(error) if error.details.contains_key("status") => continue,
                Err(_)
                    if takers.iter().any(|it| {
                        it.can_do(task) && (!it.is_hosted || it.supervisor_id != taker.supervisor_id)
                    }) =>
                {
                    continue;
                }
                Err(error) => {
                    return self.give_up(task.id, format!("Its run cannot start: {}", error.message)).await;
                }
            };
            // A fixed order needs its whole team.
            if !matches!(settings.pattern, RunPattern::Sequential | RunPattern::Parallel) {
                let peers = free.iter().filter(|it| {
                    it.is_hosted && (it.supervisor_id, it.tier) == (taker.supervisor_id, taker.tier)
                });
                settings.delegates = peers.map(|peer| peer.name.clone()).collect();
            }
            let whole = match tasks::masking::unmasked(&self.app.digest_key, task.clone()) {
                Ok(whole) => whole,
                Err(lost) => return self.give_up(task.id, lost.message).await,
            };
            let tx = self.begin().await?;
            let mut locked = tasks::lock(&tx, task.id).await?;
            if locked != *task {
                return Ok(());
            }
            let run =
                runs::start_in(&self.system(), &tx, taker.supervisor_id, settings, request(&whole)).await?;
            planned::carry(&tx, &mut locked, taker.id, run.id).await?;
            tx.commit().await?;
            carrier = Some(taker.id);
            break;
        }
        takers.iter_mut().filter(|taker| Some(taker.id) == carrier).for_each(|taker| taker.room -= 1);
        Ok(())
    }

    async fn give_up(&self, id: Id, error: String) -> Result<()> {
        let tx = self.begin().await?;
        let mut task = tasks::lock(&tx, id).await?;
        if task.status == TaskStatus::Queued {
            task.attempts += 1;
            planned::fail(&tx, &mut task, error).await?;
        }
        tx.commit().await
    }
}
