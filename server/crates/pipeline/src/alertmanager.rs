//! Takes in alerts from an external monitor such as Prometheus, which resends every alert that is still firing.
//!
//! An alert about an agent also becomes an event of that agent: one when it starts and one when it ends.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use serde_json::json;
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    blocking,
    db::Lock,
    error::{Error, Kind, Result},
    feed::Actor,
};
use watchbill_entity::{SupervisorId, Timestamp, team};
use watchbill_fleet::{agents, supervisors};
use watchbill_policy::{Alert, CallPhase, Digest, Event};
use watchbill_supervision::alerts::{ReportMeta, Source};

use crate::{
    Pipeline, Receipt, USUAL_EVENT_BYTES,
    alert_repeats::{Counted, Sifted},
    batch::Batch,
    intake,
    submission::{Outcome, Work},
};

pub struct ExternalAlert {
    pub agent: Option<String>,
    pub team: Option<String>,
    pub alert: Alert,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    /// The `groupKey` of the webhook that carried the alert.
    pub group_key: Option<String>,
}

pub(super) struct AlertBatch {
    pub events: Vec<Event>,
    /// One for each of `events`.
    metas: Vec<ReportMeta>,
    others: Option<NonAgentAlerts>,
}

/// Alerts that name none of the sender's agents.
struct NonAgentAlerts {
    home: SupervisorId,
    /// The supervisor in whose subtree team names are looked up.
    teams_under: Option<SupervisorId>,
    alerts: Vec<ValidatedAlert>,
}

#[derive(Clone)]
struct ValidatedAlert {
    event: Event,
    meta: ReportMeta,
    team: Option<String>,
    /// Whether the same alert is also reported against its agent, and so is already counted.
    is_copy: bool,
}

impl ValidatedAlert {
    fn is_end(&self) -> bool {
        self.event.alert.as_ref().is_some_and(|alert| alert.resolved)
    }
}

impl AlertBatch {
    pub fn size(&self) -> usize {
        self.events.len() + self.others.as_ref().map_or(0, |others| others.alerts.len())
    }

    pub fn split_off(&mut self, place: usize) -> Self {
        let among_events = place.min(self.events.len());
        let others = self.others.as_mut().map(|others| NonAgentAlerts {
            alerts: others.alerts.split_off(place - among_events),
            ..*others
        });
        Self {
            events: self.events.split_off(among_events),
            metas: self.metas.split_off(among_events),
            others,
        }
    }
}

fn check(caller: &Caller, (relayed, times): Counted) -> Result<(bool, ValidatedAlert), String> {
    let ExternalAlert { agent, team, alert, starts_at, ends_at, group_key } = relayed;
    let now = caller.app.clock.now();
    // Grafana uses one alert name, such as DatasourceNoData, for all of its rules, so the rule's name tells them
    // apart. The monitor's group key is ignored for an agent's alerts, which are grouped by the agent's team.
    let told_apart_by = [group_key.as_ref().filter(|_| agent.is_none()), alert.labels.get("rulename")];
    let discriminator = told_apart_by.iter().any(Option::is_some).then(|| Digest::of(&json!(told_apart_by)));
    let id = starts_at
        .map(|start| caller.app.digest_key.digest(&json!([alert.name, alert.labels, start, alert.resolved])));
    let event = json!({
        "kind": "alert", "agent": agent.as_deref().unwrap_or("nobody"), "alert": alert, "id": id.map(|id| format!("alert:{id}")),
    });
    let meta = match alert.resolved {
        true => ReportMeta::relayed(ends_at.unwrap_or(now), None),
        // Without a start time, use the epoch, so that any end counts as later.
        false => ReportMeta::relayed(starts_at.unwrap_or(Timestamp::from_micros(0)), ends_at),
    };
    let mut meta = meta.with_discriminator(discriminator);
    meta.times = times;
    let event = intake::check_one(event, &caller.app.config.limits, now)?;
    let team = team.filter(|team| !team.contains('\0'));
    Ok((agent.is_some(), ValidatedAlert { event, meta, team, is_copy: false }))
}

impl Pipeline {
    /// Stores every valid alert, then returns the error of the first invalid one, if any. Monitors do not resend a
    /// refused request, so one bad alert must not lose the rest.
    pub async fn relay(
        &self,
        caller: &Caller,
        alerts: Vec<Result<ExternalAlert, String>>,
    ) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        intake::check_count(alerts.len(), &caller.app.config.limits)?;
        self.admit_rate(caller, alerts.len())?;
        let has_ends = alerts.iter().flatten().any(|each| each.alert.resolved);
        let _in_order = if has_ends { Some(self.alert_repeats.storing.read().await) } else { None };
        let Sifted { mut counted, to_store, firing } = self.alert_repeats.sift(caller, alerts);
        if !to_store.is_empty() {
            let stored = self.store_alerts(caller, to_store).await?;
            self.alert_repeats.remember(firing);
            counted.accepted += stored.accepted;
            counted.duplicates += stored.duplicates;
        }
        Ok(counted)
    }

    pub(crate) async fn store_alerts(
        &self,
        caller: &Caller,
        alerts: Vec<(usize, Result<Counted, String>)>,
    ) -> Result<Receipt> {
        let bytes = alerts.len() * USUAL_EVENT_BYTES;
        let validated =
            alerts.into_iter().map(|(index, alert)| (index, alert.and_then(|alert| check(caller, alert))));
        let mut checked = Vec::new();
        let mut refusal = None;
        for (index, alert) in blocking::if_large(bytes, || Vec::from_iter(validated)) {
            match alert {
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
        let own = self
            .agent_names
            .permitted_agents(caller, &Vec::from_iter(named.collect::<BTreeSet<_>>()))
            .await?;
        let own_home = own_supervisor(caller).await?;
        let has_ends = checked.iter().any(|(_, alert)| alert.is_end());
        let has_home = own_home.is_some()
            || (has_ends && self.rules.latest(&caller.app).await?.default_root().is_some());
        let mut of_agents = Vec::new();
        let mut others = Vec::new();
        for (names_agent, alert) in checked {
            if !names_agent || !own.contains(&alert.event.agent) {
                others.push(alert);
                continue;
            }
            // The alert may have started before its agent was registered, so resolve it under the supervisor too.
            others.extend(
                (alert.is_end() && has_home).then(|| ValidatedAlert { is_copy: true, ..alert.clone() }),
            );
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
            Some(NonAgentAlerts {
                home,
                teams_under: own_home.or(caller.bound_agent().and(Some(home))),
                alerts: others,
            })
        };
        let (events, metas) = of_agents.into_iter().map(|alert| (alert.event, alert.meta)).unzip();
        let receipt = self.submit_all(caller, Work::AlertBatch(AlertBatch { events, metas, others })).await?;
        refusal.map_or(Ok(receipt), Err)
    }

    async fn default_root(&self, caller: &Caller) -> Result<SupervisorId> {
        if let Some(root) = self.rules.latest(&caller.app).await?.default_root() {
            return Ok(root.id);
        }
        let tx = caller.app.begin(Actor::system(), Lock::Exclusive).await?;
        let root = supervisors::default_root(&tx).await?;
        tx.commit().await.map(|()| root.id)
    }
}

async fn own_supervisor(caller: &Caller) -> Result<Option<SupervisorId>> {
    let (None, Some(name)) = (caller.scope, caller.bound_agent()) else { return Ok(caller.scope) };
    match agents::named(&caller.app.db, name).await {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        agent => Ok(Some(agent?.supervisor_id)),
    }
}

impl Batch<'_> {
    pub(super) async fn relay(&mut self, caller: &Caller, relay: &AlertBatch) -> Result<Outcome> {
        let mut receipt = Receipt::default();
        let sender = &caller.actor;
        for (place, (event, meta)) in relay.events.iter().zip(&relay.metas).enumerate() {
            if self.is_out_of_time(place) {
                return Ok(Outcome::Reported(receipt, place));
            }
            let agent_id = self.agent(&event.agent)?.id;
            if event.id.as_ref().is_some_and(|id| !self.rows.claim(agent_id, id)) {
                let again = self.build_entry(event.clone(), CallPhase::Report)?;
                self.raise_event_alert(sender, &again, Some(*meta)).await?;
                receipt.duplicates += 1;
                continue;
            }
            let entry = self.apply_event(sender, event.clone(), CallPhase::Report).await?;
            self.raise_event_alert(sender, &entry, Some(*meta)).await?;
            let (entry, evaluator) = self.open(entry).await?;
            self.evaluate_and_store(entry, evaluator, None).await?;
            receipt.accepted += 1;
        }

        let Some(NonAgentAlerts { home, teams_under, alerts }) = &relay.others else {
            return Ok(Outcome::Reported(receipt, relay.size()));
        };
        let mut teams: BTreeMap<&str, Option<team::Model>> = BTreeMap::new();
        for (ValidatedAlert { event, meta, team, is_copy }, place) in alerts.iter().zip(relay.events.len()..)
        {
            if self.is_out_of_time(place) {
                return Ok(Outcome::Reported(receipt, place));
            }
            if let Some(name) = team.as_deref().filter(|name| !teams.contains_key(name)) {
                teams.insert(name, self.unique_team(name, *teams_under).await?);
            }
            let team = team.as_deref().and_then(|name| teams.get(name)?.as_ref());
            let at_home = Source::Other { subject_id: home.untyped(), supervisor_id: *home };
            let source = team.map_or(at_home, Source::Team);
            let inherited = self.rules.inherited(team.map_or(*home, |team| team.supervisor_id))?;
            let masked = inherited.mask.apply(event, self.key);
            if let Some(alert) = &masked.as_ref().map_or(event, |masked| &masked.event).alert {
                self.reports
                    .take(self.tx, sender, source, &inherited.settings, (alert, None, None), *meta)
                    .await?;
                // The alert may have started before its team was created, so resolve it under the supervisor too.
                if alert.resolved && team.is_some() {
                    self.reports
                        .take(self.tx, sender, at_home, &inherited.settings, (alert, None, None), *meta)
                        .await?;
                }
                receipt.accepted += u32::from(!is_copy);
            }
        }
        Ok(Outcome::Reported(receipt, relay.size()))
    }

    /// Finds the team with this name. Returns `None` if several teams share it.
    async fn unique_team(&self, name: &str, under: Option<SupervisorId>) -> Result<Option<team::Model>> {
        let named = team::Entity::find().filter(team::Column::Name.eq(name));
        let mut found =
            named.filter(Subtree(under).holds(team::Column::SupervisorId)).limit(2).all(self.tx).await?;
        Ok(found.pop().filter(|_| found.is_empty()))
    }
}
