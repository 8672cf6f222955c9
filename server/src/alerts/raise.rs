use std::{collections::BTreeMap, time::Duration};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::LockType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_entity::{
    Id, JsonText, agent, alert,
    alert_group::{self, Column, Severity},
    firing, supervisor, team,
};
use watchbill_policy::{Digest, clip};

use super::{attention, group_of, lock, silences, unresolved};
use crate::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
    fleet::supervisors::Settings,
    jobs::{self, Job},
};

/// A group keeps this many of its latest alerts, so that a storm cannot swell it.
const MAX_ALERTS: usize = 100;
/// Past this many alerts, new sets of labels count as their agent's one unlabelled firing.
const MAX_LABELLED: i64 = 1_000;
const MAX_SUMMARY_CHARS: usize = 500;
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

pub struct NewAlert {
    pub name: String,
    pub severity: Severity,
    pub summary: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub policy_id: Option<Id>,
    /// Whether the server will see it end. Until then it is one episode, however far apart its alerts.
    pub watched: bool,
}

impl NewAlert {
    pub fn new(name: &str, severity: Severity, summary: String) -> Self {
        Self {
            name: name.to_owned(),
            severity,
            summary: Some(summary),
            labels: BTreeMap::new(),
            policy_id: None,
            watched: false,
        }
    }

    pub fn watched(self) -> Self {
        Self { watched: true, ..self }
    }
}

/// What an alert is about.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The transaction must hold its lock.
    Agent(&'a agent::Model),
    /// A task or a supervisor, and the supervisor that is to hear of it.
    Other { subject_id: Id, supervisor_id: Id },
}

/// Tells the feed of repeats that came too soon after the last entry.
#[derive(Serialize, Deserialize)]
pub struct AnnounceAlertGroup {
    id: Id,
}

impl Job for AnnounceAlertGroup {
    const KIND: &'static str = "announce_alert_group";
}

/// Where an alert belongs.
struct Place<'a> {
    agent: Option<&'a agent::Model>,
    team: Option<team::Model>,
    subject_id: Id,
    supervisor_id: Id,
    key: String,
}

impl<'a> Place<'a> {
    /// Locks whatever its group's sources have in common, so that two cannot both open it.
    async fn lock(tx: &Tx, source: Source<'a>, name: &str) -> Result<Self> {
        let (agent, subject_id, supervisor_id) = match source {
            Source::Agent(agent) => (Some(agent), agent.id, agent.supervisor_id),
            Source::Other { subject_id, supervisor_id } => {
                supervisor::Entity::find_by_id(supervisor_id).lock(LockType::NoKeyUpdate).one(tx).await?;
                (None, subject_id, supervisor_id)
            }
        };
        let team = match agent.and_then(|agent| agent.team_id) {
            Some(id) => team::Entity::find_by_id(id).lock(LockType::NoKeyUpdate).one(tx).await?,
            None => None,
        };
        // As JSON, so that no value can run into another, and two agents with no team have nothing in common.
        let key = match (&team, agent) {
            (Some(team), _) => json!({"alert": name, "team": team.id}),
            (None, Some(agent)) => json!({"agent": agent.name, "alert": name}),
            (None, None) => json!({"alert": name, "supervisor": supervisor_id}),
        };
        Ok(Self { agent, team, subject_id, supervisor_id, key: key.to_string() })
    }

    fn summary(&self, group: &alert_group::Model, new: &NewAlert) -> String {
        let said = new.summary.as_ref().unwrap_or(&new.name);
        let summary = match (self.agent, &self.team, group.affected_agents.len()) {
            (Some(agent), Some(team), affected @ 2..) => {
                let members = affected.max(team.member_count.unsigned_abs() as usize);
                format!(
                    "{} on {affected} of {members} agents in team {}. Latest, {}: {said}",
                    new.name, team.name, agent.name
                )
            }
            (Some(agent), ..) => format!("{}: {said}", agent.name),
            (None, ..) => said.clone(),
        };
        clip(&summary, MAX_SUMMARY_CHARS).into_owned()
    }
}

/// Opens a group, or joins the one whose last alert came within the correlation window. Gives its id.
pub async fn raise(
    tx: &Tx,
    actor: &Actor,
    source: Source<'_>,
    settings: &Settings,
    new: NewAlert,
) -> Result<Id> {
    let place = Place::lock(tx, source, &new.name).await?;
    let joined = joinable(tx, &place, settings, &new).await?;
    let before = joined.as_ref().map(|group| (group.severity, group.silenced_until));
    let mut group = match joined {
        Some(group) => group,
        None => open(tx, &place, settings, &new).await?,
    };
    if before.is_some() {
        group.alert_count += 1;
    }
    (group.severity, group.last_alert_at, group.recovered_at) =
        (group.severity.max(new.severity), tx.now, None);
    if place.agent.is_some() && !group.affected_agents.contains(&place.subject_id) {
        group.affected_agents.push(place.subject_id);
    }
    group.correlation_summary = place.summary(&group, &new);
    if count_firing(tx, &place, &group, &new).await? {
        group.silenced_until = silences::cover(tx, &group).await?;
    }
    keep(tx, &place, &mut group, new).await?;

    match before {
        Some((severity, silenced_until)) => {
            if silenced_until.is_some() {
                attention::seek(tx, &mut group, settings).await?;
            } else if group.severity > severity {
                attention::worsened(tx, &mut group, settings).await?;
            }
            note_repeat(tx, actor, &mut group).await?;
        }
        None => {
            attention::seek(tx, &mut group, settings).await?;
            tx.record_as(actor, "opened", &group);
        }
    }
    db::update(tx, &group).await?;
    Ok(group.id)
}

async fn joinable(
    tx: &Tx,
    place: &Place<'_>,
    settings: &Settings,
    new: &NewAlert,
) -> Result<Option<alert_group::Model>> {
    if new.watched
        && let Some(id) = group_of(tx, place.subject_id, &new.name).await?
        && let Some(group) = lock(tx, id).await?.filter(|group| group.supervisor_id == place.supervisor_id)
    {
        return Ok(Some(group));
    }
    let latest = unresolved()
        .filter(Column::SupervisorId.eq(place.supervisor_id))
        .filter(Column::GroupKey.eq(&place.key))
        .filter(Column::Joinable.eq(true));
    match latest.one(tx).await? {
        Some(group)
            if group.recovered_at.is_none()
                && tx.now.since(group.last_alert_at) > settings.correlation_window() =>
        {
            db::update(tx, &alert_group::Model { joinable: false, ..group }).await?;
            Ok(None)
        }
        found => Ok(found),
    }
}

async fn open(tx: &Tx, place: &Place<'_>, settings: &Settings, new: &NewAlert) -> Result<alert_group::Model> {
    let just_recovered = alert_group::Entity::find()
        .filter(Column::GroupKey.eq(&place.key))
        .filter(Column::ResolvedAt.gte(tx.now - settings.correlation_window()))
        .filter(Column::RecoveredAt.is_not_null());
    let group = alert_group::Model {
        id: Id::generate(),
        supervisor_id: place.supervisor_id,
        team_id: place.team.as_ref().map(|team| team.id),
        group_key: place.key.clone(),
        name: new.name.clone(),
        severity: new.severity,
        alert_count: 1,
        alert_ids: Default::default(),
        affected_agents: Default::default(),
        correlation_summary: String::new(),
        joinable: true,
        announced_at: tx.now,
        first_alert_at: tx.now,
        last_alert_at: tx.now,
        escalation: None,
        acknowledged_by: None,
        acknowledged_at: None,
        escalates_at: None,
        silenced_until: None,
        flapping: just_recovered.one(tx).await?.is_some(),
        recovered_at: None,
        resolved_by: None,
        resolved_at: None,
        created_at: tx.now,
    };
    db::insert(tx, &group).await?;
    Ok(group)
}

/// Says whether this alert was not firing until now.
async fn count_firing(
    tx: &Tx,
    place: &Place<'_>,
    group: &alert_group::Model,
    new: &NewAlert,
) -> Result<bool> {
    let fingerprint =
        |labels: &BTreeMap<String, String>| Digest::of(&json!([place.subject_id, labels])).to_string();
    let find = |labels| {
        let same = firing::Column::Fingerprint.eq(fingerprint(labels));
        firing::Entity::find().filter(firing::Column::GroupId.eq(group.id)).filter(same).one(tx)
    };
    let none = BTreeMap::new();
    let (labels, known) = match find(&new.labels).await? {
        None if group.alert_count > MAX_LABELLED => (&none, find(&none).await?),
        known => (&new.labels, known),
    };
    if let Some(known) = known {
        let had_recovered = known.recovered_at.is_some();
        db::update(
            tx,
            &firing::Model { count: known.count + 1, last_at: tx.now, recovered_at: None, ..known },
        )
        .await?;
        return Ok(had_recovered);
    }
    let first = firing::Model {
        id: Id::generate(),
        group_id: group.id,
        fingerprint: fingerprint(labels),
        subject_id: place.subject_id,
        team_id: place.team.as_ref().map(|team| team.id),
        name: new.name.clone(),
        labels: JsonText(labels.clone()),
        count: 1,
        first_at: tx.now,
        last_at: tx.now,
        recovered_at: None,
    };
    db::insert(tx, &first).await?;
    Ok(true)
}

async fn keep(tx: &Tx, place: &Place<'_>, group: &mut alert_group::Model, new: NewAlert) -> Result<()> {
    let alert = alert::Model {
        id: Id::generate(),
        group_id: group.id,
        agent_id: place.agent.map(|agent| agent.id),
        severity: new.severity,
        summary: new.summary,
        labels: JsonText(new.labels),
        policy_id: new.policy_id,
        created_at: tx.now,
    };
    db::insert(tx, &alert).await?;
    group.alert_ids.push(alert.id);
    if group.alert_ids.len() > MAX_ALERTS {
        alert::Entity::delete_by_id(group.alert_ids.remove(0)).exec(tx).await?;
    }
    Ok(())
}

async fn note_repeat(tx: &Tx, actor: &Actor, group: &mut alert_group::Model) -> Result<()> {
    // If `announced_at` is still ahead, a job is waiting that will cover this alert too.
    if group.announced_at + ANNOUNCE_EVERY <= tx.now {
        group.announced_at = tx.now;
        tx.record_as(actor, "repeated", group);
    } else if group.announced_at <= tx.now {
        group.announced_at = group.announced_at + ANNOUNCE_EVERY;
        jobs::enqueue(tx, AnnounceAlertGroup { id: group.id }, group.announced_at).await?;
    }
    Ok(())
}

pub async fn announce(tx: &Tx, job: AnnounceAlertGroup) -> Result<()> {
    if let Some(group) = lock(tx, job.id).await? {
        tx.record("repeated", &group);
    }
    Ok(())
}
