//! Carries out the actions of a policy that matched, as far as its bounds allow.

use std::collections::HashMap;

use sea_orm::{EntityTrait, IntoActiveModel, sea_query::OnConflict};
use watchbill_entity::{
    Id, agent, cooldown,
    event::{ActionOutcome, ActionRecord},
    intervention::ActionDetails,
};
use watchbill_policy::{Action, Effect, Evaluation, Record, clip};

use crate::{
    alerts::{self, NewAlert},
    bulk,
    db::Tx,
    error::{Error, Kind, Result},
    feed::Actor,
    fleet::agents,
    interventions::{self, Request, Trigger},
    policies::{Binding, RuleBook},
};

const MAX_ALERT_NAME_CHARS: usize = 255;

/// One policy's match on one event.
pub(super) struct Effects<'a> {
    pub tx: &'a Tx,
    pub rules: &'a RuleBook,
    pub binding: &'a Binding,
    pub record: &'a Record,
    pub agent_id: Id,
    pub event_number: i64,
}

impl Effects<'_> {
    /// `locked` holds the transaction's agents by name. A target that is not among them joins them.
    pub async fn apply(
        &self,
        locked: &mut HashMap<String, agent::Model>,
        evaluation: &Evaluation,
    ) -> Result<Vec<ActionRecord>> {
        let mut records = Vec::with_capacity(evaluation.actions.len());
        // A cooldown starts once all the actions have had their turn, so that the first does not silence the rest.
        let mut acted_on = Vec::new();
        for action in &evaluation.actions {
            let attempt = match self.binding.restraint {
                Some(restraint) => Ok((restraint, None)),
                None => self.attempt(locked, action, evaluation, &mut acted_on).await,
            };
            let ((outcome, subject_id), note) = match attempt {
                Ok(result) => (result, None),
                Err(error) if matches!(error.kind, Kind::Internal | Kind::Unavailable) => return Err(error),
                Err(refusal) => ((ActionOutcome::Refused, None), Some(refusal.message)),
            };
            records.push(ActionRecord { action: action.name().to_owned(), outcome, subject_id, note });
        }
        self.start_cooldowns(acted_on).await?;
        Ok(records)
    }

    async fn attempt(
        &self,
        locked: &mut HashMap<String, agent::Model>,
        action: &Action,
        evaluation: &Evaluation,
        acted_on: &mut Vec<Id>,
    ) -> Result<(ActionOutcome, Option<Id>)> {
        let target = self.target(locked, action).await?;
        let last = cooldown::Entity::find_by_id((self.binding.policy_id, target.id)).one(self.tx).await?;
        if last.is_some_and(|last| self.tx.now.since(last.acted_at) < self.binding.policy.cooldown) {
            return Ok((ActionOutcome::Cooldown, None));
        }
        let result = self.perform(target, action, evaluation).await?;
        if result.0 == ActionOutcome::Taken && !acted_on.contains(&target.id) {
            acted_on.push(target.id);
        }
        Ok(result)
    }

    async fn target<'m>(
        &self,
        locked: &'m mut HashMap<String, agent::Model>,
        action: &Action,
    ) -> Result<&'m mut agent::Model> {
        if action.unresolved {
            return Err(Error::conflict("its target or instance names a field that is missing"));
        }
        let name = match &action.target {
            Some(target) if *target != self.agent_id.to_string() => {
                let found = agents::identified(self.tx, target).await?;
                if !self.rules.supervisor(found.supervisor_id)?.is_within(Some(self.binding.supervisor_id)) {
                    return Err(Error::forbidden(
                        "its target lies outside the subtree that the policy is assigned to",
                    ));
                }
                if !locked.contains_key(&found.name) {
                    // Out of id order. Should two nodes deadlock here, one batch is told to try again.
                    locked.insert(found.name.clone(), agents::lock(self.tx, found.id).await?);
                }
                found.name
            }
            _ => self.record.event.agent.clone(),
        };
        locked.get_mut(&name).ok_or_else(|| Error::internal("an action's target was not locked"))
    }

    async fn perform(
        &self,
        target: &mut agent::Model,
        action: &Action,
        evaluation: &Evaluation,
    ) -> Result<(ActionOutcome, Option<Id>)> {
        let Binding { policy_id, policy, .. } = self.binding;
        let actor = Actor::policy(*policy_id, &policy.name);
        let subject_id = match &action.effect {
            Effect::Alert { name, severity } => {
                let alert = NewAlert {
                    name: clip(name.as_ref().unwrap_or(&policy.name), MAX_ALERT_NAME_CHARS).into_owned(),
                    severity: (*severity).into(),
                    summary: Some(action.reason.clone()),
                    labels: Default::default(),
                    policy_id: Some(*policy_id),
                };
                let window = self.rules.inherited(target.supervisor_id)?.settings.correlation_window();
                alerts::raise(self.tx, &actor, target, window, alert).await?
            }
            Effect::Intervene { .. } if self.record.is_late() => {
                return Ok((ActionOutcome::LateEvent, None));
            }
            Effect::Intervene { kind, approval_required, instance, message } => {
                let kind = (*kind).into();
                if let Some(open) =
                    interventions::open_by_policy(self.tx, *policy_id, target.id, kind, instance.as_deref())
                        .await?
                {
                    return Ok((ActionOutcome::AlreadyOpen, Some(open)));
                }
                let request = Request {
                    kind,
                    supervisor_id: target.supervisor_id,
                    reason: action.reason.clone(),
                    details: ActionDetails {
                        instance: instance.clone(),
                        message: message.clone(),
                        ..Default::default()
                    },
                    approval_required: *approval_required,
                    asker: actor,
                    authority: self.binding.authority,
                    trigger: Some(Trigger {
                        policy_id: *policy_id,
                        policy_version: self.binding.version,
                        agent_id: self.agent_id,
                        event_number: self.event_number,
                        evidence: evaluation.trace.evidence(),
                    }),
                };
                interventions::open(self.tx, target, request).await?.id
            }
            Effect::Deny | Effect::RequireApproval(_) => {
                return Err(Error::conflict("it applies to checks, and this is an event"));
            }
        };
        Ok((ActionOutcome::Taken, Some(subject_id)))
    }

    async fn start_cooldowns(&self, targets: Vec<Id>) -> Result<()> {
        use cooldown::Column::{ActedAt, PolicyId, TargetId};
        let row = |target_id| {
            cooldown::Model { policy_id: self.binding.policy_id, target_id, acted_at: self.tx.now }
                .into_active_model()
        };
        let restart = OnConflict::columns([PolicyId, TargetId]).update_column(ActedAt).to_owned();
        Ok(bulk::insert_all_or(self.tx, targets.into_iter().map(row).collect(), Some(restart)).await?)
    }
}
