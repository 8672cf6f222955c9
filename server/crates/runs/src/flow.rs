//! Control flow for a run's work: where in the journal a piece of work belongs, and the ways in which it can stop
//! early.

use sea_orm::DbErr;
use watchbill_base::error::Error;
use watchbill_entity::{
    RunStepId, SupervisorId,
    run::{EndReason, Ending},
    run_step::Model as Step,
};

pub type Flow<T> = Result<T, Stop>;

/// Why work stopped without a result. When several branches stop, the variant latest in this list wins.
#[derive(Clone, Debug)]
pub enum Stop {
    /// The work is waiting for a person or an external agent.
    Waiting,
    /// The work's result is no longer wanted.
    Abandoned,
    Ended(Ending),
    /// The server could not continue. The run will be retried.
    Interrupted(Error),
}

impl Stop {
    pub fn ended(reason: EndReason, message: impl Into<String>) -> Self {
        Self::Ended(ending(reason, message))
    }

    pub fn priority(&self) -> u8 {
        match self {
            Self::Waiting => 0,
            Self::Abandoned => 1,
            Self::Ended(ending) => 2 + u8::from(ending.reason.is_fatal()),
            Self::Interrupted(_) => 4,
        }
    }
}

pub fn ending(reason: EndReason, message: impl Into<String>) -> Ending {
    Ending { reason, message: message.into(), reply: None }
}

/// Returns a non-fatal ending as a value, so that it stops only the work that produced it. Every other stop
/// propagates.
pub fn catch_non_fatal<T>(flow: Flow<T>) -> Flow<Result<T, Ending>> {
    match flow {
        Err(Stop::Ended(ending)) if !ending.reason.is_fatal() => Ok(Err(ending)),
        flow => flow.map(Ok),
    }
}

/// A refusal ends the run as not set up, since it means that something the run needs was changed or removed. Any
/// other error is retried.
impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        if error.is_refusal() {
            Self::ended(EndReason::NotSetUp, error.message)
        } else {
            Self::Interrupted(error)
        }
    }
}

impl From<DbErr> for Stop {
    fn from(error: DbErr) -> Self {
        Self::Interrupted(error.into())
    }
}

/// Where a step belongs in a run: its journal key, its parent dispatch, and the agent at work.
#[derive(Clone, Default)]
pub struct StepLocation {
    /// Identifies the step on replay. Keys are stored, so the way that they are built must not change.
    pub key: String,
    pub parent_id: Option<RunStepId>,
    /// The chain of delegation, from the top supervisor down to the current delegate.
    pub agent_path: Vec<String>,
    /// The name of the agent at work, under the supervisor `supervisor_id`.
    pub agent: String,
    pub supervisor_id: Option<SupervisorId>,
}

impl StepLocation {
    pub fn at(&self, slot: impl std::fmt::Display) -> Self {
        Self { key: format!("{}/{slot}", self.key), ..self.clone() }
    }

    /// The location for the work of a dispatch's delegate, whose events are attributed to `agent`.
    pub fn inside(&self, dispatch: &Step, agent: &str) -> Self {
        let agent_path = self.agent_path.iter().chain([&dispatch.name]).cloned().collect();
        Self { parent_id: Some(dispatch.id), agent_path, agent: agent.to_owned(), ..self.clone() }
    }

    /// How many dispatches enclose this location.
    pub fn depth(&self) -> usize {
        self.agent_path.len().saturating_sub(1)
    }
}

pub fn is_under(key: &str, ancestor: &str) -> bool {
    key.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('/'))
}
