//! Where a piece of a run's work stands, and the ways in which it can stop short.

use sea_orm::DbErr;
use watchbill_entity::{
    Id,
    run::{EndReason, Ending},
    run_step::Model as Step,
};

use crate::error::Error;

pub type Flow<T> = Result<T, Stop>;

/// Of several branches that stop, the one latest in this list speaks for all.
#[derive(Clone, Debug)]
pub enum Stop {
    /// For a person or an external agent.
    Waiting,
    /// Nobody wants its result any more.
    Abandoned,
    Ended(Ending),
    /// The server could not go on. The run is taken up again.
    Interrupted(Error),
}

impl Stop {
    pub fn ended(reason: EndReason, message: impl Into<String>) -> Self {
        Self::Ended(ending(reason, message))
    }

    pub fn weight(&self) -> u8 {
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

/// Hands back an ending that only concerns the work which gave it.
pub fn contained<T>(flow: Flow<T>) -> Flow<Result<T, Ending>> {
    match flow {
        Err(Stop::Ended(ending)) if !ending.reason.is_fatal() => Ok(Err(ending)),
        flow => flow.map(Ok),
    }
}

/// A refusal means that something the run needs has been changed or removed.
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

#[derive(Clone, Default)]
pub struct Place {
    /// Stored with each step, so the way that keys are made must not change.
    pub key: String,
    pub parent_id: Option<Id>,
    /// Who handed the work down to whom.
    pub agent_path: Vec<String>,
    /// Who is at work, and under which supervisor.
    pub agent: String,
    pub supervisor_id: Option<Id>,
}

impl Place {
    pub fn at(&self, slot: impl std::fmt::Display) -> Self {
        Self { key: format!("{}/{slot}", self.key), ..self.clone() }
    }

    /// Where the delegate of a dispatch works. `agent` is the one that its events belong to.
    pub fn inside(&self, dispatch: &Step, agent: &str) -> Self {
        let agent_path = self.agent_path.iter().chain([&dispatch.name]).cloned().collect();
        Self { parent_id: Some(dispatch.id), agent_path, agent: agent.to_owned(), ..self.clone() }
    }

    /// How many dispatches it lies inside.
    pub fn depth(&self) -> usize {
        self.agent_path.len().saturating_sub(1)
    }
}

pub fn is_under(key: &str, ancestor: &str) -> bool {
    key.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('/'))
}
