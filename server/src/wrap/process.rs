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
    time::{Instant, sleep, sleep_until},
};

use super::{
    reporter::Exit,
    signals::{ENDING, Signals},
    terminal, usage,
};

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

/// What to run, and the variables to add to its environment.
pub struct Launch {
    pub command: Vec<OsString>,
    pub environment: Vec<(&'static str, OsString)>,
}

pub struct Process {
    launch: Launch,
    child: Child,
    /// The id of the process and of its group.
    pid: watch::Sender<Pid>,
    suspended: bool,
    /// The last signal passed on that asks the program to end, and when.
    asked_to_end: Option<(Signal, Instant)>,
    /// When a suspended program that was woken to take such a signal is to be suspended again.
    suspend_again_at: Option<Instant>,
}

/// A program that starts `suspended` runs none of its own code: a shell stops itself in its place,
/// and becomes the program once it is continued.
async fn spawn(
    Launch { command, environment }: &Launch,
    suspended: bool,
) -> Result<(Child, Pid), CannotStart> {
    let stand_in = ["/bin/sh", "-c", r#"kill -STOP $$; exec "$@""#, "watchbill wrap"].map(OsString::from);
    let mut words = stand_in.iter().filter(|_| suspended).chain(command);
    let program = words.next().cloned().unwrap_or_default();
    let child = Command::new(&program)
        .args(words)
        .envs(environment.iter().cloned())
        .env_remove("WATCHBILL_ADMIN_TOKEN")
        .process_group(0)
        .spawn()
        .and_then(|child| Ok((child.id().ok_or(ErrorKind::Other)?, child)));
    let (pid, child) = child.map_err(|cause| CannotStart { program, cause })?;
    let pid = Pid::from_raw(pid.cast_signed());
    // A SIGCONT that came before the stand-in had stopped would be lost.
    while suspended && !usage::is_stopped(pid) && usage::group_is_alive(pid) {
        sleep(LOOK_EVERY / 10).await;
    }
    if !suspended && terminal::is_interactive() {
        terminal::lend(pid);
    }
    Ok((child, pid))
}

impl Process {
    pub async fn start(launch: Launch, suspended: bool) -> Result<Self, CannotStart> {
        let (child, pid) = spawn(&launch, suspended).await?;
        Ok(Self {
            launch,
            child,
            pid: watch::Sender::new(pid),
            suspended,
            asked_to_end: None,
            suspend_again_at: None,
        })
    }

    /// Starts the command again after [`Self::end`]. One that was suspended starts suspended.
    pub async fn start_again(&mut self) -> Result<(), String> {
        if self.is_being_ended() {
            return Err("wrap was told to stop meanwhile".to_owned());
        }
        let (child, pid) =
            spawn(&self.launch, self.suspended).await.map_err(|failure| failure.to_string())?;
        self.child = child;
        self.pid.send_replace(pid);
        Ok(())
    }

    /// SIGTERM is final, however long the program takes over it. Programs live on after the others.
    fn is_being_ended(&self) -> bool {
        self.asked_to_end.is_some_and(|(signal, at)| signal == Signal::SIGTERM || at.elapsed() < GRACE)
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
        // Ctrl-C and a hang-up go from the terminal straight to the program, so wrap sees only their effect.
        let interrupted =
            [Signal::SIGINT, Signal::SIGHUP].iter().any(|signal| status.signal() == Some(*signal as i32));
        Ok(Exit {
            code: code.unwrap_or(1),
            signal: status.signal(),
            expected: status.success() || self.is_being_ended() || interrupted,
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
        } else if terminal::is_interactive() {
            terminal::lend(pid);
        }
        self.suspend_again_at = None;
        killpg(pid, signal).map_err(|cause| format!("Cannot signal process group {pid}: {cause}."))?;
        self.suspended = suspended;
        Ok(format!("{did} process {pid}."))
    }

    /// Hands the group a signal that wrap received.
    pub fn pass_on(&mut self, signal: Signal) {
        if matches!(signal, Signal::SIGCHLD | Signal::SIGCONT) {
            return self.follow_terminal_stop();
        }
        self.signal(signal);
        if ENDING.contains(&signal) {
            if self.asked_to_end.is_none_or(|(earlier, _)| earlier != Signal::SIGTERM) {
                self.asked_to_end = Some((signal, Instant::now()));
            }
            // A stopped process acts on nothing until it is continued.
            self.signal(Signal::SIGCONT);
            self.suspend_again_at = self.suspend_again_at.or(self.suspended.then(|| Instant::now() + GRACE));
        }
    }

    /// Ends when a program that was woken for a signal has outlived its grace period.
    pub fn overstays(&self) -> impl Future<Output = ()> + use<> {
        let deadline = self.suspend_again_at;
        async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Plays the shell's part when the terminal has stopped the program.
    fn follow_terminal_stop(&mut self) {
        if self.suspended || !usage::is_stopped(self.pid()) {
            return;
        }
        // If it had the terminal, this was Ctrl-Z: stop too, so that the shell gets its prompt back.
        if terminal::reclaim(self.pid()) {
            let _ = killpg(getpgrp(), Signal::SIGTSTP);
            self.signal(Signal::SIGCONT);
        }
        // Otherwise it was stopped for reaching for the terminal, as a password prompt does.
        terminal::lend(self.pid());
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
