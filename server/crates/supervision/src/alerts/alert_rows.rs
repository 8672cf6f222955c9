//! Stores the individual alerts of each group, keeping only the latest.

use sea_orm::{EntityTrait, IntoActiveModel};
use watchbill_base::{
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{AgentId, AlertId, Id, JsonText, alert, alert_group};

use super::NewAlert;

/// A group keeps this many of its latest alerts, which bounds its size during an alert storm.
const MAX_ALERTS: usize = 100;

/// Alert rows to insert and delete, collected so that `save` can write them in bulk.
#[derive(Default)]
pub(super) struct AlertRows {
    new: Vec<alert::ActiveModel>,
    dropped: Vec<AlertId>,
}

impl AlertRows {
    /// Appends alerts, each paired with its agent's id, and drops the group's oldest beyond `MAX_ALERTS`.
    pub fn add(
        &mut self,
        tx: &Tx,
        group: &mut alert_group::Model,
        mut alerts: Vec<(Option<AgentId>, NewAlert)>,
    ) {
        for (agent_id, new) in alerts.drain(alerts.len().saturating_sub(MAX_ALERTS)..) {
            let alert = alert::Model {
                id: Id::generate(),
                group_id: group.id,
                agent_id,
                severity: new.severity,
                summary: new.summary,
                labels: JsonText(new.labels),
                policy_id: new.policy_id,
                conversation: new.conversation,
                event_number: new.event_number,
                created_at: tx.now,
            };
            group.alert_ids.push(alert.id);
            self.new.push(alert.into_active_model());
        }
        let excess = group.alert_ids.len().saturating_sub(MAX_ALERTS);
        self.dropped.extend(group.alert_ids.drain(..excess));
    }

    pub async fn save(self, tx: &Tx) -> Result<()> {
        bulk::insert_all(tx, self.new).await?;
        db::delete_in(tx, alert::Entity::delete_many(), alert::Column::Id, &self.dropped).await
    }
}
