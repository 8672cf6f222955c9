//! The client for all of the server's own language model calls.

pub mod catalog;
mod chat;
mod fit;
pub mod graphql;
mod send;
mod usage;
pub mod wire;

pub use chat::{Call, CallResult, Message, Native, Reply, Request, StopReason, Tool, Usage};
pub use fit::{max_prompt_bytes, truncate};
use serde_json::json;
use watchbill_base::{app::App, config::Model, validate};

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
    /// The provider's name for the model that answered, which a router may have chosen.
    pub answered_by: Option<String>,
    pub warnings: Vec<String>,
}

/// Calls the model `name`, and records its usage under `purpose`. A reply that is not whole is an error.
pub async fn complete(app: &App, name: &str, purpose: &str, request: &Request) -> Result<Reply, ModelError> {
    let (_, model) = catalog::find(app, Some(name)).await.map_err(|error| ModelError(error.message))?;
    let reply = complete_with(app, (name, &model), purpose, request.clone()).await?.reply;
    reply.stop.fault().map_or(Ok(reply), |fault| Err(ModelError(format!("it {fault}"))))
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
    let (reply, mut used, answered_by) = match send::send(app, model, &request).await {
        Ok((api, body)) => {
            let unreadable =
                || ModelError(format!("the answer is not in the form of /{}; check base_url", api.path()));
            let answered_by =
                body["model"].as_str().and_then(|name| app.config.limits.name("model", name.to_owned()).ok());
            (api.reply(&body).ok_or_else(unreadable), api.usage(&body), answered_by)
        }
        Err(failure) => (Err(failure), Usage::default(), None),
    };
    if let Err(error) = usage::count(app, name, purpose, reply.is_ok(), used).await {
        tracing::warn!(model = name, %error, "a model call could not be counted");
    }
    let mut reply = reply?;
    reply.sanitize_calls(earlier_ids);
    warnings.extend(reply.stop.fault().map(|fault| format!("The model {name} {fault}.")));
    if let StopReason::Unknown(reason) = &reply.stop {
        let reason = validate::storable_text(reason);
        warnings.push(format!(
            "The model {name} stopped with the unknown reason `{reason}`, so its reply may be cut short."
        ));
    }

    let sent = fit::estimate_tokens(request.size());
    if used.input_tokens == 0 && used.output_tokens == 0 {
        used = Usage {
            input_tokens: sent,
            output_tokens: fit::estimate_tokens(Message::Assistant(reply.clone()).size()),
            ..used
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
    Ok(Completion { reply, used, answered_by, warnings })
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
