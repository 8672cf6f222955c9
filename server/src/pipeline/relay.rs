//! Alerts from a monitor such as Prometheus, which says again and again what is still firing.
//!
//! An alert about an agent is also that agent's event, once for its start and once for its end.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use serde_json::json;
use watchbill_entity::{Id, Timestamp, team};
use watchbill_policy::{Alert, Digest, Event, Part};

use super::{Pipeline, Receipt, Work, batch::Batch, intake};
use crate::{
    alerts::{Source, Term},
    auth::{Caller, Permission, Subtree},
    db::Lock,
    error::{Error, Kind, Result},
    feed::Actor,
    fleet::{agents, supervisors},
};

pub struct Relayed {
    pub agent: Option<String>,
    pub team: Option<String>,
    pub alert: Alert,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    /// The `groupKey` of the webhook that it came in.
    pub group_key: Option<String>,
}

pub(super) struct Relay {
    pub events: Vec<Event>,
    /// One for each of `events`.
    terms: Vec<Term>,
    others: Option<Others>,
}

/// Alerts that name none of the sender's agents.
struct Others {
    home: Id,
    /// Where a team's name is looked up.
    teams_under: Option<Id>,
    alerts: Vec<Checked>,
}

#[derive(Clone)]
struct Checked {
    event: Event,
    term: Term,
    team: Option<String>,
    /// Whether it is among the agents' alerts too.
    is_echo: bool,
}

impl Checked {
    fn is_end(&self) -> bool {
        self.event.alert.as_ref().is_some_and(|alert| alert.resolved)
    }
}

impl Relay {
    pub fn size(&self) -> usize {
        self.events.len() + self.others.as_ref().map_or(0, |others| others.alerts.len())
    }
}

fn check(caller: &Caller, relayed: Relayed) -> Result<(bool, Checked), String> {
    let (Relayed { agent, team, alert, starts_at, ends_at, group_key }, now) = (relayed, caller.clock.now());
    // Grafana raises one name, such as DatasourceNoData, for all of its rules. An agent's alerts are grouped by
    // its team, however the monitor grouped them.
    let told_apart_by = [group_key.as_ref().filter(|_| agent.is_none()), alert.labels.get("rulename")];
    let trouble = told_apart_by.iter().any(Option::is_some).then(|| Digest::of(&json!(told_apart_by)));
    let id = starts_at
        .map(|start| caller.digest_key.digest(&json!([alert.name, alert.labels, start, alert.resolved])));
    let event = json!({
        "kind": "alert", "agent": agent.as_deref().unwrap_or("nobody"), "alert": alert, "id": id.map(|id| format!("alert:{id}")),
    });
    let term = match alert.resolved {
        true => Term::relayed(ends_at.unwrap_or(now), None),
        // With no start, any end is later.
        false => Term::relayed(starts_at.unwrap_or(Timestamp::from_micros(0)), ends_at),
    };
    let (event, team) =
        (intake::check_one(event, &caller.config.limits, now)?, team.filter(|team| !team.contains('\0')));
    Ok((agent.is_some(), Checked { event, term: term.about(trouble), team, is_echo: false }))
}

impl Pipeline {
    /// A monitor does not send a refused request again. So all that can be stored is, and the
    /// error is that of the first alert which could not.
    pub async fn relay(&self, caller: &Caller, alerts: Vec<Result<Relayed, String>>) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        intake::check_count(alerts.len(), &caller.config.limits)?;
        let (mut checked, mut refusal) = (Vec::new(), None);
        for (index, alert) in alerts.into_iter().enumerate() {
            match alert.and_then(|alert| check(caller, alert)) {
                Ok(alert) => checked.push(alert),
                Err(fault) => {
                    refusal = refusal.or(Some(Error::invalid(
                        &format!("alerts[{index}]"),
                        format!("is not valid: {fault}"),
                    )))
                }
            }
        }
        let named =
            checked.iter().filter(|(names_agent, _)| *names_agent).map(|(_, alert)| &*alert.event.agent);
        let own = self.known.own_agents(caller, &Vec::from_iter(named.collect::<BTreeSet<_>>())).await?;
        let own_home = own_supervisor(caller).await?;
        let has_ends = checked.iter().any(|(_, alert)| alert.is_end());
        let has_home =
            own_home.is_some() || (has_ends && self.rules.latest(caller).await?.default_root().is_some());
        let (mut of_agents, mut others) = (Vec::new(), Vec::new());
        for (names_agent, alert) in checked {
            if !names_agent || !own.contains(&alert.event.agent) {
                others.push(alert);
                continue;
            }
            // It may have begun before its agent was known.
            others.extend((alert.is_end() && has_home).then(|| Checked { is_echo: true, ..alert.clone() }));
            of_agents.push(alert);
        }
        if of_agents.is_empty() && others.is_empty() {
            return refusal.map_or(Ok(Receipt::default()), Err);
        }
        let others = if others.is_empty() {
            None
        } else {
            let home = match own_home {
                Some(id) => id,
                None => self.default_root(caller).await?,
            };
            Some(Others {
                home,
                teams_under: own_home.or(caller.bound_agent().and(Some(home))),
                alerts: others,
            })
        };
        let (events, terms) = of_agents.into_iter().map(|alert| (alert.event, alert.term)).unzip();
        let receipt = self.hand_in(caller, Work::Relay(Relay { events, terms, others })).await?;
        refusal.map_or(Ok(receipt), Err)
    }

    async fn default_root(&self, caller: &Caller) -> Result<Id> {
        if let Some(root) = self.rules.latest(caller).await?.default_root() {
            return Ok(root.id);
        }
        let tx = caller.app.begin(Actor::system(), Lock::Exclusive).await?;
        let root = supervisors::default_root(&tx).await?;
        tx.commit().await.map(|()| root.id)
    }
}

async fn own_supervisor(caller: &Caller) -> Result<Option<Id>> {
    let (None, Some(name)) = (caller.scope, caller.bound_agent()) else { return Ok(caller.scope) };
    match agents::named(&caller.db, name).await {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        agent => Ok(Some(agent?.supervisor_id)),
    }
}

impl Batch<'_> {
    pub(super) async fn relay(&mut self, caller: &Caller, relay: &Relay) -> Result<Receipt> {
        let (mut receipt, sender) = (Receipt::default(), &caller.actor);
        for (event, term) in relay.events.iter().zip(&relay.terms) {
            let agent_id = self.agent(&event.agent)?.id;
            if event.id.as_ref().is_some_and(|id| !self.rows.claim(agent_id, id)) {
                let again = self.draw(event.clone(), Part::Report)?;
                self.note_alert(sender, &again, Some(*term)).await?;
                receipt.duplicates += 1;
                continue;
            }
            let entry = self.enter(sender, event.clone(), Part::Report).await?;
            self.note_alert(sender, &entry, Some(*term)).await?;
            let (entry, panel) = self.open(entry)?;
            self.conclude(entry, panel, None).await?;
            receipt.accepted += 1;
        }

        let Some(Others { home, teams_under, alerts }) = &relay.others else { return Ok(receipt) };
        let mut teams: BTreeMap<&str, Option<team::Model>> = BTreeMap::new();
        for Checked { event, term, team, is_echo } in alerts {
            if let Some(name) = team.as_deref().filter(|name| !teams.contains_key(name)) {
                teams.insert(name, self.only_team(name, *teams_under).await?);
            }
            let team = team.as_deref().and_then(|name| teams.get(name)?.as_ref());
            let at_home = Source::Other { subject_id: *home, supervisor_id: *home };
            let source = team.map_or(at_home, Source::Team);
            let inherited = self.rules.inherited(team.map_or(*home, |team| team.supervisor_id))?;
            let masked = inherited.mask.apply(event, self.key);
            if let Some(alert) = &masked.as_ref().map_or(event, |masked| &masked.event).alert {
                self.reports.take(self.tx, sender, source, &inherited.settings, alert, *term).await?;
                // It may have begun before its team was made.
                if alert.resolved && team.is_some() {
                    self.reports.take(self.tx, sender, at_home, &inherited.settings, alert, *term).await?;
                }
                receipt.accepted += u32::from(!is_echo);
            }
        }
        Ok(receipt)
    }

    /// A name that two teams share names neither.
    async fn only_team(&self, name: &str, under: Option<Id>) -> Result<Option<team::Model>> {
        let named = team::Entity::find().filter(team::Column::Name.eq(name));
        let mut found =
            named.filter(Subtree(under).holds(team::Column::SupervisorId)).limit(2).all(self.tx).await?;
        Ok(found.pop().filter(|_| found.is_empty()))
    }
}
