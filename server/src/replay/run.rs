//! One backtest over stored events, a few hundred at a step. Dropping it cancels it.

use std::{collections::HashMap, sync::Arc};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, sea_query::Condition};
use tokio::sync::Semaphore;
use watchbill_entity::{
    Id, Timestamp, agent,
    assignment::Selector,
    event::{self, Column},
    heartbeat_hour,
};
use watchbill_policy::{
    Record,
    backtest::{Backtest, Report},
};

use crate::{
    app::App,
    auth::Subtree,
    error::{Error, Result},
    journal::{self, ROWS_PER_READ, Reader},
};

/// Which events to judge: those of any of the parts, between two times.
pub struct Span {
    pub parts: Vec<(Subtree, Selector)>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

pub struct Run {
    app: App,
    turn: Arc<Semaphore>,
    /// Lent to another thread during a step.
    replay: Option<Replay>,
    reader: Reader,
    /// The next step's records, read while the last were judged.
    ahead: Option<Vec<Record>>,
    wanted: Condition,
    first: i64,
    done: i64,
    last: i64,
    lacks_heartbeats: bool,
}

struct Replay {
    backtest: Backtest,
    span: Span,
    /// For each agent's name, the places of the span's parts that it lies in.
    parts: HashMap<String, Vec<usize>>,
}

impl Run {
    pub(super) async fn new(app: App, turn: Arc<Semaphore>, backtest: Backtest, span: Span) -> Result<Self> {
        let last = journal::last_seq(&app.db).await?;
        let mut parts: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, (subtree, _)) in span.parts.iter().enumerate() {
            let members =
                agent::Entity::find().select_only().filter(subtree.holds(agent::Column::SupervisorId));
            for name in members.column(agent::Column::Name).into_tuple::<String>().all(&app.db).await? {
                parts.entry(name).or_default().push(place);
            }
        }
        let floor = span.from.map(|from| from - backtest.reach());
        let first = match floor {
            Some(floor) => journal::seq_before(&app.db, floor).await?.min(last),
            None => 0,
        };
        // With a condition on agents the database might go by their index, and read each one's
        // whole history at every step. So only the replay leaves agents out.
        let wanted = Condition::all().add_option(floor.map(|floor| Column::At.gte(floor)));
        let rolled_up = heartbeat_hour::Entity::find()
            .filter(heartbeat_hour::Column::Hour.gte(floor.map_or(i64::MIN, heartbeat_hour::of)));
        let lacks_heartbeats = rolled_up.one(&app.db).await?.is_some();
        let replay = Some(Replay { backtest, span, parts });
        Ok(Self {
            app,
            turn,
            replay,
            reader: Reader::default(),
            ahead: None,
            wanted,
            first,
            done: first,
            last,
            lacks_heartbeats,
        })
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        if self.is_done() { 1.0 } else { (self.done - self.first) as f64 / (self.last - self.first) as f64 }
    }

    pub fn is_done(&self) -> bool {
        self.done >= self.last
    }

    pub async fn step(&mut self) -> Result<()> {
        if self.app.stopping.is_cancelled() {
            return Err(Error::unavailable("the server is stopping; try again"));
        }
        let turn = self.turn.clone().acquire_owned().await.map_err(Error::internal)?;
        let records = match self.ahead.take() {
            Some(records) => records,
            None => self.read_after(self.done).await?,
        };
        let until = self.step_end(self.done);
        let mut replay = self.replay.take().ok_or_else(interrupted)?;
        let work = tokio::task::spawn_blocking(move || {
            records.iter().for_each(|record| replay.take(record));
            drop(turn);
            replay
        });
        self.ahead = Some(self.read_after(until).await?);
        (self.replay, self.done) = (Some(work.await.map_err(Error::internal)?), until);
        Ok(())
    }

    fn step_end(&self, after: i64) -> i64 {
        self.last.min(after + ROWS_PER_READ.cast_signed())
    }

    async fn read_after(&mut self, after: i64) -> Result<Vec<Record>> {
        let next = event::Entity::find()
            .filter(Column::Seq.between(after + 1, self.step_end(after)))
            .filter(self.wanted.clone());
        self.reader.records(&self.app.db, next.order_by_asc(Column::Seq)).await
    }

    /// The findings so far.
    pub fn report(&self) -> Result<Report> {
        let mut report = self.replay.as_ref().ok_or_else(interrupted)?.backtest.report();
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
        let (at, then) = (Timestamp::from(record.at()), &record.surroundings);
        let team_id = then.team.as_ref().and_then(|team| team.id.parse::<Id>().ok());
        let selected =
            places.iter().any(|place| self.span.parts[*place].1.selects(team_id, &then.agent.labels));
        if selected && self.span.from.is_none_or(|from| at >= from) && self.span.to.is_none_or(|to| at <= to)
        {
            self.backtest.judge(record);
        } else {
            self.backtest.remember(record);
        }
    }
}
