//! The alerts that one transaction's events report. A storm is mostly repeats, and those change only
//! counts, so they are gathered and stored together.

use std::collections::{BTreeMap, HashMap};

use sea_orm::EntityTrait;
use watchbill_entity::{
    Id, Timestamp, agent,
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

#[derive(Default)]
pub struct Reports {
    /// What this transaction has raised, and so holds the locks of: by agent and name, then by labels.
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
    agent_id: Id,
    agent_name: String,
    alert: NewAlert,
}

impl Reports {
    pub async fn take(
        &mut self,
        tx: &Tx,
        sender: &Actor,
        agent: &agent::Model,
        settings: &Settings,
        alert: &Alert,
        at: Timestamp,
    ) -> Result<()> {
        let key = (agent.id, alert.name.clone());
        if alert.resolved {
            self.save(tx).await?;
            self.raised.remove(&key);
            return recover::take_recovery(tx, sender, agent.id, alert, at).await;
        }
        let (Alert { name, summary, labels, .. }, severity) = (alert.clone(), alert.severity.into());
        let new = NewAlert {
            name,
            severity,
            summary,
            labels,
            policy_id: None,
            watched: false,
            reported_at: Some(at),
        };
        let known = self.raised.get(&key).and_then(|raised| raised.get(&alert.labels));
        if let Some(&of) = known.filter(|known| known.severity >= severity) {
            let (sender, agent_name) = (sender.clone(), agent.name.clone());
            self.repeats.push(Repeat { of, sender, agent_id: agent.id, agent_name, alert: new });
            return Ok(());
        }
        self.save(tx).await?;
        let firing = raise(tx, sender, Source::Agent(agent), settings, new).await?;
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
    let mut by_firing: HashMap<Id, (i64, Option<Timestamp>)> = HashMap::new();
    for repeat in &repeats {
        let (times, latest) = by_firing.entry(repeat.of.firing_id).or_default();
        (*times, *latest) = (*times + 1, repeat.alert.reported_at.max(*latest));
    }
    for (id, (times, latest)) in by_firing {
        raise::fire_again(tx, db::get(tx, id).await?, times, latest).await?;
        group.alert_count += times;
    }
    let team = match group.team_id {
        Some(id) => team::Entity::find_by_id(id).one(tx).await?,
        None => None,
    };
    group.correlation_summary = raise::summary(&group, Some(&last.agent_name), team.as_ref(), &last.alert);
    let sender = last.sender.clone();
    raise::keep(
        tx,
        &mut group,
        repeats.into_iter().map(|repeat| (Some(repeat.agent_id), repeat.alert)).collect(),
    )
    .await?;
    raise::note_repeat(tx, &sender, &mut group).await?;
    Ok(db::update(tx, &group).await?)
}
