//! The API of a server in this process, on a controlled clock.

mod alerts;
mod approvals;
mod authorization;
mod commands;
mod decisions;
mod events;
mod feed;
mod fleet;
mod graphql;
mod interventions;
mod policies;
mod sessions;
mod sockets;
mod storage;
mod supervisors;
mod tokens;
