//! The support desk example, with a scripted stand-in for its model and for its shop.

use std::time::Duration;

use axum::{Json, Router, routing};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use watchbill_client::Client;

const FILE: &str = include_str!("../../../examples/support-desk/fleet.yaml");
const LABEL: &str =
    "Its model is scripted, and knows only how to look up, track or refund an order by its number.";
/// Delays each reply of the scripted model, so that a user can watch a run progress.
const MODEL_DELAY: Duration = Duration::from_millis(700);

pub async fn start(scripts: &mut JoinSet<()>, client: &Client) -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let router = Router::new()
        .route("/chat/completions", routing::post(complete))
        .route("/order", routing::get(async || Json(json!({"items": ["Oilskin jacket"], "total": 89}))))
        .route("/parcel", routing::get(async || Json(json!({"parcel": "At the depot, due tomorrow."}))))
        .route("/refund", routing::post(async || Json(json!({"refunded": 89}))));
    scripts.spawn(async { drop(axum::serve(listener, router).await) });

    let source = FILE.replace("127.0.0.1:7430", &address.to_string()).replacen(
        "and parcels.",
        &format!("and parcels. {LABEL}"),
        1,
    );
    let set_up = r#"mutation($source: String!, $url: String!) {
        saveModel(name: "scripted", settings: {model: "scripted-demo-model", baseUrl: $url}) { id }
        setPrice(input: {model: "scripted-demo-model", inputPerMillion: 3, outputPerMillion: 15}) { id }
        applyFleet(source: $source) { changed }
    }"#;
    client.graphql(set_up, json!({"source": source, "url": format!("http://{address}")})).await?;
    let setups = client.graphql("{ runSetups { nodes { supervisorId } } }", json!({})).await?;
    let run = json!({"supervisor_id": setups["runSetups"]["nodes"][0]["supervisorId"], "request": "Refund order 1234"});
    Ok(client.post(&["runs"], &run).await.map(drop)?)
}

async fn complete(Json(request): Json<Value>) -> Json<Value> {
    tokio::time::sleep(MODEL_DELAY).await;
    let message = reply(&request);
    let usage = json!({"prompt_tokens": request.to_string().len() / 4, "completion_tokens": message.to_string().len() / 4});
    Json(json!({"choices": [{"message": message}], "usage": usage}))
}

fn reply(request: &Value) -> Value {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let results: Vec<&str> = messages
        .iter()
        .filter(|each| each["role"] == "tool")
        .filter_map(|each| each["content"].as_str())
        .collect();
    let opening = request["messages"][1]["content"].as_str().unwrap_or_default();
    let task = opening.rsplit("Your task:\n").next().unwrap_or_default().to_lowercase();
    let Some(order) = task.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok())
    else {
        return json!({"content": "I am a scripted model. Ask me to look up, track or refund an order, with its number."});
    };
    let (agent, tools, outcome) = match &task {
        task if task.contains("refund") => {
            ("refund", &["get_order", "refund_order"][..], "is refunded: 89 is on its way")
        }
        task if task.contains("parcel") || task.contains("track") || task.contains("where") => {
            ("shipping", &["track_parcel"][..], "is at the depot, due tomorrow")
        }
        _ => ("order", &["get_order"][..], "is an oilskin jacket, for 89"),
    };
    let call = |name: &str, arguments: Value| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]});
    let is_supervisor = request["tools"].to_string().contains("delegate_to_");
    match (results.last(), tools.get(results.len())) {
        (Some(failure), _) if failure.starts_with("Error") => {
            json!({"content": format!("I could not see to order {order}.")})
        }
        (None, _) if is_supervisor => call(&format!("delegate_to_{agent}"), json!({"task": task})),
        (_, Some(&"refund_order")) if !is_supervisor => {
            call("refund_order", json!({"order": order, "amount": 89}))
        }
        (_, Some(tool)) if !is_supervisor => call(tool, json!({"order": order})),
        _ => json!({"content": format!("Order {order} {outcome}.")}),
    }
}
