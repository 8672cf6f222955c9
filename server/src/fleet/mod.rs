//! The fleet: the tree of supervisors, their teams, and the agents.

pub mod agents;
pub mod supervisors;
pub mod teams;
