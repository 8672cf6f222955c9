//! Things done to agents, teams, tasks and policies, by a policy or by hand.

use crate::prelude::*;

stored_enum! {
/// What an intervention does.
#[graphql(remote = "watchbill_policy::InterventionType")]
InterventionType {
/// Holds the agent, and suspends its processes.
AgentPause,
/// Lifts a pause.
AgentResume,
/// Like a pause, but only those with scope over whoever imposed it may lift it.
AgentQuarantine,
/// Lifts a quarantine.
AgentRelease,
/// Ends the agent's processes and starts them again. Destructive.
AgentRestart,
/// Ends the agent's processes. Destructive.
AgentTerminate,
/// Sends the agent a message.
AgentSteer,
        /// Pauses each member of a team.
        TeamPause,
        /// Resumes each member of a team.
        TeamResume,
        /// Quarantines each member of a team.
        TeamQuarantine,
        /// Releases each member of a team.
        TeamRelease,
        /// Restarts each member of a team. Destructive.
        TeamRestart,
        /// Terminates each member of a team. Destructive.
        TeamTerminate,
        /// Takes a task from its holder, and gives it to `agent` or to any other.
        TaskReassign,
        /// Ends a task. Destructive.
        TaskCancel,
        /// Gives a task another `priority`.
        TaskReprioritize,
        /// Sets an agent's `capacity`, or the `capacities` of a team's members. With neither, a team's
        /// healthy members share the capacity of those that are out of service.
        CapacityReallocate,
        /// Deactivates a policy.
        PolicyDisable,
        /// Activates a policy.
        PolicyEnable,
        /// Saves an earlier `version` of a policy, by default the one before the latest, as the next.
        PolicyRollback,
}
}

stored_enum! {
/// What an intervention is aimed at.
#[graphql(remote = "watchbill_policy::TargetType")]
    TargetType { Agent, Team, Policy, Task }
}

stored_enum! {
    /// How far an action on a team has got with one member.
    MemberStatus {
        /// Its turn has not come.
        Waiting,
        /// Its own intervention is under way.
        Executing,
        /// Done.
        Completed,
        /// Not done, or not known to be.
        Failed,
        /// Left alone; the note says why.
        Skipped,
    }
}

/// One member's part in an action on a team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
#[graphql(name = "InterventionMember")]
pub struct Member {
    /// The agent's id.
    pub agent_id: AgentId,
    /// Its name.
    pub name: String,
    /// How far it has got.
    pub status: MemberStatus,
    /// Its own intervention, once its turn has come.
    pub intervention_id: Option<InterventionId>,
    /// Why it failed or was skipped.
    pub note: Option<String>,
}

stored_enum! {
/// Where an intervention stands.
InterventionStatus {
/// Waiting for a person.
Pending,
/// Waiting for its supervisor to have room for it.
Approved,
/// Refused by a person, or not approved in time.
Rejected,
/// Its commands are out.
Executing,
/// Done.
Completed,
/// Not done, or not known to be.
Failed,
}
}

impl InterventionStatus {
    pub const OPEN: [Self; 3] = [Self::Pending, Self::Approved, Self::Executing];
}

stored_enum! {
/// What is known of an intervention's effect.
InterventionOutcome {
/// It was carried out.
Succeeded,
/// It was not carried out, or not by every instance.
Failed,
/// A command was delivered and never answered, so it may have been carried out.
Unknown,
}
}

stored_enum! {
/// Whether a policy's intervention did any good.
Verification {
/// It completed, and the policy was false throughout the settling time. A success.
Cleared,
/// It completed, and the policy matched again.
CameBack,
/// Nobody decided it, or no event told either way. It leaves the score alone.
Unobserved,
/// It was not carried out.
Failed,
/// A person said no.
Rejected,
}
}

/// The particulars of an action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActionDetails {
    /// The one instance to act on, instead of every live one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// What a steer tells the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Anything else, passed on to the executor.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "interventions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: InterventionId,
    pub supervisor_id: SupervisorId,
    pub intervention_type: InterventionType,
    pub target_type: TargetType,
    pub target_id: AnyId,
    pub target_name: String,
    pub reason: String,
    pub action_details: JsonText<ActionDetails>,
    pub members: JsonText<Vec<Member>>,
    pub rollback_plan: Option<String>,
    /// The details of the intervention that would undo it.
    #[serde(skip)]
    pub undo: JsonText<ActionDetails>,
    /// The action on a team that it is part of.
    pub parent_id: Option<InterventionId>,
    pub reverts_id: Option<InterventionId>,
    /// Whether a policy started it and no person was asked.
    pub unattended: bool,
    pub approval_required: bool,
    pub approval_id: Option<ApprovalId>,
    pub status: InterventionStatus,
    pub requested_by: String,
    /// The subtree of whoever asked for it; `None` is the whole server.
    #[serde(skip)]
    pub authority: Option<SupervisorId>,
    pub policy_id: Option<PolicyId>,
    pub policy_version: Option<i32>,
    /// With `event_number`, the event that set the policy off.
    pub event_agent_id: Option<AgentId>,
    pub event_number: Option<i64>,
    /// That event's conversation, by which an erasure finds it once the event has been pruned.
    #[serde(skip)]
    pub conversation: Option<String>,
    pub approved_by: Option<String>,
    pub approved_at: Option<Timestamp>,
    pub executed_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub error_message: Option<String>,
    pub outcome: Option<InterventionOutcome>,
    pub verification: Option<Verification>,
    pub verified_at: Option<Timestamp>,
    /// Its policy's score once this had been counted.
    pub effectiveness_after: Option<f64>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
