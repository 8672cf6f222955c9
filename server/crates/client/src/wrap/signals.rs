//! Listens for the signals that wrap forwards to the program or uses for job control.

use std::{future::poll_fn, task::Poll};

use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};

/// The signals that ask a program to exit. SIGHUP is left out, because to a service it means "reload".
pub const TERMINATION_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT];
const OTHER_SIGNALS: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGWINCH, Signal::SIGCHLD, Signal::SIGCONT];

/// The signals that wrap receives on the program's behalf.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let listen = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        let wanted =
            TERMINATION_SIGNALS.into_iter().chain(OTHER_SIGNALS).filter(|signal| !is_ignored(*signal));
        wanted.map(listen).collect::<Result<_, _>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        poll_fn(|cx| {
            let received = self
                .0
                .iter_mut()
                .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal));
            received.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub async fn next_termination(&mut self) {
        while !TERMINATION_SIGNALS.contains(&self.next().await) {}
    }
}

/// Whether this is SIGHUP and it is being ignored, as under `nohup`. Installing a handler would undo that, for the
/// program too.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signal == Signal::SIGHUP && ignored.is_some_and(|mask| mask >> (signal as i32 - 1) & 1 == 1)
}
