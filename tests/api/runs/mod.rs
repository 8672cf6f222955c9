//! Supervised runs.

mod agent_approval;
mod api;
mod approvals;
mod conversations;
mod delegates;
mod effects;
mod intent_guard;
mod iterative;
mod limits;
mod mcp;
mod output_formatter;
mod patterns;
pub mod plan_approval;
mod playbook;
mod providers;
mod reasoning;
mod resuming;
mod routing;
mod sequencing;
mod setup;
mod stop_reasons;
mod supervision;
mod tools;
