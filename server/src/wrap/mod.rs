//! `watchbill wrap`: runs a program as a supervised agent.
//!
//! The program comes first. Nothing that the server does or fails to do touches it, short of a command.

mod executor;
mod hold;
mod process;
mod reporter;
mod signals;
mod steering;
mod terminal;
mod usage;

use std::{ffi::OsString, io::Write, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use watchbill_entity::{Id, intervention::InterventionType};

use self::{
    executor::{Done, Order},
    process::{Launch, Process},
    reporter::{Exit, PATIENCE, Reporter},
    signals::Signals,
    steering::Steering,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent's name. Several processes may share one, as its instances
    #[arg(long)]
    name: String,
    /// Where to register the agent, if the server has not seen it
    #[arg(long, value_name = "ID")]
    supervisor: Option<Id>,
    /// The time between heartbeats, such as 500ms or 10s
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = interval)]
    interval: Duration,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(300);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("expected a time from 100ms to 5m")
}

/// Tells the user. A closed pipe is no reason to stop supervising.
fn say(message: impl std::fmt::Display) {
    drop(writeln!(std::io::stderr(), "watchbill wrap: {message}"));
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { name, supervisor, interval, command } = arguments;
    watchbill_policy::check_name(&name, usize::MAX).map_err(|rule| anyhow!("--name {rule}"))?;
    // Or the program could read our token from /proc.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    // Our allocator turns huge pages off, which the program would inherit. A sandbox may refuse this.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(false).ok();
    let reporter = Reporter::from_environment(name, supervisor)?;
    // The agent's status is needed before its program starts, or a held one would get a head start.
    let mut first = None;
    if reporter.introduce().await? {
        first = tokio::time::timeout(PATIENCE, executor::poll(&reporter, Duration::ZERO))
            .await
            .ok()
            .and_then(Result::ok);
    }
    if let Some(delivery) = &first {
        reporter.hold.note(delivery.is_held());
    }
    let is_held = first.as_ref().map_or(reporter.hold.remembered().is_some(), executor::Delivery::is_held);
    match (first.as_ref().filter(|_| is_held), reporter.hold.remembered()) {
        (Some(delivery), _) => say(format_args!(
            "`{}` is {}, so its program will not start until that is lifted",
            reporter.agent, delivery.agent_status
        )),
        (None, Some(file)) if is_held => say(format_args!(
            "`{}` was held when the server was last reached, so its program will not start until the server lifts that (see {})",
            reporter.agent,
            file.display()
        )),
        _ => {}
    }

    // Without a folder for temporary files, the program runs all the same, and cannot be steered.
    let steering = Steering::listen().ok();
    let mut environment = reporter.environment();
    environment.extend(steering.as_ref().map(|steering| ("WATCHBILL_STEERING", steering.path().into())));

    let meter = usage::Meter::new().context("cannot measure processes on this system")?;
    let mut signals = Signals::listen()?;
    let mut process = match Process::start(Launch { command, environment }, is_held).await {
        Ok(process) => process,
        Err(failure) => {
            say(&failure);
            reporter.sign_off(Exit { code: failure.exit_code(), signal: None, expected: false }).await;
            return Ok(failure.exit_code().into());
        }
    };
    let heartbeats =
        AbortOnDropHandle::new(tokio::spawn(reporter.clone().beat(meter, process.watch_pid(), interval)));
    let (orders, mut ordered) = mpsc::channel(1);
    let mut executor =
        AbortOnDropHandle::new(tokio::spawn(executor::run(reporter.clone(), first, steering, orders)));

    let exit = loop {
        let overstays = process.overstays();
        tokio::select! {
            biased;
            exit = process.wait() => break exit?,
            signal = signals.next() => process.pass_on(signal),
            () = overstays => say(process.set_suspended(true).unwrap_or_else(|failure| failure)),
            Some(order) = ordered.recv() => {
                if let Some(exit) = obey(&mut process, &mut signals, order).await? {
                    // The result must reach the server before the sign-off, and before we are gone.
                    drop(heartbeats);
                    drop(tokio::time::timeout(executor::LAST_RESULT_PATIENCE, async {
                        tokio::select! { _ = &mut executor => {}, _ = signals.next_ending() => {} }
                    }).await);
                    return Ok(finish(&reporter, exit).await);
                }
            }
        }
    };
    drop((heartbeats, executor));
    Ok(finish(&reporter, exit).await)
}

async fn finish(reporter: &Reporter, exit: Exit) -> ExitCode {
    reporter.sign_off(exit).await;
    exit.code.into()
}

/// Carries out an order. Gives the program's exit if that was the end of it.
async fn obey(process: &mut Process, signals: &mut Signals, order: Order) -> anyhow::Result<Option<Exit>> {
    let (kind, reply) = match order {
        Order::Perform(kind, reply) => (kind, reply),
        Order::BeSuspended(suspended) => {
            if process.is_suspended() != suspended {
                say(process.set_suspended(suspended).unwrap_or_else(|failure| failure));
            }
            return Ok(None);
        }
    };
    let before = process.pid();
    let (result, exit) = match kind {
        InterventionType::AgentPause | InterventionType::AgentQuarantine => {
            (process.set_suspended(true), None)
        }
        InterventionType::AgentResume | InterventionType::AgentRelease => {
            (process.set_suspended(false), None)
        }

        InterventionType::AgentTerminate => {
            (Ok(format!("Ended process {before}.")), Some(process.end(signals).await?))
        }
        InterventionType::AgentRestart => {
            let exit = process.end(signals).await?;
            match process.start_again().await {
                Ok(()) => (Ok(format!("Restarted process {before} as {}.", process.pid())), None),
                Err(cause) => (
                    Err(format!("Ended process {before}, but {cause}.")),
                    Some(Exit { expected: false, ..exit }),
                ),
            }
        }
        other => (Err(format!("{other} is not something that a process can do.")), None),
    };
    say(result.as_ref().unwrap_or_else(|failure| failure));
    drop(reply.send(Done { result, last: exit.is_some() }));
    Ok(exit)
}
