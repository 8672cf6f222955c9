//! The command line.

mod approvals;
mod claude_code;
mod cycle;
mod data;
mod examples;
mod files;
mod fleet;
mod halt;
mod plans;
mod policy;
mod run;
mod serve;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::{client::Client, demo, encoding::printable, graphql, wrap};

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
    /// Run a server on a scratch database, with a live example fleet.
    Demo(demo::Arguments),
    /// Run any program as a supervised agent.
    ///
    /// It reads the server's address from WATCHBILL_URL and an AGENT token from WATCHBILL_TOKEN.
    Wrap(wrap::Arguments),
    /// Check, try, test and backtest policy files.
    #[command(subcommand)]
    Policy(policy::Command),
    /// Make a file of supervisors, teams, agents and policies true, wholly or not at all.
    Apply(fleet::Apply),
    /// Print the fleet as the YAML that `apply` takes.
    Export,
    /// Ask a supervisor for something, show the run's progress, and print its answer.
    Run(run::Arguments),
    /// Turn a request in plain words into planned tasks. It starts nothing.
    Intake(plans::Intake),
    /// Show, import and export roadmaps.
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
    /// Check the audit log.
    #[command(subcommand)]
    Audit(data::Audit),
    /// Take a consistent copy of a SQLite database, while its server runs.
    Backup(data::Backup),
    /// Bring a database's schema up to date, or move one from SQLite to PostgreSQL.
    Migrate(data::Migrate),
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
    let cli = Cli::from_arg_matches(&examples::added_to(Cli::command()).get_matches())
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
            many_threads()?.block_on(async { serve::run(arguments, interrupted()?).await })?
        }
        Command::Demo(arguments) => {
            many_threads()?.block_on(async { demo::run(arguments, interrupted()?).await })?
        }
        Command::Apply(arguments) => fleet::apply(arguments)?,
        Command::Export => fleet::export()?,
        Command::Approvals(arguments) => approvals::run(arguments)?,
        Command::Intake(arguments) => plans::intake(arguments)?,
        Command::Roadmap(arguments) => plans::roadmap(arguments)?,
        Command::Cycle(arguments) => return cycle::run(arguments),
        Command::Halt(arguments) => halt::run(arguments)?,
        Command::ClaudeCode(arguments) => claude_code::run(arguments)?,
        Command::Audit(command) => return data::audit(command),
        Command::Backup(arguments) => data::backup(arguments)?,
        Command::Migrate(arguments) => data::migrate(arguments)?,
        Command::Completions { shell } => {
            // The library panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "watchbill", &mut script);
            std::io::stdout().write_all(&script)?
        }
        Command::Config => std::io::stdout().write_all(include_bytes!("../../../deploy/watchbill.toml"))?,
        Command::Schema => std::io::stdout().write_all(graphql::sdl().as_bytes())?,
        Command::DemoAgent { behaviour } => behaviour.act(),
        Command::Run(arguments) => return run::run(arguments),
        Command::Policy(command) => return policy::run(command),
        Command::Wrap(arguments) => {
            let runtime = one_thread()?;
            let code = runtime.block_on(wrap::run(arguments));
            // A name lookup that hangs must not keep the exit code waiting.
            runtime.shutdown_background();
            return code;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn one_thread() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Does `work` with the server and token that the environment names.
fn with_client<T>(work: impl AsyncFnOnce(Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
    one_thread()?.block_on(async { work(Client::from_environment()?).await })
}

/// A list's items; none, for anything else.
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| printable(&value.to_string()), printable)
}

/// Ends on SIGINT or SIGTERM. It listens from this call on, not from when it is first awaited.
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
