//! The wrapped program, as a process group.

use std::{
    ffi::OsString,
    io::{self, ErrorKind},
    os::unix::process::ExitStatusExt,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, getpgrp},
};
use tokio::{
    process::{Child, Command},
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    reporter::Exit,
    signals::{ENDING, Signals},
    terminal, usage,
};
use crate::client::TOKEN_VARIABLE;

/// How long the group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot start `{}`: {cause}", program.to_string_lossy())]
pub struct CannotStart {
    program: OsString,
    cause: io::Error,
}

impl CannotStart {
    /// As shells have it.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    }
}

pub struct Process {
    command: Vec<OsString>,
    child: Child,
    /// The id of the process and of its group.
    pid: watch::Sender<Pid>,
    suspended: bool,
    /// Whether the user has asked wrap itself to end.
    asked_to_end: bool,
}

fn spawn(command: &[OsString]) -> Result<(Child, Pid), CannotStart> {
    let program = command.first().cloned().unwrap_or_default();
    let child = Command::new(&program)
        .args(command.iter().skip(1))
        .env_remove(TOKEN_VARIABLE)
        .env_remove("WATCHBILL_ADMIN_TOKEN")
        .process_group(0)
        .spawn()
        .and_then(|child| Ok((child.id().ok_or(ErrorKind::Other)?, child)));
    let (pid, child) = child.map_err(|cause| CannotStart { program, cause })?;
    let pid = Pid::from_raw(pid.cast_signed());
    terminal::lend(pid);
    Ok((child, pid))
}

impl Process {
    pub fn start(command: Vec<OsString>) -> Result<Self, CannotStart> {
        let (child, pid) = spawn(&command)?;
        Ok(Self { command, child, pid: watch::Sender::new(pid), suspended: false, asked_to_end: false })
    }

    /// Starts the command again after [`Self::end`]. One that was suspended is suspended again.
    pub fn start_again(&mut self) -> Result<(), String> {
        if self.asked_to_end {
            return Err("wrap was told to stop meanwhile".to_owned());
        }
        let (child, pid) = spawn(&self.command).map_err(|failure| failure.to_string())?;
        self.child = child;
        self.pid.send_replace(pid);
        if self.suspended { self.set_suspended(true).map(drop) } else { Ok(()) }
    }

    pub fn pid(&self) -> Pid {
        *self.pid.borrow()
    }

    pub fn watch_pid(&self) -> watch::Receiver<Pid> {
        self.pid.subscribe()
    }

    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.child.wait().await?;
        terminal::reclaim(self.pid());
        let code = status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .and_then(|code| code.try_into().ok());
        // Ctrl-C goes from the terminal straight to the program, so wrap sees only its effect.
        let interrupted = status.signal() == Some(Signal::SIGINT as i32);
        Ok(Exit {
            code: code.unwrap_or(1),
            signal: status.signal(),
            expected: status.success() || self.asked_to_end || interrupted,
        })
    }

    pub fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// Either way, it gives a sentence on what happened.
    pub fn set_suspended(&mut self, suspended: bool) -> Result<String, String> {
        let (pid, signal, did) = if suspended {
            (self.pid(), Signal::SIGSTOP, "Suspended")
        } else {
            (self.pid(), Signal::SIGCONT, "Continued")
        };
        // While the program is stopped, Ctrl-C must reach something that can act on it.
        if suspended {
            terminal::reclaim(pid);
        } else {
            terminal::lend(pid);
        }
        killpg(pid, signal).map_err(|cause| format!("Cannot signal process group {pid}: {cause}."))?;
        self.suspended = suspended;
        Ok(format!("{did} process {pid}."))
    }

    /// Hands the group a signal that wrap received.
    pub fn pass_on(&mut self, signal: Signal) {
        if signal == Signal::SIGCHLD {
            return self.follow_keyboard_stop();
        }
        self.signal(signal);
        if ENDING.contains(&signal) {
            self.asked_to_end = true;
            // A stopped process acts on nothing until it is continued. Noting that lets the next
            // word from the server suspend it again, should it outlive the signal.
            self.signal(Signal::SIGCONT);
            self.suspended = false;
        }
    }

    /// After Ctrl-Z has stopped the program, stops wrap too so that the shell gets its prompt back.
    fn follow_keyboard_stop(&mut self) {
        if !self.suspended && usage::is_stopped(self.pid()) && terminal::reclaim(self.pid()) {
            let _ = killpg(getpgrp(), Signal::SIGTSTP);
            terminal::lend(self.pid());
            self.signal(Signal::SIGCONT);
        }
    }

    /// Ends the whole group: politely, and after the grace period by force.
    pub async fn end(&mut self, signals: &mut Signals) -> io::Result<Exit> {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        let deadline = Instant::now() + GRACE;
        while usage::group_is_alive(self.pid()) && Instant::now() < deadline {
            tokio::select! {
                () = sleep(LOOK_EVERY) => {}
                signal = signals.next() => self.pass_on(signal),
            }
        }
        // The leader is not reaped yet, so the group's id cannot have passed to another.
        self.signal(Signal::SIGKILL);
        // It may have left its own group. This fails only if it has been reaped.
        drop(self.child.start_kill());
        Ok(Exit { expected: true, ..self.wait().await? })
    }

    fn signal(&self, signal: Signal) {
        // This fails only if the group has gone, which `wait` reports.
        let _ = killpg(self.pid(), signal);
    }
}
