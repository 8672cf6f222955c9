//! Sensors that are commands, in a real git checkout.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

on_both_databases!(
    a_dry_run_leaves_every_table_and_the_checkout_unchanged,
    a_broken_sensor_is_degraded_and_sinks_no_other,
    a_writing_sensor_fails_the_cycle_and_earlier_edits_are_not_blamed,
    a_linked_worktree_is_watched_and_a_long_report_is_taken_in_turns,
    the_fingerprint_covers_committed_content_and_tracked_changes,
    cycles_of_one_supervisor_take_turns_across_nodes,
);

/// A checkout, and a folder beside it for what sensors and tests tell each other.
struct Yard(TempDir);

impl Yard {
    fn new() -> Self {
        let yard = Self(TempDir::new().unwrap());
        fs::create_dir(yard.checkout()).unwrap();
        yard.sh("git init -q && mkdir src && echo one >src/a && echo two >src/b && echo '*.log' >.gitignore && git add . && git commit -qm first");
        yard
    }

    fn checkout(&self) -> PathBuf {
        self.0.path().join("checkout")
    }

    fn env(&self) -> Value {
        json!({
            "FOUND": candidate("found").to_string(), "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_AUTHOR_NAME": "t", "GIT_COMMITTER_NAME": "t",
            "GIT_AUTHOR_EMAIL": "t@example.org", "GIT_COMMITTER_EMAIL": "t@example.org",
        })
    }

    fn sh(&self, script: &str) {
        let env: BTreeMap<String, String> = serde_json::from_value(self.env()).unwrap();
        assert!(
            Command::new("sh")
                .args(["-ec", script])
                .envs(env)
                .current_dir(self.checkout())
                .status()
                .unwrap()
                .success(),
            "{script}"
        );
    }

    /// Each time that it runs, it adds a line to `../runs`.
    fn sensor(&self, script: &str, mut more: Value) -> Value {
        (more["command"], more["checkout"], more["env"]) =
            (json!(["sh", "-c", format!("echo >>../runs; {script}")]), json!(self.checkout()), self.env());
        more
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.0.path().join("runs")).unwrap_or_default().len()
    }

    /// Every file, git's own too, with its content and when it last changed.
    fn files(&self) -> Vec<(PathBuf, Option<Vec<u8>>, i64, i64)> {
        let entries =
            walkdir::WalkDir::new(self.checkout()).sort_by_file_name().into_iter().map(Result::unwrap);
        entries
            .map(|it| {
                (
                    it.path().to_owned(),
                    fs::read(it.path()).ok(),
                    it.metadata().unwrap().ctime(),
                    it.metadata().unwrap().ctime_nsec(),
                )
            })
            .collect()
    }
}

async fn with_sensors(engine: Engine, sensors: Value) -> (TestServer, String) {
    let app =
        TestServer::configured(engine, |config| config.sensors = serde_json::from_value(sensors).unwrap())
            .await;
    let root = app.root_over("hand").await;
    (app, root)
}

fn degraded(digest: &Value) -> BTreeMap<String, String> {
    digest["degraded"].as_array().unwrap().iter().map(|it| (text(&it["name"]), text(&it["cause"]))).collect()
}

async fn a_dry_run_leaves_every_table_and_the_checkout_unchanged(engine: Engine) {
    let yard = Yard::new();
    let sensors = json!({
        "reads": yard.sensor(r#"echo "$FOUND""#, json!({})),
        "reports": yard.sensor("mkdir -p out; echo [] >out/report.json", json!({"report": "./out/report.json"})),
        "scribbles": yard.sensor("mkdir -p cache/deep; echo >cache/deep/x", json!({"writes": ["cache"]})),
    });
    let (app, root) = with_sensors(engine, sensors).await;
    app.listen(&root, json!({})).await;
    app.import(&root, TWO_ROADMAPS).await;
    let operator = app.issue(json!({"role": "OPERATOR"})).await;
    // A token's first use is noted, whatever it is used for.
    operator.get("agents").await.is(200);
    eventually("the use is noted", async || {
        (app.database.count("tokens WHERE last_used_at IS NOT NULL").await == 1).then_some(())
    })
    .await;
    let rehearse = async || {
        yard.sh("touch src/a; echo more >>src/b");
        let before = (app.database.dump().await, yard.files(), yard.runs());
        let digest = operator.try_cycle(&root, json!({"dry_run": true})).await.is(200);
        assert_eq!((app.database.dump().await, yard.files(), yard.runs() - 1), before);
        digest
    };

    let first = rehearse().await;
    assert_has(
        &first,
        json!({"dry_run": true, "approval_id": null, "new_this_cycle": [{"item": {"title": "Fix found"}}]}),
    );
    assert_eq!(first["ranked"].as_array().unwrap().len(), 4);
    assert_says(
        &degraded(&first)["reports"],
        "a dry run does not start it, since it writes, and its report ./out/report.json cannot be read",
    );
    assert_says(&degraded(&first)["scribbles"], "it has no `report` to read");

    assert_has(
        &app.cycle(&root).await,
        json!({"degraded": [], "new_this_cycle": [{"item": {"title": "Fix found"}}]}),
    );
    fs::write(yard.checkout().join("out/report.json"), candidate("reported").to_string()).unwrap();
    let second = rehearse().await;
    assert_has(
        &second,
        json!({"degraded": [{"name": "scribbles"}], "new_this_cycle": [{"item": {"title": "Fix reported"}}]}),
    );
    assert_has(&second["cycle"]["sensors"][4], json!({"name": "reports", "from_last_report": true}));
}

async fn a_broken_sensor_is_degraded_and_sinks_no_other(engine: Engine) {
    let yard = Yard::new();
    let mut dangling = candidate("dangling");
    dangling["dependencies"] = json!(["nope"]);
    let mixed = format!("{dangling}\n[{}, {{\"title\": \"t\"}}]", candidate("sound"));
    let cases = [
        (
            "crashes",
            json!({"command": ["sh", "-c", "echo noise >&2; echo Bad key $KEY >&2; exit 3"], "secret_env": {"KEY": "SIGNING"}}),
            "it ended with exit status: 3: Bad key [secret]",
        ),
        ("missing", json!({"command": ["no-such-program"]}), "`no-such-program` cannot be run"),
        ("babbles", json!({"command": ["echo", "hello"]}), "its output is not JSON"),
        ("floods", json!({"command": ["yes"]}), "its output is over 16777216 bytes"),
        (
            "hangs",
            json!({"command": ["tail", "-f", "/dev/null"], "timeout": "1s"}),
            "it took more than 1 second",
        ),
        (
            "mixed",
            json!({"command": ["echo", mixed]}),
            "candidate 3: description is required; `Fix dangling`: depends_on names `nope`, which is no task",
        ),
        (
            "idle",
            json!({"command": ["true"], "checkout": yard.checkout(), "report": "src/a"}),
            "it did not write its report src/a",
        ),
        (
            "lost",
            json!({"command": ["true"], "checkout": yard.0.path().join("gone")}),
            "it did not run, since its checkout cannot be read",
        ),
        (
            "stray",
            json!({"command": ["true"], "supervisor": "root/nobody"}),
            "no supervisor has the path or id `root/nobody`",
        ),
    ];
    let mut sensors: Value = cases.iter().map(|(name, sensor, _)| (*name, sensor.clone())).collect();
    sensors["lingers"] = yard.sensor(r#"tail -f /dev/null & echo $! >../pid; echo "$FOUND""#, json!({}));
    sensors["childs"] =
        json!({"command": ["echo", candidate("below").to_string()], "supervisor": "root/child"});
    let (app, root) = with_sensors(engine, sensors).await;
    let child = app.supervisor("child", Some(&root)).await;

    let digest = app.cycle(&root).await;
    assert_eq!(titles(&digest["new_this_cycle"]), ["Fix found", "Fix sound"]);
    assert_eq!(degraded(&digest).len(), cases.len(), "{}", digest["degraded"]);
    cases.iter().for_each(|(name, _, words)| assert_says(&degraded(&digest)[*name], words));
    let left_running = fs::read_to_string(yard.0.path().join("pid")).unwrap().trim().parse().unwrap();
    eventually("what it left running has ended", async || (!is_running(left_running)).then_some(())).await;

    assert_has(&app.cycle(&root).await, json!({"unchanged": true, "degraded": digest["degraded"]}));
    assert_eq!(yard.runs(), 2, "a cycle with a failed sensor is not taken on trust");
    assert_has(
        &app.cycle(&child).await,
        json!({"degraded": [], "new_this_cycle": [{"item": {"title": "Fix below"}}]}),
    );
}

async fn a_writing_sensor_fails_the_cycle_and_earlier_edits_are_not_blamed(engine: Engine) {
    let yard = Yard::new();
    let sensor = yard.sensor(
        r#". ../deed; mkdir -p out; echo "$FOUND" >out/found.json"#,
        json!({"report": "out/found.json"}),
    );
    let (app, root) = with_sensors(engine, json!({"meddler": sensor})).await;
    let (channel, _) = app.listen(&root, json!({})).await;
    for (deed, paths) in [
        ("echo more >>src/a; echo >'new file'", json!(["new file", "src/a"])),
        ("echo more >>src/a", json!(["src/a"])),
        ("cp src/a ../a; echo >src/a; cat ../a >src/a", json!(["src/a"])),
        ("rm src/b; echo >ignored.log; echo >out/other", json!(["ignored.log", "out/other", "src/b"])),
        ("git add src/a", json!(["src/a"])),
        ("git commit -qm sneak", json!([".git/HEAD", ".git/refs"])),
        ("mkdir -p .git/hooks; echo >.git/hooks/pre-push", json!([".git/hooks/pre-push"])),
    ] {
        fs::write(yard.0.path().join("deed"), deed).unwrap();
        let refusal = app
            .try_cycle(&root, json!({}))
            .await
            .refuses(409, "the sensor `meddler` wrote outside its declared report paths");
        assert_eq!(refusal["paths"], paths, "{deed}");
    }
    let runs = yard.runs();
    assert_says(
        &app.try_cycle(&root, json!({"dry_run": true})).await.is(200)["degraded"],
        "it was caught writing",
    );
    assert_eq!(yard.runs(), runs);
    let digest = app.digest(&root).await;
    assert_has(&digest, json!({"cycle": null, "ranked": [], "is_running": false}));
    assert_says(&degraded(&digest)["cycle"], "paths: .git/hooks/pre-push");
    app.run_jobs().await;
    assert_eq!(channel.news()[0], "cycle.failed");

    yard.sh(
        "echo 'git status >/dev/null; git diff >/dev/null' >../deed; echo mine >>src/a; echo mine >notes",
    );
    assert_has(
        &app.cycle(&root).await,
        json!({"degraded": [], "new_this_cycle": [{"item": {"title": "Fix found"}}]}),
    );
}

async fn a_linked_worktree_is_watched_and_a_long_report_is_taken_in_turns(engine: Engine) {
    let yard = Yard::new();
    yard.sh("git worktree add -q ../linked; echo 'git config user.name x' >../deed");
    fs::write(
        yard.0.path().join("many"),
        (0..502).map(|n| candidate(&n.to_string()).to_string()).collect::<String>(),
    )
    .unwrap();
    let mut sensor = yard.sensor(". ../deed", json!({}));
    sensor["checkout"] = json!(yard.0.path().join("linked"));
    let (app, root) = with_sensors(engine, json!({"s": sensor})).await;
    assert_eq!(
        app.try_cycle(&root, json!({})).await.refuses(409, "wrote outside")["paths"],
        json!([".git/config"])
    );
    yard.sh("echo 'cat ../many' >../deed");
    assert_says(&app.cycle(&root).await["degraded"], "more than 500 new candidates");
    assert_has(&app.cycle(&root).await, json!({"degraded": [], "new_this_cycle": [{}, {}]}));
}

async fn the_fingerprint_covers_committed_content_and_tracked_changes(engine: Engine) {
    let yard = Yard::new();
    yard.sh("echo >found.json && git add . && git commit -qm report");
    let sensor = yard
        .sensor(r#"echo "$FOUND" >found.json; cat ../runs >>found.json"#, json!({"report": "found.json"}));
    let (app, root) = with_sensors(engine, json!({"s": sensor})).await;
    app.cycle(&root).await;
    for (change, is_input) in [
        ("true", false),
        ("touch src/a; echo >untracked", false),
        ("git commit -qam report", false),
        ("echo more >>src/a", true),
        ("echo more >>src/a", true),
        ("git commit -qam change", true),
        ("git commit -q --amend -m reworded", false),
        ("git add untracked", true),
        ("rm src/b", true),
    ] {
        yard.sh(change);
        app.pass(86_400).await;
        let before = yard.runs();
        assert_eq!(
            (app.cycle(&root).await["unchanged"] == false, yard.runs() > before),
            (is_input, is_input),
            "{change}"
        );
    }
    let before = yard.runs();
    assert_has(&app.forced_cycle(&root).await["cycle"]["sensors"][3], json!({"new": 0, "suppressed": 1}));
    assert_eq!(yard.runs(), before + 1);
}

async fn cycles_of_one_supervisor_take_turns_across_nodes(engine: Engine) {
    let yard = Yard::new();
    yard.sh("mkfifo ../pipe");
    let (app, root) =
        with_sensors(engine, json!({"slow": yard.sensor("cat ../pipe", json!({"always_run": true}))})).await;
    let (child, (_node, other)) = (app.supervisor("child", Some(&root)).await, app.second_node().await);
    for (round, finding) in [(1, "a"), (2, "b")] {
        let meanwhile = async {
            eventually("the sensor runs", async || (yard.runs() == round).then_some(())).await;
            other.try_cycle(&root, json!({"force": true})).await.refuses(409, "is running already");
            assert_eq!(other.digest(&root).await["is_running"], true);
            other.cycle(&child).await;
            tokio::fs::write(yard.0.path().join("pipe"), candidate(finding).to_string()).await.unwrap();
        };
        let (digest, ()) = tokio::join!(app.cycle(&root), meanwhile);
        assert_eq!(titles(&digest["new_this_cycle"]), [format!("Fix {finding}")]);
    }
}
