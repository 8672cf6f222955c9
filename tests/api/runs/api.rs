use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_key_starts_one_run_however_often_it_is_sent,
    a_subscriber_gets_plain_notices_from_the_start_to_the_end,
    a_conversation_is_continued_only_by_its_owner,
    viewers_see_how_a_run_went_and_none_of_its_text,
    bad_requests_are_refused_with_their_cause,
);

async fn a_key_starts_one_run_however_often_it_is_sent(desk: Desk) {
    let input = |request: &str| json!({"supervisor_id": desk.id, "request": request, "idempotency_key": "k"});
    let replies = futures_util::future::join_all((0..5).map(|_| desk.post("runs", input("go")))).await;
    let mut statuses: Vec<u16> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 200, 201]);
    assert!(replies.iter().all(|reply| reply.body["id"] == replies[0].body["id"]));
    desk.post("runs", input("something else")).await.refuses(409, "another request");

    desk.model.will("desk", [says("Done")]);
    desk.app.run_jobs().await;
    assert_eq!(desk.post("runs", input("go")).await.is(200)["answer"], "Done");
    desk.issue(json!({"role": "OPERATOR"})).await.post("runs", input("go")).await.is(201);
}

async fn a_subscriber_gets_plain_notices_from_the_start_to_the_end(desk: Desk) {
    let name = format!("<b>**Sir**</b> [x](y) `{}`", "word ".repeat(40));
    desk.change(|file| {
        (file["agents"], file["runs"]["delegates"]) =
            (json!([{"name": name, "hosted": {"prompt": "You are odd."}}]), json!([name]))
    })
    .await;
    desk.model.will("desk", [says("Hello")]);
    desk.run("go").await;
    let delegate = || calls([(&*tools_in(&desk.model.last("desk"))[0], json!({"task": "x"}))]);
    desk.model.will("desk", [delegate(), delegate(), says("**Done**")]);
    desk.model.will("odd", [Script::status(500), says("Did it")]);
    let start = "mutation($input: StartRunInput!) { startRun(input: $input) { id status } }";
    let run = desk.graphql_with(start, json!({"input": {"supervisorId": desk.id, "request": "go"}})).await["startRun"].take();
    desk.app.run_jobs().await;

    let follow = async |after: &Value| {
        let query = format!(
            "subscription {{ runUpdates(id: {}, after: {after}) {{ cursor action notice noticeKind answer }} }}",
            run["id"]
        );
        let (mut stream, mut updates) = (Socket::run(&desk, &query).await, Vec::new());
        loop {
            match stream.next().await {
                message if message["type"] == "complete" => return updates,
                mut message => updates.push(message["payload"]["data"]["runUpdates"].take()),
            }
        }
    };
    let updates = follow(&Value::Null).await;
    assert_has(&updates[0], json!({"action": "started", "noticeKind": "PROGRESS"}));
    assert_has(
        updates.last().unwrap(),
        json!({"action": "ended", "noticeKind": "COMPLETION", "answer": "**Done**"}),
    );
    assert!(updates.iter().any(|update| update["noticeKind"] == "ERROR"));
    for notice in updates.iter().map(|update| text(&update["notice"])) {
        assert!(
            notice.starts_with("I am ")
                && notice.split(' ').count() <= 50
                && !notice.contains(['<', '*', '[', '`', '_']),
            "{notice}"
        );
    }
    assert_eq!(follow(&updates[2]["cursor"]).await, updates[3..]);
    assert!(follow(&updates.last().unwrap()["cursor"]).await.is_empty());
}

async fn a_conversation_is_continued_only_by_its_owner(desk: Desk) {
    desk.rule("no", "INTENT_GUARD", json!({"triggers": {"keywords": ["forbidden"]}, "action": "block"}))
        .await;
    desk.model.will("desk", [says("Which order?"), says("Done")]);
    let first = desk.run_with(json!({"request": "a refund", "user": "kim"})).await;
    let second = desk
        .run_with(json!({"request": "something forbidden", "user": "kim", "continues": first["id"]}))
        .await;
    let next = json!({"request": "1234", "user": "kim", "continues": second["id"]});
    let third = desk.post("runs", next.clone()).await.is(201);
    desk.post("runs", json!({"request": "x", "user": "kim", "continues": third["id"]}))
        .await
        .refuses(409, "still RUNNING");
    assert_eq!(desk.advance(&third).await["conversation_id"], first["id"]);
    let link = format!("{{ run(id: {}) {{ continuesId }} }}", third["id"]);
    assert_eq!(desk.graphql(&link).await["run"]["continuesId"], second["id"]);
    assert_eq!(
        last_message(&desk.model.last("desk")),
        "Earlier in this conversation:\nuser: a refund\nassistant: Which order?\n\nYour task:\n1234"
    );

    desk.post("runs", json!({"request": "x", "user": "lee", "continues": first["id"]}))
        .await
        .refuses(403, "only whoever started");
    desk.issue(json!({"role": "OPERATOR"}))
        .await
        .post("runs", next)
        .await
        .refuses(403, "only whoever started");
    let listed =
        desk.get(&format!("runs?conversation_id={}&status=COMPLETED", text(&first["id"]))).await.is(200);
    assert_eq!(each(&listed["items"], "request"), json!(["1234", "a refund"]));
}

async fn viewers_see_how_a_run_went_and_none_of_its_text(desk: Desk) {
    desk.model.will("desk", [delegates("order", "PRIVATE"), says("PRIVATE")]);
    desk.model.will("order", [calls([("lookup", json!({"q": "PRIVATE"}))]), says("PRIVATE")]);
    let run = desk
        .run_with(json!({"request": "PRIVATE", "user": "PRIVATE", "context": {"selected_text": "PRIVATE"}}))
        .await;
    let viewer = desk.issue(json!({"role": "VIEWER"})).await;
    let seen = viewer.run_now(&run).await;
    assert_eq!(
        (&seen["status"], steps(&seen, "TOOL")),
        (&json!("COMPLETED"), vec!["lookup SUCCEEDED".to_owned()])
    );
    let listed = viewer.graphql("{ runs { nodes { request answer context { selectedText } steps { input output } result { response { content } } } } }").await;
    let updates = viewer.get(&format!("runs/{}/updates", text(&run["id"]))).await.is(200);
    assert!(!format!("{seen} {listed} {updates}").contains("PRIVATE"));
}

async fn bad_requests_are_refused_with_their_cause(desk: Desk) {
    let bare = desk.supervisor("bare", None).await;
    for (input, status, words) in [
        (json!({"supervisor_id": desk.id, "request": " "}), 400, "request must not be blank"),
        (json!({"request": "go"}), 400, "supervisor_id"),
        (json!({"supervisor_id": desk.id, "request": "go", "context": {"documnets": []}}), 400, "documnets"),
        (
            json!({"supervisor_id": desk.id, "request": "go", "context": {"selected_text": "x".repeat(1 << 20)}}),
            413,
            "run_context_bytes",
        ),
        (json!({"supervisor_id": bare, "request": "go"}), 409, "has no run settings"),
    ] {
        desk.post("runs", input).await.refuses(status, words);
    }
    desk.post(&format!("supervisors/{}/pause", desk.id), json!({})).await.is(200);
    desk.post("runs", json!({"supervisor_id": desk.id, "request": "go"})).await.refuses(409, "PAUSED");
    assert_eq!(desk.get("runs").await.is(200)["items"], json!([]));
}
