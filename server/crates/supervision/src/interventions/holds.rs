//! The agent state that each intervention requires, and how each changes the agent's status. A hold is a pause or a
//! quarantine.

use watchbill_base::{
    auth::Subtree,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    SupervisorId,
    agent::{self, AgentStatus},
    intervention::{
        self,
        InterventionType::{
            self, AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentSteer,
            AgentTerminate,
        },
    },
};
use watchbill_fleet::agents;

use crate::{alerts, tasks};

/// `Some(true)` for a hold, which suspends the agent's processes; `Some(false)` for its reverse; `None` for any
/// other type.
pub(super) fn suspends(kind: InterventionType) -> Option<bool> {
    match kind {
        AgentPause | AgentQuarantine => Some(true),
        AgentResume | AgentRelease => Some(false),
        _ => None,
    }
}

/// Refuses an intervention that does not fit the agent's state. `authority` is the asker's subtree.
pub(super) async fn check(
    tx: &Tx,
    agent: &agent::Model,
    kind: InterventionType,
    authority: Option<SupervisorId>,
    by_hand: bool,
) -> Result<()> {
    let fault = match kind {
        AgentPause | AgentSteer | AgentRestart if agent.retired_at.is_some() => "is retired",
        AgentPause | AgentSteer if agent.terminated => "is terminated",
        // Otherwise the exit caused by a termination could trigger a policy that restarts the agent.
        AgentRestart if agent.terminated && !by_hand => {
            "is terminated, and only a restart by hand brings it back"
        }
        AgentPause if agent.paused => "is already paused",
        AgentResume if !agent.paused && agent.quarantined => "is quarantined, not paused; release it instead",
        AgentResume if !agent.paused => "is not paused",
        // Someone with a wider scope may quarantine again, so that whoever imposed the first quarantine can no
        // longer lift it.
        AgentQuarantine
            if agent.quarantined && Subtree(agent.quarantine_authority).covers(tx, authority).await? =>
        {
            "is already quarantined"
        }
        AgentRelease if !agent.quarantined => "is not quarantined",
        AgentRelease if !Subtree(authority).covers(tx, agent.quarantine_authority).await? => {
            return Err(Error::forbidden(format!(
                "`{}` was quarantined by someone with a wider scope",
                agent.name
            )));
        }
        _ => return Ok(()),
    };
    Err(Error::conflict(format!("`{}` {fault}", agent.name)).with("status", agent.status))
}

/// Whether the intervention terminates the whole agent, rather than one named instance.
pub(super) fn ends_agent(intervention: &intervention::Model) -> bool {
    intervention.intervention_type == AgentTerminate && intervention.action_details.instance.is_none()
}

/// Applies a hold, its reverse or a termination to the agent's status on approval, so that checks see it before any
/// command is performed.
pub(super) async fn on_approval(
    tx: &Tx,
    actor: &Actor,
    agent: &mut agent::Model,
    intervention: &intervention::Model,
) -> Result<()> {
    match intervention.intervention_type {
        AgentPause => agent.paused = true,
        AgentResume => agent.paused = false,
        _ if ends_agent(intervention) => agent.terminated = true,
        AgentQuarantine => (agent.quarantined, agent.quarantine_authority) = (true, intervention.authority),
        AgentRelease => (agent.quarantined, agent.quarantine_authority) = (false, None),
        _ => return Ok(()),
    }
    // A held agent is not expected to send heartbeats, so restart the missed-heartbeat timer.
    agent.watch.vitals.heard_at = Some(tx.now.into());
    save_agent(tx, actor, agent).await
}

/// Updates the agent once a restart or termination has completed: resets its vitals and ends its liveness alerts. A
/// restart of the whole agent also takes back its tasks.
pub(super) async fn on_completion(
    tx: &Tx,
    agent: &mut agent::Model,
    intervention: &intervention::Model,
) -> Result<()> {
    match intervention.intervention_type {
        AgentRestart => (agent.terminated, agent.reported_status) = (false, AgentStatus::Running),
        _ if ends_agent(intervention) => {}
        _ => return Ok(()),
    }
    agent.watch.vitals.promised &= !agent.terminated;
    let last_number = watchbill_fleet::agents::last_event_number(tx, agent).await?;
    agent.watch.vitals.reset_for_new_process(tx.now.into(), last_number.unsigned_abs());
    if intervention.intervention_type == AgentRestart && intervention.action_details.instance.is_none() {
        tasks::requeue_after_restart(tx, agent.id, intervention.executed_at.unwrap_or(tx.now)).await?;
    }
    for name in [alerts::MISSED_HEARTBEATS, alerts::CRASHED] {
        alerts::recover(tx, &tx.actor, agent.id.untyped(), name).await?;
    }
    save_agent(tx, &tx.actor, agent).await
}

async fn save_agent(tx: &Tx, actor: &Actor, agent: &mut agent::Model) -> Result<()> {
    agents::refresh_status(tx, actor, agent);
    Ok(db::update(tx, agent).await?)
}
