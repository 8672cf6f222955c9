use std::io::Write;

use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse},
    common::v1::{AnyValue, KeyValue, any_value},
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    every_encoding_gives_the_same_event_and_is_answered_in_kind,
    ids_in_hex_base64_and_bytes_make_one_trace,
    numbers_are_read_in_every_legal_form,
    tokens_count_once_in_any_order,
    each_convention_is_understood_and_aliases_are_not_summed,
    a_batch_sent_again_changes_nothing,
    a_bad_span_sinks_nothing,
    a_span_whose_parent_never_comes_goes_to_its_service,
    a_token_speaks_only_for_its_own_agents,
    two_instrumentations_of_one_call_count_once,
    a_call_in_two_traces_counts_once_and_for_its_agent,
    calls_whose_arguments_are_unknown_are_not_repeats,
);

const PROTOBUF: &str = "application/x-protobuf";

fn pair(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

fn in_protobuf(trace: u64, id: u64, parent: u64, plain: &Value) -> Span {
    let typed = |(key, value): (&String, &Value)| {
        pair(
            key,
            value
                .as_i64()
                .map_or_else(|| any_value::Value::StringValue(text(value)), any_value::Value::IntValue),
        )
    };
    Span {
        trace_id: u128::from(trace).to_be_bytes().into(),
        span_id: id.to_be_bytes().into(),
        parent_span_id: parent.to_be_bytes().into(),
        start_time_unix_nano: START_NANOS - 1_000_000_000,
        end_time_unix_nano: START_NANOS,
        attributes: plain.as_object().unwrap().iter().map(typed).collect(),
        ..Span::default()
    }
}

fn encoded(spans: Vec<Span>) -> Vec<u8> {
    let scope_spans = vec![ScopeSpans { spans, ..Default::default() }];
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] }
        .encode_to_vec()
}

async fn send(api: &Api, media_type: &str, body: Vec<u8>, is_gzipped: bool) -> (u16, Vec<u8>) {
    let mut request =
        api.request(Method::POST, "/v1/traces").header("content-type", media_type).body(body.clone());
    if is_gzipped {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&body).unwrap();
        request = request.header("content-encoding", "gzip").body(encoder.finish().unwrap());
    }
    let response = request.send().await.unwrap();
    assert_eq!(response.headers()["content-type"], media_type);
    (response.status().as_u16(), response.bytes().await.unwrap().into())
}

fn with(mut plain: Value, key: &str, value: impl Into<Value>) -> Value {
    plain[key] = value.into();
    plain
}

async fn every_encoding_gives_the_same_event_and_is_answered_in_kind(engine: Engine) {
    let app = TestServer::configured(engine, |config| config.limits.body_bytes = 10_000).await;
    let plain = with(tool_use("refund", json!({"amount": 5})), "gen_ai.agent.name", "billing");
    for (id, is_gzipped) in [(1, false), (3, true)] {
        let as_json = trace_request(&[span(1, id, 0, plain.clone())]).to_string().into();
        assert_eq!(send(&app, "application/json", as_json, is_gzipped).await, (200, b"{}".to_vec()));
        let as_bytes = encoded(vec![in_protobuf(1, id + 1, 0, &plain)]);
        assert_eq!(send(&app, PROTOBUF, as_bytes, is_gzipped).await, (200, Vec::new()));
    }
    let event = |id| {
        json!({
            "id": format!("span:{:032x}:{id:016x}", 1), "agent": "billing", "kind": "tool_call", "at": "2026-03-02T09:00:00Z",
            "conversation": format!("{:032x}", 1), "tool": {"name": "refund", "args": {"amount": 5}}, "ok": true, "duration_ms": 1000,
        })
    };
    assert_eq!(app.events("billing").await, [1, 2, 3, 4].map(event));

    let (status, refusal) = send(&app, PROTOBUF, vec![0; 10_001], true).await;
    assert_eq!((status, &refusal[..2]), (413, &[8, 8][..]), "a google.rpc.Status with the code 8");
    assert_says(&String::from_utf8_lossy(&refusal), "limits.body_bytes");
    assert_eq!(send(&app, PROTOBUF, b"nonsense".to_vec(), false).await.0, 400);
    for body in [json!([]), json!({"resourceSpans": 5})] {
        app.post("/v1/traces", body).await.refuses(400, "is not an OTLP trace request");
    }
    app.post_raw("/v1/traces", "{}").await.refuses(400, "Content-Type");
}

async fn ids_in_hex_base64_and_bytes_make_one_trace(app: TestServer) {
    let parent = with(
        with(span(0, 0, 0, agent_run("a")), "traceId", format!("{:032X}", 0xAB)),
        "spanId",
        format!("{:016X}", 0xCD),
    );
    app.export(&[parent]).await;
    send(&app, PROTOBUF, encoded(vec![in_protobuf(0xAB, 2, 0xCD, &chat(1))]), false).await;
    let third = with(
        with(span(0, 3, 0, chat(2)), "traceId", "AAAAAAAAAAAAAAAAAAAAqw=="),
        "parentSpanId",
        "AAAAAAAAAM0=",
    );
    let answer = app.try_export(&[third, with(span(1, 1, 0, chat(4)), "spanId", "abcd")]).await.is(200);
    assert_eq!(
        answer["partialSuccess"],
        json!({"rejectedSpans": "1", "errorMessage": "span 1: spanId must be 16 hex digits"})
    );
    assert_eq!(each(&app.events("a").await.into(), "conversation"), json!(vec![format!("{:032x}", 0xab); 3]));
}

async fn numbers_are_read_in_every_legal_form(app: TestServer) {
    let plain = json!({
        "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": {"intValue": 7}, "gen_ai.usage.output_tokens": {"intValue": "7"},
        "gen_ai.request.temperature": {"doubleValue": null}, "odd": {"doubleValue": "NaN"}, "empty": {},
    });
    let sent = with(
        with(span(1, 1, 0, plain), "startTimeUnixNano", START_NANOS - 250_000_000),
        "status",
        json!({"code": 2, "message": "busy"}),
    );
    app.export(&[with(with(sent, "parentSpanId", ""), "unknownKey", Value::Null)]).await;
    assert_has(
        &app.events("shop").await[0],
        json!({"kind": "model_call", "usage": {"input_tokens": 7, "output_tokens": 7}, "duration_ms": 250, "ok": false, "text": "busy"}),
    );
}

async fn tokens_count_once_in_any_order(app: TestServer) {
    let orders = (0..256usize).map(|digits| [0, 2, 4, 6].map(|shift| digits >> shift & 3));
    for (trace, order) in (1..).zip(orders.filter(|order| (0..4).all(|place| order.contains(&place)))) {
        let name = format!("agent-{trace}");
        // With this token a span's agent is known before its parent has come.
        let api = if trace % 2 == 0 {
            app.issue(json!({"role": "AGENT", "agent": name})).await
        } else {
            Api::clone(&app)
        };
        let total: u64 = if trace % 4 < 2 { 300 } else { 500 };
        let spans = [
            span(trace, 1, 0, with(agent_run(&name), "gen_ai.usage.input_tokens", total)),
            span(trace, 2, 1, json!({})),
            span(trace, 3, 2, chat(100)),
            span(trace, 4, 1, chat(200)),
        ];
        for place in order {
            api.export(&spans[place..=place]).await;
        }
        assert_eq!(app.totals(&name).await, [3, total], "in the order {order:?}");
    }
    app.export(&[span(99, 1, 0, with(agent_run("alone"), "gen_ai.usage.input_tokens", 300))]).await;
    assert_eq!(app.totals("alone").await, [1, 300]);
    assert_eq!(app.database.texts("SELECT span_id FROM spans WHERE event IS NOT NULL").await, [""; 0]);
}

async fn each_convention_is_understood_and_aliases_are_not_summed(app: TestServer) {
    let cached =
        with(with(chat(1000), "gen_ai.usage.cache_read.input_tokens", 900), "llm.token_count.prompt", 1000);
    let inference = |kind: &str| json!({"openinference.span.kind": kind});
    let traceloop =
        |kind: &str, name: &str| json!({"traceloop.span.kind": kind, "traceloop.entity.name": name});
    app.export(&[
        span(1, 1, 0, with(agent_run("genai"), "gen_ai.conversation.id", "c")),
        span(1, 2, 1, cached),
        span(1, 3, 1, json!({"gen_ai.operation.name": "chat"})),
        span(2, 1, 0, with(inference("AGENT"), "agent.name", "inference")),
        span(2, 2, 1, with(with(inference("LLM"), "llm.model_name", "m"), "llm.token_count.completion", 5)),
        span(2, 3, 1, with(with(inference("TOOL"), "tool.name", "t"), "input.value", r#"{"n": 1}"#)),
        span(3, 1, 0, traceloop("agent", "traceloop")),
        span(3, 2, 1, json!({"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 3})),
        span(
            3,
            3,
            1,
            with(traceloop("tool", "t"), "traceloop.entity.input", r#"{"args": [], "kwargs": {"n": 1}}"#),
        ),
        span(4, 1, 0, json!({"http.request.method": "GET"})),
    ])
    .await;
    let (task, tool) = (json!({"kind": "task"}), json!({"tool": {"name": "t", "args": {"n": 1}}}));
    let genai = app.events("genai").await;
    assert_eq!(
        each(&genai.clone().into(), "usage"),
        json!([null, {"model": "m", "input_tokens": 1000, "cached_input_tokens": 900, "cost": 0.005}, null])
    );
    assert_has(&genai[2], json!({"kind": "model_call", "conversation": "c"}));
    assert_has(
        &app.events("inference").await.into(),
        json!([task, {"usage": {"model": "m", "output_tokens": 5}}, tool]),
    );
    assert_has(&app.events("traceloop").await.into(), json!([task, {"usage": {"input_tokens": 3}}, tool]));
    app.get("agents/shop").await.is(404);
}

async fn a_batch_sent_again_changes_nothing(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.enforce(&root, policy("watch", "INTERVENTION", "tool.name == 'rm'", json!([{"type": "alert"}])))
        .await;
    let batch =
        [span(1, 2, 1, chat(5)), span(1, 3, 1, tool_use("rm", json!({}))), span(1, 1, 0, agent_run("a"))];
    let (_node, other) = app.second_node().await;
    tokio::join!(app.export(&batch), other.export(&batch), app.export(&batch[..2]));
    app.pass(2 * 24 * 3600).await;
    app.server.run_retention().await.unwrap();
    app.export(&[span(2, 1, 0, json!({}))]).await;
    assert_eq!(app.database.texts("SELECT span_id FROM spans").await.len(), 1);
    let cursor = app.feed_cursor().await;
    app.export(&batch).await;
    assert_eq!((app.totals("a").await, app.feed_cursor().await), ([3, 5], cursor));
    assert_has(&app.alert_groups(&root).await, json!([{"alert_count": 1}]));
}

async fn a_bad_span_sinks_nothing(engine: Engine) {
    let app = TestServer::configured(engine, |config| config.limits.event_bytes = 1_000).await;
    let call = |id, args| in_protobuf(1, id, 0, &with(tool_use("t", args), "gen_ai.agent.name", "a"));
    let mut spans: Vec<Span> = (1..=100).map(|id| call(id, json!({}))).collect();
    spans[0] = call(1, json!({"a\0b": "a\0b"}));
    spans[0]
        .attributes
        .push(pair("gen_ai.tool.call.result", any_value::Value::StringValue("a\0b".to_owned())));
    spans[1].attributes.push(pair("gen_ai.usage.input_tokens", any_value::Value::DoubleValue(f64::NAN)));
    spans[1]
        .attributes
        .push(pair("gen_ai.conversation.id", any_value::Value::StringValue("a\0b".to_owned())));
    spans[2] = call(3, json!({"text": "x".repeat(2_000)}));
    spans[3].parent_span_id = spans[3].span_id.clone();
    spans[4].trace_id = vec![0; 16];
    spans[5].end_time_unix_nano = u64::MAX;

    let (status, answer) = send(&app, PROTOBUF, encoded(spans), false).await;
    let partial = ExportTraceServiceResponse::decode(&answer[..]).unwrap().partial_success.unwrap();
    assert_eq!(
        (status, partial.rejected_spans, &*partial.error_message),
        (200, 2, "span 4: traceId is all zeroes")
    );
    assert_eq!(app.totals("a").await, [98, 0]);
    let first = app
        .graphql(r#"{ a: event(agent: "a", number: 1) { body } b: event(agent: "a", number: 3) { body } }"#)
        .await;
    assert_eq!(first["a"]["body"]["tool"]["args"], json!({"a\u{fffd}b": "a\u{fffd}b"}));
    assert_eq!(first["b"]["body"]["tool"], json!({"name": "t"}));
    assert_says(&app.graphql("{ rejectedInputs { cause } }").await, "kept without its arguments");
}

async fn a_span_whose_parent_never_comes_goes_to_its_service(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let issued = app
        .post("tokens", json!({"name": "t", "role": "AGENT", "fleet": true, "supervisor_id": root}))
        .await
        .is(201);
    app.with_token(&text(&issued["token"])).export(&[span(1, 2, 1, chat(5))]).await;
    app.delete(&format!("tokens/{}", text(&issued["id"]))).await.is(204);
    let app = app.restart().await;
    app.pass(299).await;
    app.get("agents/shop").await.is(404);
    app.pass(1).await;
    assert_has(&app.get("agents/shop").await.is(200), json!({"supervisor_id": root, "input_tokens": 5}));
}

async fn a_token_speaks_only_for_its_own_agents(app: TestServer) {
    let (bound, fleet) = (
        app.issue(json!({"role": "AGENT", "agent": "mine"})).await,
        app.issue(json!({"role": "AGENT", "fleet": true})).await,
    );
    let spans = [span(1, 1, 0, agent_run("theirs")), span(1, 2, 1, chat(5))];
    app.export(&spans[..1]).await;
    fleet.try_export(&spans).await.refuses(403, "`watchbill.agent` names the agent of every span");
    let mixed = fleet
        .try_export(&[span(7, 1, 0, agent_run("theirs")), span(8, 1, 0, agent_run("ours"))])
        .await
        .is(200);
    assert_says(&mixed["partialSuccess"], "did not register the agent `theirs`");
    let mut unnamed = trace_request(&[span(9, 1, 0, with(chat(7), "note", "CUT"))]).to_string();
    unnamed = unnamed.replace("shop", "unknown_service:node").replace("CUT", r"\\ud83d \ud83d\ude00 \ud83d");
    let request =
        fleet.request(reqwest::Method::POST, "/v1/traces").header("content-type", "application/json");
    assert_eq!(Reply::to(request.body(unnamed)).await.is(200), json!({}));
    assert_eq!([app.totals("ours").await, app.totals("test").await], [[1, 0], [1, 7]]);
    bound.export(&spans).await;
    let mut renamed = trace_request(&[span(2, 1, 0, agent_run("theirs"))]);
    renamed["resourceSpans"][0]["resource"]["attributes"] = attributes(&json!({"watchbill.agent": "mine"}));
    app.post("/v1/traces", renamed).await.is(200);
    assert_eq!([app.totals("mine").await, app.totals("theirs").await], [[3, 5], [1, 0]]);
}

async fn two_instrumentations_of_one_call_count_once(app: TestServer) {
    let api = app.issue(json!({"role": "AGENT", "agent": "a"})).await;
    for (trace, plain) in [(1, chat(5)), (3, tool_use("t", json!({})))] {
        for (trace, order) in [(trace, [(1, 0), (2, 1)]), (trace + 1, [(2, 1), (1, 0)])] {
            for (id, parent) in order {
                api.export(&[span(trace, id, parent, plain.clone())]).await;
            }
        }
    }
    assert_eq!(app.totals("a").await, [4, 10]);
}

async fn a_call_in_two_traces_counts_once_and_for_its_agent(app: TestServer) {
    let answer = |id: &str| with(chat(100), "gen_ai.response.id", id);
    app.export(&[span(1, 1, 0, answer("first")), span(2, 1, 0, answer("alone"))]).await;
    app.pass(5).await;
    app.export(&[with(span(3, 2, 1, answer("first")), "startTimeUnixNano", START_NANOS - 2_000_000_000)])
        .await;
    app.pass(60).await;
    assert_eq!(app.totals("shop").await, [1, 100]);
    app.export(&[span(3, 1, 0, agent_run("a"))]).await;
    app.pass(300).await;
    assert_eq!([app.totals("a").await, app.totals("shop").await], [[2, 100], [1, 100]]);
}

async fn calls_whose_arguments_are_unknown_are_not_repeats(app: TestServer) {
    let root = app.root_with("shop", json!({})).await;
    app.enforce(&root, policy("loop", "INTERVENTION", "tool.repeats >= 3", json!([{"type": "alert"}]))).await;
    let adk = |args: &str| json!({"gen_ai.tool.name": "refund", "gcp.vertex.agent.tool_call_args": args});
    app.export(&[1, 2, 3].map(|id| span(1, id, 0, adk("{}")))).await;
    assert_eq!(app.alert_names(&root).await, json!([]));
    app.export(&[4, 5, 6].map(|id| span(1, id, 0, adk(r#"{"amount": 5}"#)))).await;
    assert_eq!(app.alert_names(&root).await, json!(["loop"]));
}
