//! An agent's position in the supervisor tree.

use watchbill_base::error::Result;
use watchbill_entity::{agent, supervisor, team};
use watchbill_policy::{AgentFacts, SupervisorFacts, Surroundings, TeamFacts};
use watchbill_supervision::{
    budgets::Spender,
    policies::{InheritedConfig, RuleBook},
};

/// An agent's supervisor, team and inherited configuration. Valid for a whole transaction.
pub(super) struct AgentPlacement<'a> {
    pub supervisor: &'a supervisor::Model,
    pub inherited: &'a InheritedConfig,
    pub team: Option<&'a team::Model>,
}

impl<'a> AgentPlacement<'a> {
    pub fn new(rules: &'a RuleBook, agent: &agent::Model, team: Option<&'a team::Model>) -> Result<Self> {
        Ok(Self {
            supervisor: rules.supervisor(agent.supervisor_id)?,
            inherited: rules.inherited(agent.supervisor_id)?,
            team,
        })
    }

    pub fn spender(&self, agent: &'a agent::Model, conversation: Option<&'a str>) -> Spender<'a> {
        Spender {
            agent,
            supervisor: self.supervisor,
            settings: &self.inherited.settings,
            team: self.team,
            conversation,
        }
    }

    pub fn surroundings(&self, agent: &agent::Model) -> Surroundings {
        let Self { supervisor, team, .. } = self;
        Surroundings {
            agent: AgentFacts {
                id: agent.id.to_string(),
                name: agent.name.clone(),
                status: agent.status.to_string(),
                labels: agent.labels.0.clone(),
                capabilities: agent.capabilities.0.clone(),
                findings: agent.watch.vitals.findings.clone(),
            },
            team: team.map(|team| {
                TeamFacts::new(team.id.to_string(), team.name.clone(), team.member_count, &team.coherence)
            }),
            supervisor: SupervisorFacts {
                id: supervisor.id.to_string(),
                name: supervisor.name.clone(),
                status: supervisor.status.to_string(),
                hierarchy_level: supervisor.hierarchy_level,
            },
        }
    }
}
