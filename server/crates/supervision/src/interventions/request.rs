//! Creates an intervention, whether a person, a policy or a team intervention requested it.

use watchbill_base::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
    validate,
};
use watchbill_entity::{
    AgentId, Id, InterventionId, JsonText, PolicyId, SupervisorId,
    approval::ApprovalKind,
    intervention::{self, ActionDetails, InterventionStatus, InterventionType, TargetType},
};
use watchbill_fleet::approvals::{self, Question};

use super::{Target, caps, core_type, dispatch, holds, team, uses_commands};

pub struct Request {
    pub kind: InterventionType,
    pub supervisor_id: SupervisorId,
    pub reason: String,
    pub details: ActionDetails,
    pub approval_required: bool,
    pub asker: Actor,
    /// The root of the requester's scope. `None` is the whole server.
    pub authority: Option<SupervisorId>,
    pub origin: Origin,
}

pub enum Origin {
    Manual {
        reverts: Option<Box<intervention::Model>>,
    },
    Policy(Trigger),
    /// One member's part in an action on a team.
    Team {
        parent_id: InterventionId,
        unattended: bool,
    },
}

/// The policy and the event behind an intervention.
pub struct Trigger {
    pub policy_id: PolicyId,
    pub policy_version: i32,
    pub agent_id: AgentId,
    pub event_number: i64,
    pub conversation: Option<String>,
    pub evidence: Vec<String>,
}

impl Origin {
    pub(super) fn is_manual(&self) -> bool {
        matches!(self, Self::Manual { .. })
    }
}

/// Validates and stores an intervention, and asks for approval if it needs one. Nothing is written if the request is
/// refused. For a type that the server performs itself, the caller must then call [`super::begin`].
pub async fn open(tx: &Tx, mut target: Target<'_>, mut request: Request) -> Result<intervention::Model> {
    target.validate_request(tx, &mut request).await?;
    let (trigger, reverts, parent_id, unattended) = match &request.origin {
        Origin::Manual { reverts } => (None, reverts.as_deref(), None, false),
        Origin::Policy(trigger) => (Some(trigger), None, None, true),
        Origin::Team { parent_id, unattended } => (None, None, Some(*parent_id), *unattended),
    };
    let (target_type, target_id, target_name) = target.describe();
    let members = match core_type(request.kind).for_member() {
        Some(_) => team::initial_members(tx, target_id.typed(), reverts).await?,
        None => Vec::new(),
    };
    let capped = match trigger {
        Some(_) if !request.approval_required => caps::exceeded(tx, &target, request.kind, &members).await?,
        _ => None,
    };
    let approval_required = request.approval_required || capped.is_some();
    let mut intervention = intervention::Model {
        id: Id::generate(),
        supervisor_id: request.supervisor_id,
        intervention_type: request.kind,
        target_type,
        target_id,
        target_name: target_name.to_owned(),
        reason: request.reason,
        rollback_plan: rollback_plan(request.kind, &request.details),
        action_details: JsonText(request.details),
        members: JsonText(members),
        undo: Default::default(),
        parent_id,
        reverts_id: reverts.map(|original| original.id),
        unattended: unattended && !approval_required,
        approval_required,
        approval_id: None,
        status: if approval_required { InterventionStatus::Pending } else { InterventionStatus::Approved },
        requested_by: request.asker.label.clone(),
        authority: request.authority,
        policy_id: trigger.map(|trigger| trigger.policy_id),
        policy_version: trigger.map(|trigger| trigger.policy_version),
        event_agent_id: trigger.map(|trigger| trigger.agent_id),
        event_number: trigger.map(|trigger| trigger.event_number),
        conversation: trigger.and_then(|trigger| trigger.conversation.clone()),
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
    if approval_required {
        let matched = trigger.into_iter().flat_map(|trigger| trigger.evidence.clone());
        let evidence =
            capped.map(|cause| format!("It waits because {cause}.")).into_iter().chain(matched).collect();
        intervention.approval_id =
            Some(approvals::ask(tx, &request.asker, question(&target, &intervention, evidence)).await?.id);
    }
    db::insert(tx, &intervention).await?;
    tx.record_as(&request.asker, "requested", &intervention);
    if let Target::Agent(agent) = &mut target
        && !approval_required
        && uses_commands(request.kind)
    {
        holds::on_approval(tx, &request.asker, agent, &intervention).await?;
        dispatch::schedule(tx, intervention.supervisor_id).await?;
    }
    Ok(intervention)
}

/// The requester's rollback plan if one was given, or else a default plan for a team intervention.
fn rollback_plan(kind: InterventionType, details: &ActionDetails) -> Option<String> {
    if let Some(given) = details.other.get("rollback_plan").filter(|given| !given.is_null()) {
        return Some(validate::storable_text(
            &given.as_str().map_or_else(|| given.to_string(), str::to_owned),
        ));
    }
    let each = core_type(kind).for_member()?;
    let undo = match each.reverse() {
        Some(reverse) => {
            format!("Reverting it will {} the members that it changed.", verb(reverse.into()).to_lowercase())
        }
        None if kind == InterventionType::TeamTerminate => {
            "A terminated member comes back only by a restart by hand.".to_owned()
        }
        None => "A restart cannot be undone.".to_owned(),
    };
    Some(format!(
        "It halts at the first failure and can be aborted; members not yet reached are left alone. {undo}"
    ))
}

pub(super) fn verb(kind: InterventionType) -> &'static str {
    use InterventionType::*;
    match kind {
        AgentPause | TeamPause => "Pause",
        AgentResume | TeamResume => "Resume",
        AgentQuarantine | TeamQuarantine => "Quarantine",
        AgentRelease | TeamRelease => "Release",
        AgentRestart | TeamRestart => "Restart",
        AgentTerminate | TeamTerminate => "Terminate",
        AgentSteer => "Steer",
        TaskReassign => "Reassign",
        TaskCancel => "Cancel",
        TaskReprioritize => "Reprioritize",
        CapacityReallocate => "Reallocate the capacity of",
        PolicyDisable => "Disable",
        PolicyEnable => "Enable",
        PolicyRollback => "Roll back",
    }
}

/// A one-line description of the intervention, such as "Pause the team billing".
pub(super) fn summary(intervention: &intervention::Model) -> String {
    let noun = match intervention.target_type {
        TargetType::Agent => String::new(),
        other => format!("the {} ", other.to_string().to_lowercase()),
    };
    let instance = intervention
        .action_details
        .instance
        .as_ref()
        .map(|name| format!(" (instance {name})"))
        .unwrap_or_default();
    format!("{} {noun}{}{instance}", verb(intervention.intervention_type), intervention.target_name)
}

/// Builds the approval request, with every detail listed so that the approver sees exactly what they would allow.
fn question(target: &Target<'_>, intervention: &intervention::Model, mut evidence: Vec<String>) -> Question {
    let details = &intervention.action_details;
    let names: Vec<_> = intervention.members.iter().map(|member| member.name.as_str()).collect();
    evidence.extend((!names.is_empty()).then(|| format!("members: {}", names.join(", "))));
    evidence.extend(details.message.iter().map(|message| format!("message: {message}")));
    let other = details.other.iter().filter(|(key, _)| *key != "rollback_plan");
    evidence.extend(other.map(|(key, value)| format!("{key}: {value}")));
    evidence.extend(intervention.rollback_plan.iter().map(|plan| format!("rollback_plan: {plan}")));
    Question {
        kind: ApprovalKind::Intervention,
        subject_id: intervention.id.untyped(),
        // A change to a policy is approved by the admins of the policy's owner, wherever it was requested.
        supervisor_id: if matches!(target, Target::Policy(_)) {
            target.owning_supervisor_id()
        } else {
            Some(intervention.supervisor_id)
        },
        agent_id: matches!(target, Target::Agent(_)).then_some(intervention.target_id.typed()),
        summary: summary(intervention),
        reason: intervention.reason.clone(),
        evidence,
        held_call: None,
        plan: None,
        work: None,
        run: None,
        deadline: None,
    }
}
