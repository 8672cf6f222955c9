//! The command line.

mod policy;
mod serve;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::{demo, graphql, wrap};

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
    /// Check and try policy files, with no server.
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print the GraphQL schema.
    Schema,
    /// One of the demo's example programs.
    #[command(hide = true)]
    DemoAgent { behaviour: demo::Behaviour },
}

pub fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        // Not `eprintln!`, which panics when the pipe has closed.
        drop(writeln!(std::io::stderr(), "error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let many_threads = tokio::runtime::Runtime::new;
    let one_thread = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Serve(arguments) => {
            many_threads()?.block_on(async { serve::run(arguments, interrupted()?).await })?
        }
        Command::Demo(arguments) => {
            many_threads()?.block_on(async { demo::run(arguments, interrupted()?).await })?
        }
        Command::Schema => std::io::stdout().write_all(graphql::sdl().as_bytes())?,
        Command::DemoAgent { behaviour } => behaviour.act(),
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
