//! Caps how many differently named alerts one agent can have open. The rest are counted in one group that says so.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use watchbill_base::{db::Tx, error::Result};
use watchbill_entity::{AgentId, firing::Column};
use watchbill_policy::Alert;

use super::still_firing;

const TOO_MANY_ALERTS: &str = "too_many_alerts";

/// The names of the alerts that each agent has reported and that are still firing.
#[derive(Default)]
pub(super) struct OpenNames(HashMap<AgentId, HashSet<String>>);

impl OpenNames {
    /// Returns the alert to raise in place of this one, if the agent has no room for another name.
    pub async fn overflow(&mut self, tx: &Tx, agent_id: AgentId, alert: &Alert) -> Result<Option<Alert>> {
        let names = match self.0.entry(agent_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let reported = still_firing()
                    .filter(Column::SubjectId.eq(agent_id))
                    .filter(Column::ReportedAt.is_not_null());
                let names: Vec<String> =
                    reported.select_only().column(Column::Name).distinct().into_tuple().all(tx).await?;
                place.insert(names.into_iter().filter(|name| name != TOO_MANY_ALERTS).collect())
            }
        };
        let limit = tx.config.limits.open_alerts_per_agent;
        if names.len() < limit || names.contains(&alert.name) {
            names.insert(alert.name.clone());
            return Ok(None);
        }
        Ok(Some(Alert {
            name: TOO_MANY_ALERTS.to_owned(),
            severity: alert.severity,
            summary: Some(format!(
                "It has {limit} different alerts open (limits.open_alerts_per_agent), so further ones are counted \
                 here. The latest is {}.",
                alert.name
            )),
            labels: Default::default(),
            resolved: false,
        }))
    }

    /// Call when one of the agent's alerts may have ended.
    pub fn forget(&mut self, agent_id: AgentId) {
        self.0.remove(&agent_id);
    }
}
