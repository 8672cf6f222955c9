//! The program runs in a process group of its own. To read the keyboard, that group must be given
//! the terminal, as a shell gives it to a job.

use std::io::{IsTerminal, stdin};

use nix::{
    sys::signal::{SigSet, SigmaskHow, Signal, killpg},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};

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
    if !stdin().is_terminal() || tcgetpgrp(stdin()) != Ok(from) {
        return false;
    }
    // From the background the call would stop us, unless SIGTTOU is blocked.
    let Ok(before) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else {
        return false;
    };
    let moved = tcsetpgrp(stdin(), to).is_ok();
    let _ = before.thread_set_mask();
    moved
}
