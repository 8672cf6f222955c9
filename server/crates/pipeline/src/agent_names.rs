//! Caches the names of agents known to exist, for matching external alerts to agents. Agents are never deleted, so
//! no entry goes stale.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use parking_lot::{Mutex, MutexGuard};
use watchbill_base::{auth::Caller, error::Result};
use watchbill_fleet::agents;

#[derive(Default)]
pub(super) struct AgentNameCache(Mutex<HashSet<String>>);

impl AgentNameCache {
    fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock()
    }

    /// Returns the names of the agents that exist and that the caller may act for. An external alert never registers
    /// an agent, because that would take the name away from the agent's own token.
    pub async fn permitted_agents(&self, caller: &Caller, names: &[&str]) -> Result<BTreeSet<String>> {
        let speaks_for_all =
            caller.scope.is_none() && caller.bound_agent().is_none() && caller.fleet_token().is_none();
        if speaks_for_all && names.iter().all(|name| self.names().contains(*name)) {
            return Ok(names.iter().map(|name| (*name).to_owned()).collect());
        }
        let found = agents::authorizations(caller, &caller.app.db, names).await?;
        self.names().extend(found.iter().map(|(name, _)| name.clone()));
        let mut authorizations: BTreeMap<_, _> =
            caller.bound_agent().map(|name| (name.to_owned(), Ok(()))).into_iter().collect();
        authorizations.extend(found);
        Ok(authorizations
            .into_iter()
            .filter_map(|(name, authorization)| authorization.ok().map(|()| name))
            .collect())
    }
}
