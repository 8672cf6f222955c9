//! Processes the alerts reported by one transaction's events. An alert storm is mostly repeats, which change only
//! counts, so repeats are buffered and written in bulk.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, sea_query::LockType};
use watchbill_base::{
    api::grouped,
    bulk,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    AgentId, AlertGroupId, AnyId, FiringId, Timestamp, agent,
    alert_group::{self, Column, Severity},
    firing, team,
};
use watchbill_fleet::supervisors::Settings;
use watchbill_policy::{Alert, Digest};

use super::{
    CRASHED, MISSED_HEARTBEATS, NewAlert, Source, alert_rows::AlertRows, flood::OpenNames, raise, recover,
    unresolved,
};

/// The timing and origin of one alert report.
#[derive(Clone, Copy)]
pub struct ReportMeta {
    /// The report's time. A recovery ends only the firings that were reported at or before it.
    pub(super) at: Timestamp,
    pub(super) ends_at: Option<Timestamp>,
    /// Whether an external monitor sent the report. A monitor reports every recovery, and its recoveries must match
    /// a firing's labels exactly.
    pub(super) is_relayed: bool,
    pub(super) discriminator: Option<Digest>,
    /// How many identical reports it stands for.
    pub times: i64,
}

impl ReportMeta {
    pub fn reported(at: Timestamp) -> Self {
        Self { at, ends_at: None, is_relayed: false, discriminator: None, times: 1 }
    }

    pub fn relayed(at: Timestamp, ends_at: Option<Timestamp>) -> Self {
        Self { at, ends_at, is_relayed: true, discriminator: None, times: 1 }
    }

    pub fn with_discriminator(self, discriminator: Option<Digest>) -> Self {
        Self { discriminator, ..self }
    }
}

#[derive(Default)]
pub struct AlertReportBatch {
    /// The active firings whose locks this transaction holds, keyed by subject and alert name, then by labels.
    raised: HashMap<(AnyId, String), HashMap<BTreeMap<String, String>, ActiveFiring>>,
    repeats: Vec<RepeatedAlert>,
    open_names: OpenNames,
}

#[derive(Clone, Copy)]
struct ActiveFiring {
    group_id: AlertGroupId,
    firing_id: FiringId,
    severity: Severity,
}

struct RepeatedAlert {
    of: ActiveFiring,
    sender: Actor,
    agent: Option<(AgentId, String)>,
    alert: NewAlert,
}

impl AlertReportBatch {
    /// Loads in bulk the active firings that these alerts would repeat, so that each repeat needs no queries of its
    /// own.
    pub async fn prefetch(tx: &Tx, mut alerts: Vec<(&agent::Model, &Settings, &Alert)>) -> Result<Self> {
        // Skip the alerts that the server ends itself, because it may end them later in this transaction.
        alerts.retain(|(.., alert)| !alert.resolved && ![MISSED_HEARTBEATS, CRASHED].contains(&&*alert.name));
        let team_ids = distinct(alerts.iter().filter_map(|(agent, ..)| agent.team_id));
        let teams = team::Entity::find().order_by_asc(team::Column::Id).lock(LockType::NoKeyUpdate);
        db::find_in(tx, teams, team::Column::Id, &team_ids).await?;
        let key = |(agent, _, alert): &(&agent::Model, _, &Alert)| {
            raise::group_key(&alert.name, agent.team_id, Some(agent), agent.supervisor_id, None)
        };
        let keys: Vec<String> = alerts.iter().map(key).collect();
        let open = unresolved()
            .filter(Column::Joinable.eq(true))
            .filter(Column::RecoveredAt.is_null())
            .order_by_asc(Column::Id);
        let groups =
            db::find_in(tx, open, Column::GroupKey, &distinct(keys.iter().map(String::as_str))).await?;
        let groups: HashMap<_, _> =
            groups.iter().map(|group| ((group.supervisor_id, &group.group_key), group)).collect();

        let mut wanted = HashMap::new();
        for ((agent, settings, alert), key) in alerts.into_iter().zip(&keys) {
            let is_joined = |group: &&&alert_group::Model| {
                tx.now.since(group.last_alert_at) <= settings.correlation_window()
            };
            if let Some(group) = groups.get(&(agent.supervisor_id, key)).filter(is_joined) {
                wanted.insert(
                    (group.id, raise::fingerprint(agent.id.untyped(), &alert.labels, true)),
                    group.severity,
                );
            }
        }
        let pairs = wanted
            .keys()
            .map(|(group_id, fingerprint)| (group_id.to_string(), fingerprint.clone()))
            .collect();
        let key = [firing::Column::GroupId, firing::Column::Fingerprint];
        let mut reports = Self::default();
        for firing in bulk::find_pairs::<_, firing::Model>(tx, firing::Entity::find(), key, pairs).await? {
            if let (Some(&severity), None) =
                (wanted.get(&(firing.group_id, firing.fingerprint)), firing.recovered_at)
            {
                let raised = ActiveFiring { group_id: firing.group_id, firing_id: firing.id, severity };
                reports
                    .raised
                    .entry((firing.subject_id, firing.name))
                    .or_default()
                    .insert(firing.labels.0, raised);
            }
        }
        Ok(reports)
    }

    /// Handles one report: ends firings for a recovery, buffers a repeat that is no more severe, and raises anything
    /// else at once.
    pub async fn take(
        &mut self,
        tx: &Tx,
        sender: &Actor,
        source: Source<'_>,
        settings: &Settings,
        (alert, conversation, event_number): (&Alert, Option<&str>, Option<i64>),
        meta: ReportMeta,
    ) -> Result<()> {
        let mut key = (source.subject_id(), alert.name.clone());
        if alert.resolved {
            source.agent().into_iter().for_each(|agent| self.open_names.forget(agent.id));
            self.save(tx).await?;
            self.raised.remove(&key);
            return recover::apply_reported_recovery(tx, sender, key.0, alert, meta).await;
        }
        let overflow = match source.agent().filter(|_| !self.raised.contains_key(&key)) {
            Some(agent) => self.open_names.overflow(tx, agent.id, alert).await?,
            None => None,
        };
        let alert = overflow.as_ref().unwrap_or(alert);
        key.1.clone_from(&alert.name);
        let Alert { name, summary, labels, .. } = alert.clone();
        let severity = alert.severity.into();
        let new = NewAlert {
            name,
            severity,
            summary,
            labels,
            policy_id: None,
            conversation: conversation.map(str::to_owned),
            event_number,
            expects_recovery: meta.is_relayed,
            reported_at: Some(meta.at),
            ends_at: meta.ends_at,
            discriminator: meta.discriminator.filter(|_| overflow.is_none()),
            times: meta.times,
        };
        let known = self.raised.get(&key).and_then(|raised| raised.get(&alert.labels));
        if let Some(&of) = known.filter(|known| known.severity >= severity) {
            let agent = source.agent().map(|agent| (agent.id, agent.name.clone()));
            self.repeats.push(RepeatedAlert { of, sender: sender.clone(), agent, alert: new });
            return Ok(());
        }
        self.save(tx).await?;
        let firing = raise(tx, sender, source, settings, new).await?;
        let raised = ActiveFiring { group_id: firing.group_id, firing_id: firing.id, severity };
        self.raised.entry(key).or_default().insert(alert.labels.clone(), raised);
        Ok(())
    }

    /// Writes the buffered repeats.
    pub async fn save(&mut self, tx: &Tx) -> Result<()> {
        let repeats = std::mem::take(&mut self.repeats);
        if repeats.is_empty() {
            return Ok(());
        }
        fire_again(tx, &repeats).await?;
        let mut repeats = grouped(repeats, |repeat| repeat.of.group_id);
        let groups =
            db::find_in(tx, alert_group::Entity::find(), Column::Id, &distinct(repeats.keys().copied()))
                .await?;
        let team_ids = distinct(groups.iter().filter_map(|group| group.team_id));
        let teams = db::find_in(tx, team::Entity::find(), team::Column::Id, &team_ids).await?;
        let mut alert_rows = AlertRows::default();
        let mut rows = Vec::new();
        for mut group in groups {
            let repeats = repeats.remove(&group.id).unwrap_or_default();
            let Some(last) = repeats.last() else { continue };
            let agent = last.agent.as_ref().map(|(_, name)| &**name);
            let team = teams.iter().find(|team| Some(team.id) == group.team_id);
            group.alert_count += repeats.iter().map(|repeat| repeat.alert.times).sum::<i64>();
            group.last_alert_at = tx.now;
            group.correlation_summary = raise::summary(&group, agent, team, &last.alert);
            let sender = last.sender.clone();
            alert_rows.add(
                tx,
                &mut group,
                repeats.into_iter().map(|repeat| (repeat.agent.map(|(id, _)| id), repeat.alert)).collect(),
            );
            raise::record_repeat(tx, &sender, &mut group).await?;
            let alert_group::Model { id, alert_count, alert_ids, correlation_summary, announced_at, .. } =
                group;
            rows.push([
                id.into(),
                alert_count.into(),
                alert_ids.into(),
                correlation_summary.into(),
                announced_at.into(),
                tx.now.into(),
            ]);
        }
        alert_rows.save(tx).await?;
        let columns = [
            Column::Id,
            Column::AlertCount,
            Column::AlertIds,
            Column::CorrelationSummary,
            Column::AnnouncedAt,
            Column::LastAlertAt,
        ];
        Ok(bulk::update_all(tx, alert_group::Entity, columns, None, rows).await?)
    }
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}

async fn fire_again(tx: &Tx, repeats: &[RepeatedAlert]) -> Result<()> {
    use firing::Column::{Count, EndsAt, Id as FiringId, LastAt, ReportedAt, ReviewAt};
    let ids = distinct(repeats.iter().map(|repeat| repeat.of.firing_id));
    let firings = db::find_in(tx, firing::Entity::find(), FiringId, &ids).await?;
    let mut firings: HashMap<_, _> = firings.into_iter().map(|firing| (firing.id, firing)).collect();
    for RepeatedAlert { of, alert, .. } in repeats {
        let firing = firings.get_mut(&of.firing_id).ok_or_else(|| Error::internal("a firing has gone"))?;
        raise::fire_again(tx, firing, alert).await?;
    }
    let row = |firing::Model { id, count, reported_at, ends_at, review_at, last_at, .. }| {
        [id.into(), count.into(), reported_at.into(), ends_at.into(), review_at.into(), last_at.into()]
    };
    let columns = [FiringId, Count, ReportedAt, EndsAt, ReviewAt, LastAt];
    let rows = firings.into_values().map(row).collect();
    Ok(bulk::update_all(tx, firing::Entity, columns, None, rows).await?)
}
