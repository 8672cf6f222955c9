//! `watchbill wrap`: runs a program as a supervised agent.
//!
//! Only the server's commands affect the running program. A server error or outage never does.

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
use watchbill_entity::{SupervisorId, intervention::InterventionType};

use self::{
    executor::{CommandOutcome, ProcessRequest},
    process::{Launch, Process},
    reporter::{Exit, Reporter, SERVER_TIMEOUT},
    signals::Signals,
    steering::SteeringSocket,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent's name. Several processes may share one, as its instances
    #[arg(long)]
    name: String,
    /// Where to register the agent, if the server has not seen it
    #[arg(long, value_name = "ID")]
    supervisor: Option<SupervisorId>,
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

/// Prints to standard error. Ignores write errors, since a closed pipe is no reason to stop supervising.
fn print_notice(message: impl std::fmt::Display) {
    drop(writeln!(std::io::stderr(), "watchbill wrap: {message}"));
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { name, supervisor, interval, command } = arguments;
    watchbill_policy::check_name(&name, usize::MAX).map_err(|rule| anyhow!("--name {rule}"))?;
    // Otherwise the program could read wrap's token from /proc.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    // Wrap's allocator disables transparent huge pages, and the program would inherit that, so enable them again. A
    // sandbox may refuse this call.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(false).ok();
    let reporter = Reporter::from_environment(name, supervisor)?;
    // Fetch the agent's status before starting its program, or a held agent would run briefly.
    let mut first = None;
    if reporter.send_first_heartbeat().await? {
        first = tokio::time::timeout(SERVER_TIMEOUT, executor::poll(&reporter, Duration::ZERO))
            .await
            .ok()
            .and_then(Result::ok);
    }
    if let Some(delivery) = &first {
        reporter.hold.set_held(delivery.is_held());
    }
    let is_held = first.as_ref().map_or(reporter.hold.existing_file().is_some(), executor::Delivery::is_held);
    match (first.as_ref().filter(|_| is_held), reporter.hold.existing_file()) {
        (Some(delivery), _) => print_notice(format_args!(
            "`{}` is {}, so its program will not start until that is lifted",
            reporter.agent, delivery.agent_status
        )),
        (None, Some(file)) if is_held => print_notice(format_args!(
            "`{}` was held when the server was last reached, so its program will not start until the server lifts that (see {})",
            reporter.agent,
            file.display()
        )),
        _ => {}
    }

    // If the steering socket cannot be created (no temporary folder), the program still runs but cannot be steered.
    let steering = SteeringSocket::listen().ok();
    let mut environment = reporter.environment();
    environment.extend(steering.as_ref().map(|steering| ("WATCHBILL_STEERING", steering.path().into())));

    let meter = usage::UsageMeter::new().context("cannot measure processes on this system")?;
    let mut signals = Signals::listen()?;
    let mut process = match Process::start(Launch { command, environment }, is_held).await {
        Ok(process) => process,
        Err(failure) => {
            print_notice(&failure);
            reporter.sign_off(Exit { code: failure.exit_code(), signal: None, expected: false }).await;
            return Ok(failure.exit_code().into());
        }
    };
    let heartbeats = AbortOnDropHandle::new(tokio::spawn(reporter.clone().send_heartbeats(
        meter,
        process.watch_pid(),
        interval,
    )));
    let (request_sender, mut request_receiver) = mpsc::channel(1);
    let mut executor = AbortOnDropHandle::new(tokio::spawn(executor::run(
        reporter.clone(),
        first,
        steering,
        request_sender,
    )));

    let exit = loop {
        let resuspend_due = process.resuspend_due();
        tokio::select! {
            biased;
            exit = process.wait() => break exit?,
            signal = signals.next() => process.forward_signal(signal),
            () = resuspend_due => print_notice(process.set_suspended(true).unwrap_or_else(|failure| failure)),
            Some(request) = request_receiver.recv() => {
                if let Some(exit) = handle_request(&mut process, &mut signals, request).await? {
                    // The command's result must reach the server before the sign-off is sent and wrap exits.
                    drop(heartbeats);
                    drop(tokio::time::timeout(executor::FINAL_REPORT_TIMEOUT, async {
                        tokio::select! { _ = &mut executor => {}, _ = signals.next_termination() => {} }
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

/// Carries out a request from the executor. Returns the program's exit if the request ended it for good.
async fn handle_request(
    process: &mut Process,
    signals: &mut Signals,
    request: ProcessRequest,
) -> anyhow::Result<Option<Exit>> {
    let (kind, reply) = match request {
        ProcessRequest::Perform(kind, reply) => (kind, reply),
        ProcessRequest::SetSuspended(suspended) => {
            if process.is_suspended() != suspended {
                print_notice(process.set_suspended(suspended).unwrap_or_else(|failure| failure));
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
            (Ok(format!("Ended process {before}.")), Some(process.terminate(signals).await?))
        }
        InterventionType::AgentRestart => {
            let exit = process.terminate(signals).await?;
            match process.respawn().await {
                Ok(()) => (Ok(format!("Restarted process {before} as {}.", process.pid())), None),
                Err(cause) => (
                    Err(format!("Ended process {before}, but {cause}.")),
                    Some(Exit { expected: false, ..exit }),
                ),
            }
        }
        other => (Err(format!("{other} is not something that a process can do.")), None),
    };
    print_notice(result.as_ref().unwrap_or_else(|failure| failure));
    drop(reply.send(CommandOutcome { result, is_final: exit.is_some() }));
    Ok(exit)
}
