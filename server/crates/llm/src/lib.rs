//! The client for all of the server's own language model calls.

mod anthropic;
pub mod catalog;
mod chat;
mod fit;
pub use fit::max_prompt_bytes;
pub mod graphql;
mod openai;
mod usage;

use std::time::Duration;

pub use chat::{Call, CallResult, Message, Reply, Request, Tool, Usage};
pub use fit::truncate;
use serde_json::{Value, json};
use url::Url;
use watchbill_base::{app::App, backoff::Backoff, config::Model, outbound::OutboundResponse, validate};
use watchbill_entity::language_model::ModelProvider as Provider;

const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
/// If a provider asks for a longer wait than this, the call fails instead.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// Below this many tokens, the size estimate is too rough to show that a server truncated the prompt.
const MIN_TOKENS_FOR_TRUNCATION_CHECK: i64 = 2_000;

/// Why a model gave no answer, worded for an admin.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(String);

pub struct Completion {
    pub reply: Reply,
    /// Token usage as the provider reported it, or an estimate if it reported none.
    pub used: Usage,
    pub warnings: Vec<String>,
}

/// Calls the model `name`, and records its usage under `purpose`.
pub async fn complete(app: &App, name: &str, purpose: &str, request: &Request) -> Result<Reply, ModelError> {
    let (_, model) = catalog::find(app, Some(name)).await.map_err(|error| ModelError(error.message))?;
    Ok(complete_with(app, (name, &model), purpose, request.clone()).await?.reply)
}

pub async fn complete_with(
    app: &App,
    (name, model): (&str, &Model),
    purpose: &str,
    mut request: Request,
) -> Result<Completion, ModelError> {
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
    reply.sanitize_calls(earlier_ids);

    let sent = fit::estimate_tokens(request.size());
    if used.input_tokens == 0 && used.output_tokens == 0 {
        used = Usage {
            input_tokens: sent,
            output_tokens: fit::estimate_tokens(Message::Assistant(reply.clone()).size()),
            ..Usage::default()
        };
        warnings.push(format!("The model {name} reports no usage, so its tokens are estimated."));
    } else if sent > MIN_TOKENS_FOR_TRUNCATION_CHECK && used.input_tokens * 3 < sent {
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

async fn call(app: &App, model: &Model, request: &Request) -> Result<Value, ModelError> {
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
        .map_err(|fault| ModelError(fault.to_string()))?;
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));

    let mut attempt = 0;
    loop {
        let backoff = Backoff { first: INITIAL_BACKOFF, longest: MAX_BACKOFF }.jittered_delay(attempt);
        let (cause, pause) =
            match app.outbound.post(url.clone(), &headers, body.to_string(), model.timeout).await {
                Ok(answer) if answer.status.is_success() => return Ok(answer.json()),
                Ok(answer) => {
                    let pause = answer.retry_after(app.clock.now()).unwrap_or(backoff);
                    (error_message(&answer, key), is_transient(&answer).then_some(pause))
                }
                Err(cause) => (cause, Some(backoff)),
            };
        let Some(pause) = pause.filter(|pause| *pause <= MAX_BACKOFF && attempt < model.retries.into())
        else {
            return Err(ModelError(cause));
        };
        attempt += 1;
        tokio::select! {
            () = app.clock.sleep_until(app.clock.now() + pause) => {}
            () = app.stopping.cancelled() => return Err(ModelError(cause)),
        }
    }
}

fn is_transient(answer: &OutboundResponse) -> bool {
    match answer.header("x-should-retry") {
        Some(advice @ ("true" | "false")) => advice == "true",
        _ => answer.status.is_server_error() || [408, 409, 429].contains(&answer.status.as_u16()),
    }
}

/// Extracts the message from an error response, whose shape varies by server. The API key is redacted, since some
/// servers quote it.
fn error_message(answer: &OutboundResponse, key: Option<&str>) -> String {
    let body = answer.json();
    let error = body.get(0).unwrap_or(&body);
    let said =
        [&error["error"]["message"], &error["error"], &error["message"]].into_iter().find_map(Value::as_str);
    let said = said.unwrap_or(&answer.body);
    let said = key.map_or_else(|| said.to_owned(), |key| said.replace(key, "[key]"));
    validate::storable_text(format!("HTTP {}: {said}", answer.status.as_u16()).trim_end_matches([' ', ':']))
}

/// Tests a model by having it call a tool and then use the result, as a run would.
pub async fn check(app: &App, name: &str) -> Result<(), ModelError> {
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
        return Err(ModelError(format!("it answers, but made no tool call{hint}")));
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
        Err(ModelError("it calls tools, but did not use the result".to_owned()))
    }
}
