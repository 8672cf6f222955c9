//! The journal of a run's steps, as read and written by the one driver that owns the run.
//!
//! A step is first staged in memory, and is stored with the run's next commit. That must come before the run does
//! anything that others can see: a check, a model call or a tool call.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{self, watch};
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
    /// The changes that are not on disk yet, in order.
    staged: Vec<Staged>,
    /// Finished steps that the pipeline has not been told of.
    unreported: Vec<Step>,
    is_sealed: bool,
}

#[derive(Clone)]
struct Staged {
    step: Step,
    is_new: bool,
    /// The outcome of a call is stored even if the run has ended meanwhile, because the call did happen.
    is_outcome: bool,
}

pub struct Journal {
    app: App,
    /// The run's row as it was when this driver took ownership.
    pub run: run::Model,
    taken_at: Timestamp,
    rules: std::sync::Arc<RuleBook>,
    steps: Mutex<Steps>,
    /// Held from reading the staged steps until they are committed.
    writing: sync::Mutex<()>,
    pub signals: watch::Sender<Signals>,
}

/// A transaction that has locked the run's row and confirmed that this driver still owns the run.
/// The staged steps have been written in it.
pub struct LockedRun<'a> {
    pub tx: Tx,
    pub run: run::Model,
    journal: &'a Journal,
    /// How many of the staged steps it has written.
    written: usize,
    _writing: sync::MutexGuard<'a, ()>,
}

impl LockedRun<'_> {
    pub async fn commit(self) -> Result<()> {
        self.tx.commit().await?;
        self.journal.steps().staged.drain(..self.written);
        Ok(())
    }

    /// Of the run's columns, only those in [`store_progress`] are saved.
    async fn write(&mut self, staged: &[Staged]) -> Result<()> {
        let Self { tx, run, journal, .. } = self;
        let mut rows: Vec<(Step, bool)> = Vec::new();
        for Staged { step, is_new, .. } in
            staged.iter().filter(|each| each.is_outcome || run.finished_at.is_none()).collect::<Vec<_>>()
        {
            let mut hidden = journal.masker(step.supervisor_id).masked_step(step)?;
            hidden.unmasked.take_if(|_| run.finished_at.is_some());
            match rows.iter_mut().find(|(earlier, _)| earlier.id == step.id) {
                Some((earlier, _)) => *earlier = hidden,
                None => rows.push((hidden, *is_new)),
            }
            run.steps += i32::from(*is_new && limits::counts_toward_limits(step));
            if step.finished_at.is_some() {
                run.input_tokens += step.input_tokens;
                run.output_tokens += step.output_tokens;
                run.cost = step.cost.map(|cost| cost + run.cost.unwrap_or_default()).or(run.cost);
                run.estimated_cost += step.cost.filter(|_| step.is_estimated).unwrap_or_default();
            }
            let notice = notices::of_step(step).filter(|_| run.finished_at.is_none());
            let is_error = notice.is_some() && step.finished_at.is_some();
            notice.into_iter().for_each(|notice| run.notice = notice);
            tx.record("step", &News::of_step(run, step, is_error));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let (new, known): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, is_new)| *is_new);
        bulk::insert_all(tx, new.into_iter().map(|(step, _)| step.into_active_model()).collect()).await?;
        for (step, _) in known {
            db::update(tx, &step).await?;
        }
        run.sealed |= journal.steps().is_sealed;
        store_progress(tx, run).await
    }
}

impl Journal {
    pub async fn load(app: &App, rules: std::sync::Arc<RuleBook>, mut run: run::Model) -> Result<Self> {
        let mut stored = steps_of(&app.db, run.id).await?;
        masking::unmask(&app.digest_key, &mut run, &mut stored)?;
        let steps = Steps {
            next_position: stored.last().map_or(0, |last| last.position + 1),
            stored: stored.into_iter().map(|step| (step.key.clone(), step)).collect(),
            ..Steps::default()
        };
        let signals = watch::Sender::new(Signals { nudges: run.nudges, ..Signals::default() });
        Ok(Self {
            app: app.clone(),
            run,
            rules,
            taken_at: app.clock.now(),
            steps: Mutex::new(steps),
            writing: sync::Mutex::default(),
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
    pub async fn lock_active_run(&self) -> Flow<LockedRun<'_>> {
        let locked = self.lock_run().await?;
        if locked.run.finished_at.is_none() {
            return Ok(locked);
        }
        locked.commit().await?;
        Err(Stop::Abandoned)
    }

    async fn lock_run(&self) -> Flow<LockedRun<'_>> {
        let _writing = self.writing.lock().await;
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        let mut run: run::Model = db::lock(&tx, self.run.id).await?;
        if (run.turn, run.attempt) != (self.run.turn, self.run.attempt) {
            return Err(Stop::Abandoned);
        }
        if run.finished_at.is_none() {
            run.working_ms = self.run.working_ms
                + i64::try_from(tx.now.since(self.taken_at).as_millis()).unwrap_or_default();
        }
        let staged = self.steps().staged.clone();
        let mut locked = LockedRun { tx, run, journal: self, written: staged.len(), _writing };
        locked.write(&staged).await?;
        Ok(locked)
    }

    /// Stores the staged steps. Fails if the run has ended or another driver has taken it over, so that neither goes
    /// on to a call.
    pub async fn flush(&self) -> Flow<()> {
        Ok(self.lock_active_run().await?.commit().await?)
    }

    pub fn has_staged(&self) -> bool {
        !self.steps().staged.is_empty()
    }

    pub fn stage(&self, step: &mut Step) {
        let staged = self.remember(step, false);
        self.steps().staged.push(staged);
    }

    /// Stages the outcome of a call, and its report to the pipeline.
    pub fn stage_outcome(&self, step: &mut Step) {
        let staged = self.remember(step, true);
        self.steps().staged.push(staged);
        self.report_later([step.clone()]);
    }

    pub fn report_later(&self, steps: impl IntoIterator<Item = Step>) {
        self.steps().unreported.extend(steps);
    }

    pub fn take_unreported(&self) -> Vec<Step> {
        std::mem::take(&mut self.steps().unreported)
    }

    /// Whether any agent of the run may have its messages and results kept.
    pub fn captures_content(&self) -> bool {
        self.rules.captures_within(Some(self.run.supervisor_id))
    }

    pub fn is_sealed(&self) -> bool {
        self.run.sealed || self.steps().is_sealed
    }

    /// Has the run marked as sealed along with its next steps.
    pub fn seal(&self) {
        self.steps().is_sealed = true;
    }

    fn remember(&self, step: &mut Step, is_outcome: bool) -> Staged {
        step.finished_at = (!step.status.is_open()).then(|| self.app.clock.now());
        step.error = step.error.as_deref().map(validate::storable_text);
        let mut steps = self.steps();
        steps.admitted.remove(&step.key);
        let is_new = steps.stored.insert(step.key.clone(), step.clone()).is_none();
        Staged { step: step.clone(), is_new, is_outcome }
    }

    /// Stores the step in the given transaction, and commits that.
    pub async fn write_in(&self, mut locked: LockedRun<'_>, step: &mut Step) -> Flow<()> {
        locked.write(&[self.remember(step, false)]).await?;
        Ok(locked.commit().await?)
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
