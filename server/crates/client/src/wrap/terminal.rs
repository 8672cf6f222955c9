//! Moves the terminal's foreground between wrap and the program, as a shell does for a job. The program runs in its
//! own process group, which can read the keyboard only while in the foreground.

use std::{
    fs::File,
    io::{IsTerminal, stdin, stdout},
};

use nix::{
    sys::signal::{SigSet, SigmaskHow, Signal, killpg},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};

/// Whether to give the program the terminal up front. Not in a pipeline, where a pager may be using the terminal.
pub fn is_interactive() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Gives the terminal to `group`, if wrap is in the foreground.
pub fn give_to(group: Pid) {
    if move_foreground(getpgrp(), group) {
        // The program may already have been stopped for reading the terminal from the background.
        let _ = killpg(group, Signal::SIGCONT);
    }
}

/// Takes the terminal back from `group`. Returns whether the group had it.
pub fn reclaim(group: Pid) -> bool {
    move_foreground(group, getpgrp())
}

fn move_foreground(from: Pid, to: Pid) -> bool {
    let Some(terminal) = File::open("/dev/tty").ok().filter(|terminal| tcgetpgrp(terminal) == Ok(from))
    else {
        return false;
    };
    // Called from the background, `tcsetpgrp` would stop wrap unless SIGTTOU is blocked.
    let Ok(before) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
        return false;
    };
    let moved = tcsetpgrp(terminal, to).is_ok();
    let _ = before.thread_set_mask();
    moved
}
