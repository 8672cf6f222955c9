//! The API of a server in this process, on a controlled clock.

mod alerts;
mod approvals;
mod authorization;
mod backtests;
mod budgets;
mod commands;
mod decisions;
mod events;
mod feed;
mod fleet;
mod gate;
mod graphql;
mod held_calls;
mod interventions;
mod learning;
mod manifests;
mod masking;
mod policies;
mod rollout;
mod sessions;
mod sockets;
mod storage;
mod supervisors;
mod tokens;
mod undecided;
