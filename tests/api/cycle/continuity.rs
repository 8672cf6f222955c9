use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_fresh_process_rebuilds_the_record_and_a_fresh_database_takes_it,
    of_two_rulings_the_newer_wins,
    an_older_database_catches_up
);

async fn record(api: &Api, supervisor: &str) -> Value {
    api.get(&format!("supervisors/{supervisor}/record")).await.is(200)
}

async fn restore(api: &Api, supervisor: &str, record: &Value) -> Reply {
    api.post(&format!("supervisors/{supervisor}/record"), record.clone()).await
}

async fn a_fresh_process_rebuilds_the_record_and_a_fresh_database_takes_it(engine: Engine) {
    let app: TestServer = prepare(engine).await;
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    app.approve_all(&root).await;
    app.work_once("hand").await;
    let candidates = json!([candidate("seen"), candidate("never"), candidate("later")]);
    app.submit(&root, candidates.clone()).await.is(200);
    app.cycle(&root).await;
    app.rule_on("Fix never", json!({"ruling": "REJECT", "reason": "No."})).await.is(200);
    app.rule_on("Fix later", json!({"ruling": "DEFER", "until": "2026-03-09T00:00:00Z"})).await.is(200);
    let mut mirror = record(&app, &root).await;
    assert_has(
        &mirror,
        json!({
            "format": 1, "active_work": [{"label": "Rigging/hoist"}, {"label": "Sails/sew"}], "pending_gates": [{"gate": "WORK"}],
            "standing_decisions": [{"ruling": "REJECT", "reason": "No."}, {"ruling": "DEFER"}],
        }),
    );
    let (before, app) = (app.url.clone(), app.restart().await);
    assert_eq!(record(&app, &root).await.to_string(), mirror.to_string().replace(&before, &app.url));

    let fresh: TestServer = prepare(engine).await;
    let home = fresh.root_over("hand").await;
    (mirror["active_work"], mirror["pending_gates"]) = (json!("derived"), json!("derived"));
    restore(&fresh.issue(json!({"role": "OPERATOR"})).await, &home, &mirror)
        .await
        .refuses(403, "can_approve");
    assert_eq!(
        restore(&fresh, &home, &mirror).await.is(200),
        json!({"restored": 6, "kept": 0, "skipped": [], "warnings": []})
    );
    assert_eq!(
        restore(&fresh, &home, &mirror).await.is(200),
        json!({"restored": 0, "kept": 6, "skipped": [], "warnings": []})
    );
    assert_has(
        &record(&fresh, &home).await,
        json!({"active_work": [], "pending_gates": [], "standing_decisions": mirror["standing_decisions"]}),
    );
    assert_eq!(fresh.claim("hand").await, json!(null));

    assert_eq!(fresh.submit(&home, candidates).await.is(200)["accepted"], json!([]));
    let digest = fresh.cycle(&home).await;
    assert_has(
        &digest,
        json!({"new_this_cycle": [], "deferred": [{"title": "Fix later"}], "ready_now": [{"label": "Sails/sew", "unblocks": [{"label": "Rigging/hoist"}]}]}),
    );
    mirror["format"] = json!(2);
    restore(&fresh, &home, &mirror).await.refuses(400, "format 1");
}

async fn of_two_rulings_the_newer_wins(app: TestServer) {
    let (here, there) = (app.root_over("hand").await, app.supervisor("there", None).await);
    app.submit(&there, json!([candidate("a"), candidate("b"), candidate("c")])).await.is(200);
    let theirs = record(&app, &there).await;
    restore(&app, &here, &theirs).await.is(200);
    let ours = record(&app, &here).await;
    let defer = json!({"ruling": "DEFER", "until": "2027-01-01T00:00:00Z"});
    for (side, place, ruling) in [
        (&ours, 0, &defer),
        (&theirs, 0, &json!({"ruling": "REJECT"})),
        (&theirs, 1, &json!({"ruling": "REJECT"})),
        (&ours, 1, &defer),
        (&ours, 2, &json!({"ruling": "REJECT"})),
        (&theirs, 2, &defer),
    ] {
        app.pass(1).await;
        app.post(&format!("tasks/{}/ruling", text(&side["ledger"][place]["task_id"])), ruling.clone())
            .await
            .is(200);
    }
    assert_has(
        &restore(&app, &here, &record(&app, &there).await).await.is(200),
        json!({"restored": 2, "kept": 1}),
    );
    let merged = record(&app, &here).await;
    assert_eq!(each(&merged["ledger"], "status"), json!(["REJECTED", "CANDIDATE", "CANDIDATE"]));
    assert_eq!(titles(&merged["digest"]["deferred"]), ["Fix b", "Fix c"]);
}

async fn an_older_database_catches_up(engine: Engine) {
    let (old, new): (TestServer, TestServer) = (prepare(engine).await, prepare(engine).await);
    let file = "roadmaps: [{name: R, tasks: [{title: queued}, {title: failing}, {id: text, title: Before}, {id: dropped, title: d}]}]";
    let (behind, ahead) = (old.root_over("hand").await, new.root_over("hand").await);
    for (app, root, keys) in [(&old, &behind, &["queued"][..]), (&new, &ahead, &["queued", "failing"])] {
        app.import(root, file).await;
        let ids =
            futures_util::future::join_all(keys.iter().map(async |key| app.planned(key).await["id"].take()))
                .await;
        app.decide(&app.cycle(root).await, "approve", json!({"args": {"tasks": ids}})).await.is(200);
    }
    new.pass(1).await;
    new.work_once("hand").await;
    let held = new.claim("hand").await;
    new.post(
        &format!("tasks/{}/fail", text(&held["id"])),
        json!({"lease_id": held["lease_id"], "error": "Blunt", "retry": false}),
    )
    .await
    .is(200);
    let plain = new.create("tasks", json!({"supervisor_id": ahead, "title": "Plain"})).await;
    new.import(
        &ahead,
        &file
            .replace("Before", &format!("After, depends_on: [{plain}]"))
            .replace("title: d", "title: d, status: REJECTED"),
    )
    .await;

    old.pass(2).await;
    let mirror = record(&new, &ahead).await;
    let warning = format!("`text` no longer waits for the task {plain}, which is gone");
    assert_has(
        &restore(&old, &behind, &mirror).await.is(200),
        json!({"restored": 4, "skipped": [], "warnings": [warning]}),
    );
    let merged = record(&old, &behind).await;
    assert_eq!(each(&merged["ledger"], "status"), json!(["COMPLETED", "FAILED", "PLANNED", "REJECTED"]));
    assert_has(
        &merged["digest"],
        json!({"ready_now": [{"title": "After"}], "needs_decision": {"awaiting_review": [{"error": "Blunt"}]}}),
    );
    assert_eq!(restore(&old, &behind, &mirror).await.is(200)["restored"], 0);
}
