use std::{future::poll_fn, task::Poll};

use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};

/// Those that ask a program to end. SIGHUP is not among them: to a service it means "reload".
pub const ENDING: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT];
const OTHERS: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGWINCH, Signal::SIGCHLD, Signal::SIGCONT];

/// The signals that wrap takes on the program's behalf.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let listen = |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        let wanted = ENDING.into_iter().chain(OTHERS).filter(|signal| !is_ignored(*signal));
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

    pub async fn next_ending(&mut self) {
        while !ENDING.contains(&self.next().await) {}
    }
}

/// Under `nohup`, SIGHUP is ignored. Listening for it would undo that, for the program too.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signal == Signal::SIGHUP && ignored.is_some_and(|mask| mask >> (signal as i32 - 1) & 1 == 1)
}
