use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id,
    supervisor::{
        self,
        SupervisorStatus::{self, Active, Failed, Paused, Terminated},
    },
};

use crate::{
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
    fleet::coverage::{Affected, Coverage},
    jobs::{self, Job},
};

/// Tells the features that work for a supervisor to end that work.
#[derive(Serialize, Deserialize)]
pub struct SupervisorStopped {
    pub id: Id,
    pub by: String,
}

impl Job for SupervisorStopped {
    const KIND: &'static str = "supervisor_stopped";
}

#[derive(Clone, Copy)]
pub enum Transition {
    Pause,
    Resume,
    Stop,
}

impl Transition {
    /// The states it starts from, the one it ends in, and what the feed calls it.
    fn rule(self) -> (&'static [SupervisorStatus], SupervisorStatus, &'static str) {
        match self {
            Self::Pause => (&[Active], Paused, "paused"),
            Self::Resume => (&[Paused, Failed], Active, "resumed"),
            Self::Stop => (&[Active, Paused, Failed], Terminated, "stopped"),
        }
    }
}

pub async fn transition(caller: &Caller, id: Id, transition: Transition) -> Result<supervisor::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let mut supervisor = caller.supervisor(&tx, id).await?;
    let (from, to, action) = transition.rule();
    if to == Terminated {
        // It cannot be undone, and would switch off for good whatever was assigned to it from above.
        caller.require_scope(&tx, supervisor.parent_id).await?;
        jobs::enqueue(&tx, SupervisorStopped { id, by: tx.actor.label.clone() }, tx.now).await?;
    }
    if !from.contains(&supervisor.status) {
        let message = format!("`{}` is {}, so it cannot be {action}", supervisor.name, supervisor.status);
        return Err(Error::conflict(message).with("status", supervisor.status));
    }
    (supervisor.status, supervisor.updated_at) = (to, tx.now);
    let coverage = Coverage::of(&tx, Affected::Subtree(id)).await?;
    db::update(&tx, &supervisor).await?;
    coverage.require_kept(caller, &tx).await?;
    tx.record(action, &supervisor);
    tx.commit().await?;
    Ok(supervisor)
}
