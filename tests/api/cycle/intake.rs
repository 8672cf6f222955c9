use serde_json::json;

use crate::support::*;

on_both_databases!(
    it_reports_existing_work_instead_of_a_duplicate_unless_one_insists,
    it_sizes_by_the_wording_and_starts_nothing,
    it_slots_work_into_a_roadmap_behind_what_it_names,
    it_guesses_at_no_prerequisite_and_says_what_it_could_not_read,
    a_breakdown_is_taken_as_given_and_checked,
);

async fn it_reports_existing_work_instead_of_a_duplicate_unless_one_insists(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    app.create("tasks", json!({"supervisor_id": root, "title": "Scrub the decks"})).await;
    app.submit(&root, json!([candidate("the leaking bilge pump")])).await.is(200);
    app.rule_on("Fix the leaking bilge pump", json!({"ruling": "REJECT"})).await.is(200);
    for (request, title, status) in [
        ("Could you please get the seams sewed?", "Sew the seams", "PLANNED"),
        ("scrubbing the DECK", "Scrub the decks", "QUEUED"),
        ("The bilge pump leaks, fix it", "Fix the leaking bilge pump", "REJECTED"),
        ("- Paint the hull\n- Cut canvas", "Cut the canvas", "PLANNED"),
    ] {
        let report =
            app.post(&format!("supervisors/{root}/intake"), json!({"request": request})).await.is(200);
        assert_has(
            &report,
            json!({"outcome": "DUPLICATE", "tasks": [], "matches": [{"task": {"title": title, "status": status}}]}),
        );
    }
    assert_eq!(app.get("tasks").await.is(200)["items"].as_array().unwrap().len(), 5);

    let again = json!({"request": "Cut the canvas", "insist": true});
    for key in ["cut-the-canvas", "cut-the-canvas-2"] {
        assert_has(
            &app.post(&format!("supervisors/{root}/intake"), again.clone()).await.is(201),
            json!({"outcome": "TASK", "tasks": [{"key": key}]}),
        );
    }
    assert_eq!(app.intake(&root, json!({"request": "Cut the anchor cable loose"})).await["outcome"], "TASK");
}

async fn it_sizes_by_the_wording_and_starts_nothing(app: TestServer) {
    let root = app.root_over("hand").await;
    let sized = async |request: &str| {
        let report = app.intake(&root, json!({"request": request, "dry_run": true})).await;
        let in_words = |task: &serde_json::Value| {
            format!(
                "{} {} {} after {:?}",
                text(&task["title"]),
                text(&task["planning"]["effort"]),
                task["priority"],
                titles(&task["depends_on"])
            )
        };
        report["tasks"].as_array().unwrap().iter().map(in_words).collect::<Vec<_>>()
    };
    assert_eq!(
        sized("please fix the typo on the login page.\r\nIt is urgent.").await,
        ["Fix the typo on the login page XS 80 after []"]
    );
    assert_eq!(
        sized("If the pump stalls, then alert the mate").await,
        ["If the pump stalls, then alert the mate S 50 after []"]
    );
    assert_eq!(
        sized("First export the ledger, and then migrate it; finally tell finance. No rush").await,
        [
            "Export the ledger S 25 after []",
            r#"Migrate it L 25 after ["Export the ledger"]"#,
            r#"Tell finance S 25 after ["Migrate it"]"#,
        ]
    );
    assert_eq!(
        sized("For launch:\n* Rewrite search\n  from scratch\n* 日本語に翻訳する").await,
        ["Rewrite search from scratch XL 50 after []", "日本語に翻訳する S 50 after []"]
    );
    assert_eq!(sized("1. Load\r2) Sail").await, ["Load S 50 after []", r#"Sail S 50 after ["Load"]"#]);
    assert_eq!(app.get("tasks").await.is(200)["items"], json!([]));

    let request = json!({"request": "Load stores, then sail"});
    assert_has(
        &app.intake(&root, request.clone()).await,
        json!({"outcome": "PROPOSAL", "roadmap": "Inbox", "tasks": [{"status": "PLANNED", "stage": "READY"}, {"stage": "BLOCKED"}]}),
    );
    assert_eq!(app.intake(&root, request).await["outcome"], "DUPLICATE");
    app.pass(120).await;
    assert_eq!(app.claim("hand").await, json!(null));
    for blank in [" ", "?!", "the"] {
        app.post(&format!("supervisors/{root}/intake"), json!({"request": blank}))
            .await
            .refuses(400, "request must");
    }
}

async fn it_slots_work_into_a_roadmap_behind_what_it_names(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    let blocked_by = |title: &str| json!([{"task": {"title": title}, "needs_person": true}]);
    let report = app.intake(&root, json!({"request": "Dye the sails red after the seams are sewed."})).await;
    assert_has(
        &report,
        json!({"roadmap": "Sails", "tasks": [{"title": "Dye the sails red", "blockers": blocked_by("Sew the seams")}]}),
    );
    let report = app
        .intake(&root, json!({"request": "Once Rigging/hoist is done, weigh anchor", "roadmap": "Voyage"}))
        .await;
    assert_has(
        &report,
        json!({"roadmap": "Voyage", "tasks": [{"title": "Weigh anchor", "blockers": blocked_by("Hoist the mainsail")}]}),
    );
    let report =
        app.intake(&root, json!({"request": "Bake bread after lunch", "capability": "cooking"})).await;
    let nobody = json!([{"task": null, "why": "No agent that could take it has the capability cooking."}]);
    assert_has(
        &report,
        json!({"roadmap": "Inbox", "tasks": [{"title": "Bake bread after lunch", "blockers": nobody}]}),
    );
}

async fn it_guesses_at_no_prerequisite_and_says_what_it_could_not_read(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, "roadmaps: [{name: Billing, tasks: [{id: schema, title: Add tax and duty}]}, {name: Search, tasks: [{id: schema, title: Index names}]}]").await;
    for (request, waits, note) in [
        ("Ship after Billing/schema", json!([["Add tax and duty"]]), "is taken to mean"),
        (
            "Ship after schema",
            json!([[]]),
            "Nothing waits for “schema”, which could be Billing/schema or Search/schema.",
        ),
        (
            "Ship, blocked by Billing/nope",
            json!([[]]),
            "Nothing waits for “Billing/nope”, which names no task.",
        ),
        (
            "Ship. It depends on Billing/schema and Search/schema.",
            json!([["Add tax and duty", "Index names"]]),
            "is taken to mean",
        ),
        (
            "After add tax and duty is done:\n- Ship\n- Sail",
            json!([["Add tax and duty"], ["Add tax and duty"]]),
            "separate things",
        ),
        ("1. Back up\n   - verify\n   - copy\n2. Drop tables", json!([[], ["Back up"]]), "numbered list"),
        (
            "Mend the crash when saving then release",
            json!([[], ["Mend the crash when saving"]]),
            "steps in order",
        ),
    ] {
        let report = app.intake(&root, json!({"request": request, "dry_run": true})).await;
        assert_eq!(
            json!(
                report["tasks"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|task| titles(&task["depends_on"]))
                    .collect::<Vec<_>>()
            ),
            waits,
            "{request}"
        );
        assert_says(&report["notes"], note);
    }
    assert_eq!(
        app.intake(&root, json!({"request": "Non-urgent: tidy up"})).await["tasks"][0]["priority"],
        25
    );
}

async fn a_breakdown_is_taken_as_given_and_checked(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    let ask = async |first_needs: &str| {
        let breakdown = json!([{"id": "a", "title": "Chart", "depends_on": [first_needs]}, {"id": "b", "title": "Steer", "effort": "XL", "depends_on": ["a"]}]);
        app.post(
            &format!("supervisors/{root}/intake"),
            json!({"request": "Reach port", "roadmap": "Voyage", "effort": "XS", "breakdown": breakdown}),
        )
        .await
    };
    ask("b").await.refuses(400, "cycle");
    ask("nope").await.refuses(400, "which is no task");
    let made = json!([{"label": "Voyage/a", "planning": {"effort": "XS"}, "depends_on": [{"label": "Rigging/hoist"}]}, {"planning": {"effort": "XL"}}]);
    assert_has(&ask("hoist").await.is(201)["tasks"], made);
    assert_eq!(ask("hoist").await.is(200)["outcome"], "DUPLICATE");
}
