//! Puts conversations into words for a terminal.

use serde_json::{Value, json};
use watchbill_client::Client;
use watchbill_policy::clip;

use crate::cli::{display_text, each};

const CHARS_SHOWN: usize = 400;

pub async fn run(client: &Client, mut conversation: Value, json: bool) -> anyhow::Result<String> {
    let [agent, id] = ["agent", "id"].map(|key| conversation[key].as_str().unwrap_or_default().to_owned());
    conversation["timeline"] =
        client.list(&["agents", &agent, "conversations", &id, "timeline"], &[]).await?.into();
    if json {
        return Ok(conversation.to_string());
    }
    let mut lines = Vec::from_iter(
        [summary(&conversation)].into_iter().chain(each(&conversation["timeline"]).map(entry)),
    );
    if conversation["risk"].is_number() {
        lines.push(accuracy(client).await?);
    }
    Ok(lines.join("\n"))
}

pub fn summary(conversation: &Value) -> String {
    let text = |key: &str| Some(&conversation[key]).filter(|value| !value.is_null()).map(display_text);
    let count = |key: &str, noun: &str| {
        conversation[key].as_u64().filter(|count| *count > 0).map(|count| format!("{count} {noun}"))
    };
    let labels = conversation["labels"].as_object().into_iter().flatten();
    let parts = [
        text("id"),
        text("agent"),
        text("started_at"),
        text("outcome").or(conversation["risk"].as_f64().map(|risk| format!("risk {risk:.2}"))),
        count("call_count", if conversation["call_count"] == 1 { "call" } else { "calls" }),
        count("denied_count", "denied"),
        count("held_count", "held"),
        conversation["cost"].as_f64().filter(|cost| *cost > 0.0).map(|cost| format!("cost {cost}")),
    ];
    let labels = labels.map(|(key, value)| format!("{}={}", display_text(&json!(key)), display_text(value)));
    Vec::from_iter(parts.into_iter().flatten().chain(labels)).join("  ")
}

fn entry(entry: &Value) -> String {
    let kind = match entry["kind"].as_str().unwrap_or_default() {
        "USER_MESSAGE" => "user",
        "ASSISTANT_MESSAGE" => "agent",
        "CALL" => "call",
        "RELEASE" => "released",
        "RESULT" => "result",
        "MODEL_CALL" => "model",
        "ALERT" => "alert",
        _ => "event",
    };
    let text = |key: &str| {
        Some(&entry[key])
            .filter(|value| !value.is_null())
            .map(|value| clip(&display_text(value), CHARS_SHOWN).into_owned())
    };
    let parts = [
        text("name"),
        text("args"),
        (entry["ok"] == false).then(|| "failed".to_owned()),
        text("result").or(text("text")),
        (entry["cut"] == true).then(|| "(not kept whole)".to_owned()),
        text("verdict").map(|verdict| format!("→ {verdict}")),
        text("reason"),
        text("tokens").map(|tokens| format!("{tokens} tokens")),
        text("cost").map(|cost| format!("cost {cost}")),
    ];
    format!("  {kind:<10}{}", Vec::from_iter(parts.into_iter().flatten()).join("  "))
}

/// A sentence on how far the risks can be trusted.
pub async fn accuracy(client: &Client) -> anyhow::Result<String> {
    let answer = client.graphql("{ riskModel { whole { silentBecause heldOutAuroc } } }", json!({})).await?;
    let model = &answer["riskModel"]["whole"];
    Ok(match (model["silentBecause"].as_str(), model["heldOutAuroc"].as_f64()) {
        (None, Some(auroc)) => {
            format!("The risk model's held-out AUROC is {auroc:.2}, where 0.50 is chance.")
        }
        (reason, _) => format!("There are no risks, because {}.", reason.unwrap_or_default()),
    })
}
