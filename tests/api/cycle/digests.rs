use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_second_cycle_surfaces_nothing_twice,
    a_deferred_candidate_returns_on_its_date,
    candidates_are_checked_against_the_published_schema,
    one_list_is_ranked_with_its_reasons,
    unchanged_state_gives_the_earlier_digest_with_decisions_as_they_are_now,
    cycles_above_and_below_hide_nothing_from_each_other,
    the_five_parts_come_in_order_and_text_stays_text,
    a_schedule_runs_one_cycle_and_tells_the_channels,
);

const DAY: u64 = 86_400;

async fn a_second_cycle_surfaces_nothing_twice(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    let with = |finding: &str, change: &dyn Fn(&mut Value)| {
        let mut candidate = candidate(finding);
        change(&mut candidate);
        candidate
    };
    let pair = |ids: Value| with("pair", &|it| it["provenance"]["finding_ids"] = ids.clone());
    let first = json!([
        candidate("a"),
        candidate("b"),
        candidate("a"),
        pair(json!(["x", "y"])),
        with("named", &|it| it["suggested_id"] = json!("n-1"))
    ]);
    assert_has(
        &app.submit(&root, first).await.is(200),
        json!({"accepted": [{}, {}, {}, {"key": "n-1"}], "suppressed": [{"task": {"title": "Fix a"}}]}),
    );
    assert_eq!(
        titles(&app.cycle(&root).await["new_this_cycle"]),
        ["Fix a", "Fix b", "Fix pair", "Fix named"]
    );
    app.rule_on("Fix b", json!({"ruling": "reject", "reason": "No."})).await.is(200);

    let app = app.restart().await;
    let retitled = with("a", &|it| it["title"] = json!("Other words"));
    let known = json!([
        retitled,
        candidate("b"),
        pair(json!(["y", "x", "y"])),
        with("z", &|it| it["suggested_id"] = json!("n-1")),
        with("z", &|it| it["suggested_id"] = json!("sew"))
    ]);
    let answer = app.submit(&root, known).await.is(200);
    assert_eq!(
        (&answer["accepted"], each(&each(&answer["suppressed"], "task"), "status")),
        (&json!([]), json!(["CANDIDATE", "REJECTED", "CANDIDATE", "CANDIDATE", "PLANNED"]))
    );
    let child = app.supervisor("child", Some(&root)).await;
    assert_eq!(app.submit(&child, json!([candidate("a")])).await.is(200)["accepted"], json!([]));

    let second = app.forced_cycle(&root).await;
    assert_eq!(second["new_this_cycle"], json!([]));
    assert_eq!(
        titles(&second["ranked"]).iter().filter(|title| title.starts_with("Fix")).collect::<Vec<_>>(),
        ["Fix a", "Fix pair", "Fix named"]
    );
    app.submit(&root, json!([with("a", &|it| it["provenance"]["source"] = json!("another"))])).await.is(200);
    assert_eq!(titles(&app.cycle(&root).await["new_this_cycle"]), ["Fix a"]);
}

async fn a_deferred_candidate_returns_on_its_date(app: TestServer) {
    let root = app.root_over("hand").await;
    app.submit(&root, json!([candidate("a")])).await.is(200);
    app.cycle(&root).await;
    for until in [json!(null), json!("2026-03-02T09:00:00Z")] {
        app.rule_on("Fix a", json!({"ruling": "DEFER", "until": until}))
            .await
            .refuses(400, "until must be after");
    }
    app.issue(json!({"role": "OPERATOR"}))
        .await
        .rule_on("Fix a", json!({"ruling": "REJECT"}))
        .await
        .refuses(403, "can_approve");
    app.rule_on("Fix a", json!({"ruling": "DEFER", "until": "2026-03-05T09:00:00Z"})).await.is(200);
    assert_has(
        &app.cycle(&root).await,
        json!({"ranked": [], "approval_id": null, "deferred": [{"title": "Fix a"}], "needs_decision": {"gates": []}}),
    );
    app.pass(3 * DAY - 1).await;
    app.submit(&root, json!([candidate("a")])).await.is(200);
    assert_has(&app.cycle(&root).await, json!({"unchanged": true, "ranked": []}));
    app.pass(1).await;
    assert_has(
        &app.cycle(&root).await,
        json!({"unchanged": false, "deferred": [], "new_this_cycle": [{"item": {"title": "Fix a"}}]}),
    );
    assert_eq!(app.cycle(&root).await["unchanged"], true);
    assert_eq!(app.forced_cycle(&root).await["new_this_cycle"], json!([]));
}

async fn candidates_are_checked_against_the_published_schema(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let schema = app.get("candidates/schema").await.is(200);
    assert_eq!(
        schema,
        serde_json::from_str::<Value>(include_str!("../../../docs/candidate.schema.json")).unwrap()
    );
    assert_eq!(
        schema["required"],
        json!(["title", "description", "rationale", "provenance", "effort", "priority"])
    );
    for field in schema["required"].as_array().unwrap() {
        let mut lacking = candidate("b");
        lacking.as_object_mut().unwrap().remove(&text(field));
        app.submit(&root, json!([candidate("a"), lacking]))
            .await
            .refuses(400, &format!("{} is required", text(field)));
    }
    for (field, value, words) in [
        ("priority", json!(-1), "candidate 2 (`Fix b`): priority must be between"),
        ("rationale", json!(" "), "rationale must not be blank"),
        ("provenance", json!({"source": "s", "finding_ids": [], "generator": "g"}), "at least one finding"),
        ("dependencies", json!(["nope"]), "which is no task"),
        ("suggested_id", json!("a/b"), "suggested_id must neither"),
        ("status", json!("QUEUED"), "unknown field"),
    ] {
        let mut faulty = candidate("b");
        faulty[field] = value;
        app.submit(&root, json!([candidate("a"), faulty])).await.refuses(400, words);
    }
    assert_eq!(app.get("tasks").await.is(200)["items"], json!([]));
}

async fn one_list_is_ranked_with_its_reasons(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    app.pass(2 * DAY).await;
    let mut hot = candidate("hot");
    hot["tags"] = json!(["overheating"]);
    app.submit(&root, json!([candidate("cold"), candidate("liked"), hot])).await.is(200);
    app.report(json!([alert("hand", "overheating", "CRITICAL")])).await;
    let score = format!(
        r#"mutation {{ scoreTask(id: {}, value: 100, reason: "Users ask.") {{ id }} }}"#,
        app.planned("Fix liked").await["id"]
    );
    app.issue(json!({"role": "OPERATOR", "name": "aide"})).await.graphql(&score).await;

    let in_words = |ranked: &Value| {
        let reasons = ranked["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} +{}", text(&it["text"]), it["points"]));
        format!(
            "{} {}: {}",
            text(&ranked["item"]["title"]),
            ranked["points"],
            reasons.collect::<Vec<_>>().join(", ")
        )
    };
    assert_eq!(
        app.cycle(&root).await["ranked"].as_array().unwrap().iter().map(in_words).collect::<Vec<_>>(),
        [
            "Fix hot 78: ready +30, priority 50 +20, effort S +8, the CRITICAL alert overheating is open +20",
            "Fix liked 68: ready +30, priority 50, and token:aide scores it 100: Users ask. +30, effort S +8",
            "Cut the canvas 66: ready +30, priority 50 +20, unblocks 1 task +4, effort XS +10, has waited 2 days +2",
            "Fix cold 58: ready +30, priority 50 +20, effort S +8",
            "Sew the seams 33: waits for 1 task of this set +5, priority 50 +20, unblocks 1 task +4, effort L +2, has waited 2 days +2",
            // It has more points than the task that it waits for, and still comes after it.
            "Hoist the mainsail 48: waits for 1 task of this set +5, priority 90 +36, effort M +5, has waited 2 days +2",
        ]
    );
}

async fn unchanged_state_gives_the_earlier_digest_with_decisions_as_they_are_now(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.import(&root, TWO_ROADMAPS).await;
    app.create("tasks", json!({"supervisor_id": root, "title": "t", "required_capability": "magic"})).await;
    let first = app.cycle(&root).await;
    assert_eq!(titles(&first["new_this_cycle"]), ["Give root an agent with the capability magic"]);

    app.pass(3_600).await;
    app.report(json!([heartbeat("worker")])).await;
    let held = app.refund("1", 100).await;
    let second = app.cycle(&root).await;
    assert_has(
        &second,
        json!({"unchanged": true, "cycle": first["cycle"], "approval_id": first["approval_id"]}),
    );
    assert_has(
        &second["needs_decision"]["gates"],
        json!([
            {"gate": "CALL", "approval_id": held["approval_id"], "default_outcome": "The call is denied.", "deadline": "2026-03-02T11:00:00.000000Z"},
            {"gate": "WORK", "subject": "Queue 4 ranked tasks for root", "deadline": "2026-03-03T09:00:00.000000Z"},
        ]),
    );

    let forced = app.forced_cycle(&root).await;
    assert_ne!(forced["cycle"]["id"], first["cycle"]["id"]);
    assert_has(
        &forced,
        json!({"cycle": {"fingerprint": first["cycle"]["fingerprint"]}, "approval_id": first["approval_id"]}),
    );

    app.clock.advance(std::time::Duration::from_secs(DAY));
    assert_has(&app.digest(&root).await, json!({"approval_id": null, "needs_decision": {"gates": []}}));
    let renewed = app.cycle(&root).await;
    assert_has(
        &renewed,
        json!({"unchanged": true, "needs_decision": {"gates": [{"deadline": "2026-03-04T10:00:00.000000Z"}]}}),
    );

    app.import(&root, &TWO_ROADMAPS.replace("priority: 90", "priority: 10")).await;
    assert_has(&app.cycle(&root).await, json!({"unchanged": false, "approval_id": renewed["approval_id"]}));
    app.import(&root, &TWO_ROADMAPS.replace("Hoist", "Lower")).await;
    assert_ne!(app.cycle(&root).await["approval_id"], renewed["approval_id"]);
    assert_has(&app.approval(&renewed).await, json!({"withdrawn": true}));
}

async fn cycles_above_and_below_hide_nothing_from_each_other(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let news = async |supervisor: &str| titles(&app.cycle(supervisor).await["new_this_cycle"]);
    app.post("agents", json!({"name": "idle", "supervisor_id": child, "capacity": 0})).await.is(201);
    app.submit(&child, json!([candidate("a")])).await.is(200);
    assert_eq!(news(&root).await, ["Give child an agent that can take its tasks", "Fix a"]);
    assert_eq!(news(&child).await, ["Fix a"]);
    app.agent("hand", &child).await;
    assert_eq!(app.cycle(&root).await["ranked"][0]["reasons"][0]["text"], "ready");

    app.rule_on("Fix a", json!({"ruling": "DEFER", "until": "2026-03-03T00:00:00Z"})).await.is(200);
    assert_eq!(news(&child).await, [""; 0]);
    app.pass(DAY).await;
    assert_eq!([news(&root).await, news(&child).await], [["Fix a"], ["Fix a"]]);
}

async fn the_five_parts_come_in_order_and_text_stays_text(app: TestServer) {
    let root = app.root_over("hand").await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("lookout", &child).await;
    app.report(json!([alert("lookout", "reef", "ERROR")])).await;
    app.on_alert(&child, "escalate").await.is(200);
    app.import(&root, TWO_ROADMAPS).await;
    app.import(
        &child,
        "roadmaps: [{name: Galley, tasks: [{title: Bake, capability: cooking, priority: 0}]}]",
    )
    .await;
    app.cycle(&root).await;
    app.rule_on("Give child an agent with the capability cooking", json!({"ruling": "REJECT"})).await.is(200);
    app.approve_all(&root).await;
    let mut hostile = candidate("x");
    (hostile["title"], hostile["suggested_id"]) =
        (json!("<img src=x> [go](http://e.example) @all"), json!("x"));
    hostile["rationale"] = json!("1. one\n\n## Degraded\n`two`");
    app.submit(&root, json!([hostile])).await.is(200);

    let digest = app.cycle(&root).await;
    assert_has(&digest["needs_decision"]["escalations"], json!([{"severity": "ERROR"}]));
    assert_has(
        &digest["ready_now"],
        json!([{"key": "cut", "status": "QUEUED", "unblocks": [{"label": "Sails/sew"}]}]),
    );
    assert_eq!(titles(&digest["blocked"]["clears_itself"]), ["Hoist the mainsail", "Sew the seams"]);
    assert_eq!(titles(&digest["blocked"]["needs_person"]), ["Bake"]);

    let asked =
        app.request(Method::GET, &format!("supervisors/{root}/digest")).header("accept", "text/markdown");
    let markdown = asked.send().await.unwrap().text().await.unwrap();
    let parts: Vec<&str> = markdown.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!(parts, ["Needs a decision", "Ready now", "New this cycle", "Blocked", "Degraded"]);
    assert_says(&markdown, r"- Rank 1: \<img src=x\> \[go\](http\://e.example) \@all (x, S)");
    assert_says(&markdown, "\n  - 1\\. one \\#\\# Degraded \\`two\\`\n  - From survey, by test: x\n");
}

async fn a_schedule_runs_one_cycle_and_tells_the_channels(app: TestServer) {
    let schedule = |cycle: Value| {
        json!({"supervisors": [{"name": "root", "cycle": cycle, "agents": [{"name": "hand", "cost_tier": "LOCAL"}]}]}).to_string()
    };
    app.apply(&schedule(
        json!({"schedule": "0 7 * * MON-FRI", "time_zone": "America/New_York", "decision_hours": 72}),
    ))
    .await;
    assert_eq!(
        app.apply(&text(&app.graphql("{ exportFleet }").await["exportFleet"])).await["changed"],
        false
    );
    let root = app.supervisor_id("root").await;
    let (webhook, _) = app.listen(&root, json!({"min_severity": "CRITICAL"})).await;
    let (slack, _) = app.listen(&root, json!({"channel_type": "SLACK", "secret": null})).await;
    app.import(&root, TWO_ROADMAPS).await;
    assert_has(
        &app.digest(&root).await,
        json!({"cycle": null, "next_cycle_at": "2026-03-02T12:00:00.000000Z"}),
    );

    app.pass(3 * 3_600).await;
    let first = app.digest(&root).await;
    assert_has(&first, json!({"cycle": {"by": "system"}, "next_cycle_at": "2026-03-03T12:00:00.000000Z"}));
    let told = webhook.notices();
    assert_has(
        &told,
        json!([{"type": "digest.ready", "title": "root: 1 to decide, 1 ready, 0 new, 2 blocked, 0 degraded", "link": first["link"]}]),
    );
    assert_eq!(
        told[0]["parts"][1],
        "Ready now\n• Cut the canvas (Sails/cut, XS). Awaits approval. Unblocks: Sew the seams"
    );
    assert_eq!(slack.take()[0].body["blocks"][5]["text"]["text"], "Degraded: nothing.");

    // It is down for days, over the change to summer time. A set that was turned down is not asked again.
    app.decide(&first, "reject", json!({})).await.is(200);
    let app = app.restart().await;
    app.pass(5 * DAY).await;
    assert_has(
        &app.digest(&root).await,
        json!({"cycle": first["cycle"], "approval_id": null, "next_cycle_at": "2026-03-09T11:00:00.000000Z"}),
    );
    assert_eq!(webhook.news(), json!([]));

    for (settings, words) in [
        (r#"schedule: "daily""#, "five cron fields"),
        (r#"schedule: "* * * * * *""#, "five cron fields"),
        (r#"schedule: "0 0 31 2 *""#, "never comes round"),
        (r#"timeZone: "Mars""#, "IANA"),
        ("decisionHours: 0", "between 1 and 720"),
    ] {
        let set = format!(
            r#"mutation {{ setCycle(supervisorId: "{root}", settings: {{{settings}}}) {{ unchanged }} }}"#
        );
        assert_says(&app.graphql_error(&set, "VALIDATION_ERROR").await, words);
    }
    app.graphql(&format!(
        r#"mutation {{ setCycle(supervisorId: "{root}", settings: {{}}) {{ unchanged }} }}"#
    ))
    .await;
    app.submit(&root, json!([candidate("a")])).await.is(200);
    app.pass(7 * DAY).await;
    assert_has(&app.digest(&root).await, json!({"cycle": first["cycle"], "next_cycle_at": null}));
}
