//! Starts, suspends, signals and terminates the wrapped program, which runs in its own process group.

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
    signals::{Signals, TERMINATION_SIGNALS},
    terminal, usage,
};

/// How long the group has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot start `{}`: {cause}", program.to_string_lossy())]
pub struct SpawnError {
    program: OsString,
    cause: io::Error,
}

impl SpawnError {
    /// Follows the shell convention: 127 if the program was not found, otherwise 126.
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
    /// The last termination signal forwarded to the program, and when. Once it is SIGTERM, it is never replaced.
    termination_signal: Option<(Signal, Instant)>,
    /// When to suspend the program again, after it was woken to handle a termination signal.
    suspend_again_at: Option<Instant>,
}

/// Starts the program in a new process group. If `suspended`, none of its code runs yet: a stand-in shell stops
/// itself, and executes the program once it is continued.
async fn spawn(
    Launch { command, environment }: &Launch,
    suspended: bool,
) -> Result<(Child, Pid), SpawnError> {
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
    let (pid, child) = child.map_err(|cause| SpawnError { program, cause })?;
    let pid = Pid::from_raw(pid.cast_signed());
    // Wait for the stand-in shell to stop, since a SIGCONT sent before then would be lost.
    while suspended && !usage::is_stopped(pid) && usage::group_is_alive(pid) {
        sleep(POLL_INTERVAL / 10).await;
    }
    if !suspended && terminal::is_interactive() {
        terminal::give_to(pid);
    }
    Ok((child, pid))
}

impl Process {
    pub async fn start(launch: Launch, suspended: bool) -> Result<Self, SpawnError> {
        let (child, pid) = spawn(&launch, suspended).await?;
        Ok(Self {
            launch,
            child,
            pid: watch::Sender::new(pid),
            suspended,
            termination_signal: None,
            suspend_again_at: None,
        })
    }

    /// Starts the command again after [`Self::terminate`]. A program that was suspended starts suspended.
    pub async fn respawn(&mut self) -> Result<(), String> {
        if self.is_terminating() {
            return Err("wrap was told to stop meanwhile".to_owned());
        }
        let (child, pid) =
            spawn(&self.launch, self.suspended).await.map_err(|failure| failure.to_string())?;
        self.child = child;
        self.pid.send_replace(pid);
        Ok(())
    }

    /// Whether a signal has asked the program to exit. SIGTERM counts however long the program takes; SIGINT and
    /// SIGQUIT count only for the grace period, since programs may survive them.
    fn is_terminating(&self) -> bool {
        self.termination_signal.is_some_and(|(signal, at)| signal == Signal::SIGTERM || at.elapsed() < GRACE)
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
            expected: status.success() || self.is_terminating() || interrupted,
        })
    }

    pub fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// Stops or continues the process group. Both `Ok` and `Err` hold a message for the user.
    pub fn set_suspended(&mut self, suspended: bool) -> Result<String, String> {
        let (pid, signal, did) = if suspended {
            (self.pid(), Signal::SIGSTOP, "Suspended")
        } else {
            (self.pid(), Signal::SIGCONT, "Continued")
        };
        // Take the terminal back while the program is stopped, so that Ctrl-C reaches wrap, which can act on it.
        if suspended {
            terminal::reclaim(pid);
        } else if terminal::is_interactive() {
            terminal::give_to(pid);
        }
        self.suspend_again_at = None;
        killpg(pid, signal).map_err(|cause| format!("Cannot signal process group {pid}: {cause}."))?;
        self.suspended = suspended;
        Ok(format!("{did} process {pid}."))
    }

    /// Forwards a signal that wrap received to the process group. SIGCHLD and SIGCONT drive job control instead.
    pub fn forward_signal(&mut self, signal: Signal) {
        if matches!(signal, Signal::SIGCHLD | Signal::SIGCONT) {
            return self.follow_terminal_stop();
        }
        self.signal(signal);
        if TERMINATION_SIGNALS.contains(&signal) {
            if self.termination_signal.is_none_or(|(earlier, _)| earlier != Signal::SIGTERM) {
                self.termination_signal = Some((signal, Instant::now()));
            }
            // A stopped process acts on nothing until it is continued.
            self.signal(Signal::SIGCONT);
            self.suspend_again_at = self.suspend_again_at.or(self.suspended.then(|| Instant::now() + GRACE));
        }
    }

    /// Completes when a suspended program, woken to handle a termination signal, has outlived the grace period and
    /// must be suspended again.
    pub fn resuspend_due(&self) -> impl Future<Output = ()> + use<> {
        let deadline = self.suspend_again_at;
        async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Does a shell's job control when the terminal has stopped the program.
    fn follow_terminal_stop(&mut self) {
        if self.suspended || !usage::is_stopped(self.pid()) {
            return;
        }
        // If the program had the terminal, this was Ctrl-Z: stop wrap too, so that the shell gets its prompt back.
        if terminal::reclaim(self.pid()) {
            let _ = killpg(getpgrp(), Signal::SIGTSTP);
            self.signal(Signal::SIGCONT);
        }
        // Otherwise the program was stopped for using the terminal from the background, as a password prompt does.
        terminal::give_to(self.pid());
    }

    /// Ends the whole group with SIGTERM, then with SIGKILL after the grace period.
    pub async fn terminate(&mut self, signals: &mut Signals) -> io::Result<Exit> {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        let deadline = Instant::now() + GRACE;
        while usage::group_is_alive(self.pid()) && Instant::now() < deadline {
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                signal = signals.next() => self.forward_signal(signal),
            }
        }
        // The leader has not been reaped yet, so the group id cannot have been reused.
        self.signal(Signal::SIGKILL);
        // Kill the leader directly too, in case it left its group. This fails only if it has been reaped.
        drop(self.child.start_kill());
        Ok(Exit { expected: true, ..self.wait().await? })
    }

    fn signal(&self, signal: Signal) {
        // This fails only if the group has gone, which `wait` reports.
        let _ = killpg(self.pid(), signal);
    }
}
