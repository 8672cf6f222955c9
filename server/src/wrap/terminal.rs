//! The program runs in a process group of its own. To read the keyboard, that group must be given
//! the terminal, as a shell gives it to a job.

use std::{
    fs::File,
    io::{IsTerminal, stdin, stdout},
};

use nix::{
    sys::signal::{SigSet, SigmaskHow, Signal, killpg},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};

/// Whether to lend the terminal before it is asked for. In a pipeline, a pager may be using it.
pub fn is_interactive() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Gives the terminal to `group` if it is ours to give.
pub fn lend(group: Pid) {
    if move_foreground(getpgrp(), group) {
        // It may have tried to read already, and been stopped for it.
        let _ = killpg(group, Signal::SIGCONT);
    }
}

/// Takes the terminal back from `group`, and says whether it had it.
pub fn reclaim(group: Pid) -> bool {
    move_foreground(group, getpgrp())
}

fn move_foreground(from: Pid, to: Pid) -> bool {
    let Some(terminal) = File::open("/dev/tty").ok().filter(|terminal| tcgetpgrp(terminal) == Ok(from))
    else {
        return false;
    };
    // From the background the call would stop us, unless SIGTTOU is blocked.
    let Ok(before) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
        return false;
    };
    let moved = tcsetpgrp(terminal, to).is_ok();
    let _ = before.thread_set_mask();
    moved
}
