//! Each command prints its figures as JSON, for `bench/run.py`.

mod client;
mod evaluate;
mod read;
mod runs;
mod subscribers;

use std::path::PathBuf;

use clap::Parser;
use client::Client;

/// The server's, so that what runs in this process is measured as it runs there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Judge a file's `requests` by its `policies`.
    Evaluate { workload: PathBuf },
    /// Read and parse the stored events, and do nothing with them.
    Read { database: String },
    /// Make 100 changes a second, and time their delivery.
    Subscribers { url: String, token: String, subscribers: usize, changes: usize },
    /// Be the model and the tools of the refund run at `port`, and time runs.
    Runs { url: String, token: String, supervisor: String, port: u16, at_once: usize, runs: usize },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let figures = match Command::parse() {
        Command::Evaluate { workload } => evaluate::measure(&workload)?,
        Command::Read { database } => read::measure(&database).await?,
        Command::Subscribers { url, token, subscribers, changes } => {
            subscribers::measure(Client::new(url, token)?, subscribers, changes).await?
        }
        Command::Runs { url, token, supervisor, port, at_once, runs } => {
            runs::measure(Client::new(url, token)?, &supervisor, port, at_once, runs).await?
        }
    };
    println!("{figures}");
    Ok(())
}

fn percentile(mut samples: Vec<f64>, percent: usize) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() * percent / 100).copied()
}
