//! Looking back over stored events: backtests, and each policy's evaluation log.

mod conversations;
pub mod graphql;
pub mod log;
mod run;

use std::{collections::BTreeMap, sync::Arc};

use async_graphql::InputObject;
use governor::Quota;
pub use run::{BacktestRun, EventRange};
use serde::Deserialize;
use tokio::sync::Semaphore;
use watchbill_base::{
    app::App,
    auth::{Caller, Credential, Permission},
    error::{Error, Kind, Result},
    rate::Limiter,
};
use watchbill_entity::{PolicyId, SupervisorId, TeamId, Timestamp, assignment::Selector};
use watchbill_pipeline::Pipeline;
use watchbill_policy::backtest::Backtest;
use watchbill_supervision::policies;

/// The most samples that a caller may ask for. A report is held in memory, and each sample quotes its event.
pub const MAX_SAMPLES: u32 = 10_000;

/// What to backtest, and over which events. With no range it is all that are stored.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct BacktestInput {
    /// An unsaved document. It is compared with the saved policy of the same name.
    pub source: Option<String>,
    /// A saved policy, instead of `source`.
    pub policy_id: Option<PolicyId>,
    /// Only the agents that are now in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only events of agents that were then in this team.
    pub team_id: Option<TeamId>,
    /// Only events of agents that then had all of these labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// The earliest `at`. Windows reach back before it; cooldowns do not.
    pub from: Option<Timestamp>,
    /// The latest `at`.
    pub to: Option<Timestamp>,
    /// How many matches to give as samples, and how many differences. The default is 10, and the most is 10,000.
    pub samples: Option<u32>,
}

/// Starts backtests, and keeps them out of the way of live traffic.
#[derive(Clone)]
pub struct Backtests {
    app: App,
    pipeline: Pipeline,
    limiter: Arc<Limiter<Credential>>,
    /// Lets only one backtest take a step at a time, so that together they use one core and one connection.
    step_lock: Arc<Semaphore>,
}

impl Backtests {
    pub fn new(app: &App, pipeline: Pipeline) -> Self {
        let quota = Quota::per_second(app.config.limits.backtests_per_second);
        let limiter = Arc::new(Limiter::new("backtests (limits.backtests_per_second)", quota, &app.clock));
        Self { app: app.clone(), pipeline, limiter, step_lock: Arc::new(Semaphore::new(1)) }
    }

    /// Starts a backtest for a caller. Needs the operator role, because the report's samples quote tool arguments.
    pub async fn start(&self, caller: &Caller, input: BacktestInput) -> Result<BacktestRun> {
        let subtree = caller.subtree(Permission::Operate, input.supervisor_id).await?;
        self.admit(caller)?;
        if input.from.zip(input.to).is_some_and(|(from, to)| from > to) {
            return Err(Error::invalid("to", "must not be before `from`"));
        }
        if input.samples.is_some_and(|count| count > MAX_SAMPLES) {
            return Err(Error::invalid("samples", format!("must be at most {MAX_SAMPLES}")));
        }
        let is_saved = input.policy_id.is_some();
        let draft = policies::load_or_parse(caller, input.policy_id, input.source).await?;
        draft.check_can_backtest().map_err(|fault| Error::new(Kind::Invalid, fault))?;
        let in_force = match policies::named(&caller.app.db, &draft.name).await?.filter(|_| !is_saved) {
            None => None,
            Some(saved) => match policies::get(caller, saved.id).await {
                Err(error) if error.kind == Kind::Forbidden => None,
                saved => Some(policies::compile_stored(&saved?.source)?),
            },
        };
        let in_force = in_force.filter(|saved| saved.policy_type == draft.policy_type);
        let selector = Selector { team_id: input.team_id, labels: input.labels.unwrap_or_default() };
        let range = EventRange { parts: vec![(subtree, selector)], from: input.from, to: input.to };
        let mut backtest = Backtest::new(draft, in_force);
        if let Some(count) = input.samples {
            backtest.keep_samples(count.into());
        }
        self.run(backtest, range).await
    }

    pub fn admit(&self, caller: &Caller) -> Result<()> {
        self.limiter.admit(&caller.credential)
    }

    /// Starts a backtest without checking any permission or rate limit.
    pub async fn run(&self, backtest: Backtest, range: EventRange) -> Result<BacktestRun> {
        BacktestRun::new(self.app.clone(), &self.pipeline, self.step_lock.clone(), backtest, range).await
    }
}
