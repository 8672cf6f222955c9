//! Real servers under traffic, with faults drawn from a seed. `make faults` runs the long form.

mod traffic;
mod verdict;

use std::process::Command;

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;
use traffic::Traffic;

use crate::support::*;

/// A seed fixes the faults and their order. What each one interrupts is up to the scheduler.
fn dice() -> fastrand::Rng {
    let seed = std::env::var("SEED").map_or(7420, |seed| seed.parse().expect("SEED is a number"));
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

fn by_length(short: usize, long: usize) -> usize {
    if std::env::var("FAULTS").is_ok_and(|length| length == "long") { long } else { short }
}

async fn refuses_to_judge(node: &Api) {
    let reply = node.post("check", call("unjudged", "lookup", json!({}))).await;
    assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
    reply.refuses(503, "database is unavailable");
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    CrashPostgres,
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_outlast_kills_freezes_and_a_crash_of_postgresql() {
    let (cluster, mut dice) = (Cluster::start(), dice());
    let database = Database::in_cluster(&cluster, "3s").await;
    let far_end = traffic::far_end().await;
    let config = traffic::config(&far_end);
    let mut nodes =
        join_all((0..3).map(|_| ServerProcess::configured(Database::at(&database.url), &config))).await;
    let traffic = Traffic::start(
        nodes.iter().map(|node| Api::clone(node)).collect(),
        far_end,
        by_length(20, 500),
        &mut dice,
    )
    .await;

    let round = [Fault::Kill, Fault::Kill, Fault::Kill, Fault::Freeze, Fault::Freeze, Fault::CrashPostgres];
    let mut faults = round.repeat(by_length(1, 8));
    faults.extend(vec![Fault::Kill; by_length(0, 476)]);
    dice.shuffle(&mut faults);
    for fault in faults {
        traffic.goes_on_for(dice.usize(5..30)).await;
        // In the long form, some faults outlast a lease.
        let longest = if dice.u8(..10) == 0 { by_length(15, 200) } else { 15 };
        let (victim, events) = (dice.usize(..3), dice.usize(5..longest));
        match fault {
            Fault::Kill => {
                nodes[victim].kill().await;
                traffic.goes_on_for(events).await;
                nodes[victim].start_again().await;
            }
            Fault::Freeze => {
                nodes[victim].program.signal(Signal::SIGSTOP);
                traffic.goes_on_for(events).await;
                nodes[victim].program.signal(Signal::SIGCONT);
            }
            Fault::CrashPostgres => {
                cluster.crash().await;
                join_all(nodes.iter().map(|node| refuses_to_judge(node))).await;
                cluster.start_again().await;
                join_all(nodes.iter().map(|node| recovers(node))).await;
            }
        }
    }
    verdict::nothing_is_lost_or_done_twice(traffic, &nodes[0]).await;
}

async fn recovers(node: &Api) {
    eventually("checks are answered again", async || {
        let reply = node.post("check", json!({"agent": "worker", "tool": {"name": "lookup"}})).await;
        (reply.status != 503).then(|| assert_eq!(reply.is(200)["verdict"], "allow"))
    })
    .await;
}

/// Any write past this place in a file then fails, those of the log too.
fn limit_files(server: &ServerProcess, bytes: &str) {
    let arguments = [format!("--pid={}", server.program.pid()), format!("--fsize={bytes}:")];
    assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_node_on_sqlite_outlasts_kills_and_a_full_disk() {
    let (far_end, mut dice) = (traffic::far_end().await, dice());
    let mut server =
        ServerProcess::configured(Database::create(Engine::Sqlite).await, &traffic::config(&far_end)).await;
    let traffic = Traffic::start(vec![server.clone()], far_end, by_length(20, 300), &mut dice).await;
    for kill in 0..by_length(10, 500) {
        traffic.goes_on_for(dice.usize(1..30)).await;
        if kill % by_length(5, 25) == 2 {
            limit_files(&server, &dice.usize(1..300_000).to_string());
            let is_full =
                async || (server.post("events", heartbeat("worker")).await.status == 503).then_some(());
            eventually("the disk is full", is_full).await;
            limit_files(&server, "0");
            refuses_to_judge(&server).await;
            server.get("agents/worker").await.is(200);
            limit_files(&server, "unlimited");
            recovers(&server).await;
        }
        server.kill().await;
        server.start_again().await;
    }
    verdict::nothing_is_lost_or_done_twice(traffic, &server).await;
    assert_eq!(server.database.texts("PRAGMA integrity_check").await, ["ok"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_call_that_a_kill_cuts_short_stands_as_spent() {
    let provider = Receiver::start().await;
    let mut server =
        ServerProcess::configured(Database::create(Engine::Sqlite).await, &traffic::config(&provider)).await;
    server.budget(("SUPERVISOR", &server.root_over("worker").await), "TOKENS", "MONTH", 1e6).await;
    provider.will([Script::default().held().0]);
    let request =
        server.proxy_request("far/v1/chat/completions", &asking("Hi")).header("x-watchbill-agent", "worker");
    let calling = tokio::spawn(request.send());
    provider.has_got(1).await;
    let [_, reserved] = server.spent_and_reserved().await;
    server.kill().await;
    server.start_again().await;
    assert!(calling.await.unwrap().is_err() && reserved > 100.0);
    assert_eq!(server.spent_and_reserved().await, [reserved, 0.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_that_the_database_never_answers_gets_503() {
    let server: ServerProcess = prepare(Engine::Postgres).await;
    server.root_over("worker").await;
    let holding = server.database.lock_agent("worker").await;
    refuses_to_judge(&server).await;
    holding.rollback().await.unwrap();
    recovers(&server).await;
}
