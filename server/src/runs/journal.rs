//! A run's steps, as the one driver that holds the run sees and writes them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use watchbill_entity::{
    Id, JsonText, Timestamp, run,
    run_step::{self, Model as Step, StepKind, StepStatus},
};

use super::{
    flow::{Flow, Place, Stop, is_under},
    limits,
    masking::{self, Masker},
    notices,
    updates::News,
};
use crate::{
    app::App,
    bulk,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    policies::RuleBook,
    validate,
};

pub async fn steps_of(db: &impl ConnectionTrait, run_id: Id) -> Result<Vec<Step>> {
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

/// What the branches of a run must hear of while they work.
#[derive(Default)]
pub struct Signals {
    pub nudges: i32,
    /// Why none may go on.
    pub stop: Option<Stop>,
    /// The keys under which none may go on.
    pub abandoned: Vec<String>,
}

impl Signals {
    fn stop_for(&self, place: &Place) -> Option<Stop> {
        let is_abandoned = self.abandoned.iter().any(|key| is_under(&place.key, key));
        self.stop.clone().or(is_abandoned.then_some(Stop::Abandoned))
    }
}

#[derive(Default)]
struct Steps {
    stored: HashMap<String, Step>,
    /// Within the limits, and not yet written.
    admitted: HashMap<String, Step>,
    next_position: i32,
}

pub struct Journal {
    app: App,
    /// As it was when this driver took it.
    pub run: run::Model,
    taken_at: Timestamp,
    rules: std::sync::Arc<RuleBook>,
    steps: Mutex<Steps>,
    pub signals: watch::Sender<Signals>,
}

/// A transaction that holds the run, which is still this driver's.
pub struct Entry {
    pub tx: Tx,
    pub run: run::Model,
}

impl Journal {
    pub async fn load(app: &App, rules: std::sync::Arc<RuleBook>, mut run: run::Model) -> Result<Self> {
        let mut stored = steps_of(&app.db, run.id).await?;
        masking::reveal(&app.digest_key, &mut run, &mut stored)?;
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

    pub fn masker(&self, supervisor_id: Id) -> Masker<'_> {
        Masker::new(&self.rules, &self.app.digest_key, supervisor_id)
    }

    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, place: &Place) -> Option<Step> {
        self.steps().stored.get(&place.key).cloned()
    }

    /// In the order in which they began.
    pub fn select(&self, wanted: impl Fn(&Step) -> bool) -> Vec<Step> {
        let mut found: Vec<Step> =
            self.steps().stored.values().filter(|step| wanted(step)).cloned().collect();
        found.sort_by_key(|step| step.position);
        found
    }

    /// A step that has not been written.
    pub fn draft(&self, place: &Place, kind: StepKind, name: &str) -> Step {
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
            name: validate::remark(name),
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

    /// When its time is up, if it works on from now.
    pub fn deadline(&self) -> Timestamp {
        let allowed = Duration::from_secs(self.run.settings.limits.max_seconds.into());
        self.taken_at + allowed.saturating_sub(Duration::from_millis(self.run.working_ms.unsigned_abs()))
    }

    /// Refuses to let anything new begin at a place whose result is no longer wanted.
    pub fn proceed(&self, place: &Place) -> Flow<()> {
        let late = || {
            (self.app.clock.now() >= self.deadline()).then(|| limits::out_of_time(&self.run.settings.limits))
        };
        self.signals.borrow().stop_for(place).or_else(late).map_or(Ok(()), Err)
    }

    /// Ends when [`Self::proceed`] would refuse.
    pub async fn interruption(&self, place: &Place) -> Stop {
        let mut signals = self.signals.subscribe();
        let heard = signals.wait_for(|signals| signals.stop_for(place).is_some()).await;
        heard.ok().and_then(|signals| signals.stop_for(place)).unwrap_or(Stop::Abandoned)
    }

    /// Counts a new step against the limits, before any branch can count another.
    pub fn admit(&self, place: &Place, step: &Step) -> Flow<()> {
        self.proceed(place)?;
        let mut steps = self.steps();
        let earlier =
            steps.stored.values().chain(steps.admitted.values()).filter(|each| each.key != step.key);
        limits::check(&self.run.settings.limits, earlier, step, place.depth())?;
        steps.admitted.insert(step.key.clone(), step.clone());
        Ok(())
    }

    /// Fails once the run has ended, or another driver has taken it.
    pub async fn open(&self) -> Flow<Entry> {
        Some(self.hold().await?).filter(|entry| entry.run.finished_at.is_none()).ok_or(Stop::Abandoned)
    }

    async fn hold(&self) -> Flow<Entry> {
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        let mut run: run::Model = db::lock(&tx, self.run.id).await?;
        if (run.turn, run.attempt) != (self.run.turn, self.run.attempt) {
            return Err(Stop::Abandoned);
        }
        if run.finished_at.is_none() {
            run.working_ms = self.run.working_ms
                + i64::try_from(tx.now.since(self.taken_at).as_millis()).unwrap_or_default();
        }
        Ok(Entry { tx, run })
    }

    pub async fn write(&self, step: &mut Step) -> Flow<()> {
        self.write_in(self.open().await?, step).await
    }

    /// Writes how a call went, even if the run has ended meanwhile: the call did happen.
    pub async fn write_outcome(&self, step: &mut Step) -> Flow<()> {
        self.write_in(self.hold().await?, step).await
    }

    /// Of the entry's run, it stores only what [`store_progress`] does.
    pub async fn write_in(&self, Entry { tx, mut run }: Entry, step: &mut Step) -> Flow<()> {
        step.finished_at = (!step.status.is_open()).then_some(tx.now);
        step.error = step.error.as_deref().map(validate::remark);
        let is_new = !self.steps().stored.contains_key(&step.key);
        let mut hidden = self.masker(step.supervisor_id).hidden_step(step)?;
        hidden.unmasked.take_if(|_| run.finished_at.is_some());
        if is_new {
            db::insert(&tx, &hidden).await?
        } else {
            db::update(&tx, &hidden).await?
        }
        run.steps += i32::from(is_new && limits::counts(step));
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

/// What a step can change of its run. Writing the whole row would write its indexes too.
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
