//! Planned work: roadmaps and intake, and the cycle that senses, ranks and dispatches it.

pub mod cycle;
pub mod roadmaps;
