//! The alerts that one transaction's events report. A storm is mostly repeats, and those change only
//! counts, so they are gathered and stored together.

use std::collections::{BTreeMap, HashMap};

use sea_orm::EntityTrait;
use watchbill_entity::{
    Id, Timestamp,
    alert_group::{self, Severity},
    team,
};
use watchbill_policy::Alert;

use super::{NewAlert, Source, raise, recover};
use crate::{
    api::grouped,
    db::{self, Tx},
    error::Result,
    feed::Actor,
    fleet::supervisors::Settings,
};

/// Where a report stands in time.
#[derive(Clone, Copy)]
pub struct Term {
    /// An end counts only for what was reported no later than this.
    pub(super) at: Timestamp,
    pub(super) ends_at: Option<Timestamp>,
    /// A monitor tells of every end, and names an alert by all of its labels.
    pub(super) is_relayed: bool,
}

impl Term {
    pub fn reported(at: Timestamp) -> Self {
        Self { at, ends_at: None, is_relayed: false }
    }

    pub fn relayed(at: Timestamp, ends_at: Option<Timestamp>) -> Self {
        Self { at, ends_at, is_relayed: true }
    }
}

#[derive(Default)]
pub struct Reports {
    /// What this transaction has raised, and so holds the locks of: by subject and name, then by labels.
    raised: HashMap<(Id, String), HashMap<BTreeMap<String, String>, Raised>>,
    repeats: Vec<Repeat>,
}

#[derive(Clone, Copy)]
struct Raised {
    group_id: Id,
    firing_id: Id,
    severity: Severity,
}

struct Repeat {
    of: Raised,
    sender: Actor,
    agent: Option<(Id, String)>,
    alert: NewAlert,
}

impl Reports {
    pub async fn take(
        &mut self,
        tx: &Tx,
        sender: &Actor,
        source: Source<'_>,
        settings: &Settings,
        alert: &Alert,
        term: Term,
    ) -> Result<()> {
        let key = (source.subject_id(), alert.name.clone());
        if alert.resolved {
            self.save(tx).await?;
            self.raised.remove(&key);
            return recover::take_recovery(tx, sender, key.0, alert, term).await;
        }
        let (Alert { name, summary, labels, .. }, severity) = (alert.clone(), alert.severity.into());
        let new = NewAlert {
            name,
            severity,
            summary,
            labels,
            policy_id: None,
            watched: term.is_relayed,
            reported_at: Some(term.at),
            ends_at: term.ends_at,
        };
        let known = self.raised.get(&key).and_then(|raised| raised.get(&alert.labels));
        if let Some(&of) = known.filter(|known| known.severity >= severity) {
            let agent = source.agent().map(|agent| (agent.id, agent.name.clone()));
            self.repeats.push(Repeat { of, sender: sender.clone(), agent, alert: new });
            return Ok(());
        }
        self.save(tx).await?;
        let firing = raise(tx, sender, source, settings, new).await?;
        let raised = Raised { group_id: firing.group_id, firing_id: firing.id, severity };
        self.raised.entry(key).or_default().insert(alert.labels.clone(), raised);
        Ok(())
    }

    /// Stores the repeats that have gathered.
    pub async fn save(&mut self, tx: &Tx) -> Result<()> {
        for (group_id, repeats) in grouped(std::mem::take(&mut self.repeats), |repeat| repeat.of.group_id) {
            add_to(tx, db::get(tx, group_id).await?, repeats).await?;
        }
        Ok(())
    }
}

async fn add_to(tx: &Tx, mut group: alert_group::Model, repeats: Vec<Repeat>) -> Result<()> {
    let Some(last) = repeats.last() else { return Ok(()) };
    let mut by_firing: HashMap<Id, (i64, Option<Timestamp>, Option<Timestamp>)> = HashMap::new();
    for repeat in &repeats {
        let (times, latest, ends_at) = by_firing.entry(repeat.of.firing_id).or_default();
        (*times, *latest, *ends_at) =
            (*times + 1, repeat.alert.reported_at.max(*latest), repeat.alert.ends_at);
    }
    for (id, (times, latest, ends_at)) in by_firing {
        raise::fire_again(tx, db::get(tx, id).await?, times, latest, ends_at).await?;
        group.alert_count += times;
    }
    let team = match group.team_id {
        Some(id) => team::Entity::find_by_id(id).one(tx).await?,
        None => None,
    };
    let agent_name = last.agent.as_ref().map(|(_, name)| &**name);
    group.correlation_summary = raise::summary(&group, agent_name, team.as_ref(), &last.alert);
    let sender = last.sender.clone();
    raise::keep(
        tx,
        &mut group,
        repeats.into_iter().map(|repeat| (repeat.agent.map(|(id, _)| id), repeat.alert)).collect(),
    )
    .await?;
    raise::note_repeat(tx, &sender, &mut group).await?;
    Ok(db::update(tx, &group).await?)
}
