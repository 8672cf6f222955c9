use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use anyhow::Context;
use axum::{Json, Router, routing::post, serve::ListenerExt};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    client::{Client, field},
    percentile,
};

/// The supervisor delegates and then answers. The agent looks the order up, refunds it, and then answers.
fn completion(request: &Value) -> Value {
    let results = request["messages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|message| message["role"] == "tool")
        .count();
    let leads =
        request["tools"][0]["function"]["name"].as_str().is_some_and(|name| name.starts_with("delegate"));
    let call = |name: &str, arguments: Value| json!({"tool_calls": [{"id": format!("call_{results}"), "type": "function", "function": {"name": name, "arguments": arguments.to_string()}}]});
    let message = match (leads, results) {
        (true, 0) => call("delegate_to_refund", json!({"task": "Refund order 1234"})),
        (false, 0) => call("get_order", json!({"order": 1234})),
        (false, 1) => call("refund_order", json!({"order": 1234, "amount": 40})),
        _ => json!({"content": "Refunded 40."}),
    };
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 100, "completion_tokens": 7}})
}

pub async fn measure(
    client: Client,
    supervisor: &str,
    port: u16,
    at_once: usize,
    runs: usize,
) -> anyhow::Result<Value> {
    let [model_calls, tool_calls]: [Arc<AtomicUsize>; 2] = Default::default();
    let (of_model, of_tools) = (model_calls.clone(), tool_calls.clone());
    let model = post(move |Json(request): Json<Value>| {
        of_model.fetch_add(1, Ordering::Relaxed);
        std::future::ready(Json(completion(&request)))
    });
    let far_end = Router::new().route("/chat/completions", model).fallback(move |_: String| {
        of_tools.fetch_add(1, Ordering::Relaxed);
        std::future::ready(Json(json!({"total": 40})))
    });
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await?.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, far_end).into_future());

    let mut changes = client.subscribe(client.cursor().await?, "action subjectId").await?;
    let (mut starting, mut ended_at, began) = (JoinSet::new(), HashMap::new(), Instant::now());
    while ended_at.len() < runs {
        while starting.len() < runs.min(ended_at.len() + at_once) {
            let (client, run) =
                (client.clone(), json!({"supervisor_id": supervisor, "request": "Refund order 1234"}));
            starting.spawn(async move { (Instant::now(), client.post("/api/v1/runs", run).await) });
        }
        let change = changes.next().await?;
        if field(&change, r#""action"#)? == "ended" {
            ended_at.insert(field(&change, r#""subjectId"#)?.to_owned(), Instant::now());
        }
    }
    let (per_second, mut took, mut ids) =
        (runs as f64 / began.elapsed().as_secs_f64(), Vec::new(), Vec::new());
    for (started_at, run) in starting.join_all().await {
        let id = run?["id"].as_str().context("a run has no id")?.to_owned();
        took.push(
            ended_at.get(&id).context("a run has not ended")?.duration_since(started_at).as_secs_f64() * 1e3,
        );
        ids.push(id);
    }
    let [model_calls, tool_calls] = [model_calls, tool_calls].map(|calls| calls.load(Ordering::Relaxed));
    Ok(
        json!({"per_second": per_second, "p50_ms": percentile(took, 50), "model_calls": model_calls, "tool_calls": tool_calls, "ids": ids}),
    )
}
