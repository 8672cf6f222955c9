//! The demo's example programs. They know nothing of Watchbill: wrap measures them from outside.

use std::{
    hint::black_box,
    io, process,
    thread::{self, sleep},
    time::{Duration, Instant},
};

const MIB: usize = 1 << 20;
const STEP: Duration = Duration::from_millis(250);
const LEAK_CEILING_MIB: usize = 256;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Behaviour {
    /// A little work, all the time.
    Steady,
    /// Mostly idle, with a burst of hard work each minute.
    Bursty,
    /// Keeps 4 MiB a second, up to a ceiling.
    Leaky,
}

impl Behaviour {
    pub fn run_forever(self) -> ! {
        thread::spawn(|| {
            drop(io::copy(&mut io::stdin(), &mut io::sink()));
            process::exit(0);
        });
        let started = Instant::now();
        let mut kept = Vec::new();
        loop {
            let in_burst =
                matches!(self, Self::Bursty) && (10..16).contains(&(started.elapsed().as_secs() % 60));
            let busy = if in_burst { STEP * 9 / 10 } else { STEP / 100 };
            work_for(busy);
            if matches!(self, Self::Leaky) && kept.len() < LEAK_CEILING_MIB {
                // Filled with ones, because pages of zeros would never become resident.
                kept.push(black_box(vec![1u8; MIB]));
            }
            sleep(STEP - busy);
        }
    }
}

fn work_for(time: Duration) {
    let until = Instant::now() + time;
    while Instant::now() < until {
        black_box((0..1_000u64).map(black_box).sum::<u64>());
    }
}
