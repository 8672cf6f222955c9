//! Taking events in.

use std::io::Write;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Engine, Reply, TestServer, assert_has, each, text};

on_both_databases!(
    one_event_an_array_and_json_lines_are_all_read,
    a_bad_event_is_rejected_with_its_cause_and_the_rest_are_kept,
    a_repeated_id_from_one_agent_is_a_duplicate,
    an_event_is_stored_as_sent,
    a_time_is_read_however_its_offset_is_spelt,
    limits_are_named,
    the_largest_request_is_stored_whole,
    concurrent_requests_on_two_nodes_lose_and_double_nothing,
);

const ONE: &str = r#"{"agent":"a","kind":"heartbeat"}"#;

async fn one_event_an_array_and_json_lines_are_all_read(app: TestServer) {
    let utf16: Vec<u8> = format!("\u{feff}{ONE}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bodies = [
        (ONE.into(), 1),
        (b"{\n  \"agent\": \"a\",\n  \"kind\": \"HEARTBEAT\"\n}\n".to_vec(), 1),
        (format!("[{ONE},\n{ONE}]").into(), 2),
        (format!("\u{feff}{ONE}\r\n\r\n{ONE}\r\n  {ONE}").into(), 3),
        (utf16, 1),
        (b"[]".to_vec(), 0),
    ];
    for (body, accepted) in bodies {
        assert_eq!(
            app.post_raw("events", body).await.is(200),
            json!({"accepted": accepted, "duplicates": 0, "rejected": []})
        );
    }
    let receipt = app.graphql(r#"mutation { reportEvents(events: [{agent: "a", kind: "task"}, {agent: "a"}]) { accepted rejected { index } } }"#).await;
    assert_eq!(receipt["reportEvents"], json!({"accepted": 1, "rejected": [{"index": 1}]}));
    assert_eq!(app.get("agents/a").await.is(200)["event_count"], 9);

    for broken in ["", "hello", "{\n\"agent\": \"a\",\n", &format!("[{ONE},")] {
        app.post_raw("events", broken.to_owned()).await.refuses(400, "is not JSON or JSON Lines");
    }
    app.post_raw("events", b"{\"agent\":\"caf\xe9\"}".to_vec()).await.refuses(400, "not UTF-8");
}

async fn a_bad_event_is_rejected_with_its_cause_and_the_rest_are_kept(app: TestServer) {
    let with = |fields: &str| format!(r#"{{"agent":"a","kind":"metric",{fields}}}"#);
    let cases = [
        (r#"{"kind":"metric"}"#.to_owned(), "missing field `agent`"),
        (r#"{"agent":"a","kind":"beat"}"#.to_owned(), "unknown variant `beat`"),
        (r#"{"agent":"","kind":"metric"}"#.to_owned(), "agent: must be 1 to 255"),
        (r#"{"agent":"a","kind":"alert"}"#.to_owned(), "needs an `alert`"),
        ("[1]".to_owned(), "an event is a JSON object"),
        ("{not json".to_owned(), "not JSON"),
        (with(r#""metrcs":{}"#), "unknown field `metrcs`"),
        (with(r#""metrics":{"cpu":"high"}"#), "metrics.cpu: invalid type"),
        (with(r#""metrics":{"cpu":1e999}"#), "number out of range"),
        (with(r#""metrics":{"anomaly_score":80}"#), "between 0 and 1"),
        (with(r#""usage":{"input_tokens":-1}"#), "usage.input_tokens"),
        (with(r#""at":"2026-03-02T09:00""#), "with an offset"),
        (with(r#""at":"2026-03-02T09:01:01Z""#), "more than 60 s ahead"),
        (with(&format!(r#""data":{}{}"#, "[".repeat(70), "]".repeat(70))), "nested more than"),
        (with(&format!(r#""data":{}"#, "[".repeat(100_000))), "not JSON"),
    ];
    let lines: Vec<String> = [with(r#""at":"2026-03-02T09:01:00Z""#)]
        .into_iter()
        .chain(cases.iter().map(|case| case.0.clone()))
        .collect();
    let receipt = app.post_raw("events", format!("{}\n{ONE}", lines.join("\n"))).await.is(200);
    assert_eq!(receipt["accepted"], 2);
    assert_eq!(each(&receipt["rejected"], "index"), json!((1..=cases.len()).collect::<Vec<_>>()));
    for (rejection, (_, cause)) in receipt["rejected"].as_array().unwrap().iter().zip(cases) {
        assert!(text(&rejection["message"]).contains(cause), "expected `{cause}` in {rejection}");
    }
}

async fn a_repeated_id_from_one_agent_is_a_duplicate(app: TestServer) {
    let event =
        |agent, id| json!({"agent": agent, "id": id, "kind": "model_call", "usage": {"input_tokens": 10}});
    let batch = json!([event("a", "1"), event("a", "1"), event("b", "1"), event("a", "1234567890123e45")]);
    assert_has(&app.post("events", batch.clone()).await.is(200), json!({"accepted": 3, "duplicates": 1}));
    let app = app.restart().await;
    assert_has(&app.post("events", batch).await.is(200), json!({"accepted": 0, "duplicates": 4}));
    assert_has(&app.get("agents/a").await.is(200), json!({"event_count": 2, "input_tokens": 20}));
}

async fn an_event_is_stored_as_sent(app: TestServer) {
    let args = json!({"big": u64::MAX, "float": 1.0, "tiny": 1e-300, "text": "<b>'é😀\"", "none": null});
    let mut event = json!({
        "id": "e-17", "agent": "a", "kind": "tool_call", "at": "2026-03-02T03:59:00.5-05:00", "conversation": "c-4",
        "tool": {"name": "refund", "args": args}, "ok": true, "duration_ms": 120, "data": {"a\0key": "a\0value"},
    });
    app.report(event.clone()).await;

    let stored = app.graphql(r#"{ event(agent: "a", number: 1) { clientId at receivedAt body } }"#).await;
    (event["at"], event["data"]) =
        (json!("2026-03-02T08:59:00.500Z"), json!({"a\u{fffd}key": "a\u{fffd}value"}));
    let expected = json!({"clientId": "e-17", "at": "2026-03-02T08:59:00.500000Z", "receivedAt": "2026-03-02T09:00:00.000000Z", "body": event});
    assert_eq!(stored["event"], expected);
}

async fn a_time_is_read_however_its_offset_is_spelt(app: TestServer) {
    let spellings = [
        "2026-03-02T08:00:00Z",
        "2026-03-02t08:00:00z",
        "2026-03-02 08:00:00+00:00",
        "2026-03-02T13:30:00+0530",
    ];
    app.report(spellings.iter().map(|at| json!({"agent": "a", "kind": "task", "at": at})).collect()).await;
    let stored = app.graphql(r#"{ events(agent: "a") { nodes { at } } }"#).await;
    assert_eq!(each(&stored["events"]["nodes"], "at"), json!(vec!["2026-03-02T08:00:00.000000Z"; 4]));
}

async fn limits_are_named(engine: Engine) {
    let app = TestServer::configured(engine, |config| {
        (config.limits.body_bytes, config.limits.event_bytes, config.limits.events_per_request) =
            (2_000, 200, 3);
    })
    .await;
    app.post_raw("events", [ONE; 4].join("\n")).await.refuses(413, "limits.events_per_request");
    app.post_raw("events", " ".repeat(2_001)).await.refuses(413, "limits.body_bytes");
    let receipt =
        app.post("events", json!({"agent": "a", "kind": "message", "text": "x".repeat(200)})).await.is(200);
    assert!(text(&receipt["rejected"][0]["message"]).contains("limits.event_bytes"));

    let gzipped = async |body: String| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(body.as_bytes()).unwrap();
        Reply::to(
            app.request(Method::POST, "events")
                .header("content-encoding", "gzip")
                .body(encoder.finish().unwrap()),
        )
        .await
    };
    gzipped(ONE.to_owned() + &" ".repeat(100_000)).await.refuses(413, "limits.body_bytes");
    let brotli = app.request(Method::POST, "events").header("content-encoding", "br").body(ONE);
    Reply::to(brotli).await.refuses(400, "Content-Encoding must be gzip");
    app.get("agents/a").await.is(404);
    assert_eq!(gzipped(ONE.to_owned()).await.is(200)["accepted"], 1);
}

async fn the_largest_request_is_stored_whole(app: TestServer) {
    let event = |n: u32| json!({"agent": format!("agent-{}", n % 50), "id": n.to_string(), "kind": "heartbeat", "instance": (n % 200).to_string()});
    let events: Value = (0..10_000).map(event).collect();
    app.report(events.clone()).await;
    assert_has(&app.post("events", events).await.is(200), json!({"accepted": 0, "duplicates": 10_000}));
    assert_eq!(each(&app.get("agents").await.is(200)["items"], "event_count"), json!(vec![200; 50]));
}

async fn concurrent_requests_on_two_nodes_lose_and_double_nothing(app: TestServer) {
    let (_node, other) = app.second_node().await;
    let request = |n: usize| {
        let agents = if n % 4 < 2 { ["a", "b"] } else { ["b", "a"] };
        let node = if n.is_multiple_of(2) { &*app } else { &other };
        node.post(
            "events",
            agents
                .iter()
                .map(|agent| json!({"agent": agent, "id": (n / 2).to_string(), "kind": "heartbeat"}))
                .collect(),
        )
    };
    let receipts: Vec<Value> =
        join_all((0..80).map(request)).await.into_iter().map(|reply| reply.is(200)).collect();
    let total = |field| receipts.iter().map(|receipt| receipt[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!((total("accepted"), total("duplicates")), (80, 80));

    let stored =
        app.graphql(r#"{ events(agent: "a") { nodes { number } } supervisors { nodes { name } } }"#).await;
    assert_eq!(each(&stored["events"]["nodes"], "number"), json!((1..=40).rev().collect::<Vec<_>>()));
    assert_eq!(stored["supervisors"]["nodes"], json!([{"name": "default"}]));
}
