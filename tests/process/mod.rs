//! The built binary, run as users run it.

mod chat_logs_cli;
mod chores_cli;
mod command_line;
mod cycle_cli;
mod data_cli;
mod demo;
mod faults;
mod flood;
mod operator_cli;
mod policies_in_git;
mod policy_cli;
mod run_cli;
mod run_crashes;
mod serve;
mod team_restart;
mod webhooks;
mod wrap;
mod wrap_commands;
