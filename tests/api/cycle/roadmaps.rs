use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_roadmap_says_what_is_ready_in_flight_and_blocked_and_on_what,
    an_export_imports_as_it_is_here_and_elsewhere,
    a_task_with_no_id_replaces_only_one_with_its_title,
    a_faulty_file_is_refused_whole_and_the_fault_is_named,
    approved_tasks_cannot_be_rewritten_or_led_into_a_cycle,
    a_task_outside_the_scope_cannot_be_named_or_read,
    deleting_a_roadmap_strands_nothing,
);

async fn stages(api: &Api) -> Vec<String> {
    let all =
        api.graphql("{ roadmaps { nodes { items { key stage blockers { why needsPerson } } } } }").await;
    let in_words = |item: &Value| {
        let blockers = item["blockers"].as_array().unwrap().iter();
        let blockers: String = blockers
            .map(|it| format!(" {}{}", text(&it["why"]), if it["needsPerson"] == true { "!" } else { "" }))
            .collect();
        format!("{} {}{blockers}", text(&item["key"]), text(&item["stage"]))
    };
    all["roadmaps"]["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["items"].as_array().unwrap())
        .map(in_words)
        .collect()
}

async fn export(api: &Api, supervisor: &str) -> String {
    text(
        &api.graphql(&format!(r#"{{ exportRoadmaps(supervisorId: "{supervisor}") }}"#)).await["exportRoadmaps"],
    )
}

async fn a_roadmap_says_what_is_ready_in_flight_and_blocked_and_on_what(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    assert_eq!(
        stages(&app).await,
        [
            "hoist BLOCKED “Sew the seams” is not approved.!",
            "sew BLOCKED “Cut the canvas” is not approved.!",
            "cut READY"
        ]
    );
    app.approve_all(&root).await;
    let held = app.claim("hand").await;
    assert_eq!(
        stages(&app).await,
        [
            "hoist BLOCKED “Sew the seams” waits its turn.",
            "sew BLOCKED “Cut the canvas” is in flight.",
            "cut IN_FLIGHT"
        ]
    );
    app.on_task(&held, "complete").await.is(200);
    assert_eq!(stages(&app).await, ["hoist BLOCKED “Sew the seams” is queued.", "sew READY", "cut DONE"]);
}

async fn an_export_imports_as_it_is_here_and_elsewhere(app: TestServer) {
    let (root, other) = (app.root_over("hand").await, app.supervisor("other", None).await);
    let odd = r#"roadmaps: [{name: "a/b: no", tasks: [{id: "007", title: "true", description: "x\n  y ", tags: ["1.0"], capability: c,
        delivery: run, payload: {n: null}, depends_on: [hoist]}, {title: Later, depends_on: ["a/b: no/007"]}]}]"#;
    let both = format!("{TWO_ROADMAPS}---\n{odd}");
    let rehearsal =
        app.post_raw(&format!("supervisors/{root}/roadmaps?dry_run=true"), both.clone()).await.is(200);
    assert_eq!(stages(&app).await, [""; 0]);
    assert_eq!(app.import(&root, &both).await, rehearsal);
    assert_eq!(
        rehearsal["added"],
        json!(["Rigging/hoist", "Sails/sew", "Sails/cut", "a/b: no/007", "a/b: no/later"])
    );
    app.decide(
        &app.cycle(&root).await,
        "approve",
        json!({"args": {"tasks": [app.planned("cut").await["id"], app.planned("sew").await["id"]]}}),
    )
    .await
    .is(200);
    app.work_once("hand").await;

    let file = export(&app, &root).await;
    assert_eq!(
        app.import(&root, &file).await,
        json!({"added": [], "changed": [], "unchanged": 5, "not_in_file": []})
    );
    app.import(&other, &file).await;
    assert_eq!(export(&app, &other).await, file);
    let there = app.get(&format!("tasks?supervisor_id={other}")).await.is(200);
    assert_eq!(
        each(&there["items"], "status"),
        json!(["PLANNED", "PLANNED", "COMPLETED", "PLANNED", "PLANNED"])
    );
    let report = app.import(&other, "roadmaps: [{name: Sails, tasks: [{id: trim, title: Trim}]}, {name: Rigging, tasks: [{id: hoist, title: Up}]}]").await;
    assert_eq!(
        report,
        json!({"added": ["Sails/trim"], "changed": ["Rigging/hoist"], "unchanged": 0, "not_in_file": ["Sails/sew"]})
    );
}

async fn a_task_with_no_id_replaces_only_one_with_its_title(app: TestServer) {
    let root = app.supervisor("root", None).await;
    for (region, added) in [("EU", 1), ("US", 1), ("US", 0), ("EU", 0)] {
        let file = format!(
            "roadmaps: [{{name: R, tasks: [{{title: Migrate the customer billing records for region {region}}}]}}]"
        );
        let report = app.import(&root, &file).await;
        assert_eq!((report["added"].as_array().unwrap().len(), &report["changed"]), (added, &json!([])));
    }
}

async fn a_faulty_file_is_refused_whole_and_the_fault_is_named(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.import(&root, TWO_ROADMAPS).await;
    let before = export(&app, &root).await;
    for (tasks, words) in [
        (
            "{id: cut, title: t, depends_on: [Rigging/hoist]}",
            "would make a cycle: Rigging/hoist → Sails/sew → Sails/cut → Rigging/hoist",
        ),
        ("{id: x, title: t, depends_on: [x]}", "would make a cycle: Sails/x → Sails/x"),
        (
            "{id: x, title: t, depends_on: [nope]}",
            "task `Sails/x`: depends_on names `nope`, which is no task",
        ),
        ("{id: x, title: t, depends_on: [Rigging/cut]}", "which is no task"),
        ("{id: x, title: t, depends_on: [0198a000-0000-7000-8000-000000000000]}", "which is no task"),
        ("{id: x, title: t}, {id: x, title: u}", "task `x`: id is given twice"),
        ("{id: a/b, title: t}", "must neither hold a `/`"),
        ("{title: t, effort: XXL}", "task 2: effort is not valid"),
        ("{title: t, priority: 101}", "priority must be between 0 and 100"),
        ("{title: t, dependson: [cut]}", "unknown field `dependson`"),
        ("{title: t, status: QUEUED}", "must be COMPLETED or REJECTED"),
        ("{id: x}", "title is required"),
        ("just words", "must be a mapping"),
    ] {
        app.try_import(&root, &format!("roadmaps: [{{name: Sails, tasks: [{{title: Fine}}, {tasks}]}}]"))
            .await
            .refuses(400, words);
    }
    let twins = "roadmaps: [{name: A, tasks: [{id: cut, title: t}]}, {name: B, tasks: [{title: t, depends_on: [cut]}]}]";
    for (file, words) in [
        ("", "is empty"),
        ("- a", "`roadmaps`"),
        ("roadmaps: [", "not valid YAML"),
        ("roadmaps: [{name: A}, {name: A}]", "given twice"),
        (twins, "could be Sails/cut or A/cut"),
    ] {
        app.try_import(&root, file).await.refuses(400, words);
    }
    assert_eq!(export(&app, &root).await, before);
}

async fn approved_tasks_cannot_be_rewritten_or_led_into_a_cycle(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    let part = json!({"args": {"tasks": [app.planned("sew").await["id"]]}});
    app.decide(&app.cycle(&root).await, "approve", part).await.is(200);
    app.try_import(&root, &TWO_ROADMAPS.replace("Sew the", "Rip the"))
        .await
        .refuses(409, "it is BLOCKED, so it cannot be changed");

    let plain = app
        .create(
            "tasks",
            json!({"supervisor_id": root, "title": "Plain", "depends_on": [app.planned("sew").await["id"]]}),
        )
        .await;
    app.try_import(&root, &TWO_ROADMAPS.replace("effort: XS", &format!("depends_on: [{plain}]")))
        .await
        .refuses(400, "cycle");

    let done_elsewhere = TWO_ROADMAPS.replace("effort: XS", "status: completed");
    app.issue(json!({"role": "OPERATOR"}))
        .await
        .try_import(&root, &done_elsewhere)
        .await
        .refuses(403, "can_approve");
    app.import(&root, &done_elsewhere).await;
    assert_eq!(app.claim("hand").await["title"], "Sew the seams");
}

async fn a_task_outside_the_scope_cannot_be_named_or_read(app: TestServer) {
    let (ours, theirs) = (app.root_over("hand").await, app.supervisor("theirs", None).await);
    let secret = app.create("tasks", json!({"supervisor_id": theirs, "title": "Secret"})).await;
    let (limited, file) = (
        app.issue(json!({"role": "OPERATOR", "supervisor_id": ours})).await,
        format!("roadmaps: [{{name: R, tasks: [{{title: t, depends_on: [{secret}]}}]}}]"),
    );
    limited.try_import(&ours, &file).await.refuses(400, "which is no task");
    app.import(&ours, &file).await;
    assert_eq!(stages(&app).await, ["t BLOCKED “Secret” is queued."]);
    assert_eq!(stages(&limited).await, ["t BLOCKED “A task of another supervisor” is queued."]);
    assert_eq!(limited.import(&ours, &export(&limited, &ours).await).await["unchanged"], 1);
}

async fn deleting_a_roadmap_strands_nothing(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.import(&root, TWO_ROADMAPS).await;
    let delete =
        async |key| format!("mutation {{ deleteRoadmap(id: {}) }}", app.planned(key).await["roadmap_id"]);
    assert_says(&app.graphql_error(&delete("cut").await, "CONFLICT").await, "Rigging/hoist depends on");
    app.delete(&format!("supervisors/{root}")).await.refuses(409, "unfinished tasks");
    app.issue(json!({"role": "OPERATOR"})).await.graphql_error(&delete("hoist").await, "FORBIDDEN").await;
    app.graphql(&delete("hoist").await).await;
    app.graphql(&delete("cut").await).await;
    assert_has(
        &app.planned("sew").await,
        json!({"status": "REJECTED", "roadmap_id": null, "planning": {"standing": {"reason": "Its roadmap, Sails, was deleted."}}}),
    );
    assert_eq!(app.import(&root, TWO_ROADMAPS).await["added"].as_array().unwrap().len(), 3);
}
