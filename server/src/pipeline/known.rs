//! Which of the agents that a monitor names exist. None is ever deleted, so a name that was found once holds.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{auth::Caller, error::Result, fleet::agents};

#[derive(Default)]
pub(super) struct Known(Mutex<HashSet<String>>);

impl Known {
    fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that exist and that the caller speaks for. A monitor registers none, or it would take the name from the agent's own token.
    pub async fn own_agents(&self, caller: &Caller, names: &[&str]) -> Result<BTreeSet<String>> {
        let speaks_for_all =
            caller.scope.is_none() && caller.bound_agent().is_none() && caller.fleet_token().is_none();
        if speaks_for_all && names.iter().all(|name| self.names().contains(*name)) {
            return Ok(names.iter().map(|name| (*name).to_owned()).collect());
        }
        let found = agents::voices(caller, &caller.db, names).await?;
        self.names().extend(found.iter().map(|(name, _)| name.clone()));
        let mut voices: BTreeMap<_, _> =
            caller.bound_agent().map(|name| (name.to_owned(), Ok(()))).into_iter().collect();
        voices.extend(found);
        Ok(voices.into_iter().filter_map(|(name, voice)| voice.ok().map(|()| name)).collect())
    }
}
