//! The one client for language models.

mod anthropic;
pub mod catalog;
mod chat;
mod fit;
pub mod graphql;
mod openai;
mod usage;

use std::time::Duration;

pub use chat::{Call, CallResult, Message, Reply, Request, Tool, Usage};
pub use fit::cut;
use serde_json::{Value, json};
use url::Url;
use watchbill_entity::language_model::ModelProvider as Provider;

use crate::{app::App, config::Model, outbound::Answer, validate};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Rather than wait longer than this, the call fails.
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Below this many tokens, the estimate is too rough to doubt a server by.
const LEAST_TO_COMPARE: i64 = 2_000;

/// Why a model gave no answer, in words for an admin.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

pub struct Completion {
    pub reply: Reply,
    /// As the provider reported it, or else estimated.
    pub used: Usage,
    pub warnings: Vec<String>,
}

/// Calls the model `name`, and counts the call under `purpose`.
pub async fn complete(app: &App, name: &str, purpose: &str, request: &Request) -> Result<Reply, Failure> {
    let (_, model) = catalog::find(app, Some(name)).await.map_err(|error| Failure(error.message))?;
    Ok(complete_with(app, (name, &model), purpose, request.clone()).await?.reply)
}

pub async fn complete_with(
    app: &App,
    (name, model): (&str, &Model),
    purpose: &str,
    mut request: Request,
) -> Result<Completion, Failure> {
    let earlier_calls = request.messages.iter().flat_map(|message| match message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        _ => &[],
    });
    let earlier_ids = earlier_calls.map(|call| call.id.clone()).collect();
    let mut warnings = request.fit(model)?;
    let answer = call(app, model, &request).await;
    if answer.as_ref().is_ok_and(|body| {
        body["choices"][0]["finish_reason"] == "length" || body["stop_reason"] == "max_tokens"
    }) {
        warnings.push(format!("The model {name} ran out of room, so a reply of its is cut short."));
    }
    let (reply, mut used) = match (answer, model.provider) {
        (Ok(body), Provider::Openai) => (openai::reply(&body), openai::usage(&body)),
        (Ok(body), Provider::Anthropic) => (anthropic::reply(&body), anthropic::usage(&body)),
        (Err(failure), _) => (Err(failure), Default::default()),
    };
    if let Err(error) = usage::count(app, name, purpose, reply.is_ok(), used).await {
        tracing::warn!(model = name, %error, "a model call could not be counted");
    }
    let mut reply = reply?;
    reply.mend(earlier_ids);

    let sent = fit::tokens_in(request.size());
    if used.input_tokens == 0 && used.output_tokens == 0 {
        used = Usage {
            input_tokens: sent,
            output_tokens: fit::tokens_in(Message::Assistant(reply.clone()).size()),
            ..Usage::default()
        };
        warnings.push(format!("The model {name} reports no usage, so its tokens are estimated."));
    } else if sent > LEAST_TO_COMPARE && used.input_tokens * 3 < sent {
        warnings.push(format!(
            "The model {name} read far fewer tokens than it was sent. Its server may be cutting prompts: set context_tokens to what it really takes."
        ));
    }
    if reply.is_call_as_text() {
        warnings.push(format!(
            "The model {name} wrote a tool call as text, which is never run. Its server may need a tool-call parser switched on."
        ));
    }
    Ok(Completion { reply, used, warnings })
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
    let results = reply
        .calls
        .iter()
        .map(|call| CallResult { id: call.id.clone(), text: "halyard".to_owned(), is_error: false })
        .collect();
    request.messages.extend([Message::Assistant(reply), Message::Results(results)]);
    if complete(app, name, "check", &request).await?.text.to_lowercase().contains("halyard") {
        Ok(())
    } else {
        Err(Failure("it calls tools, but did not use the result".to_owned()))
    }
}
