//! The one client for language models. Models are declared in the config file.

mod anthropic;
mod chat;
pub mod graphql;
mod openai;
mod usage;

use std::time::Duration;

pub use chat::{Message, Reply, Request, Tool};
use serde_json::{Value, json};
use url::Url;

use crate::{
    app::App,
    config::{Model, Provider},
    outbound::Answer,
    validate,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Rather than wait longer than this, the call fails.
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Why a model gave no answer, in words for an admin.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

/// Calls the model `name`, and counts the call under `purpose`.
pub async fn complete(app: &App, name: &str, purpose: &str, request: &Request) -> Result<Reply, Failure> {
    let model = app.config.models.get(name).ok_or_else(|| Failure(format!("no model is named `{name}`")))?;
    let answer = call(app, model, request).await;
    let (reply, used) = match (answer, model.provider) {
        (Ok(body), Provider::Openai) => (openai::reply(&body), openai::usage(&body)),
        (Ok(body), Provider::Anthropic) => (anthropic::reply(&body), anthropic::usage(&body)),
        (Err(failure), _) => (Err(failure), Default::default()),
    };
    if let Err(error) = usage::count(app, name, purpose, reply.is_ok(), used).await {
        tracing::warn!(model = name, %error, "a model call could not be counted");
    }
    reply
}

async fn call(app: &App, model: &Model, request: &Request) -> Result<Value, Failure> {
    let key = model.api_key.as_ref().and_then(|name| app.config.secret(name));
    let (usual, path, headers, body) = match model.provider {
        Provider::Openai => {
            (openai::URL, "chat/completions", openai::headers(key), openai::body(model, request))
        }
        Provider::Anthropic => {
            (anthropic::URL, "messages", anthropic::headers(key), anthropic::body(model, request))
        }
    };
    let mut url = model
        .base_url
        .clone()
        .map_or_else(|| Url::parse(usual), Ok)
        .map_err(|fault| Failure(fault.to_string()))?;
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));

    let mut attempt = 0;
    loop {
        let backoff = (FIRST_PAUSE * 2u32.saturating_pow(attempt)).min(MAX_PAUSE);
        let (cause, pause) =
            match app.outbound.post(url.clone(), &headers, body.to_string(), model.timeout).await {
                Ok(answer) if answer.status.is_success() => return Ok(answer.json()),
                Ok(answer) => {
                    let pause = answer.retry_after(app.clock.now()).unwrap_or(backoff);
                    (refusal(&answer, key), is_transient(&answer).then_some(pause))
                }
                Err(cause) => (cause, Some(backoff)),
            };
        let Some(pause) = pause.filter(|pause| *pause <= MAX_PAUSE && attempt < model.retries.into()) else {
            return Err(Failure(cause));
        };
        attempt += 1;
        tokio::select! {
            () = app.clock.sleep_until(app.clock.now() + pause) => {}
            () = app.stopping.cancelled() => return Err(Failure(cause)),
        }
    }
}

fn is_transient(answer: &Answer) -> bool {
    match answer.header("x-should-retry") {
        Some(advice @ ("true" | "false")) => advice == "true",
        _ => answer.status.is_server_error() || [408, 409, 429].contains(&answer.status.as_u16()),
    }
}

/// Servers word errors in many shapes, and some quote the key.
fn refusal(answer: &Answer, key: Option<&str>) -> String {
    let body = answer.json();
    let error = body.get(0).unwrap_or(&body);
    let said =
        [&error["error"]["message"], &error["error"], &error["message"]].into_iter().find_map(Value::as_str);
    let said = said.unwrap_or(&answer.body);
    let said = key.map_or_else(|| said.to_owned(), |key| said.replace(key, "[key]"));
    validate::remark(format!("HTTP {}: {said}", answer.status.as_u16()).trim_end_matches([' ', ':']))
}

/// Has the model call a tool and then use its result, as a run would.
pub async fn check(app: &App, name: &str) -> Result<(), Failure> {
    let tool = Tool {
        name: "read_code".to_owned(),
        description: "Gives the code word.".to_owned(),
        parameters: json!({"type": "object", "properties": {}}),
    };
    let mut request =
        Request::new("You are being tested.", "Call read_code, then say the code word.".to_owned());
    request.tools.push(tool);
    let reply = complete(app, name, "check", &request).await?;
    if reply.calls.is_empty() {
        let hint = if reply.text.contains("read_code") {
            "; its server may need a tool-call parser switched on"
        } else {
            ""
        };
        return Err(Failure(format!("it answers, but made no tool call{hint}")));
    }
    let results = reply.calls.iter().map(|call| (call.id.clone(), "halyard".to_owned())).collect();
    request.messages.extend([Message::Assistant(reply), Message::Results(results)]);
    if complete(app, name, "check", &request).await?.text.to_lowercase().contains("halyard") {
        Ok(())
    } else {
        Err(Failure("it calls tools, but did not use the result".to_owned()))
    }
}
