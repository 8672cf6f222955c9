//! The command line.

mod approvals;
mod audit;
mod chat_logs;
mod chores;
mod claude_code;
mod conversations;
mod cycle;
mod database;
mod examples;
mod files;
mod fleet;
mod halt;
mod input;
mod json_file;
mod lookup;
mod output;
mod plans;
mod policy;
mod risk;
mod run;
mod serve;
mod time;
mod wait;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use watchbill_base::encoding::printable;
use watchbill_client::{Client, wrap};

use crate::{demo, graphql};

/// A control plane that supervises fleets of AI agents.
#[derive(Parser)]
#[command(name = "watchbill", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server and its dashboard.
    Serve(serve::Arguments),
    /// Wait until the server at WATCHBILL_URL is ready.
    Wait(wait::Arguments),
    /// Run a server on a scratch database, with a live example fleet.
    Demo(demo::Arguments),
    /// Run any program as a supervised agent.
    ///
    /// It reads the server's address from WATCHBILL_URL and an AGENT token from WATCHBILL_TOKEN.
    Wrap(wrap::Arguments),
    /// Check, test and backtest policy files, and list or change a server's policies.
    #[command(subcommand)]
    Policy(policy::Command),
    /// Import, export, list, show and mark conversations.
    #[command(subcommand)]
    Conversations(conversations::Command),
    /// Learn from chat logs which conversations go wrong.
    #[command(subcommand)]
    Risk(risk::Command),
    /// Change the server to match files of supervisors, teams, agents and policies, wholly or not at all.
    Apply(fleet::Apply),
    /// Print the fleet as the YAML that `apply` takes.
    Export,
    /// List, rename, retire, restore and delete agents.
    Agents(chores::agents::Arguments),
    /// List, rename, retire and delete supervisors.
    Supervisors(chores::supervisors::Arguments),
    /// List, create, rotate and revoke API tokens.
    Tokens(chores::tokens::Arguments),
    /// List, create and offboard the people who sign in.
    Users(chores::users::Arguments),
    /// Search the tool calls of the whole fleet, or export them.
    Calls(chores::calls::Arguments),
    /// Show what was spent, by agent, model, team, supervisor or label.
    Costs(chores::costs::Arguments),
    /// List the budgets, and how much of each is spent.
    Budgets(chores::budgets::Arguments),
    /// Ask a supervisor for something, show the run's progress, and print its answer.
    Run(run::Arguments),
    /// Turn a request in plain words into planned tasks. It starts nothing.
    Intake(plans::Intake),
    /// Show, import, export, rename, retire and delete roadmaps.
    Roadmap(plans::Roadmap),
    /// Sense, rank, and print the digest of what needs deciding.
    ///
    /// If the server cannot be reached, it prints the mirror's last digest and exits with 3.
    Cycle(cycle::Arguments),
    /// List what waits for a person, and decide it.
    Approvals(approvals::Arguments),
    /// Deny every check in a subtree, or those for one tool, until the halt is lifted.
    Halt(halt::Arguments),
    /// Print the settings that have Claude Code ask the server at WATCHBILL_URL before each tool call.
    ClaudeCode(claude_code::Arguments),
    /// Export or verify the audit log.
    #[command(subcommand)]
    Audit(audit::Command),
    /// Take a consistent copy of a SQLite database, while its server runs.
    Backup(database::Backup),
    /// Bring a database's schema up to date, or move one from SQLite to PostgreSQL.
    Migrate(database::Migrate),
    /// Print a shell's completions.
    Completions { shell: clap_complete::Shell },
    /// Print a config file with every setting, commented out.
    Config,
    /// Print the GraphQL schema.
    Schema,
    /// One of the demo's example programs.
    #[command(hide = true)]
    DemoAgent { behaviour: demo::Behaviour },
}

pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&examples::add_to_help(Cli::command()).get_matches())
        .unwrap_or_else(|fault| fault.exit());
    run(cli.command).unwrap_or_else(|error| {
        // Not `eprintln!`, which panics when the pipe has closed.
        drop(writeln!(std::io::stderr(), "error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let many_threads = tokio::runtime::Runtime::new;
    match command {
        Command::Serve(arguments) => {
            many_threads()?.block_on(async { serve::run(arguments, shutdown_signal()?).await })?
        }
        Command::Demo(arguments) => {
            many_threads()?.block_on(async { demo::run(arguments, shutdown_signal()?).await })?
        }
        Command::Apply(arguments) => fleet::apply(arguments)?,
        Command::Export => fleet::export()?,
        Command::Agents(arguments) => chores::agents::run(arguments)?,
        Command::Supervisors(arguments) => chores::supervisors::run(arguments)?,
        Command::Tokens(arguments) => chores::tokens::run(arguments)?,
        Command::Users(arguments) => chores::users::run(arguments)?,
        Command::Calls(arguments) => chores::calls::run(arguments)?,
        Command::Costs(arguments) => chores::costs::run(arguments)?,
        Command::Budgets(arguments) => chores::budgets::run(arguments)?,
        Command::Wait(arguments) => wait::run(arguments)?,
        Command::Conversations(command) => conversations::run(command)?,
        Command::Risk(command) => risk::run(command)?,
        Command::Approvals(arguments) => approvals::run(arguments)?,
        Command::Intake(arguments) => plans::intake(arguments)?,
        Command::Roadmap(arguments) => plans::roadmap(arguments)?,
        Command::Cycle(arguments) => return cycle::run(arguments),
        Command::Halt(arguments) => halt::run(arguments)?,
        Command::ClaudeCode(arguments) => claude_code::run(arguments)?,
        Command::Audit(command) => return audit::run(command),
        Command::Backup(arguments) => database::backup(arguments)?,
        Command::Migrate(arguments) => database::migrate(arguments)?,
        Command::Completions { shell } => {
            // Generate into a buffer, because clap_complete panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "watchbill", &mut script);
            std::io::stdout().write_all(&script)?
        }
        Command::Config => std::io::stdout().write_all(include_bytes!("../../../deploy/watchbill.toml"))?,
        Command::Schema => std::io::stdout().write_all(graphql::sdl().as_bytes())?,
        Command::DemoAgent { behaviour } => behaviour.run_forever(),
        Command::Run(arguments) => return run::run(arguments),
        Command::Policy(command) => return policy::run(command),
        Command::Wrap(arguments) => {
            let runtime = single_thread_runtime()?;
            let code = runtime.block_on(wrap::run(arguments));
            // Do not wait for blocking tasks: a hung DNS lookup would delay the exit.
            runtime.shutdown_background();
            return code;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn single_thread_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `work` with a client for the server and token that the environment names.
fn with_client<T>(work: impl AsyncFnOnce(Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
    single_thread_runtime()?.block_on(async { work(Client::from_environment()?).await })
}

/// Iterates over a JSON array. Any other value yields nothing.
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Renders a JSON value for the terminal: strings without quotes, anything else as JSON, with control characters
/// escaped.
fn display_text(value: &Value) -> String {
    value.as_str().map_or_else(|| printable(&value.to_string()), printable)
}

/// Returns a future that completes on SIGINT or SIGTERM. The handlers are installed by this call, not when the
/// future is first polled.
fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
