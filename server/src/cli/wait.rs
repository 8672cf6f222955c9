//! `watchbill wait`: lets a script go on only once the server that it has started answers.

use std::time::{Duration, Instant};

use anyhow::Context;
use reqwest::Method;
use watchbill_client::Client;

use super::{single_thread_runtime, time};

const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// How long to keep trying
    #[arg(long, value_name = "LENGTH", default_value = "30s", value_parser = time::length)]
    timeout: Duration,
}

pub fn run(Arguments { timeout }: Arguments) -> anyhow::Result<()> {
    // The route needs no token.
    let client = Client::new(watchbill_client::server_from_environment()?.as_str(), "")?;
    let started = Instant::now();
    single_thread_runtime()?.block_on(async {
        loop {
            let answer = watchbill_client::send_ignoring_body(client.request(Method::GET, &["readyz"])).await;
            if answer.is_ok() || started.elapsed() >= timeout {
                return answer
                    .with_context(|| format!("gave up after {}", humantime::format_duration(timeout)));
            }
            tokio::time::sleep(PAUSE).await;
        }
    })
}
