//! Carries out the actions of a policy that matched, as far as its bounds allow.

use sea_orm::{EntityTrait, IntoActiveModel, sea_query::OnConflict};
use watchbill_entity::{
    Id,
    agent::{self, Raised},
    channel::NoticeKind,
    cooldown,
    event::{ActionOutcome, ActionRecord},
    intervention::ActionDetails,
    notice::{Happening, Notice},
};
use watchbill_policy::{Action, Effect, Evaluation, EventKind, Record, Severity, clip};

use super::aim::{Aim, Locked};
use crate::{
    alerts::{self, NewAlert, Source},
    approvals::attention,
    bulk,
    db::Tx,
    error::{Error, Result},
    escalation,
    feed::Actor,
    interventions::{self, Origin, Request, Target, Trigger},
    notify,
    policies::{Binding, RuleBook},
};

const MAX_ALERT_NAME_CHARS: usize = 255;
/// An alert's name may be filled from the event, and an agent's row must not grow with them.
const MAX_WATCHED_ALERTS: usize = 50;

/// One policy's match on one event.
pub(super) struct Effects<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub binding: &'a Binding,
    pub record: &'a Record,
    pub agent_id: Id,
    pub event_number: i64,
}

/// What became of an action, and what it opened or met.
type Deed = (ActionOutcome, Option<Id>);

impl Effects<'_> {
    /// The interventions that it opens are added to `opened`.
    pub async fn apply(
        &self,
        locked: &mut Locked,
        opened: &mut Vec<Id>,
        evaluation: &Evaluation,
    ) -> Result<Vec<ActionRecord>> {
        let mut records = Vec::with_capacity(evaluation.actions.len());
        // A cooldown starts once all the actions have had their turn, so that the first does not silence the rest.
        let mut acted_on = Vec::new();
        for action in &evaluation.actions {
            if let Some(restraint) = self.binding.restraint {
                records.push(record(action, Ok((restraint, None)))?);
                continue;
            }
            let aims = match self.aims(locked, action).await {
                Ok(aims) => aims,
                Err(error) => {
                    records.push(record(action, Err(error))?);
                    continue;
                }
            };
            for aim in aims {
                let cools = aim.cools();
                let done = record(action, self.attempt(locked, aim, action, evaluation).await)?;
                if done.outcome == ActionOutcome::Taken {
                    acted_on.extend(Some(cools).filter(|id| !acted_on.contains(id)));
                    opened.extend(
                        done.subject_id.filter(|_| matches!(action.effect, Effect::Intervene { .. })),
                    );
                }
                records.push(done);
            }
        }
        self.start_cooldowns(acted_on).await?;
        Ok(records)
    }

    fn actor(&self) -> Actor {
        Actor::policy(self.binding.policy_id, &self.binding.policy.name)
    }

    async fn attempt(
        &self,
        locked: &mut Locked,
        aim: Aim,
        action: &Action,
        evaluation: &Evaluation,
    ) -> Result<Deed> {
        let last = cooldown::Entity::find_by_id((self.binding.policy_id, aim.cools())).one(self.tx).await?;
        if last.is_some_and(|last| self.tx.now.since(last.acted_at) < self.binding.policy.cooldown) {
            return Ok((ActionOutcome::Cooldown, None));
        }
        let target = match aim {
            Aim::Agent { name, .. } => Target::Agent(
                locked.get_mut(&name).ok_or_else(|| Error::internal("an action's target was not locked"))?,
            ),
            Aim::Team(team) => Target::Team(team),
            Aim::Task(task) => Target::Task(task),
            Aim::Policy(policy) => Target::Policy(policy),
        };
        let subject_id = match (&action.effect, target) {
            (Effect::Intervene { .. }, _) if self.record.is_late() => {
                return Ok((ActionOutcome::LateEvent, None));
            }
            (Effect::Intervene { kind, approval_required, instance, details, .. }, target) => {
                let (policy_id, kind) = (self.binding.policy_id, (*kind).into());
                let open = interventions::open_by_policy(
                    self.tx,
                    policy_id,
                    target.describe().1,
                    kind,
                    instance.as_deref(),
                );
                if let Some(open) = open.await? {
                    return Ok((ActionOutcome::AlreadyOpen, Some(open)));
                }
                let request = Request {
                    kind,
                    supervisor_id: target
                        .home()
                        .filter(|_| !matches!(target, Target::Policy(_)))
                        .unwrap_or(self.binding.supervisor_id),
                    reason: action.marked_reason.clone(),
                    details: ActionDetails {
                        instance: instance.clone(),
                        message: action.marked_message.clone(),
                        other: details.clone(),
                    },
                    approval_required: *approval_required,
                    asker: self.actor(),
                    authority: self.binding.authority,
                    origin: Origin::Policy(self.trigger(evaluation)),
                };
                Some(interventions::open(self.tx, target, request).await?.id)
            }
            (Effect::Alert { name, severity, auto_resolve }, Target::Agent(agent)) => {
                Some(self.alert(agent, name.as_ref(), *severity, *auto_resolve, action).await?)
            }
            (Effect::Escalate { severity }, Target::Agent(agent)) => {
                Some(self.escalate(agent, *severity, action).await?)
            }
            (Effect::Notify { severity }, Target::Agent(agent)) => {
                self.notify(agent, *severity, action).await.map(|()| None)?
            }
            _ => return Err(Error::conflict("it applies to checks, and this is an event")),
        };
        Ok((ActionOutcome::Taken, subject_id))
    }

    fn trigger(&self, evaluation: &Evaluation) -> Trigger {
        Trigger {
            policy_id: self.binding.policy_id,
            policy_version: self.binding.version,
            agent_id: self.agent_id,
            event_number: self.event_number,
            conversation: self.record.event.conversation.clone(),
            evidence: evaluation.trace.marked_evidence(),
        }
    }

    async fn alert(
        &self,
        agent: &mut agent::Model,
        name: Option<&String>,
        severity: Severity,
        auto_resolve: Option<bool>,
        action: &Action,
    ) -> Result<Id> {
        let Binding { policy_id, policy, .. } = self.binding;
        let name = clip(name.unwrap_or(&policy.name), MAX_ALERT_NAME_CHARS);
        let (is_own, raised) = (agent.id == self.agent_id, &mut agent.watch.raised);
        raised.retain(|earlier| (earlier.policy_id, &*earlier.name) != (*policy_id, &*name));
        let watched = is_own
            && auto_resolve.unwrap_or_else(|| policy.watches_a_level())
            && raised.len() < MAX_WATCHED_ALERTS;
        if watched {
            raised.push(Raised {
                policy_id: *policy_id,
                name: name.to_string(),
                trigger: self.record.event.kind,
                calm_since: None,
            });
        }
        let alert = NewAlert {
            policy_id: Some(*policy_id),
            watched,
            ..NewAlert::new(&name, severity.into(), action.marked_reason.clone())
        };
        alerts::raise(
            self.tx,
            &self.actor(),
            Source::Agent(agent),
            &self.rules.inherited(agent.supervisor_id)?.settings,
            alert,
        )
        .await
        .map(|firing| firing.group_id)
    }

    /// Escalates what the event is about. If that is no alert or approval, it raises an alert to escalate.
    async fn escalate(&self, agent: &mut agent::Model, severity: Severity, action: &Action) -> Result<Id> {
        let (event, reason) = (&self.record.event, action.marked_reason.clone());
        let group_id =
            match (&event.escalation, event.alert.as_ref().filter(|_| event.kind == EventKind::Alert)) {
                (Some(arrived), _) => {
                    let id = arrived.subject_id.parse().map_err(Error::internal)?;
                    if arrived.subject == escalation::APPROVAL {
                        return attention::escalate(self.tx, &self.actor(), id, reason).await.map(|()| id);
                    }
                    id
                }
                (None, Some(alert)) => {
                    let group = alerts::group_of(self.tx, self.agent_id, &alert.name).await?;
                    group.ok_or_else(|| Error::conflict("its alert is resolved"))?
                }
                (None, None) => self.alert(agent, None, severity, None, action).await?,
            };
        let from = event.escalation.as_ref().map_or(0, |arrived| arrived.level);
        alerts::escalate(self.tx, &self.actor(), group_id, from, reason).await.map(|()| group_id)
    }

    async fn notify(&self, agent: &agent::Model, severity: Severity, action: &Action) -> Result<()> {
        let name: String = url::form_urlencoded::byte_serialize(agent.name.as_bytes()).collect();
        let (title, path) = (
            format!("{}: {}", agent.name, action.marked_reason),
            format!("/agents/{}", name.replace('+', "%20")),
        );
        let notice = notify::notice(
            &self.tx.config,
            Happening::PolicyNotified,
            severity.into(),
            Id::generate(),
            &title,
            &path,
        );
        let notice =
            Notice { detail: Some(format!("From the policy {}.", self.binding.policy.name)), ..notice };
        if notify::tell(self.tx, Some(self.binding.supervisor_id), NoticeKind::Policy, notice).await? {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "no channel at or above the policy's supervisor takes POLICY notifications of severity {severity}"
        )))
    }

    async fn start_cooldowns(&self, targets: Vec<Id>) -> Result<()> {
        use cooldown::Column::{ActedAt, PolicyId, TargetId};
        let row = |target_id| {
            cooldown::Model { policy_id: self.binding.policy_id, target_id, acted_at: self.tx.now }
                .into_active_model()
        };
        let restart = OnConflict::columns([PolicyId, TargetId]).update_column(ActedAt).to_owned();
        Ok(bulk::insert_all_or(self.tx, targets.into_iter().map(row).collect(), restart).await?)
    }
}

/// A refusal is recorded. Any other error fails the batch.
fn record(action: &Action, deed: Result<Deed>) -> Result<ActionRecord> {
    let ((outcome, subject_id), note) = match deed {
        Ok(deed) => (deed, None),
        Err(refusal) if refusal.is_refusal() => ((ActionOutcome::Refused, None), Some(refusal.message)),
        Err(error) => return Err(error),
    };
    Ok(ActionRecord { action: action.name().to_owned(), outcome, subject_id, note })
}
