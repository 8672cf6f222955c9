//! Finds text that was derived from a conversation but does not name it: a model's suggestions, and a cycle's
//! candidates.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde_json::Value;
use watchbill_base::{
    db::{self, Db},
    error::Result,
};
use watchbill_entity::{AgentId, AlertGroupId, Timestamp, agent, alert_group, snapshot, task};
use watchbill_pipeline::event_store::Events;

const SUGGESTION: &str = "suggestion";

/// The suggestions that a model has made to some agents, and the digests of the snapshots that hold them.
#[derive(Default)]
pub(super) struct Suggestions {
    pub texts: Vec<String>,
    pub snapshots: Vec<String>,
}

impl Suggestions {
    pub async fn for_agents(db: &Db, agents: &[AgentId], since: Option<Timestamp>) -> Result<Self> {
        let mut found = Self::default();
        for agent in db::find_in(db, agent::Entity::find(), agent::Column::Id, agents).await? {
            let watch = agent.watch.0;
            found.texts.extend(watch.assessment.and_then(|assessment| assessment.suggestion));
            found.texts.extend(watch.vitals.findings.trajectory.suggestion);
            let seen = Events::of_agent(agent.id).apply_if(since, |events, since| events.received(since..));
            let snapshots = snapshot::Entity::find()
                .filter(db::contains_text(snapshot::Column::Body, &format!(r#""{SUGGESTION}":""#)))
                .filter(snapshot::Column::Digest.in_subquery(seen.surroundings_digests()));
            for mut snapshot in snapshots.all(db).await? {
                found.texts.extend(take_suggestions(&mut snapshot.body));
                found.snapshots.push(snapshot.digest);
            }
        }
        found.texts.retain(|text| !text.trim().is_empty());
        Ok(found)
    }

    pub fn are_quoted_in(&self, text: &str) -> bool {
        self.texts.iter().any(|suggestion| text.contains(suggestion))
    }
}

/// Removes the suggestions from a snapshot's body, and returns them.
pub(super) fn take_suggestions(value: &mut Value) -> Vec<String> {
    let Value::Object(object) = value else { return Vec::new() };
    let own =
        object.get_mut("trajectory").and_then(Value::as_object_mut).and_then(|it| it.remove(SUGGESTION));
    let own = own.and_then(|own| own.as_str().map(str::to_owned));
    own.into_iter().chain(object.values_mut().flat_map(take_suggestions)).collect()
}

/// The cycle's candidates about alerts with the same name and supervisor as one of these groups. Their descriptions
/// quote a group's summary.
pub(super) async fn candidates(db: &Db, groups: &[AlertGroupId]) -> Result<Vec<task::Model>> {
    let groups = db::find_in(db, alert_group::Entity::find(), alert_group::Column::Id, groups).await?;
    let findings: Vec<String> =
        groups.iter().map(|group| format!("alert:{}:{}", group.supervisor_id, group.name)).collect();
    let is_about_one = |task: &task::Model| {
        let provenance = task.planning.as_ref().and_then(|planning| planning.provenance.as_ref());
        provenance.is_some_and(|provenance| provenance.finding_ids.iter().any(|id| findings.contains(id)))
    };
    let proposed = task::Entity::find().filter(db::contains_text(task::Column::Planning, r#""alert:"#));
    Ok(proposed.all(db).await?.into_iter().filter(is_about_one).collect())
}
