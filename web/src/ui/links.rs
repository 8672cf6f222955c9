//! Links to the pages of agents, conversations, supervisors and teams.

use leptos::prelude::*;

use crate::{
    api::types::{AgentName, SupervisorName, TeamName},
    paths::{agent_path, conversation_path, supervisor_path, team_path},
};

fn link(href: String, name: String) -> AnyView {
    view! { <a href=href>{name}</a> }.into_any()
}

pub fn agent_link(agent: AgentName) -> AnyView {
    link(agent_path(&agent.name), agent.name)
}

pub fn conversation_link(agent: &str, name: String) -> AnyView {
    link(conversation_path(agent, &name), name)
}

pub fn supervisor_link(supervisor: SupervisorName) -> AnyView {
    link(supervisor_path(&supervisor.id), supervisor.name)
}

pub fn team_link(team: TeamName) -> AnyView {
    link(team_path(&team.id), team.name)
}
