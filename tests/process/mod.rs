//! The built binary, run as users run it.

mod demo;
mod operator_cli;
mod policy_cli;
mod serve;
mod wrap;
mod wrap_commands;
