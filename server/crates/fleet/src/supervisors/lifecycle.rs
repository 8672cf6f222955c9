//! Pausing, resuming and stopping supervisors.

use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    SupervisorId,
    supervisor::{
        self,
        SupervisorStatus::{self, Active, Failed, Paused, Terminated},
    },
};

use crate::coverage::{Affected, Coverage};

/// A job that tells features to end their work for a stopped supervisor.
#[derive(Serialize, Deserialize)]
pub struct SupervisorStopped {
    pub id: SupervisorId,
    pub by: String,
}

impl Job for SupervisorStopped {
    const KIND: JobKind = JobKind::SupervisorStopped;
}

#[derive(Clone, Copy)]
pub enum Transition {
    Pause,
    Resume,
    Stop,
}

impl Transition {
    /// Returns the statuses that the transition may start from, the status that it ends in, and its action in the
    /// feed.
    fn rule(self) -> (&'static [SupervisorStatus], SupervisorStatus, &'static str) {
        match self {
            Self::Pause => (&[Active], Paused, "paused"),
            Self::Resume => (&[Paused, Failed], Active, "resumed"),
            Self::Stop => (&[Active, Paused, Failed], Terminated, "stopped"),
        }
    }
}

pub async fn transition(
    caller: &Caller,
    id: SupervisorId,
    transition: Transition,
) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut supervisor = caller.supervisor(&tx, id).await?;
    let (from, to, action) = transition.rule();
    if to == Terminated {
        // Stopping needs scope over the parent, because it is permanent and switches off policies that were assigned
        // from above.
        caller.require_scope(&tx, supervisor.parent_id).await?;
        jobs::enqueue(&tx, SupervisorStopped { id, by: tx.actor.label.clone() }, tx.now).await?;
    }
    if !from.contains(&supervisor.status) {
        let message = format!("`{}` is {}, so it cannot be {action}", supervisor.name, supervisor.status);
        return Err(Error::conflict(message).with("status", supervisor.status));
    }
    supervisor.status = to;
    supervisor.updated_at = tx.now;
    let coverage = Coverage::of(&tx, Affected::Subtree(id)).await?;
    db::update(&tx, &supervisor).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    tx.record(action, &supervisor);
    tx.commit().await?;
    Ok(supervisor)
}
