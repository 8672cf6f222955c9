//! `watchbill intake`, `roadmap` and `cycle`, and agents that are real processes.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

on_both_databases!(an_approved_graph_across_two_roadmaps_is_completed_in_order_by_real_agents);

/// Its exit code, standard output and standard error.
async fn run(url: &str, home: &Path, arguments: &[&str]) -> (i32, String, String) {
    let mut command = watchbill();
    command
        .args(arguments)
        .env("WATCHBILL_URL", url)
        .env("WATCHBILL_TOKEN", ADMIN_TOKEN)
        .env("HOME", home)
        .env_remove("XDG_DATA_HOME");
    let mut program = Program::start(&mut command);
    (program.exit().await.code().unwrap(), program.read("stdout"), program.read("stderr"))
}

async fn an_approved_graph_across_two_roadmaps_is_completed_in_order_by_real_agents(server: ServerProcess) {
    let home = TempDir::new().unwrap();
    let cli = async |arguments: &[&str]| {
        let (code, out, complaint) = run(&server.url, home.path(), arguments).await;
        assert_eq!(code, 0, "{complaint}");
        out
    };
    let agents = json!([{"name": "sailmaker", "capabilities": ["canvas"]}, {"name": "rigger", "capabilities": ["rope"]}]);
    server.apply_root(&json!({"name": "ship", "agents": agents})).await;
    let (file, log) = (home.path().join("sails.yaml"), home.path().join("log"));
    fs::write(&file, "roadmaps: [{name: Sails, tasks: [{title: Sew, capability: canvas, depends_on: [cut]}, {title: Cut, capability: canvas}]}]").unwrap();
    assert_eq!(
        cli(&["roadmap", "import", file.to_str().unwrap()]).await,
        "+ Sails/sew\n+ Sails/cut\n0 unchanged.\n"
    );
    let planned = cli(&[
        "intake",
        "Hoist",
        "--roadmap",
        "Rigging",
        "--depends-on",
        "sew",
        "--capability",
        "rope",
        "--priority",
        "100",
    ])
    .await;
    assert_says(
        &planned,
        "Planned in Rigging:\n  hoist  Hoist (S, priority 100)\n    Blocked: “Sew” is not approved.",
    );
    assert_says(&cli(&["intake", "hoisting"]).await, "--insist");

    let mut workers = Vec::new();
    for name in ["sailmaker", "rigger"] {
        let token = server.issue(json!({"role": "AGENT", "agent": name})).await.token.unwrap();
        let mut worker = Command::new("python3");
        worker.arg(in_checkout("tests/process/worker.py")).arg(name).arg(&log).env("no_proxy", "127.0.0.1");
        workers.push(Program::start(worker.env("WATCHBILL_URL", &server.url).env("WATCHBILL_TOKEN", token)));
    }
    let digest: Value = serde_json::from_str(&cli(&["cycle", "--json"]).await).unwrap();
    for worker in &workers {
        let so_far = worker.read("stdout").len();
        eventually("it has asked twice more", async || {
            (worker.read("stdout").len() > so_far + 1).then_some(())
        })
        .await;
    }
    assert!(!log.exists());

    cli(&["approvals", "approve", &text(&digest["approval_id"])]).await;
    eventually("all is done", async || {
        (server.planned("hoist").await["status"] == "COMPLETED").then_some(())
    })
    .await;
    assert_eq!(fs::read_to_string(log).unwrap(), "sailmaker Cut\nsailmaker Sew\nrigger Hoist\n");
    assert_says(&cli(&["roadmap"]).await, "Rigging\n  done      hoist  Hoist (completed)");
    assert_says(&cli(&["roadmap", "export"]).await, "status: COMPLETED");
}

#[tokio::test]
async fn the_mirror_stands_in_for_the_server_and_restores_a_lost_database() {
    let (mut server, home) = (ServerProcess::on_sqlite().await, TempDir::new().unwrap());
    let (url, mirror) = (server.url.clone(), home.path().join("kept/mirror.json"));
    let (cli, with_mirror) = (
        async |arguments: &[&str]| run(&url, home.path(), arguments).await,
        ["cycle", "--mirror", mirror.to_str().unwrap()],
    );
    let root = server.root_over("hand").await;
    let mut sly = candidate("a");
    sly["rationale"] = json!("one\u{1b}[2J\nDEGRADED");
    server.submit(&root, json!([sly, candidate("b")])).await.is(200);
    server.rule_on("Fix b", json!({"ruling": "REJECT"})).await.is(200);
    assert_says(&cli(&["cycle", "--dry-run", "--markdown"]).await.1, "A dry run: nothing was stored.");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);

    let (_, live, _) = cli(&["cycle"]).await;
    let parts: Vec<&str> =
        live.lines().skip(3).filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert_eq!(parts, ["NEEDS A DECISION", "READY NOW", "NEW THIS CYCLE", "BLOCKED", "DEGRADED"]);
    assert_says(&live, r"one\u{1b}[2J\nDEGRADED");
    assert_says(&cli(&with_mirror).await.1, "Nothing has changed since");

    server.kill().await;
    for arguments in [&["cycle"][..], &["cycle", "--show", "-s", "root"], &with_mirror] {
        let (code, stale, _) = cli(arguments).await;
        assert_eq!(code, 3);
        assert_says(&stale, "Rank 1: Fix a");
        assert_says(&stale, "DEGRADED\n  server: cannot reach the server");
    }
    assert_eq!(cli(&["cycle", "-s", "other"]).await.0, 1);

    let fresh = ServerProcess::on_sqlite().await;
    let stranger = fresh.supervisor("stranger", None).await;
    assert_says(&run(&fresh.url, home.path(), &with_mirror).await.2, "is that of the supervisor `root`");
    fresh.delete(&format!("supervisors/{stranger}")).await.is(204);
    fresh.root_over("hand").await;
    let (code, digest, said) = run(&fresh.url, home.path(), &with_mirror).await;
    assert_eq!(code, 0);
    assert_says(&said, "Restored 2 tasks");
    assert_says(&digest, "NEW THIS CYCLE\n  Nothing.");
    assert_eq!(fresh.planned("Fix b").await["status"], "REJECTED");

    fs::write(&mirror, "my notes").unwrap();
    assert_says(&run(&fresh.url, home.path(), &with_mirror).await.2, "is not JSON");
    assert_eq!(fs::read_to_string(&mirror).unwrap(), "my notes");
}

#[tokio::test]
async fn the_example_sensor_works_from_a_config_file_and_a_faulty_one_stops_the_start() {
    let (home, url) = (TempDir::new().unwrap(), format!("http://127.0.0.1:{}", free_port()));
    let prepare = "git init -q shop && cd shop && echo '# FIXME: round the total' >cart.py && git add . && git -c user.name=t -c user.email=t@example.org commit -qm first";
    assert!(
        Command::new("sh")
            .args(["-c", prepare])
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(&home)
            .status()
            .unwrap()
            .success()
    );
    let config = home.path().join("watchbill.toml");
    let serve = |sensor: &str| {
        fs::write(
            &config,
            format!(
                "[sensors.fixme]\ncommand = ['python3', {:?}]\n{sensor}",
                in_checkout("examples/sensors/fixme.py")
            ),
        )
        .unwrap();
        let arguments = [
            "serve",
            "--database",
            "sqlite://w.db",
            "--listen",
            url.trim_start_matches("http://"),
            "--config",
            config.to_str().unwrap(),
        ];
        Program::start(watchbill().args(arguments).env("WATCHBILL_ADMIN_TOKEN", ADMIN_TOKEN))
    };
    for (sensor, words) in [
        ("checkout = 'shop'\nwrites = ['../x']", "only to paths inside its checkout"),
        ("checkout = 'shop'\nwrites = ['.']", "only to paths inside"),
        ("report = 'r'", "needs a `checkout`"),
    ] {
        let mut server = serve(sensor);
        assert!(!server.exit().await.success());
        assert_says(&server.read("stderr"), words);
    }
    let server = serve("checkout = 'shop'");
    server.wrote("stdout", "Watchbill is running").await;
    let api = Api::new(&url).with_token(ADMIN_TOKEN);
    let digest = api.cycle(&api.supervisor("shop", None).await).await;
    assert_eq!(
        (titles(&digest["new_this_cycle"]), &digest["degraded"]),
        (vec!["cart.py: round the total".to_owned()], &json!([]))
    );
}
