//! The journal of a run's steps, as read and written by the one driver that owns the run.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use watchbill_base::{
    app::App,
    bulk,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    validate,
};
use watchbill_entity::{
    Id, JsonText, RunId, SupervisorId, Timestamp, run,
    run_step::{self, Model as Step, StepKind, StepStatus},
};
use watchbill_supervision::policies::RuleBook;

use super::{
    flow::{Flow, StepLocation, Stop, is_under},
    limits,
    masking::{self, Masker},
    notices,
    updates::News,
};

pub async fn steps_of(db: &impl ConnectionTrait, run_id: RunId) -> Result<Vec<Step>> {
    let steps = run_step::Entity::find().filter(run_step::Column::RunId.eq(run_id));
    Ok(steps.order_by_asc(run_step::Column::Position).all(db).await?)
}

pub fn encode(value: impl Serialize) -> Option<JsonText<serde_json::Value>> {
    Some(JsonText(serde_json::json!(value)))
}

pub fn decode<T: DeserializeOwned>(stored: Option<&JsonText<serde_json::Value>>) -> Flow<T> {
    T::deserialize(stored.map_or(&serde_json::Value::Null, |stored| &stored.0))
        .map_err(|fault| Error::internal(fault).into())
}

/// Notifications that a run's concurrent branches must react to while they work.
#[derive(Default)]
pub struct Signals {
    pub nudges: i32,
    /// When set, every branch must stop for this reason.
    pub stop: Option<Stop>,
    /// Branches under any of these step keys must stop.
    pub abandoned: Vec<String>,
}

impl Signals {
    fn stop_for(&self, place: &StepLocation) -> Option<Stop> {
        let is_abandoned = self.abandoned.iter().any(|key| is_under(&place.key, key));
        self.stop.clone().or(is_abandoned.then_some(Stop::Abandoned))
    }
}

#[derive(Default)]
struct Steps {
    stored: HashMap<String, Step>,
    /// Steps that have passed the limit check but are not yet written.
    admitted: HashMap<String, Step>,
    next_position: i32,
}

pub struct Journal {
    app: App,
    /// The run's row as it was when this driver took ownership.
    pub run: run::Model,
    taken_at: Timestamp,
    rules: std::sync::Arc<RuleBook>,
    steps: Mutex<Steps>,
    pub signals: watch::Sender<Signals>,
}

/// A transaction that has locked the run's row and confirmed that this driver still owns the run.
pub struct LockedRun {
    pub tx: Tx,
    pub run: run::Model,
}

impl Journal {
    pub async fn load(app: &App, rules: std::sync::Arc<RuleBook>, mut run: run::Model) -> Result<Self> {
        let mut stored = steps_of(&app.db, run.id).await?;
        masking::unmask(&app.digest_key, &mut run, &mut stored)?;
        let steps = Steps {
            next_position: stored.last().map_or(0, |last| last.position + 1),
            stored: stored.into_iter().map(|step| (step.key.clone(), step)).collect(),
            admitted: HashMap::new(),
        };
        let signals = watch::Sender::new(Signals { nudges: run.nudges, ..Signals::default() });
        Ok(Self {
            app: app.clone(),
            run,
            rules,
            taken_at: app.clock.now(),
            steps: Mutex::new(steps),
            signals,
        })
    }

    pub fn masker(&self, supervisor_id: SupervisorId) -> Masker<'_> {
        Masker::new(&self.rules, &self.app.digest_key, supervisor_id)
    }

    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock()
    }

    pub fn get(&self, place: &StepLocation) -> Option<Step> {
        self.steps().stored.get(&place.key).cloned()
    }

    /// Returns the matching steps in the order in which they began.
    pub fn select(&self, wanted: impl Fn(&Step) -> bool) -> Vec<Step> {
        let mut found: Vec<Step> =
            self.steps().stored.values().filter(|step| wanted(step)).cloned().collect();
        found.sort_by_key(|step| step.position);
        found
    }

    /// Builds a new step in memory without storing it.
    pub fn draft(&self, place: &StepLocation, kind: StepKind, name: &str) -> Step {
        let mut steps = self.steps();
        steps.next_position += 1;
        Step {
            id: Id::generate(),
            run_id: self.run.id,
            parent_id: place.parent_id,
            key: place.key.clone(),
            position: steps.next_position - 1,
            supervisor_id: place.supervisor_id.unwrap_or(self.run.supervisor_id),
            kind,
            agent: place.agent.clone(),
            name: validate::storable_text(name),
            status: StepStatus::Running,
            input: None,
            output: None,
            error: None,
            ending: None,
            digest: None,
            unmasked: None,
            model_name: None,
            input_tokens: 0,
            output_tokens: 0,
            cached_input_tokens: 0,
            cache_write_tokens: 0,
            reasoning_tokens: 0,
            cost: None,
            is_estimated: false,
            is_cost_reported: false,
            score: None,
            enactments: JsonText::default(),
            warnings: JsonText::default(),
            check_id: None,
            approval_id: None,
            task_id: None,
            started_at: self.app.clock.now(),
            finished_at: None,
        }
    }

    /// When the run will reach `max_seconds` if it keeps working without a pause.
    pub fn deadline(&self) -> Timestamp {
        let allowed = Duration::from_secs(self.run.settings.limits.max_seconds.into());
        self.taken_at + allowed.saturating_sub(Duration::from_millis(self.run.working_ms.unsigned_abs()))
    }

    /// Fails if no new work may start at `place`, because the run is stopping or out of time, or the branch was
    /// abandoned.
    pub fn ensure_may_proceed(&self, place: &StepLocation) -> Flow<()> {
        let late = || {
            (self.app.clock.now() >= self.deadline()).then(|| limits::out_of_time(&self.run.settings.limits))
        };
        self.signals.borrow().stop_for(place).or_else(late).map_or(Ok(()), Err)
    }

    /// Resolves once the run is told to stop, or the branch at `place` is abandoned.
    pub async fn interruption(&self, place: &StepLocation) -> Stop {
        let mut signals = self.signals.subscribe();
        let heard = signals.wait_for(|signals| signals.stop_for(place).is_some()).await;
        heard.ok().and_then(|signals| signals.stop_for(place)).unwrap_or(Stop::Abandoned)
    }

    /// Checks a new step against the run's limits and reserves it under one lock, so that concurrent branches count
    /// each other's steps.
    pub fn admit(&self, place: &StepLocation, step: &Step) -> Flow<()> {
        self.ensure_may_proceed(place)?;
        let mut steps = self.steps();
        let earlier =
            steps.stored.values().chain(steps.admitted.values()).filter(|each| each.key != step.key);
        limits::check(&self.run.settings.limits, earlier, step, place.depth())?;
        steps.admitted.insert(step.key.clone(), step.clone());
        Ok(())
    }

    /// Begins a transaction with the run's row locked. Fails if the run has ended or another driver has taken it
    /// over.
    pub async fn lock_active_run(&self) -> Flow<LockedRun> {
        Some(self.lock_run().await?).filter(|locked| locked.run.finished_at.is_none()).ok_or(Stop::Abandoned)
    }

    async fn lock_run(&self) -> Flow<LockedRun> {
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        let mut run: run::Model = db::lock(&tx, self.run.id).await?;
        if (run.turn, run.attempt) != (self.run.turn, self.run.attempt) {
            return Err(Stop::Abandoned);
        }
        if run.finished_at.is_none() {
            run.working_ms = self.run.working_ms
                + i64::try_from(tx.now.since(self.taken_at).as_millis()).unwrap_or_default();
        }
        Ok(LockedRun { tx, run })
    }

    pub async fn write(&self, step: &mut Step) -> Flow<()> {
        self.write_in(self.lock_active_run().await?, step).await
    }

    /// Stores the outcome of a call even if the run has ended meanwhile, because the call did happen.
    pub async fn write_outcome(&self, step: &mut Step) -> Flow<()> {
        self.write_in(self.lock_run().await?, step).await
    }

    /// Stores the step and commits the given transaction. Of the run's columns, only those in [`store_progress`] are
    /// saved.
    pub async fn write_in(&self, LockedRun { tx, mut run }: LockedRun, step: &mut Step) -> Flow<()> {
        step.finished_at = (!step.status.is_open()).then_some(tx.now);
        step.error = step.error.as_deref().map(validate::storable_text);
        let is_new = !self.steps().stored.contains_key(&step.key);
        let mut hidden = self.masker(step.supervisor_id).masked_step(step)?;
        hidden.unmasked.take_if(|_| run.finished_at.is_some());
        if is_new {
            db::insert(&tx, &hidden).await?
        } else {
            db::update(&tx, &hidden).await?
        }
        run.steps += i32::from(is_new && limits::counts_toward_limits(step));
        if step.finished_at.is_some() {
            run.input_tokens += step.input_tokens;
            run.output_tokens += step.output_tokens;
            run.cost = step.cost.map(|cost| cost + run.cost.unwrap_or_default()).or(run.cost);
            run.estimated_cost += step.cost.filter(|_| step.is_estimated).unwrap_or_default();
        }
        let notice = notices::of_step(step).filter(|_| run.finished_at.is_none());
        let is_error = notice.is_some() && step.finished_at.is_some();
        run.notice = notice.unwrap_or(run.notice);
        store_progress(&tx, &run).await?;
        tx.record("step", &News::of_step(&run, step, is_error));
        tx.commit().await?;
        let mut steps = self.steps();
        steps.admitted.remove(&step.key);
        steps.stored.insert(step.key.clone(), step.clone());
        Ok(())
    }
}

/// Updates only the run columns that a step can change. Writing the whole row would rewrite its indexes too.
async fn store_progress(tx: &Tx, run: &run::Model) -> Result<()> {
    use run::Column::{
        Cost, EstimatedCost, Id as RunId, InputTokens, Notice, OutputTokens, Sealed, Steps, WorkingMs,
    };
    let columns = [RunId, Steps, InputTokens, OutputTokens, Cost, EstimatedCost, WorkingMs, Notice, Sealed];
    let row = [
        run.id.into(),
        run.steps.into(),
        run.input_tokens.into(),
        run.output_tokens.into(),
        run.cost.into(),
        run.estimated_cost.into(),
        run.working_ms.into(),
        run.notice.clone().into(),
        run.sealed.into(),
    ];
    Ok(bulk::update_all(tx, run::Entity, columns, None, vec![row]).await?)
}
