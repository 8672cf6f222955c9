//! Runs one backtest over stored events, a few hundred per step. Dropping the run cancels it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use tokio::sync::Semaphore;
use watchbill_base::{
    app::App,
    auth::Subtree,
    error::{Error, Result},
};
use watchbill_entity::{AgentId, JsonText, TeamId, Timestamp, agent, assignment::Selector, heartbeat_hour};
use watchbill_pipeline::{
    Pipeline,
    event_store::{self, Events, ROWS_PER_READ, RecordReader},
};
use watchbill_policy::{
    Record,
    backtest::{Backtest, Report},
};

use super::conversations::{self, LOGS_PER_STEP};

/// The events to judge: those of agents that any of `parts` selects, between two times.
pub struct EventRange {
    pub parts: Vec<(Subtree, Selector)>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

pub struct BacktestRun {
    app: App,
    step_lock: Arc<Semaphore>,
    /// `None` during a step, while a blocking thread owns it.
    replay: Option<Replay>,
    reader: RecordReader,
    /// The next step's records, read while the previous step's were being judged.
    prefetched: Option<Vec<Record>>,
    events: Events,
    first: i64,
    done: i64,
    last: i64,
    /// The imported conversations that are still to be judged, after the events. The next is the last.
    logs: Vec<(String, AgentId)>,
    log_count: usize,
    lacks_heartbeats: bool,
}

struct Replay {
    backtest: Backtest,
    range: EventRange,
    /// For each agent's name, the indexes of the `range.parts` whose subtree contains the agent.
    parts: HashMap<String, Vec<usize>>,
}

impl BacktestRun {
    pub(super) async fn new(
        app: App,
        pipeline: &Pipeline,
        step_lock: Arc<Semaphore>,
        mut backtest: Backtest,
        range: EventRange,
    ) -> Result<Self> {
        let last = event_store::last_seq(&app.db).await?;
        let mut parts: HashMap<String, Vec<usize>> = HashMap::new();
        let mut names = HashMap::new();
        // A chat log does not say what its agent's team and labels were, so it is selected by those of today.
        let mut selected_today = HashSet::new();
        for (place, (subtree, selector)) in range.parts.iter().enumerate() {
            use agent::Column::{Id, Labels, Name, SupervisorId, TeamId};
            let members = agent::Entity::find().select_only().filter(subtree.holds(SupervisorId));
            let members: Vec<(AgentId, String, _, JsonText<BTreeMap<_, _>>)> =
                members.columns([Id, Name, TeamId, Labels]).into_tuple().all(&app.db).await?;
            for (id, name, team_id, labels) in members {
                selected_today.extend(selector.selects(team_id, &labels).then_some(id));
                parts.entry(name.clone()).or_default().push(place);
                names.insert(id, name);
            }
        }
        if backtest.reads_conversation() {
            pipeline.save_conversations(&app, None).await;
        }
        if backtest.reads_risk() {
            let model = pipeline.risk_models.current(&app.db).await?.before_call.clone();
            backtest.risk_model = model.map(|model| model as _);
        }
        conversations::load_outcomes(&app, &names, range.from, backtest.outcomes()).await?;
        let logs = conversations::imported(&app, &selected_today, range.from, range.to).await?;
        let floor = range.from.map(|from| from - backtest.lookback());
        let first = match floor {
            Some(floor) => event_store::seq_before(&app.db, floor).await?.min(last),
            None => 0,
        };
        // Agents are filtered in memory. Given a condition on agents, the database might use their index and read
        // each agent's whole history at every step.
        let earliest = floor.filter(|_| !backtest.reads_conversation());
        let events = Events::of_all_agents().apply_if(earliest, |events, floor| events.happened(floor..));
        let rolled_up = heartbeat_hour::Entity::find()
            .filter(heartbeat_hour::Column::Hour.gte(floor.map_or(i64::MIN, heartbeat_hour::of)));
        let lacks_heartbeats = rolled_up.one(&app.db).await?.is_some();
        let replay = Some(Replay { backtest, range, parts });
        Ok(Self {
            app,
            step_lock,
            replay,
            reader: RecordReader::under_present_names(names),
            prefetched: None,
            events,
            first,
            done: first,
            last,
            log_count: logs.len(),
            logs,
            lacks_heartbeats,
        })
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        let work = |events: i64, logs: usize| {
            events as f64 / ROWS_PER_READ as f64 + logs as f64 / LOGS_PER_STEP as f64
        };
        let (left, all) =
            (work(self.last - self.done, self.logs.len()), work(self.last - self.first, self.log_count));
        if self.is_done() { 1.0 } else { 1.0 - left / all }
    }

    pub fn is_done(&self) -> bool {
        self.done >= self.last && self.logs.is_empty()
    }

    pub async fn step(&mut self) -> Result<()> {
        if self.app.stopping.is_cancelled() {
            return Err(Error::unavailable("the server is stopping; try again"));
        }
        let step_lock = self.step_lock.clone().acquire_owned().await.map_err(Error::internal)?;
        let mut replay = self.replay.take().ok_or_else(interrupted)?;
        let mut records = match self.prefetched.take() {
            Some(records) => records,
            None => self.read_after(self.done).await?,
        };
        records.retain(|record| replay.parts.contains_key(&record.event.agent));
        if replay.backtest.reads_conversation() {
            conversations::load_for(&self.app, &mut replay.backtest, &records).await?;
        }
        let due = if self.done < self.last { 0 } else { LOGS_PER_STEP };
        let keys = self.logs.split_off(self.logs.len().saturating_sub(due));
        let logs = conversations::load_logs(&self.app, keys.into_iter().rev()).await?;
        let until = self.step_end(self.done);
        let work = tokio::task::spawn_blocking(move || {
            records.iter().for_each(|record| replay.take(record));
            logs.iter().for_each(|log| replay.backtest.judge_log(log));
            drop(step_lock);
            replay
        });
        self.prefetched = Some(self.read_after(until).await?);
        self.replay = Some(work.await.map_err(Error::internal)?);
        self.done = until;
        Ok(())
    }

    fn step_end(&self, after: i64) -> i64 {
        self.last.min(after + ROWS_PER_READ.cast_signed())
    }

    async fn read_after(&mut self, after: i64) -> Result<Vec<Record>> {
        let next = self.events.clone().seqs(after + 1..=self.step_end(after));
        self.reader.records(&self.app.db, next.oldest_first()).await
    }

    /// The findings so far.
    pub fn report(&self) -> Result<Report> {
        let backtest = &self.replay.as_ref().ok_or_else(interrupted)?.backtest;
        let mut report = backtest.report();
        if backtest.reads_risk() {
            report.note += match backtest.risk_model {
                Some(_) => {
                    " Where no policy read the risk at the time, it is that of today's model, which may have learned from the same conversation."
                }
                None => " There is no model of risk, so `conversation.risk` is missing.",
            };
        }
        if self.lacks_heartbeats {
            report.note += " It leaves out plain heartbeats that have been rolled up (retention.heartbeats).";
        }
        Ok(report)
    }

    pub async fn finish(mut self) -> Result<Report> {
        while !self.is_done() {
            self.step().await?;
        }
        self.report()
    }
}

fn interrupted() -> Error {
    Error::internal("a backtest was used after a step of it had been dropped")
}

impl Replay {
    fn take(&mut self, record: &Record) {
        let Some(places) = self.parts.get(&record.event.agent) else { return };
        let at = Timestamp::from(record.at());
        let then = &record.surroundings;
        let team_id = then.team.as_ref().and_then(|team| team.id.parse::<TeamId>().ok());
        let selected =
            places.iter().any(|place| self.range.parts[*place].1.selects(team_id, &then.agent.labels));
        if selected
            && self.range.from.is_none_or(|from| at >= from)
            && self.range.to.is_none_or(|to| at <= to)
        {
            self.backtest.judge(record);
        } else {
            self.backtest.warm_up(record);
        }
    }
}
