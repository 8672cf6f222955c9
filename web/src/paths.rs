//! Builds the URL paths of the dashboard's pages.

use crate::api::types::Id;

pub fn agent_path(name: &str) -> String {
    format!("/agents/{}", js_sys::encode_uri_component(name))
}

pub fn event_path(agent: &str, number: u64) -> String {
    format!("{}/events/{number}", agent_path(agent))
}

pub fn conversation_path(agent: &str, name: &str) -> String {
    format!("{}/conversations/{}", agent_path(agent), js_sys::encode_uri_component(name))
}

pub fn intervention_path(id: &Id) -> String {
    format!("/interventions/{}", id.0)
}

pub fn alert_path(id: &Id) -> String {
    format!("/alerts/{}", id.0)
}

pub fn approval_path(id: &Id) -> String {
    format!("/approvals/{}", id.0)
}

pub fn supervisor_path(id: &Id) -> String {
    format!("/supervisors/{}", id.0)
}

pub fn digest_path(supervisor_id: &Id) -> String {
    format!("/digest/{}", supervisor_id.0)
}

pub fn roadmap_path(id: &Id) -> String {
    format!("/roadmaps/{}", id.0)
}

pub fn run_path(id: &Id) -> String {
    format!("/runs/{}", id.0)
}

pub fn task_path(id: &Id) -> String {
    format!("/tasks/{}", id.0)
}

pub fn team_path(id: &Id) -> String {
    format!("/teams/{}", id.0)
}

pub fn policy_path(id: &Id) -> String {
    format!("/policies/{}", id.0)
}

/// The page that drafts a guard from one of an agent's calls.
pub fn rule_path(agent: &str, number: u64) -> String {
    format!("/policies/new?agent={}&event={number}", js_sys::encode_uri_component(agent))
}
