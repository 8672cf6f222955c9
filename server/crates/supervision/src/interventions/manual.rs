//! Interventions that a person requests or reverts.

use async_graphql::InputObject;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    config::Limits,
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    AnyId, InterventionId, SupervisorId, TeamId, assignment,
    intervention::{self, ActionDetails, Column, InterventionStatus, InterventionType, TargetType},
    policy, team,
};
use watchbill_fleet::agents;

use super::{Origin, Request, Target, begin, core_type, holds, lock, open, uses_commands};
use crate::policies;

/// An intervention asked for by hand.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateInterventionInput {
    /// A supervisor at or above the target. The default is the target's own.
    pub supervisor_id: Option<SupervisorId>,
    /// What to do.
    pub intervention_type: InterventionType,
    /// What kind of thing the target is. The default follows from the type.
    pub target_type: Option<TargetType>,
    /// The target's id, or an agent's or policy's name.
    pub target_id: String,
    /// Why, for the approver and the audit log.
    pub reason: String,
    /// For an agent, `instance` and a steer's `message`. For a team, `restart_mode` (`all_at_once` or
    /// `staggered`), `stagger_seconds` and `rollback_plan`. See `InterventionType` for the rest.
    /// Other keys are passed on to the executor.
    pub action_details: Option<Value>,
    /// Whether to wait for an admin. What is destructive always does, as does an operator's change to a policy.
    pub approval_required: Option<bool>,
}

pub async fn create(caller: &Caller, input: CreateInterventionInput) -> Result<intervention::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let intervention = create_in(caller, &tx, input, None).await?;
    tx.commit().await.map(|()| intervention)
}

/// Requests the intervention that reverses an earlier one which has taken effect.
pub async fn revert(
    caller: &Caller,
    id: InterventionId,
    reason: Option<String>,
) -> Result<intervention::Model> {
    use InterventionStatus::{Completed, Failed, Rejected};
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<intervention::Model>(&tx, id).await?;
    let (_, original) = lock(&tx, id).await?;
    let kind = original.intervention_type;
    let reverse =
        core_type(kind).reverse().ok_or_else(|| Error::conflict(format!("{kind} cannot be reverted")))?;
    if !has_taken_effect(kind, original.status) {
        return Err(Error::conflict(format!("it is {}, so there is nothing to revert", original.status))
            .with("status", original.status));
    }
    let reverting = intervention::Entity::find().filter(Column::RevertsId.eq(id));
    if let Some(earlier) = reverting.filter(Column::Status.is_not_in([Rejected, Failed])).one(&tx).await? {
        let state = if earlier.status == Completed { "has been" } else { "is being" };
        return Err(Error::conflict(format!("it {state} reverted by {}", earlier.requested_by))
            .with("intervention_id", earlier.id));
    }
    let input = CreateInterventionInput {
        supervisor_id: None,
        intervention_type: reverse.into(),
        target_type: Some(original.target_type),
        target_id: original.target_id.to_string(),
        reason: reason
            .filter(|reason| !reason.trim().is_empty())
            .unwrap_or_else(|| format!("Reverts the {kind} asked for by {}.", original.requested_by)),
        action_details: Some(original.undo.other.clone().into()),
        approval_required: None,
    };
    let intervention = create_in(caller, &tx, input, Some(original)).await?;
    tx.commit().await.map(|()| intervention)
}

/// Whether the intervention changed anything. A hold or its reverse applies to the agent's checks even if its
/// commands failed.
pub(super) fn has_taken_effect(kind: InterventionType, status: InterventionStatus) -> bool {
    let is_hold = holds::suspends(core_type(kind).for_member().map_or(kind, Into::into)).is_some();
    status == InterventionStatus::Completed || (status == InterventionStatus::Failed && is_hold)
}

async fn create_in(
    caller: &Caller,
    tx: &Tx,
    input: CreateInterventionInput,
    reverts: Option<intervention::Model>,
) -> Result<intervention::Model> {
    let kind = input.intervention_type;
    let usual: TargetType = core_type(kind).target_type().into();
    let is_of_team = match (kind, input.target_id.parse::<TeamId>()) {
        (InterventionType::CapacityReallocate, Ok(id)) => {
            team::Entity::find_by_id(id).one(tx).await?.is_some()
        }
        _ => false,
    };
    let target_type = input.target_type.unwrap_or(if is_of_team { TargetType::Team } else { usual });
    if target_type != usual && (kind, target_type) != (InterventionType::CapacityReallocate, TargetType::Team)
    {
        return Err(Error::invalid("target_type", format!("must be {usual} for {kind}")));
    }
    let id = || {
        input
            .target_id
            .parse::<AnyId>()
            .map_err(|_| Error::invalid("target_id", format!("must be the id of a {target_type}")))
    };
    let mut agent;
    let target = match target_type {
        TargetType::Agent => {
            agent = agents::lock(tx, agents::identified(tx, &input.target_id).await?.id).await?;
            Target::Agent(&mut agent)
        }
        TargetType::Team => Target::Team(Box::new(db::get(tx, id()?.typed()).await?)),
        TargetType::Task => Target::Task(Box::new(db::get(tx, id()?.typed()).await?)),
        TargetType::Policy => Target::Policy(Box::new(policies::identified(tx, &input.target_id).await?)),
    };
    caller.require_scope(tx, target.owning_supervisor_id()).await?;
    let unowned = reverts.as_ref().map(|original| original.supervisor_id);
    let supervisor_id = match (input.supervisor_id.or(target.owning_supervisor_id()).or(unowned), &target) {
        (None, Target::Policy(policy)) => assigned_supervisor_id(tx, policy).await?,
        (given, _) => given,
    };
    let supervisor = caller
        .supervisor(tx, supervisor_id.ok_or_else(|| Error::invalid("supervisor_id", "is required"))?)
        .await?;
    if target.owning_supervisor_id().is_some()
        && !Subtree(Some(supervisor.id)).covers(tx, target.owning_supervisor_id()).await?
    {
        return Err(Error::invalid("target_id", format!("must lie in the subtree of `{}`", supervisor.name)));
    }
    let limits = &tx.config.limits;
    let is_beyond_role = target_type == TargetType::Policy && caller.require(Permission::Administer).is_err();
    let request = Request {
        kind,
        supervisor_id: supervisor.id,
        reason: limits.required_text("reason", input.reason)?,
        details: check_details(limits, kind, input.action_details)?,
        approval_required: input.approval_required == Some(true)
            || core_type(kind).is_destructive()
            || is_beyond_role,
        asker: tx.actor.clone(),
        authority: caller.scope,
        origin: Origin::Manual { reverts: reverts.map(Box::new) },
    };
    begin(tx, open(tx, target, request).await?.id).await
}

async fn assigned_supervisor_id(tx: &Tx, policy: &policy::Model) -> Result<Option<SupervisorId>> {
    let assigned = policies::assignments::in_force().filter(assignment::Column::PolicyId.eq(policy.id));
    Ok(assigned.one(tx).await?.map(|assignment| assignment.supervisor_id))
}

fn check_details(limits: &Limits, kind: InterventionType, details: Option<Value>) -> Result<ActionDetails> {
    let details: ActionDetails = serde_json::from_value(validate::settings("action_details", details)?)
        .map_err(|_| Error::invalid("action_details", "must give `instance` and `message` as text"))?;
    if details.instance.is_some() && (holds::suspends(kind).is_some() || !uses_commands(kind)) {
        return Err(Error::invalid(
            "action_details.instance",
            format!("does not apply to {kind}, which is not aimed at one process"),
        ));
    }
    // The server performs these types itself, with no executor to pass extra keys to, so an unknown key is a
    // mistake.
    let known: Option<&[&str]> = match kind {
        InterventionType::TaskReassign => Some(&["agent"]),
        InterventionType::TaskReprioritize => Some(&["priority"]),
        InterventionType::CapacityReallocate => Some(&["capacity", "capacities"]),
        InterventionType::PolicyRollback => Some(&["version"]),
        _ => None,
    };
    if let Some(known) = known
        && let Some(key) =
            details.other.keys().find(|key| *key != "rollback_plan" && !known.contains(&key.as_str()))
    {
        let constraint = format!("has the unknown key `{key}`; {kind} takes `{}`", known.join("` or `"));
        return Err(Error::invalid("action_details", constraint));
    }
    Ok(ActionDetails {
        instance: details.instance.map(|name| limits.name("action_details.instance", name)).transpose()?,
        message: limits.optional_text("action_details.message", details.message)?,
        other: details.other,
    })
}
