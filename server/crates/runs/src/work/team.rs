//! The snapshot of a supervisor and its delegates that a run works from.

use serde::{Deserialize, Serialize};
use watchbill_base::db;
use watchbill_entity::{
    SupervisorId,
    run::EndReason,
    run_setup::{RunPattern, RunSettings},
    run_step::Enactment,
    supervisor::{self, SupervisorStatus},
};

use super::Work;
use crate::{
    flow::{Flow, Stop},
    hosted::{self, Delegate, DelegateKind, setups},
};

/// A supervisor and its delegates as they were at intake.
#[derive(Clone, Serialize, Deserialize)]
pub struct Team {
    pub id: SupervisorId,
    pub name: String,
    pub description: Option<String>,
    /// The agent that the supervisor's own events are attributed to.
    pub agent: String,
    pub settings: RunSettings,
    pub members: Vec<Member>,
    pub eligible: Vec<String>,
    /// The routing policies that narrowed `eligible`. They are cited when a dispatch to any other agent is refused.
    pub routed_by: Vec<Enactment>,
    /// Text that policies add to the prompt of the supervisor's model.
    pub instructions: Vec<String>,
    /// Whether a sequencing or playbook policy applies, so that the order of dispatches matters.
    pub is_ordered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub kind: DelegateKind,
    description: Option<String>,
    capabilities: Vec<String>,
    /// The agent that this member's events are attributed to. `supervisor_id` is that agent's supervisor.
    pub agent: String,
    pub supervisor_id: SupervisorId,
}

impl Team {
    pub fn is_iterative(&self) -> bool {
        self.settings.pattern == RunPattern::Iterative
    }
}

impl Member {
    fn of(Delegate { name, kind, description, agent }: &Delegate) -> Self {
        let name = name.clone();
        let description = description.clone();
        let capabilities = agent.capabilities.0.clone();
        Self {
            name,
            kind: *kind,
            description,
            capabilities,
            agent: agent.name.clone(),
            supervisor_id: agent.supervisor_id,
        }
    }

    pub fn describe(&self) -> String {
        let description = self.description.clone().unwrap_or_else(|| format!("The agent {}.", self.name));
        match self.capabilities.as_slice() {
            [] => description,
            all => format!("{description} Capabilities: {}.", all.join(", ")),
        }
    }
}

impl Work<'_> {
    /// Loads a supervisor's team. Also returns its delegates, and a warning for each one that is left out.
    pub(super) async fn load_team(
        &self,
        id: SupervisorId,
        is_top: bool,
    ) -> Flow<(Team, Vec<Delegate>, Vec<String>)> {
        let home: supervisor::Model = db::get(&self.app.db, id).await?;
        let not_set_up = || Stop::ended(EndReason::NotSetUp, format!("{} has no run settings.", home.name));
        let setup = setups::of(&self.app.db, id).await?.ok_or_else(not_set_up)?;
        if !is_top && matches!(home.status, SupervisorStatus::Paused | SupervisorStatus::Terminated) {
            return Err(Stop::ended(EndReason::Denied, format!("{} is {}.", home.name, home.status)));
        }
        let settings = if is_top { self.journal.run.settings.0.clone() } else { setup.settings.0 };
        let (delegates, faults) = hosted::delegates(&self.app.db, &home, &settings).await?;
        let team = Team {
            id,
            agent: db::get::<watchbill_entity::agent::Model>(&self.app.db, setup.agent_id).await?.name,
            name: home.name,
            description: home.description,
            settings,
            members: delegates.iter().map(Member::of).collect(),
            eligible: delegates.iter().map(|delegate| delegate.name.clone()).collect(),
            routed_by: Vec::new(),
            instructions: Vec::new(),
            is_ordered: false,
        };
        Ok((
            team,
            delegates,
            faults.iter().map(|fault| format!("A delegate is left out: {fault}.")).collect(),
        ))
    }
}
