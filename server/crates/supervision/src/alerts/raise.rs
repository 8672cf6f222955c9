//! Raises an alert: finds or opens its group, counts its firing, and notifies people.

use std::{collections::BTreeMap, time::Duration};

use sea_orm::{
    ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::LockType,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AlertGroupId, AnyId, Id, JsonText, PolicyId, SupervisorId, TeamId, Timestamp, agent,
    alert_group::{self, Column, Severity},
    firing, supervisor, team,
};
use watchbill_fleet::supervisors::Settings;
use watchbill_policy::{Alert, Digest, clip};

use super::{alert_rows::AlertRows, attention, firing_for, lock, recover, silences, unresolved};

/// Once a group has this many firings, an alert with a new set of labels counts toward its subject's unlabelled
/// firing.
const MAX_FIRINGS: u64 = 1_000;
const MAX_SUMMARY_CHARS: usize = 500;
const DISCRIMINATOR_KEY: &str = "trouble";
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

pub struct NewAlert {
    pub name: String,
    pub severity: Severity,
    pub summary: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub policy_id: Option<PolicyId>,
    pub conversation: Option<String>,
    /// The number of the event that it was raised on, among those of its agent.
    pub event_number: Option<i64>,
    /// Whether the server will learn when this alert ends. Until then, repeats join the same group even if they
    /// arrive outside the correlation window.
    pub expects_recovery: bool,
    /// The time of the event that reported the alert. `None` if the server or a policy raised it.
    pub reported_at: Option<Timestamp>,
    /// When the alert expires, unless it is raised again.
    pub ends_at: Option<Timestamp>,
    /// Separates unrelated alerts of the same name into different groups. An external monitor's alerts get it from
    /// their rule name or group key.
    pub discriminator: Option<Digest>,
    /// How many identical alerts it stands for.
    pub times: i64,
}

impl NewAlert {
    pub fn new(name: &str, severity: Severity, summary: String) -> Self {
        Self {
            name: name.to_owned(),
            severity,
            summary: Some(summary),
            labels: BTreeMap::new(),
            policy_id: None,
            conversation: None,
            event_number: None,
            expects_recovery: false,
            reported_at: None,
            ends_at: None,
            discriminator: None,
            times: 1,
        }
    }

    pub fn expects_recovery(self) -> Self {
        Self { expects_recovery: true, ..self }
    }

    /// The alert in the form that policies evaluate.
    pub fn as_event(&self) -> Alert {
        Alert {
            name: self.name.clone(),
            severity: self.severity.into(),
            summary: self.summary.clone(),
            labels: self.labels.clone(),
            resolved: false,
        }
    }
}

/// What an alert is about.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// An agent, whose lock the transaction must hold.
    Agent(&'a agent::Model),
    /// A team as a whole.
    Team(&'a team::Model),
    /// A task or a supervisor, with the supervisor that the alert's group belongs to.
    Other { subject_id: AnyId, supervisor_id: SupervisorId },
}

impl<'a> Source<'a> {
    pub(super) fn agent(self) -> Option<&'a agent::Model> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }

    pub(super) fn subject_id(self) -> AnyId {
        match self {
            Self::Agent(agent) => agent.id.untyped(),
            Self::Team(team) => team.id.untyped(),
            Self::Other { subject_id, .. } => subject_id,
        }
    }
}

/// A job that writes one feed entry for the repeats that arrived within `ANNOUNCE_EVERY` of the group's previous
/// entry.
#[derive(Serialize, Deserialize)]
pub struct AnnounceAlertGroup {
    id: AlertGroupId,
}

impl Job for AnnounceAlertGroup {
    const KIND: JobKind = JobKind::AnnounceAlertGroup;
}

/// The subject, team, supervisor and group key that decide which group an alert joins.
struct GroupPlacement<'a> {
    agent: Option<&'a agent::Model>,
    team: Option<team::Model>,
    subject_id: AnyId,
    supervisor_id: SupervisorId,
    key: String,
}

impl<'a> GroupPlacement<'a> {
    /// Locks the team or supervisor that the alert is grouped under, so that two transactions cannot both open the
    /// same group. An agent with no team is covered by its own lock.
    async fn lock(tx: &Tx, source: Source<'a>, new: &NewAlert) -> Result<Self> {
        let agent = source.agent();
        let subject_id = source.subject_id();
        let (team_id, supervisor_id) = match source {
            Source::Agent(agent) => (agent.team_id, agent.supervisor_id),
            Source::Team(team) => (Some(team.id), team.supervisor_id),
            Source::Other { supervisor_id, .. } => {
                db::lock::<supervisor::Model>(tx, supervisor_id).await?;
                (None, supervisor_id)
            }
        };
        let team = match team_id {
            Some(id) => team::Entity::find_by_id(id).lock(LockType::NoKeyUpdate).one(tx).await?,
            None => None,
        };
        let key =
            group_key(&new.name, team.as_ref().map(|team| team.id), agent, supervisor_id, new.discriminator);
        Ok(Self { agent, team, subject_id, supervisor_id, key })
    }
}

/// The key that the alerts of one group share. It is JSON so that adjacent values cannot be confused, and an agent
/// with no team gets a key of its own.
pub(super) fn group_key(
    name: &str,
    team_id: Option<TeamId>,
    agent: Option<&agent::Model>,
    supervisor_id: SupervisorId,
    discriminator: Option<Digest>,
) -> String {
    let mut key = match (team_id, agent) {
        (Some(team_id), _) => json!({"alert": name, "team": team_id}),
        (None, Some(agent)) => json!({"agent": agent.name, "alert": name}),
        (None, None) => json!({"alert": name, "supervisor": supervisor_id}),
    };
    if let Some(discriminator) = discriminator {
        key[DISCRIMINATOR_KEY] = discriminator.to_string().into();
    }
    key.to_string()
}

pub(super) fn trouble_of(group: &alert_group::Model) -> Option<Digest> {
    let mut key: Value = serde_json::from_str(&group.group_key).ok()?;
    serde_json::from_value(key.get_mut(DISCRIMINATOR_KEY)?.take()).ok()
}

pub(super) fn fingerprint(subject_id: AnyId, labels: &BTreeMap<String, String>, is_reported: bool) -> String {
    Digest::of(&json!([subject_id, labels, is_reported])).to_string()
}

pub(super) fn summary(
    group: &alert_group::Model,
    agent: Option<&str>,
    team: Option<&team::Model>,
    latest: &NewAlert,
) -> String {
    let said = latest.summary.as_ref().unwrap_or(&latest.name);
    let summary = match (agent, team, group.affected_agents.len()) {
        (Some(agent), Some(team), affected @ 2..) => {
            let members = affected.max(team.member_count.unsigned_abs() as usize);
            format!(
                "{} on {affected} of {members} agents in team {}. Latest, {agent}: {said}",
                latest.name, team.name
            )
        }
        (Some(agent), ..) => format!("{agent}: {said}"),
        (None, ..) => said.clone(),
    };
    clip(&summary, MAX_SUMMARY_CHARS).into_owned()
}

/// Adds the alert to a matching open group, or opens a new group, and returns the alert's firing.
pub async fn raise(
    tx: &Tx,
    actor: &Actor,
    source: Source<'_>,
    settings: &Settings,
    new: NewAlert,
) -> Result<firing::Model> {
    let place = GroupPlacement::lock(tx, source, &new).await?;
    let joined = joinable(tx, &place, settings, &new).await?;
    let before = joined.as_ref().map(|group| (group.severity, group.silenced_until));
    let mut group = match joined {
        Some(group) => group,
        None => open(tx, &place, settings, &new).await?,
    };
    if before.is_some() {
        group.alert_count += new.times;
    }
    let is_alone = before.is_none() || group.recovered_at.is_some();
    group.severity = group.severity.max(new.severity);
    group.last_alert_at = tx.now;
    group.recovered_at = None;
    if let Some(agent) = place.agent
        && !group.affected_agents.contains(&agent.id)
    {
        group.affected_agents.push(agent.id);
    }
    group.correlation_summary =
        summary(&group, place.agent.map(|agent| &*agent.name), place.team.as_ref(), &new);
    let (firing, has_begun) = upsert_firing(tx, &place, &group, &new).await?;
    if has_begun {
        let until = silences::ActiveSilences::for_group(tx, &group).await?.until(&firing);
        group.silenced_until = if is_alone { until } else { until.min(group.silenced_until) };
    }
    let mut alert_rows = AlertRows::default();
    alert_rows.add(tx, &mut group, vec![(place.agent.map(|agent| agent.id), new)]);
    alert_rows.save(tx).await?;

    match before {
        Some((severity, silenced_until)) => {
            if group.severity > severity {
                attention::on_severity_raised(tx, &mut group, settings).await?;
            } else if group.silenced_until != silenced_until {
                attention::on_silence_changed(tx, &mut group, settings).await?;
            }
            record_repeat(tx, actor, &mut group).await?;
        }
        None => {
            attention::notify_and_set_timer(tx, &mut group, settings).await?;
            tx.record_as(actor, "opened", &group);
        }
    }
    db::update(tx, &group).await?;
    Ok(firing)
}

/// Finds the open group that the alert should join. A group that is still firing but has had no alert within the
/// correlation window is closed to new alerts.
async fn joinable(
    tx: &Tx,
    place: &GroupPlacement<'_>,
    settings: &Settings,
    new: &NewAlert,
) -> Result<Option<alert_group::Model>> {
    if new.expects_recovery {
        let groups = firing_for(place.subject_id, &new.name).select_only().column(firing::Column::GroupId);
        let open = unresolved()
            .filter(Column::Id.in_subquery(groups.into_query()))
            .filter(Column::SupervisorId.eq(place.supervisor_id));
        let open = open.order_by_asc(Column::Id).all(tx).await?;
        if let Some(group) = open.into_iter().rfind(|group| trouble_of(group) == new.discriminator) {
            return Ok(Some(group));
        }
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

async fn open(
    tx: &Tx,
    place: &GroupPlacement<'_>,
    settings: &Settings,
    new: &NewAlert,
) -> Result<alert_group::Model> {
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
        alert_count: new.times,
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

/// Creates or updates the alert's firing. The flag is true if the firing is new or had recovered.
async fn upsert_firing(
    tx: &Tx,
    place: &GroupPlacement<'_>,
    group: &alert_group::Model,
    new: &NewAlert,
) -> Result<(firing::Model, bool)> {
    let fingerprint = |labels| fingerprint(place.subject_id, labels, new.reported_at.is_some());
    let firings = || firing::Entity::find().filter(firing::Column::GroupId.eq(group.id));
    let find = |labels| firings().filter(firing::Column::Fingerprint.eq(fingerprint(labels))).one(tx);
    let may_be_full = group.alert_count.unsigned_abs() > MAX_FIRINGS;
    let none = BTreeMap::new();
    let (labels, known) = match find(&new.labels).await? {
        None if may_be_full && firings().count(tx).await? >= MAX_FIRINGS => (&none, find(&none).await?),
        known => (&new.labels, known),
    };
    if let Some(mut known) = known {
        let had_recovered = known.recovered_at.is_some();
        fire_again(tx, &mut known, new).await?;
        db::update(tx, &known).await?;
        return Ok((known, had_recovered));
    }
    let mut first = firing::Model {
        id: Id::generate(),
        group_id: group.id,
        fingerprint: fingerprint(labels),
        subject_id: place.subject_id,
        team_id: place.team.as_ref().map(|team| team.id),
        name: new.name.clone(),
        labels: JsonText(labels.clone()),
        reported_at: new.reported_at,
        ends_at: new.ends_at,
        review_at: None,
        count: new.times,
        first_at: tx.now,
        last_at: tx.now,
        recovered_at: None,
    };
    recover::schedule_expiry(tx, &mut first).await?;
    db::insert(tx, &first).await?;
    Ok((first, true))
}

/// Counts a repeat on an existing firing. The caller stores the firing.
pub(super) async fn fire_again(tx: &Tx, firing: &mut firing::Model, new: &NewAlert) -> Result<()> {
    firing.count += new.times;
    firing.reported_at = firing.reported_at.max(new.reported_at);
    firing.ends_at = new.ends_at;
    firing.last_at = tx.now;
    firing.recovered_at = None;
    recover::schedule_expiry(tx, firing).await
}

/// Records a repeat in the feed, at most once per `ANNOUNCE_EVERY` for each group. The caller stores the group.
pub(super) async fn record_repeat(tx: &Tx, actor: &Actor, group: &mut alert_group::Model) -> Result<()> {
    // If `announced_at` is in the future, a job is already queued and its feed entry will cover this alert too.
    if group.announced_at + ANNOUNCE_EVERY <= tx.now {
        group.announced_at = tx.now;
        tx.record_as(actor, "repeated", group);
    } else if group.announced_at <= tx.now {
        group.announced_at = group.announced_at + ANNOUNCE_EVERY;
        jobs::enqueue(tx, AnnounceAlertGroup { id: group.id }, group.announced_at).await?;
    }
    Ok(())
}

pub async fn record_deferred_repeats(tx: &Tx, job: AnnounceAlertGroup) -> Result<()> {
    if let Some(group) = lock(tx, job.id).await? {
        tx.record("repeated", &group);
    }
    Ok(())
}
