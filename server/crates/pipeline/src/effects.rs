//! Runs the actions of a policy that matched, unless a cooldown or a restraint such as shadow mode prevents them.

use sea_orm::{EntityTrait, IntoActiveModel, sea_query::OnConflict};
use watchbill_base::{
    bulk,
    db::Tx,
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    AgentId, AlertGroupId, AnyId, Id, InterventionId,
    agent::{self, Raised},
    channel::NoticeKind,
    cooldown,
    event::{ActionOutcome, ActionRecord},
    intervention::ActionDetails,
    notice::{Happening, Notice},
};
use watchbill_fleet::{approvals::attention, escalation, notify};
use watchbill_policy::{Action, Effect, Evaluation, EventKind, Record, Severity, clip};
use watchbill_supervision::{
    alerts::{self, NewAlert, Source},
    interventions::{self, Origin, Request, Target, Trigger},
    policies::{Binding, RuleBook},
};

use super::target::{ActionTarget, LockedAgents};

const MAX_ALERT_NAME_CHARS: usize = 255;
/// Alert names can be filled in from events, so this caps how many an agent's row tracks.
const MAX_WATCHED_ALERTS: usize = 50;

/// Runs the actions for one policy's match on one event.
pub(super) struct Effects<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub binding: &'a Binding,
    pub record: &'a Record,
    pub agent_id: AgentId,
    pub event_number: i64,
}

/// An action's outcome, and the id of the intervention, alert group or approval that it concerned.
type ActionResult = (ActionOutcome, Option<AnyId>);

impl Effects<'_> {
    /// Runs each action on each of its targets. The ids of new interventions are added to `opened`.
    pub async fn apply(
        &self,
        locked: &mut LockedAgents,
        opened: &mut Vec<InterventionId>,
        evaluation: &Evaluation,
    ) -> Result<Vec<ActionRecord>> {
        let mut records = Vec::with_capacity(evaluation.actions.len());
        // Cooldowns start only after all the actions have run, so that the first does not suppress the rest.
        let mut acted_on = Vec::new();
        for action in &evaluation.actions {
            if let Some(suppression) = self.binding.suppression {
                records.push(record(action, Ok((suppression, None)))?);
                continue;
            }
            let targets = match self.targets(locked, action).await {
                Ok(targets) => targets,
                Err(error) => {
                    records.push(record(action, Err(error))?);
                    continue;
                }
            };
            for target in targets {
                let cooldown_key = target.cooldown_key();
                let done = record(action, self.attempt(locked, target, action, evaluation).await)?;
                if done.outcome == ActionOutcome::Taken {
                    acted_on.extend(Some(cooldown_key).filter(|id| !acted_on.contains(id)));
                    opened.extend(
                        done.subject_id
                            .filter(|_| matches!(action.effect, Effect::Intervene { .. }))
                            .map(Id::typed),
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
        locked: &mut LockedAgents,
        target: ActionTarget,
        action: &Action,
        evaluation: &Evaluation,
    ) -> Result<ActionResult> {
        let last = cooldown::Entity::find_by_id((self.binding.policy_id, target.cooldown_key()))
            .one(self.tx)
            .await?;
        if last.is_some_and(|last| self.tx.now.since(last.acted_at) < self.binding.policy.cooldown) {
            return Ok((ActionOutcome::Cooldown, None));
        }
        let target = match target {
            ActionTarget::Agent { name, .. } => Target::Agent(
                locked.get_mut(&name).ok_or_else(|| Error::internal("an action's target was not locked"))?,
            ),
            ActionTarget::Team(team) => Target::Team(team),
            ActionTarget::Task(task) => Target::Task(task),
            ActionTarget::Policy(policy) => Target::Policy(policy),
        };
        let subject_id = match (&action.effect, target) {
            (Effect::Intervene { .. }, _) if self.record.is_late() => {
                return Ok((ActionOutcome::LateEvent, None));
            }
            (Effect::Intervene { kind, approval_required, instance, details, .. }, target) => {
                let policy_id = self.binding.policy_id;
                let kind = (*kind).into();
                let open = interventions::find_open_for_policy(
                    self.tx,
                    policy_id,
                    target.describe().1,
                    kind,
                    instance.as_deref(),
                );
                if let Some(open) = open.await? {
                    return Ok((ActionOutcome::AlreadyOpen, Some(open.untyped())));
                }
                let request = Request {
                    kind,
                    supervisor_id: target
                        .owning_supervisor_id()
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
                Some(interventions::open(self.tx, target, request).await?.id.untyped())
            }
            (Effect::Alert { name, severity, auto_resolve }, Target::Agent(agent)) => {
                Some(self.alert(agent, name.as_ref(), *severity, *auto_resolve, action).await?.untyped())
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
    ) -> Result<AlertGroupId> {
        let Binding { policy_id, policy, .. } = self.binding;
        let name = clip(name.unwrap_or(&policy.name), MAX_ALERT_NAME_CHARS);
        let is_own = agent.id == self.agent_id;
        let raised = &mut agent.watch.raised;
        raised.retain(|earlier| (earlier.policy_id, &*earlier.name) != (*policy_id, &*name));
        let expects_recovery = is_own
            && auto_resolve.unwrap_or_else(|| policy.is_level_triggered())
            && raised.len() < MAX_WATCHED_ALERTS;
        if expects_recovery {
            raised.push(Raised {
                policy_id: *policy_id,
                name: name.to_string(),
                trigger: self.record.event.kind,
                calm_since: None,
            });
        }
        let alert = NewAlert {
            policy_id: Some(*policy_id),
            conversation: self.record.event.conversation.clone().filter(|_| is_own),
            event_number: is_own.then_some(self.event_number),
            expects_recovery,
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

    /// Escalates the alert or approval that the event is about. For any other event, raises an alert and escalates
    /// that.
    async fn escalate(&self, agent: &mut agent::Model, severity: Severity, action: &Action) -> Result<AnyId> {
        let event = &self.record.event;
        let reason = action.marked_reason.clone();
        let group_id =
            match (&event.escalation, event.alert.as_ref().filter(|_| event.kind == EventKind::Alert)) {
                (Some(arrived), _) => {
                    let id: AnyId = arrived.subject_id.parse().map_err(Error::internal)?;
                    if arrived.subject == escalation::APPROVAL {
                        return attention::escalate(self.tx, &self.actor(), id.typed(), reason)
                            .await
                            .map(|()| id);
                    }
                    id.typed()
                }
                (None, Some(alert)) => {
                    let group =
                        alerts::firing_group_id(self.tx, self.agent_id.untyped(), &alert.name).await?;
                    group.ok_or_else(|| Error::conflict("its alert is resolved"))?
                }
                (None, None) => self.alert(agent, None, severity, None, action).await?,
            };
        let from = event.escalation.as_ref().map_or(0, |arrived| arrived.level);
        alerts::escalate(self.tx, &self.actor(), group_id, from, reason).await.map(|()| group_id.untyped())
    }

    async fn notify(&self, agent: &agent::Model, severity: Severity, action: &Action) -> Result<()> {
        let name: String = url::form_urlencoded::byte_serialize(agent.name.as_bytes()).collect();
        let title = format!("{}: {}", agent.name, action.marked_reason);
        let path = format!("/agents/{}", name.replace('+', "%20"));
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

    async fn start_cooldowns(&self, targets: Vec<AnyId>) -> Result<()> {
        use cooldown::Column::{ActedAt, PolicyId, TargetId};
        let row = |target_id| {
            cooldown::Model { policy_id: self.binding.policy_id, target_id, acted_at: self.tx.now }
                .into_active_model()
        };
        let restart = OnConflict::columns([PolicyId, TargetId]).update_column(ActedAt).to_owned();
        Ok(bulk::insert_all_or(self.tx, targets.into_iter().map(row).collect(), restart).await?)
    }
}

/// Builds the stored record of an action. A refusal is recorded as its outcome; any other error fails the batch.
fn record(action: &Action, result: Result<ActionResult>) -> Result<ActionRecord> {
    let ((outcome, subject_id), note) = match result {
        Ok(result) => (result, None),
        Err(refusal) if refusal.is_refusal() => ((ActionOutcome::Refused, None), Some(refusal.message)),
        Err(error) => return Err(error),
    };
    Ok(ActionRecord { action: action.name().to_owned(), outcome, subject_id, note })
}
