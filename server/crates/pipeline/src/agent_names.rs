//! Caches the names of agents known to exist, for matching external alerts to agents. It is emptied when credentials
//! change, as they do when an agent is renamed or deleted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use parking_lot::{Mutex, MutexGuard};
use watchbill_base::{app::App, auth::Caller, error::Result};
use watchbill_fleet::agents;

#[derive(Default)]
pub(super) struct AgentNameCache {
    names: Mutex<HashSet<String>>,
    changes: Mutex<Option<tokio::sync::watch::Receiver<()>>>,
}

impl AgentNameCache {
    fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        self.names.lock()
    }

    fn forget_if_stale(&self, app: &App) {
        let mut changes = self.changes.lock();
        let changes = changes.get_or_insert_with(|| app.db.wakers.credentials.subscribe());
        if changes.borrow_and_update().has_changed() {
            self.names().clear();
        }
    }

    /// Returns the names of the agents that exist and that the caller may act for. An external alert never registers
    /// an agent, because that would take the name away from the agent's own token.
    pub async fn permitted_agents(&self, caller: &Caller, names: &[&str]) -> Result<BTreeSet<String>> {
        self.forget_if_stale(&caller.app);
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
