//! What each intervention requires of an agent, and what it does to the agent's status.

use watchbill_entity::{
    Id,
    agent::{self, AgentStatus},
    intervention::{
        self,
        InterventionType::{
            self, AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentSteer,
            AgentTerminate,
        },
    },
};

use crate::{
    alerts,
    auth::Subtree,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    fleet::agents,
    tasks,
};

/// For a hold or its reverse, whether it leaves the agent's processes suspended.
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
    authority: Option<Id>,
    by_hand: bool,
) -> Result<()> {
    let fault = match kind {
        AgentPause | AgentSteer if agent.terminated => "is terminated",
        // Or the exit that a termination causes could set off a policy that undoes it.
        AgentRestart if agent.terminated && !by_hand => {
            "is terminated, and only a restart by hand brings it back"
        }
        AgentPause if agent.paused => "is already paused",
        AgentResume if !agent.paused && agent.quarantined => "is quarantined, not paused; release it instead",
        AgentResume if !agent.paused => "is not paused",
        // Someone with a wider scope may quarantine again, to keep the first from lifting it.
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

/// Whether it ends the agent, and not one named instance of it.
pub(super) fn ends_agent(intervention: &intervention::Model) -> bool {
    intervention.intervention_type == AgentTerminate && intervention.action_details.instance.is_none()
}

/// Holds, their reverses and terminations take effect at the gate as soon as they are approved.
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
    // A held agent owes no heartbeats, so its silence counts from here.
    agent.watch.vitals.heard_at = Some(tx.now.into());
    store(tx, actor, agent).await
}

/// The rest take effect only once an executor has reported success.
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
    agent.watch.vitals.start_afresh(tx.now.into());
    if intervention.intervention_type == AgentRestart && intervention.action_details.instance.is_none() {
        tasks::take_back(tx, agent.id, intervention.executed_at.unwrap_or(tx.now)).await?;
    }
    for name in [alerts::MISSED_HEARTBEATS, alerts::CRASHED] {
        alerts::recover(tx, &tx.actor, agent.id, name).await?;
    }
    store(tx, &tx.actor, agent).await
}

async fn store(tx: &Tx, actor: &Actor, agent: &mut agent::Model) -> Result<()> {
    agents::settle_status(tx, actor, agent);
    Ok(db::update(tx, agent).await?)
}
