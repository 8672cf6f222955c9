use async_graphql::InputObject;
use serde::Deserialize;
use serde_json::Value;
use watchbill_entity::{
    Id, JsonText, agent,
    approval::ApprovalKind,
    intervention::{self, ActionDetails, InterventionStatus, InterventionType, TargetType},
    supervisor,
};

use super::{dispatch, holds};
use crate::{
    approvals::{self, Question},
    auth::{Caller, Permission},
    config::Limits,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    fleet::agents,
    validate,
};

/// An intervention asked for by hand.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateInterventionInput {
    /// A supervisor at or above the target. The default is the target's own.
    pub supervisor_id: Option<Id>,
    /// What to do.
    pub intervention_type: InterventionType,
    /// What kind of thing the target is. The default is AGENT.
    pub target_type: Option<TargetType>,
    /// The agent's id or name.
    pub target_id: String,
    /// Why, for the approver and the audit log.
    pub reason: String,
    /// `instance` names the one instance to restart, terminate or steer, and `message` is what a steer
    /// says (by default, the reason). Other keys are passed on to the executor.
    pub action_details: Option<Value>,
    /// Whether to wait for an admin. Restart and terminate always do.
    pub approval_required: Option<bool>,
}

pub struct Request {
    pub kind: InterventionType,
    pub supervisor_id: Id,
    pub reason: String,
    pub details: ActionDetails,
    pub approval_required: bool,
    pub asker: Actor,
    /// The asker's subtree.
    pub authority: Option<Id>,
    pub trigger: Option<Trigger>,
}

/// The policy and the event behind an intervention.
pub struct Trigger {
    pub policy_id: Id,
    pub policy_version: i32,
    pub agent_id: Id,
    pub event_number: i64,
    pub evidence: Vec<String>,
}

pub async fn create(caller: &Caller, input: CreateInterventionInput) -> Result<intervention::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let mut agent = agents::lock(&tx, agents::identified(&tx, &input.target_id).await?.id).await?;
    let home: supervisor::Model = caller.fetch(&tx, agent.supervisor_id).await?;
    let supervisor = caller.supervisor(&tx, input.supervisor_id.unwrap_or(home.id)).await?;
    if !home.is_within(Some(supervisor.id)) {
        return Err(Error::invalid(
            "target_id",
            format!("must be an agent in the subtree of `{}`", supervisor.name),
        ));
    }
    let (TargetType::Agent, kind) = (input.target_type.unwrap_or(TargetType::Agent), input.intervention_type);
    let limits = &tx.config.limits;
    let request = Request {
        kind,
        supervisor_id: supervisor.id,
        reason: limits
            .optional_text("reason", Some(input.reason))?
            .ok_or_else(|| Error::invalid("reason", "must not be blank"))?,
        details: check_details(limits, kind, input.action_details)?,
        approval_required: input.approval_required == Some(true)
            || watchbill_policy::InterventionType::from(kind).is_destructive(),
        asker: tx.actor.clone(),
        authority: caller.scope,
        trigger: None,
    };
    let intervention = open(&tx, &mut agent, request).await?;
    tx.commit().await?;
    Ok(intervention)
}

fn check_details(limits: &Limits, kind: InterventionType, details: Option<Value>) -> Result<ActionDetails> {
    let details: ActionDetails = serde_json::from_value(validate::settings("action_details", details)?)
        .map_err(|_| Error::invalid("action_details", "must give `instance` and `message` as text"))?;
    if details.instance.is_some() && holds::suspends(kind).is_some() {
        return Err(Error::invalid(
            "action_details.instance",
            format!("does not apply to {kind}, which holds the whole agent"),
        ));
    }
    Ok(ActionDetails {
        instance: details.instance.map(|name| limits.name("action_details.instance", name)).transpose()?,
        message: limits.optional_text("action_details.message", details.message)?,
        other: details.other,
    })
}

/// Opens an intervention on an agent that `tx` has locked. A refusal has written nothing.
pub async fn open(tx: &Tx, agent: &mut agent::Model, mut request: Request) -> Result<intervention::Model> {
    holds::check(tx, agent, request.kind, request.authority, request.trigger.is_some()).await?;
    if request.kind == InterventionType::AgentSteer {
        request.details.message.get_or_insert_with(|| request.reason.clone());
    }

    let trigger = request.trigger.as_ref();
    let mut intervention = intervention::Model {
        id: Id::generate(),
        supervisor_id: request.supervisor_id,
        intervention_type: request.kind,
        target_type: TargetType::Agent,
        target_id: agent.id,
        reason: request.reason,
        action_details: JsonText(request.details),
        approval_required: request.approval_required,
        approval_id: None,
        status: if request.approval_required {
            InterventionStatus::Pending
        } else {
            InterventionStatus::Approved
        },
        requested_by: request.asker.label.clone(),
        authority: request.authority,
        policy_id: trigger.map(|trigger| trigger.policy_id),
        policy_version: trigger.map(|trigger| trigger.policy_version),
        event_agent_id: trigger.map(|trigger| trigger.agent_id),
        event_number: trigger.map(|trigger| trigger.event_number),
        approved_by: None,
        approved_at: None,
        executed_at: None,
        completed_at: None,
        error_message: None,
        outcome: None,
        verification: None,
        verified_at: None,
        effectiveness_after: None,
        created_at: tx.now,
        updated_at: tx.now,
    };
    if request.approval_required {
        let evidence = request.trigger.map(|trigger| trigger.evidence).unwrap_or_default();
        intervention.approval_id =
            Some(approvals::ask(tx, &request.asker, question(agent, &intervention, evidence)).await?.id);
    }
    db::insert(tx, &intervention).await?;
    tx.record_as(&request.asker, "requested", &intervention);
    if !request.approval_required {
        holds::on_approval(tx, &request.asker, agent, &intervention).await?;
        dispatch::schedule(tx, intervention.supervisor_id).await?;
    }
    Ok(intervention)
}

/// The approver must see exactly what they would be allowing.
fn question(agent: &agent::Model, intervention: &intervention::Model, mut evidence: Vec<String>) -> Question {
    let verb = match intervention.intervention_type {
        InterventionType::AgentPause => "Pause",
        InterventionType::AgentResume => "Resume",
        InterventionType::AgentQuarantine => "Quarantine",
        InterventionType::AgentRelease => "Release",
        InterventionType::AgentRestart => "Restart",
        InterventionType::AgentTerminate => "Terminate",
        InterventionType::AgentSteer => "Steer",
    };
    let details = &intervention.action_details;
    let instance = details.instance.as_ref().map(|name| format!(" (instance {name})")).unwrap_or_default();
    evidence.extend(details.message.iter().map(|message| format!("message: {message}")));
    evidence.extend(details.other.iter().map(|(key, value)| format!("{key}: {value}")));
    Question {
        kind: ApprovalKind::Intervention,
        subject_id: intervention.id,
        supervisor_id: Some(intervention.supervisor_id),
        agent_id: Some(agent.id),
        summary: format!("{verb} {}{instance}", agent.name),
        reason: intervention.reason.clone(),
        evidence,
        held_call: None,
        deadline: None,
    }
}
