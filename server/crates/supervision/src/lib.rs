//! What binds agents and what is done about them: policies, halts, budgets, alerts, tasks and interventions.

pub mod alerts;
pub mod budgets;
pub mod halts;
pub mod interventions;
pub mod policies;
pub mod tasks;
