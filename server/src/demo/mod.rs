//! `watchbill demo`: a real server and real processes, set up through the public API alone.

mod agents;
mod fleet;
mod refund_agent;
mod researchers;
mod shop_assistant;
mod support_desk;

use std::{
    io::Write,
    net::{SocketAddr, TcpListener},
    process::Stdio,
    time::Duration,
};

pub use agents::Behaviour;
use anyhow::Context;
use clap::ValueEnum;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tokio::{
    process::{Child, Command},
    task::JoinSet,
};
use watchbill_base::secrets::random_hex;
use watchbill_base::{clock::Clock, config::Config, logging};
use watchbill_client::{Client, TOKEN_VARIABLE, URL_VARIABLE};

use crate::server::Server;

const ROADMAPS: &str = include_str!("../../../examples/roadmaps/market-report.yaml");

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to listen on [default: 127.0.0.1:7420, or a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

pub async fn run(arguments: Arguments, shutdown_signal: impl Future<Output = ()>) -> anyhow::Result<()> {
    logging::start(logging::Format::Text, "warn")?;
    let scratch = tempfile::Builder::new().prefix("watchbill-demo-").tempdir()?;
    let admin_token = format!("demo_{}", random_hex::<16>()?);
    let usual = Config::default().listen;
    let mut scripts = JoinSet::new();
    let config = Config {
        providers: [(
            shop_assistant::PROVIDER.to_owned(),
            shop_assistant::scripted_provider(&mut scripts).await?,
        )]
        .into(),
        listen: arguments
            .listen
            .unwrap_or_else(|| if TcpListener::bind(usual).is_ok() { usual } else { (usual.ip(), 0).into() }),
        database: Some(format!("sqlite://{}", scratch.path().join("demo.db").display())),
        admin_token: Some(admin_token.clone()),
        ..Config::default()
    };
    let server = Server::start(config, Clock::System).await?;
    server.run_jobs_in_background();

    let url = server.url();
    let client = Client::new(&url, &admin_token)?;
    let members = fleet::create(&client).await.context("cannot set up the example fleet")?;
    let refund_agent = Client::new(&url, &fleet::token_for(&client, refund_agent::NAME).await?)?;
    refund_agent::report_history(&refund_agent).await?;
    scripts.spawn(refund_agent::work(refund_agent));
    shop_assistant::import_history(&client).await?;
    scripts.spawn(shop_assistant::work(Client::new(
        &url,
        &fleet::token_for(&client, shop_assistant::NAME).await?,
    )?));
    researchers::start(&mut scripts, &url, &client).await?;
    support_desk::start(&mut scripts, &client).await.context("cannot set up the support desk")?;
    plan_work(&client).await.context("cannot set up the example roadmaps")?;
    let password = random_hex::<8>()?;
    let link = fleet::create_admin(&client, &password).await?;
    let wraps = members.iter().map(|member| start(&url, member)).collect::<Result<Vec<_>, _>>()?;
    writeln!(
        std::io::stdout(),
        "Watchbill is supervising {} real processes and some scripted agents. Within a minute you will be\n\
         asked about a large refund and a process that leaks, one agent will loop, one will go silent,\n\
         and a team will raise a storm of alerts. Under Runs, a support desk with a scripted model\n\
         takes requests. The Digest has two roadmaps that wait for your approval. Under Conversations,\n\
         a shop's assistant talks with customers, and tries a payment that one has not agreed to.\n\n  \
         Open     {url}{link}\n  \
         Later    sign in as {} with the password {password}\n  \
         API      {URL_VARIABLE}={url} {TOKEN_VARIABLE}={admin_token}\n\n\
         Press Ctrl-C to stop. Nothing is kept.",
        wraps.len(),
        fleet::ADMIN,
    )?;

    shutdown_signal.await;
    scripts.abort_all();
    futures_util::future::join_all(wraps.into_iter().map(stop)).await;
    server.stop().await;
    Ok(())
}

async fn plan_work(client: &Client) -> anyhow::Result<()> {
    let root = client.graphql(r#"{ supervisorNamed(name: "production") { id } }"#, json!({})).await?;
    let plan = "mutation($id: UUID!, $source: String!) {
        importRoadmaps(supervisorId: $id, source: $source) { unchanged }
        runCycle(supervisorId: $id) { unchanged }
    }";
    client.graphql(plan, json!({"id": root["supervisorNamed"]["id"], "source": ROADMAPS})).await.map(drop)
}

fn start(url: &str, member: &fleet::WrappedAgent) -> anyhow::Result<Child> {
    let watchbill = std::env::current_exe()?;
    let behaviour = member.behaviour.to_possible_value().context("a behaviour has no name")?;
    let mut wrap = Command::new(&watchbill);
    wrap.args(["wrap", "--name", member.name, "--interval", "1s", "--"])
        .arg(&watchbill)
        .args(["demo-agent", behaviour.get_name()]);
    // The example programs end when this pipe closes, so they cannot outlive even a killed demo.
    wrap.stdin(Stdio::piped()).env(URL_VARIABLE, url).env(TOKEN_VARIABLE, &member.token).process_group(0);
    Ok(wrap.spawn()?)
}

async fn stop(mut wrap: Child) {
    if let Some(pid) = wrap.id() {
        // Ignore failure: the agent may already have been terminated from the dashboard.
        let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM);
    }
    drop(tokio::time::timeout(Duration::from_secs(5), wrap.wait()).await);
}
